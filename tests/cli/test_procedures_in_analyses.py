"""With a list of operations, an analysis finds what it would in the table that `score` completes."""

import json

import polars as pl
import pytest

from periop import score, synthetic_cohort
from periop.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
LISTED = "operation,severity,specialty\nBig,complex,colorectal\nSmall,minor,urology\n"


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.csv").write_text(LISTED)
    name = pl.when(pl.col("age") > 60).then(pl.lit("Big")).otherwise(pl.lit("small"))
    bare = synthetic_cohort(3000).select("died", "date", "age", "asa", "urgency", "cancer", operation=name)
    bare.write_csv("bare.csv")
    score(bare, "sort", procedures="list.csv").select(pl.exclude("^sort_.*$")).write_csv("full.csv")


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("validate --outcome died", "predictors"),
        ("recalibrate --outcome died --method slope --validation none", "coefficients"),
        ("monitor --outcome died --date date", "expected"),
        ("plan --date date", "thresholds"),
    ],
)
def test_severity_and_specialty_come_from_the_list(tables, command, key, capsys):
    def found(*more):
        assert run([*command.split(), "--model", "sort", "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)[key]

    assert found("bare.csv", "--procedures", "list.csv") == found("full.csv")


def test_the_list_is_an_input_that_no_output_replaces(tables, capsys):
    command = (
        "monitor bare.csv --outcome died --model sort --date date --procedures list.csv --save-cases list.csv"
    )
    assert run(command.split()) == 2
    assert "is an input" in capsys.readouterr().err
