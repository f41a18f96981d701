"""What `develop` and `recalibrate` return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from periop.arrays import FloatArray
from periop.cohort.ledger import Exclusion
from periop.development.export.saving import save_model
from periop.development.resampling.validation import Scheme
from periop.models.model import Model
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Difference, Estimate
from periop.stats.performance.record import PerformanceWithCurve
from periop.tables.writing.files import FilePath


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
class UnivariableRow:
    """A level, or a number's unit of change. The reference level has no odds ratio."""

    label: str
    n: int | None
    events: int | None
    odds_ratio: Estimate | None


@dataclass(frozen=True)
class Univariable:
    """One predictor on its own. ``p`` is from the score test, which for levels is Pearson's chi-squared."""

    name: str
    p: float
    rows: Sequence[UnivariableRow]


@dataclass(frozen=True)
class TreeNode:
    """The ``answer`` for ``predictor`` leads here from the parent. A leaf has a ``group`` and no children."""

    predictor: str
    answer: str
    n: int
    events: int
    group: str | None
    children: Sequence["TreeNode"]


@dataclass(frozen=True)
class TreeGroup:
    """``rules`` has one for each of its leaves. ``high_risk`` groups are positive at the required specificity."""

    name: str
    n: int
    events: int
    risk: Estimate
    high_risk: bool
    rules: Sequence[str]


@dataclass(frozen=True)
class StoppingRule:
    """A rule's results on the held-out parts: read off the ROC curve at the required specificity, and by groups."""

    depth: int
    min_leaf: int
    sensitivity_at_required: Estimate
    sensitivity: Estimate
    specificity: Estimate
    chosen: bool


@dataclass(frozen=True)
class TreeSummary:
    """``logistic_*`` are those of a stepwise logistic model on the same held-out parts as ``tuning``."""

    root: TreeNode
    groups: Sequence[TreeGroup]
    required_specificity: float
    sensitivity: Estimate
    specificity: Estimate
    tuned_by: str | None
    tuning: Sequence[StoppingRule]
    logistic_sensitivity: Estimate
    logistic_specificity: Estimate


@dataclass(frozen=True, eq=False)
class GamTerm:
    """A predictor's share of the log odds, less its mean, at each of ``x`` or of ``levels``, with a band.

    ``freedom`` is its effective degrees of freedom, and ``spread`` its standard deviation over the patients.
    """

    name: str
    freedom: float
    spread: float
    x: FloatArray | None
    levels: Sequence[str] | None
    effect: FloatArray
    low: FloatArray
    high: FloatArray
    missing: Estimate | None


@dataclass(frozen=True)
class InternalValidation:
    """``fits`` counts the repeats of the procedure. A split has the size of its test part."""

    scheme: Scheme
    fits: int
    by_patient: bool
    test_n: int | None = None
    test_events: int | None = None
    test_from: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Result):
    """A new model. ``apparent`` is its performance on its own patients, and ``corrected`` the honest one.

    ``risk`` has the model's risk for each row of the table, and ``held_out`` the risk from a fit that did not
    see that row. Both are NaN where there is none.
    """

    name: str
    method: str
    outcome: str
    level: float
    rows: int
    n: int
    events: int
    excluded: int
    exclusions: Sequence[Exclusion]
    predictors: Sequence[PredictorUse]
    coefficients: Mapping[str, Coefficient]
    firth: bool
    apparent: PerformanceWithCurve
    corrected: PerformanceWithCurve
    validation: InternalValidation
    model: Model = field(metadata=NOT_IN_JSON, repr=False)
    risk: FloatArray = field(metadata=NOT_IN_JSON, repr=False)
    held_out: FloatArray | None = field(metadata=NOT_IN_JSON, repr=False)

    def save(self, path: FilePath) -> None:
        """Write the model file."""
        save_model(self.model, path, self.inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Development(Fitted):
    """``coefficients`` and ``univariable`` belong to a logistic model, ``tree`` to a tree, ``terms`` to a GAM."""

    settings: Mapping[str, object]
    univariable: Sequence[Univariable] = ()
    eliminated: Mapping[str, float] = field(default_factory=dict)
    tree: TreeSummary | None = None
    terms: Sequence[GamTerm] = ()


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
