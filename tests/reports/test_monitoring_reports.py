import shlex

import numpy as np
import polars as pl
import pytest

from periop.cli.app import run
from periop.monitoring.capacity.plan import plan
from periop.monitoring.funnel.job import funnel
from periop.monitoring.job import monitor
from periop.reports.builders import document_of
from periop.reports.monitoring.timeline import outline
from periop.reports.rendering.page import render_page

MARKUP = "<b>$x^$</b>"


def page(result):
    return render_page(document_of(result))


def operations(size, units):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [f"PATIENT{number}" for number in random.integers(10 * size, size=size)],
            "day": np.datetime64("2023-01-01") + random.integers(400, size=size),
            "unit": [f"{MARKUP} {number}" for number in random.integers(units, size=size)],
            "risk": random.uniform(0.01, 0.1, size),
            "died": random.random(size) < 0.09,
        }
    )


def test_a_review_names_no_patient_but_its_cases_do(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    operations(1500, 2).write_csv("in.csv")
    command = "monitor in.csv --outcome died --risk risk --date day --unit unit --patient id"
    assert run(shlex.split(f"{command} --report out.html --save-cases cases.csv")) == 0
    html, printed = (tmp_path / "out.html").read_text(), capsys.readouterr()
    assert "PATIENT" not in html + printed.out + printed.err
    assert MARKUP in printed.out
    assert MARKUP not in html
    assert "What falling outside can and cannot mean" in html
    assert pl.read_csv("cases.csv")["patient"].str.starts_with("PATIENT").all()
    assert run(shlex.split(f"{command} --save-cases in.csv")) == 2
    assert pl.read_csv("in.csv").height == 1500


@pytest.mark.parametrize(("fewest", "is_said"), [(0, False), (4, True), (5, False)])
def test_a_report_says_when_it_has_small_counts(fewest, is_said):
    counts = pl.DataFrame({"unit": [*"ABC"], "cases": [400, 510, 630], "deaths": [fewest, 9, 12]})
    shown = page(funnel(counts, unit="unit", cases="cases", deaths="deaths"))
    assert ("counts of 1 to 4" in shown) == is_said


def test_many_units_are_summarised():
    result = monitor(operations(600, 40), date="day", risk="risk", outcome="died", unit="unit")
    assert "Of 40 units" in page(result)


@pytest.mark.parametrize("risk", [0.0, 0.2, 1.0])
def test_one_operation_has_a_report(risk):
    table = pl.DataFrame({"day": [3], "risk": [risk], "y": [0]})
    assert "0 events against" in page(monitor(table, date="day", risk="risk", outcome="y"))
    assert "needs of this list alone" in page(plan(table, date="day", risk="risk", stay=2))


@pytest.mark.parametrize("deaths", [[0] * 6, [0, 90, 10, 70, 30, 55]])
def test_the_funnel_names_its_adjustment(deaths):
    table = pl.DataFrame({"u": [*"ABCDE", MARKUP], "n": [501, 640, 720, 811, 950, 1003], "d": deaths})
    html = page(funnel(table, unit="u", cases="n", deaths="d", overdispersion="additive"))
    assert ("widened for overdispersion by the additive random-effects method" in html) == any(deaths)
    assert MARKUP not in html


def test_thinning_a_long_line_keeps_its_ends_and_extremes():
    values = np.random.default_rng(0).normal(size=100_003).cumsum()
    kept = outline(values)
    assert len(kept) < 1100
    assert {0, len(values) - 1, values.argmin(), values.argmax()} <= set(kept)
