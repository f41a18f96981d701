"""What `develop` and `recalibrate` return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from periop.arrays import FloatArray
from periop.cohort.imputation.summary import Imputation
from periop.cohort.ledger import Exclusion
from periop.development.export.saving import Saveable
from periop.development.resampling.bootstrap import Instability
from periop.development.resampling.scheme import Scheme
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Difference, Estimate
from periop.stats.performance.net_benefit import NetBenefit
from periop.stats.performance.record import Performance, PerformanceWithCurve
from periop.stats.performance.units import PooledPerformance, UnitPerformance
from periop.stats.regression.random_intercept import BetweenUnits
from periop.validation.result import Characteristic


@dataclass(frozen=True)
class Coefficient(Difference):
    """A change in log odds, with its Wald interval and test."""

    odds_ratio: Estimate | None = None

    @classmethod
    def of(cls, value: float, standard_error: float, level: float) -> Self:
        test = Difference.z_test(value, standard_error, level)
        parts = (test.estimate, test.low, test.high)
        ratio, low, high = (None if part is None else math.exp(min(part, 700)) for part in parts)
        odds_ratio = Estimate(ratio, low, high, standard_error=test.standard_error, scale="log")
        return cls(**vars(test), odds_ratio=odds_ratio)


@dataclass(frozen=True)
class PredictorUse:
    """How a column was read, and why it is not in the model if it is not."""

    name: str
    read_as: str
    missing: int | None
    left_out: str | None


@dataclass(frozen=True)
class InternalValidation:
    """``fits`` counts the repeats of the procedure. A split has the size of its test part."""

    scheme: Scheme
    fits: int
    by_patient: bool
    test_n: int | None = None
    test_events: int | None = None
    test_from: str | None = None


@dataclass(frozen=True)
class SampleNeeded:
    """``n`` is the most patients that any of Riley's ``criteria`` asks for, given the candidate ``parameters``."""

    n: int
    parameters: int
    criteria: Mapping[str, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Result, Saveable):
    """A new model. ``apparent`` is its performance on its own patients, and ``corrected`` the honest one.

    ``risk`` has the model's risk for each row of the table, and ``held_out`` the risk from a fit that did not
    see that row. Both are NaN where there is none. ``n`` and ``events`` count rows, and ``patients`` and
    ``patients_with_event`` count people, who may have several.
    """

    name: str
    method: str
    outcome: str
    level: float
    rows: int
    n: int
    events: int
    patients: int
    patients_with_event: int
    sample_size: SampleNeeded
    excluded: int
    exclusions: Sequence[Exclusion]
    predictors: Sequence[PredictorUse]
    coefficients: Mapping[str, Coefficient] = field(default_factory=dict)
    firth: bool = False
    apparent: PerformanceWithCurve
    corrected: PerformanceWithCurve
    validation: InternalValidation
    instability: Instability | None = None
    net_benefit: Sequence[NetBenefit] = field(default=(), metadata=NOT_IN_JSON, repr=False)
    treat_all: Sequence[NetBenefit] = field(default=(), metadata=NOT_IN_JSON, repr=False)
    cohort: Sequence[Characteristic] = field(default=(), metadata=NOT_IN_JSON, repr=False)
    imputation: Imputation | None = None
    complete_case: "Fitted | None" = None
    """Beside an imputed result, the same job on the patients who lack no answer."""
    risk: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    held_out: FloatArray | None = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True)
class HeldOutPerformance:
    performance: Performance
    log_loss: float


@dataclass(frozen=True)
class BoostingComparison:
    """Both on the same held-out patients. ``cost`` is the model's log loss less boosting's: below 0, the model wins."""

    scheme: Scheme
    model: HeldOutPerformance | None
    boosting: HeldOutPerformance | None
    cost: Difference


@dataclass(frozen=True, eq=False, kw_only=True)
class Development(Fitted):
    """Each method returns a subclass with its own findings. Those named here are empty for the other methods."""

    settings: Mapping[str, object]
    univariable: Sequence[Any] = ()
    eliminated: Mapping[str, float] = field(default_factory=dict)
    points: Any = None
    tree: Any = None
    terms: Sequence[Any] = ()
    pairs: Sequence[Any] = ()
    boosting: BoostingComparison | None = None

    unit: str | None = None
    units: Mapping[str, UnitPerformance] = field(default_factory=dict)
    """Performance in each unit when it was left out of the fit. ``pooled`` is over these."""
    pooled: PooledPerformance | None = None
    between_units: BetweenUnits | None = None
    shrunken_odds_ratios: Mapping[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class LikelihoodRatio:
    simpler: str
    fuller: str
    statistic: float
    df: int
    p: float


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """The new model's ``risk`` at each ``base`` risk, for patients whose ``predictor`` is ``label``."""

    predictor: str | None
    label: str
    base: FloatArray
    risk: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Recalibration(Fitted):
    """``method`` is none, intercept, slope, refit or extension. ``before`` is the base model's performance.

    A refit has the base model's coefficients in ``original``. ``auroc_gain`` is corrected for optimism.
    """

    base: str
    base_label: str = field(metadata=NOT_IN_JSON)
    chosen_by_test: bool
    scale: str
    before: PerformanceWithCurve
    tests: Sequence[LikelihoodRatio]
    auroc_gain: Estimate
    original: Mapping[str, float]
    curves: Sequence[RiskCurve] = field(metadata=NOT_IN_JSON, repr=False)
