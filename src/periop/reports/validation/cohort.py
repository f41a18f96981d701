"""Who was analysed and who was not."""

from collections.abc import Callable, Iterator, Sequence

from periop.reports import formats
from periop.reports.document import Block, Table
from periop.reports.flow import flow_table
from periop.reports.validation.words import Words, cell
from periop.stats.performance.curves import Spread
from periop.validation.result import MISSING, Centiles, Characteristic, LevelCount, Validation

Rows = list[Sequence[str] | str]


def flow_blocks(result: Validation, words: Words) -> list[Block]:
    flow = flow_table(
        result.rows,
        result.exclusions,
        (result.n, result.events),
        words.event,
        write=formats.count_or_withheld,
    )
    return [flow, *_coverage(result), *_missing(result)]


def characteristic_blocks(result: Validation, words: Words) -> list[Block]:
    return [
        cohort_table(result.cohort, result.n, result.events, words),
        *_included_against_lost(result, words),
    ]


def _coverage(result: Validation) -> Iterator[Table]:
    if len(result.predictors) > 1 and result.eligible != result.n:
        yield Table(
            "coverage",
            "Patients that each predictor could score. All are compared on those that every one could.",
            ["Predictor", "Scored"],
            [[each.label, _share(each.coverage, result.eligible)] for each in result.predictors.values()],
            summary=True,
        )


def _missing(result: Validation) -> Iterator[Table]:
    inputs = [
        each for each in result.cohort if each.is_input and (each.missing, each.missing_in_lost) != (0, 0)
    ]
    if inputs:
        yield Table(
            "missing",
            "Inputs that were missing or could not be read.",
            ["Input", "Among those analysed", "Among those who could not be"],
            [
                [each.label, _share(each.missing, result.n), _share(each.missing_in_lost, _lost(result))]
                for each in inputs
            ],
            note="No other input was missing. A patient with a missing input is analysed if the model fills it, "
            f"{'if it was imputed, ' if result.imputation else ''}or if every possible answer gives the same risk.",
        )


def cohort_table(variables: Sequence[Characteristic], n: int, events: int, words: Words) -> Table:
    rows = _rows(
        variables,
        (n, n - events, events),
        lambda level: (level.n, level.n - level.events, level.events),
        lambda centiles: (centiles.everyone, centiles.non_events, centiles.events),
    )
    return Table("cohort", "Patients by outcome.", ["", "All", words.did_not, words.had_it], rows)


def _included_against_lost(result: Validation, words: Words) -> Iterator[Table]:
    if not (lost := _lost(result)):
        return
    patients, *rows = _rows(
        [each for each in result.cohort if not each.is_risk],
        (result.n, lost),
        lambda level: (level.n, level.lost),
        lambda centiles: (centiles.everyone, centiles.lost),
    )
    rates = (cell(rate, formats.percent) for rate in (result.rate, result.lost_rate))
    yield Table(
        "included-and-excluded",
        "Patients analysed, against those excluded for want of an outcome or a prediction.",
        ["", "Analysed", "Excluded"],
        [patients, [f"{words.rate.capitalize()} ({words.interval})", *rates], *rows],
        note=formats.notes([(words.rate, result.lost_rate.note)]),
    )


def _rows(
    variables: Sequence[Characteristic],
    totals: Sequence[int],
    counts: Callable[[LevelCount], Sequence[int | None]],
    spreads: Callable[[Centiles], Sequence[Spread]],
) -> Rows:
    """The numbers under one heading, and then each category under its own."""
    numbers: Rows = []
    categories: Rows = []
    for variable in variables:
        levels = {
            level.level: list(map(_share, counts(level), totals))
            for level in variable.levels
            if any(count != 0 for count in counts(level))
        }
        if variable.centiles:
            numbers.append(
                [variable.label, *(_median(each, variable) for each in spreads(variable.centiles))]
            )
            if MISSING in levels:
                numbers.append([f"{variable.label}, missing", *levels[MISSING]])
        elif len(levels) > 1:
            categories += [variable.label, *([level, *cells] for level, cells in levels.items())]
    heading: Rows = ["Median (quartiles)"] if numbers else []
    return [["Patients", *map(formats.count, totals)], *heading, *numbers, *categories]


def _median(spread: Spread, variable: Characteristic) -> str:
    def write(value: float) -> str:
        return formats.percent(value) if variable.is_risk else formats.trimmed(value, 3)

    if spread.median is None:
        return formats.ABSENT
    if spread.p25 is None or spread.p75 is None:
        return write(spread.median)
    return formats.quartiles((spread.p25, spread.median, spread.p75), write)


def _lost(result: Validation) -> int | None:
    return None if result.eligible is None else result.eligible - result.n


def _share(number: int | None, total: int | None) -> str:
    return (
        formats.count_and_share(number, number / total)
        if number and total
        else formats.count_or_withheld(number)
    )
