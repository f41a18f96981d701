"""The whole procedure, from patients to risks and cut-offs, and its repetition in each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.development.design.dataset import Dataset
from periop.development.methods.gam.axes import Places
from periop.development.methods.gam.method import GamMethod
from periop.development.methods.gam.tables import Gam
from periop.development.methods.panel.mortality import Hazard, accumulated, with_horizon
from periop.development.methods.panel.sample import Endpoint, Sample
from periop.development.resampling.cross_validation import each_fold, partitions, stratified_group_folds
from periop.development.resampling.scheme import Progress, Scheme
from periop.link import expit
from periop.parallel.blas import one_blas_thread
from periop.stats.fitting.forest import ForestShape, RandomForest, Survival, grow_forest, tune_forest
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.out_of_fold import OutOfFold
from periop.stats.performance.classification import Rule, best_cut_off

_INNER_FOLDS = 10

Key = tuple[str, Rule]
"""An outcome's name, and the rule that chose a cut-off for it."""


@dataclass(frozen=True)
class PanelMethod:
    """With ``forest``, death is predicted as in the paper. ``shape`` is the forest's, once that has been tuned."""

    gam: GamMethod = field(default_factory=GamMethod)
    forest: bool = False
    shape: ForestShape | None = None


@dataclass(frozen=True, eq=False)
class PanelFit:
    """``left_out`` has a column of log odds for each complication, from a GAM that did not see that patient, and
    ``unseen_deaths`` such a risk for each horizon. ``losses`` has the log loss of each shape of forest that was tried.
    """

    gams: Sequence[Gam]
    left_out: FloatArray
    inflated: dict[str, float]
    unseen_deaths: Sequence[FloatArray] = ()
    hazards: Sequence[Hazard] = ()
    forest: RandomForest | None = None
    losses: dict[ForestShape, float] = field(default_factory=dict)

    @property
    def every_gam(self) -> list[Gam]:
        return [*self.gams, *(hazard.direct for hazard in self.hazards)]

    @property
    def unseen_risks(self) -> FloatArray:
        """Every outcome's out-of-sample risk for the rows that were fitted."""
        return np.column_stack([expit(self.left_out), *self.unseen_deaths])

    def places(self, data: Dataset) -> dict[str, Places]:
        used = {name for gam in self.every_gam for name in gam.mains}
        return {name: self.gams[0].axes[name].places(data) for name in used}

    def risks(self, data: Dataset) -> FloatArray:
        """A column for each complication, and then for each horizon."""
        places = self.places(data)
        log_odds = np.column_stack([gam.log_odds(data, places) for gam in self.gams])
        deaths, before = [self.forest.risks(log_odds)] if self.forest else [], None
        for hazard in self.hazards:
            own = hazard.direct.log_odds(data, places) + with_horizon(log_odds, before) @ hazard.weights
            deaths.append(before := accumulated(before, own))
        return np.column_stack([expit(log_odds), *deaths])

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


@one_blas_thread()
def fit_panel(sample: Sample, method: PanelMethod, scheme: Scheme) -> PanelFit:
    data = sample.data
    design = method.gam.design(data, data, np.ones(len(data)))

    def fit_to(happened: BoolArray, known: BoolArray) -> tuple[Gam, FloatArray]:
        solution = method.gam.solve(design, BinomialCounts(happened.astype(float), known.astype(float)))
        # Left out alone, a patient with the event would get lower log odds than a twin without it. The model for
        # death would read the outcome from that, and expect every new patient to be spared it.
        random = np.random.default_rng(scheme.seed)
        folds = stratified_group_folds(happened, data.clusters, _INNER_FOLDS, random)
        return solution.gam, solution.mixed.left_out(folds)

    gams, log_odds = zip(*(fit_to(each.happened, each.known) for each in sample.complications), strict=True)
    fit = PanelFit(gams, np.column_stack(log_odds), design.inflated)
    if not sample.deaths:
        return fit
    survival = Survival.of(
        np.column_stack([each.happened for each in sample.deaths]),
        np.column_stack([each.known for each in sample.deaths]),
    )
    if method.forest:
        losses: dict[ForestShape, float] = {}
        if method.shape:
            forest = grow_forest(fit.left_out, survival, data.clusters, method.shape, scheme.seed)
        else:
            forest, losses = tune_forest(fit.left_out, survival, data.clusters, scheme.seed, scheme.workers)
        return replace(fit, unseen_deaths=[*forest.out_of_bag.T], forest=forest, losses=losses)
    hazards, deaths, before = [], [], None
    for died, at_risk in zip(survival.died.T, survival.at_risk.T, strict=True):
        hazard, own = Hazard.stacked(
            *fit_to(died, at_risk), with_horizon(fit.left_out, before), died, at_risk
        )
        hazards.append(hazard)
        deaths.append(before := accumulated(before, own))
    return replace(fit, unseen_deaths=deaths, hazards=hazards)


def cross_validate(
    sample: Sample, method: PanelMethod, whole: PanelFit, scheme: Scheme, progress: Progress | None = None
) -> dict[Key, list[OutOfFold]]:
    """For each outcome and rule, every repeat's risks for the rows whose outcome is known."""
    data, tuned = sample.data, replace(method, shape=whole.forest.shape if whole.forest else None)
    repeats = partitions(data, scheme)

    def predict(tested: BoolArray) -> tuple[FloatArray, dict[Key, float | None]]:
        training = sample.take(np.flatnonzero(~tested))
        fit = fit_panel(training, tuned, scheme)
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
