"""The examples on the platform's pages of the manual that need a server, or a year of operations."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from periop.cli.app import run
from periop.platform.db.models import live_models
from periop.platform.web.config import read_config
from tests.platform.live import Ward, asa, cancer, colectomy, patient, procedure

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def test_the_feeds_message_makes_one_patient_however_often_it_is_sent(app_for, serve, token, ward, tmp_path):
    (command,), (entry,) = (blocks("reference/platform/feed.md", each) for each in ("sh", "json"))
    (tmp_path / "bundle.json").write_text(
        f'{{"resourceType": "Bundle", "type": "transaction", "entry": [{entry}]}}'
    )
    command = command.replace("http://127.0.0.1:8000/", serve(app_for()))
    environment = {"TOKEN": token, "PATH": os.environ["PATH"]}
    answers = [subprocess.check_output(command, shell=True, cwd=tmp_path, env=environment) for _ in range(2)]
    first, second = (json.loads(each)["entry"][0]["response"] for each in answers)
    assert (first["status"], second["status"], second["location"]) == (
        "201 Created",
        "200 OK",
        first["location"],
    )


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
def test_a_year_on(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ward, names = Ward("periop.db", "sort"), [f"p{n}" for n in range(90)]
    with ward.database:
        ward.post(
            *(
                each
                for n, name in enumerate(names)
                for each in (
                    patient(name),
                    colectomy(f"b{name}", of=name),
                    cancer(f"c{name}", subject={"reference": f"Patient/{name}"}),
                    asa(["II", "III", "IV"][n % 3], f"a{name}", of=name),
                )
            )
        )
        ward.wait(hours=6)
        ward.post(*(procedure(f"x{name}", name, based_on=f"b{name}") for name in names))
        dead = [*names[:6:3], *names[1:15:3], *names[2:40:3]]
        Path("register.csv").write_text(
            "\n".join(["patient_id,died", *(f"{name},2024-03-20" for name in dead)])
        )
        said = ""
        for line in "".join(blocks("tasks/platform.md", "sh")).splitlines():
            version = re.findall(r"promote (\w{12})", said)
            assert run(shlex.split(line.replace("VERSION", "".join(version[-1:])))[1:]) == 0, (
                capsys.readouterr().err
            )
            said += " ".join(capsys.readouterr())
        assert "too low" in said
        with ward.database.reading() as connection:
            assert live_models(connection)[1]["sort"].model.name == "sort-here"


@pytest.mark.parametrize("page", ["access.md", "records.md"])
def test_the_references_configurations_are_read(page, tmp_path):
    (text,) = blocks(f"reference/platform/{page}", "toml")
    (tmp_path / "periop.toml").write_text(text)
    config = read_config(tmp_path / "periop.toml")
    assert len(config.issuers) == 2 or config.records.deaths_lag_days == 60
