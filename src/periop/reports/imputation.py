"""The section on missing answers, which the reports of validation and of new models share."""

from collections.abc import Mapping
from typing import TypeGuard

from periop.cohort.imputation.summary import Imputation, ImputedInput
from periop.errors import counted, listed
from periop.reports import formats
from periop.reports.document import Block, Table, Text
from periop.stats.performance.record import Performance

TITLE = "Missing answers"
_MOST_SHARES = 6
SCALES = (
    "AUROCs, proportions and curves were pooled on the logit scale, ratios on the log scale, and chi-squared tests by "
    "the D2 method. Counts that depend on imputed answers are means."
)


def label(imputation: Imputation | None) -> str:
    """What ends the subtitle of a report whose results are imputed."""
    return f"; missing answers imputed, {imputation.datasets} data sets" if _any(imputation) else ""


def _any(imputation: Imputation | None) -> TypeGuard[Imputation]:
    return bool(imputation and (imputation.inputs or imputation.stacked_by))


def opening(imputation: Imputation | None) -> list[Block]:
    """For a report's first page."""
    if not _any(imputation):
        return []
    if imputation.stacked_by:
        text = f"These results are pooled over {imputation.datasets} data sets that were imputed elsewhere."
    else:
        who = "some patients" if imputation.patients is None else counted(imputation.patients, "patient")
        text = f"Missing answers were imputed {imputation.datasets} times for {who} ({listed(imputation.inputs, 6)})."
    return [Text(f"{text} That assumes that what is recorded explains who lacks an answer.", summary=True)]


def blocks(imputation: Imputation | None, events: str, analysis: str = SCALES) -> list[Block]:
    """``events`` is what to call them, such as "deaths". ``analysis`` says what was done with the data sets."""
    if not _any(imputation):
        return []
    return [
        Text(_method(imputation, analysis)),
        _patterns(imputation, events),
        _inputs(imputation),
        _costs(imputation),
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


def _patterns(imputation: Imputation, events: str) -> Table:
    total = sum(each.n for each in imputation.patterns)
    rows = (
        {
            "Lacking": "Other patterns" if each.inputs is None else ", ".join(each.inputs) or "Nothing",
            "Patients": formats.count_and_share(each.n, each.n / total),
            formats.capitalised(events): formats.count_and_share(each.events, each.events / each.n),
        }
        for each in imputation.patterns
    )
    return Table.of("missing-patterns", "Patterns of missing answers.", rows)


def _inputs(imputation: Imputation) -> Table:
    rows = (
        {
            "Input": name,
            "Imputed by": each.method,
            "Recorded": _shape(each, each.recorded),
            "Imputed": _shape(each, each.imputed),
            "Missing": formats.count_or_withheld(each.missing),
            "Ranges": formats.count_or_withheld(each.ranges),
            "Drift p": formats.p_value(each.drift_p),
        }
        for name, each in imputation.inputs.items()
    )
    note = (
        "Numbers are medians with quartiles. Imputed answers differ from recorded ones where the patients do; "
        "look for any that make no clinical sense. A drift p below 0.001 calls for more iterations."
    )
    return Table.of("imputed-answers", "Recorded and imputed answers.", rows, labels=4, note=note)


def _shape(described: ImputedInput, shape: Mapping[str, float]) -> str:
    if not shape:
        return formats.ABSENT
    if described.is_number:
        return formats.quartiles(shape.values())
    commonest = sorted(shape, key=lambda level: -shape[level])[:_MOST_SHARES]
    return ", ".join(
        f"{level} {formats.percent(share)}" for level, share in shape.items() if level in commonest
    )


def _costs(imputation: Imputation) -> Table:
    rows = (
        {
            "": each.of,
            "Estimate": formats.MEASURES.get(each.measure, (formats.capitalised(each.measure),))[0],
            "Missing information": formats.percent(each.missing_information),
            "Monte Carlo error": formats.percent(each.monte_carlo_ratio),
        }
        for each in imputation.costs
    )
    note = (
        "Monte Carlo error is how far imputing again would move the estimate, as a share of its standard error. "
        "About 10% or less is enough."
    )
    return Table.of("missing-information", "What the missing answers cost.", rows, labels=2, note=note)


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
            for measure, (name, style) in formats.MEASURES.items()
            if any(getattr(each, measure).estimate is not None for each in pair)
        ]
    caption = f"With imputation, and in the complete cases alone ({interval})."
    return Table("complete-cases", caption, ["", "Imputed", "Complete cases"], rows, summary=True)
