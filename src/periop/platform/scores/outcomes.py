"""What became of each assessed operation. Day cases count, and so do deaths on the day of surgery."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

from periop.models.model import Outcome

Result = Literal[0, 1, "pending", "unknown"]
# Survivors go home first, so a death in hospital is not counted sooner than this.
_SETTLING_DAYS = 30


@dataclass(frozen=True)
class DeathRule:
    """Death within so many ``days``, or in hospital, or both."""

    days: int | None
    in_hospital: bool

    @classmethod
    def of(cls, outcome: Outcome) -> "DeathRule | None":
        """None for an outcome that the records cannot tell."""
        in_hospital = any(
            words in outcome.label.lower() for words in ("in hospital", "in-hospital", "inpatient")
        )
        is_defined = outcome.mortality and (in_hospital or outcome.horizon_days)
        return cls(outcome.horizon_days, in_hospital) if is_defined else None


@dataclass(frozen=True)
class DeathCover:
    """Every death is on record ``until`` a day, or for so many ``days_after_discharge``."""

    today: date
    until: date | None
    days_after_discharge: int | None

    @property
    def is_declared(self) -> bool:
        return self.until is not None or self.days_after_discharge is not None

    def reaches(self, day: date, left: date | None) -> bool:
        days = self.days_after_discharge
        is_followed = days is not None and left is not None and day <= left + timedelta(days)
        return day < self.today and (is_followed or (self.until is not None and day <= self.until))


def result_of(rule: DeathRule, operated: date, fate: Mapping[str, Any], cover: DeathCover) -> Result:
    """A death counts only once a survivor would, or the first months would seem deadlier than they were."""
    died, discharged = (fate[key] and date.fromisoformat(fate[key]) for key in ("died", "discharged"))
    end = operated + timedelta(rule.days or _SETTLING_DAYS)
    left = discharged if fate["has_stay"] else operated
    if rule.in_hospital and fate["has_stay"]:
        is_ready = end < cover.today and bool(discharged or died or rule.days)
    else:
        is_ready = cover.reaches(end, left or cover.today)
    if not is_ready:
        return "pending"
    if not died:
        return "unknown" if fate["deceased"] or fate["in_doubt"] else 0
    if died < operated:
        return "unknown"
    if rule.days and died > end:
        return 0
    if rule.in_hospital and not fate["has_stay"]:
        return 1 if died == operated else "unknown"
    return 0 if rule.in_hospital and discharged and died > discharged else 1
