"""The made-up hospital as FHIR R4 resources, each a line of JSON."""

from collections.abc import Iterator, Mapping

import polars as pl

from periop.synthetic.hospital.paperwork import INDEX_STAY, VENTILATION_CODE

_HL7 = "http://terminology.hl7.org/CodeSystem"
_SNOMED, _ICD9 = "http://snomed.info/sct", "http://hl7.org/fhir/sid/icd-9-cm"
_ON_ADMISSION = (
    "http://hl7.org/fhir/us/qicore/StructureDefinition/qicore-encounter-diagnosisPresentOnAdmission"
)
_RACES = {"white": "2106-3", "black": "2054-5", "asian": "2028-9", "other": "2131-1"}
_PRIORITIES = {"elective": "EL", "urgent": "UR", "emergency": "EM"}
_SOURCES = {"emergency department": "emd", "transfer": "hosp-trans", "home or clinic": "gp"}
_ABSENT = r'"\w+":null,|,"\w+":null'

Value = pl.Expr | str


def _object(**fields: Value) -> pl.Expr:
    values = (pl.lit(value) if isinstance(value, str) else value for value in fields.values())
    return pl.struct(value.alias(name.rstrip("_")) for name, value in zip(fields, values, strict=True))


def _list(*items: pl.Expr) -> pl.Expr:
    return pl.concat_list(items)


def _concept(system: str, code: Value) -> pl.Expr:
    return _object(coding=_list(_object(system=system, code=code)))


def _reference(kind: str, name: pl.Expr) -> pl.Expr:
    return _object(reference=f"{kind}/" + name)


def _time(column: str) -> pl.Expr:
    return pl.col(column).dt.to_string("%Y-%m-%dT%H:%M:%S-05:00")


def _period(start: str, end: str) -> pl.Expr:
    return _object(start=_time(start), end=_time(end))


def _numbered(prefix: str) -> pl.Expr:
    return prefix + pl.int_range(pl.len()).cast(pl.String)


def _lines(rows: pl.DataFrame, kind: str, **fields: Value) -> pl.DataFrame:
    """FHIR has no nulls: an element is there or not."""
    return rows.select(
        json=_object(resourceType=kind, **fields).struct.json_encode().str.replace_all(_ABSENT, "")
    )


_SUBJECT = _reference("Patient", pl.col("patient_id"))
_ENCOUNTER = _reference("Encounter", pl.col("stay_id"))


def fhir_resources(tables: Mapping[str, pl.DataFrame]) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each type of resource, and a column ``json`` of them."""
    icu, ventilation = (tables[name].with_columns(stay_id=INDEX_STAY) for name in ("icu", "ventilation"))
    diagnoses = tables["diagnoses"].with_columns(id=_numbered("c"))
    yield "Patient", _patients(tables["patients"])
    yield "Encounter", _encounters(tables["stays"], diagnoses, icu)
    yield "Procedure", _procedures(tables["operations"], ventilation)
    code = _concept(_ICD9, pl.col("code"))
    yield (
        "Condition",
        _lines(diagnoses, "Condition", id=pl.col("id"), subject=_SUBJECT, encounter=_ENCOUNTER, code=code),
    )
    yield (
        "Observation",
        _lines(
            tables["labs"],
            "Observation",
            id=_numbered("o"),
            status="final",
            subject=_SUBJECT,
            code=_concept("http://loinc.org", pl.col("test")),
            effectiveDateTime=_time("taken"),
            issued=_time("reported"),
            valueQuantity=_object(
                value=pl.col("value"), system="http://unitsofmeasure.org", code=pl.col("unit")
            ),
        ),
    )
    yield (
        "MedicationAdministration",
        _lines(
            tables["medications"],
            "MedicationAdministration",
            id=_numbered("m"),
            status="completed",
            subject=_SUBJECT,
            medicationCodeableConcept=_object(text=pl.col("drug")),
            effectiveDateTime=_time("started"),
        ),
    )


def _patients(patients: pl.DataFrame) -> pl.DataFrame:
    race = pl.col("race")
    category = _object(
        system="urn:oid:2.16.840.1.113883.6.238", code=race.replace_strict(_RACES), display=race
    )
    return _lines(
        patients,
        "Patient",
        id=pl.col("patient_id"),
        meta=_object(security=_list(_object(system=f"{_HL7}/v3-ActReason", code="HTEST"))),
        extension=_list(
            _object(
                url="http://hl7.org/fhir/us/core/StructureDefinition/us-core-race",
                extension=_list(_object(url="ombCategory", valueCoding=category)),
            )
        ),
        gender=pl.col("sex"),
        birthDate=pl.col("born").cast(pl.String),
        deceasedDateTime=pl.col("died").cast(pl.String),
        address=_list(_object(postalCode=pl.col("zip"))),
    )


def _encounters(stays: pl.DataFrame, diagnoses: pl.DataFrame, icu: pl.DataFrame) -> pl.DataFrame:
    flag = _concept(
        "https://www.cms.gov/Medicare/Medicare-Fee-for-Service-Payment/HospitalAcqCond/Coding",
        pl.col("present_on_admission"),
    )
    entry = _object(
        condition=_reference("Condition", pl.col("id")),
        extension=_list(_object(url=_ON_ADMISSION, valueCodeableConcept=flag)),
    )
    listed = diagnoses.select("stay_id", diagnosis=entry).group_by("stay_id").agg("diagnosis")
    shared: dict[str, Value] = {
        "status": "finished",
        "class_": _object(system=f"{_HL7}/v3-ActCode", code="IMP"),
        "subject": _SUBJECT,
    }
    admissions = _lines(
        stays.join(listed, on="stay_id", how="left", maintain_order="left"),
        "Encounter",
        id=pl.col("stay_id"),
        **shared,
        period=_period("admitted", "discharged"),
        priority=_concept(f"{_HL7}/v3-ActPriority", pl.col("admission_urgency").replace_strict(_PRIORITIES)),
        hospitalization=_object(
            admitSource=_concept(f"{_HL7}/admit-source", pl.col("admission_source").replace_strict(_SOURCES))
        ),
        diagnosis=pl.col("diagnosis"),
    )
    intensive = _lines(
        icu,
        "Encounter",
        id=_numbered("icu"),
        **shared,
        type=_list(_concept(f"{_HL7}/v3-RoleCode", "ICU")),
        period=_period("started", "ended"),
        partOf=_ENCOUNTER,
    )
    return pl.concat([admissions, intensive])


def _procedures(operations: pl.DataFrame, ventilation: pl.DataFrame) -> pl.DataFrame:
    shared: dict[str, Value] = {"status": "completed", "subject": _SUBJECT, "encounter": _ENCOUNTER}
    performed = _lines(
        operations,
        "Procedure",
        id=_numbered("p"),
        **shared,
        code=_concept(_ICD9, pl.col("code")),
        performedDateTime=_time("started"),
        performer=_list(_object(actor=_reference("Practitioner", pl.col("surgeon")))),
    )
    ventilated = _lines(
        ventilation,
        "Procedure",
        id=_numbered("v"),
        **shared,
        code=_concept(_SNOMED, VENTILATION_CODE),
        performedPeriod=_period("started", "ended"),
    )
    return pl.concat([performed, ventilated])
