"""What the reader of a pooled estimate must be told: above all, whom it does not cover."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from periop.errors import listed
from periop.messages import Message
from periop.stats.performance.units import (
    CONTINUITY_CORRECTION,
    FEW_EVENTS,
    POOLED_MEASURES,
    PooledPerformance,
    UnitPerformance,
)


def named(units: Sequence[str]) -> str:
    return listed((f'"{unit}"' for unit in units), 20)


def about_lost(units: Sequence[str]) -> Iterator[Message]:
    if units:
        yield Message(
            "pool.units_lost",
            "No patient could be analysed in {units}, so the results cover only the other units.",
            units=named(units),
        )


def pooling_cautions(
    predictors: Sequence[tuple[str, Mapping[str, UnitPerformance], PooledPerformance]], of_death: bool
) -> Iterator[Message]:
    """``predictors`` are each one's label, its performance by unit, and the pooled."""
    event, units = "death" if of_death else "event", predictors[0][1]
    if len(units) == 1:
        yield Message("pool.one_unit", "There is only one unit, so there is nothing to pool.")
        return
    yield from _left_out(predictors)
    corrected = dict.fromkeys(unit for *_, pooled in predictors for unit in pooled.corrected)
    if without := [unit for unit in corrected if not units[unit].events]:
        yield Message(
            "pool.no_events",
            "There were no {event}s in {units}. For the pooled O/E, {half} was added to the observed and to the "
            "expected there.",
            event=event,
            units=named(without),
            half=CONTINUITY_CORRECTION,
        )
    if only := [unit for unit in corrected if units[unit].events]:
        yield Message(
            "pool.only_events",
            "Every patient had the event in {units}. For its weight in the pooled O/E, {half} of a patient without "
            "it was added.",
            units=named(only),
            half=CONTINUITY_CORRECTION,
        )
    if median(each.events for each in units.values()) < FEW_EVENTS:
        yield Message(
            "pool.few_events",
            "At least half of the units have fewer than {few} {event}s, so the pooled AUROC and slope are rough. "
            "Compare them with the figures for all the patients together.",
            few=FEW_EVENTS,
            event=event,
        )


def _left_out(predictors: Sequence[tuple[str, object, PooledPerformance]]) -> Iterator[Message]:
    """One message for each reason and set of units, however many measures and predictors it concerns."""
    subjects: dict[tuple[str, tuple[str, ...]], dict[str, list[str]]] = defaultdict(dict)
    for label, _, pooled in predictors:
        for measure, reasons in pooled.left_out.items():
            for reason in dict.fromkeys(reasons.values()):
                units = tuple(unit for unit, why in reasons.items() if why == reason)
                subjects[reason, units].setdefault(label, []).append(POOLED_MEASURES[measure])
    for (reason, units), by_label in subjects.items():
        measures = [" and ".join(each) for each in by_label.values()]
        if len(by_label) < len(predictors) or len(set(measures)) > 1:
            measures = [f"{each} of {label}" for each, label in zip(measures, by_label, strict=True)]
        yield Message(
            "pool.left_out",
            "Left out of the pooled {measures}, because {reason}: {units}.",
            measures=listed(dict.fromkeys(measures)),
            reason=reason,
            units=named(units),
        )
