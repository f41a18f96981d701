"""The last, lowest, highest and number of each laboratory test's results."""

import numpy as np
import polars as pl

from periop.arrays import BoolArray
from periop.ehr.records import EVERYTHING, SourceCoverage

_VALUES = ("last", "min", "max")
LAB_SUMMARIES = (*_VALUES, "count")


def lab_summaries(
    cases: pl.DataFrame,
    labs: pl.DataFrame,
    unread: pl.DataFrame | None,
    tests: list[str],
    coverage: SourceCoverage,
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """The columns, and for each test the cases in which any of them is unknown.

    An unread result of a test leaves only a later result's value known. One that may be of any test casts doubt on
    the tests that have no result, as does a source that has never been seen to carry them.
    """
    value = pl.col("value")
    found = labs.group_by("case", "test").agg(
        # Of results taken together, the highest, so that the order of the rows has no say.
        last=pl.when(pl.col("taken") == pl.col("taken").max()).then(value).max(),
        min=value.min(),
        max=value.max(),
        count=pl.len(),
        taken=pl.col("taken").max(),
    )
    by_test = found.partition_by("test", as_dict=True)
    doubts = {} if unread is None else unread.partition_by("about", as_dict=True)
    blank = pl.repeat(None, cases.height, dtype=pl.Float64, eager=True)

    def among(about: str | None) -> BoolArray:
        rows = np.zeros(cases.height, dtype=np.bool_)
        if (about,) in doubts:
            rows[doubts[about,]["case"].to_numpy()] = True
        return rows

    anything, everything = among(None), among(EVERYTHING)
    columns, doubted = [], {}
    for test in tests:
        own, counts = by_test.get((test,)), np.zeros(cases.height, dtype=np.int32)
        values = np.full((0 if own is None else len(_VALUES), cases.height), np.nan)
        if own is not None:
            case = own["case"].to_numpy()
            counts[case], values[:, case] = own["count"].to_numpy(), own.select(_VALUES).to_numpy().T
            values[0, everything] = np.nan
            if (test,) in doubts:
                later = doubts[test,].join(own, on="case").filter(pl.col("latest") >= pl.col("taken"))
                values[0, later["case"].to_numpy()] = np.nan
        unknown = everything | among(test) | ((counts == 0) & (anything | (not coverage.carries(test))))
        values[1:, unknown] = np.nan
        summaries = [pl.Series(row, nan_to_null=True) for row in values] or [blank] * len(_VALUES)
        whole = pl.Series(counts)
        summaries.append(whole.scatter(np.flatnonzero(unknown), None) if unknown.any() else whole)
        columns += [
            each.alias(f"lab_{test}_{name}") for name, each in zip(LAB_SUMMARIES, summaries, strict=True)
        ]
        doubted[test] = pl.Series(unknown)
    return pl.DataFrame(columns), doubted
