"""Logistic regression with screening, cut points, interactions and backward elimination.

Protopapa and others, Br J Surg 2014;101:1774.
"""

from dataclasses import dataclass, replace

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.effects import AdditiveFit
from periop.development.methods.base import Fit, Method, Refit
from periop.development.methods.logistic.design import DesignMatrix, design_of, layout_of, pooling_of
from periop.development.methods.logistic.mixed import with_random_intercept
from periop.development.methods.logistic.options import LogisticOptions
from periop.development.methods.logistic.selection import VariableSelection, select, shrunk_uniformly
from periop.development.methods.logistic.thinning import thinned
from periop.development.methods.repeats import allowing_for_repeats, discounted, rows_per_independent_row
from periop.development.resampling.scheme import Scheme
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import refit_logistic
from periop.stats.regression.products import sparse_pairs
from periop.stats.regression.random_intercept import RandomInterceptFit


@dataclass(frozen=True, eq=False)
class RegressionFit(AdditiveFit):
    design: DesignMatrix
    selection: VariableSelection
    mixed: RandomInterceptFit | None = None


@dataclass(frozen=True)
class LogisticMethod(LogisticOptions, Method):
    __doc__ = LogisticOptions.__doc__
    name = "logistic"
    title = "Logistic model"
    default_validation = Scheme("bootstrap")

    def fit(self, data: Dataset, seed: int = 0) -> RegressionFit:
        design = design_of(self, data)
        repeats = self._repeats(data)
        selection = select(self, design.layout, design.matrix, discounted(design.counts, repeats))
        selection = selection.for_all_rows(repeats)
        if data.is_clustered:
            robust = allowing_for_repeats(selection.fit, design.matrix[:, selection.columns], data)
            selection = replace(selection, fit=robust)
        selection = shrunk_uniformly(self, selection, design.matrix, design.counts, repeats)
        mixed = None
        if self.random_intercept and data.units is not None and np.ptp(data.units):
            keeps_slopes = selection.firth or selection.shrinkage is not None
            found, mixed = with_random_intercept(
                selection.fit, design.matrix[:, selection.columns], data, keeps_slopes=keeps_slopes
            )
            selection = replace(selection, fit=found)
        means = design.counts.patients @ design.matrix / design.counts.patients.sum()
        return RegressionFit(
            design.layout, selection.coefficients(len(means)), means, design, selection, mixed
        )

    @property
    def _selects(self) -> bool:
        return self.screen is not None or self.eliminate is not None or self.penalty != "none"

    def _repeats(self, data: Dataset) -> float:
        """A ridge's strength, if it is given, is weighed against all the rows."""
        is_fixed = self.penalty == "ridge" and self.penalty_strength is not None
        return rows_per_independent_row(data) if self._selects and not is_fixed else 1.0

    def parameters(self, data: Dataset) -> int:
        return len(layout_of(self, data).labels) - 1

    def condensed(self, data: Dataset, fit: Fit) -> Dataset:
        if pooling_of(self, data) or self.random_intercept:
            return data
        if not isinstance(fit, RegressionFit) or fit.design.rows is not data.collapsed[0]:
            return data
        return thinned(data, fit.design.matrix, fit.design.matrix @ fit.coefficients)

    def refit(self, data: Dataset) -> Refit | None:
        if pooling_of(self, data) or self.random_intercept:
            return None
        layout, matrix, _, counts = design_of(self, data)
        whole = select(replace(self, screen=None, eliminate=None, by_level=False), layout, matrix, counts)
        kept = np.asfortranarray(matrix[:, whole.columns])
        selects, repeats = self._selects, self._repeats(data)
        pairs = None if selects else sparse_pairs(kept)

        def together(samples: BinomialCounts) -> FloatArray:
            fits = refit_logistic(kept, samples, whole.fit.coefficients, firth=whole.firth, pairs=pairs)
            return fits.coefficients @ kept.T

        def singly(events: FloatArray, patients: FloatArray) -> FloatArray:
            drawn = np.flatnonzero(patients)
            sample = BinomialCounts(events[drawn], patients[drawn])
            rows = matrix.T.take(drawn, axis=1).T
            selection = select(self, layout, rows, discounted(sample, repeats), whole).for_all_rows(repeats)
            selection = shrunk_uniformly(self, selection, rows, sample, repeats)
            # Column by column, so that patients who differ only in dropped variables tie exactly.
            parts = zip(selection.columns, selection.fit.coefficients, strict=True)
            return np.asarray(sum(matrix[:, column] * coefficient for column, coefficient in parts))

        if not selects:
            return Refit(together, len(whole.columns))
        return Refit(lambda samples: np.array(list(map(singly, *samples))), None)
