"""How the live predictions have done. The platform's page shows it too, so it has only paragraphs and tables."""

import math
from collections.abc import Iterator, Mapping

from periop.ehr.columns import OUTCOMES
from periop.errors import counted
from periop.platform.performance.review import LiveReview, OutcomeReview
from periop.platform.reports.comparisons import comparison_tables
from periop.platform.reports.scores import score_blocks, verdict
from periop.platform.scoring.gaps import KINDS
from periop.reports import formats
from periop.reports.builders import builder
from periop.reports.document import Block, Document, Section, Table, Text

_STATUSES = {
    "completed": "closed, with no operation on record",
    "died": "the patient died first",
    "planned": "still planned",
}


@builder.register
def review_document(result: LiveReview) -> Document:
    cancelled = counted(result.bookings.get("cancelled", 0), "cancellation")
    names = [label for label, each in result.scores.items() if each.is_live] + (
        [result.live] if result.live else []
    )
    live = f"Live now: {'; '.join(names)}." if names else "No model is live."
    analysed = f"{counted(result.n, 'operation')} analysed of " if result.has_panel else ""
    panel = [
        Section("The panels" if len(result.by_version) > 1 else "The panel", _model(result)),
        Section("Clinicians and the panel", _clinicians(result)),
    ]
    return Document(
        "Performance of the live predictions",
        f"{analysed}{result.performed:,} performed; {cancelled}. {live}",
        [
            Section("Verdict", _verdicts(result)),
            *([Section("The scores", score_blocks(result.scores))] if result.scores else []),
            *(panel if result.has_panel else []),
            Section("Operations", _operations(result)),
            Section("Records", _records(result)),
        ],
    )


def _verdicts(result: LiveReview) -> Iterator[Block]:
    for label, found in result.scores.items():
        yield Text(f"{label}{'' if found.is_live else ', which is not live'}. {verdict(found)}", summary=True)
    if result.has_panel and not result.outcomes:
        yield Text(
            "It is too early to say: no operation with a panel's prediction has reached discharge.",
            summary=True,
        )
    elif result.live and result.live not in result.by_version:
        yield Text(f"The live model, {result.live}, has no analysed operation yet.", summary=True)
    for label, outcomes in result.by_version.items():
        yield Text(
            f"{label}{'' if label == result.live else ', which is not live'}: {_verdict(outcomes)}",
            summary=True,
        )


def _counts(name: str, caption: str, heading: str, counts: Mapping[str, int]) -> Iterator[Table]:
    if counts:
        rows = [[formats.capitalised(label), formats.count(number)] for label, number in counts.items()]
        yield Table(name, caption, [heading, "Number"], rows, summary=True)


def _model(result: LiveReview) -> Iterator[Block]:
    yield Text(
        "Each performed operation counts once, with the last prediction that was made before it began."
    )
    if not result.outcomes:
        return
    for number, (label, outcomes) in enumerate(result.by_version.items(), start=1):
        yield _measures(f"outcomes-{number}".removesuffix("-1"), label, outcomes)
    yield Text(
        "An outcome is unknown if the records cannot tell, and pending if it is too soon. A death counts once its "
        "whole horizon has passed. Complications wait, for up to 30 days, until every patient operated on earlier has "
        "gone home, because those without complications leave first."
    )
    if most := max(each.range_only for each in result.outcomes.values()):
        yield Text(
            f"Up to {counted(most, 'operation')} for each outcome had only a range of risks, because inputs were "
            "missing, and are left out.",
            summary=True,
        )


def _verdict(outcomes: Mapping[str, OutcomeReview]) -> str:
    judged = {OUTCOMES[name].lower(): each for name, each in outcomes.items() if each.n}
    if not judged:
        return "no outcome is known yet."
    findings = {
        "its risks have been clearly too low for": [
            n for n, each in judged.items() if each.observed_expected.is_above(1)
        ],
        "its risks have been clearly too high for": [
            n for n, each in judged.items() if each.observed_expected.is_below(1)
        ],
        "it is not yet shown to rank patients better than chance for": [
            n for n, each in judged.items() if not each.auroc.is_above(0.5)
        ],
    }
    said = [f"{words} {formats.joined(names)}" for words, names in findings.items() if names]
    return f"{'; '.join(said) or 'it ranks patients better than chance, and no risk is clearly too high or too low'}."


def _measures(name: str, label: str, outcomes: Mapping[str, OutcomeReview]) -> Table:
    return Table(
        name,
        f"Discrimination and calibration of {label}, with 95% intervals.",
        [
            "Outcome",
            "Operations",
            "Events",
            "Pending",
            "Unknown",
            "AUROC",
            "Observed / expected",
            "Calibration slope",
        ],
        [
            [
                OUTCOMES[name],
                *map(formats.count, (each.n, each.events, each.pending, each.unknown)),
                *map(formats.estimate, (each.auroc, each.observed_expected, each.calibration_slope)),
            ]
            for name, each in outcomes.items()
        ],
        note=formats.notes((OUTCOMES[name], each.auroc.note) for name, each in outcomes.items()),
        summary=True,
    )


def _clinicians(result: LiveReview) -> Iterator[Block]:
    yield Text(
        "Only estimates made before the operation, and before any risk for that patient had been shown to their "
        "author, are compared. The first for each operation meets the prediction that stood at that moment "
        "or, if that was only a range, the operation's last."
    )
    if result.clinicians:
        yield from comparison_tables("clinicians", result.clinicians, "Clinicians", "Model")
    else:
        yield Text("No such estimate has an outcome yet.")
    yield from _counts("estimates", "Every estimate.", "Estimates", result.estimates)
    yield from _counts("feedback", "Feedback on the patient page and on cards.", "Feedback", result.feedback)


def _operations(result: LiveReview) -> Iterator[Block]:
    bookings = {_STATUSES.get(status, status): count for status, count in result.bookings.items()}
    yield from _counts("bookings", "What became of each booking.", "Bookings", bookings)
    if not result.has_panel:
        yield from _counts(
            "feedback", "Feedback on the patient page and on cards.", "Feedback", result.feedback
        )
        return
    yield from _counts("excluded", "Performed operations that are not analysed.", "Reason", result.excluded)
    if result.other_code:
        yield Text(
            f"Of those analysed, {result.other_code:,} had a code other than the booked one. They count with the "
            "prediction for what was booked, which is the one that clinicians saw.",
            summary=True,
        )
    if result.versions:
        rows = [[label, formats.count(number)] for label, number in result.versions.items()]
        yield Table(
            "versions", "The models that made the analysed predictions.", ["Model", "Operations"], rows
        )


def _records(result: LiveReview) -> Iterator[Block]:
    if result.understood:
        yield Table(
            "understood",
            "The share of each kind of record that was understood.",
            ["Records", "Held", "Not understood", "Understood"],
            [
                # Rounded down, so that 100% means all.
                [
                    formats.capitalised(KINDS[kind]),
                    *map(formats.count, (each.held, each.unread)),
                    f"{math.floor(1000 * each.share) / 10:g}%",
                ]
                for kind, each in result.understood.items()
            ],
            note="A record that is not understood makes its patient's risk a range. periop ehr codes lists their codes."
            * any(each.unread for each in result.understood.values()),
            summary=True,
        )
    if result.awaiting_patient:
        yield Text(
            f"Waiting for a Patient with the number that they name: {counted(result.awaiting_patient, 'record')}.",
            summary=True,
        )
