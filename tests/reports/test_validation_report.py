import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from periop import score
from periop.reports.builders import document_of
from periop.reports.document import Chart, Code, Table, Text
from periop.reports.rendering.page import render_page
from periop.synthetic.cohort import synthetic_cohort
from periop.validation.job import validate


def opening(result):
    return " ".join(
        block.text for block in document_of(result).sections[0].blocks if isinstance(block, Text | Code)
    )


def named(result, kind, name):
    return next(
        block for block in document_of(result).blocks() if isinstance(block, kind) and block.name == name
    )


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (2 / 3, "about a third fewer deaths than occurred (400 against 600)"),
        (0.5, "about half as many deaths as occurred"),
        (0.85, "15% fewer deaths than occurred"),
        (1, "about as many deaths as occurred"),
        (1.25, "about a quarter more deaths than occurred"),
        (3, "3 times as many deaths as occurred"),
    ],
)
def test_the_opening_says_how_far_out_the_risks_are(factor, words):
    died = np.r_[np.arange(10_000) < 100, np.arange(2000) < 500]
    table = pl.DataFrame({"died": died, "tool": factor * np.repeat([0.01, 0.25], [10_000, 2000])})
    assert f"tool ranks patients well (AUROC 0.85). It predicts {words}" in opening(
        validate(table, outcome="died", risk="tool")
    )


def test_the_opening_on_cares(public_data):
    folder = public_data / "cares"
    text = opening(
        validate(
            folder / "cares.csv.gz",
            outcome="thirtydaymortality",
            model="sort",
            mapping=folder / "sort-map.toml",
        )
    )
    assert (
        "SORT ranks patients well (AUROC 0.90). It predicts about a third fewer deaths than occurred" in text
    )
    assert "periop recalibrate" in text


@pytest.mark.parametrize(
    ("outcomes", "risks", "words"),
    [
        ([0, 0, 0, 1], [0.1, 0.2, 0.4, 0.3], "too few events to tell how well"),
        ([0, 0, 0, 0], [0.1, 0.2, 0.4, 0.3], "none occurred"),
        ([1, 1, 1, 1], [0.1, 0.2, 0.4, 1], "cannot be estimated"),
        ([0, 1, 0, 1], [0, 0, 0, 0], "no one high risk"),
        ([1], [0.5], "1 event among the 1 patient"),
    ],
)
def test_the_whole_report_prints_however_little_can_be_estimated(outcomes, risks, words):
    table = pl.DataFrame(
        {"y": outcomes, "a": risks, "b": risks[::-1], "site": list("xxzz")[: len(risks)]}, strict=False
    )
    page = render_page(document_of(validate(table, outcome="y", risk=["a", "b"], by="site")))
    assert words in page
    assert "not estimable, because" in page
    assert "TRIPOD+AI" in page
    assert not any(f">{word}" in page or f" {word}<" in page for word in ("nan", "None", "inf"))


def test_axes_fit_a_rare_outcome():
    risk = np.geomspace(0.001, 0.08, 1000)
    result = validate(
        pl.DataFrame({"y": np.random.default_rng(0).random(1000) < risk, "p": risk}), outcome="y", risk="p"
    )
    drawn = {name: Figure() for name in ("calibration", "decision-curve")}
    for name, figure in drawn.items():
        named(result, Chart, name).draw(figure)
    axes = drawn["calibration"].axes[0]
    assert axes.get_xscale() == "log"
    assert 0.0002 < axes.get_xlim()[0] <= 0.001
    assert 0.08 <= axes.get_xlim()[1] < 0.2
    assert drawn["decision-curve"].axes[0].get_xlim()[1] <= 0.2


def test_a_cut_off_is_printed_so_that_it_divides_the_patients_as_it_did():
    table = pl.DataFrame(
        {"y": [0, 0, 1, 1], "p": [0.001, 0.002, 0.014768, 0.2], "asa": ["I", "II", "III", "IV"]}
    )
    rows = named(validate(table, outcome="y", risk="p", marker="asa"), Table, "classification").rows
    assert [row[0] for row in rows if "Youden" in row[0]] == ["1.47% (Youden)", "III (Youden)"]


def test_a_suppressed_report_is_whole_and_its_tables_are_regular():
    cohort = synthetic_cohort(8000)
    above = score(cohort, "srs").filter(pl.col("srs_risk") >= 0.6)
    assert 0 < above["died"].value_counts()["count"].min() < 5
    result = validate(
        cohort,
        outcome="died",
        model=["sort", "srs"],
        by="specialty",
        threshold=[0.05, 0.6],
        min_cell=5,
    )
    document = document_of(result)
    for table in (block for block in document.blocks() if isinstance(block, Table)):
        assert all(isinstance(row, str) or len(row) == len(table.columns) for row in table.rows)
    page = render_page(document)
    assert "60% (SRS): withheld" in named(result, Table, "classification").note
    assert "fewer than 5 patients" in page
    assert "Synthetic data" in page
    assert "That is not compliance" in page
