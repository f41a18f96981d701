"""Which of two versions of a resource stands."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from periop.ehr.sources.fhir.context import REVISED
from periop.ehr.sources.fhir.elements import Resource, codes

IN_ERROR = "entered-in-error"
DELETED = "periop:deleted"


def statuses_of(resource: Resource) -> list[str | None]:
    return [resource.get("status"), *codes(resource.get("verificationStatus"))]


def _time(text: str | None) -> datetime | None:
    time = None if text is None else datetime.fromisoformat(text)
    return time and (time if time.tzinfo else time.replace(tzinfo=UTC))


def _strength(resource: Resource) -> int:
    statuses = statuses_of(resource)
    if IN_ERROR in statuses:
        return 3
    is_result = resource.get("resourceType") == "Observation"
    if any(status in REVISED for status in statuses) or (is_result and "cancelled" in statuses):
        return 2
    return 0 if is_result and resource.get("status") in ("registered", "preliminary") else 1


def precedence(resource: Resource) -> tuple[int | None, datetime | None, int, datetime | None]:
    meta, issued = resource.get("meta", {}), None
    number = str(meta.get("versionId", ""))
    with suppress(ValueError):  # the record tables count such a result as unreadable
        issued = _time(resource.get("issued"))
    return (
        int(number) if number.isdecimal() else None,
        _time(meta.get("lastUpdated")),
        _strength(resource),
        issued,
    )


def replaces(new: Resource, old: Resource) -> bool:
    """The higher version stands, else the later update, the stronger status, the later issue, or the later sent."""
    pairs: list[Any] = list(zip(precedence(new), precedence(old), strict=True))
    if old.get(DELETED) and all(None in pair for pair in pairs[:2]):
        return True
    return next(
        (bool(ours > theirs) for ours, theirs in pairs if None not in (ours, theirs) and ours != theirs), True
    )
