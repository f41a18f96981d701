"""Wording that the sections of the validation report share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from periop.reports import formats
from periop.reports.document import Table
from periop.reports.figures import grid_shape
from periop.stats.estimate import Estimate
from periop.validation.result import WITHHELD, PredictorPerformance, Validation

TOO_FEW = 10
_COLUMNS_PER_TABLE = 5


@dataclass(frozen=True)
class Words:
    """What to call the two outcomes, and the intervals."""

    event: str
    non_events: str
    had_it: str
    did_not: str
    rate: str
    interval: str
    case: str = "patient"

    @classmethod
    def of(cls, result: Validation) -> Self:
        return cls.about(result.settings.level, mortality=result.is_mortality, repeats=bool(result.patients))

    @classmethod
    def about(cls, level: float, *, mortality: bool, repeats: bool) -> Self:
        interval, case = formats.interval(level), "operation" if repeats else "patient"
        if mortality:
            return cls("death", "survivors", "Died", "Survived", "mortality", interval, case)
        return cls("event", "non-events", "Event", "No event", "event rate", interval, case)

    @property
    def events(self) -> str:
        return f"{self.event}s"


def is_sparse(events: int, n: int) -> bool:
    """Whether either outcome is so rare that DeLong's interval cannot be trusted."""
    return min(events, n - events) < TOO_FEW


def risks(result: Validation) -> list[PredictorPerformance]:
    """The predictors that give a risk."""
    return [predictor for predictor in result.predictors.values() if predictor.is_risk]


def numbered(result: Validation, *, risks_only: bool = False) -> list[tuple[int, PredictorPerformance]]:
    """Predictors with the position that gives each its colour in every figure."""
    return [pair for pair in enumerate(result.predictors.values()) if pair[1].is_risk or not risks_only]


def cell(value: Estimate, style: formats.Style = 2) -> str:
    return "withheld" if value.note == WITHHELD else formats.estimate(value, style)


def per_thousand(share: float) -> str:
    return formats.number(1000 * share)


def side_by_side(
    name: str,
    caption: str,
    columns: Sequence[tuple[str, Sequence[str], Sequence[tuple[str, str | None]]]],
    measures: Sequence[str],
    *,
    note: str = "",
    summary: bool = False,
) -> Iterator[Table]:
    """Measures down the side of columns given as (heading, cells, notes), in as many tables as fit a page."""
    _, width = grid_shape(len(columns), _COLUMNS_PER_TABLE)
    for start in range(0, len(columns), width):
        headings, cells, notes = zip(*columns[start : start + width], strict=True)
        labelled = (
            (f"{label} ({heading})" if len(columns) > 1 else label, text)
            for heading, each in zip(headings, notes, strict=True)
            for label, text in each
        )
        yield Table(
            name,
            f"{caption}{', continued' if start else ''}.",
            ["", *headings],
            list(zip(measures, *cells, strict=True)),
            note=f"{note} {formats.notes(labelled)}".strip(),
            across="predictor",
            summary=summary,
        )
