"""What the user should hear before any time is spent on fitting."""

import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from periop.arrays import FloatArray
from periop.cohort.load import Cohort
from periop.development.design.columns import plausible_range
from periop.development.design.dataset import Category, Dataset, Number, Predictor
from periop.development.methods.base import Method
from periop.errors import PeriopWarning, counted
from periop.stats.fitting.encoding import MIN_RECORDS
from periop.stats.performance.discrimination import auroc
from periop.stats.proportions import wilson_limits
from periop.tables.columns.mapping import missing_advice
from periop.validation.cautions import ENOUGH_EVENTS

_EVENTS_PER_PARAMETER = 10  # Peduzzi and others, J Clin Epidemiol 1996;49:1373
_TOO_GOOD = 0.95
_COMMON = 20  # rows, from which a level's own event rate means something


def say_now(sentences: Iterable[str]) -> list[str]:
    """Issue each as a warning, and return them for the result."""
    said = list(sentences)
    for sentence in said:
        warnings.warn(sentence, PeriopWarning, stacklevel=3)
    return said


def too_few_events(method: Method, data: Dataset) -> Iterator[str]:
    fewer = min(data.events, len(data) - data.events)
    have = counted(fewer, "event" if fewer == data.events else "non-event")
    parameters = method.parameters(data)
    if parameters is None:
        if fewer < ENOUGH_EVENTS:
            yield f"With only {have}, the model will be crude or unstable. Aim for {ENOUGH_EVENTS} at least."
    elif fewer < _EVENTS_PER_PARAMETER * parameters:
        yield (
            f"Too few events: {have} for {counted(parameters, 'parameter')}, where {_EVENTS_PER_PARAMETER} for each "
            "is the usual minimum. Expect overfitting, and prefer fewer predictors or recalibrating a published model."
        )


def doubtful_predictors(data: Dataset, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        predictor = data.predictors[name]
        if evidence := _gives_the_outcome_away(predictor, data):
            yield (
                f'"{name}" all but equals the outcome ({evidence}). If it is known only after the operation, '
                "leave it out: the model would look excellent and be useless."
            )
        if isinstance(predictor, Number):
            yield from _implausible(predictor)
        elif (
            predictor.size > 5
            and not predictor.hierarchy
            and np.bincount(predictor.values).max() < MIN_RECORDS
        ):
            yield (
                f'"{name}" has {predictor.size:,} levels and none has {MIN_RECORDS} patients, '
                "so little can be learnt about any of them."
            )


def _gives_the_outcome_away(predictor: Predictor, data: Dataset) -> str | None:
    """The evidence, if alone it ranks patients almost perfectly, or one answer nearly always means the event."""
    scores: list[FloatArray] = []
    if isinstance(predictor, Category):
        codes = predictor.values
    else:
        codes = predictor.missing.astype(np.intp)
        scores.append(np.nan_to_num(predictor.values, nan=float(np.nanmean(predictor.values))))
    patients, events = np.bincount(codes), np.bincount(codes, data.outcome)
    if np.count_nonzero(patients) > 1:
        # A rare level would rank its own few patients perfectly, so it gets the overall rate.
        trusted = (patients >= _COMMON) | (len(patients) <= 3)
        scores.append(np.where(trusted, events / patients.clip(1), data.events / len(data))[codes])
        certain = trusted & (events > data.events / 2) & (events >= _TOO_GOOD * patients)
        for level in np.flatnonzero(certain):
            if wilson_limits(events[level], patients[level])[0] > max(0.7, data.events / len(data)):
                return (
                    f"{events[level]:,.0f} of the {patients[level]:,} patients with one answer had the event"
                )
    if len(patients) > data.events / 5 and len(patients) > 5:
        return None
    for area in (auroc(data.outcome, score) for score in scores):
        if area.estimate is None or min(data.events, len(data) - data.events) < 5:
            continue
        sure = area.low is None or area.is_above(0.9) or area.is_below(0.1)
        if sure and (either_way := max(area.estimate, 1 - area.estimate)) >= _TOO_GOOD:
            return f"AUROC {either_way:.3f} on its own"
    return None


def _implausible(predictor: Number) -> Iterator[str]:
    """Codes for "unknown", such as an age of 999. A number in no known unit has no limits."""
    name, unit = predictor.question.name, predictor.question.unit
    if limits := plausible_range(predictor.question):
        low, high = limits
        if odd := np.count_nonzero((predictor.values < low) | (predictor.values > high)):
            yield (
                f'"{name}" is outside {low:g} to {high:g} {unit} in {counted(int(odd), "row")}. '
                + missing_advice(name)
            )


def already_fitted(cohort: Cohort, base: str) -> Iterator[str]:
    """Resampling repeats the update, but cannot undo what the base model learnt from the same patients."""
    if cohort.origin(cohort.predictions[0]) != "external":
        yield (
            f"{base} was fitted to this table. For any patients that it has seen, its performance is apparent, "
            "and even the corrected figures flatter the new model. Recalibrate on other patients."
        )
