"""What the reader of a validation must be warned of."""

from collections.abc import Iterator, Sequence

from periop.errors import counted
from periop.validation.candidates import Candidate
from periop.validation.result import PredictorPerformance, Validation

ENOUGH_EVENTS = 100  # Collins, Ogundimu and Altman, Stat Med 2016;35:214


def cautions(result: Validation, candidates: Sequence[Candidate]) -> Iterator[str]:
    event, non_event = ("death", "survivor") if result.is_mortality else ("event", "non-event")
    fewest, noun = min((result.events, event), (result.n - result.events, non_event))
    if fewest == 0:
        yield f"There are no {noun}s, so ranking and the calibration slope cannot be estimated."
    elif fewest < ENOUGH_EVENTS:
        yield (
            f"With only {counted(fewest, noun)}, there are too few to tell much: a validation needs at least "
            f"{ENOUGH_EVENTS}. Read the intervals, not the estimates."
        )
    rate, lost = result.rate, result.lost_rate
    if (
        rate.low is not None
        and rate.high is not None
        and (lost.is_above(rate.high) or lost.is_below(rate.low))
    ):
        yield (
            f"{event.capitalize()}s were {'more' if lost.is_above(rate.high) else 'less'} common among the patients "
            f"who could not be scored ({lost.estimate:.2%}) than among those analysed ({rate.estimate:.2%}), so "
            "these results may not hold for them."
        )
    for candidate in candidates:
        yield from _about(candidate, result.predictors[candidate.name], event, non_event)


def _about(candidate: Candidate, found: PredictorPerformance, event: str, non_event: str) -> Iterator[str]:
    label = candidate.label
    if candidate.apparent:
        yield f"{label} was fitted to these patients, so this is its apparent performance, which flatters it."
    if candidate.may_overlap:
        yield (
            f"{label} was fitted to part of this table. For any patients that it was fitted to, this is its "
            "apparent performance, which flatters it."
        )
    if found.auroc.is_below(0.5):
        yield (
            f"{label} is lower, not higher, in the patients with the event. Check that higher means riskier, and "
            "that the outcome is coded the right way round (--event)."
        )
    if found.contradicted != 0:
        who = "some patients" if found.contradicted is None else counted(found.contradicted, "patient")
        yield (
            f"{label} was certain and wrong about {who}: {event}s at a risk of exactly 0, or {non_event}s at "
            "a risk of exactly 1."
        )
