"""What a validation found. None stands for a count that was withheld to hide a small cell."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from periop.cohort.imputation.summary import Imputation
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Difference, Estimate
from periop.stats.performance.calibration_curve import CalibrationCurve
from periop.stats.performance.classification import ChosenCutOff, Classification
from periop.stats.performance.curves import RiskProfile, Spread
from periop.stats.performance.differences import NetBenefitDifference
from periop.stats.performance.groups import HosmerLemeshow
from periop.stats.performance.net_benefit import NetBenefit
from periop.stats.performance.reclassification import Reclassification
from periop.stats.performance.record import Performance
from periop.stats.performance.subgroups import HeterogeneityTest, SubgroupPerformance
from periop.stats.performance.units import PooledPerformance, UnitPerformance
from periop.validation.settings import ValidationSettings

MISSING = "missing"
WITHHELD = "withheld, because it would reveal a small cell"
NOT_A_RISK = "a marker ranks patients but gives no risk"


@dataclass(frozen=True)
class PublishedGroup:
    """One of a model's own risk groups. ``position`` places the observed rate in the published interval."""

    name: str
    published: Estimate
    n: int | None
    events: int | None
    observed: Estimate
    position: Literal["below", "within", "above"] | None


@dataclass(frozen=True)
class Rank:
    """The number that stands for one level of a marker, such as ASA III."""

    level: str
    score: float


@dataclass(frozen=True, kw_only=True)
class PredictorPerformance(Performance):
    """How one predictor did on the common rows.

    ``coverage`` counts the rows that it could score, of those eligible. Performance is ``apparent`` if the
    model was fitted to these patients. A marker has no risk, and so no calibration or net benefit.
    """

    label: str
    kind: str
    is_risk: bool
    apparent: bool
    may_overlap: bool
    """Whether the model was fitted to some part of this table."""
    coverage: int | None
    description: str
    model_digest: str | None
    model_outcome: str | None
    other_outcome: str | None
    """What the model predicts, if that is plainly not the outcome here."""
    ranks: tuple[Rank, ...]

    spread_in_events: Spread
    spread_in_non_events: Spread

    expected: float | None
    scaled_brier: Estimate
    calibration_in_the_large: Estimate
    ici: Estimate
    e50: Estimate
    e90: Estimate
    contradicted: int | None
    hosmer_lemeshow: HosmerLemeshow
    published_groups: tuple[PublishedGroup, ...]

    at_thresholds: tuple[Classification, ...]
    at_chosen_cut_offs: tuple[ChosenCutOff, ...]
    net_benefit: tuple[NetBenefit, ...]

    calibration_curve: CalibrationCurve | None
    profile: RiskProfile
    points_profile: RiskProfile | None
    """For a points score, whose AUROC and ROC curve are those of its points."""

    units: Mapping[str, UnitPerformance] = field(default_factory=dict)
    pooled: PooledPerformance | None = None


@dataclass(frozen=True)
class Comparison:
    """Predictor ``b`` against ``a``. Positive values favour ``b``, except in the Brier score, where less is better."""

    a: str
    b: str
    auroc_difference: Difference
    nri: Reclassification
    categorical_nri: Reclassification
    brier_difference: Difference
    net_benefit_differences: tuple[NetBenefitDifference, ...]


@dataclass(frozen=True)
class Subgroup:
    level: str
    n: int
    events: int
    rate: Estimate
    predictors: Mapping[str, SubgroupPerformance]


@dataclass(frozen=True)
class Breakdown:
    """The subgroups of one column. The ``reference`` is the one with most events."""

    reference: str
    groups: tuple[Subgroup, ...]
    heterogeneity: Mapping[str, HeterogeneityTest | None]


@dataclass(frozen=True)
class LevelCount:
    """The analysed patients at one level, and the eligible ones at it who could not be analysed."""

    level: str
    n: int
    events: int
    lost: int | None


@dataclass(frozen=True)
class Centiles:
    everyone: Spread
    non_events: Spread
    events: Spread
    lost: Spread


@dataclass(frozen=True)
class Characteristic:
    """One variable of the cohort table. A number has ``centiles``, and is either recorded or missing."""

    name: str
    label: str
    is_input: bool
    is_risk: bool
    levels: tuple[LevelCount, ...]
    centiles: Centiles | None
    missing: int | None
    missing_in_lost: int | None


@dataclass(frozen=True)
class Excluded:
    """Rows left out for one reason. ``filtered`` ones were not asked for; the others are *lost*."""

    reason: str
    n: int | None
    events: int | None
    filtered: bool
    in_words: str = field(default="", metadata=NOT_IN_JSON, compare=False, repr=False)


@dataclass(frozen=True)
class PatientCount:
    """The different patients behind the rows, which are then operations, and how many of them had the event."""

    n: int | None
    events: int | None


@dataclass(frozen=True)
class Bounds:
    """O/E among all ``n`` patients whose outcome is known is from ``low`` to ``high``, whatever the missing answers.

    These are not confidence limits. ``high`` is None if every risk could be 0.
    """

    n: int
    events: int
    least_expected: float
    most_expected: float
    low: float
    high: float | None


@dataclass(frozen=True)
class CompleteCases:
    """All that can be shared of the complete cases: their counts could be subtracted from everybody's."""

    predictors: Mapping[str, Performance]


@dataclass(frozen=True, eq=False, kw_only=True)
class Validation(Result):
    """The result of `periop.validate`. Every predictor is judged on the same ``n`` patients.

    Of the ``rows`` read, those that meet the conditions are ``eligible``. Some of these are lost, for want of
    an outcome or a prediction; ``lost_rate`` is their event rate, where the outcome is known. ``event`` is
    the value that was named as the event, if one was.
    """

    n: int
    events: int
    rate: Estimate
    rows: int | None
    eligible: int | None
    excluded: int | None
    exclusions: tuple[Excluded, ...]
    lost_rate: Estimate
    table: str
    outcome: str
    event: str | None = None
    reversed_events: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)
    """The cells such as 0 that a mapping made the event."""
    where: tuple[str, ...] = ()
    unit: str | None = None
    units_lost: tuple[str, ...] = ()
    """The units in which no patient could be analysed."""
    is_mortality: bool
    settings: ValidationSettings
    predictors: Mapping[str, PredictorPerformance]
    comparisons: tuple[Comparison, ...]
    subgroups: Mapping[str, Breakdown]
    cohort: tuple[Characteristic, ...]
    treat_all: tuple[NetBenefit, ...]
    patients: PatientCount | None = None
    sample_size: Mapping[str, int]
    """The patients that each of Riley's criteria asks for, at this event rate and the first predictor's AUROC."""
    observed_expected_bounds: Mapping[str, Bounds] = field(default_factory=dict)
    lost_to_missing_answers: bool = field(default=False, metadata=NOT_IN_JSON, repr=False)
    imputation: Imputation | None = None
    complete_case: "Validation | CompleteCases | None" = None
    """Beside an imputed result, the same analysis without imputation."""
    recalibration_arguments: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict, metadata=NOT_IN_JSON, repr=False
    )
