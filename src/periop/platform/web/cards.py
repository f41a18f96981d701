"""An operation as a CDS Hooks card."""

import re
from datetime import datetime
from typing import Any

from periop.platform.db.operations import BookedOperation
from periop.platform.web import wording
from periop.reports.document import DISCLAIMER, SYNTHETIC_LABEL

_LONGEST_SUMMARY = 139
_MARKDOWN = re.compile(r"(?![,.:;](?: |$))[!-/:-@\[-`{-~]")
_OVERRIDE_REASONS = [
    {"system": "urn:periop:override", "code": code, "display": display}
    for code, display in (("too-high", "The risks seem too high"), ("too-low", "The risks seem too low"))
]


def _plain(text: str) -> str:
    """The records' own words, which must not be taken for Markdown."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def card(operation: BookedOperation, name: str, address: str, now: datetime) -> dict[str, Any]:
    prediction, description = operation.prediction, " ".join(operation.details["description"].split())
    summary = f"{wording.headline(prediction) if prediction else 'No risk is available'}: {description}"
    paragraphs = [f"**{_plain(description[:300])}**, {wording.booked(operation)}."]
    if operation.is_overdue(now):
        paragraphs.append("The booked time has passed. Nothing recorded after it is used.")
    if prediction:
        rows = [
            f"| {_plain(each.label)} | {wording.risk_of(prediction, each)} | {wording.flag(prediction, each)} |"
            for each in wording.outcomes_of(prediction)
        ]
        made = operation.local(prediction.made_at)
        source = (
            "from the stored records"
            if operation.id
            else "using the records sent with this call, and not kept"
        )
        paragraphs += [
            *wording.cautions(prediction),
            "\n".join(["| Outcome | Risk | |", "|---|--:|---|", *rows]),
            *map(_plain, wording.gaps(prediction)),
            f"Predicted on {wording.moment(made)} by {_plain(prediction.version.label)}, {source}.",
        ]
    else:
        paragraphs.append(_plain(operation.details["problem"]))
    paragraphs.append(" ".join([DISCLAIMER, *[SYNTHETIC_LABEL] * operation.is_synthetic]))
    found: dict[str, Any] = {
        "uuid": name,
        "summary": summary if len(summary) <= _LONGEST_SUMMARY else f"{summary[: _LONGEST_SUMMARY - 1]}…",
        "indicator": "warning" if prediction and prediction.high_risks else "info",
        "source": {"label": "periop"},
        "detail": "\n\n".join(paragraphs),
    }
    if operation.id:
        link = {"label": "What drives these risks" if prediction else "Open in periop", "type": "absolute"}
        found["links"] = [link | {"url": f"{address}/operations/{operation.id}"}]
    if operation.id and prediction:
        found["overrideReasons"] = _OVERRIDE_REASONS
        found["extension"] = {
            "periop.prediction": prediction.id,
            "periop.predictedAt": prediction.made_at.isoformat(),
        }
    return found
