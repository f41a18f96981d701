"""A logistic model as whole points that can be added by hand.

Sullivan, Massaro and D'Agostino, Stat Med 2004;23:1631.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset, Number
from periop.development.design.effects import BandedEffect, Effect, Interaction
from periop.development.export.model_file import with_provenance
from periop.development.export.saving import Saveable, check_model_file
from periop.development.methods.base import Method
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.development.methods.logistic.profiles import usual_span
from periop.development.results import Development
from periop.development.run import FittingRun
from periop.errors import InputError, ModelError
from periop.link import expit
from periop.messages import Setting
from periop.models.formulas import Logistic
from periop.models.model import Model, Score
from periop.models.terms import BandsTerm, InputTerm, LevelsTerm, MissingTerm, ScoreTerm
from periop.results import Concise
from periop.stats.estimate import Difference
from periop.stats.fitting.robust import fit_or_firth
from periop.stats.performance.clustering import allowing_for, auroc_influence, widened_for_clusters
from periop.stats.performance.discrimination import delong_test
from periop.stats.performance.record import Performance
from periop.tables.writing.files import FilePath

SCORE = "points"
_COARSEST = math.log(2) / 2  # two points double the odds
_NEGLIGIBLE = 0.01  # log odds
_FEWEST_POINTS, _BANDS = 6, 12


@dataclass(frozen=True)
class PointsTotal:
    total: int
    risk: float
    n: int
    events: int


@dataclass(frozen=True, eq=False)
class PointsScore(Concise, Saveable):
    """``auroc_change`` is the score's apparent AUROC less the full model's. ``model`` is an ordinary model."""

    apparent: Performance
    auroc_change: Difference
    totals: Sequence[PointsTotal]


class _PointsItem(NamedTuple):
    """A predictor's share of each row's log odds, with a number made level within the bands at ``edges``."""

    name: str
    share: FloatArray
    edges: FloatArray | None


def points_score(fit: RegressionFit, run: FittingRun, full: Model) -> PointsScore | None:
    """None for a model with interactions, or with nothing to score."""
    data = run.data
    if any(isinstance(effect, Interaction) for effect, _ in fit.used):
        return None
    items = [_item(fit, data, name) for name in dict.fromkeys(effect.name for effect, _ in fit.used)]
    widest = max((float(np.ptp(item.share)) for item in items), default=0.0)
    if widest < _NEGLIGIBLE:
        return None
    unit = min(_COARSEST, widest / _FEWEST_POINTS)
    terms, total = list[InputTerm](), np.zeros(len(data))
    for item in items:
        if (points := np.rint((item.share - item.share.min()) / unit)).any():
            terms += _terms(item, points, unit, data, full)
            total += points
    values, place = np.unique(total, return_inverse=True)
    events, rows = np.bincount(place, data.outcome), np.bincount(place).astype(np.float64)
    # The line is fitted to the full model's risks, so that any shrinkage is kept.
    full_risk = expit(fit.log_odds(data))
    expected = np.bincount(place, full_risk).astype(np.float64)
    line, _ = fit_or_firth(np.column_stack([np.ones(len(values)), values]), expected, rows)
    intercept, slope = line.coefficients.tolist()
    risks = expit(intercept + slope * values)
    apparent = Performance.of(data.outcome, risks[place], run.level)
    change = delong_test(data.outcome, full_risk, risks[place], level=run.level)
    if data.is_clustered:
        influence = auroc_influence(data.outcome, risks[place]) - auroc_influence(data.outcome, full_risk)
        change = allowing_for(change, influence, data.clusters)
        apparent = widened_for_clusters(apparent, data.outcome, risks[place], data.clusters)
    totals = [
        PointsTotal(int(a), float(b), int(c), int(d))
        for a, b, c, d in zip(values, risks, rows, events, strict=True)
    ]
    formula = Logistic(intercept=intercept, terms=(ScoreTerm(score=SCORE, coefficient=slope),))
    model = _model(full, terms, formula, run)
    return PointsScore(apparent, change, totals, model=model, inputs=tuple(run.cohort.files))


def _item(fit: RegressionFit, data: Dataset, name: str) -> _PointsItem:
    own = [(effect, span) for effect, span in fit.used if effect.name == name]
    share = np.sum([effect.contribution(fit.coefficients[span], data) for effect, span in own], axis=0)
    predictor = data.predictors[name]
    if not isinstance(predictor, Number):
        return _PointsItem(name, share, None)
    known = predictor.values[~predictor.missing]
    edges = _edges(own[0][0], known)
    bands = edges.searchsorted(known, "right")
    means = np.bincount(bands, share[~predictor.missing]) / np.bincount(bands).clip(1)
    share[~predictor.missing] = means[bands]
    return _PointsItem(name, share, edges)


def _edges(effect: Effect, values: FloatArray) -> FloatArray:
    """The model's own cut points, each of a few values, or else round numbers."""
    if isinstance(effect, BandedEffect):
        return np.array(effect.edges)
    if len(distinct := np.unique(values)) <= _BANDS:
        return distinct[1:]
    low, high = usual_span(values)
    least = max((high - low) / _BANDS, 1.0 if (distinct == distinct.round()).all() else 0.0)
    digits = -math.floor(math.log10(least))
    step = next(size * 10.0**-digits for size in (1, 2, 5, 10) if size * 10.0**-digits >= least)
    return np.round(np.arange(math.floor(low / step) + 1, math.floor(high / step) + 1) * step, digits)


def _terms(
    item: _PointsItem, points: FloatArray, unit: float, data: Dataset, full: Model
) -> Iterator[InputTerm]:
    if item.edges is None:
        term, lowest = full.terms_on[item.name][0], item.share.min()
        assert isinstance(term, LevelsTerm)
        by_level = {
            level: float(np.rint((value - lowest) / unit)) + 0.0 for level, value in term.values.items()
        }
        yield LevelsTerm(input=item.name, values=by_level)
        return
    values = data.number(item.name)
    missing = np.isnan(values)
    bands, first = np.unique(item.edges.searchsorted(values[~missing], "right"), return_index=True)
    scored = points[~missing][first]
    steps = np.flatnonzero(np.diff(scored)) + 1
    edges, each = item.edges[bands[steps] - 1].tolist(), scored[[0, *steps]].tolist()
    yield (banded := BandsTerm(input=item.name, edges=edges, values=each))
    if missing.any():
        filled = banded.at(np.array([full.fills[item.name].value]))[0]
        yield MissingTerm(input=item.name, coefficient=float(points[missing][0] - filled))


def _model(full: Model, terms: Sequence[InputTerm], formula: Logistic, run: FittingRun) -> Model:
    asked, made = {term.input for term in terms}, full.provenance
    assert made
    model = Model(
        name=f"{full.name[:57]}-points",
        title=f"{full.title}, as points",
        population=full.population,
        inputs=tuple(each for each in full.inputs if each.name in asked),
        fills={name: fill for name, fill in full.fills.items() if name in asked},
        cautions=tuple(each for each in full.cautions if each.input in asked),
        scores={SCORE: Score(label="Points", terms=tuple(terms))},
        outcomes=(full.outcome().model_copy(update={"formula": formula}),),
    )
    return with_provenance(
        model,
        "points",
        patients=made.patients,
        events=made.events,
        synthetic=full.synthetic,
        details={"base": full.name},
        fitted_to={model.outcome().name: run.cohort},
    )


def check_points_file(path: FilePath | None, method: Method, others: Sequence[FilePath]) -> None:
    """Refuse, before any fitting, a score that could not be made or would replace one of the ``others``."""
    if path is None:
        return
    if not isinstance(method, LogisticMethod) or method.interactions:
        raise InputError(
            "points.not_additive",
            "{option} needs a logistic model without interactions.",
            option=Setting("points"),
            field="points",
        )
    check_model_file(path, ())
    if Path(path).resolve() in {Path(other).resolve() for other in others}:
        raise InputError(
            "points.same_file", "{option} needs a file of its own.", option=Setting("points"), field="points"
        )


def save_points(result: Development, path: FilePath) -> None:
    if result.points is None:
        raise ModelError(
            "points.nothing_to_score", "No predictor was of any use, so there is no points score."
        )
    result.points.save(path)
