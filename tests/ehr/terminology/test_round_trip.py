"""One sick patient has the same features however his records are coded, once the codes are explained."""

import json

import polars as pl
import pytest
from checks import warned
from ehr.terminology.downloads import UK_ICD, UK_OPCS, member, write_athena, write_map

import periop
from periop.cli.app import run

EPIC, SNOMED = "urn:oid:1.2.840.114350.1.13.5.2.7.", "http://snomed.info/sct"
HL7 = "http://terminology.hl7.org/CodeSystem/"
# Each has its standard code, its SNOMED CT code and its local name.
DISEASES = [
    ("I50.9", "84114007", "Heart failure"),
    ("N18.4", "431857002", "CKD 4"),
    ("C78.7", "94381002", "Liver mets"),
    ("J44.9", "13645005", "COPD"),
    ("E11.2", "127013003", "Diabetic nephropathy"),
]
BLOODS = [
    ("2160-0", "1000731000000107", "CREATININE, SERUM", 274, "umol/L"),
    ("718-7", "1022431000000105", "HGB", 79, "g/L"),
    ("1751-7", "1000821000000103", "Albumin", 21, "g/L"),
    ("6690-2", "1022541000000102", "WBC", 24, "10*9/L"),
]


def write_records(folder, coding):
    """``coding`` is standard, snomed or local."""

    def coded(system, code, snomed, name):
        local = EPIC + str(len(system)), f"0{int(snomed) % 9973}"
        system, code = {"standard": (system, code), "snomed": (SNOMED, snomed), "local": local}[coding]
        return {"coding": [{"system": system, "code": code, "display": name}]}

    def hl7(system, code, local, name):
        system, code = (EPIC + system, local) if coding == "local" else (HL7 + system, code)
        return {"system": system, "code": code, "display": name}

    def encounter(name, start, end, kind, **more):
        return {"resourceType": "Encounter", "id": name, "status": "finished", "class": kind} | {
            "period": {"start": start, "end": end},
            **more,
        }

    died = {"dischargeDisposition": {"coding": [hl7("discharge-disposition", "exp", "20", "Expired")]}}
    drug = (
        "http://www.whocc.no/atc",
        "N02AA01",
        "373529000",
        "MORPH INJ" if coding == "local" else "Morphine",
    )
    resources = [
        encounter(
            "stay",
            "2024-03-01T08:00:00",
            "2024-03-09T10:00:00",
            hl7("v3-ActCode", "IMP", "1", "Inpatient"),
            hospitalization=died,
        ),
        encounter(
            "call", "2024-03-01T09:00:00", "2024-03-03T09:00:00", hl7("v3-ActCode", "VR", "4", "Telephone")
        ),
        {
            "resourceType": "Procedure",
            "status": "completed",
            "performedDateTime": "2024-03-01T18:00:00",
            "code": coded(
                "http://fhir.hl7.org.uk/CodeSystem/OPCS-4", "H07.1", "359571009", "Right hemicolectomy"
            ),
        },
        {
            "resourceType": "MedicationAdministration",
            "status": "completed",
            "effectiveDateTime": "2024-03-01T10:00:00",
            "medicationCodeableConcept": coded(*drug),
        },
        *(
            {"resourceType": "Condition", "recordedDate": "2023-06-01"}
            | {"code": coded("http://hl7.org/fhir/sid/icd-10", *disease)}
            for disease in DISEASES
        ),
        *(
            {"resourceType": "Observation", "status": "final", "effectiveDateTime": "2024-03-01T09:00:00"}
            | {"code": coded("http://loinc.org", *test)}
            | {
                "valueQuantity": {
                    "value": value,
                    "unit": f"{unit} (BCG)" if coding == "local" and value == 21 else unit,
                }
            }
            for *test, value, unit in BLOODS
        ),
    ]
    lines = [{"resourceType": "Patient", "id": "p-77001", "birthDate": "1946-06-01", "gender": "male"}]
    lines += [
        {"id": f"r{at}", "subject": {"reference": "Patient/p-77001"}} | each
        for at, each in enumerate(resources)
    ]
    folder.mkdir()
    (folder / "records.ndjson").write_text("\n".join(map(json.dumps, lines)))
    return folder


def row_of(source, **options):
    return periop.extract(source, deaths_until="2024-12-31", **options).cohort.row(0, named=True)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    row = row_of(write_records(tmp_path_factory.mktemp("standard") / "records", "standard"))
    # Heart failure 1, kidney 2, metastasis 6, lung 1 and complicated diabetes 2.
    assert (row["charlson_index"], row["drug_opioid"], row["death_1m"]) == (12, 1, 1)
    assert row["lab_albumin_last"] == pytest.approx(2.1)
    return row


def fill_in(folder):
    """As a hospital would: it accepts what is suggested, and looks up the rest."""
    looked_up = {name: f"icd10 {code}" for code, _, name in DISEASES} | {"Right hemicolectomy": "opcs4 H07.1"}
    for path in folder.glob("*.csv"):
        rows = pl.read_csv(path, infer_schema=False)
        meanings = [looked_up.get(row.get("display"), "accept") for row in rows.iter_rows(named=True)]
        rows.with_columns(meaning=pl.Series(meanings)).write_csv(path)


def test_local_codes_once_filled_in(tmp_path, expected):
    source, tables = write_records(tmp_path / "records", "local"), tmp_path / "tables"
    assert run(["ehr", "codes", str(source), "--out", str(tables)]) == 0
    assert not any("77001" in path.read_text() for path in tables.iterdir())
    fill_in(tables)
    assert periop.unread_codes(source, out=tables).select("kind", "code", "suggestion").rows() == [
        ("unit", "g/L (BCG)", "g/L")
    ]
    fill_in(tables)
    assert periop.unread_codes(source, out=tables).is_empty()
    assert row_of(source, tables=tables) == expected


def test_snomed_ct_with_the_uk_map(tmp_path, expected):
    source, out = write_records(tmp_path / "records", "snomed"), tmp_path / "cohort.parquet"
    members = [member(snomed, code.replace(".", ""), refset=UK_ICD, rule="") for code, snomed, _ in DISEASES]
    path = write_map(
        tmp_path / "map.txt", [*members, member(359571009, "H071", refset=UK_OPCS, rule="")], uk=True
    )
    assert row_of(source)["charlson_index"] is None
    with warned("codes.need_a_map"):
        periop.unread_codes(source, out=tmp_path / "tables")
    options = ["--snomed-map", str(path), "--deaths-until", "2024-12-31", "--out", str(out)]
    assert run(["ehr", "extract", str(source), *options]) == 0
    assert pl.read_parquet(out).row(0, named=True) == expected


def test_snomed_ct_with_athena_gives_charlson_alone(tmp_path, expected):
    concepts = [
        (at, name, "Condition", "SNOMED", "S", code) for at, (_, code, name) in enumerate(DISEASES, 1)
    ]
    ancestors = [(316139, 1), (4030518, 2), (432851, 3), (443392, 3), (4063381, 4), (442793, 5)]
    folder = write_athena(tmp_path / "athena", concepts, ancestors)
    row = row_of(write_records(tmp_path / "records", "snomed"), vocabulary=folder)
    charlson = [name for name in expected if name.startswith("charlson_")]
    assert [row[name] for name in charlson] == [expected[name] for name in charlson]
    assert row["elixhauser_heart_failure"] is None
