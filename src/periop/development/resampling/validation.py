"""Internal validation: the whole procedure is repeated, and judged on patients that it did not see."""

from dataclasses import dataclass

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.methods.base import Fit, Method
from periop.development.resampling.bootstrap import Instability, bootstrap, corrected
from periop.development.resampling.cross_validation import held_out_risks, partitions
from periop.development.resampling.scheme import Progress, Scheme
from periop.stats.fitting.optimism import Optimism
from periop.stats.performance.record import Performance, PerformanceWithCurve
from periop.stats.regression.logistic import FitError


@dataclass(frozen=True, eq=False)
class Validated:
    """``fits`` counts the repeats of the procedure that succeeded.

    ``held_out`` has each row's risk from a model that never saw it, or NaN; the bootstrap gives none.
    """

    performance: PerformanceWithCurve
    fits: int = 0
    held_out: FloatArray | None = None
    optimism: Optimism | None = None
    instability: Instability | None = None


def validate_internally(
    method: Method,
    data: Dataset,
    apparent: PerformanceWithCurve,
    scheme: Scheme,
    level: float,
    progress: Progress | None = None,
    fit: Fit | None = None,
) -> Validated:
    """What the method's model can be expected to do on new patients like these."""
    if scheme.kind == "none":
        return Validated(PerformanceWithCurve.not_estimable("there was no internal validation"))
    try:
        if scheme.kind == "bootstrap":
            optimism, instability = bootstrap(method, data, scheme, progress, fit)
            found = corrected(apparent, optimism, scheme)
            return Validated(found, len(optimism.auroc), None, optimism, instability)
        risks = held_out_risks(method, data, partitions(data, scheme), scheme, progress)
    except FitError as error:
        return Validated(PerformanceWithCurve.not_estimable(f"in part of the data {error.reason}"))
    tested = ~np.isnan(risks[0])
    first = PerformanceWithCurve.of(data.outcome[tested], risks[0, tested], level)
    others = [Performance.of(data.outcome[tested], risk[tested], level) for risk in risks[1:]]
    fits = scheme.folds * scheme.repeats if scheme.kind == "cv" else 1
    return Validated(first.averaged_with(others), fits, risks[0])
