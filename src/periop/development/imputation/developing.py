"""`develop` with imputation: the model, and the procedure that its validation repeats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.cohort.imputation.columns import ImputationColumn
from periop.cohort.imputation.imputer import Imputer, auxiliary_columns, content_ranks
from periop.cohort.imputation.plan import ImputationPlan
from periop.cohort.imputation.summary import Imputation
from periop.development.design.dataset import Dataset, Predictor
from periop.development.imputation.elsewhere import GivenDraws
from periop.development.imputation.predictors import column_of
from periop.development.imputation.rule import FitWithRule, with_values
from periop.development.imputation.stacking import PooledFit, fit_to_all
from periop.development.methods.base import Fit, Method
from periop.development.methods.logistic.design import DesignMatrix
from periop.development.methods.logistic.method import RegressionFit
from periop.development.methods.logistic.summary import LogisticDevelopment
from periop.development.resampling.scheme import Scheme
from periop.development.results import Fitted
from periop.development.run import FittingRun
from periop.stats.imputation.variables import order_by_contents

_RESAMPLES = 50, 200
_EVENTS_RESAMPLED = 20_000
_Result = TypeVar("_Result", bound=Fitted)


def with_fewer_resamples(scheme: Scheme, data: Dataset) -> Scheme:
    """Each is imputed afresh, which is slow. With more events, fewer give the optimism just as closely."""
    events = min(data.people[1], data.people[0] - data.people[1])
    return replace(scheme, resamples=int(np.clip(_EVENTS_RESAMPLED // max(events, 1), *_RESAMPLES)))


@dataclass(frozen=True, eq=False)
class ImputingMethod(Method):
    """Impute once, from the training rows alone, and fit. No held-out outcome reaches a held-out answer."""

    method: Method
    columns: Sequence[ImputationColumn]
    draw: Callable[[IntArray, int], Sequence[FloatArray]]

    def parameters(self, data: Dataset) -> int | None:
        return self.method.parameters(data)

    def fit(self, data: Dataset, seed: int = 0) -> FitWithRule:
        whole = with_values(data, self.columns, self.draw(data.rows, seed))
        fit = self.method.fit(whole.holding(list(whole.predictors.values())), seed)
        return FitWithRule.learn(fit, self.columns, [whole])


@dataclass(frozen=True, eq=False)
class ImputedDevelopment:
    """``data`` has its missing answers filled as the saved model's ``rule`` fills them."""

    data: Dataset
    pooled: PooledFit
    rule: FitWithRule
    procedure: ImputingMethod
    summary: Imputation

    @classmethod
    def of(
        cls,
        run: FittingRun,
        outcome: str,
        read: Sequence[Predictor],
        plan: ImputationPlan,
        given: GivenDraws | None,
        units: Sequence[str],
    ) -> Self:
        """``read`` are the predictors in the table's order. ``given`` has any draws that were made elsewhere."""
        cohort, scheme = run.cohort, run.scheme
        if given:
            procedure, drawn = ImputingMethod(run.method, given.columns, given.draw), given.values
            ranks = content_ranks(cohort, [each.variable for each in given.columns])
            summary = Imputation(datasets=len(drawn), stacked_by=plan.stacked_by)
        else:
            assert plan.datasets
            helping = auxiliary_columns(cohort, outcome, plan, groups=units)
            imputer = Imputer(cohort, [column_of(cohort, each) for each in read], helping, plan.iterations)
            found = imputer.datasets(plan.datasets, scheme.seed, scheme.workers)
            procedure, ranks = ImputingMethod(run.method, imputer.columns, imputer.draw_once), imputer.ranks
            drawn = [each.values for each in found]
            summary = Imputation.of(imputer, found, cohort.outcome[cohort.included])
        columns = procedure.columns
        data = _by_answers(run.data, columns, ranks)
        datasets = [with_values(data, columns, [each[data.rows] for each in values]) for values in drawn]
        pooled = fit_to_all(procedure.method, datasets, scheme.seed, run.level)
        rule = FitWithRule.learn(pooled.fit, columns, datasets)
        summary = summary.with_costs(pooled.estimates)
        return cls(rule.filled(data), pooled, rule, procedure, summary)

    @property
    def fit(self) -> Fit:
        """A regression's design is that of ``data``, which its summary describes."""
        fit = self.pooled.fit
        if not isinstance(fit, RegressionFit):
            return fit
        rows, counts = self.data.collapsed
        return replace(fit, design=DesignMatrix(fit.layout, fit.layout.matrix(rows), rows, counts))

    def labelled(self, result: _Result) -> _Result:
        fields: dict[str, Any] = {
            **self.pooled.findings,
            "imputation": self.summary,
            "warnings": (*result.warnings, *self.pooled.remarks, *self.summary.cautions()),
        }
        if isinstance(result, LogisticDevelopment):
            fields["equation"] = "\n".join([result.equation, *self.rule.in_words()])
        return replace(result, **fields)


def _by_answers(data: Dataset, columns: Sequence[ImputationColumn], ranks: IntArray) -> Dataset:
    """Ordered by all that imputation sees, and with a pattern for each set of answers, ranges included."""
    variables = [each.variable.take(data.rows) for each in columns]
    order = order_by_contents(variables, ranks[data.rows])
    keys = np.array([key[order] for variable in variables for key in variable.keys])
    patterns = np.cumulative_sum((keys[:, 1:] != keys[:, :-1]).any(axis=0), include_initial=True)
    data = data.take(order)
    _, first, clusters = np.unique(data.clusters, return_index=True, return_inverse=True)
    return replace(data, patterns=patterns, clusters=np.argsort(np.argsort(first))[clusters])
