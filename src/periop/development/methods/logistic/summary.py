"""A logistic fit in tables and sentences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.effects import (
    Effect,
    Interaction,
    LinearEffect,
    MissingIndicator,
    SplineEffect,
)
from periop.development.methods.logistic.design import DesignMatrix
from periop.development.methods.logistic.equation import equation
from periop.development.methods.logistic.joint_tests import JointTest, joint_tests
from periop.development.methods.logistic.method import RegressionFit
from periop.development.methods.logistic.points import PointsScore, points_score
from periop.development.methods.logistic.profiles import EffectProfile, effect_profiles
from periop.development.methods.repeats import allowing_for_repeats
from periop.development.results import Coefficient, Development
from periop.development.run import FittingRun, MethodSummary
from periop.errors import counted, listed
from periop.messages import Message
from periop.results import NOT_IN_JSON
from periop.stats.estimate import Estimate
from periop.stats.fitting.elimination import score_p, wald_p
from periop.stats.fitting.robust import fit_or_firth, independent_columns
from periop.stats.regression import newton
from periop.stats.regression.logistic import FitError
from periop.stats.regression.penalties import Shrinkage
from periop.stats.regression.products import cross_products


@dataclass(frozen=True)
class UnivariableRow:
    """A level, or a number's unit of change. The reference level has no odds ratio."""

    label: str
    n: int | None
    events: int | None
    odds_ratio: Estimate | None


@dataclass(frozen=True)
class Univariable:
    """One predictor on its own. ``p`` is from the score test, which for levels is Pearson's chi-squared."""

    name: str
    p: float
    rows: Sequence[UnivariableRow]


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticDevelopment(Development):
    """``tests`` has each predictor's joint test, and ``points`` the model as a score of whole points."""

    univariable: Sequence[Univariable]
    knots: Mapping[str, Sequence[float]]
    tests: Mapping[str, JointTest]
    shrinkage: Shrinkage | None
    equation: str
    points: PointsScore | None
    profiles: Sequence[EffectProfile] = field(metadata=NOT_IN_JSON, repr=False)


def summarise(fit: RegressionFit, run: FittingRun) -> MethodSummary:
    def result(**shared: Any) -> LogisticDevelopment:
        return LogisticDevelopment(
            **shared,
            coefficients=coefficients(fit, run.level),
            firth=fit.selection.firth,
            univariable=univariable(fit.design, run.data, run.level),
            eliminated=fit.selection.eliminated,
            knots={each.name: each.knots.tolist() for each, _ in fit.used if isinstance(each, SplineEffect)},
            tests=joint_tests(fit),
            shrinkage=fit.selection.shrinkage,
            equation=equation(fit),
            points=points_score(fit, run, shared["model"]),
            profiles=effect_profiles(fit, run.data),
        )

    return MethodSummary(result, left_out(fit), list(remarks(fit)))


def coefficients(fit: RegressionFit, level: float) -> dict[str, Coefficient]:
    """Those that a penalty set to zero are left out."""
    found, is_shrunk = fit.selection.fit, fit.selection.shrinkage is not None
    rows = zip(fit.selection.columns, found.coefficients, found.standard_errors, strict=True)
    return {
        fit.layout.labels[column]: Coefficient.of(value, error, level) if error >= 0 else _bare(float(value))
        for column, value, error in rows
        if value or not column or not is_shrunk
    }


def _bare(value: float) -> Coefficient:
    ratio = Estimate.without_interval(np.exp(min(value, 700)), "the lasso has no standard errors")
    return Coefficient(value, note=ratio.note, odds_ratio=ratio)


def left_out(fit: RegressionFit) -> dict[str, str]:
    """Why each variable that has no coefficient has none."""
    selection, reasons = fit.selection, {}
    for name, columns in fit.layout.variables.items():
        if name in selection.screened:
            reasons[name] = f"screened out (p = {selection.screened[name]:.3f})"
        elif np.isin(columns, selection.collinear).all():
            reasons[name] = "adds nothing to the other predictors"
        elif not np.isin(columns, selection.columns).any():
            p = selection.eliminated.get(name)
            reasons[name] = "eliminated" if p is None else f"eliminated (p = {p:.3f})"
        elif selection.shrinkage and not fit.coefficients[columns].any():
            reasons[name] = "shrunk to nothing"
    return reasons


def remarks(fit: RegressionFit) -> Iterator[Message]:
    for effect, _ in fit.used:
        if centre := getattr(effect, "centre", 0):
            yield Message(
                "logistic.centred",
                '"{column}" varies little beside its size, so it is measured from {centre:,.15g}. The intercept is '
                "for that value.",
                column=effect.name,
                centre=centre,
            )
    if len(fit.selection.collinear):
        yield Message(
            "logistic.collinear", "Left out as collinear: {columns}.", columns=listed(_collinear(fit), 10)
        )
    if fit.selection.firth:
        yield Message(
            "logistic.separation",
            "Separation: {where}. The ordinary estimate would be infinite, so the model was fitted with "
            "Firth's correction, and its intercept refitted so that it expects as many events as there were.",
            where=_separating(fit),
        )


def _collinear(fit: RegressionFit) -> Iterator[str]:
    """Each dropped column, with the columns that determine it."""
    matrix, labels, dropped = fit.design.matrix, fit.layout.labels, fit.selection.collinear
    products = cross_products(matrix, fit.design.counts.patients[None])[0]
    sizes = np.sqrt(np.diag(products))
    screened = [column for name in fit.selection.screened for column in fit.layout.variables[name]]
    others = np.delete(np.arange(len(labels)), [*dropped, *screened])
    for column in dropped:
        weights = newton.solve(products[np.ix_(others, others)], products[others, column])
        partners = [
            labels[other] for other in others[np.abs(weights) * sizes[others] > 1e-4 * sizes[column]] if other
        ]
        yield f"{labels[column]} ({f'determined by {listed(partners, 5)}' if partners else 'it does not vary'})"


def _separating(fit: RegressionFit) -> str:
    """The levels in which everyone had the same outcome, or failing that the columns at fault."""
    if levels := dict.fromkeys(_one_sided_levels(fit)):
        return listed(levels, 10)
    assert fit.selection.separation
    names = [fit.layout.labels[fit.selection.columns[i]] for i in fit.selection.separation.columns if i]
    return f"{listed(names, 10)} can predict the outcome perfectly for some patients"


def _one_sided_levels(fit: RegressionFit) -> Iterator[str]:
    for effect, _ in fit.used:
        for label, patients, events in _cell_counts(effect, fit.design):
            if events in (0, patients):
                outcome = "all with the event" if events else "no events"
                yield f"{effect.name}={label} ({counted(patients, 'patient')}, {outcome})"


def _cell_counts(effect: Effect, design: DesignMatrix) -> list[tuple[str, int, int]]:
    """The patients and events at each level that has any patients."""
    if (cells := effect.cells(design.rows)) is None:
        return []
    names, codes = cells
    events, patients = (
        np.bincount(codes, weights, len(names)).astype(int).tolist() for weights in design.counts
    )
    return [row for row in zip(names, patients, events, strict=True) if row[1]]


def univariable(design: DesignMatrix, data: Dataset, level: float) -> list[Univariable]:
    """Each predictor on its own, with odds ratios from a model of that predictor alone."""
    layout, matrix, _, counts = design
    products = cross_products(matrix, counts.patients[None])[0]
    totals = counts.events @ matrix
    table = []
    for name, columns in layout.variables.items():
        effects = [effect for effect in layout.effects if effect.name == name]
        if isinstance(effects[0], Interaction):
            continue
        labels = [layout.labels[column] for column in columns]
        found, robust_p = _odds_ratios(matrix[:, np.append(0, columns)], design, data, level)
        ratios = dict(zip(labels, found, strict=True))
        rows = {row.label: row for effect in effects for row in _rows(effect, design, ratios)}
        table.append(
            Univariable(name, max(score_p(products, totals, columns), robust_p), list(rows.values()))
        )
    return table


def _odds_ratios(
    matrix: FloatArray, design: DesignMatrix, data: Dataset, level: float
) -> tuple[list[Estimate], float]:
    """One for each column after the first. The p-value allows for patients' repeated rows, and is 0 if none."""
    ratios = [Estimate.not_estimable("it does not vary")] * matrix.shape[1]
    kept = independent_columns(matrix, design.counts.patients)
    try:
        fit, firth = fit_or_firth(matrix[:, kept], *design.counts)
    except FitError as error:
        return [Estimate.not_estimable(error.reason)] * (matrix.shape[1] - 1), 0.0
    p = 0.0
    if data.is_clustered:
        fit = allowing_for_repeats(fit, matrix[:, kept], data)
        p = wald_p(fit, np.arange(1, len(kept)))
    for column, value, error_ in zip(kept, fit.coefficients, fit.standard_errors, strict=True):
        ratio = Coefficient.of(value, error_, level).odds_ratio
        assert ratio is not None
        ratios[column] = replace(ratio, note="with Firth's correction" if firth else None)
    return ratios[1:], p


def _rows(effect: Effect, design: DesignMatrix, ratios: dict[str, Estimate]) -> list[UnivariableRow]:
    if isinstance(effect, SplineEffect):
        return [
            UnivariableRow("as a spline", None, None, Estimate(None, note="a curve has no single odds ratio"))
        ]
    if isinstance(effect, LinearEffect):
        return [UnivariableRow("per unit", None, None, ratios[effect.name])]
    rows = [
        UnivariableRow(label, patients, events, ratios.get(effect.label_of(label)))
        for label, patients, events in _cell_counts(effect, design)
    ]
    return rows[1:] if isinstance(effect, MissingIndicator) else rows
