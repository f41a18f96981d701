"""Making a cell unreadable may widen an answer or stop it, and may never move it."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from properties.harness import (
    FORMATS,
    NOT_MEASURED,
    damages_for,
    risks_in,
    rows_accounted_for,
    rows_of,
    same,
    with_cell,
)
from properties.jobs import JOBS

from periop.errors import PeriopError


@cache
def undamaged(bench, name):
    result = bench.run(name, rows_of(JOBS[name].table()), "csv")
    assert not isinstance(result, PeriopError), result
    return result


def check_damage(bench, name, form, row, column, damage):
    job = JOBS[name]
    rows, before = rows_of(job.table()), undamaged(bench, name)
    after = bench.run(name, with_cell(rows, row, column, damage), form)
    if isinstance(after, PeriopError):
        return
    # "unknown" in a predictor says that it was not measured, as a blank does.
    blank = [with_cell(rows, row, column, None)] * (damage == NOT_MEASURED and column in job.predictors)
    if job.figures is None:
        assert holds(risks_in(after), risks_in(before)) or any(
            same(risks_in(after), risks_in(bench.run(name, each, "csv"))) for each in blank
        )
        return
    assert rows_accounted_for(after) == len(rows) - 1
    if not same(figures := job.figures(after), job.figures(before)):
        others = (bench.run(name, each, "csv") for each in (*blank, *without(job, rows, row)))
        assert any(not isinstance(each, PeriopError) and same(figures, job.figures(each)) for each in others)


def holds(after, before):
    """Whether every row has its own risk, or none, or a range around it."""
    (risk, low, high), truth = after.T, before[:, 0]
    is_moved = ~np.isnan(risk) & ~np.isclose(risk, truth, rtol=1e-9)
    return len(after) == len(before) and not (is_moved | (low > truth + 1e-12) | (high < truth - 1e-12)).any()


def without(job, rows, row):
    """The table without the row, and without all of its patient's."""
    yield rows[: row + 1] + rows[row + 2 :]
    if job.patient:
        position = rows[0].index(job.patient)
        yield [each for each in rows if each[position] != rows[row + 1][position]]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", JOBS)
def test_damage_never_moves_an_answer(bench, name, form):
    job = JOBS[name]
    cells = [
        (column, each) for column in (*job.predictors, *job.others) for each in damages_for(column, form)
    ]

    @settings(max_examples=job.examples["damage"])
    @given(st.integers(0, job.table().height - 1), st.sampled_from(cells))
    def check(row, cell):
        check_damage(bench, name, form, row, *cell)

    check()
