"""A file's rows are those used, those excluded by reason, and those of its layout. No row of data is layout."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.harness import FEW_EXAMPLES, FORMATS, rows_accounted_for, rows_of, with_cell
from properties.jobs import JOBS

from periop.errors import PeriopError

TITLES = ([], [["Surgical audit"]], [["Surgical audit"], ["Printed for the meeting of 3 March"], []])
FOOTERS = ([], [[], ["Source: the theatre system"]], [["Note: provisional figures"]])


@st.composite
def files(draw, job):
    """The job's table with some cells empty, among titles, blank rows, repeated headers and notes."""
    rows, columns = rows_of(job.table()), (*job.predictors, *job.others)
    positions = st.integers(0, len(rows) - 2)
    for row, column in draw(st.lists(st.tuples(positions, st.sampled_from(columns)), min_size=1, max_size=3)):
        rows = with_cell(rows, row, column, None)
    for row, inserted in draw(st.lists(st.tuples(positions, st.sampled_from([[], rows[0]])), max_size=3)):
        rows.insert(row + 1, inserted)
    return [*draw(st.sampled_from(TITLES[::-1])), *rows, *draw(st.sampled_from(FOOTERS[::-1]))]


def check_conservation(bench, name, form, rows):
    job = JOBS[name]
    result, data_rows = bench.run(name, rows, form), job.table().height
    assert not isinstance(result, PeriopError), result
    if job.figures is None:
        assert result.height == data_rows
    else:
        reading = result.reading
        assert rows_accounted_for(result) == reading.data_rows == data_rows
        assert reading.data_rows + sum(reading.layout.values()) == reading.file_rows == len(rows)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("name", JOBS)
def test_every_row_of_the_file_is_accounted_for(bench, name, form):
    @FEW_EXAMPLES
    @given(files(JOBS[name]))
    def check(rows):
        check_conservation(bench, name, form, rows)

    check()
