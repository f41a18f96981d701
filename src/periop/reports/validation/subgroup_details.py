"""Calibration and usefulness within the subgroups of one column."""

from collections.abc import Iterator
from functools import partial

from periop.reports import figures, formats
from periop.reports.calibration_plot import CalibrationPanel
from periop.reports.document import Block, Chart, Row, Table, Text
from periop.reports.validation import charts
from periop.reports.validation.words import Words, cell, per_thousand
from periop.stats.performance.subgroups import SubgroupPerformance
from periop.validation.result import Breakdown, Subgroup, Validation


def blocks(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Iterator[Block]:
    for part in (_heterogeneity, _details, _curves, _at_thresholds, _madcap):
        yield from part(result, column, breakdown, words)


def _heterogeneity(result: Validation, column: str, breakdown: Breakdown, _: Words) -> Iterator[Text]:
    tests = [
        f"{result.predictors[name].label}, {formats.p_clause(test.p)} "
        f"(χ² {formats.number(test.statistic, 1)} on {test.df} df)"
        for name, test in breakdown.heterogeneity.items()
        if test and name in result.predictors
    ]
    if tests:
        yield Text(f"One test of whether calibration differs by {column}: {'; '.join(tests)}.", summary=True)


def _details(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Iterator[Table]:
    def row(group: Subgroup, found: SubgroupPerformance) -> Row:
        difference, test = found.auroc_difference, found.hosmer_lemeshow
        p = test and formats.composed(
            "{}*" if test.note and test.statistic else "{}", formats.p_value(test.p)
        )
        return {
            "": group.level,
            words.rate.capitalize(): cell(group.rate, formats.percent),
            "Difference in AUROC": "reference" if difference is None else cell(difference, 3),
            "Calibration slope": cell(found.calibration_slope),
            "Hosmer-Lemeshow p": p or "withheld",
        }

    rows: list[Row | str] = []
    for name, predictor in result.predictors.items():
        if predictor.is_risk:
            rows += [predictor.label, *(row(group, group.predictors[name]) for group in breakdown.groups)]
    is_rough = any(each["Hosmer-Lemeshow p"].endswith("*") for each in rows if not isinstance(each, str))
    note = f"* Rough, because a group of risk expects less than one {words.event}." * is_rough
    caption = f"Further measures by {column} ({words.interval})."
    yield Table.of(f"subgroups-{column}-calibration", caption, rows, column, note=note)


def _curves(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Iterator[Chart]:
    for index, (name, predictor) in enumerate(result.predictors.items()):
        panels = [
            CalibrationPanel(
                figures.shortened(group.level, 24), test.groups, found.calibration_curve, index, found.profile
            )
            for group in breakdown.groups
            if (test := (found := group.predictors[name]).hosmer_lemeshow) and test.groups
        ]
        if len(panels) > 1:
            rows, across = figures.grid_shape(len(panels), charts.across(len(panels)))
            yield Chart(
                f"calibration-{column}-{name}",
                f"Calibration of {predictor.label} by {column} ({words.interval}).",
                partial(charts.calibration_panels, panels, result, words),
                height=rows * (3.6 if across == 2 else 2.7),
            )


def _at_thresholds(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Iterator[Table]:
    rows: list[Row | str] = []
    for name, predictor in result.predictors.items():
        for at, threshold in enumerate(result.settings.thresholds):
            found = [
                {
                    "": group.level,
                    "Sensitivity": cell(each.at_thresholds[at].sensitivity, formats.percent),
                    "Specificity": cell(each.at_thresholds[at].specificity, formats.percent),
                    "PPV": cell(each.at_thresholds[at].positive_predictive_value, formats.percent),
                    "NPV": cell(each.at_thresholds[at].negative_predictive_value, formats.percent),
                    "Net benefit": cell(each.net_benefit[at], per_thousand),
                }
                for group in breakdown.groups
                if (each := group.predictors[name]).at_thresholds
            ]
            rows += [f"{predictor.label} at {formats.exact_percent(threshold)}", *found] if found else []
    caption = f"Classification and net benefit by {column} ({words.interval})."
    note = "PPV, NPV: positive and negative predictive value. Net benefit is shown per 1,000 patients."
    yield Table.of(f"subgroups-{column}-thresholds", caption, rows, column, note=note)


def _madcap(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Iterator[Chart]:
    """For the first risk only, since a panel for every predictor and subgroup would swamp the report."""
    for name in [name for name, each in result.predictors.items() if each.is_risk][:1]:
        panels = [
            (group.level, profile)
            for group in breakdown.groups
            if (profile := group.predictors[name].profile)
        ]
        if len(panels) > 1:
            index = list(result.predictors).index(name)
            rows, _ = figures.grid_shape(len(panels), charts.across(len(panels)))
            yield Chart(
                f"madcap-{column}",
                f"MADCAP charts of {result.predictors[name].label} by {column}.",
                partial(charts.madcap_panels, [(level, index, profile) for level, profile in panels], words),
                height=0.5 + 2.1 * rows,
            )
