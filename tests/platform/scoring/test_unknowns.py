"""Losing information may widen a live risk or stop it, and may never move it."""

import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from periop.errors import InputError
from periop.platform.db import schema
from periop.platform.performance.review import review
from periop.platform.scoring.reading import read_store
from periop.platform.web import wording
from tests.platform.live import ICD9, Ward, at, booking, concept, diagnosis, drug, haemoglobin, patient, stay

LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
LOCAL = concept("urn:local", "X17")
# His diseases in ICD-10-CM and SNOMED CT, and his bloods in LOINC and SNOMED CT.
DISEASES = {
    "I50.9": "84114007",
    "N18.4": "431857002",
    "C78.7": "94381002",
    "J44.9": "13645005",
    "E11.22": "127013003",
}
BLOODS = [
    ("2160-0", "1000731000000107", 3.1, "mg/dL"),
    ("718-7", "1022431000000105", 7.9, "g/dL"),
    ("1751-7", "1000821000000103", 2.1, "g/dL"),
    ("6690-2", "1022541000000102", 24, "10*3/uL"),
]
DAMAGE = {
    "Patient": [{"gender": "#REF!"}, {"birthDate": "unknown"}],
    "ServiceRequest": [{"code": LOCAL}, {"occurrenceDateTime": "soon"}],
    "Encounter": [
        {"class": {"system": "urn:local", "code": "4"}},
        {"priority": LOCAL},
        {"period": {"start": "today"}},
    ],
    "Condition": [
        {"code": LOCAL},
        {"code": concept(SNOMED, "84114007")},
        {"code": {"text": "see notes"}},
        {"recordedDate": "long ago"},
    ],
    "Observation": [
        *(
            {"code": LOCAL},
            {"valueQuantity": {"value": 3, "code": "furlongs"}},
            {"effectiveDateTime": "dawn"},
        ),
        *({"valueQuantity": {}, "valueString": "see report"}, {"issued": "later"}, {"code": "718-7"}),
    ],
    "MedicationAdministration": [{"medicationCodeableConcept": LOCAL}, {"effectiveDateTime": "this morning"}],
}


def sick_patient(name, *, in_snomed=False):
    found = [
        patient(name, gender="male", birthDate="1947-01-01"),
        booking(name, name, code=concept(ICD9, "45.73")),
    ]
    found += [
        stay(name, name, priority=concept("urn:any", "EM")),
        drug(name, name) | {"medicationCodeableConcept": {"text": "Furosemide"}},
    ]
    for icd, snomed in (*DISEASES.items(), ("I10", None)):
        code = (
            concept(SNOMED, snomed)
            if in_snomed and snomed
            else concept("http://hl7.org/fhir/sid/icd-10-cm", icd)
        )
        found.append(diagnosis(icd, f"{name}{icd}", name) | {"code": code})
    for loinc, snomed, value, unit in BLOODS:
        code = concept(SNOMED, snomed) if in_snomed else concept(LOINC, loinc)
        found.append(
            haemoglobin(0, f"{name}{loinc}", name, code=code, valueQuantity={"value": value, "code": unit})
        )
    return found


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One ward for many examples, and the undamaged patient's prediction in it."""
    ward = Ward(str(tmp_path_factory.mktemp("ward") / "periop.db"))
    with ward.database:
        ward.post(*sick_patient("whole"))
        yield ward, ward.planned("whole")[0].prediction


def holds(wide, exact):
    return all(
        each["low"] - 1e-12 <= exact[name]["low"] == exact[name]["high"] <= each["high"] + 1e-12
        for name, each in wide.items()
    )


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_damage_is_refused_or_gives_no_risk_or_a_range_that_holds_the_true_one(shared, data):
    (ward, whole), name = shared, uuid.uuid4().hex
    sent = sick_patient(name)
    for position in data.draw(st.sets(st.integers(0, len(sent) - 1), min_size=1, max_size=3)):
        sent[position] |= data.draw(st.sampled_from(DAMAGE[sent[position]["resourceType"]]))
    try:
        ward.post(*sent)
    except InputError:
        assert name not in [row.id for row in ward.rows(schema.patients)]
        return
    (operation,) = ward.planned(name)
    if prediction := operation.prediction:
        assert holds(prediction.risks, whole.risks)
        assert prediction.risks == whole.risks or prediction.gaps["unused"]
    else:
        assert operation.details["problem"]


def test_nine_irrelevant_records_for_each_relevant_one_change_nothing(shared):
    ward, whole = shared
    ward.post(*(sent := sick_patient("noisy")))
    kinds = [
        lambda n: haemoglobin(80, n, "noisy", code=concept(LOINC, "8867-4")),
        lambda n: diagnosis("367.1", n, "noisy"),
        lambda n: drug(n, "noisy") | {"medicationCodeableConcept": {"text": "Lactulose"}},
        lambda n: booking(n, "noisy", code=concept(LOINC, "718-7")),
        lambda n: (
            stay(n, "noisy", 1, hospitalization=None, period={"start": at(-900), "end": at(-899)})
            | {"class": {"code": "AMB"}}
        ),
        lambda n: {"resourceType": "Immunization", "id": n},
    ]
    (before,) = ward.planned("noisy")
    ward.post(*(kinds[number % len(kinds)](f"noise{number}") for number in range(9 * len(sent))))
    (after,) = ward.planned("noisy")
    assert (after.prediction.id, after.prediction.risks, after.prediction.gaps) == (
        before.prediction.id,
        whole.risks,
        {},
    )


def test_snomed_ct_gives_a_range_until_there_is_a_map_and_then_the_same_risk(ward, tmp_path):
    ward.post(*sick_patient("icd"), *sick_patient("snomed", in_snomed=True))
    exact, wide = (ward.planned(name)[0].prediction for name in ("icd", "snomed"))
    assert holds(wide.risks, exact.risks)
    assert wide.risks != exact.risks
    assert [(each["kind"], each["n"]) for each in wide.gaps["unused"]] == [("diagnoses", 5)]
    assert "84114007" in wording.gaps(wide)[-1]
    understood = review(ward.database, ward.rules).understood
    assert (understood["diagnoses"].share, understood["labs"].share) == (pytest.approx(7 / 12), 1)
    assert {coding.code for _, coding in read_store(ward.database, ward.rules).not_understood} == set(
        DISEASES.values()
    )

    header = "id effectiveTime active moduleId refsetId referencedComponentId mapGroup mapPriority"
    header += " mapRule mapAdvice mapTarget correlationId mapCategoryId"
    rows = [
        f"{icd} 20240301 1 5991000124107 6011000124106 {snomed} 1 1 TRUE ALWAYS {icd} 447561005 447637006"
        for icd, snomed in DISEASES.items()
    ]
    file = tmp_path / "der2_iisssccRefset_ExtendedMapSnapshot_US1000124_20240301.txt"
    file.write_text("\n".join([header, *rows, ""]).replace(" ", "\t"))
    ward.configure(snomed_maps=[file])
    ward.rescorer.catch_up()
    mapped = ward.planned("snomed")[0].prediction
    assert (mapped.risks, mapped.gaps) == (exact.risks, {})


def test_a_test_is_unknown_until_the_feed_has_carried_it(ward):
    ward.configure(feed_has_tests=False)
    ward.post(patient(), booking(), stay(), drug(), diagnosis("428.0"))
    wide = ward.planned()[0].prediction
    assert "Haemoglobin" in wide.gaps["unknown"]
    ward.post(patient("p2"), haemoglobin(12, of="p2"))
    ward.rescorer.catch_up()
    assert "Haemoglobin" not in ward.planned()[0].prediction.gaps.get("unknown", [])
    ward.configure(feed_has_tests=True)
    ward.rescorer.catch_up()
    assert holds(wide.risks, ward.planned()[0].prediction.risks)


def test_a_result_that_is_too_new_to_count_is_waiting(ward):
    ward.post(patient(), booking(), haemoglobin(8, hours=-1, issued=None))
    assert ward.planned()[0].prediction.gaps["waiting"] == ["Haemoglobin"]
