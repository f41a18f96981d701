"""A logistic model's candidate columns: the shape of each number, the reference levels and the interactions."""

from typing import NamedTuple

from periop.arrays import FloatArray
from periop.development.design.dataset import Category, Dataset, Number
from periop.development.design.effects import (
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
from periop.development.methods.base import check_size
from periop.development.methods.logistic.options import MOST_COLUMNS, LogisticOptions
from periop.errors import InputError, did_you_mean, listed
from periop.messages import Setting
from periop.stats.fitting.optimism import BinomialCounts
from periop.vocabulary.parsing import as_text, parse_levels


class DesignMatrix(NamedTuple):
    """The candidate columns for ``rows``, each of which stands for ``counts`` patients."""

    layout: DesignLayout
    matrix: FloatArray
    rows: Dataset
    counts: BinomialCounts


def design_of(options: LogisticOptions, data: Dataset) -> DesignMatrix:
    layout = layout_of(options, data)
    check_size(len(layout.labels), MOST_COLUMNS, "pool", "most_levels")
    rows, counts = data.collapsed
    return DesignMatrix(layout, layout.matrix(rows), rows, counts)


def pooling_of(options: LogisticOptions, data: Dataset) -> dict[str, int]:
    """The rows that a level needs to stand alone, for each category in which rare ones are pooled."""
    large = (
        name
        for name, each in data.predictors.items()
        if isinstance(each, Category) and (each.hierarchy or each.size > options.most_levels)
    )
    return {**dict.fromkeys(large, options.min_records), **options.pool}


def layout_of(options: LogisticOptions, data: Dataset) -> DesignLayout:
    _check_names(options, data)
    effects: list[Effect] = []
    main: dict[str, MainEffect] = {}
    for name, predictor in data.predictors.items():
        if isinstance(predictor, Number):
            main[name] = number = _shape(options, predictor)
            effects += [number, *[MissingIndicator(number.preprocessor)] * number.preprocessor.has_missing]
            continue
        levels = LevelPooling.learn(predictor, pooling_of(options, data).get(name, 0))
        # With no one in the pool, an unseen level has no value to take.
        is_flat = levels.pools and not predictor.hierarchy
        if is_flat and len(levels.names) > len(predictor.question.levels):
            levels = LevelPooling.learn(predictor)
        main[name] = Indicators.learn(levels, data, _reference(options, levels))
        effects.append(main[name])
    effects += [Interaction(main[first], main[second]) for first, second in options.interactions]
    return DesignLayout(effects)


def _shape(options: LogisticOptions, predictor: Number) -> LinearEffect | BandedEffect | SplineEffect:
    if cuts := options.cuts.get(predictor.question.name):
        return BandedEffect.learn(predictor, cuts)
    if knots := options.knots.get(predictor.question.name):
        return SplineEffect.learn(predictor, knots)
    return LinearEffect(MeanImputation.learn(predictor), centre_of(predictor))


def _reference(options: LogisticOptions, levels: LevelPooling) -> int:
    question = levels.question
    if (wanted := options.reference.get(question.name)) is None:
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


def _check_names(options: LogisticOptions, data: Dataset) -> None:
    numbers = [name for name, each in data.predictors.items() if isinstance(each, Number)]
    categories = [name for name in data.predictors if name not in numbers]
    paired = [name for pair in options.interactions for name in pair]
    for option, names, allowed, kind in (
        ("cuts", options.cuts, numbers, "numeric predictors"),
        ("splines", options.knots, numbers, "numeric predictors"),
        ("reference", options.reference, categories, "categorical predictors"),
        ("pool", options.pool, categories, "categorical predictors"),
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
    if both := [name for name in options.cuts if name in options.knots]:
        raise InputError(
            "logistic.cut_and_spline",
            '"{column}" can have {options}, but not both.',
            column=both[0],
            options=[Setting("cuts"), Setting("splines")],
            field="splines",
        )
