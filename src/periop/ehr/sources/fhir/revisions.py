"""Which of two versions of a resource stands."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, ClassVar

from periop.ehr.sources.fhir.elements import Resource, codes
from periop.ehr.sources.fhir.shapes import NO_CONCEPT, DomainResource, Observation, Reference

IN_ERROR = "entered-in-error"
REVISED = ("amended", "corrected", IN_ERROR)
DELETED = "periop:deleted"


def statuses_of(resource: Resource) -> list[str | None]:
    return [resource.get("status"), *codes(resource.get("verificationStatus"))]


def statuses(resource: DomainResource) -> list[str]:
    verified = resource.verification_status or NO_CONCEPT
    return [each.lower() for each in (resource.status, *verified.codes, verified.name)]


def instant_of(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _time(text: str | None) -> datetime | None:
    return None if text is None else instant_of(text)


def _strength(resource: Resource) -> int:
    said = statuses_of(resource)
    if IN_ERROR in said:
        return 3
    is_result = resource.get("resourceType") == "Observation"
    if any(status in REVISED for status in said) or (is_result and "cancelled" in said):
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
        self._found: dict[tuple[object, ...], set[tuple[tuple[Any, ...], int, int]]] = {}

    def learn(self, resource: DomainResource) -> None:
        rank = precedence(resource.as_json())
        self._found.setdefault(_name(resource), set()).add((rank, *_reading(resource)))

    def is_outranked(self, resource: DomainResource) -> bool:
        latest = self._latest(resource)
        return bool(latest) and all(precedence(resource.as_json()) != rank for rank, _, _ in latest)

    def is_disputed(self, resource: DomainResource) -> bool:
        """Whether a version as late as this one gives another value for the same test."""
        if not (latest := self._latest(resource)):
            return False
        test, value = _reading(resource)
        return any(test == other and value != theirs for _, other, theirs in latest)

    def _latest(self, resource: DomainResource) -> list[tuple[tuple[Any, ...], int, int]]:
        versions = list(self._found.get(_name(resource), ()))
        for step in range(len(versions[0][0]) if versions else 0):
            if None not in (marks := [rank[step] for rank, _, _ in versions]):
                last = max(marks)
                versions = [each for each in versions if each[0][step] == last]
        return versions


def _name(resource: DomainResource) -> tuple[type, str, str | Reference]:
    """With the subject, since some exports number each patient's resources from 1."""
    return type(resource), resource.id, resource.subject.reference or resource.subject


def _reading(resource: DomainResource) -> tuple[int, int]:
    """Stands for what was measured and when, and for what was found."""
    if not isinstance(resource, Observation):
        return 0, 0
    result = resource.as_json()
    values = [
        each.get("valueQuantity", {}).get("value", each.get("valueString"))
        for each in (result, *resource.component)
    ]
    return hash((*sorted(codes(result.get("code"))), resource.effective)), hash(tuple(values))


class ReissuedResults:
    """Results that a laboratory sends again under a new id, with the same identifier, test and time of sampling."""

    RANKS: ClassVar = {"preliminary": 0, "amended": 2, "corrected": 2}

    def __init__(self) -> None:
        self.best: dict[object, tuple[int, float]] = {}

    def learn(self, result: Observation) -> None:
        """Final results are too many to remember, so they are compared only as they are read."""
        if result.identifier and result.status in self.RANKS:
            self.best.setdefault(self._key(result), (0, 0))
            self.is_replaced(result)

    def is_replaced(self, result: Observation) -> bool:
        if not result.identifier or (key := self._key(result)) not in self.best:
            return False
        issued = 0.0
        with suppress(ValueError):
            issued = instant_of(result.issued or "").timestamp()
        rank = self.RANKS.get(result.status, 1), issued
        self.best[key] = max(rank, self.best[key])
        return rank < self.best[key]

    @staticmethod
    def _key(result: Observation) -> object:
        first = result.identifier[0] if isinstance(result.identifier, list | tuple) else result.identifier
        value = first.get("value") if isinstance(first, dict) else first
        return (
            result.subject.reference or result.subject,
            str(value or result.id),
            result.code,
            result.effective,
        )
