"""Another program's predictions, as a model whose one input is that risk."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from periop.cohort.load import Cohort
from periop.development.design.questions import described
from periop.errors import TableError, counted
from periop.link import expit, logit
from periop.messages import Message
from periop.models.catalogue import Target
from periop.models.formulas import Logistic
from periop.models.model import Model, Outcome
from periop.models.terms import LevelsTerm, NumberTerm, Term
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.shared import shared_input

_NEAR_CERTAIN = 1e-12


def as_model(cohort: Cohort) -> tuple[Cohort, Target]:
    """The model that returns the cohort's column of risks, and the cohort with that model's risks.

    A risk of 0 or 1 has no log odds, and is nearly always a rounded one. It is put halfway to the nearest other.
    """
    (prediction,) = cohort.predictions
    name, risks = prediction.name, prediction.values[cohort.included]
    inner = risks[(risks > 0) & (risks < 1)]
    if not len(inner):
        raise TableError(
            "recalibrate.only_classes",
            '"{column}" holds only 0 and 1, which are classes and not risks.',
            "Give the predicted probabilities.",
            column=name,
        )
    ends = np.array(
        [
            inner.min() / 2 if risks.min() == 0 else _NEAR_CERTAIN,
            (1 + inner.max()) / 2 if risks.max() == 1 else 1 - _NEAR_CERTAIN,
        ]
    )
    question, term = _asking(name, prediction.kind, *logit(ends).tolist())
    if prediction.data is cohort.data:
        question = described(cohort.data, question)
    model = Model(
        name="supplied",
        title=name,
        population=f"Patients like those to whom it was fitted, with a risk from the source of “{name}”.",
        inputs=(question,),
        outcomes=(Outcome(name="supplied", label=name, formula=Logistic(intercept=0.0, terms=(term,))),),
    )
    held = replace(prediction, values=expit(logit(prediction.values.clip(*ends))))
    return replace(cohort, predictions=(held,)), Target(model, model.outcome(), name)


def _asking(name: str, kind: str, lowest: float, highest: float) -> tuple[Input, Term]:
    if kind == "judgement":
        bands = shared_input("judgement")
        assert isinstance(bands, CategoryInput)
        values = {level.name: float(logit(np.array([level.risk]))[0]) for level in bands.levels}
        question = CategoryInput(name=name, label=bands.label, levels=bands.levels)
        return question, LevelsTerm(input=name, values=values)
    label = f"Risk from {name}"
    if kind == "risk_percent":
        term = NumberTerm(input=name, transform="logit_percent", min=lowest, max=highest)
        return NumberInput(name=name, label=label, unit="%", min=0, max=100), term
    term = NumberTerm(input=name, transform="logit", min=lowest, max=highest)
    return NumberInput(name=name, label=label, help="From 0 to 1.", units={"%": 0.01}, min=0, max=1), term


def certainties(cohort: Cohort) -> Iterator[Message]:
    (prediction,) = cohort.predictions
    if count := int(np.isin(prediction.values[cohort.included], (0, 1)).sum()):
        yield Message(
            "recalibrate.certain_risks",
            '"{column}" has {rows} of exactly 0 or 1, taken as rounded and put halfway to the nearest other risk.',
            column=prediction.name,
            rows=counted(count, "risk"),
        )
