"""Performance within subgroups: a forest plot and a table for each column."""

from collections.abc import Iterator, Sequence
from functools import partial

from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Figure, Heading, Table
from periop.reports.validation import subgroup_details
from periop.reports.validation.words import TOO_FEW, Words, cell, is_sparse, numbered, risks
from periop.stats.performance.subgroups import SubgroupPerformance
from periop.validation.result import Breakdown, PredictorPerformance, Subgroup, Validation

_LINES_PER_FOREST = 64
_MOST_IN_TERMINAL = 30


def blocks(result: Validation, words: Words) -> Iterator[Block]:
    for column, breakdown in result.subgroups.items():
        yield Heading(f"By {column}")
        yield from _forests(result, column, breakdown, words)
        yield _table(result, column, breakdown, words)
        yield from subgroup_details.blocks(result, column, breakdown, words)


def _level(group: Subgroup) -> str:
    return group.level + "*" * is_sparse(group.events, group.n)


def _sparse_note(groups: Sequence[Subgroup], words: Words) -> str:
    note = f"* Fewer than {TOO_FEW} {words.events} or {words.non_events}: the AUROC’s interval and test are unreliable."
    return note if any(is_sparse(group.events, group.n) for group in groups) else ""


def _table(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Table:
    rows: list[Sequence[str] | str] = []
    reasons = []
    width = None if risks(result) else -1  # markers have no observed/expected
    for name, predictor in result.predictors.items():
        rows.append(predictor.label)
        for group in breakdown.groups:
            found = group.predictors[name]
            test = (
                "reference" if found.auroc_difference is None else formats.p_value(found.auroc_difference.p)
            )
            ratio = cell(found.observed_expected) if predictor.is_risk else formats.ABSENT
            counts = formats.count(group.n), formats.count(group.events)
            rows.append([_level(group), *counts, cell(found.auroc, 3), test, ratio][:width])
            reasons.append(("AUROC", found.auroc.note))
    notes = [
        f"p is from DeLong’s unpaired test against the subgroup with most {words.events}, with no allowance for the "
        "number of tests.",
        _sparse_note(breakdown.groups, words),
        formats.notes(reasons),
    ]
    return Table(
        f"subgroups-{column}",
        f"Performance by {column} ({words.interval}).",
        [column, "Patients", words.events.capitalize(), "AUROC", "p", "Observed/expected"][:width],
        rows,
        note=" ".join(filter(None, notes)),
        summary=len(breakdown.groups) <= _MOST_IN_TERMINAL,
    )


def _forests(result: Validation, column: str, breakdown: Breakdown, words: Words) -> Iterator[Chart]:
    count = len(result.predictors)
    per_chart = max(1, _LINES_PER_FOREST // (count + 1))
    measures = "AUROC and observed/expected" if risks(result) else "AUROC"
    for start in range(0, len(breakdown.groups), per_chart):
        groups = breakdown.groups[start : start + per_chart]
        yield Chart(
            f"forest-{column}",
            f"{measures} by {column} ({words.interval}){', continued' if start else ''}. Labels give "
            f"{words.events} and patients. {_sparse_note(groups, words)}".strip(),
            partial(_draw_forest, result, groups),
            height=1.1 + (len(groups) + 1) * 0.11 * (count + 1),
        )


def _draw_forest(result: Validation, groups: Sequence[Subgroup], figure: Figure) -> None:
    left, *others = figure.subplots(1, 2 if risks(result) else 1, sharey=True, squeeze=False)[0]
    count = len(result.predictors)
    for (index, predictor), name in zip(numbered(result), result.predictors, strict=True):
        found: list[SubgroupPerformance | PredictorPerformance] = [
            predictor,
            *(group.predictors[name] for group in groups),
        ]
        rows = [row + (index - (count - 1) / 2) / (count + 1) for row in range(len(found))]
        style = {"color": figures.colour(index), "marker": "osD^v"[index % 5], "markersize": 3.5}
        figures.intervals(
            left, rows, [each.auroc for each in found], label=figures.shortened(predictor.label), **style
        )
        if predictor.is_risk:
            figures.intervals(others[0], rows, [each.observed_expected for each in found], **style)
    labels = [f"{figures.shortened(_level(group), 28)} ({group.events:,}/{group.n:,})" for group in groups]
    left.set_yticks(range(len(groups) + 1), [f"All ({result.events:,}/{result.n:,})", *labels])
    left.set(ylim=(len(groups) + 0.5, -0.5), xlabel="AUROC", xlim=(max(left.get_xlim()[0], -0.02), 1.01))
    for right in others:
        right.set_xlabel("Observed/expected")
        # Subgroups with no events lie at 0, and small ones have vast intervals.
        right.set_xscale("symlog", linthresh=2, linscale=2)
        right.set_xlim(-0.05, min(max(right.dataLim.x1 * 1.05, 2), 30))
        right.set_xticks([tick for tick in (0, 0.5, 1, 1.5, 2, 5, 20) if tick <= right.get_xlim()[1]])
        right.xaxis.set_major_formatter("{x:g}")
        right.minorticks_off()
        right.axvline(1, **figures.REFERENCE)
    for axes in (left, *others):
        axes.grid(False, axis="y")
        axes.tick_params(axis="y", length=0)
        for row in range(0, len(groups) + 1, 2):
            axes.axhspan(row - 0.5, row + 0.5, color=figures.PALE, alpha=0.45, linewidth=0, zorder=0)
    figures.legend_below(figure, left)
