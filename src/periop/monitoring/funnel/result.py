"""What `periop.funnel` returns."""

from dataclasses import dataclass, field

from periop.arrays import FloatArray
from periop.cohort.ledger import Exclusion
from periop.monitoring.comparison import UnitComparison
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Estimate
from periop.stats.funnel_limits import Adjustment, ExtraVariance
from periop.stats.regression.random_intercept import BetweenUnits


@dataclass(frozen=True)
class Overdispersion:
    """``phi`` is 1 or a little less if units vary only by chance. ``applied`` is whether any limit was widened."""

    phi: Estimate
    method: Adjustment | None
    applied: bool
    spread: ExtraVariance


@dataclass(frozen=True, eq=False)
class Curve:
    """Limits along the funnel: rates against cases, or with expected counts, O/E against those."""

    level: float
    size: FloatArray
    low: FloatArray
    high: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class ShrunkenUnit(UnitComparison):
    """A unit of a funnel from patients' rows, with its odds of the event against the average unit's."""

    shrunken_odds_ratio: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Funnel(Result):
    """Units are in the order of their names, never of their results."""

    n: int
    observed: int
    expected: float
    observed_expected: Estimate
    rate: Estimate
    target: float | None
    """The rate that every unit is compared with; None if each has its own expected count."""
    target_given: bool
    units: tuple[UnitComparison, ...]
    overdispersion: Overdispersion
    between_units: BetweenUnits | None
    """From the random-intercept model, which needs patients' rows."""
    predictor: str | None
    rows: int
    excluded: int
    exclusions: tuple[Exclusion, ...]
    table: str
    unit: str
    event: str
    curves: tuple[Curve, ...] = field(metadata=NOT_IN_JSON, repr=False)
