"""The whole procedure, from patients to risks and cut-offs, and its repetition in each fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.effects import AdditiveFit
from periop.development.methods.panel.complications import PanelGam
from periop.development.methods.panel.sample import Endpoint, Sample
from periop.development.resampling.cross_validation import each_fold, partitions
from periop.development.resampling.scheme import Progress, Scheme
from periop.link import expit
from periop.stats.fitting.forest import ForestShape, RandomForest, Survival, grow_forest, tune_forest
from periop.stats.fitting.out_of_fold import OutOfFold
from periop.stats.performance.classification import Rule, best_cut_off

Key = tuple[str, Rule]
"""An outcome's name, and the rule that chose a cut-off for it."""


class Guide(NamedTuple):
    """What a fold takes from the fit to everyone: the forest's shape, and log odds to start Newton's method at."""

    shape: ForestShape | None
    log_odds: FloatArray


@dataclass(frozen=True, eq=False)
class PanelFit:
    """``left_out`` has a column of log odds for each complication, from a GAM that did not see that patient.

    ``losses`` has the log loss of each shape of forest that was tried. ``inflated`` is as in `Gam`.
    """

    gams: Sequence[AdditiveFit]
    left_out: FloatArray
    inflated: dict[str, float]
    forest: RandomForest | None
    losses: dict[ForestShape, float]

    @property
    def unseen_risks(self) -> FloatArray:
        """Every outcome's out-of-sample risk for the rows that were fitted."""
        return np.hstack([expit(self.left_out), *([self.forest.out_of_bag] if self.forest else [])])

    def risks(self, data: Dataset) -> FloatArray:
        """A column for each complication, and then for each horizon."""
        log_odds = np.column_stack([gam.log_odds(data) for gam in self.gams])
        return np.hstack([expit(log_odds), *([self.forest.risks(log_odds)] if self.forest else [])])

    def cut_offs(self, sample: Sample) -> dict[Key, float | None]:
        """Youden's for every outcome, and for mortality the most accurate too."""
        return {
            (endpoint.name, rule): _midway(endpoint.happened[endpoint.known], risk[endpoint.known], rule)
            for endpoint, risk in zip(sample.endpoints, self.unseen_risks.T, strict=True)
            for rule in _rules(endpoint)
        }


def _rules(endpoint: Endpoint) -> tuple[Rule, ...]:
    return ("youden", "accuracy") if endpoint.mortality else ("youden",)


def _midway(outcome: BoolArray, risk: FloatArray, rule: Rule) -> float | None:
    """Between the lowest risk called high and the next below it, so that it is no patient's own risk."""
    lowest = best_cut_off(outcome, risk, rule)
    return None if lowest is None else float(lowest + risk.max(where=risk < lowest, initial=0)) / 2


def fit_panel(sample: Sample, method: PanelGam, scheme: Scheme, guide: Guide | None = None) -> PanelFit:
    """Without a ``guide``, the forest is tuned too."""
    data, seed = sample.data, scheme.seed
    gams: dict[int, AdditiveFit] = {}
    inflated: dict[str, float] = {}
    left_out = np.empty((len(data), len(sample.complications)))
    for known, indices in _known_alike(sample.complications):
        rows, others = np.flatnonzero(known), np.flatnonzero(~known)
        design = method.design(data.take(rows) if len(others) else data)
        inflated |= design.inflated
        for index in indices:
            near = guide.log_odds[rows, index] if guide else None
            gams[index], left_out[rows, index] = design.fit(
                sample.complications[index].happened[rows], seed, near
            )
            if len(others):
                left_out[others, index] = gams[index].log_odds(data.take(others))
    fit = PanelFit([gams[index] for index in sorted(gams)], left_out, inflated, None, {})
    if not sample.deaths:
        return fit
    survival = Survival.of(
        np.column_stack([each.happened for each in sample.deaths]),
        np.column_stack([each.known for each in sample.deaths]),
    )
    if guide and guide.shape:
        return replace(fit, forest=grow_forest(left_out, survival, data.clusters, guide.shape, seed))
    forest, losses = tune_forest(left_out, survival, data.clusters, seed, scheme.workers)
    return replace(fit, forest=forest, losses=losses)


def _known_alike(endpoints: Sequence[Endpoint]) -> Iterator[tuple[BoolArray, list[int]]]:
    """Outcomes that are known for the same rows, and so can share a design."""
    alike: dict[bytes, list[int]] = {}
    for index, endpoint in enumerate(endpoints):
        alike.setdefault(endpoint.known.tobytes(), []).append(index)
    return ((endpoints[indices[0]].known, indices) for indices in alike.values())


def cross_validate(
    sample: Sample, method: PanelGam, whole: PanelFit, scheme: Scheme, progress: Progress | None = None
) -> dict[Key, list[OutOfFold]]:
    """For each outcome and rule, every repeat's risks for the rows whose outcome is known."""
    data, shape = sample.data, whole.forest.shape if whole.forest else None
    repeats = partitions(data, scheme)

    def predict(tested: BoolArray) -> tuple[FloatArray, dict[Key, float | None]]:
        rows = np.flatnonzero(~tested)
        training = sample.take(rows)
        fit = fit_panel(training, method, scheme, Guide(shape, whole.left_out[rows]))
        return fit.risks(data.take(np.flatnonzero(tested))), fit.cut_offs(training)

    fixed = [(each.happened[each.known], data.clusters[each.known]) for each in sample.endpoints]
    found: dict[Key, list[OutOfFold]] = {}
    risks = np.empty((len(data), len(sample.endpoints)))
    for repeat, answers in groupby(each_fold(predict, repeats, scheme.workers, progress), itemgetter(0)):
        cut_offs = []
        for _, tested, (risk, chosen) in answers:
            risks[tested] = risk
            cut_offs.append(chosen)
        for endpoint, column, (outcome, clusters) in zip(sample.endpoints, risks.T, fixed, strict=True):
            risk, folds = column[endpoint.known], repeats[repeat][endpoint.known]
            for rule in _rules(endpoint):
                limits = np.array([each[endpoint.name, rule] or np.inf for each in cut_offs])
                held_out = OutOfFold(outcome, risk, risk >= limits[folds], clusters, folds)
                found.setdefault((endpoint.name, rule), []).append(held_out)
    return found
