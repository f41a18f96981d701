"""How well each predictor ranks patients, and whether one ranks better than another."""

from collections.abc import Iterator, Sequence
from functools import partial

from periop.reports import formats
from periop.reports.document import Block, Chart, Heading, Table, Text
from periop.reports.validation import charts
from periop.reports.validation.words import Words, cell, per_thousand, risks
from periop.stats.performance.reclassification import Reclassification
from periop.validation.result import Comparison, Validation


def blocks(result: Validation, words: Words) -> Iterator[Block]:
    if result.events in (0, result.n):
        yield Text("Discrimination is not estimable, because every patient had the same outcome.")
        return
    yield Text(
        "The area under the ROC curve (AUROC) is the chance that a patient who "
        f"{'died' if result.is_mortality else 'had the event'} was ranked above one who did not. "
        "A coin would score 0.5, and a perfect ranking 1."
    )
    yield Chart(
        "roc", f"ROC curves, with the AUROC ({words.interval}).", partial(charts.roc, result), width=6.6
    )
    if count := len(risks(result)):
        caption = "Predicted risk by outcome: the median, quartiles, and 5th and 95th centiles."
        draw = partial(charts.risk_by_outcome, result, words)
        yield Chart("risk-by-outcome", caption, draw, height=1.0 + 0.55 * count)
    if result.comparisons:
        yield Heading("Comparisons")
        yield _delong(result, words)
        yield from _paired(result, words)
        yield from _reclassification(result, words)


def _pair(result: Validation, comparison: Comparison) -> str:
    return f"{result.predictors[comparison.b].label} against {result.predictors[comparison.a].label}"


def _delong(result: Validation, words: Words) -> Table:
    tests = [(_pair(result, each), each.auroc_difference) for each in result.comparisons]
    return Table(
        "auroc-comparisons",
        "Differences in AUROC, by DeLong’s paired test.",
        ["Comparison", f"Difference ({words.interval})", "z", "p"],
        [[pair, cell(test, 3), formats.number(test.z), formats.p_value(test.p)] for pair, test in tests],
        note=formats.notes((pair, test.note) for pair, test in tests),
        summary=True,
    )


def _paired(result: Validation, words: Words) -> Iterator[Table]:
    pairs = [(_pair(result, each), each) for each in result.comparisons if each.net_benefit_differences]
    if not pairs:
        return
    rows: list[Sequence[str] | str] = ["Brier score"]
    rows += [
        [pair, cell(each.brier_difference, formats.significant), formats.p_value(each.brier_difference.p)]
        for pair, each in pairs
    ]
    for at, threshold in enumerate(result.settings.thresholds):
        found = ((pair, each.net_benefit_differences[at]) for pair, each in pairs)
        rows.append(f"Net benefit at {formats.exact_percent(threshold)}")
        rows += [[pair, cell(test, per_thousand), formats.p_value(test.p)] for pair, test in found]
    yield Table(
        "paired-differences",
        "Paired differences in Brier score and net benefit.",
        ["Comparison", f"Difference ({words.interval})", "p"],
        rows,
        note="A lower Brier score is better, and a higher net benefit. Net benefit is shown per 1,000 patients.",
    )


def _reclassification(result: Validation, words: Words) -> Iterator[Table]:
    comparisons = [
        each
        for each in result.comparisons
        if result.predictors[each.a].is_risk and result.predictors[each.b].is_risk
    ]
    if not comparisons:
        return
    limits = formats.joined(map(formats.exact_percent, result.settings.thresholds))
    kinds = {
        "Continuous": [(_pair(result, each), each.nri) for each in comparisons],
        f"Categorical, at {limits}": [(_pair(result, each), each.categorical_nri) for each in comparisons],
    }
    rows: list[Sequence[str] | str] = []
    for kind, found in kinds.items():
        rows += [kind, *([pair, *_index_cells(index)] for pair, index in found)]
    yield Table(
        "net-reclassification",
        f"Net reclassification improvement ({words.interval}).",
        ["Comparison", "Overall", "p", f"Among {words.events}", f"Among {words.non_events}"],
        rows,
        note=f"The net share of {words.events} moved to a higher risk, plus that of {words.non_events} moved to a "
        "lower one. It can favour a miscalibrated predictor, so read it with the decision curve. "
        + formats.notes((pair, index.note) for found in kinds.values() for pair, index in found),
    )
    first = comparisons[0].a
    for each in comparisons:
        if each.a == first:
            yield from _moves(result, each, words)


def _index_cells(index: Reclassification) -> list[str]:
    parts = (
        formats.ABSENT if part is None else cell(part.net, 3) for part in (index.events, index.non_events)
    )
    return [cell(index, 3), formats.p_value(index.p), *parts]


def _moves(result: Validation, comparison: Comparison, words: Words) -> Iterator[Table]:
    categories = formats.bands([formats.exact_percent(each) for each in result.settings.thresholds])
    index = comparison.categorical_nri
    rows: list[Sequence[str] | str] = []
    for outcome, moves in ((words.had_it, index.events), (words.did_not, index.non_events)):
        if moves is None or moves.table is None:
            return
        rows.append(outcome)
        rows += [
            [name, *map(formats.count, counts)]
            for name, counts in zip(categories, moves.table.tolist(), strict=True)
        ]
    a, b = (result.predictors[name].label for name in (comparison.a, comparison.b))
    caption = f"Patients by their risk from {a} (rows) and from {b} (columns)."
    yield Table(f"reclassification-{comparison.a}-{comparison.b}", caption, ["", *categories], rows)
