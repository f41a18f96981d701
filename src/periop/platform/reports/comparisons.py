"""Two sets of risks side by side."""

from collections.abc import Iterator, Mapping

from periop.ehr.columns import OUTCOMES
from periop.platform.performance.comparison import PairedComparison
from periop.reports import formats
from periop.reports.document import Table


def comparison_tables(
    name: str, comparisons: Mapping[str, PairedComparison], a: str, b: str
) -> Iterator[Table]:
    """``a`` and ``b`` are what the two are called."""
    labelled = {OUTCOMES[outcome]: each for outcome, each in comparisons.items()}
    yield Table(
        f"{name}-ranking",
        f"AUROC, with 95% intervals. A positive difference favours the {b.lower()}.",
        ["Outcome", "Operations", "Events", a, b, "Difference"],
        [
            [
                *(label, formats.count(each.n), formats.count(each.events)),
                *map(formats.estimate, (each.a.auroc, each.b.auroc)),
                formats.estimate(each.auroc_difference, 3),
            ]
            for label, each in labelled.items()
        ],
        note=formats.notes((label, each.auroc_difference.note) for label, each in labelled.items()),
        summary=True,
    )
    yield Table(
        f"{name}-calibration",
        "Observed over expected events (1 is right; above 1, the risks are too low) and Brier score (lower is better).",
        ["Outcome", *(f"{measure}, {who.lower()}" for measure in ("O/E", "Brier") for who in (a, b))],
        [
            [
                label,
                *(formats.estimate(side.observed_expected) for side in (each.a, each.b)),
                *(formats.estimate(side.brier, 3) for side in (each.a, each.b)),
            ]
            for label, each in labelled.items()
        ],
        summary=True,
    )
