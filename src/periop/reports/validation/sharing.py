"""Telling the reader, before a report is shared, that it has counts small enough to identify somebody."""

from collections.abc import Iterator
from typing import Protocol

from periop.messages import Message, Setting
from periop.reports.document import Text
from periop.validation.disclosure import USUAL_MIN_CELL
from periop.validation.result import Validation


class _Counted(Protocol):
    @property
    def n(self) -> int | None: ...
    @property
    def events(self) -> int | None: ...


def blocks(result: Validation) -> list[Text]:
    if result.settings.suppresses:
        return []
    if not any(count and count < USUAL_MIN_CELL for count in _counts(result)):
        return []
    notice = Message(
        "validate.small_counts",
        "This report has counts of 1 to {most} patients, from which somebody might be recognised.",
        "Before sharing it, run it again with {min_cell}.",
        most=USUAL_MIN_CELL - 1,
        min_cell=Setting("min_cell", USUAL_MIN_CELL),
    )
    return [Text(notice, summary=True)]


def _counts(result: Validation) -> Iterator[int | None]:
    """The counts of patients in the report's tables, with each outcome."""
    predictors = result.predictors.values()
    levels = [level for variable in result.cohort for level in variable.levels]
    groups: tuple[_Counted, ...] = (
        result,
        *result.exclusions,
        *levels,
        *(group for breakdown in result.subgroups.values() for group in breakdown.groups),
        *(group for each in predictors for group in each.hosmer_lemeshow.groups),
        *(group for each in predictors for group in each.published_groups),
    )
    for group in groups:
        yield from (group.events, (group.n or 0) - (group.events or 0))
    yield from (level.lost for level in levels)
    for each in predictors:
        chosen = filter(None, (cut_off.classification for cut_off in each.at_chosen_cut_offs))
        for table in (*each.at_thresholds, *chosen):
            yield from (
                table.true_positives,
                table.false_positives,
                table.false_negatives,
                table.true_negatives,
            )
