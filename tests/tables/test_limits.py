"""Files that are huge, deeply nested or built to inflate are refused against the limits in the manual."""

import gzip
import json
import zipfile

import pytest
import xlsxwriter
from checks import refused

from periop import extract, load_model, score
from periop.ehr.sources.fhir import files
from periop.errors import PeriopError
from periop.models.files import model_json
from periop.tables.columns.mapping import ColumnMapping

SPACES = gzip.compress(b" " * 2**22) * 50
PATIENT = '{"resourceType": "Patient", "id": "1"}\n'


def fhir(path):
    return list(files.resources_in(path))


def table(path):
    return score(path, "sort")


@pytest.mark.parametrize(
    ("read", "name", "content", "code"),
    [
        (ColumnMapping, "m.toml", "#" * (2**20 + 1), "file.too_large"),
        (ColumnMapping, "m.toml", "a = " + "[" * 100_000, "file.too_deep"),
        (ColumnMapping, "m.toml", "a" + ".a" * 400_000 + " = 1", "file.too_deep"),
        (ColumnMapping, "m.toml", "a = " + "[" * 250 + "]" * 250, "file.too_deep"),
        (ColumnMapping, "m.toml", "a = " + "9" * 5000, "file.not_toml"),
        (ColumnMapping, "m.toml", '[asa]\ncolumn =\xa0"x"', "file.not_toml"),
        (load_model, "m.toml", "#" * (2**20 + 1), "file.too_large"),
        (load_model, "m.json", '{"format": 1, "name": "cut', "file.not_json"),
        (load_model, "m.json", json.dumps(dict.fromkeys(range(100_001))), "file.too_many_keys"),
        (table, "t.csv.gz", SPACES, "table.inflates"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(tmp_path, read, name, content, code):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with refused(code):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("read", "name", "content", "code"),
    [
        (fhir, "f.json.gz", SPACES, "table.inflates"),
        (fhir, "f.ndjson", PATIENT + "[" * 1000, "records.not_json: line 2 is nested"),
        (fhir, "f.ndjson", PATIENT + PATIENT[:20], "records.not_json: line 2 is not JSON"),
        (fhir, "f.ndjson.gz", gzip.compress(PATIENT.encode())[:-9], "records.damaged_file"),
        (fhir, "f.ndjson", PATIENT.encode("utf-16"), "records.not_json: UTF-8"),
        (fhir, "f.ndjson", json.dumps(json.loads(PATIENT), indent=1), "records.not_json: name .json"),
        (fhir, "f.json", PATIENT * 2, "records.not_json: name .ndjson"),
        (fhir, "f.json", "", "records.empty_file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals_of_fhir_files(tmp_path, read, name, content, code):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with refused(code):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["f.json", "f.ndjson"])
def test_a_bundle_or_a_line_that_is_too_large(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "LARGEST_JSON_BYTES", 20)
    (tmp_path / name).write_text(PATIENT)
    with refused("records.json_too_large"):
        fhir(tmp_path / name)


def test_only_the_first_of_a_lists_many_faults_is_looked_for(tmp_path):
    fields = json.loads(model_json(load_model("sort"))) | {"notes": [1] * 1000}
    (tmp_path / "m.json").write_text(json.dumps(fields), encoding="utf-16")
    with pytest.raises(PeriopError, match=r"valid model: notes\.0: [^,]*$"):
        load_model(tmp_path / "m.json")


@pytest.mark.parametrize(("read", "name"), [(table, "t.xlsx"), (extract, "records.zip")])
def test_an_archive_that_inflates(tmp_path, read, name):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("patients.csv", b" " * 17 * 2**20)
    with refused("table.inflates"):
        read(tmp_path / name)


@pytest.mark.parametrize(("stray", "code"), [("x", "workbook.stray_cell"), (None, "columns.not_found")])
def test_a_value_in_a_sheets_far_corner_is_refused_but_a_format_there_is_not(tmp_path, stray, code):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["age", 70])
        sheet.write(20_000, 16_383, stray, book.add_format({"bold": True}))
    with refused(code):
        table(tmp_path / "t.xlsx")
