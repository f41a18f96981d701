"""A fit as an ordinary model file, with its record of how it was made."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from periop.cohort.load import Cohort
from periop.development.design.dataset import Dataset, Number
from periop.development.design.preprocessing import ModelInputs
from periop.development.methods.base import Fit
from periop.models.catalogue import Target
from periop.models.model import Model, Outcome, Provenance, Restriction
from periop.results import to_plain
from periop.scoring.scorer import Scorer


def population(data: Dataset, conditions: list[str]) -> str:
    chosen = f", chosen by {' and '.join(conditions)}" if conditions else ""
    return f"Patients like the {data.people[0]:,} to whom it was fitted{chosen}."


def model_of(fit: Fit, data: Dataset, outcome: Mapping[str, Any], **fields: Any) -> Model:
    """``outcome`` and ``fields`` are the parts of the outcome and of the model that the fit does not decide."""
    inputs = ModelInputs.serving(fit.preprocessors)
    return model_asking(
        inputs, data, [Outcome.model_validate({**outcome, **fit.outcome_fields(inputs)})], **fields
    )


def model_asking(inputs: ModelInputs, data: Dataset, outcomes: Sequence[Outcome], **fields: Any) -> Model:
    """A model of these outcomes, whose inputs are in the order of the predictors."""
    questions = [inputs.questions[name] for name in data.predictors if name in inputs.questions]
    # A model file must ask something, even if no predictor proved to be of use.
    unused = [] if questions else [next(iter(data.predictors.values())).question]
    return Model(
        inputs=(*questions, *unused),
        optional=tuple(question.name for question in unused),
        fills=inputs.fills,
        cautions=tuple(beyond_training(data, [question.name for question in questions])),
        outcomes=tuple(outcomes),
        **fields,
    )


def beyond_training(data: Dataset, names: list[str]) -> Iterator[Restriction]:
    """A caution on numbers outside those fitted. The limits are rounded outwards, so as not to be a patient's."""
    for name in names:
        if isinstance(predictor := data.predictors[name], Number):
            low, high = np.nanmin(predictor.values), np.nanmax(predictor.values)
            digits = 1 - int(np.floor(np.log10(high - low or 1)))
            step = 10.0**-digits
            # Adding zero turns -0.0 into 0.0.
            below, above = (round(float(end), digits) + 0.0 for end in (low - step / 2, high + step))
            yield Restriction(
                input=name, min=below, below=above, note=f"{name} is outside the range that was fitted"
            )


def with_provenance(
    model: Model,
    method: str,
    *,
    patients: int,
    events: int,
    synthetic: bool,
    details: Mapping[str, object],
    fitted_to: Mapping[str, Cohort] | None = None,
    assume_normal: bool = False,
) -> Model:
    """``fitted_to`` has each outcome's patients. Their fingerprints let validation know the model's own table."""
    fingerprints = _fingerprints(model, fitted_to, assume_normal) if fitted_to else {}
    # Only a panel's file keeps them by outcome.
    rows, table = ("", "") if model.panel else fingerprints.pop(model.outcome().name, ("", ""))
    provenance = Provenance(
        method=method,
        patients=patients,
        events=events,
        periop_version=version("periop"),
        rows_fingerprint=rows,
        table_fingerprint=table,
        fingerprints=fingerprints,
        details=to_plain(details),
    )
    return model.model_copy(update={"provenance": provenance, "synthetic": model.synthetic or synthetic})


def _fingerprints(
    model: Model, cohorts: Mapping[str, Cohort], assume_normal: bool
) -> dict[str, tuple[str, str]]:
    data = next(iter(cohorts.values())).data
    targets = [Target(model, model.outcome(name), name) for name in cohorts]
    scorer = Scorer(data.table, targets, assume_normal=assume_normal)
    risks, done = np.empty((len(targets), len(data))), 0
    for batch in data.batches(scorer.columns):
        risks[:, done : done + batch.height] = [each.risk for each in scorer.risks(scorer.responses(batch))]
        done += batch.height
    return {
        name: cohort.fingerprints(risk) for (name, cohort), risk in zip(cohorts.items(), risks, strict=True)
    }
