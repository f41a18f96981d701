"""The section on missing answers, which the reports of validation and of new models share."""

from collections.abc import Callable, Iterator, Mapping

from periop.cohort.imputation.summary import Imputation, ImputedInput
from periop.errors import counted, listed
from periop.reports import formats
from periop.reports.document import Block, Table, Text
from periop.stats.performance.record import Performance

TITLE = "Missing answers"
_MEASURES: dict[str, tuple[str, int | Callable[[float], str]]] = {
    "auroc": ("AUROC", 3),
    "observed_expected": ("Observed/expected", 2),
    "calibration_slope": ("Calibration slope", 2),
    "brier": ("Brier score", formats.significant),
}
_MOST_SHARES = 6
SCALES = (
    "AUROCs, proportions and curves were pooled on the logit scale, ratios on the log scale, and chi-squared tests by "
    "the D2 method. Counts that depend on imputed answers are means."
)


def label(imputation: Imputation | None) -> str:
    """What ends the subtitle of a report whose results are imputed."""
    return (
        f"; missing answers imputed, {imputation.datasets} data sets"
        if _any(imputation) and imputation
        else ""
    )


def _any(imputation: Imputation | None) -> bool:
    return bool(imputation and (imputation.inputs or imputation.stacked_by))


def opening(imputation: Imputation | None) -> list[Block]:
    """For a report's first page."""
    if not (imputation and _any(imputation)):
        return []
    if imputation.stacked_by:
        text = f"These results are pooled over {imputation.datasets} data sets that were imputed elsewhere."
    else:
        who = "some patients" if imputation.patients is None else counted(imputation.patients, "patient")
        text = f"Missing answers were imputed {imputation.datasets} times for {who} ({listed(imputation.inputs, 6)})."
    return [Text(f"{text} That assumes that what is recorded explains who lacks an answer.", summary=True)]


def blocks(imputation: Imputation | None, events: str, analysis: str = SCALES) -> list[Block]:
    """``events`` is what to call them, such as "deaths". ``analysis`` says what was done with the data sets."""
    if not (imputation and _any(imputation)):
        return []
    return [
        Text(_method(imputation, analysis)),
        *_patterns(imputation, events),
        *_inputs(imputation),
        *_costs(imputation),
    ]


def _method(imputation: Imputation, analysis: str) -> str:
    """As a paper's methods would say it."""
    if imputation.stacked_by:
        made = (
            f'The table holds {imputation.datasets} imputed data sets, numbered in "{imputation.stacked_by}". '
            "Whether their imputation model held the outcome, as it should, is not known here."
        )
    else:
        made = (
            f"Missing answers were taken to be missing at random, and imputed by chained equations in "
            f"{imputation.datasets} data sets of {imputation.iterations} iterations each. The imputation model held "
            f"the outcome, {formats.joined(imputation.predictors)}. An answer given as a range was imputed within it."
        )
    return (
        f"{made} A patient whose outcome is unknown was left out. Pooling was by Rubin’s rules, with Barnard and "
        f"Rubin’s degrees of freedom. {analysis}"
    )


def _patterns(imputation: Imputation, events: str) -> Iterator[Table]:
    total = sum(each.n for each in imputation.patterns)
    rows = [
        [
            "Other patterns" if each.inputs is None else ", ".join(each.inputs) or "Nothing",
            formats.count_and_share(each.n, each.n / total),
            formats.count_and_share(each.events, each.events / each.n),
        ]
        for each in imputation.patterns
    ]
    if rows:
        yield Table(
            "missing-patterns",
            "Patterns of missing answers.",
            ["Lacking", "Patients", formats.capitalised(events)],
            rows,
        )


def _inputs(imputation: Imputation) -> Iterator[Table]:
    rows = [
        [
            name,
            each.method,
            _shape(each, each.recorded),
            _shape(each, each.imputed),
            *("withheld" if n is None else formats.count(n) for n in (each.missing, each.ranges)),
            formats.p_value(each.drift_p),
        ]
        for name, each in imputation.inputs.items()
    ]
    if rows:
        yield Table(
            "imputed-answers",
            "Recorded and imputed answers.",
            ["Input", "Imputed by", "Recorded", "Imputed", "Missing", "Ranges", "Drift p"],
            rows,
            labels=4,
            note="Numbers are medians with quartiles. Imputed answers differ from recorded ones where the patients do; "
            "look for any that make no clinical sense. A drift p below 0.001 calls for more iterations.",
        )


def _shape(described: ImputedInput, shape: Mapping[str, float]) -> str:
    if not shape:
        return formats.ABSENT
    if described.is_number:
        low, median, high = shape.values()
        return formats.quartiles(low, median, high, lambda value: formats.trimmed(value, 3))
    commonest = sorted(shape, key=lambda level: -shape[level])[:_MOST_SHARES]
    return ", ".join(
        f"{level} {formats.percent(share)}" for level, share in shape.items() if level in commonest
    )


def _costs(imputation: Imputation) -> Iterator[Table]:
    rows = [
        [
            each.of,
            _MEASURES.get(each.measure, (formats.capitalised(each.measure),))[0],
            formats.percent(each.missing_information),
            formats.percent(each.monte_carlo_ratio),
        ]
        for each in imputation.costs
    ]
    if rows:
        yield Table(
            "missing-information",
            "What the missing answers cost.",
            ["", "Estimate", "Missing information", "Monte Carlo error"],
            rows,
            labels=2,
            note="Monte Carlo error is how far imputing again would move the estimate, as a share of its standard "
            "error. About 10% or less is enough.",
        )


def size(n: int, events: int, event: str) -> str:
    return formats.showing(f"{n:,} ({counted(events, event)})", n, events=events)


def beside_complete_cases(
    pairs: Mapping[str, tuple[Performance, Performance]], sizes: tuple[str, str], interval: str
) -> Table:
    """Each predictor's imputed performance and its complete cases'. ``sizes`` says who each is of."""
    rows: list[list[str] | str] = [["Patients", *sizes]]
    for heading, pair in pairs.items():
        rows += [heading] * (len(pairs) > 1)
        rows += [
            [name, *(formats.estimate(getattr(each, measure), style) for each in pair)]
            for measure, (name, style) in _MEASURES.items()
            if any(getattr(each, measure).estimate is not None for each in pair)
        ]
    caption = f"With imputation, and in the complete cases alone ({interval})."
    return Table("complete-cases", caption, ["", "Imputed", "Complete cases"], rows, summary=True)
