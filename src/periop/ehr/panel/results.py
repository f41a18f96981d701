"""What training a panel found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from periop.arrays import FloatArray
from periop.cohort.ledger import Exclusion
from periop.development.export.saving import Saveable
from periop.development.methods.panel.importance import Feature, LinearSurrogate
from periop.development.results import PredictorUse
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Estimate
from periop.stats.performance.calibration_curve import CalibrationCurve
from periop.stats.performance.classification import Shares
from periop.stats.performance.curves import RiskProfile
from periop.stats.performance.groups import HosmerLemeshow
from periop.stats.performance.record import Performance
from periop.stats.performance.subgroups import SubgroupPerformance


@dataclass(frozen=True, kw_only=True)
class PerformanceAtCutOff(Performance, Shares):
    """On patients that the models did not see, who are high risk by a cut-off that did not see them either."""


@dataclass(frozen=True, kw_only=True)
class LevelPerformance(SubgroupPerformance):
    level: str


@dataclass(frozen=True, eq=False)
class CrossValidated:
    """``performance`` is at Youden's cut-off, and its intervals come from resampling patients.

    ``over_folds`` has the paper's percentiles instead, when there are folds enough. The curves, the test and the
    subgroups come from the first repeat, as does ``held_out``, the risk for each row of the table, or NaN.
    """

    performance: PerformanceAtCutOff
    at_most_accurate: PerformanceAtCutOff | None
    over_folds: PerformanceAtCutOff | None
    hosmer_lemeshow: HosmerLemeshow
    calibration_curve: CalibrationCurve | None
    profile: RiskProfile
    subgroups: Mapping[str, Sequence[LevelPerformance]]
    held_out: FloatArray = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, eq=False)
class PanelOutcome:
    """``n`` counts the rows in which it is known. A risk at or above ``cut_off`` is high."""

    label: str
    mortality: bool
    horizon_days: int | None
    n: int
    events: int
    prevalence: Estimate
    cut_off: Estimate
    most_accurate_cut_off: Estimate | None
    features: Sequence[Feature]
    validated: CrossValidated | None


@dataclass(frozen=True)
class NotFitted:
    label: str
    reason: str


@dataclass(frozen=True)
class ForestTrial:
    """A `ForestShape` of forest, with its out-of-bag log loss."""

    leaf_share: float
    features: int
    log_loss: float


@dataclass(frozen=True)
class ForestSummary:
    """``summaries`` has, for each horizon, the weights by which its top features are found."""

    trees: int
    chosen: ForestTrial
    trials: Sequence[ForestTrial]
    summaries: Mapping[str, LinearSurrogate]


@dataclass(frozen=True)
class Example:
    """The median of each risk among the patients on one side of the first horizon's cut-off. It is no one's own."""

    high: bool
    risks: Mapping[str, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Training(Result, Saveable):
    """``model`` is the panel, fitted to all ``n`` rows, which belong to ``patients`` patients."""

    name: str
    rows: int
    n: int
    patients: int
    excluded: int
    exclusions: Sequence[Exclusion]
    retrospective: bool
    level: float
    folds: int
    repeats: int
    seed: int
    settings: Mapping[str, object]
    outcomes: Mapping[str, PanelOutcome]
    not_fitted: Mapping[str, NotFitted]
    forest: ForestSummary | None
    pairs: Mapping[str, Sequence[tuple[str, ...]]]
    predictors: Sequence[PredictorUse]
    examples: Sequence[Example]
