"""Out-of-fold risks, turned into what is reported of each outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from periop.arrays import FloatArray
from periop.development.methods.panel.importance import Feature
from periop.development.methods.panel.method import Key, PanelFit
from periop.development.methods.panel.sample import Endpoint
from periop.development.resampling.scheme import Scheme
from periop.ehr.panel.results import (
    CrossValidated,
    Example,
    LevelPerformance,
    PanelOutcome,
    PerformanceAtCutOff,
)
from periop.ehr.panel.study import Study
from periop.errors import InputError
from periop.messages import Setting
from periop.stats.estimate import Estimate
from periop.stats.fitting.out_of_fold import FEWEST_FOLDS, OutOfFold, bootstrap_patients, over_folds
from periop.stats.performance.calibration_summary import smooth_curve
from periop.stats.performance.classification import Rule, choose_cut_off
from periop.stats.performance.curves import risk_profile
from periop.stats.performance.groups import hosmer_lemeshow
from periop.stats.performance.subgroups import SubgroupPerformance
from periop.stats.proportions import proportion
from periop.tables.columns.categories import Categories

MOST_SUBGROUPS = 30
FEWEST_IN_SUBGROUP = 10


def read_subgroups(study: Study) -> dict[str, Categories]:
    """Each ``by`` column for the sample's rows, with missing as a level."""
    found = {}
    for name in study.request.by:
        column = study.cohort.data.categories(name)
        present, codes = np.unique(column.codes[study.rows] % (len(column.labels) + 1), return_inverse=True)
        if len(present) > MOST_SUBGROUPS:
            raise InputError(
                "panel.many_subgroups",
                '{option} "{column}" has {count:,} values, and may have {most}.',
                "Group them first.",
                option=Setting("by"),
                column=name,
                count=len(present),
                most=MOST_SUBGROUPS,
                field="by",
            )
        if len(present) > 1:
            found[name] = Categories(codes, tuple((*column.labels, "missing")[code] for code in present))
    return found


@dataclass(frozen=True, eq=False)
class Appraisal:
    study: Study
    fit: PanelFit
    cut_offs: Mapping[Key, float | None]
    subgroups: Mapping[str, Categories]
    scheme: Scheme
    level: float

    def outcomes(
        self, predictions: Mapping[Key, Sequence[OutOfFold]], features: Sequence[Sequence[Feature]]
    ) -> Iterator[tuple[str, PanelOutcome]]:
        found = bootstrap_patients([*predictions.values()], self.level, self.scheme.seed, self.scheme.workers)
        measured = {key: PerformanceAtCutOff(**each) for key, each in zip(predictions, found, strict=True)}
        for endpoint, risk, leading in zip(
            self.study.sample.endpoints, self.fit.unseen_risks.T, features, strict=True
        ):
            n, events = int(endpoint.known.sum()), int(endpoint.happened.sum())
            repeats = predictions.get((endpoint.name, "youden"))
            outcome = PanelOutcome(
                endpoint.label,
                endpoint.mortality,
                endpoint.horizon_days,
                n,
                events,
                proportion(events, n, self.level),
                self._cut_off(endpoint, risk, "youden"),
                self._cut_off(endpoint, risk, "accuracy") if endpoint.mortality else None,
                leading,
                self._validated(endpoint, repeats, measured) if repeats else None,
            )
            yield endpoint.name, outcome

    def examples(self) -> Iterator[Example]:
        sample, risks = self.study.sample, self.fit.unseen_risks
        position = len(sample.complications) if sample.deaths else 0
        is_high = risks[:, position] >= (self.cut_offs[sample.endpoints[position].name, "youden"] or np.inf)
        for high in (False, True):
            if len(group := risks[is_high == high]) >= FEWEST_IN_SUBGROUP:
                names = (each.name for each in sample.endpoints)
                yield Example(high, dict(zip(names, np.median(group, axis=0).tolist(), strict=True)))

    def _cut_off(self, endpoint: Endpoint, risk: FloatArray, rule: Rule) -> Estimate:
        known, midway = endpoint.known, self.cut_offs[endpoint.name, rule]
        chosen = choose_cut_off(
            endpoint.happened[known], risk[known], rule, level=self.level, seed=self.scheme.seed
        )
        if midway is None:
            return chosen.cut_off
        return replace(
            chosen.cut_off, estimate=midway, low=chosen.cut_off.low and min(chosen.cut_off.low, midway)
        )

    def _validated(
        self, endpoint: Endpoint, repeats: Sequence[OutOfFold], measured: Mapping[Key, PerformanceAtCutOff]
    ) -> CrossValidated:
        outcome, risk = repeats[0].outcome, repeats[0].risk
        has_enough_folds = self.scheme.folds * len(repeats) >= FEWEST_FOLDS
        held_out = np.full(len(self.study.cohort.included), np.nan)
        held_out[self.study.rows[endpoint.known]] = risk
        return CrossValidated(
            measured[endpoint.name, "youden"],
            measured.get((endpoint.name, "accuracy")),
            PerformanceAtCutOff(**over_folds(repeats, self.level)) if has_enough_folds else None,
            hosmer_lemeshow(outcome, risk, level=self.level),
            smooth_curve(outcome, risk, self.level, "spline"),
            risk_profile(outcome, risk),
            {name: [*self._within(by, endpoint, repeats[0])] for name, by in self.subgroups.items()},
            held_out,
        )

    def _within(self, by: Categories, endpoint: Endpoint, repeat: OutOfFold) -> Iterator[LevelPerformance]:
        codes = by.codes[endpoint.known]
        for code, label in enumerate(by.labels):
            outcome, risk = repeat.outcome[codes == code], repeat.risk[codes == code]
            if min(events := int(outcome.sum()), len(outcome) - events) < FEWEST_IN_SUBGROUP:
                few = Estimate.not_estimable(f"fewer than {FEWEST_IN_SUBGROUP} had the outcome, or did not")
                yield LevelPerformance(few, None, few, few, level=label)
            else:
                yield LevelPerformance(**vars(SubgroupPerformance.of(outcome, risk, self.level)), level=label)
