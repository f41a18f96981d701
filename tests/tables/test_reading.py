"""A table as people really save it gives the clean table's result, or a message that names the cause."""

import datetime as dt
import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from checks import refused

from periop import score
from periop.errors import PeriopError
from periop.tables.formats import delimited

HEADER = ["id", "name", "age", "asa", "urgency", "severity", "specialty", "cancer"]
ROWS = [
    ["007", "Zoë’s café", "70.5", "III", "urgent", "xmajor", "vascular", "yes"],
    ["010", "None", "50", "II", "elective", "minor", "other", "no"],
]
RISKS = pytest.approx([0.146665, 0.000632], abs=5e-7)


def text(separator=",", rows=(HEADER, *ROWS), end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def scored(tmp_path, content, name="t.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return score(path, "sort", **options)


@pytest.fixture(params=["whole", "streamed"])
def either_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 16)


SAVED = {
    "clean": text(),
    "semicolons and decimal commas": text(";").replace("70.5", "70,5"),
    "tabs": text("\t"),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "bom": text().encode("utf-8-sig"),
    "gzip": gzip.compress(text().encode()),
    "no final newline": text().rstrip(),
    "titles": 'Audit, "age" and ASA\nSizes in 5" steps\n\n' + text(),
    "padded title": "Operations;;;;;;;\n;;;;;;;\n" + text(";"),
    "sep line": "sep=;\n" + text(";"),
    "blank rows": text(
        rows=[HEADER, [], ROWS[0], [""] * 8, [" "], ROWS[1], ["", "", "", "NA", "", "", "", ""], []]
    ),
    "repeated header": text(rows=[HEADER, ROWS[0], HEADER, ROWS[1]]),
    "joined files": text(rows=[HEADER, ROWS[0]]) + "\ufeff" + text(rows=[map(str.upper, HEADER), ROWS[1]]),
    "trailing separator on the rows": text(rows=[HEADER, *([*row, ""] for row in ROWS)]),
    "quoted": text(rows=[[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)]),
    "quoted, with a trailing separator": text(
        rows=[[f'"{cell}"' for cell in HEADER], *([*row, ""] for row in ROWS)]
    ),
    "case and spaces": text(
        rows=[[*row[:2], *(f" {cell.upper()} " for cell in row[2:])] for row in (HEADER, *ROWS)]
    ),
    "synonyms": text()
    .replace("asa", '"ASA\nGrade"')
    .replace("age,", "Age (years),")
    .replace("specialty", "Speciality"),
}


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(tmp_path, form):
    result = scored(tmp_path, SAVED[form])
    assert result["sort_risk"].to_list() == RISKS
    assert result.select("id", "name").rows() == [("007", "Zoë’s café"), ("010", "None")]
    assert result.width == len(HEADER) + 4


@pytest.mark.usefixtures("either_size")
def test_the_row_names_that_r_writes_have_no_heading(tmp_path):
    rows = [[f'"{cell}"' for cell in row] for row in (HEADER, [1, *ROWS[0]], [2, *ROWS[1]])]
    assert scored(tmp_path, text(rows=rows))["sort_risk"].to_list() == RISKS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_found_or_for_a_very_large_file_named(tmp_path, monkeypatch, encoding):
    content = text("\t").encode(encoding)
    assert scored(tmp_path, content)["name"][0] == "Zoë’s café"
    monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 16)
    with refused("text.encoding" if encoding == "cp1252" else "text.not_text"):
        scored(tmp_path, content)
    assert scored(tmp_path, content, encoding=encoding)["name"][0] == "Zoë’s café"


BROKEN = [
    ("table.empty", {}, ""),
    ("table.no_rows", {}, text(rows=[HEADER])),
    ("text.too_many_fields", {"row": 3}, text().replace("None", "None, really")),
    ("text.too_many_fields", {"row": 202}, text(rows=[HEADER, *ROWS * 100, [*ROWS[0], "a", "b", "c"]])),
    (
        "text.stray_quote",
        {"line": 3},
        text(rows=[HEADER, ROWS[0], *[ROWS[1]] * 2]).replace("None", '5" cut', 1),
    ),
    ("text.cut_short", {}, text()[:-22]),
    ("text.too_many_fields", {"row": 4}, text(rows=[HEADER, *ROWS, [*HEADER, "dob"], [*ROWS[0], "x"]])),
    ("table.damaged", {}, gzip.compress(text().encode())[:-12]),
    ("table.repeated_column", {"name": "asa"}, text().replace("name", "asa")),
    ("table.repeated_column", {"name": "age"}, text().replace("name", "AGE").replace("age", "Age")),
    ("columns.several", {}, text().replace("asa", "asa grade").replace("name", "asa class")),
    ("text.not_text", {}, bytes(range(256)) * 3),
]


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize(("code", "fields", "content"), BROKEN, ids=[each[0] for each in BROKEN])
def test_a_broken_file_is_refused_with_the_cause(tmp_path, code, fields, content):
    with refused(code, **fields):
        scored(tmp_path, content)


@pytest.mark.usefixtures("either_size")
def test_ditto_marks_that_swallow_a_row_are_refused(tmp_path):
    with refused("text.swallowed_rows", row=2, column="note"):
        scored(tmp_path, text(rows=[[*HEADER, "note"], *([*row, '"'] for row in ROWS)]))


def test_the_header_row_can_be_given(tmp_path):
    assert scored(tmp_path, "note\n" * 60 + text(), header_row=61)["sort_risk"].to_list() == RISKS


def workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_keeps_its_text_numbers_and_dates(tmp_path):
    extra = (
        ["day", "risk", "mixed"],
        [dt.date(2024, 3, 1), 1.23456789012e-7, 3],
        [dt.date(2024, 3, 2), 0.5, "None"],
    )
    header, first, second = ([None, *row, *more] for row, more in zip([HEADER, *ROWS], extra, strict=True))
    first[3], second[3] = 70, 50
    path = workbook(
        tmp_path / "t.xlsx",
        {"Notes": [["age"], ["in years"]], "Data": [[], ["Title"], header, first, [], second]},
    )
    result = score(path, "sort")
    assert result["sort_risk"].to_list() == RISKS
    assert result.select("id", "name", "age", "day", "risk", "mixed").rows() == [
        ("007", "Zoë’s café", 70, dt.date(2024, 3, 1), 1.23456789012e-7, "3"),
        ("010", "None", 50, dt.date(2024, 3, 2), 0.5, "None"),
    ]


def test_sheets_that_could_each_be_the_table_must_be_chosen_between(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", {"2023": [HEADER, ROWS[0]], "Later": [[*HEADER, "operation date"], *ROWS]}
    )
    with refused("workbook.several_sheets", sheets="2023, Later"):
        score(path, "sort")
    assert [score(path, "sort", sheet=sheet).height for sheet in ("later", 2, "2023")] == [2, 2, 1]
    with refused("workbook.no_such_sheet", hint=' Did you mean "Later"?'):
        score(path, "sort", sheet="Latter")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.dta", "t.sav"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    with pytest.raises(PeriopError, match=name):
        scored(tmp_path, text(), name)


def test_parquet(tmp_path):
    pl.DataFrame(ROWS, schema=HEADER, orient="row").cast(
        {"age": pl.Float32, "asa": pl.Categorical}
    ).write_parquet(tmp_path / "t[1].parquet")
    assert score(tmp_path / "t[1].parquet", "sort")["sort_risk"].to_list() == RISKS


@pytest.mark.parametrize(
    ("write", "name"), [(pyreadstat.write_dta, "t.dta"), (pyreadstat.write_sav, "t.sav")]
)
def test_stata_and_spss_use_their_value_labels(tmp_path, write, name):
    frame = pd.DataFrame(ROWS, columns=HEADER).assign(age=[70.5, 50], urgency=[2, 4], asa=[3, 2])
    write(
        frame,
        tmp_path / name,
        variable_value_labels={"urgency": {2: "Urgent", 4: "Elective"}, "asa": {3: "ASA III"}},
    )
    result = score(tmp_path / name, "sort")
    assert result["sort_risk"].to_list() == RISKS
    assert result.select("id", "urgency", "asa").rows() == [
        ("007", "Urgent", "ASA III"),
        ("010", "Elective", "2"),
    ]


def test_a_missing_extra_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with refused("table.missing_extra", package="pyreadstat"):
        scored(tmp_path, "", "t.sav")


def test_pandas_in_gives_pandas_out_with_its_index_and_types():
    frame = pd.DataFrame(ROWS, columns=HEADER, index=[9, 9]).assign(
        age=np.array([70, 50], dtype=np.float32),
        asa=[3, "II"],
        cancer=pd.array([True, False], dtype="boolean"),
    )
    frame = frame.astype({"urgency": "category"})
    result = score(frame, "sort")
    assert result["sort_risk"].tolist() == RISKS
    pd.testing.assert_frame_equal(result[HEADER], frame)


def test_a_lazy_frame_in_gives_a_lazy_frame_out():
    assert (
        score(pl.LazyFrame(ROWS, schema=HEADER, orient="row"), "sort").collect()["sort_risk"].to_list()
        == RISKS
    )


@pytest.mark.parametrize(
    ("write", "name"), [(pyreadstat.write_dta, "t.dta"), (pyreadstat.write_sav, "t.sav")]
)
def test_a_mapping_may_name_the_codes_behind_labels(tmp_path, write, name):
    frame = pd.DataFrame([*ROWS, ROWS[1]], columns=HEADER).assign(urgency=[2, 4, 9])
    write(frame, tmp_path / name, variable_value_labels={"urgency": {2: "Soon", 4: "Listed", 9: "Lost"}})
    mapping = {"urgency": {"values": {"2": "urgent", "Listed": "elective"}, "missing": [9]}}
    result = score(tmp_path / name, "sort", mapping=mapping)
    assert result["sort_risk"].to_list()[:2] == RISKS
    assert "urgency" in result["sort_note"][2]


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("form", ["titles", "gzip"])
def test_standard_input(monkeypatch, form):
    content = SAVED[form] if form == "gzip" else SAVED[form].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    for _ in range(2):
        assert score("-", "sort")["sort_risk"].to_list() == RISKS


def test_a_stata_file_whose_text_is_not_what_it_says(tmp_path):
    pyreadstat.write_dta(pd.DataFrame(ROWS, columns=HEADER).assign(name="cafQ"), tmp_path / "t.dta")
    content = (tmp_path / "t.dta").read_bytes().replace(b"cafQ", "café".encode("cp1252"))
    with refused("text.encoding"):
        scored(tmp_path, content, "t.dta")
    assert scored(tmp_path, content, "t.dta", encoding="cp1252")["name"][0] == "café"
