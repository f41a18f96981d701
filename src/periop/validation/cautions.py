"""What the reader of a validation must be warned of."""

from collections.abc import Iterator, Sequence

from periop.errors import counted
from periop.messages import Message, Setting
from periop.stats.estimate import Estimate
from periop.stats.sample_size import to_validate
from periop.validation.candidates import Candidate
from periop.validation.result import PredictorPerformance, Validation

ENOUGH_EVENTS = 100  # Collins, Ogundimu and Altman, Stat Med 2016;35:214


def patients_needed(rate: float, auroc: Estimate, *, has_risk: bool) -> dict[str, int]:
    """A marker has no calibration to measure. An AUROC from a few events may be extreme, so it is held in bounds."""
    if auroc.estimate is None:
        return {}
    needed = to_validate(rate, min(max(auroc.estimate, 0.6), 0.95))
    return needed if has_risk else {"auroc": needed["auroc"]}


def cautions(result: Validation, candidates: Sequence[Candidate]) -> Iterator[Message]:
    event, non_event = ("death", "survivor") if result.is_mortality else ("event", "non-event")
    fewest, noun = min((result.events, event), (result.n - result.events, non_event))
    if fewest == 0:
        yield Message(
            "validate.one_outcome",
            "There are no {noun}s, so ranking and the calibration slope cannot be estimated.",
            noun=noun,
        )
    elif result.n < (needed := max(result.sample_size.values(), default=0)):
        yield Message(
            "validate.few_events",
            "With {count} among {n:,} patients, there are too few to tell performance precisely: Riley’s criteria "
            "ask for {needed:,} patients. Read the intervals, not only the estimates.",
            count=counted(fewest, noun),
            n=result.n,
            needed=needed,
        )
    rate, lost = result.rate, result.lost_rate
    if (
        rate.low is not None
        and rate.high is not None
        and (lost.is_above(rate.high) or lost.is_below(rate.low))
    ):
        yield Message(
            "validate.excluded_differ",
            "{event}s were {direction} common among the patients who could not be scored ({lost:.2%}) than among "
            "those analysed ({rate:.2%}), so these results may not hold for them.",
            event=event.capitalize(),
            direction="more" if lost.is_above(rate.high) else "less",
            lost=lost.estimate,
            rate=rate.estimate,
        )
    for candidate in candidates:
        yield from _about(candidate, result.predictors[candidate.name], event, non_event)


def _about(
    candidate: Candidate, found: PredictorPerformance, event: str, non_event: str
) -> Iterator[Message]:
    label = candidate.label
    if candidate.apparent:
        yield Message(
            "validate.apparent",
            "{predictor} was fitted to these patients, so this is its apparent performance, which flatters it.",
            predictor=label,
        )
    if candidate.may_overlap:
        yield Message(
            "validate.partly_apparent",
            "{predictor} was fitted to part of this table. For any patients that it was fitted to, this is its "
            "apparent performance, which flatters it.",
            predictor=label,
        )
    if found.auroc.is_below(0.5):
        yield Message(
            "validate.reversed",
            "{predictor} is lower, not higher, in the patients with the event. Check that higher means riskier.",
            "Check too that the outcome is coded the right way round ({event}).",
            predictor=label,
            event=Setting("event"),
        )
    if found.contradicted != 0:
        yield Message(
            "validate.certain_and_wrong",
            "{predictor} was certain and wrong about {who}: {event}s at a risk of exactly 0, or {non_event}s at a "
            "risk of exactly 1.",
            predictor=label,
            who="some patients" if found.contradicted is None else counted(found.contradicted, "patient"),
            event=event,
            non_event=non_event,
        )
