"""Making a cell unreadable may widen an answer or stop it, and may never move it."""

from functools import cache
from itertools import cycle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.harness import (
    FEW_EXAMPLES,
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


@cache
def excluding(bench, name, row, *, whole_patient):
    """The job's result without the row, or without any of its patient's."""
    job = JOBS[name]
    table = job.table().with_row_index("position")
    key = job.patient if whole_patient else "position"
    return bench.run(name, rows_of(table.filter(table[key] != table[row, key]).drop("position")), "csv")


def rightful(bench, name, row, column, damage):
    """The results that a run on the damaged table may equal."""
    job = JOBS[name]
    yield undamaged(bench, name)
    if job.figures:
        yield excluding(bench, name, row, whole_patient=False)
    if job.patient:
        yield excluding(bench, name, row, whole_patient=True)
    if damage == NOT_MEASURED and column in job.predictors:  # it says what a blank says
        yield bench.run(name, with_cell(rows_of(job.table()), row, column, None), "csv")


def check_damage(bench, name, form, row, column, damage):
    job, before = JOBS[name], undamaged(bench, name)
    after = bench.run(name, with_cell(rows_of(job.table()), row, column, damage), form)
    if isinstance(after, PeriopError):
        return
    if job.figures:
        assert rows_accounted_for(after) == job.table().height
    figures, widened = job.figures or risks_in, job.widened if job.figures else holds
    others = (
        each for each in rightful(bench, name, row, column, damage) if not isinstance(each, PeriopError)
    )
    is_right = (widened and widened(after, before)) or any(
        same(figures(after), figures(each)) for each in others
    )
    assert is_right, f"{damage} in {column} of row {row} ({form}) moved the answer"


def holds(after, before):
    """Whether every row has its own risk, or none, or a range around it."""
    (risk, low, high), truth = risks_in(after).T, risks_in(before)[:, 0]
    is_moved = ~np.isnan(risk) & ~np.isclose(risk, truth, rtol=1e-9)
    return len(risk) == len(truth) and not (is_moved | (low > truth + 1e-12) | (high < truth - 1e-12)).any()


@st.composite
def damaged_rows(draw, job):
    """A row, most often of a patient who died, and a damage and a format for each column that the job uses."""
    table = job.table()
    died = table.get_column("date_of_death", default=pl.Series([])).is_not_null().arg_true().to_list()
    row = draw(st.sampled_from(died or [1]) | st.integers(0, table.height - 1))
    forms = cycle(draw(st.permutations(FORMATS)))
    return [
        (form, row, column, draw(st.sampled_from(damages_for(column, form))))
        for column, form in zip((*job.predictors, *job.others), forms, strict=False)
    ]


@pytest.mark.parametrize("name", JOBS)
def test_damage_never_moves_an_answer(bench, name):
    @FEW_EXAMPLES
    @given(damaged_rows(JOBS[name]))
    def check(cases):
        for case in cases:
            check_damage(bench, name, *case)

    check()
