"""A fitted panel as one ordinary model file, with a cohort's columns in words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from periop.development.design.preprocessing import ModelInputs
from periop.development.export import model_file as saving
from periop.development.export.model_file import with_provenance
from periop.development.methods.panel.importance import summarise_forest
from periop.development.methods.panel.method import Key, PanelFit
from periop.development.methods.panel.sample import Sample
from periop.ehr.panel.results import PanelOutcome
from periop.ehr.panel.study import Study
from periop.ehr.terminology.lookups import default_lookups
from periop.models.formulas import Logistic, SameTrees, Trees
from periop.models.model import Model, Outcome
from periop.models.terms import RiskTerm
from periop.vocabulary.inputs import Input

_WHOLE = {
    "egfr": {"label": "eGFR", "unit": "mL/min/1.73 m²"},
    "reference_creatinine": {"label": "Reference creatinine", "unit": "mg/dL"},
    "distance_km": {"label": "Distance from home", "unit": "km"},
    "days_before_operation": {"label": "Days in hospital before the operation"},
    "charlson_index": {"label": "Charlson index"},
    "history": {"label": "Earlier records"},
    "zip": {"label": "ZIP code"},
    "surgery_type": {"label": "Type of surgery"},
}
_BY_PREFIX = {
    "charlson": "Charlson: {}",
    "elixhauser": "Elixhauser: {}",
    "drug": "{} on admission",
    "neighbourhood": "Neighbourhood: {}",
}
_SUMMARIES = {"last": "latest", "min": "lowest", "max": "highest", "count": "number of results"}
_INITIALS = {"aids", "ace", "arb", "nsaid", "inr", "alt", "ast", "aptt", "crp", "nt"}
_CITATION = "Fitted locally, after the method of Bihorac and others, Ann Surg 2019;269:652."


def panel_model(
    study: Study, fit: PanelFit, cut_offs: Mapping[Key, float | None], name: str, population: str
) -> Model:
    inputs = ModelInputs.serving(preprocessor for gam in fit.every_gam for preprocessor in gam.preprocessors)
    if study.request.extracted:
        inputs.questions.update({key: _labelled(question) for key, question in inputs.questions.items()})
    formulas: list[dict[str, Any]] = [
        *(gam.outcome_fields(inputs) for gam in fit.gams),
        *_hazards(study.sample, fit, inputs),
        *_forests(study.sample, fit),
    ]
    outcomes = [
        Outcome(
            name=each.name,
            label=each.label,
            mortality=each.mortality,
            horizon_days=each.horizon_days,
            cut_off=cut_offs[each.name, "youden"],
            **formula,
        )
        for each, formula in zip(study.sample.endpoints, formulas, strict=True)
    ]
    return saving.model_asking(
        inputs,
        study.sample.data,
        outcomes,
        name=name,
        title="Panel of risks after surgery",
        population=population,
        citation=_CITATION,
        panel=True,
        retrospective=study.retrospective,
    )


def _hazards(sample: Sample, fit: PanelFit, inputs: ModelInputs) -> Iterator[dict[str, object]]:
    """Each horizon comes after the one before it."""
    names, before = [each.name for each in sample.complications], None
    for endpoint, hazard in zip(sample.deaths, fit.hazards, strict=False):
        weighted = zip([*names, before] if before else names, hazard.weights.tolist(), strict=True)
        earlier = (RiskTerm(outcome=name, scale="logit", coefficient=each) for name, each in weighted if each)
        terms = (*hazard.direct.terms(inputs), *earlier)
        yield {
            "formula": Logistic(intercept=hazard.direct.intercept, terms=terms, after=before, stacked=True)
        }
        before = endpoint.name


def _forests(sample: Sample, fit: PanelFit) -> Iterator[dict[str, object]]:
    """The first horizon holds the splits, and the others share them."""
    if fit.forest is None:
        return
    nodes, names = fit.forest.nodes(), [each.name for each in sample.complications]
    for horizon, (risks, summary) in enumerate(
        zip(nodes.risks.T.tolist(), summarise_forest(fit), strict=True)
    ):
        formula = (
            SameTrees(outcome=sample.deaths[0].name, risk=risks)
            if horizon
            else Trees(
                terms=tuple(RiskTerm(outcome=name, scale="logit") for name in names),
                roots=nodes.roots.tolist(),
                term=nodes.feature.tolist(),
                threshold=nodes.threshold.tolist(),
                left=nodes.left.tolist(),
                right=nodes.right.tolist(),
                risk=risks,
            )
        )
        weighted = zip(names, summary.weights, strict=True)
        explained_by = [
            RiskTerm(outcome=name, scale="logit", coefficient=each) for name, each in weighted if each
        ]
        yield {"formula": formula, "explained_by": explained_by}


def with_panel_provenance(
    model: Model,
    study: Study,
    outcomes: Mapping[str, PanelOutcome],
    settings: Mapping[str, object],
    notes: Sequence[str],
) -> Model:
    cohort = study.cohort
    each_outcome = {
        name: {"n": each.n, "events": each.events}
        | ({"cross_validated_auroc": each.validated.performance.auroc.estimate} if each.validated else {})
        for name, each in outcomes.items()
    }
    marks = {
        "synthetic": cohort.synthetic,
        "retrospective": study.retrospective,
        "last_date": study.last_date,
    }
    return with_provenance(
        model.model_copy(update={"notes": tuple(notes)}),
        "panel",
        patients=len(study.sample.data),
        events=int(np.any([each.happened for each in study.sample.endpoints], axis=0).sum()),
        synthetic=cohort.synthetic,
        details={**settings, **marks, "outcomes": each_outcome},
        fitted_to={
            name: replace(cohort, outcome=study.in_table[name].happened, known=study.in_table[name].known)
            for name in outcomes
        },
    )


def _labelled(question: Input) -> Input:
    """The input with a readable label, unless it has one already."""
    if question.label != question.name:
        return question
    prefix, _, rest = question.name.partition("_")
    test, _, summary = rest.rpartition("_")
    changes = {}
    if prefix == "lab" and summary in _SUMMARIES:
        label = f"{_words(test)}, {_SUMMARIES[summary]}"
        if summary != "count" and (known := default_lookups().laboratory.tests.get(test)):
            changes["help"] = f"In the unit of the extracted cohort, by default {known.unit}."
    elif question.name in _WHOLE:
        own = _WHOLE[question.name].items()
        return question.model_copy(update={key: text for key, text in own if hasattr(question, key)})
    else:
        label = _BY_PREFIX[prefix].format(_words(rest)) if prefix in _BY_PREFIX else _words(question.name)
    return question.model_copy(update={**changes, "label": label[:1].upper() + label[1:]})


def _words(name: str) -> str:
    return " ".join(word.upper() if word in _INITIALS else word for word in name.split("_"))
