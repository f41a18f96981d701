"""Files from R, SAS, SPSS and Stata keep their numbers, dates and the order of their categories."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import rdata
from checks import refused

from periop.tables.columns.loaded import LoadedTable
from periop.tables.table import open_table

PAIN = ["none", "mild", "severe"]
FRAME = pd.DataFrame(
    {"id": pd.array(["007", "010", "011"], dtype="string[python]"), "age": [70.5, np.nan, 50.0]}
)


def loaded(source, **options):
    with open_table(source, [], options) as table:
        return LoadedTable(table, table.columns)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.rds", lambda path: rdata.write_rds(path, FRAME)),
        ("t.RData", lambda path: rdata.write_rda(path, {"operations": FRAME, "seed": 1})),
        ("t.xpt", lambda path: pyreadstat.write_xport(FRAME, path)),
    ],
)
def test_r_and_sas(tmp_path, name, write):
    write(tmp_path / name)
    data = loaded(tmp_path / name)
    assert data.frame.select("id", "age").rows() == [("007", 70.5), ("010", None), ("011", 50)]


def test_a_tibble_keeps_its_dates_factors_and_missing_values():
    """Saved by R from the code in tibble.R."""
    data = loaded(Path(__file__).with_name("tibble.rds"))
    assert data.dates("day").astype(str).tolist() == ["2024-03-01", "NaT", "2024-12-31"]
    assert data.dates("start").astype(str).tolist() == ["2024-07-01", "NaT", "2024-01-01"]
    assert data.categories("pain").labels == ("none", "severe")
    assert data.frame.select("pain", "died", "asa", "age", "name").rows() == [
        ("severe", "True", "3", "30 weeks", "Zoë"),
        (None, None, None, None, None),
        ("none", "False", "1", "2 weeks", "Al"),
    ]


def test_one_of_several_data_frames_must_be_chosen(tmp_path):
    rdata.write_rda(tmp_path / "t.rda", {"old": FRAME, "new": FRAME.head(2)})
    with refused("workbook.several_sheets", sheets="old, new"):
        loaded(tmp_path / "t.rda")
    how = loaded(tmp_path / "t.rda", sheet="new").table.how_read
    assert (how.data_rows, how.sheet, how.other_sheets) == (2, "new", ("old",))


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("t.rds", b"id,age\n", "table.damaged"),
        ("t.rds", gzip.compress(bytes(20 * 2**20)), "table.inflates"),
        ("t.sas7bdat", b"id,age\n", "table.damaged"),
    ],
    ids=["text", "inflates", "sas"],
)
def test_a_file_that_is_none_of_these(tmp_path, name, content, code):
    (tmp_path / name).write_bytes(content)
    with refused(code):
        loaded(tmp_path / name)


def test_an_r_file_with_no_data_frame(tmp_path):
    rdata.write_rds(tmp_path / "t.rds", np.arange(3.0))
    with refused("r.no_data_frame"):
        loaded(tmp_path / "t.rds")


def labelled(tmp_path, values, labels, **options):
    pyreadstat.write_sav(pd.DataFrame({"x": values}), tmp_path / "t.sav", variable_value_labels={"x": labels})
    return loaded(tmp_path / "t.sav", **options)


def test_a_scale_with_labelled_ends_keeps_its_numbers(tmp_path):
    ages, labels = [20, 45, 61, 88, 90], {90: "ninety or older"}
    assert labelled(tmp_path, ages, labels).numbers("x").tolist() == ages
    data = labelled(tmp_path, ages, labels, mapping={"x": {"missing": ["ninety or older"]}})
    assert np.isnan(data.numbers("x")).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(("code", "label"), [(999, "Lost"), (99, "Refused"), (-1, "Lost")])
def test_a_labelled_code_that_is_off_the_scale_is_no_number(tmp_path, code, label):
    assert labelled(tmp_path, [20, 45, 61, 88, code], {code: label}).frame["x"][4] == label


def test_ordered_categories_keep_their_order(tmp_path):
    cells = ["severe", "none", "mild"]
    for data in (
        labelled(tmp_path, [3, 1, 2], dict(enumerate(PAIN, start=1))),
        loaded(pd.DataFrame({"x": pd.Categorical(cells, PAIN, ordered=True)})),
        loaded(pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(PAIN))})),
    ):
        assert list(data.categories("x").labels) == PAIN
