"""``periop serve`` and its settings."""

import json
import re
import subprocess
import sys
import warnings

import httpx2
import pytest
from checks import refused

from periop import recalibrate, validate
from periop.cli.app import run
from periop.errors import PeriopWarning
from periop.service.app import create_app
from periop.service.server import listen
from periop.service.settings import Settings


def test_it_starts_with_no_set_up_logs_no_request_and_stops_cleanly(tmp_path, stop):
    command = [sys.executable, "-m", "periop", "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            body = {"model": "sort", "answers": {"asa": "patient-0451"}}
            assert (
                httpx2.post(f"{address}api/risk", json=body, trust_env=False, timeout=60).status_code == 422
            )
        finally:
            stop(server)
        assert (server.stdout.read(), server.wait()) == ("", 0)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.org"])
def test_beyond_loopback_needs_a_declaration(host):
    with refused("serve.not_public"):
        Settings.load(["sort"], host=host)


def test_a_public_calculator_answers_only_to_its_names(client_for):
    settings = Settings.load(["sort"], host="0.0.0.0", public=True, other_host_names=["Risk.example.org"])
    client = client_for(create_app(settings))
    statuses = [
        client.get("/", headers={"host": name}).status_code
        for name in ("risk.example.org:443", "example.org")
    ]
    assert statuses == [200, 400]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--mark", "5"], "--mark 0.05 for 5%"),
        (["--allow-host", "*"], "takes one name"),
        (["--model", "srot"], 'Did you mean "sort"'),
        (["--performance", "absent.json"], "Cannot read absent.json"),
        (["--performance", __file__], "is not what periop validate"),
        (["--procedures", "absent.csv"], "Cannot read absent.csv"),
    ],
)
def test_mistakes_are_explained(capsys, arguments, words):
    assert run(["serve", "--port", "0", *arguments]) == 2
    assert words in " ".join(capsys.readouterr().err.split())


def test_a_port_in_use_is_explained(capsys):
    with listen("127.0.0.1", 0) as taken:
        assert run(["serve", "--model", "sort", "--port", str(taken.getsockname()[1])]) == 2
    assert "Cannot listen" in capsys.readouterr().err


def validation(path, ratio, **changes):
    estimate = dict(zip(("low", "estimate", "high"), ratio, strict=True))
    sort = {"kind": "model", "apparent": False, "auroc": {"estimate": 0.9}, "observed_expected": estimate}
    result = {"n": 9000, "events": 150, "outcome": "died", "is_mortality": True, "synthetic": False}
    path.write_text(json.dumps(result | {"predictors": {"sort": sort}} | changes), encoding="utf-16")
    return path


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        ((0.5, 0.6, 0.7), "overestimated"),
        ((1.1, 1.3, 1.5), "underestimated"),
        ((0.9, 1.1, 1.3), "consistent"),
        ((None, None, None), "could not be estimated"),
    ],
)
def test_local_performance_in_words(tmp_path, ratio, verdict):
    (performance,) = Settings.load(validations=[validation(tmp_path / "v.json", ratio)]).performance.values()
    assert verdict in performance.verdict
    assert performance.figures.startswith("9,000 patients, 150 deaths")
    assert performance.cautions == ()


def test_a_validation_of_something_else_is_not_passed_off(tmp_path):
    path = validation(tmp_path / "v.json", (1, 1, 1), outcome="icu", is_mortality=False)
    assert "may not be the one" in Settings.load(validations=[path]).performance["sort"].cautions[0]
    with refused("performance.other_models"):
        Settings.load(["srs"], validations=[path])


def test_a_refitted_model_does_not_inherit_the_old_fits_validation(cohort, tmp_path):
    model, result = tmp_path / "ours.json", tmp_path / "result.json"
    options = {"method": "intercept", "name": "ours", "out": model, "validation": "none"}
    with warnings.catch_warnings(action="ignore", category=PeriopWarning):
        recalibrate(cohort, "died", "sort", **options)
        result.write_text(validate(cohort, outcome="died", model=model, where="age>=65").to_json())
        (here,) = Settings.load([model], validations=[result]).performance.values()
        assert "age >= 65" in here.cautions[0]
        recalibrate(cohort, "died", "sort", where="sex=male", **options)
    with refused("performance.other_fit"):
        Settings.load([model], validations=[result])
