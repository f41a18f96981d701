"""`recalibrate` with imputation: one update from all the data sets, and its performance pooled over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from periop.cohort.imputation.imputer import Imputer, auxiliary_columns
from periop.cohort.imputation.plan import ImputationPlan
from periop.cohort.imputation.predictions import IncompletePredictions
from periop.cohort.imputation.stacked import StackedCohorts
from periop.cohort.imputation.summary import Imputation
from periop.cohort.load import Cohort
from periop.development.design.candidates import Candidates
from periop.development.design.dataset import Dataset, Predictor
from periop.development.imputation.predictors import column_of, completed
from periop.development.imputation.stacking import fit_to_all
from periop.development.methods.base import Fit, Method
from periop.development.methods.update.method import UpdateFit, UpdateMethod
from periop.development.resampling.columns import ResamplingColumns
from periop.development.resampling.scheme import Scheme
from periop.models.model import Model
from periop.stats.imputation.pooling import ImputationPooling
from periop.stats.imputation.rubin import rubins_rules
from periop.stats.performance.record import MEASURES

_FEWEST_RESAMPLES = 10


@dataclass(frozen=True, eq=False)
class CompletedCohorts:
    """The patients once for each data set, with its imputed additions. Without imputation, just once."""

    cohorts: Sequence[Cohort]
    additions: Sequence[Mapping[str, Predictor]] = field(default=({},))
    summary: Imputation | None = None

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        outcome: str,
        plan: ImputationPlan,
        added: Candidates,
        scheme: Scheme,
        structure: ResamplingColumns,
        *,
        inputs_added: Sequence[str],
        assume_normal: bool,
    ) -> Self:
        """``added`` are the new columns, and ``inputs_added`` the model's own inputs that enter again."""
        cohort = structure.with_dates(cohort) if plan else cohort
        if plan.stacked_by:
            cohorts = [
                each.with_every_prediction() for each in StackedCohorts.of(cohort, plan.stacked_by).completed
            ]
            return cls(
                cohorts, [{}] * len(cohorts), Imputation(datasets=len(cohorts), stacked_by=plan.stacked_by)
            )
        if not plan.datasets:
            return cls([structure.with_dates(cohort.with_every_prediction())])
        options: dict[str, Any] = {"assume_normal": assume_normal, "exactly": inputs_added}
        cohort, read, _ = added.read(IncompletePredictions(cohort, **options).cohort)
        incomplete = IncompletePredictions(cohort, **options)
        columns = [column_of(cohort, each) for each in read]
        imputer = Imputer(
            cohort, [*incomplete.columns, *columns], auxiliary_columns(cohort, outcome, plan), plan.iterations
        )
        drawn = imputer.datasets(plan.datasets, scheme.seed, scheme.workers)
        own = len(incomplete.columns)
        return cls(
            [incomplete.completed(each.values[:own], with_answers=True) for each in drawn],
            [
                {one.question.name: one for one in completed(read, columns, each.values[own:])}
                for each in drawn
            ],
            Imputation.of(imputer, drawn, cohort.outcome[cohort.included]),
        )

    def share_of(self, scheme: Scheme, number: int) -> Scheme:
        """The bootstrap's samples are divided among the data sets."""
        if self.summary is None:
            return scheme
        resamples = max(-(-scheme.resamples // len(self.cohorts)), _FEWEST_RESAMPLES)
        return replace(scheme, resamples=resamples, seed=(scheme.seed + number) % 2**63)

    def summarised(self, finished: Sequence[dict[str, Any]]) -> Imputation | None:
        """``finished`` has the fields of each data set's result."""
        return self.summary and self.summary.with_costs(
            {
                ("Before", measure): [getattr(each["before"], measure) for each in finished]
                for measure in MEASURES
            }
        )

    def asking_for_additions(self, model: Model) -> Model:
        """An added answer that was imputed gives a range when it is missing, as the model's other inputs do."""
        imputed = set(self.additions[0]) & set(self.summary.inputs if self.summary else ())
        fills = {name: fill for name, fill in model.fills.items() if name not in imputed}
        return model.model_copy(update={"fills": fills})


def pooled_update(
    method: Method, datasets: Sequence[Dataset], seed: int, level: float
) -> tuple[Fit, list[Fit]]:
    """The fit to them all, and that kind of update fitted to each. Any closed test is made once, on the stack."""
    if len(datasets) == 1:
        return method.fit(datasets[0], seed), []
    whole = fit_to_all(method, datasets, seed, level).fit
    if not isinstance(whole, UpdateFit):
        return whole, [method.fit(each, seed) for each in datasets]
    if whole.chosen.fit is None:
        return whole, []
    assert isinstance(method, UpdateMethod)
    fits = [replace(method, kind=whole.chosen.kind).fit(each) for each in datasets]
    found = rubins_rules([each.changes for each in fits], [each.errors for each in fits])
    return replace(whole, changes=found.estimate, errors=found.standard_error), list(fits)


def pooled_fields(each: Sequence[dict[str, Any]], scheme: Scheme, pool: ImputationPooling) -> dict[str, Any]:
    """The fields of a result, from those of each data set."""
    first = each[0]
    if len(each) == 1:
        return first
    found = pool(each)
    if scheme.kind == "bootstrap":
        scheme = replace(scheme, resamples=len(each) * first["validation"].scheme.resamples)
    made = first["model"].provenance
    areas = {f"{stage}_auroc": found[stage].auroc.estimate for stage in ("apparent", "corrected")}
    return found | {
        "validation": replace(
            first["validation"], scheme=scheme, fits=sum(one["validation"].fits for one in each)
        ),
        "model": first["model"].model_copy(
            update={"provenance": made.model_copy(update={"details": made.details | areas})}
        ),
        # Stacked data sets have no rows in common to average over.
        **{
            name: first[name]
            for name in ("risk", "held_out")
            if found[name] is not None and np.isnan(found[name]).all()
        },
    }
