"""The last, lowest, highest and number of each laboratory test's results."""

import numpy as np
import polars as pl

from periop.ehr.records import EVERYTHING, Coverage

LAB_SUMMARIES = ("last", "min", "max", "count")
_LAST, _COUNT = map(LAB_SUMMARIES.index, ("last", "count"))


def lab_summaries(
    cases: pl.DataFrame, labs: pl.DataFrame, unread: pl.DataFrame | None, tests: list[str], coverage: Coverage
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """The columns, and for each test the cases in which any of them is unknown.

    An unread result of a test leaves only a later result's value known. One that may be of any test casts doubt on
    the tests that have no result, as does a source that has never been seen to carry them.
    """
    value, kinds = pl.col("value"), pl.Enum(tests)
    found = labs.group_by("case", "test").agg(
        # Of results taken together, the highest, so that the order of the rows has no say.
        last=pl.when(pl.col("taken") == pl.col("taken").max()).then(value).max(),
        min=value.min(),
        max=value.max(),
        count=pl.len(),
        taken=pl.col("taken").max(),
    )

    def places(rows: pl.DataFrame) -> tuple[np.typing.NDArray[np.integer], ...]:
        return rows["test"].cast(kinds).to_physical().to_numpy(), rows["case"].to_numpy()

    grid = np.full((len(tests), len(LAB_SUMMARIES), cases.height), np.nan)
    grid[:, _COUNT] = 0
    test, case = places(found)
    grid[test, :, case] = found.select(LAB_SUMMARIES).to_numpy()
    has_none = grid[:, _COUNT] == 0
    doubted = has_none & np.array([[not coverage.carries(name)] for name in tests], dtype=bool).reshape(-1, 1)
    if unread is not None:
        about = pl.col("about")
        anything = unread.filter(about.is_null())["case"].to_numpy()
        doubted[:, anything] |= has_none[:, anything]
        everything = unread.filter(about == EVERYTHING)["case"].to_numpy()
        doubted[:, everything], grid[:, _LAST, everything] = True, np.nan
        named = unread.filter(about.is_in(tests)).rename({"about": "test"})
        doubted[places(named)] = True
        test, case = places(
            named.join(found, on=["case", "test"]).filter(pl.col("latest") >= pl.col("taken"))
        )
        grid[test, _LAST, case] = np.nan
    np.copyto(grid[:, _LAST + 1 :], np.nan, where=doubted[:, np.newaxis])
    columns = pl.DataFrame(
        pl.Series(f"lab_{name}_{summary}", values, nan_to_null=True).cast(
            pl.Int32 if summary == "count" else pl.Float64
        )
        for name, summaries in zip(tests, grid, strict=True)
        for summary, values in zip(LAB_SUMMARIES, summaries, strict=True)
    )
    return columns, {name: pl.Series(rows) for name, rows in zip(tests, doubted, strict=True)}
