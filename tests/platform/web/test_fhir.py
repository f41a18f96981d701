"""The FHIR routes. Responses are checked by fhir.resources, whose R4B models of these resources are R4's."""

import gzip
import json
from datetime import timedelta

import polars as pl
import pytest
from fhir.resources.R4B import get_fhir_model_class
from polars.testing import assert_frame_equal

import periop
from periop.platform.db import schema
from periop.platform.db.queries import set_setting
from periop.platform.fhir.loading import collection
from periop.platform.performance.cohort import stored_cohort
from periop.platform.web.risk_assessment import as_percent
from periop.synthetic.hospital import synthetic_hospital
from periop.synthetic.hospital.feed import journeys
from periop.synthetic.hospital.paperwork import DEATHS_UNTIL
from tests.platform.live import OUTCOMES, booking, diagnosis, drug, haemoglobin, panel, patient, stay


def valid(response, kind, status=200):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/fhir+json")
    assert not any(empty in response.text for empty in ("null", "[]", "{}", '""'))
    get_fhir_model_class(kind).model_validate_json(response.text)
    return response.json()


@pytest.mark.parametrize(("risk", "percent"), [(0.032, 3.2), (0.07, 7), (1.0, 100), (1e-7, 1e-5)])
def test_probability_is_a_percentage(risk, percent):
    assert as_percent(risk) == percent


def test_a_prediction_is_a_risk_assessment(owner, ward):
    posted = collection([patient(), booking(), {"resourceType": "Claim", "id": "x"}])
    answer = valid(owner.post("/fhir", json=posted), "Bundle")
    assert [each["response"]["status"][:3] for each in answer["entry"]] == ["201", "201", "200"]
    ward.wait(minutes=5)
    valid(owner.post("/fhir", json=collection([stay(), drug(), haemoglobin(9), diagnosis("412")])), "Bundle")
    first_page = valid(owner.get("/fhir/RiskAssessment?patient=p1&_count=1"), "Bundle")
    second_page = valid(owner.get(first_page["link"][1]["url"]), "Bundle")
    latest, earlier = (
        valid(owner.get(page["entry"][0]["fullUrl"]), "RiskAssessment") for page in (first_page, second_page)
    )
    assert (first_page["total"], latest["occurrenceDateTime"]) == (2, ward.now.isoformat())
    assert (latest["basedOn"]["reference"], latest["method"]["coding"][0]["code"]) == (
        "ServiceRequest/b1",
        ward.version.id,
    )
    inputs = owner.get(f"/api/predictions/{latest['id']}").json()["inputs"]
    asked = {name: inputs.get(name) for name in panel().questions}
    for name, exact, wide in zip(OUTCOMES, latest["prediction"], earlier["prediction"], strict=True):
        (result,) = periop.score(pl.DataFrame([asked]), panel())[f"panel0_{name}_risk"]
        assert exact["probabilityDecimal"] == pytest.approx(100 * result, rel=1e-14)
        assert wide["probabilityRange"]["low"]["code"] == "%"
    assert valid(owner.get("/fhir/RiskAssessment?subject=Patient/nobody"), "Bundle")["total"] == 0
    valid(owner.get("/fhir/metadata"), "CapabilityStatement")


def test_a_prediction_that_no_longer_stands_says_so(owner, ward):
    def said(*changes):
        ward.wait(minutes=1)
        ward.post(*changes)
        found = [
            each["resource"]
            for each in valid(owner.get("/fhir/RiskAssessment?patient=p1"), "Bundle")["entry"]
        ]
        return [
            (each["status"], owner.get(f"/api/predictions/{each['id']}").json()["standing"]) for each in found
        ]

    assert said(patient(), booking()) == [("final", "current")]
    assert said(haemoglobin(9)) == [("final", "current"), ("final", "superseded")]
    assert said(patient(birthDate="2020-01-01")) == [("cancelled", "retracted")] * 2
    assert said(booking(status="entered-in-error")) == [("entered-in-error", "withdrawn")] * 2


def test_refusals_are_operation_outcomes(owner, ward):
    half_good = collection([patient(), haemoglobin(9, subject=None)])
    as_fhir = {"content-type": "application/fhir+json; charset=utf-8"}
    assert valid(owner.post("/fhir", json=half_good), "OperationOutcome", 422)["issue"][0]["expression"] == [
        "Bundle.entry[1]"
    ]
    valid(owner.post("/fhir", json=patient()), "OperationOutcome", 422)
    valid(owner.post("/fhir", content='{"resourceType": "Bun', headers=as_fhir), "OperationOutcome", 400)
    valid(owner.post("/fhir", content=json.dumps(collection([patient()]))), "OperationOutcome", 415)
    assert owner.post("/fhir", content=b" " * 2**25 + b"{}", headers=as_fhir).status_code == 413
    for query in ("", "?patient=p1&date=gt2020", "?patient=p1&_count=many", "?patient=a,b", "?patient=%00"):
        valid(owner.get(f"/fhir/RiskAssessment{query}"), "OperationOutcome", 400)
    for name in ("absent", "%00"):
        valid(owner.get(f"/fhir/RiskAssessment/{name}"), "OperationOutcome", 404)
    valid(owner.get("/fhir/RiskAssessment/any", headers={"authorization": ""}), "OperationOutcome", 401)
    assert ward.rows(schema.resources) == []


def test_a_batch_is_answered_entry_by_entry(owner):
    twins = [patient(name, identifier=[{"system": "urn:mrn", "value": "1"}]) for name in ("p1", "p2")]
    results = [haemoglobin(9, subject={"reference": f"Patient?identifier=urn:mrn|{each}"}) for each in "12"]
    sent = collection([*twins, booking(status="booked"), *results]) | {"type": "batch"}
    answer = valid(owner.post("/fhir", json=sent), "Bundle")
    responses = [each["response"] for each in answer["entry"]]
    assert (answer["type"], [each["status"][:3] for each in responses]) == (
        "batch-response",
        ["201", "201", "422", "412", "201"],
    )
    assert [each["outcome"]["issue"][0]["severity"] for each in responses[2:]] == [
        "error",
        "error",
        "warning",
    ]


def test_a_replayed_hospital_gives_the_features_and_risks_of_extract_and_score(
    ward, app_for, client_for, token, tmp_path
):
    hospital = synthetic_hospital(30, seed=5)
    folder = hospital.write(tmp_path / "records")
    cohort = periop.extract(folder).cohort
    ward.configure(
        zip_tables=[folder / "zip.csv"],
        hospital_zip="00100",
        deaths_until=DEATHS_UNTIL,
        feed_has_drugs=True,
        feed_has_tests=False,
    )
    # As if the feed had been running long enough to have carried all that the extract has.
    tests = [each.name[4:-6] for each in cohort.select(pl.col("^lab_.*_count$")) if each.count()]
    with ward.database.writing() as connection:
        set_setting(connection, "feed_carries", ["diagnoses", "labs", *(f"test:{name}" for name in tests)])
    client, today = client_for(app_for()), ward.now
    client.headers["authorization"] = f"Bearer {token}"
    everyone = sorted(journeys(hospital.tables), key=lambda each: each.started)
    expected = periop.score(cohort, panel()).rows_by_key("patient_id", named=True, unique=True)
    features = [name for name in ward.rules.features if name not in ("patient_id", "stay_id", "date")]
    for journey in everyone:
        ward.now = journey.started - timedelta(microseconds=1)
        assert client.post("/fhir", json=collection(journey.as_at(ward.now))).status_code == 200
        if row := expected.pop(journey.patient_id, None):
            latest = client.get(f"/fhir/RiskAssessment?patient={journey.patient_id}").json()["entry"][0]
            live = client.get(f"/api/predictions/{latest['resource']['id']}").json()
            assert live["inputs"] == {name: row[name] for name in features if row[name] is not None}
            assert live["risks"] == {
                name: dict.fromkeys(("low", "high"), row[f"panel0_{name}_risk"]) for name in OUTCOMES
            }
    assert not expected
    ward.now = today
    client.post("/fhir", json=collection([each for journey in everyone for each in journey.as_at(today)]))
    ward.rescorer.catch_up()
    assert_frame_equal(stored_cohort(ward.database, ward.rules).drop("began_at"), cohort, check_exact=True)


def test_the_mimic_demo_loads(owner, ward, public_data):
    folder = public_data / "mimic-iv-demo-fhir"
    ward.configure(feed_has_tests=False)
    sent = 0
    for path in sorted(folder.glob("*.ndjson.gz")):
        resources = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        answer = owner.post("/fhir", json=collection(resources), headers={"prefer": "respond-async"})
        assert answer.status_code == 200
        sent += len(resources)
    ward.rescorer.catch_up()
    assert (len(ward.rows(schema.patients)), len(ward.rows(schema.resources))) == (
        100,
        sent - 1,
    )  # an Organization
    cohort = periop.extract(folder).cohort
    assert cohort.height > 50
    assert_frame_equal(stored_cohort(ward.database, ward.rules).drop("began_at"), cohort, check_exact=True)
