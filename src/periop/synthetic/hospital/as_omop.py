"""The made-up hospital as OMOP CDM 5.4. Concepts above two billion are local ones, as OMOP provides."""

from collections.abc import Mapping

import polars as pl

from periop.synthetic.hospital.paperwork import INDEX_STAY, VENTILATION_CODE

_LOCAL_CONCEPTS = 2_000_000_001
_FROM_THE_RECORD = 32817
_INPATIENT, _INTENSIVE_CARE = 9201, 32037
_PERSON = pl.col("patient_id").cast(pl.Int64).alias("person_id")
_VISIT = pl.col("stay_id").cast(pl.Int64).alias("visit_occurrence_id")


def _times(stem: str, column: str) -> list[pl.Expr]:
    return [pl.col(column).dt.date().alias(f"{stem}_date"), pl.col(column).alias(f"{stem}_datetime")]


def _numbered(table: str, stem: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_row_index(f"{table}_id", 1).with_columns(
        pl.lit(_FROM_THE_RECORD).alias(f"{stem}_type_concept_id")
    )


def omop_tables(tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    concepts = _concepts(tables)

    def concept(vocabulary: str, code: pl.Expr) -> pl.Expr:
        known = concepts.filter(pl.col("vocabulary_id") == vocabulary)
        return code.replace_strict(known["concept_code"], known["concept_id"], return_dtype=pl.Int64)

    stays = tables["stays"]
    icu, ventilation = (tables[name].with_columns(stay_id=INDEX_STAY) for name in ("icu", "ventilation"))
    procedures = [
        tables["operations"].select(
            _PERSON,
            _VISIT,
            *_times("procedure", "started"),
            procedure_concept_id=concept("ICD9Proc", pl.col("code")),
            procedure_source_value="code",
            provider_id=pl.col("surgeon").cast(pl.Int64),
        ),
        ventilation.select(
            _PERSON,
            _VISIT,
            *_times("procedure", "started"),
            *_times("procedure_end", "ended"),
            procedure_concept_id=concept("SNOMED", pl.lit(VENTILATION_CODE)),
        ),
    ]
    # As in most warehouses, a visit's conditions are dated at its start.
    conditions = (
        tables["diagnoses"]
        .join(stays, on=["patient_id", "stay_id"], maintain_order="left")
        .select(
            _PERSON,
            _VISIT,
            *_times("condition_start", "admitted"),
            condition_concept_id=0,
            condition_source_value="code",
            condition_source_concept_id=concept("ICD9CM", pl.col("code")),
            condition_status_source_value="present_on_admission",
        )
    )
    measurements = tables["labs"].select(
        _PERSON,
        *_times("measurement", "taken"),
        measurement_concept_id=concept("LOINC", pl.col("test")),
        value_as_number="value",
        unit_source_value="unit",
    )
    drugs = tables["medications"].select(
        _PERSON,
        *_times("drug_exposure_start", "started"),
        *_times("drug_exposure_end", "started"),
        drug_concept_id=0,
        drug_source_value="drug",
    )
    details = icu.select(
        _PERSON,
        _VISIT,
        *_times("visit_detail_start", "started"),
        *_times("visit_detail_end", "ended"),
        visit_detail_concept_id=_INTENSIVE_CARE,
    )
    return _people(tables["patients"]) | {
        "concept": concepts,
        "visit_occurrence": stays.select(
            _VISIT,
            _PERSON,
            *_times("visit_start", "admitted"),
            *_times("visit_end", "discharged"),
            visit_concept_id=_INPATIENT,
            visit_type_concept_id=_FROM_THE_RECORD,
            visit_source_value="admission_urgency",
            admitted_from_source_value="admission_source",
        ),
        "visit_detail": _numbered("visit_detail", "visit_detail", details),
        "procedure_occurrence": _numbered(
            "procedure_occurrence", "procedure", pl.concat(procedures, how="diagonal")
        ),
        "condition_occurrence": _numbered("condition_occurrence", "condition", conditions),
        "measurement": _numbered("measurement", "measurement", measurements),
        "drug_exposure": _numbered("drug_exposure", "drug", drugs),
    }


def _people(patients: pl.DataFrame) -> dict[str, pl.DataFrame]:
    born, location = pl.col("born").dt, pl.col("zip").cast(pl.Int64).alias("location_id")
    return {
        "cdm_source": pl.DataFrame({"cdm_source_name": "Synthetic hospital", "cdm_version": "5.4"}),
        "person": patients.select(
            _PERSON,
            location,
            gender_concept_id=pl.col("sex").replace_strict({"female": 8532, "male": 8507}),
            year_of_birth=born.year(),
            month_of_birth=born.month(),
            day_of_birth=born.day(),
            race_concept_id=pl.col("race").replace_strict(
                {"white": 8527, "black": 8516, "asian": 8515}, default=0
            ),
            race_source_value="race",
            ethnicity_concept_id=0,
        ),
        "location": patients.select(location, "zip").unique().sort("zip"),
        "death": patients.drop_nulls("died").select(_PERSON, death_date="died"),
    }


def _concepts(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    used = {
        ("ICD9CM", "Condition"): tables["diagnoses"]["code"],
        ("ICD9Proc", "Procedure"): tables["operations"]["code"],
        ("LOINC", "Measurement"): tables["labs"]["test"],
        ("SNOMED", "Procedure"): pl.Series([VENTILATION_CODE]),
    }
    rows = [
        (code, domain, vocabulary, code)
        for (vocabulary, domain), codes in used.items()
        for code in codes.unique().sort()
    ]
    named = pl.DataFrame(rows, ["concept_name", "domain_id", "vocabulary_id", "concept_code"], orient="row")
    return named.with_row_index("concept_id", _LOCAL_CONCEPTS)
