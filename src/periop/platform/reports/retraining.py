"""The report of `periop ehr retrain`."""

from collections.abc import Callable, Iterator
from functools import partial

from periop.ehr.columns import OUTCOMES
from periop.errors import counted
from periop.platform.performance.comparison import PairedComparison
from periop.platform.performance.retraining import Retraining
from periop.platform.reports.comparisons import comparison_tables
from periop.reports import figures, formats
from periop.reports.builders import builder
from periop.reports.document import Block, Bullets, Chart, Code, Document, Figure, Section, Text
from periop.stats.performance.record import Performance


@builder.register
def retraining_document(result: Retraining) -> Document:
    return Document(
        "A challenger against the current model",
        f"{result.challenger} against {result.current}, on {counted(result.tested_on, 'operation')} "
        f"from {result.test_from}",
        [
            Section("What was found", _findings(result)),
            Section("Outcome by outcome", _details(result)),
            Section(
                "Fitting the challenger",
                [Bullets(result.fitting_notes, summary=True)] * bool(result.fitting_notes),
            ),
            Section("Methods", [Bullets(list(_methods(result)))]),
        ],
    )


def _is_off(measures: Performance) -> bool:
    return measures.observed_expected.excludes(1)


def _findings(result: Retraining) -> Iterator[Block]:
    def where(test: Callable[[PairedComparison], bool]) -> str:
        return (
            formats.joined(OUTCOMES[name].lower() for name, each in result.outcomes.items() if test(each))
            or "none"
        )

    yield Bullets(
        [
            f"The challenger ranks clearly better for: {where(lambda each: each.auroc_difference.is_above(0))}.",
            f"It ranks clearly worse for: {where(lambda each: each.auroc_difference.is_below(0))}.",
            f"Its risks are clearly too high or too low for: {where(lambda each: _is_off(each.b))}.",
            f"The current model's are clearly too high or too low for: {where(lambda each: _is_off(each.a))}.",
            *([f"Only the challenger predicts {formats.joined(result.added)}."] if result.added else []),
        ],
        summary=True,
    )
    yield Text("The challenger is stored, and is not live. To make it so, and to go back:", summary=True)
    commands = (f"promote {result.version}", "undo")
    yield Code("\n".join(f"periop platform {each} --database URL" for each in commands), summary=True)


def _details(result: Retraining) -> Iterator[Block]:
    if known := {
        name: each for name, each in result.outcomes.items() if each.auroc_difference.low is not None
    }:
        caption = "The challenger's AUROC less the current model's, with 95% intervals."
        yield Chart("differences", caption, partial(_differences, known), height=1 + 0.25 * len(known))
    yield from comparison_tables("models", result.outcomes, "Current", "Challenger")


def _differences(comparisons: dict[str, PairedComparison], figure: Figure) -> None:
    axes, rows = figure.subplots(), range(len(comparisons))
    axes.axvline(0, color=figures.GREY, linewidth=1)
    figures.intervals(
        axes, rows, [each.auroc_difference for each in comparisons.values()], color=figures.colour(0)
    )
    axes.set_yticks(rows, [OUTCOMES[name] for name in comparisons])
    axes.set(
        ylim=(len(comparisons) - 0.4, -0.6),
        xlabel="Difference in AUROC (to the right, the challenger is better)",
    )


def _methods(result: Retraining) -> Iterator[str]:
    yield (
        f"The challenger was fitted, as by periop ehr train, to {counted(result.trained_on, 'stored operation')} "
        f"before {result.test_from}. Another {result.set_aside:,} were set aside, because those patients were also "
        "operated on later. The model that was compared is the one that is stored."
    )
    yield (
        "Both models scored the same later operations, from what the records say was known before each began. "
        "Outcomes that are unknown or too recent are left out."
    )
    yield (
        "AUROCs are compared by DeLong's test. “Clearly” means that the 95% interval excludes no difference; over "
        f"{counted(len(result.outcomes), 'outcome')}, some may do so by chance."
    )
