"""A risk in the words of the bedside."""

from collections.abc import Callable, Sequence

from periop.models.model import Outcome
from periop.reports.formats import exact_percent
from periop.reports.frequency import people_at
from periop.reports.models import risk_percent

_SMALLEST_GROUP_RATE = 0.001
_LARGEST_SHOWN = 0.99
_NEAR_CERTAIN = 1e-9


def rounded(risk: float) -> str:
    """``15%``, ``6.1%`` or ``0.3%``: no model knows one patient's risk more finely."""
    if not _SMALLEST_GROUP_RATE <= risk <= _LARGEST_SHOWN:
        return "over 99%" if risk > _LARGEST_SHOWN else "under 0.1%"
    tenths, whole = people_at(risk, 1000), people_at(risk, 100)
    return f"{tenths / 10:.1f}%" if tenths < 100 else f"{whole}%"


def percentage(
    low: float,
    high: float,
    outcome: Outcome,
    marks: Sequence[float] = (),
    shown: Callable[[float], str] = risk_percent,
) -> str:
    """``14.67%`` or ``0.33% to 14.67%``. A risk below a mark is never rounded up to it."""

    def written(risk: float) -> str:
        if risk < _SMALLEST_GROUP_RATE and any(
            each.risk == risk and each.low is None for each in outcome.groups
        ):
            return f"under {exact_percent(_SMALLEST_GROUP_RATE)}"
        for mark in marks:
            if risk < mark and shown(risk) == shown(mark):
                return f"just under {exact_percent(mark)}"
        # With a number unanswered and unbounded, an end can round to 0 or 1. No risk is either.
        return shown(min(max(risk, _NEAR_CERTAIN), 1 - _NEAR_CERTAIN))

    return " to ".join(dict.fromkeys(map(written, (low, high))))


def against_marks(low: float, high: float, marks: Sequence[float]) -> str:
    """Where a risk certainly stands, such as ``at or above the 5% mark, below 10%``. Empty if that is open."""
    reached = [mark for mark in marks if low >= mark]
    unreached = [mark for mark in marks if high < mark]
    if not reached:
        return f"below the {exact_percent(unreached[0])} mark" if unreached else ""
    ceiling = f", below {exact_percent(unreached[0])}" if unreached else ""
    return f"at or above the {exact_percent(reached[-1])} mark{ceiling}"
