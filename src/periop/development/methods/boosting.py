"""What a black box reaches on the same folds, so that users can see what a readable model costs."""

from dataclasses import dataclass, replace

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.development.design.dataset import Dataset, Number
from periop.development.resampling.cross_validation import each_fold, held_out_risks, partitions
from periop.development.results import BoostingComparison, HeldOutPerformance
from periop.development.run import FittingRun
from periop.stats.estimate import Difference
from periop.stats.performance.clustering import widened_for_clusters
from periop.stats.performance.record import Performance
from periop.stats.regression.logistic import FitError

_MOST_LEVELS = 250  # scikit-learn's limit is 255
_FEWEST_EVENTS = 10
_NEAR_CERTAIN = 1e-9


def compare_with_boosting(run: FittingRun, held_out: FloatArray | None) -> BoostingComparison:
    """``held_out`` is the method's risk for each row of the table. A validation that gave none is replaced by folds."""
    data, scheme = run.data, replace(run.scheme, repeats=1)
    if held_out is None:
        scheme = replace(scheme, kind="cv")
    folds = partitions(data, scheme)
    theirs = np.full(len(data), np.nan)
    try:
        if held_out is None:
            ours = held_out_risks(run.method, data, folds, scheme)[0]
        else:
            ours = held_out[run.cohort.included][data.rows]
        for _, tested, risk in each_fold(_Boosting(data, scheme.seed), folds, scheme.workers):
            theirs[tested] = risk
    except FitError as failure:
        return BoostingComparison(scheme, None, None, Difference.not_estimable(failure.reason))
    tested = ~np.isnan(theirs)
    outcome, clusters = data.outcome[tested], np.unique(data.clusters[tested], return_inverse=True)[1]
    measured, losses = [], []
    for risk in (ours[tested], theirs[tested]):
        losses.append(-np.log(np.where(outcome, risk, 1 - risk).clip(_NEAR_CERTAIN)))
        found = Performance.of(outcome, risk, run.level)
        if data.is_clustered:
            found = widened_for_clusters(found, outcome, risk, clusters)
        measured.append(HeldOutPerformance(found, float(losses[-1].mean())))
    gap = losses[0] - losses[1]
    error = np.sqrt((np.bincount(clusters, gap - gap.mean()) ** 2).sum()) / len(gap)
    return BoostingComparison(
        scheme, measured[0], measured[1], Difference.z_test(float(gap.mean()), float(error), run.level)
    )


@dataclass(frozen=True, eq=False)
class _Boosting:
    data: Dataset
    seed: int

    def __call__(self, tested: BoolArray) -> FloatArray:
        """The risks of these rows, by trees grown on the others until a part of those stops improving."""
        from sklearn.ensemble import HistGradientBoostingClassifier
        from threadpoolctl import threadpool_limits

        outcome = self.data.outcome[~tested]
        if (events := min(outcome.sum(), (~outcome).sum())) < _FEWEST_EVENTS:
            raise FitError(f"boosting needs {_FEWEST_EVENTS} events in each training set")
        features, is_category = self._features(~tested)
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05,
            max_iter=2000,
            max_leaf_nodes=int(np.clip(np.sqrt(events) / 4, 4, 31)),
            l2_regularization=5,
            max_features=0.5,
            categorical_features=is_category,
            early_stopping=True,
            validation_fraction=0.15,
            n_iter_no_change=30,
            random_state=self.seed % 2**32,
        )
        with threadpool_limits(1, "openmp"):
            return np.asarray(trees.fit(features[~tested], outcome).predict_proba(features[tested])[:, 1])

    def _features(self, training: BoolArray) -> tuple[FloatArray, BoolArray]:
        """Beyond the commonest levels, the rest are one."""
        columns, predictors = [], self.data.predictors.values()
        for predictor in predictors:
            if isinstance(predictor, Number):
                # scikit-learn cannot bin a column that was never measured.
                measured = ~predictor.missing[training]
                columns.append(predictor.values if measured.mean() > 0.01 else np.zeros(len(training)))
            else:
                records = np.bincount(predictor.values[training], minlength=len(predictor.question.levels))
                ranks = np.argsort(np.argsort(-records, kind="stable")).clip(max=_MOST_LEVELS)
                columns.append(ranks[predictor.values].astype(np.float64))
        return np.column_stack(columns), np.array([not isinstance(each, Number) for each in predictors])
