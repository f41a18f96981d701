"""The last, lowest, highest and number of each laboratory test's results."""

import numpy as np
import polars as pl

from periop.arrays import BoolArray, IntArray
from periop.ehr.features.findings import split
from periop.ehr.records import EVERYTHING, SourceCoverage
from periop.tables.columns.distinct import per_value

LAB_SUMMARIES = ("last", "min", "max", "count")
_NEVER = np.iinfo(np.int64).min


def lab_summaries(
    cases: int, labs: pl.DataFrame, unread: pl.DataFrame | None, tests: list[str], coverage: SourceCoverage
) -> tuple[list[pl.Series], dict[str, BoolArray]]:
    """The columns, and for each test the cases in which any of them is unknown.

    An unread result of a test leaves only a later result's value known. One that may be of any test casts doubt on
    the tests that have no result, as does a source that has never been seen to carry them.
    """
    rows = {name: row for row, name in enumerate([*tests, EVERYTHING, ""])}

    def cells(names: pl.Series, case: pl.Series) -> IntArray:
        """Positions in a table with a row for each test, and a column for each case."""
        row: IntArray = per_value(rows.__getitem__, pl.Int64(), names).to_numpy()
        return row * cases + np.asarray(case, dtype=np.intp)

    cell, value, taken = cells(*labs["test", "case"]), labs["value"].to_numpy(), _instants(labs["taken"])
    counts = np.bincount(cell, minlength=len(tests) * cases)
    last, lowest, highest = np.full((3, len(counts)), np.nan)
    latest, doubted = np.full(len(counts), _NEVER), np.full(len(rows) * cases, _NEVER)
    np.fmin.at(lowest, cell, value)
    np.fmax.at(highest, cell, value)
    np.maximum.at(latest, cell, taken)
    # Of results taken together, the highest, so that the order of the rows has no say.
    is_latest = taken == latest[cell]
    np.fmax.at(last, cell[is_latest], value[is_latest])
    if unread is not None:
        np.maximum.at(doubted, cells(*unread["about", "case"]), _instants(unread["latest"]))

    in_doubt = (doubted > _NEVER).reshape(len(rows), cases)
    everything, anything = in_doubt[-2:]
    is_carried = np.array([coverage.carries(test) for test in tests], dtype=np.bool_)[:, None]
    unknown = (
        in_doubt[:-2] | everything | ((counts.reshape(len(tests), cases) == 0) & (anything | ~is_carried))
    )
    last[(doubted[: len(latest)] >= latest) | np.tile(everything, len(tests))] = np.nan
    lowest[unknown.ravel()] = highest[unknown.ravel()] = np.nan
    summaries = [pl.Series(each, nan_to_null=True) for each in (last, lowest, highest)]
    summaries.append(pl.Series(counts.astype(np.int32)).scatter(np.flatnonzero(unknown), None))
    columns = (
        split([f"lab_{test}_{name}" for test in tests], each)
        for name, each in zip(LAB_SUMMARIES, summaries, strict=True)
    )
    return [each for of_test in zip(*columns, strict=True) for each in of_test], dict(
        zip(tests, unknown, strict=True)
    )


def _instants(times: pl.Series) -> IntArray:
    return times.cast(pl.Int64).to_numpy()
