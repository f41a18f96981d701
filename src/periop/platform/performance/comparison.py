"""How risks did against what happened, alone or two sets side by side."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from periop.stats import delong_test
from periop.stats.estimate import Difference
from periop.stats.performance.record import Performance

_NOBODY = "no outcome is known yet"


def performance_of(outcome: pl.Series, risk: pl.Series) -> Performance:
    if outcome.is_empty():
        return Performance.not_estimable(_NOBODY)
    return Performance.of(outcome.cast(pl.Boolean).to_numpy(), risk.to_numpy())


@dataclass(frozen=True)
class PairedComparison:
    """On the ``n`` operations that have the outcome and both risks. A positive difference favours ``b``."""

    n: int
    events: int
    a: Performance
    b: Performance
    auroc_difference: Difference

    @classmethod
    def of(cls, outcome: pl.Series, a: pl.Series, b: pl.Series) -> Self:
        outcome, a, b = pl.DataFrame({"outcome": outcome, "a": a, "b": b}).fill_nan(None).drop_nulls()
        difference = Difference.not_estimable(_NOBODY)
        if len(outcome):
            difference = delong_test(outcome.cast(pl.Boolean).to_numpy(), a.to_numpy(), b.to_numpy())
        return cls(
            len(outcome),
            int(outcome.sum()),
            performance_of(outcome, a),
            performance_of(outcome, b),
            difference,
        )
