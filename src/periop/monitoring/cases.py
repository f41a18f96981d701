"""The table of cases for a local review. It is the only output that identifies patients."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.monitoring.operations import Operations
from periop.monitoring.tracks import Track


def cases_behind_signals(operations: Operations, tracks: Sequence[Track], pending: IntArray) -> pl.DataFrame:
    """A row for each operation in each run that ended in a signal, then for each pending operation."""
    reasons, positions, values = [], [], []
    for track in tracks:
        for name, chart in track.cusums.items():
            for number, run in enumerate(chart.runs, start=1):
                reasons.append(f"{track.unit}: {name} odds, signal {number}")
                positions.append(track.positions[run.first - 1 : run.last])
                values.append(chart.values[run.first - 1 : run.last])
    sizes = [*map(len, positions), len(pending)]
    chosen = np.concatenate([*positions, pending])
    groups = {**operations.details, "unit": operations.unit}
    return pl.DataFrame(
        {
            "listed_for": pl.Series([*reasons, "pending"]).gather(np.repeat(np.arange(len(sizes)), sizes)),
            "row": chosen + 1 if operations.rows is None else operations.rows[chosen].astype(np.intp),
            **{
                name: group.texts(group.codes[chosen].astype(np.intp))
                for name, group in groups.items()
                if group is not None
            },
            "date": operations.calendar.shown(operations.day[chosen]),
            "risk": operations.risk[chosen],
            "outcome": np.where(
                operations.outcome[chosen], 1, np.repeat([0] * len(reasons) + [np.nan], sizes)
            ),
            **{name: marked[chosen].astype(np.int8) for name, marked in operations.marks.items()},
            "cusum": np.concatenate([*values, np.full(len(pending), np.nan)]),
        },
        nan_to_null=True,
    ).cast({"outcome": pl.Int8})
