"""What the user should hear before any time is spent on fitting."""

from collections.abc import Iterable, Iterator

import numpy as np

from periop.arrays import FloatArray
from periop.cohort.load import Cohort
from periop.development.design.dataset import Category, Dataset, Predictor
from periop.development.design.preprocessing import MIN_RECORDS
from periop.development.methods.base import Method
from periop.development.resampling.scheme import Scheme
from periop.development.results import SampleNeeded
from periop.errors import InputError, counted, warn
from periop.messages import Message, Setting
from periop.stats.performance.discrimination import Ranking
from periop.stats.performance.record import Performance
from periop.stats.proportions import wilson_limits
from periop.stats.sample_size import cox_snell_r_squared, to_develop

_MOST_COUNTED = 4  # parameters of one predictor
_TOO_GOOD = 0.95
_MUCH_OPTIMISM = 0.05  # of AUROC
_COMMON = 20  # rows, from which a level's own event rate means something


def say_now(messages: Iterable[Message]) -> list[Message]:
    """Issue each as a warning, and return them for the result."""
    said = list(messages)
    for message in said:
        warn(message)
    return said


def sample_needed(method: Method, data: Dataset) -> SampleNeeded:
    """Riley's criteria, for a model that explains 15% of what a perfect one would.

    A method that restrains its own coefficients is counted as a logistic model with its levels pooled to five.
    """
    parameters = method.parameters(data)
    if parameters is None:
        sizes = (
            len(each.question.levels) - 1 if isinstance(each, Category) else 1 + int(each.missing.any())
            for each in data.predictors.values()
        )
        parameters = sum(min(size, _MOST_COUNTED) for size in sizes)
    patients, with_event = data.people
    rate = min(with_event, patients - 0.5) / patients
    criteria = to_develop(rate, max(parameters, 1), cox_snell_r_squared(rate, None))
    return SampleNeeded(max(criteria.values()), parameters, criteria)


def too_few_events(method: Method, data: Dataset) -> Iterator[Message]:
    needed, (patients, with_event) = sample_needed(method, data), data.people
    fewer = min(with_event, patients - with_event)
    if patients < needed.n:
        yield Message(
            "develop.few_events",
            "Too few events: {have} among {patients:,} patients. For {parameters}, Riley’s criteria ask for "
            "{needed:,} patients.",
            "Expect overfitting, and prefer fewer predictors or recalibrating a published model.",
            have=counted(fewer, "event" if fewer == with_event else "non-event"),
            patients=patients,
            parameters=counted(needed.parameters, "parameter"),
            needed=needed.n,
        )


def check_optimism_removed(
    method: Method, scheme: Scheme, apparent: Performance, corrected: Performance
) -> None:
    """A bootstrap sample shares most of its patients with the table, and a flexible method remembers them."""
    if scheme.kind != "bootstrap" or method.default_validation.kind == "bootstrap":
        return
    before, after = apparent.auroc.estimate, corrected.auroc.estimate
    if before is not None and after is not None and before - after > _MUCH_OPTIMISM:
        raise InputError(
            "develop.optimism_remains",
            "This model fits its own patients so closely that the bootstrap cannot remove all the optimism, and the "
            "corrected AUROC may be well above the truth.",
            "Use {option}.",
            option=Setting("validation", "cv"),
        )


def doubtful_predictors(
    data: Dataset, names: Iterable[str], outcome: str = "the outcome", least: int = MIN_RECORDS
) -> Iterator[Message]:
    """``least`` is the rows that a level needs to stand alone."""
    for name in names:
        predictor = data.predictors[name]
        if evidence := _gives_the_outcome_away(predictor, data):
            yield Message(
                "develop.leak",
                '"{column}" all but equals {outcome} ({evidence}).',
                "If it is known only after the operation, leave it out: the model would look excellent and be useless.",
                column=name,
                outcome=outcome,
                evidence=evidence,
            )
        if (
            isinstance(predictor, Category)
            and predictor.size > 5
            and not predictor.hierarchy
            and np.bincount(predictor.values).max() < least
        ):
            yield Message(
                "develop.rare_levels",
                '"{column}" has {levels:,} levels and none has {least} patients, so little can be learnt '
                "about any of them.",
                column=name,
                levels=predictor.size,
                least=least,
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
    if min(data.events, len(data) - data.events) < 5:
        return None
    for ranking in (Ranking.of(data.outcome, score) for score in scores):
        if (either_way := max(ranking.area(), 1 - ranking.area())) >= _TOO_GOOD:
            area = ranking.auroc()
            if area.low is None or area.is_above(0.9) or area.is_below(0.1):
                return f"AUROC {either_way:.3f} on its own"
    return None


def has_seen_them_all(cohort: Cohort) -> bool:
    """Whether the base model was fitted to these patients. Resampling the update cannot undo what it learnt."""
    (prediction,) = cohort.predictions
    made, origin = prediction.target and prediction.target.model.provenance, cohort.origin(prediction)
    to_whole_table = bool(made and made.rows_fingerprint and made.rows_fingerprint == made.table_fingerprint)
    return origin == "fitted" or (origin == "same table" and to_whole_table)


def already_fitted(cohort: Cohort, base: str) -> Iterator[Message]:
    if has_seen_them_all(cohort):
        yield Message(
            "recalibrate.same_patients",
            "{base} was fitted to this table, so every figure is apparent, and resampling cannot correct it.",
            "Recalibrate on other patients.",
            base=base,
        )
    elif cohort.origin(cohort.predictions[0]) != "external":
        yield Message(
            "recalibrate.same_table",
            "{base} was fitted to this table, though not to just these rows.",
            "The corrected figures hold only if it saw none of these patients.",
            base=base,
        )
