"""Searches whose results are not all there: a page is missing, or the server withheld part of the record."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from periop.ehr.sources.fhir.elements import TABLES, Resource, codes

ONE_PAGE = "only some pages of the search are here"
WITHHELD = "the server left out part of the record"
EPIC_HARMLESS, _EPIC_WITHHELD = frozenset({"4101", "4119"}), "59204"
_TYPES = (
    *TABLES,
    "ServiceRequest",
    "Appointment",
    "Location",
    "Medication",
    "AllergyIntolerance",
    "Immunization",
)
_LOSSES = frozenset(
    {"suppressed", "incomplete", "too-costly", "timeout", "throttled", "forbidden", "transient", "exception"}
)


def is_harmless(outcome: Resource) -> bool:
    """Whether an OperationOutcome leaves a search's results whole, as Epic's "no results" (4101) does."""

    def harmless(issue: Resource) -> bool:
        details = set(codes(issue.get("details")))
        if _EPIC_WITHHELD in details or issue.get("severity") not in ("information", "warning"):
            return False
        return bool(details & EPIC_HARMLESS) or issue.get("code") not in _LOSSES

    return all(map(harmless, outcome.get("issue", ())))


def is_redacted(bundle: Resource) -> bool:
    """Whether its security labels say that records were taken out."""
    return any(each.get("code") == "REDACTED" for each in bundle.get("meta", {}).get("security", ()))


@dataclass
class _Search:
    """The pages that ask for one type of resource about one patient, or about all."""

    linked: set[str] = field(default_factory=set)
    found: set[str] = field(default_factory=set)
    total: int = 0
    withheld: bool = False

    def fault(self, pages: set[str]) -> str | None:
        if self.withheld:
            return WITHHELD
        is_whole = len(self.found) >= self.total if self.total and not self.linked else self.linked <= pages
        return None if is_whole or 0 < self.total <= len(self.found) else ONE_PAGE


class Searches:
    def __init__(self) -> None:
        self._searches: dict[tuple[str | None, str | None], _Search] = defaultdict(_Search)
        self._pages: set[str] = set()

    def learn(self, bundle: Resource) -> None:
        entries = [each for each in bundle.get("entry", ()) if "resource" in each]
        for entry in entries:
            if entry["resource"].get("resourceType") == "Bundle":
                self.learn(entry["resource"])
        if bundle.get("type") != "searchset":
            return
        links = {each.get("relation"): each.get("url", "") for each in bundle.get("link", ())}
        outcomes = [
            each["resource"] for each in entries if each["resource"]["resourceType"] == "OperationOutcome"
        ]
        matches = [each for each in entries if each.get("search", {}).get("mode", "match") == "match"]
        found = [each for each in matches if each["resource"]["resourceType"] != "OperationOutcome"]
        search = self._searches[_scope(links, [each["resource"] for each in found])]
        self._pages.add(links.get("self", ""))
        search.linked.update(filter(None, [links.get("next")]))
        search.withheld |= is_redacted(bundle) or not all(map(is_harmless, outcomes))
        search.total = max(search.total, int(bundle.get("total", 0)) - (len(matches) - len(found)))
        search.found.update(
            each["resource"].get("id") or each.get("fullUrl") or str(len(search.found) + number)
            for number, each in enumerate(found)
        )

    def gaps(self) -> Iterator[tuple[str | None, str | None, str]]:
        """The reference to a patient, the type of resource and the cause. None stands for any."""
        for (patient, kind), search in self._searches.items():
            if cause := search.fault(self._pages):
                yield patient, kind, cause


def _scope(links: dict[str, str], found: list[Resource]) -> tuple[str | None, str | None]:
    """The patient and type that were asked for, by the search's address or else by what it found."""
    address = urlsplit(links.get("self") or links.get("next") or "")
    asked, path = parse_qs(address.query), address.path.rstrip("/").split("/")
    subjects = {
        each.get("subject", {}).get("reference") for each in found if each["resourceType"] != "Patient"
    }
    subjects -= {None}
    patient = next((asked[name][0] for name in ("patient", "subject") if name in asked), None)
    if "Patient" in path[-3:-2]:  # Patient/1/Condition, or Patient/1/$everything
        patient = path[-2]
    if len(subjects) == 1:
        patient = subjects.pop()
    kinds = {each["resourceType"] for each in found}
    kind = path[-1] if path[-1] in (*_TYPES, *kinds) else None
    if kind is None and len(kinds) == 1 and not path[-1].startswith("$"):
        kind = kinds.pop()
    return None if patient is None or "," in patient else patient, kind
