"""An operation as a CDS Hooks card."""

import re
from datetime import datetime
from typing import Any

from periop.platform.db.operations import BookedOperation, StoredPrediction
from periop.platform.web import wording
from periop.reports.document import DISCLAIMER, SYNTHETIC_LABEL

_LONGEST_SUMMARY = 139
_MARKDOWN = re.compile(r"(?![,.:;](?: |$)|(?<=[a-z])-[a-z])[!-/:-@\[-`{-~]")
_OVERRIDE_REASONS = [
    {"system": "urn:periop:override", "code": code, "display": display}
    for code, display in (("too-high", "The risks seem too high"), ("too-low", "The risks seem too low"))
]


def _plain(text: str) -> str:
    """The records' own words, which must not be taken for Markdown."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _paragraphs(prediction: StoredPrediction, operation: BookedOperation) -> list[str]:
    rows = [
        f"| {_plain(each.label)} | {wording.risk_of(prediction, each)} | {wording.flag(prediction, each)} |"
        for each in wording.outcomes_of(prediction)
    ]
    made = wording.moment(operation.local(prediction.made_at))
    source = (
        "from the stored records" if operation.id else "using the records sent with this call, and not kept"
    )
    return [
        *map(_plain, wording.cautions(prediction)),
        "\n".join(
            [
                f"| {_plain(wording.title(prediction.version)) if prediction.score else 'Outcome'} | Risk | |",
                "|---|--:|---|",
                *rows,
            ]
        ),
        *map(_plain, wording.gaps(prediction)),
        *([_plain(wording.confirmation(prediction, operation))] if prediction.score else []),
        f"Predicted on {made} by {_plain(prediction.version.label)}, {source}.",
    ]


def card(
    operation: BookedOperation, name: str, address: str, now: datetime, *, can_launch: bool
) -> dict[str, Any]:
    shown, description = operation.shown, " ".join(operation.details["description"].split())
    none = "Give the team's estimate first" if operation.awaits_estimate else "No risk is available"
    summary = f"{wording.headline(shown[0]) if shown else none}: {description}"
    paragraphs = [f"**{_plain(description[:300])}**, {wording.booked(operation)}."]
    if operation.is_overdue(now) and operation.prediction:
        paragraphs.append("The booked time has passed. Nothing recorded after it is used by the panel.")
    paragraphs += [text for each in shown for text in _paragraphs(each, operation)]
    problems = [f"{wording.title(each.version)}: {each.problem}" for each in operation.scores if each.problem]
    paragraphs += map(_plain, filter(None, (operation.details["problem"], *problems)))
    paragraphs.append(" ".join([DISCLAIMER, *[SYNTHETIC_LABEL] * operation.is_synthetic]))
    found: dict[str, Any] = {
        "uuid": name,
        "summary": summary if len(summary) <= _LONGEST_SUMMARY else f"{summary[: _LONGEST_SUMMARY - 1]}…",
        "indicator": "warning" if any(each.high_risks or wording.is_high(each) for each in shown) else "info",
        "source": {"label": "periop"},
        "detail": "\n\n".join(paragraphs),
    }
    label = (
        "Check the answers" if operation.scores else "What drives these risks" if shown else "Open in periop"
    )
    links = [{"label": label, "type": "smart", "url": f"{address}/smart/launch"}] * can_launch
    if operation.id:
        label = "Open in periop's worklist" if can_launch else label
        links.append({"label": label, "type": "absolute", "url": f"{address}/operations/{operation.id}"})
    if links:
        found["links"] = links
    if operation.id and shown:
        found["overrideReasons"] = _OVERRIDE_REASONS
        found["extension"] = {
            "periop.prediction": shown[0].id,
            "periop.predictedAt": shown[0].made_at.isoformat(),
        }
    return found
