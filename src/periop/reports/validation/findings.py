"""The opening of the report: what was found, in plain sentences and one table, and what to run next."""

import shlex
from collections.abc import Iterator

from periop.cohort.imputation.stacked import OTHER_DATASETS
from periop.cohort.repeats.duplicates import DUPLICATE
from periop.errors import counted
from periop.messages import Command, Message, Setting
from periop.reports import formats, imputation
from periop.reports.document import Block, Code, Table, Text
from periop.reports.validation import sharing
from periop.reports.validation.words import Words, cell, is_sparse, risks, side_by_side
from periop.stats.estimate import Estimate
from periop.validation.result import PredictorPerformance, Validation

_RANKINGS = ((0.9, "very well"), (0.8, "well"), (0.7, "moderately well"), (0, "poorly"))
_FRACTIONS = {1 / 10: "a tenth", 1 / 5: "a fifth", 1 / 4: "a quarter", 1 / 3: "a third", 2 / 3: "two thirds"}
_TOO_WIDE_AUROC = 0.25
_CLOSE_RATIO = 1.5  # O/E is called about right only if its interval rules out this much error either way


def blocks(result: Validation, words: Words) -> list[Block]:
    paragraphs = [
        _patients(result, words),
        *(_verdict(predictor, result, words) for predictor in result.predictors.values()),
        " ".join(_comparisons(result)),
        " ".join(_usefulness(result, words)),
    ]
    found: list[Block] = [Text(paragraph, summary=True) for paragraph in paragraphs if paragraph]
    return [
        *found,
        *_headline(result, words),
        *_missing_answers(result, words),
        *_next_step(result),
        *sharing.blocks(result),
    ]


def _patients(result: Validation, words: Words) -> str:
    text = (
        f"There {'was' if result.events == 1 else 'were'} {counted(result.events, words.event)} among the "
        f"{counted(result.n, words.case)} analysed ({formats.percent(result.rate.estimate)})."
    )
    if (people := result.patients) and people.n is not None:
        text = (
            f"The {counted(result.n, 'operation')} analysed were on {counted(people.n, 'patient')}, of whom "
            f"{formats.count(people.events)} {'died' if result.is_mortality else 'had the event'}. Every figure here "
            f"counts operations: {result.events:,} were followed by the {words.event} "
            f"({formats.percent(result.rate.estimate)})."
        )
    unwanted = result.rows - result.eligible if result.rows and result.eligible else 0
    if excluded := result.excluded and result.excluded - unwanted:
        text += f" Another {counted(excluded, 'row')} {'was' if excluded == 1 else 'were'} excluded."
    if repeats := sum(each.n or 0 for each in result.exclusions if each.reason == DUPLICATE):
        text += f" Repeats of earlier rows were dropped ({counted(repeats, 'row')})."
    copies = sum(each.n or 0 for each in result.exclusions if each.reason == OTHER_DATASETS)
    if (unwanted := unwanted - repeats - copies) > 0:
        text += f" The conditions left out {counted(unwanted, 'row')}."
    if result.settings.suppresses:
        text += (
            f" Cells of fewer than {result.settings.min_cell} patients are combined with others or withheld."
        )
    return text


def _verdict(predictor: PredictorPerformance, result: Validation, words: Words) -> str:
    label = predictor.label + (", on the patients that it was fitted to," if predictor.apparent else "")
    area, ratio = predictor.auroc, predictor.observed_expected
    figure = f"AUROC {formats.number(area.estimate)}"
    if area.estimate is None:
        ranking = f"How well {label} ranks patients cannot be estimated."
    elif _is_vague(area, result):
        ranking = (
            f"There are too few {_scarce(result, words)} to tell how well {label} ranks patients ({figure})."
        )
    else:
        opening = formats.capitalised(label) if predictor.kind == "judgement" else label
        ranking = f"{opening} ranks patients {_how_well(area)} ({figure})."
    if predictor.other_outcome:
        other = formats.in_a_sentence(predictor.other_outcome)
        return f"{predictor.label} predicts another outcome ({other}), so its risks are not risks of death. {ranking}"
    if not predictor.is_risk or ratio.estimate is None or predictor.expected is None:
        return ranking
    counts = f"{formats.number(predictor.expected, 0 if predictor.expected >= 100 else 1)} against {result.events:,}"
    if not result.events:
        return f"{ranking} It predicts {formats.number(predictor.expected, 1)} {words.events}, and none occurred."
    if ratio.excludes(1):
        total = f"It predicts {_how_many(1 / ratio.estimate, words)} occurred ({counts})."
    elif ratio.is_above(1 / _CLOSE_RATIO) and ratio.is_below(_CLOSE_RATIO):
        total = f"It predicts about as many {words.events} as occurred ({counts})."
    else:
        total = f"There are too few {words.events} to tell whether it predicts the right number ({counts})."
    return f"{ranking} {total}{'' if _is_vague(area, result) else _spread(predictor.calibration_slope)}"


def _is_vague(area: Estimate, result: Validation) -> bool:
    width = 0 if area.low is None or area.high is None else area.high - area.low
    return width > _TOO_WIDE_AUROC or is_sparse(result.events, result.n)


def _scarce(result: Validation, words: Words) -> str:
    return words.events if 2 * result.events <= result.n else words.non_events


def _how_well(area: Estimate) -> str:
    assert area.estimate is not None
    if area.is_below(0.5) or area.estimate == 0:
        return "the wrong way round"
    if not (area.is_above(0.5) or area.estimate == 1):
        return "no better than chance"
    return next(phrase for least, phrase in _RANKINGS if area.estimate >= least)


def _how_many(ratio: float, words: Words) -> str:
    """Expected over observed in words, up to the "occurred" that ends the comparison."""
    if ratio >= 1.95:
        return f"{formats.trimmed(ratio, 2)} times as many {words.events} as"
    if abs(ratio - 0.5) < 0.03:
        return f"about half as many {words.events} as"
    gap = abs(ratio - 1)
    fraction = min(_FRACTIONS, key=lambda each: abs(each - gap))
    is_near = abs(fraction - gap) < min(0.03, fraction / 10)
    size = f"about {_FRACTIONS[fraction]}" if is_near else f"{formats.trimmed(min(100 * gap, 99), 2)}%"
    return f"{size} {'more' if ratio > 1 else 'fewer'} {words.events} than"


def _spread(slope: Estimate) -> str:
    figure = f"(calibration slope {formats.number(slope.estimate)})"
    if slope.is_below(1) and slope.is_above(0):
        return f" Its risks are spread too widely between low and high {figure}."
    return f" Its risks are spread too narrowly between low and high {figure}." if slope.is_above(1) else ""


def _comparisons(result: Validation) -> Iterator[str]:
    if is_sparse(result.events, result.n):
        return
    first, *others = result.predictors.values()
    labels_by_verdict: dict[tuple[str, str], list[str]] = {}
    for other, comparison in zip(others, result.comparisons, strict=False):  # those with the first come first
        difference = comparison.auroc_difference
        if difference.p is not None:
            verdict = "better" if difference.is_above(0) else "worse" if difference.is_below(0) else ""
            labels_by_verdict.setdefault((verdict, formats.p_clause(difference.p)), []).append(other.label)
    for (verdict, test), labels in labels_by_verdict.items():
        if verdict:
            ranks = "ranks" if len(labels) == 1 else "rank"
            yield f"{formats.joined(labels)} {ranks} {verdict} than {first.label} ({test})."
        else:
            either = formats.joined(labels, "or")
            yield f"No difference in ranking is shown between {first.label} and {either} ({test})."


def _usefulness(result: Validation, words: Words) -> Iterator[str]:
    """What the first risk does at the first threshold."""
    for predictor in risks(result)[:1]:
        for table in predictor.at_thresholds[:1]:
            start = f"At a threshold of {formats.exact_percent(table.cut_off)}, {predictor.label} calls"
            if not table.high_risk_share.estimate:
                yield f"{start} no one high risk."
            elif result.events:
                yield (
                    f"{start} {formats.percent(table.high_risk_share.estimate)} of patients high risk, and they "
                    f"account for {formats.percent(table.sensitivity.estimate)} of the {words.events}."
                )


def _headline(result: Validation, words: Words) -> Iterator[Table]:
    measures = list(formats.MEASURES.items())
    measures.insert(2, ("calibration_in_the_large", ("Calibration-in-the-large", 2)))
    shown = dict(measures if risks(result) else measures[:1])
    columns = []
    for predictor in result.predictors.values():
        found = {field: getattr(predictor, field) for field in (shown if predictor.is_risk else ["auroc"])}
        cells = [cell(found[field], shown[field][1]) if field in found else formats.ABSENT for field in shown]
        heading = predictor.label + (" (apparent)" if predictor.apparent else "")
        columns.append((heading, cells, [(shown[field][0], each.note) for field, each in found.items()]))
    yield from side_by_side(
        "performance",
        f"Performance ({words.interval})",
        columns,
        [label for label, _ in shown.values()],
        summary=True,
    )


def _missing_answers(result: Validation, words: Words) -> Iterator[Block]:
    if opening := imputation.opening(result.imputation):
        yield from opening
        if complete := result.complete_case:
            pairs = {
                each.label: (each, complete.predictors[name]) for name, each in result.predictors.items()
            }
            fewer = _size(complete, words) if isinstance(complete, Validation) else "withheld"
            yield imputation.beside_complete_cases(pairs, (_size(result, words), fewer), words.interval)
    elif result.imputation is None and result.lost_to_missing_answers:
        yield Text(
            Message(
                "validate.lost_to_missing_answers",
                "Missing answers kept some patients out of these results.{bounds}",
                "To include them, impute those answers with {option}.",
                bounds="".join(_bounds(result, words)),
                option=Setting("impute", 20),
            ),
            summary=True,
        )


def _size(result: Validation, words: Words) -> str:
    return imputation.size(result.n, result.events, words.event)


def _bounds(result: Validation, words: Words) -> Iterator[str]:
    for name, each in result.observed_expected_bounds.items():
        low, high = formats.number(each.low), formats.number(each.high)
        span = f"at least {low}" if each.high is None else low if low == high else f"between {low} and {high}"
        yield (
            f" For all {counted(each.n, words.case)} ({counted(each.events, words.event)}), O/E for "
            f"{result.predictors[name].label} is {span}, whatever the answers were."
        )


def _next_step(result: Validation) -> Iterator[Block]:
    """Recalibration, for the first model that ranks usefully and gives the wrong risks."""
    for name, arguments in result.recalibration_arguments.items():
        predictor = result.predictors[name]
        is_off = any(each.excludes(1) for each in (predictor.observed_expected, predictor.calibration_slope))
        if (
            is_off
            and predictor.auroc.is_above(0.5)
            and not predictor.apparent
            and not _is_vague(predictor.auroc, result)
        ):
            advice = "To correct the risks of {predictor} for patients like these, use {job}."
            yield Text(
                Message(
                    "validate.recalibrate", advice, predictor=predictor.label, job=Command("recalibrate")
                ),
                summary=True,
            )
            line = Command("recalibrate", shlex.join([*arguments, "--name", "local", "--out", "local.json"]))
            yield Code(Message("validate.command", "", "{line}", line=line), summary=True)
            return
