"""How risks did against what happened, alone or two sets side by side."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from periop.stats import auroc, calibration, delong_test
from periop.stats.estimate import Difference, Estimate

_NOBODY = "no outcome is known yet"


@dataclass(frozen=True)
class Measures:
    auroc: Estimate
    observed_expected: Estimate
    calibration_slope: Estimate
    brier: Estimate

    @classmethod
    def of(cls, outcome: pl.Series, risk: pl.Series) -> Self:
        if outcome.is_empty():
            return cls(*[Estimate.not_estimable(_NOBODY)] * 4)
        happened, risks = outcome.cast(pl.Boolean).to_numpy(), risk.to_numpy()
        fit = calibration(happened, risks, smoother=None)
        return cls(auroc(happened, risks), fit.observed_expected, fit.calibration_slope, fit.brier)


@dataclass(frozen=True)
class Contest:
    """On the ``n`` operations that have the outcome and both risks. A positive difference favours ``b``."""

    n: int
    events: int
    a: Measures
    b: Measures
    auroc_difference: Difference

    @classmethod
    def of(cls, outcome: pl.Series, a: pl.Series, b: pl.Series) -> Self:
        outcome, a, b = pl.DataFrame({"outcome": outcome, "a": a, "b": b}).fill_nan(None).drop_nulls()
        difference = Difference.not_estimable(_NOBODY)
        if len(outcome):
            difference = delong_test(outcome.cast(pl.Boolean).to_numpy(), a.to_numpy(), b.to_numpy())
        return cls(
            len(outcome), int(outcome.sum()), Measures.of(outcome, a), Measures.of(outcome, b), difference
        )
