"""Logistic regression with screening, cut points, interactions and backward elimination.

Protopapa and others, Br J Surg 2014;101:1774.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, get_args

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.design.dataset import Category, Dataset, Number
from periop.development.design.effects import (
    AdditiveFit,
    BandedEffect,
    DesignLayout,
    Effect,
    Indicators,
    Interaction,
    LinearEffect,
    MainEffect,
    MissingIndicator,
    SplineEffect,
    centre_of,
)
from periop.development.design.preprocessing import LevelPooling, MeanImputation
from periop.development.methods.base import MOST_COLUMNS, Fit, Method, Refit, check_size
from periop.development.methods.logistic.mixed import with_random_intercept
from periop.development.methods.logistic.options import Splines, cuts_of, knots_of, pair_of
from periop.development.methods.logistic.shrinking import ridge_shape, shrunk_uniformly
from periop.development.methods.logistic.thinning import thinned
from periop.development.methods.repeats import allowing_for_repeats, discounted, rows_per_independent_row
from periop.development.resampling.scheme import Scheme
from periop.errors import InputError, did_you_mean, listed
from periop.messages import Setting
from periop.options import check_between, check_choice, several
from periop.stats.fitting.elimination import eliminate, score_p
from periop.stats.fitting.grouping import MIN_RECORDS
from periop.stats.fitting.optimism import BinomialCounts
from periop.stats.fitting.robust import refit_logistic
from periop.stats.regression import newton
from periop.stats.regression.logistic import LogisticFit, SeparationError, dependent_columns
from periop.stats.regression.penalties import Penalty, Shrinkage, fit_lasso, fit_ridge
from periop.stats.regression.products import cross_products, sparse_pairs
from periop.stats.regression.random_intercept import RandomInterceptFit
from periop.vocabulary.parsing import as_text, parse_levels


class DesignMatrix(NamedTuple):
    """The candidate columns for ``rows``, each of which stands for ``counts`` patients."""

    layout: DesignLayout
    matrix: FloatArray
    rows: Dataset
    counts: BinomialCounts


@dataclass(frozen=True, eq=False)
class VariableSelection:
    """The ``columns`` that were kept and their fit; and what went, with its p-value where it had one."""

    columns: IntArray
    fit: LogisticFit
    separation: SeparationError | None
    collinear: IntArray
    screened: dict[str, float]
    eliminated: dict[str, float]
    shrinkage: Shrinkage | None = None

    @property
    def firth(self) -> bool:
        return self.separation is not None

    def for_all_rows(self, repeats: float) -> Self:
        """The same coefficients, as if the counts had not been `discounted`."""
        fit, shrinkage = self.fit, self.shrinkage
        fit = replace(
            fit,
            covariance=fit.covariance / repeats,
            information=fit.information * repeats,
            deviance=fit.deviance * repeats,
        )
        if shrinkage and shrinkage.kind == "ridge":
            shrinkage = replace(shrinkage, strength=shrinkage.strength * repeats)
        return replace(self, fit=fit, shrinkage=shrinkage)

    def coefficients(self, size: int) -> FloatArray:
        coefficients = np.zeros(size)
        coefficients[self.columns] = self.fit.coefficients
        return coefficients


@dataclass(frozen=True, eq=False)
class RegressionFit(AdditiveFit):
    design: DesignMatrix
    selection: VariableSelection
    mixed: RandomInterceptFit | None = None


@dataclass(frozen=True)
class LogisticMethod(Method):
    """``screen`` and ``eliminate`` are p-values above which a variable goes; by default none does.

    ``by_level`` eliminates single levels, which join the reference, as ASA II did in SORT. A level with fewer
    rows than its variable has in ``pool`` joins the other rare ones. In codes, and in a category of more than
    ``most_levels`` levels, that is ``min_records`` unless ``pool`` says otherwise.

    ``splines`` names the numbers that get a restricted cubic spline, with five knots or as in ``{"age": 4}`` or
    ``{"age": [40, 60, 80]}``. ``penalty`` is ``uniform``, ``ridge`` or ``lasso``, and is tuned unless
    ``penalty_strength`` is given. ``random_intercept`` gives each ``unit`` an intercept of its own.
    """

    name = "logistic"
    title = "Logistic model"
    default_validation = Scheme("bootstrap")
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    splines: Splines = ()
    penalty: Penalty = "none"
    penalty_strength: float | None = None
    interactions: Sequence[tuple[str, str]] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    pool: Mapping[str, int] = field(default_factory=dict)
    screen: float | None = None
    eliminate: float | None = None
    by_level: bool = False
    most_levels: int = 50
    min_records: int = MIN_RECORDS
    random_intercept: bool = False

    def __post_init__(self) -> None:
        # As with every option, one value may stand for a list of one.
        object.__setattr__(self, "cuts", cuts_of(self.cuts))
        object.__setattr__(self, "splines", self._knots)
        object.__setattr__(self, "interactions", tuple(map(pair_of, several(self.interactions))))
        check_between("screen", self.screen, 0.0, 1.0)
        check_between("eliminate", self.eliminate, 0.0, 1.0)
        check_between("most_levels", self.most_levels, 2, MOST_COLUMNS)
        check_between("min_records", self.min_records, 1, 100_000)
        for least in self.pool.values():
            check_between("pool", least, 1, 100_000)
        if self.by_level and self.eliminate is None:
            raise InputError(
                "logistic.by_level_alone",
                "{option} changes how {other} works, so it needs that too.",
                option=Setting("by_level"),
                other=Setting("eliminate"),
                field="by_level",
            )
        self._check_penalty()

    def _check_penalty(self) -> None:
        check_choice("penalty", self.penalty, get_args(Penalty))
        check_between(
            "penalty_strength", self.penalty_strength, 1e-9, 1.0 if self.penalty == "uniform" else 1e9
        )
        if self.penalty_strength is not None and self.penalty == "none":
            raise InputError(
                "logistic.strength_alone",
                "{option} needs {other} too.",
                option=Setting("penalty_strength"),
                other=Setting("penalty"),
                field="penalty_strength",
            )

    @property
    def _knots(self) -> dict[str, list[float]]:
        return knots_of(self.splines)

    def fit(self, data: Dataset, seed: int = 0) -> RegressionFit:
        design = self.design(data)
        repeats = self._repeats(data)
        selection = self._select(design.layout, design.matrix, discounted(design.counts, repeats))
        selection = selection.for_all_rows(repeats)
        if data.is_clustered:
            robust = allowing_for_repeats(selection.fit, design.matrix[:, selection.columns], data)
            selection = replace(selection, fit=robust)
        selection = self._finished(selection, design.matrix, design.counts, repeats)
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
        return len(self._layout(data).labels) - 1

    def condensed(self, data: Dataset, fit: Fit) -> Dataset:
        if self._pooling(data) or self.random_intercept:
            return data
        if not isinstance(fit, RegressionFit) or fit.design.rows is not data.collapsed[0]:
            return data
        return thinned(data, fit.design.matrix, fit.design.matrix @ fit.coefficients)

    def refit(self, data: Dataset) -> Refit | None:
        if self._pooling(data) or self.random_intercept:
            return None
        layout, matrix, _, counts = self.design(data)
        whole = replace(self, screen=None, eliminate=None, by_level=False)._select(layout, matrix, counts)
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
            selection = self._select(layout, rows, discounted(sample, repeats), whole).for_all_rows(repeats)
            selection = self._finished(selection, rows, sample, repeats)
            # Column by column, so that patients who differ only in dropped variables tie exactly.
            parts = zip(selection.columns, selection.fit.coefficients, strict=True)
            return np.asarray(sum(matrix[:, column] * coefficient for column, coefficient in parts))

        if not selects:
            return Refit(together, len(whole.columns))
        return Refit(lambda samples: np.array(list(map(singly, *samples))), None)

    def design(self, data: Dataset) -> DesignMatrix:
        layout = self._layout(data)
        check_size(layout, [Setting("pool"), Setting("most_levels")])
        rows, counts = data.collapsed
        matrix = np.ones((len(layout.labels), len(rows)))
        for effect, span in zip(layout.effects, layout.spans, strict=True):
            matrix[span] = effect.columns(rows)
        return DesignMatrix(layout, matrix.T, rows, counts)

    def _pooling(self, data: Dataset) -> dict[str, int]:
        """The rows that a level needs to stand alone, for each category in which rare ones are pooled."""
        large = (
            name
            for name, each in data.predictors.items()
            if isinstance(each, Category) and (each.hierarchy or each.size > self.most_levels)
        )
        return {**dict.fromkeys(large, self.min_records), **self.pool}

    def _layout(self, data: Dataset) -> DesignLayout:
        self._check_names(data)
        effects: list[Effect] = []
        main: dict[str, MainEffect] = {}
        for name, predictor in data.predictors.items():
            if isinstance(predictor, Number):
                main[name] = number = self._shape(predictor)
                effects += [
                    number,
                    *([MissingIndicator(number.preprocessor)] if number.preprocessor.has_missing else []),
                ]
                continue
            levels = LevelPooling.learn(predictor, self._pooling(data).get(name, 0))
            # With no one in the pool, an unseen level has no value to take.
            is_flat = levels.grouping and not predictor.hierarchy
            if is_flat and len(levels.names) > len(predictor.question.levels):
                levels = LevelPooling.learn(predictor)
            main[name] = Indicators.learn(levels, data, self._reference(levels))
            effects.append(main[name])
        effects += [Interaction(main[first], main[second]) for first, second in self.interactions]
        return DesignLayout(effects)

    def _shape(self, predictor: Number) -> LinearEffect | BandedEffect | SplineEffect:
        if cuts := self.cuts.get(predictor.question.name):
            return BandedEffect.learn(predictor, cuts)
        if knots := self._knots.get(predictor.question.name):
            return SplineEffect.learn(predictor, knots)
        return LinearEffect(MeanImputation.learn(predictor), centre_of(predictor))

    def _reference(self, levels: LevelPooling) -> int:
        question = levels.question
        if (wanted := self.reference.get(question.name)) is None:
            return 0
        try:
            found = parse_levels(question, as_text(wanted)) or parse_levels(question, "missing")
        except InputError as error:
            raise InputError(
                "logistic.unknown_reference",
                '{option}: {column} "{value}" {cause}',
                option=Setting("reference"),
                column=question.name,
                value=wanted,
                cause=error.message,
                field="reference",
            ) from error
        return levels.group_of(question.level_names[found[0]]) if found else 0

    def _check_names(self, data: Dataset) -> None:
        numbers = [name for name, each in data.predictors.items() if isinstance(each, Number)]
        categories = [name for name in data.predictors if name not in numbers]
        paired = [name for pair in self.interactions for name in pair]
        for option, names, allowed, kind in (
            ("cuts", self.cuts, numbers, "numeric predictors"),
            ("splines", self._knots, numbers, "numeric predictors"),
            ("reference", self.reference, categories, "categorical predictors"),
            ("pool", self.pool, categories, "categorical predictors"),
            ("interactions", paired, list(data.predictors), "predictors"),
        ):
            for name in names:
                if name not in allowed:
                    raise InputError(
                        "logistic.wrong_kind",
                        '{option} names "{column}", but takes only {kind}: {allowed}.{hint}',
                        option=Setting(option),
                        column=name,
                        kind=kind,
                        allowed=listed(allowed) or "there are none",
                        hint=did_you_mean(name, allowed),
                        field=option,
                    )
        if both := [name for name in self.cuts if name in self._knots]:
            raise InputError(
                "logistic.cut_and_spline",
                '"{column}" can have {options}, but not both.',
                column=both[0],
                options=[Setting("cuts"), Setting("splines")],
                field="splines",
            )

    def _select(
        self,
        layout: DesignLayout,
        matrix: FloatArray,
        counts: BinomialCounts,
        whole: VariableSelection | None = None,
    ) -> VariableSelection:
        """A resample starts from the fit to the ``whole`` data, and need not be fitted to the last digit."""
        products = cross_products(matrix, counts.patients[None])[0]
        screened = self._screened(layout, products, counts.events @ matrix)
        gone = [column for name in screened for column in layout.variables[name]]
        candidates = np.delete(np.arange(len(products)), gone)
        collinear = candidates[list(dependent_columns(products[np.ix_(candidates, candidates)]))]
        columns = np.setdiff1d(candidates, collinear)
        tolerance = newton.ROUGH if whole else newton.TOLERANCE
        start = whole.coefficients(len(products)) if whole else None
        eliminated: dict[str, float] = {}
        is_penalised = self.penalty in ("ridge", "lasso")
        if self.eliminate is not None or not is_penalised or len(columns) == 1:
            names, terms, needs = self._terms(layout)
            found = eliminate(
                matrix if len(columns) == len(products) else matrix[:, columns],
                *counts,
                terms[columns],
                1.0 if self.eliminate is None else self.eliminate,
                needs,
                None if start is None else start[columns],
                tolerance,
            )
            columns, eliminated = columns[found.columns], {names[term]: p for term, p in found.dropped}
            if not is_penalised or len(columns) == 1:
                return VariableSelection(
                    columns, found.fit, found.separation, collinear, screened, eliminated
                )
        tuning = (self.penalty_strength, None if start is None else start[columns], tolerance)
        if self.penalty == "ridge":
            shape = ridge_shape(layout, matrix, counts.patients)[np.ix_(columns[1:], columns[1:])]
            fit, shrinkage = fit_ridge(matrix[:, columns], counts.events, counts.patients, shape, *tuning)
        else:
            fit, shrinkage = fit_lasso(matrix[:, columns], counts.events, counts.patients, *tuning)
        return VariableSelection(columns, fit, None, collinear, screened, eliminated, shrinkage)

    def _finished(
        self, selection: VariableSelection, matrix: FloatArray, counts: BinomialCounts, repeats: float
    ) -> VariableSelection:
        if self.penalty != "uniform":
            return selection
        candidates = matrix.shape[1] - 1 - len(selection.collinear)
        kept = matrix[:, selection.columns]
        fit, shrinkage = shrunk_uniformly(
            selection.fit, kept, counts, candidates, self.penalty_strength, repeats
        )
        return replace(selection, fit=fit, shrinkage=shrinkage)

    def _screened(self, layout: DesignLayout, products: FloatArray, totals: FloatArray) -> dict[str, float]:
        """The variables that fail on their own. Interactions and their parts are not screened."""
        if self.screen is None:
            return {}
        exempt = {name for pair in self.interactions for name in (*pair, ":".join(pair))}
        tests = {name: score_p(products, totals, columns) for name, columns in layout.variables.items()}
        return {name: p for name, p in tests.items() if p > self.screen and name not in exempt}

    def _terms(self, layout: DesignLayout) -> tuple[list[str], IntArray, list[tuple[int, int]]]:
        """What elimination may drop: the names, each column's place among them, and which needs which."""
        names = layout.labels if self.by_level else list(layout.variables)
        terms = np.full(len(layout.labels), -1)
        for variable, columns in enumerate(layout.variables.values()):
            terms[columns] = columns if self.by_level else variable
        for effect, span in zip(layout.effects, layout.spans, strict=True):
            if isinstance(effect, SplineEffect):
                terms[span] = terms[span.start]  # its columns mean nothing apart
        of = {name: set(terms[columns].tolist()) for name, columns in layout.variables.items()}
        needs = [
            (a, b)
            for pair in self.interactions
            for a in of[":".join(pair)]
            for b in of[pair[0]] | of[pair[1]]
        ]
        return names, terms, needs
