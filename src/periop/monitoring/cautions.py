"""What a review's reader should know, and the gaps in its outcomes that would make it misleading."""

from collections.abc import Iterator, Sequence

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.cohort.calendar import about_gap, longest_gap, tomorrow
from periop.cohort.deaths import DEATH_UNKNOWN
from periop.cohort.ledger import Exclusion, Ledger
from periop.errors import TableError, counted
from periop.messages import Message, Setting
from periop.monitoring.follow_up import LOST, PENDING, UNKNOWN
from periop.monitoring.result import Monitoring
from periop.tables.columns.loaded import LoadedTable

AS_GIVEN = Setting("as_given", True)
_FEWEST_UNKNOWN = 10
_LATELY = 30
_RARE = 0.01
_HIGHEST_RATIO = 3  # of observed to expected; a few deaths can give any
_STRAY_GAP = 10 * 365


def refuse_biased_outcomes(result: Monitoring, ledger: Ledger) -> None:
    """Deaths are known sooner and more surely than survivals, so leaving out unknown outcomes can inflate the rate."""
    subject, days = result.subject, result.operations.day
    gaps = [
        rows for reason, rows in ledger.reasons.items() if reason.startswith((UNKNOWN, DEATH_UNKNOWN, LOST))
    ]
    unknown, day = days[np.any(gaps, axis=0)] if gaps else days[:0], result.days
    if len(unknown) < _FEWEST_UNKNOWN:
        return
    lately = day > day[-1] - _LATELY
    unknown_lately = int((unknown > day[-1] - _LATELY).sum())
    is_recent = unknown_lately > max(lately.sum() / 4, len(unknown) / 2) and lately.mean() < 0.5
    if is_recent and result.outcome[lately].any() and PENDING not in ledger.counts:
        raise TableError(
            "monitor.recent_outcomes_unknown",
            "{table}: the outcome is unknown for {cases}, while {event}s of the same weeks are known, which would "
            "inflate the recent rate.",
            "Say up to which day outcomes are known, with {end}.",
            "If they are missing for another reason, add {override}.",
            table=subject.table,
            cases=counted(unknown_lately, f"recent {subject.case}"),
            event=subject.event,
            end=Setting("follow_up_end"),
            override=AS_GIVEN,
        )
    if len(unknown) > result.n - result.observed and result.observed_expected.is_above(1.5):
        raise TableError(
            "monitor.survivors_unknown",
            "{table}: the outcome is unknown for {cases}, and the rest have {observed} against {expected:,.1f} "
            "expected. It seems to be recorded mainly when the {event} happened, so fill it in for the others.",
            "To go on with the known outcomes alone, add {override}.",
            table=subject.table,
            cases=counted(len(unknown), subject.case),
            observed=counted(result.observed, subject.event),
            expected=result.expected,
            event=subject.event,
            override=AS_GIVEN,
        )


def refuse_stray_dates(result: Monitoring) -> None:
    """A stand-in such as 1900-01-01, or a mistyped year, would put its operations in the wrong period."""
    day, calendar = result.days, result.operations.calendar
    before, after = longest_gap(day)
    longest = 365 if after > tomorrow() else max(_STRAY_GAP, (day.max() - day.min()) / 2)
    if calendar.dated and after - before > longest:
        raise TableError(
            "monitor.stray_dates",
            "{table} has no {case} between {before} and {after}. Correct any date that is mistyped or a stand-in.",
            "Otherwise choose the period with {start} and {end}, or add {override}.",
            table=result.subject.table,
            case=result.subject.case,
            **about_gap(before, after, calendar),
            override=AS_GIVEN,
        )


def refuse_empty_deaths(result: Monitoring, data: LoadedTable, columns: Sequence[str]) -> None:
    """Empty dates of death mean alive, but they may never have been filled in: at all, by one unit, or lately."""
    dated = np.any([data.states(name).value for name in columns], axis=0) | result.operations.outcome
    for scope, rows in _undated(result, dated):
        raise TableError(
            "monitor.no_deaths_recorded",
            '{table}, column "{column}": it records no death at all{scope}, where {expected:,.1f} were expected. It '
            "may not have been filled in, or exported.",
            "If nobody died, add {override}.",
            table=data.table.name,
            column=data.entry(columns[0]).column or columns[0],
            scope=scope,
            expected=float(result.operations.risk[rows].sum()),
            override=AS_GIVEN,
        )


def _undated(result: Monitoring, dated: BoolArray) -> Iterator[tuple[str, IntArray]]:
    """Parts of the review with no date of death, where one that did twice as well as the rest would have some."""
    operations, positions = result.operations, result.positions
    if not dated.any():
        yield from [("", positions)] * bool(result.range_998.low)
        return
    last = len(positions) - int(np.argmax(dated[positions][::-1]))
    parts = [(f' for "{unit.unit}"', unit.positions) for unit in result.units if not unit.observed]
    if last < len(positions):
        parts.append(
            (f" since {operations.calendar.label(operations.day[positions[last]])}", positions[last:])
        )
    for scope, rows in parts:
        expected = float(operations.risk[rows].sum())
        if expected < result.expected and not dated[rows].any():
            likely = expected * min(result.observed / (result.expected - expected), _HIGHEST_RATIO)
            if np.exp(-likely / 2) * len(result.units) < _RARE:
                yield scope, rows


def cautions(result: Monitoring, lost: Sequence[Exclusion]) -> Iterator[Message]:
    """``lost`` are the exclusions that the user did not ask for."""
    event, case, operations = result.subject.event, result.subject.case, result.operations
    ratio = result.observed_expected
    if ratio.is_above(3) or ratio.is_below(1 / 3):
        yield Message(
            "monitor.far_from_expected",
            "The review has {observed} against {expected:,.1f} expected. Before reading on, check that the risks are "
            "for this outcome and on the right scale.",
            "Check too that the outcome is coded the right way round ({event}).",
            observed=counted(result.observed, event),
            expected=result.expected,
            event=Setting("event"),
        )
    if certain := int((operations.risk == ~operations.outcome)[result.positions].sum()):
        yield Message(
            "monitor.certain_risk_wrong",
            "A risk of exactly 0 or 1 proved wrong for {cases}. Check that 0 does not mean missing.",
            cases=counted(certain, case),
        )
    before, after = longest_gap(result.days)
    if after - before > 365.25:
        yield Message(
            "monitor.long_gap",
            "There is no {case} between {before} and {after}. If a date is mistyped, correct it.",
            "The period can be chosen with {start} and {end}.",
            case=case,
            **about_gap(before, after, operations.calendar),
        )
    rows, events = sum(left.n for left in lost), sum(left.events for left in lost)
    if events or rows > result.n / 20 or any(left.reason == DEATH_UNKNOWN for left in lost):
        yield Message(
            "monitor.rows_lost",
            "{rows}, with {events}, could not be analysed and {verb} in no chart or total. The commonest reason: "
            "{reason}.",
            rows=counted(rows, "row"),
            events=counted(events, f"known {event}"),
            verb="is" if rows == 1 else "are",
            reason=max(lost, key=lambda left: left.n).reason,
        )
