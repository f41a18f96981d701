"""Which of two versions of a resource stands."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from periop.ehr.sources.fhir.elements import Resource, codes, start_of

IN_ERROR = "entered-in-error"
REVISED = ("amended", "corrected", IN_ERROR)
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


class ResourceCopies:
    """Records that files hold more than once. Files have no order, so a tie between two results settles nothing."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, ...], set[tuple[tuple[Any, ...], int, int]]] = {}

    def learn(self, resource: Resource) -> None:
        self._found.setdefault(_name(resource), set()).add((precedence(resource), *_reading(resource)))

    def is_outranked(self, resource: Resource) -> bool:
        latest = self._latest(resource)
        return bool(latest) and all(precedence(resource) != rank for rank, _, _ in latest)

    def is_disputed(self, resource: Resource) -> bool:
        """Whether a version as late as this one gives another value for the same test."""
        if not (latest := self._latest(resource)):
            return False
        test, value = _reading(resource)
        return any(test == other and value != theirs for _, other, theirs in latest)

    def _latest(self, resource: Resource) -> list[tuple[tuple[Any, ...], int, int]]:
        versions = list(self._found.get(_name(resource), ())) if self._found else []
        for step in range(len(versions[0][0]) if versions else 0):
            if None not in (marks := [rank[step] for rank, _, _ in versions]):
                last = max(marks)
                versions = [each for each in versions if each[0][step] == last]
        return versions


def _name(resource: Resource) -> tuple[str, ...]:
    """With the subject, since some exports number each patient's resources from 1."""
    subject = resource.get("subject", {})
    return resource["resourceType"], resource.get("id", ""), str(subject.get("reference") or subject)


def _reading(result: Resource) -> tuple[int, int]:
    """Stands for what was measured and when, and for what was found."""
    values = [
        each.get("valueQuantity", {}).get("value", each.get("valueString"))
        for each in (result, *result.get("component", ()))
    ]
    return hash((*sorted(codes(result.get("code"))), start_of(result, "effective"))), hash(tuple(values))
