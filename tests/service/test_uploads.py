"""Uploads that are large, damaged or abandoned, and what is left afterwards."""

import gzip
import json
import pickle
import socket
import sys
import tempfile
import time
from dataclasses import replace
from urllib.parse import urlsplit

import httpx2
import polars as pl
import pytest
from checks import refused

from periop.errors import TableError
from periop.messages import Message, Setting, on_the_command_line
from periop.models.catalogue import choose
from periop.service.app import create_app
from periop.service.settings import Limits, Settings
from periop.service.uploads import jobs, routes, worker
from periop.service.uploads.mapping_file import as_mapping_file
from periop.service.uploads.messages import for_the_page
from periop.service.uploads.orders import DID_NOT_HAPPEN, HAPPENED, Brief, Order
from periop.service.uploads.survey import look_over

TABLE = b"asa,urgency,severity\n3,urgent,major\n1,elective,minor\n"
BYTES = {"content-type": "application/octet-stream"}
ORDER = {"step": "run", "job": "score", "file_name": "list.csv", "models": ["srs"]}


def body(table=TABLE, **order):
    return json.dumps(ORDER | order).encode() + b"\n" + table


def app_with(**limits):
    return create_app(replace(Settings.load(["srs"]), limits=Limits(**limits)))


def refusal(response):
    assert response.status_code == 422
    return response.json()["errors"][0]["message"]


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    """The folder for temporary files, which every test must leave empty."""
    folder = tmp_path / "spool"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def stand_in(monkeypatch):
    """Replaces the worker with a script."""
    return lambda script: monkeypatch.setattr(routes, "_WORKER", (sys.executable, "-c", script))


def test_a_workbook_comes_back_scored_whatever_its_name(client, tmp_path):
    pl.read_csv(TABLE).write_excel(tmp_path / "in.xlsx")
    content = body((tmp_path / "in.xlsx").read_bytes(), file_name="../../Théâtre <1>.XLSX", as_workbook=True)
    html, _, file = client.post("/spreadsheet", content=content, headers=BYTES).content.partition(b"\n")
    assert 'download="Théâtre _1_-scored.xlsx"' in json.loads(html)
    assert pl.read_excel(file, engine="openpyxl")["srs_points"].to_list() == [9, 3]


def test_too_many_rows_are_refused(client_for):
    response = client_for(app_with(upload_rows=1)).post("/spreadsheet", content=body(), headers=BYTES)
    assert "more than the 1 rows" in refusal(response)


def test_too_many_bytes_are_refused(client_for):
    client = client_for(app_with(upload_bytes=1000, body_bytes=1000))
    for content in (body(TABLE * 100), iter([body(TABLE * 100)])):
        assert client.post("/spreadsheet", content=content, headers=BYTES).status_code == 413


def test_files_that_unpack_too_far_are_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TABLE * 5000))
    pl.read_csv(TABLE).sample(5000, with_replacement=True).write_excel(tmp_path / "a.xlsx")
    for name in ("a.csv.gz", "a.xlsx"):
        worker._check_size(tmp_path / name, Limits())
        with refused("upload.unpacks_too_large"):
            worker._check_size(tmp_path / name, Limits(upload_unpacked_bytes=200_000))


def test_another_sites_form_cannot_upload(client):
    assert (
        client.post("/spreadsheet", content=body(), headers={"content-type": "text/plain"}).status_code == 415
    )


def test_a_worker_that_dies_leaves_nothing_and_the_server_goes_on(client, stand_in):
    stand_in("import os, sys; open(sys.argv[1] + '/copy', 'w').write('x'); os._exit(9)")
    assert "damaged" in refusal(client.post("/spreadsheet", content=body(TABLE * 50_000), headers=BYTES))
    assert client.get("/api/health").json()["status"] == "ok"


def test_a_worker_that_hangs_is_stopped(client_for, stand_in):
    stand_in("import time; time.sleep(600)")
    response = client_for(app_with(upload_seconds=0.3)).post("/spreadsheet", content=body(), headers=BYTES)
    assert "0.3 seconds" in refusal(response)


@pytest.mark.parametrize("unsent", [0, 1000])
def test_the_calculator_answers_during_an_upload_which_ends_when_abandoned(address, stand_in, spool, unsent):
    stand_in("import time; time.sleep(600)")
    place = urlsplit(address)
    head = f"POST /spreadsheet HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body()) + unsent}\r\n"
    with socket.create_connection((place.hostname, place.port), timeout=60) as connection:
        connection.sendall(f"{head}Content-Type: application/octet-stream\r\n\r\n".encode() + body())
        assert eventually(lambda: any(spool.iterdir()))
        answer = httpx2.post(
            f"{address}api/risk", json={"model": "srs", "answers": {}}, trust_env=False, timeout=60
        )
        assert answer.status_code == 200
    assert eventually(lambda: not any(spool.iterdir()))


def slots(tmp_path, text, model, **order):
    (tmp_path / "t.csv").write_text(text)
    order = Order(**ORDER | {"step": "inspect"} | order)
    return {slot.name: slot for slot in look_over(tmp_path / "t.csv", order, [choose(model)], 100).slots}


def test_units_come_from_headings_and_are_never_guessed(tmp_path):
    text = "Hb (g/L),creat,albumin,BUN,dob,op date\n120,90,30,14,1950-01-01,2020-01-01\n"
    assert slots(tmp_path, text, "ariscat")["haemoglobin"].choice.unit == "g/L"
    assert slots(tmp_path, text, "ariscat")["age"].choice.source == {"born": "dob", "on": "op date"}
    assert "is it in µmol/L?" in slots(tmp_path, text, "rcri")["creatinine"].fault
    urea = slots(tmp_path, text, "nela", inputs={"urea": {"column": "BUN"}})["urea"]
    assert urea.choice.unit is None
    assert "Choose its unit" in urea.fault


def test_values_that_need_a_decision_come_first(tmp_path):
    values = slots(tmp_path, "urgency\nelective\nElective\nemergency\nsoon\n", "srs")["urgency"].values
    assert [(each.written, each.rows, each.reading) for each in values] == [
        ("soon", 1, ""),
        ("emergency", 1, "Urgent or Immediate"),
        ("elective", 2, "Elective"),
    ]


def test_a_near_name_is_only_suggested(tmp_path):
    asa = slots(tmp_path, "ASAcategory,urgency\n3,urgent\n", "srs")["asa"]
    assert (asa.choice.column, asa.suggestion) == (None, "ASAcategory")


@pytest.mark.parametrize(("dead", "alive"), [("0", "1"), ("no", "yes"), ("RIP", "")])
def test_the_outcome_means_what_the_user_says(tmp_path, monkeypatch, dead, alive):
    monkeypatch.chdir(tmp_path)
    rows = [f"{1 + row % 4},urgent,major,{alive if row % 10 else dead}" for row in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["asa,urgency,severity,outcome", *rows]))
    meanings = {"column": "outcome", "values": {dead: HAPPENED, alive: DID_NOT_HAPPEN}}
    order = Order(**ORDER | {"job": "validate", "roles": {"outcome": meanings}})
    product = jobs.run(tmp_path / "t.csv", order, [choose("srs")], Brief.of(Settings.load(["srs"])))
    assert "200 patients, 20 events" in product.summary[0]


def test_a_message_names_each_front_ends_own_control():
    message = Message(
        "example",
        "{column} has two readings.",
        "Settle it with {orders}.",
        "Or use {mapping}.",
        column="--sheet {x}",
        orders=[Setting("date_order", "dmy"), Setting("date_order", "mdy")],
        mapping=Setting("mapping"),
    )
    start = "--sheet {x} has two readings. Settle it with "
    assert for_the_page(message) == start + '"Order of dates", under "If the file is misread".'
    assert (
        message.worded(on_the_command_line) == start + "--date-order dmy or --date-order mdy. Or use --map."
    )
    assert message == start + 'date_order="dmy" or date_order="mdy". Or use mapping=.'
    copy = pickle.loads(pickle.dumps(TableError(message)))
    assert (copy.code, for_the_page(copy.message)) == ("example", for_the_page(message))


def test_a_filter_sees_the_outcome_as_it_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{1 + row % 4},urgent,major,{['RIP', 'home', 'home', 'home', 'moved'][row % 5]}"
        for row in range(100)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["asa,urgency,severity,status", *rows]))
    meanings = {
        "column": "status",
        "values": {"RIP": HAPPENED, "home": DID_NOT_HAPPEN, "moved": DID_NOT_HAPPEN},
    }
    order = Order(
        **ORDER | {"job": "validate", "roles": {"outcome": meanings}, "options": {"where": "status!=moved"}}
    )
    product = jobs.run(tmp_path / "t.csv", order, [choose("srs")], Brief.of(Settings.load(["srs"])))
    assert "80 patients, 20 events" in product.summary[0]


@pytest.mark.parametrize("scale", ["0 to 1", "per cent"])
def test_the_scale_of_risks_is_saved_with_the_mapping(tmp_path, monkeypatch, scale):
    monkeypatch.chdir(tmp_path)
    job = {"job": "validate", "own_risks": True}
    saved = as_mapping_file(Order(**ORDER | job | {"roles": {"risk": {"column": "p", "unit": scale}}}))
    assert slots(tmp_path, "p,died\n0.5,1\n0.2,0\n", "srs", **job, mapping=saved)["risk"].choice.unit == scale


def test_a_clearance_under_any_heading_can_be_given_its_unit(tmp_path):
    def renal(**unit):
        chosen = {"renal_impairment": {"column": "kidneys", **unit}}
        return slots(tmp_path, "age,kidneys\n70,45\n", "euroscore2", inputs=chosen)["renal_impairment"]

    assert (renal().units, renal().values[0].reading) == (["mL/min"], "")
    assert renal(unit="mL/min").values[0].reading == "Severe"
