import json
import logging
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from fastapi import APIRouter, Response

from periop import list_models, risk, score
from periop.models.files import model_json
from periop.service.app import create_app
from periop.service.settings import Limits, Settings

PATIENT = {"age": 70, "asa": "III", "urgency": "urgent", "severity": "xmajor", "specialty": "colorectal"}
PATIENT |= {"cancer": True}


def fault_of(response, status=422):
    assert response.status_code == status
    return response.json()["errors"][0]


def test_one_patient(client):
    result = client.post("/api/risk", json={"model": "sort", "answers": PATIENT, "explain": True}).json()
    assert result["risk"] == pytest.approx(0.1467, abs=5e-5)
    assert result == risk("sort", PATIENT).to_dict()


def test_every_outcome_of_every_model_agrees_with_the_library(client):
    listed = client.get("/api/models").json()
    assert {model["name"] for model in listed} == {model.name for model in list_models()}
    for model in listed:
        assert client.get(f"/api/models/{model['name']}").json() == model
        for name in (f"{model['name']}:{outcome['name']}" for outcome in model["outcomes"]):
            body = {"model": name, "answers": {"age": 17}, "explain": True}
            assert client.post("/api/risk", json=body).json() == risk(name, age=17).to_dict()


def test_a_batch_agrees_with_a_scored_table(client, cohort):
    names = [each["name"] for each in client.get("/api/models/p-possum").json()["inputs"]]
    body = {"model": "p-possum", "patients": pl.read_csv(cohort).select(names).to_dicts()}
    results = client.post("/api/risks", json=body).json()["results"]
    scored = score(cohort, "p-possum")
    for key in ("risk", "risk_min", "risk_max"):
        assert [result[key] for result in results] == scored[f"p_possum_{key}"].to_list()


def test_a_batch_keeps_the_patients_that_it_cannot_score(client):
    patients = [PATIENT | {"asa": "fit"}, PATIENT, PATIENT | {"age": 9}]
    bad, good, child = client.post("/api/risks", json={"model": "sort", "patients": patients}).json()[
        "results"
    ]
    assert (bad["risk_max"], good["risk"], child["risk_max"]) == (None, risk("sort", PATIENT).risk, None)
    assert 'asa "fit"' in bad["note"]
    assert "under 16" in child["note"]
    assert client.post("/api/risks", json={"model": "sort", "patients": []}).json() == {"results": []}


@pytest.mark.parametrize(
    ("path", "body", "field", "words"),
    [
        ("risk", {"model": "sort", "answers": {"asa": "VII"}}, "answers.asa", "not one of I, II"),
        ("risk", {"model": "sort", "answers": {"urgncy": 1}}, "answers.urgncy", 'Did you mean "urgency"'),
        ("risk", {"model": "sort", "answers": {"age": [70]}}, "answers.age", "a number"),
        ("risk", {"model": "sort", "answers": {"age": "\ud800"}}, None, "not valid JSON"),
        ("risks", {"model": "sort", "patients": [{"age": "\ud800"}]}, "patients.0.age", "a number"),
        ("risk", {"model": "sort", "answers": {"age": float("inf")}}, "answers.age", "not a number"),
        ("risk", {"model": "sort", "answers": {"age": 10**400}}, "answers.age", "not a number"),
        ("risk", {"model": "possum", "answers": {"hb": 120}}, "answers.haemoglobin", "g/L"),
        ("risk", {"model": "srot", "answers": {}}, "model", 'Did you mean "sort"'),
        ("risk", {"model": "cares:stroke", "answers": {}}, "model", "cares:icu"),
        ("risk", {"model": "sort"}, "answers", "required"),
        ("risk", {"model": "sort", "answers": {}, "age": 70}, "age", "not permitted"),
        ("risk", [], None, "JSON object"),
        ("risks", {"model": "sort", "patients": [{}, {"weight": 1}]}, "patients.1.weight", "no input"),
        ("risks", {"model": "sort", "patients": [{}] * 10_001}, "patients", "10,000"),
    ],
)
def test_errors_name_the_field(client, path, body, field, words):
    fault = fault_of(
        client.post(f"/api/{path}", content=json.dumps(body), headers={"content-type": "application/json"})
    )
    assert fault["field"] == field
    assert words in fault["message"]


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe\x00", b"[" * 100_000, b'{"model": ' + b"9" * 9000 + b"}"])
@pytest.mark.parametrize("path", ["/api/risk", "/api/risks"])
def test_a_malformed_body_is_refused(client, path, body):
    response = client.post(path, content=body, headers={"content-type": "application/json"})
    assert response.status_code in (400, 422)
    assert response.json()["errors"]


def test_a_model_is_never_opened_by_path(client, tmp_path):
    path = tmp_path / "model.json"
    path.write_text(model_json(list_models()[0]))
    assert fault_of(client.post("/api/risk", json={"model": str(path), "answers": {}}))["field"] == "model"


def test_bodies_are_limited_even_when_their_length_is_not_declared(client_for):
    settings = replace(Settings.load(["sort"]), limits=Limits(body_bytes=300, batch_bytes=2000))
    client, headers = client_for(create_app(settings)), {"content-type": "application/json"}
    for path, patients, status in (("risk", 5, 413), ("risks", 5, 200), ("risks", 50, 413)):
        body = json.dumps({"model": "sort", "patients": [PATIENT] * patients}).encode()
        for content in (body, iter([body])):
            response = client.post(f"/api/{path}", content=content, headers=headers)
            assert response.status_code == status
            assert "content-security-policy" in response.headers


@pytest.mark.parametrize("path", ["/", "/spreadsheet", "/static/base.css", "/api/health", "/absent"])
def test_every_response_is_private_and_checks_the_host(client, path):
    headers = client.get(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["cache-control"] == "no-store"
    assert client.get(path, headers={"host": "localhost.example.org"}).status_code == 400
    assert client.get(path, headers={"host": "[::1]:8000"}).status_code != 400


def test_another_router_is_guarded_and_its_failure_logs_no_value(client_for, caplog):
    router = APIRouter()

    @router.post("/fails")
    def fails(body: dict):
        raise KeyError(body["name"])

    @router.get("/own")
    def own(response: Response):
        response.headers["Content-Security-Policy"] = "form-action 'self'"

    client = client_for(create_app(Settings.load(["sort"]), [router]))
    with caplog.at_level(logging.DEBUG):
        response = client.post("/fails", json={"name": "patient-0451"})
    assert "log" in fault_of(response, 500)["message"]
    assert response.headers["cache-control"] == "no-store"
    assert client.get("/own").headers["content-security-policy"] == "form-action 'self'"
    assert "KeyError" in caplog.text
    assert "patient-0451" not in caplog.text + response.text


def test_schemathesis_finds_no_fault(address, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{address}openapi.json", "--checks", checks, "--max-examples", "25", "--seed", "1"]
    command += ["--phases", "examples,coverage,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "Tested: 5" in done.stdout
