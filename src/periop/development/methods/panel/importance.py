"""Which predictors move each risk most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.methods.panel.method import PanelFit
from periop.link import logit

_SHOWN = 10
_ROWS = 20_000  # enough for a standard deviation; `Dataset` is in no meaningful order


@dataclass(frozen=True)
class Feature:
    """``spread`` is the standard deviation, over patients, of what it adds to the log odds, with half of each pair."""

    name: str
    spread: float


@dataclass(frozen=True)
class LinearSurrogate:
    """A forest's log odds as a weighted sum of the complications', and the share of variance that this explains."""

    weights: tuple[float, ...]
    explained: float


def summarise_forest(fit: PanelFit) -> list[LinearSurrogate]:
    """One for each horizon, by least squares. No weight is negative: no complication should seem to protect."""
    if fit.forest is None:
        return []
    complications, summaries = fit.left_out - fit.left_out.mean(axis=0), []
    for log_odds in logit(fit.forest.out_of_bag).T:
        centred = log_odds - log_odds.mean()
        weights, missed = scipy.optimize.nnls(complications, centred)
        total = float(centred @ centred)
        summaries.append(LinearSurrogate(tuple(weights.tolist()), 1 - missed**2 / total if total else 0.0))
    return summaries


def leading_features(
    fit: PanelFit, data: Dataset, summaries: Sequence[LinearSurrogate]
) -> list[tuple[Feature, ...]]:
    """For each complication and then each horizon, the strongest first."""
    some = data.take(np.arange(0, len(data), len(data) // _ROWS + 1))
    gams, places = fit.every_gam, fit.places(some)
    parts: dict[str, FloatArray] = {}
    for index, gam in enumerate(gams):
        for names, values in gam.contributions(places):
            for name in names:
                parts.setdefault(name, np.zeros((len(gams), len(some))))[index] += values / len(names)
    weights = np.vstack(
        [np.eye(len(gams))[: len(fit.gams)], *(each.weights for each in summaries), *_horizons(fit)]
    )
    return [_strongest(parts, row) for row in weights]


def _horizons(fit: PanelFit) -> Iterator[FloatArray]:
    """Each GAM's weight in the log odds of death by each horizon, at the average risk."""
    own, count = np.eye(len(fit.every_gam)), len(fit.gams)
    weights, before = own[:0], 0.0
    for index, hazard in enumerate(fit.hazards):
        whole = float(fit.unseen_deaths[index].mean())
        interval = own[count + index] + hazard.weights @ np.vstack([own[:count], weights])
        weights = (before * weights.sum(axis=0) + (whole - before) / (1 - before) * interval)[None] / whole
        before = whole
        yield weights[0]


def _strongest(parts: dict[str, FloatArray], weights: FloatArray) -> tuple[Feature, ...]:
    features = (Feature(name, float(np.std(weights @ part))) for name, part in parts.items())
    return tuple(
        sorted((each for each in features if each.spread > 1e-9), key=lambda each: -each.spread)[:_SHOWN]
    )
