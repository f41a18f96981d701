"""Reading one patient's records from the record system, page by page, into the form of a prefetch."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from time import sleep
from typing import Any
from urllib.parse import quote_plus, urlencode

import httpx2
from authlib.integrations.httpx_client import OAuth2Client

from periop.ehr.sources.fhir.elements import Resource
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.errors import RemoteError
from periop.platform.fhir.entries import SHARED, KeptResource, canonical
from periop.platform.fhir.prefetch import DRUGS, KIND_OF, NOT_LABORATORY, ObservationCodes, read_prefetch
from periop.platform.fhir.references import ID
from periop.remote.calls import FHIR_JSON, calling, get_json, in_configuration, malformed

_PAGE_SIZE, _MOST_PAGES, _MOST_RESOURCES, _MOST_REFERRED_TO = 200, 500, 50_000, 300
_CALLS_AT_ONCE = 6
_MOST_MERGED = 3
# IIS refuses a query of over 2,048 characters.
_LONGEST_CODES = 1500
_OF_THE_PERSON = ("Encounter", "Condition", "Observation")
_ELSEWHERE = "some may be under another record of this patient's"
_SECONDS_WHEN_THROTTLED = 1
_UNKNOWN = (400, 404, 405, 422, 501)
CATEGORIES = ("laboratory", "vital-signs", "survey", "exam")
_FAILURE = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "exception"}]}
_REFERENCE = re.compile(rf'"reference":"(?:[^"]*/)?((?:{"|".join(SHARED)})/{ID})')
_ID = re.compile(rf"(?!\.+$){ID}")


def kinds_to_read(*, has_panel: bool) -> list[str]:
    """No score asks for drugs or wards."""
    return [kind for kind in (*KIND_OF.values(), *SHARED) if has_panel or kind not in (*DRUGS, *SHARED)]


@dataclass(frozen=True)
class PatientSearch:
    """``observation_codes`` are asked for by name from a server that will not give all of a patient's observations."""

    client: OAuth2Client
    fhir_base: str
    patient_id: str
    observation_codes: ObservationCodes

    def patient(self) -> Resource:
        if not _ID.fullmatch(self.patient_id):
            raise malformed(self.fhir_base, "a patient's id that FHIR does not allow")
        found = self.read(f"Patient/{self.patient_id}")
        if (found.get("resourceType"), found.get("id")) != ("Patient", self.patient_id):
            raise malformed(self.fhir_base, "something other than the patient's own record")
        return found

    def read(self, reference: str) -> dict[str, Any]:
        return self._get(f"{self.fhir_base}/{reference}")

    def records(self, kinds: Collection[str]) -> dict[str, Any]:
        """By the prefetch's keys. A kind that the server does not offer is absent, and one that failed says so."""
        keys = [key for key, kind in KIND_OF.items() if kind in kinds and _ID.fullmatch(self.patient_id)]
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
            found = {
                key: answer
                for answers in pool.map(self._under, keys)
                for key, answer in answers.items()
                if answer
            }
            bundles = [each for each in found.values() if "entry" in each]
            latest, asked = bundles, set[str]()
            # A bed names its ward in turn.
            while named := {each for one in latest for each in _REFERENCE.findall(canonical(one))} - asked:
                wanted = sorted(each for each in named if each.partition("/")[0] in kinds)
                wanted = wanted[: _MOST_REFERRED_TO - len(asked)]
                asked.update(wanted)
                latest = list(filter(None, pool.map(self._referred_to, wanted)))
                bundles[0]["entry"].extend(
                    {"resource": each, "search": {"mode": "include"}} for each in latest
                )
        return found

    def under_merged_records(self, patient: Resource) -> dict[str, str]:
        """The gaps, if another record of this person's may still hold some. Most servers move them all in a merge."""
        try:
            others = [name for _, name in KeptResource.of(patient, None).mentions]
        except MALFORMED:
            return dict.fromkeys(_OF_THE_PERSON, _ELSEWHERE)
        gaps = set[str]()
        for other in others[:_MOST_MERGED]:
            theirs = read_prefetch(replace(self, patient_id=other).records(_OF_THE_PERSON))
            gaps |= {
                *theirs.gaps,
                *(kind for kind, each in theirs.entries if f"Patient/{other}" in canonical(each)),
            }
        return {kind: _ELSEWHERE for kind in _OF_THE_PERSON if kind in gaps or others[_MOST_MERGED:]}

    def _referred_to(self, reference: str) -> Resource | None:
        """A drug or a ward. Without it, the record that names it counts as unread."""
        with suppress(RemoteError):
            found = self.read(reference)
            return found if f"{found.get('resourceType')}/{found.get('id')}" == reference else None
        return None

    def _under(self, key: str) -> dict[str, Resource | None]:
        if (found := self._search(kind := KIND_OF[key])) or kind != "Observation":
            return {key: found}
        # US Core obliges a server only to search by category or code, and Epic does no more.
        laboratory = self._search(kind, category=CATEGORIES[0])
        # A category that is forbidden may hold something, and one that the server does not know holds nothing.
        others = [self._search(kind, _UNKNOWN, category=each) for each in CATEGORIES[1:]]
        return {
            key: laboratory and _joined([laboratory, *self._by_code(self.observation_codes.tests)]),
            NOT_LABORATORY: _joined([*others, *self._by_code(self.observation_codes.others)]),
        }

    def _by_code(self, codes: Collection[str]) -> list[Resource | None]:
        """This finds what has no category. So however it fails, the latest may be missing."""
        escaped = [re.sub(r"[\\,|$]", r"\\\g<0>", each) for each in sorted(codes)]
        return [self._search("Observation", (), code=",".join(some)) for some in _short_lists(escaped)]

    def _search(
        self, kind: str, not_offered: Collection[int] = (*_UNKNOWN, 403), **narrowing: str
    ) -> Resource | None:
        try:
            return self.patient() if kind == "Patient" else self._pages(kind, narrowing)
        except RemoteError as error:
            if error.fields.get("status") in not_offered:
                return None
            _log(kind, error)
            return _FAILURE

    def _get(self, address: str) -> dict[str, Any]:
        """A server that limits the rate of calls is asked once more."""
        try:
            return get_json(self.client, address, FHIR_JSON)
        except RemoteError as error:
            if error.fields.get("status") != 429:
                raise
        sleep(_SECONDS_WHEN_THROTTLED)
        return get_json(self.client, address, FHIR_JSON)

    def _pages(self, kind: str, narrowing: Mapping[str, str]) -> Resource:
        """As one Bundle, which still has a next link if any page was not read."""
        query = urlencode({"patient": self.patient_id, **narrowing, "_count": _PAGE_SIZE})
        address: str | None = f"{self.fhir_base}/{kind}?{query}"
        pages, seen, held = list[Resource](), set[str](), 0
        while address and address not in seen and len(pages) < _MOST_PAGES and held < _MOST_RESOURCES:
            seen.add(address)
            try:
                page = self._get(address)
                with calling(address):
                    following = _next_of(page, address)
                    held += len(
                        _together(kind, [page], is_whole=True, total=int(page.get("total", 0)))["entry"]
                    )
            except RemoteError as error:
                if not pages:
                    raise
                _log(kind, error)
                break
            pages.append(page)
            address = following
        return _together(
            kind, pages, is_whole=not address, total=max(int(each.get("total", 0)) for each in pages)
        )


def _short_lists(codes: Iterable[str]) -> Iterator[list[str]]:
    some, length = list[str](), 0
    for code in codes:
        added = len(quote_plus(f"{code},"))
        if some and length + added > _LONGEST_CODES:
            yield some
            some, length = [], 0
        some.append(code)
        length += added
    yield from [some] * bool(some)


def _joined(searches: Sequence[Resource | None]) -> Resource | None:
    """Several searches for observations, as one that is whole only if each of them is."""
    bundles = [each for each in searches if each and each is not _FAILURE]
    is_whole = _FAILURE not in searches and all(_is_whole("Observation", each) for each in bundles)
    return _together("Observation", bundles, is_whole=is_whole, total=0) if bundles else _FAILURE


def _next_of(page: Resource, address: str) -> str | None:
    if (page["resourceType"], page.get("type", "searchset")) != ("Bundle", "searchset"):
        raise ValueError
    links = (each["url"] for each in page.get("link", ()) if each["relation"] == "next")
    return next((str(httpx2.URL(address).join(each)) for each in links), None)


def _together(kind: str, bundles: Iterable[Resource], *, is_whole: bool, total: int) -> Resource:
    """Pages may overlap if the records change meanwhile. The ``total`` then shows whether any slipped between them."""
    entries, labels = dict[object, Resource](), list[Resource]()
    for bundle in bundles:
        labels += bundle.get("meta", {}).get("security", ())
        for entry in bundle.get("entry", ()):
            resource = entry["resource"]
            entries[
                resource["id"] if resource["resourceType"] == kind and "id" in resource else len(entries)
            ] = entry
    found = {
        "resourceType": "Bundle",
        "total": total,
        "meta": {"security": labels},
        "entry": list(entries.values()),
    }
    return found | {"link": [] if is_whole else [{"relation": "next"}]}


def _is_whole(kind: str, bundle: Resource) -> bool:
    matches = sum(each["resource"]["resourceType"] == kind for each in bundle["entry"])
    return not bundle["link"] and matches >= bundle["total"]


def _log(kind: str, error: RemoteError) -> None:
    logging.getLogger("periop.platform").error(
        "Reading a patient's %s resources: %s", kind, in_configuration(error)
    )
