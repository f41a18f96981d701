"""What would follow from acting on the predictions."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from functools import partial

from periop.reports import formats
from periop.reports.document import Block, Chart, Row, Table, Text
from periop.reports.validation import charts
from periop.reports.validation.words import Words, cell, per_thousand, risks
from periop.stats.performance.classification import ChosenCutOff, Classification, Rule
from periop.stats.performance.net_benefit import NetBenefit
from periop.validation.result import WITHHELD, PredictorPerformance, Validation

_RULES = {"youden": "Youden", "accuracy": "best accuracy"}


def blocks(result: Validation, words: Words) -> Iterator[Block]:
    if risks(result):
        yield Text(
            f"A patient at or above a threshold is called high risk. Net benefit counts the {words.events} so "
            "found, less the false alarms weighted by the odds of the threshold. A predictor is worth using "
            "where its curve is above both acting on everyone and acting on no one."
        )
        caption = f"Decision curves, with pointwise {words.interval}s."
        yield Chart("decision-curve", caption, partial(charts.decision_curves, result))
        yield from _net_benefit(result, words)
    yield from _classification(result, words)
    if risks(result):
        caption = (
            "Predictiveness curves: the risk at each centile of patients (left), and the share of "
            f"{words.events} among the patients above that centile (right)."
        )
        yield Chart("predictiveness", caption, partial(charts.predictiveness, result, words), height=3.3)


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
    accuracy, groups, choices = list[Row | str](), list[Row | str](), list[Row]()
    absent: list[tuple[str, str | None]] = []
    for predictor in result.predictors.values():
        tables = list(_cut_offs(predictor, result))
        absent += [(f"{name} ({predictor.label})", table) for name, table in tables if isinstance(table, str)]
        if present := [(name, table) for name, table in tables if isinstance(table, Classification)]:
            accuracy += [predictor.label, *(_accuracy(*each) for each in present)]
            groups += [predictor.label, *(_groups(*each, words) for each in present)]
        choices += [
            _choice(predictor, each, words) for each in predictor.at_chosen_cut_offs if each.classification
        ]
    if not accuracy:
        yield Table(
            "classification", "Classification at each cut-off.", ["Cut-off"], [], note=formats.notes(absent)
        )
        return
    caption = f"Classification at each cut-off ({words.interval})."
    yield Table.of("classification", caption, accuracy, note=formats.notes(absent))
    yield Table.of("high-and-low-risk", f"Risk in the high and the low group ({words.interval}).", groups)
    note = (
        "A cut-off does better on the patients that it was chosen on than it will on others. The corrected figures "
        "take off the optimism found by choosing again in bootstrap samples."
    )
    yield Table.of("chosen-cut-offs", "Cut-offs chosen on these patients.", choices, note=note, labels=2)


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


def _accuracy(name: str, table: Classification) -> Row:
    shares = formats.CLASSIFICATION.items()
    return {"Cut-off": name} | {
        label: cell(getattr(table, field), formats.percent) for field, label in shares
    }


def _groups(name: str, table: Classification, words: Words) -> Row:
    high = table.true_positives + table.false_positives
    return {
        "Cut-off": name,
        "Called high risk": formats.count_and_share(high, table.high_risk_share.estimate),
        f"{words.events.capitalize()}, high group": formats.count(table.true_positives),
        f"{words.events.capitalize()}, low group": formats.count(table.false_negatives),
        "Risk, high group": cell(table.positive_predictive_value, formats.percent),
        "Risk, low group": cell(table.low_group_risk, formats.percent),
        "Relative risk": cell(table.relative_risk, 1),
    }


def _choice(predictor: PredictorPerformance, chosen: ChosenCutOff, words: Words) -> Row:
    corrected = {"sensitivity": chosen.corrected_sensitivity, "specificity": chosen.corrected_specificity}
    return {
        "Predictor": predictor.label,
        "Rule": _rule(chosen.rule),
        f"Cut-off ({words.interval})": cell(chosen.cut_off, partial(_score, predictor)),
    } | {
        f"Corrected {name}": cell(each, formats.percent) if each else formats.ABSENT
        for name, each in corrected.items()
    }
