"""Whether the risks were right."""

from collections.abc import Iterator, Sequence
from functools import partial

from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Heading, Row, Table, Text
from periop.reports.validation import charts
from periop.reports.validation.words import Words, cell, risks, side_by_side
from periop.stats.performance.groups import HosmerLemeshow
from periop.validation.result import PredictorPerformance, Validation


def blocks(result: Validation, words: Words) -> list[Block]:
    predictors = risks(result)
    if not predictors:
        return []
    rows, _ = figures.grid_shape(len(predictors), charts.across(len(predictors)))
    width = 4.6 if len(predictors) == 1 else 7.2
    side = 3.7 if len(predictors) == 1 else 3.4 if charts.across(len(predictors)) == 2 else 2.5
    return [
        Text(
            f"A well-calibrated predictor lies on the diagonal. Above it, more {words.events} occurred than were "
            "predicted. Ideally, observed/expected and the slope are 1, and calibration-in-the-large 0."
        ),
        Chart(
            "calibration",
            f"Observed against predicted risk: a smooth curve and groups of risk, each with its {words.interval}. "
            "The histogram shows the spread of risks. "
            f"On a logarithmic scale, a triangle at the foot is a group with no {words.events}, or too few to show.",
            partial(charts.calibration, result, words),
            height=rows * side * 1.08,
            width=width,
        ),
        *_measures(predictors, words),
        _groups(predictors, words),
        Chart(
            "madcap",
            f"MADCAP chart: {words.events} added up over patients in order of predicted risk. Where the lines "
            "diverge, the risks are wrong.",
            partial(charts.madcap, result, words),
            height=0.4 + rows * 2.5,
            width=width,
        ),
        *(
            block
            for name, each in result.predictors.items()
            if each.published_groups
            for block in _published(name, each, words)
        ),
    ]


def _measures(predictors: Sequence[PredictorPerformance], words: Words) -> Iterator[Table]:
    labels = {
        "ici": "Mean error (ICI)",
        "e50": "Median error (E50)",
        "e90": "90th centile of error (E90)",
        "scaled_brier": "Scaled Brier score",
    }
    columns = []
    for each in predictors:
        found, test = {label: getattr(each, field) for field, label in labels.items()}, each.hosmer_lemeshow
        cells = [
            formats.number(each.expected, 1),
            *(cell(value, formats.percent) for value in found.values()),
        ]
        notes = [*((label, value.note) for label, value in found.items()), ("Hosmer-Lemeshow", test.note)]
        columns.append((each.label, [*cells, _statistic(test), formats.p_value(test.p)], notes))
    yield from side_by_side(
        "calibration",
        f"Further measures of calibration ({words.interval})",
        columns,
        [f"Expected {words.events}", *labels.values(), "Hosmer-Lemeshow chi-squared", "Hosmer-Lemeshow p"],
        note="An error is the gap between a patient’s predicted risk and the smooth curve, in percentage points. "
        "The scaled Brier score is the improvement on giving everyone the same risk.",
    )


def _statistic(test: HosmerLemeshow) -> str:
    if test.statistic is None:
        return formats.ABSENT
    return formats.composed("{} ({df} df)", formats.number(test.statistic), df=formats.count(test.df))


def _groups(predictors: Sequence[PredictorPerformance], words: Words) -> Table:
    rows: list[Row | str] = []
    for each in predictors:
        rows.append(each.label)
        rows += (
            {
                "Predicted risk": " to ".join(
                    dict.fromkeys(map(formats.percent, (group.lowest, group.highest)))
                ),
                "Patients": formats.count(group.n),
                words.events.capitalize(): formats.count(group.events),
                "Expected": formats.number(group.expected, 1),
                "Mean risk": formats.percent(group.mean_risk),
                f"Observed ({words.interval})": cell(group.observed, formats.percent),
            }
            for group in each.hosmer_lemeshow.groups
        )
    caption = "Groups of risk, as used by the Hosmer-Lemeshow test. Patients with equal risks stay together."
    return Table.of("hosmer-lemeshow", caption, rows)


def _published(name: str, predictor: PredictorPerformance, words: Words) -> Iterator[Block]:
    groups = predictor.published_groups
    yield Heading(f"Risk groups of {predictor.label}")
    yield Table.of(
        f"risk-groups-{name}",
        f"Observed {words.rate} in each of the model’s groups, against the model’s own rate and interval.",
        (
            {
                "Group": group.name,
                "Patients": formats.count_or_withheld(group.n),
                words.events.capitalize(): formats.count_or_withheld(group.events),
                f"Observed ({words.interval})": cell(group.observed, formats.percent),
                "Model": cell(group.published, formats.percent).removesuffix(" (no interval)"),
                "Observed rate is": group.position or formats.ABSENT,
            }
            for group in groups
        ),
        note="In a small group the observed rate often falls outside the model’s interval by chance, so look at "
        "its own interval too.",
        summary=True,
    )
    caption = f"Observed {words.rate} by group ({words.interval}), beside the model’s."
    yield Chart(
        f"risk-groups-{name}",
        caption,
        partial(charts.published_groups, predictor),
        height=1.0 + 0.4 * len(groups),
    )
