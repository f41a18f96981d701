"""A fitted update or extension, as a new model and as the figures that describe it."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import ModelInputs
from periop.development.export import model_file as saving
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.methods.logistic.method import RegressionFit
from periop.development.methods.update import extension
from periop.development.methods.update.coefficients import FreeCoefficient, reassembled
from periop.development.methods.update.method import UpdateFit
from periop.development.results import Coefficient, LikelihoodRatio, RiskCurve
from periop.link import expit, logit
from periop.messages import Message
from periop.models.catalogue import Target
from periop.models.files import extend
from periop.models.formulas import Logistic
from periop.models.model import Model, Outcome
from periop.models.terms import NumberTerm, RiskTerm

Scale = Literal["logit", "percent"]

MOVED, POOLED = "moved with its neighbours", "pooled with the reference"
_FIRTH = Message(
    "recalibrate.separation",
    "The outcome is predicted perfectly for some patients, so Firth's correction was used.",
)
_TITLES = {
    "none": "unchanged",
    "intercept": "with a new intercept",
    "slope": "with a new intercept and slope",
    "refit": "with its coefficients refitted",
    "extension": "extended",
}


class UpdatedFormula(NamedTuple):
    """What was fitted: the new ``formula``, what else the model file needs, and the result's own fields."""

    kind: str
    formula: Logistic
    model_fields: dict[str, Any]
    result_fields: dict[str, Any]
    remarks: list[Message]


def updated(
    fit: UpdateFit, base: Target, parts: list[FreeCoefficient], grid: FloatArray, level: float
) -> UpdatedFormula:
    candidate, formula = fit.chosen, base.outcome.formula
    if candidate.kind == "refit":
        assert isinstance(formula, Logistic)
        original = {"intercept": formula.intercept} | {part.label: part.coefficient for part in parts}
    else:
        original = {"intercept": 0.0, "slope": 1.0}
    held = "held at the base model's value" + (
        ", as these patients say nothing about it" * (candidate.kind == "refit")
    )
    coefficients = {label: Coefficient(value, note=held) for label, value in original.items()}
    labels = list(original)
    for column, (label, change, error) in enumerate(zip(labels, fit.changes, fit.errors, strict=False)):
        value = round(float(original[label] + change), 12) + 0.0
        if column in fit.absent and abs(change) > 1e-12:
            coefficients[label] = Coefficient(value, note=MOVED)
        elif error > 1e-9:
            coefficients[label] = Coefficient.of(value, error, level)
        elif abs(change) > 1e-12:
            coefficients[label] = Coefficient(value, note=POOLED)
    intercept, *rest = (each.estimate or 0.0 for each in coefficients.values())
    remarks = [_FIRTH] * candidate.firth
    if pairs := [
        " with ".join([*(labels[column] for column in tie), "its reference"][:2]) for tie in fit.ties
    ]:
        sentence = "These patients would reverse an order that {base} has, so levels were pooled: {pairs}."
        remarks.append(Message("recalibrate.order_kept", sentence, base=base.name, pairs="; ".join(pairs)))
    if candidate.kind == "refit":
        terms = reassembled(formula.terms, rest)
        new = Logistic(intercept=intercept, terms=terms, stacked=getattr(formula, "stacked", None))
        curves = []
    else:
        new = Logistic(intercept=intercept, terms=(_risk_term(base, "logit", rest[0]),))
        curves = [RiskCurve(None, "", grid, expit(intercept + rest[0] * logit(grid)))]
        if rest[0] <= 0:
            sentence = "The slope is not above 0: here {base} ranks patients the wrong way round."
            remarks.append(Message("recalibrate.reversed", sentence, base=base.name))
    found = {
        "coefficients": coefficients,
        "original": original,
        "firth": candidate.firth,
        "tests": list(_closed_test(fit)),
        "curves": curves,
    }
    return UpdatedFormula(candidate.kind, new, {}, found, remarks)


def _closed_test(fit: UpdateFit) -> Iterator[LikelihoodRatio]:
    *simpler, fullest = fit.nested
    for each in simpler:
        gain, df = (
            (each.deviance - fullest.deviance) / fit.design_effect,
            len(fullest.columns) - len(each.columns),
        )
        yield extension.likelihood_ratio(each.kind, fullest.kind, gain, df)


def extended(
    fit: RegressionFit, base: Target, data: Dataset, scale: Scale, grid: FloatArray, level: float
) -> UpdatedFormula:
    inputs = ModelInputs.serving(fit.preprocessors)
    formula = fit.outcome_fields(inputs)["formula"]
    assert isinstance(formula, Logistic)
    intercept, terms = formula.intercept, list(formula.terms)
    for place, term in enumerate(formula.terms):
        if isinstance(term, NumberTerm) and term.input == base.name:
            terms[place] = _risk_term(base, scale, term.coefficients[0])
            intercept -= term.coefficients[0] * term.centre
    new = [name for name in inputs.questions if name != base.name and name not in base.model.questions]
    model_fields = {
        "inputs": [inputs.questions[name] for name in new],
        "fills": {name: inputs.fills[name] for name in new if name in inputs.fills},
        "optional": [name for name in base.model.optional if name not in inputs.questions],
        "cautions": [*base.model.cautions, *saving.beyond_training(data, new)],
    }
    found = {
        "coefficients": logistic_summary.coefficients(fit, level),
        "original": {},
        "firth": fit.selection.firth,
        "tests": list(extension.added_value(fit, base.name, data)),
        "curves": list(extension.risk_curves(fit, data, base.name, scale, grid)),
    }
    new_formula = Logistic(intercept=intercept, terms=tuple(terms))
    return UpdatedFormula("extension", new_formula, model_fields, found, list(logistic_summary.remarks(fit)))


def _risk_term(base: Target, scale: Scale, coefficient: float) -> RiskTerm:
    return RiskTerm(
        outcome=base.outcome.name, scale=scale, coefficient=coefficient, label=f"Risk by {base.name}"
    )


def new_model(
    base: Target, name: str, label: str | None, outcome: str, changes: UpdatedFormula, *, mortality: bool
) -> Model:
    """The new model holds the old one, so that it is complete in itself."""
    old, outcome_name = base.outcome, "local"
    while outcome_name in {each.name for each in base.model.outcomes}:
        outcome_name += "_2"
    # The base model's words are kept only where the column's name shows that it is the same kind of outcome.
    same = mortality and old.mortality and label is None
    new = Outcome(
        name=outcome_name,
        label=old.label if same else label or outcome,
        mortality=mortality,
        horizon_days=old.horizon_days if same else None,
        formula=changes.formula,
    )
    fields = {
        "name": name,
        "title": f"A local model: {base.name} {_TITLES[changes.kind]}",
        "citation": f"Based on {base.name}. {base.model.citation}".strip(),
        "outcomes": [new],
    }
    return Model.model_validate(extend(base.model, fields | changes.model_fields))
