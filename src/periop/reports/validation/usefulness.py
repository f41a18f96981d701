"""What would follow from acting on the predictions."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from functools import partial

from periop.reports import formats
from periop.reports.document import Block, Chart, Table, Text
from periop.reports.validation import charts
from periop.reports.validation.words import Words, cell, per_thousand, risks
from periop.stats.performance.classification import ChosenCutOff, Classification, Rule
from periop.stats.performance.net_benefit import NetBenefit
from periop.validation.result import WITHHELD, PredictorPerformance, Validation

_RULES = {"youden": "Youden", "accuracy": "best accuracy"}


def blocks(result: Validation, words: Words) -> list[Block]:
    found: list[Block] = []
    if risks(result):
        found += [
            Text(
                f"A patient at or above a threshold is called high risk. Net benefit counts the {words.events} so "
                "found, less the false alarms weighted by the odds of the threshold. A predictor is worth using "
                "where its curve is above both acting on everyone and acting on no one."
            ),
            Chart(
                "decision-curve",
                f"Decision curves, with pointwise {words.interval}s.",
                partial(charts.decision_curves, result),
            ),
            *_net_benefit(result, words),
        ]
    found += _classification(result, words)
    if risks(result):
        caption = (
            "Predictiveness curves: the risk at each centile of patients (left), and the share of "
            f"{words.events} among the patients above that centile (right)."
        )
        found.append(
            Chart("predictiveness", caption, partial(charts.predictiveness, result, words), height=3.3)
        )
    return found


def _net_benefit(result: Validation, words: Words) -> Iterator[Table]:
    def cells(curve: Sequence[NetBenefit]) -> list[str]:
        at = {each.threshold: cell(each, per_thousand) for each in curve}
        return [at.get(threshold, "withheld") for threshold in thresholds]

    for start in range(0, len(result.settings.thresholds), 4):
        thresholds = result.settings.thresholds[start : start + 4]
        yield Table(
            "net-benefit",
            f"Net benefit per 1,000 patients at each threshold ({words.interval}).",
            ["", *map(formats.exact_percent, thresholds)],
            [
                *([each.label, *cells(each.net_benefit)] for each in risks(result)),
                ["Act on everyone", *cells(result.treat_all)],
            ],
        )


def _classification(result: Validation, words: Words) -> Iterator[Table]:
    accuracy: list[Sequence[str] | str] = []
    groups: list[Sequence[str] | str] = []
    choices: list[Sequence[str] | str] = []
    absent: list[tuple[str, str | None]] = []
    for predictor in result.predictors.values():
        tables = list(_cut_offs(predictor, result))
        absent += [(f"{name} ({predictor.label})", table) for name, table in tables if isinstance(table, str)]
        if present := [(name, table) for name, table in tables if isinstance(table, Classification)]:
            accuracy += [predictor.label, *([name, *_accuracy(table)] for name, table in present)]
            groups += [predictor.label, *([name, *_groups(table)] for name, table in present)]
        choices += [_choice(predictor, each) for each in predictor.at_chosen_cut_offs if each.classification]
    if not accuracy:
        yield Table(
            "classification", "Classification at each cut-off.", ["Cut-off"], [], note=formats.notes(absent)
        )
        return
    yield Table(
        "classification",
        f"Classification at each cut-off ({words.interval}).",
        [
            "Cut-off",
            "Sensitivity",
            "Specificity",
            "Positive predictive value",
            "Negative predictive value",
            "Accuracy",
        ],
        accuracy,
        note=formats.notes(absent),
    )
    yield Table(
        "high-and-low-risk",
        f"Risk in the high and the low group ({words.interval}).",
        [
            "Cut-off",
            "Called high risk",
            f"{words.events.capitalize()}, high group",
            f"{words.events.capitalize()}, low group",
            "Risk, high group",
            "Risk, low group",
            "Relative risk",
        ],
        groups,
    )
    if choices:
        yield Table(
            "chosen-cut-offs",
            "Cut-offs chosen on these patients.",
            [
                "Predictor",
                "Rule",
                f"Cut-off ({words.interval})",
                "Corrected sensitivity",
                "Corrected specificity",
            ],
            choices,
            note="A cut-off does better on the patients that it was chosen on than it will on others. The corrected "
            "figures take off the optimism found by choosing again in bootstrap samples.",
            labels=2,
        )


def _cut_offs(
    predictor: PredictorPerformance, result: Validation
) -> Iterator[tuple[str, Classification | str]]:
    """The name of each cut-off, with its table or the reason that it has none."""
    at = {table.cut_off: table for table in predictor.at_thresholds}
    for threshold in result.settings.thresholds if predictor.is_risk else ():
        yield formats.exact_percent(threshold), at.get(threshold, WITHHELD)
    for each in predictor.at_chosen_cut_offs:
        if each.classification:
            yield (
                f"{_score(predictor, each.classification.cut_off)} ({_rule(each.rule)})",
                each.classification,
            )
        else:
            yield _rule(each.rule), each.cut_off.note or ""


def _rule(rule: Rule) -> str:
    return _RULES[rule] if isinstance(rule, str) else f"{formats.exact_percent(rule)} specificity"


def _score(predictor: PredictorPerformance, value: float) -> str:
    """A cut-off is rounded down, so that the patients who lie at it still reach what is printed."""
    if level := next((rank.level for rank in predictor.ranks if rank.score == value), None):
        return level
    figures = 3 if predictor.is_risk else 6
    rounded = float(Context(figures, ROUND_FLOOR).create_decimal(f"{value:.12g}"))
    return formats.exact_percent(rounded) if predictor.is_risk else formats.trimmed(rounded)


def _accuracy(table: Classification) -> list[str]:
    measures = (
        table.sensitivity,
        table.specificity,
        table.positive_predictive_value,
        table.negative_predictive_value,
        table.accuracy,
    )
    return [cell(each, formats.percent) for each in measures]


def _groups(table: Classification) -> list[str]:
    high = table.true_positives + table.false_positives
    return [
        formats.count_and_share(high, table.high_risk_share.estimate),
        formats.count(table.true_positives),
        formats.count(table.false_negatives),
        cell(table.positive_predictive_value, formats.percent),
        cell(table.low_group_risk, formats.percent),
        cell(table.relative_risk, 1),
    ]


def _choice(predictor: PredictorPerformance, chosen: ChosenCutOff) -> list[str]:
    corrected = (chosen.corrected_sensitivity, chosen.corrected_specificity)
    return [
        predictor.label,
        _rule(chosen.rule),
        cell(chosen.cut_off, partial(_score, predictor)),
        *(formats.ABSENT if each is None else cell(each, formats.percent) for each in corrected),
    ]
