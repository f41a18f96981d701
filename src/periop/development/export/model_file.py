"""A fit as an ordinary model file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from periop.development.design.dataset import Dataset, Number
from periop.development.design.preprocessing import ModelInputs
from periop.development.methods.base import Fit
from periop.models.model import Model, Outcome, Restriction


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
