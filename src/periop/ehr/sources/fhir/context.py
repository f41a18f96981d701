"""What must be known about all the resources before any one of them can become a row."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from sys import intern
from urllib.parse import parse_qs, urlencode

from msgspec import convert

from periop.ehr.sources.fhir.cells import admission_flag, is_not_blood
from periop.ehr.sources.fhir.elements import Resource, start_of
from periop.ehr.sources.fhir.revisions import REVISED, statuses
from periop.ehr.sources.fhir.shapes import (
    NO_META,
    CodeableConcept,
    DomainResource,
    Encounter,
    FhirCondition,
    Location,
    Medication,
    Patient,
    Reference,
    ReferredTo,
    ServiceRequest,
    Specimen,
)

_CONTAINS = {
    "DiagnosticReport": "Observation",
    "Observation": "Observation",
    "Encounter": "Condition",
    "Procedure": "Condition",
}
_INHERITED = ("effectiveDateTime", "effectiveInstant", "effectivePeriod", "issued", "isMalformed")
_MOST_LINKS = 20
_ORIGINAL, _REVISION = ("", False), ("", True)
ALSO_THEIRS = ("refer", "seealso")
"""The links between two records of one person that are both in use."""


def entries(resource: Resource) -> Iterator[tuple[str | None, Resource]]:
    """A resource, or those in a Bundle, each with its full URL."""
    if resource.get("resourceType") != "Bundle":
        yield None, resource
        return
    for entry in resource.get("entry", ()):
        if "resource" in entry:
            for url, inner in entries(entry["resource"]):
                url = url or entry.get("fullUrl")
                name = (
                    None
                    if "id" in inner
                    else _condition(entry.get("request", {})) or (url and _last_part(url))
                )
                yield url, {**inner, "id": name} if name else inner


def _condition(request: Resource) -> str | None:
    """The identifier by which a conditional update or create names its resource, under a new URL each time."""
    return _identifier_in(request.get("ifNoneExist") or request.get("url", ""))


def _identifier_in(search: str) -> str | None:
    """``system|value``, or a bare value, from ``Patient?identifier=...``."""
    return parse_qs(search.rpartition("?")[2]).get("identifier", [""])[0] or None


@lru_cache(maxsize=2**10)
def _last_part(reference: str) -> str:
    return reference.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")


def id_in(reference: Resource) -> str | None:
    """The id that a Reference gives, with no other resource to go by."""
    return Context().id_of(convert(reference, Reference))


class Context:
    """References, merged patients, encounters within encounters, and which version of a resource is current."""

    def __init__(self) -> None:
        self._identified: dict[tuple[str, str], tuple[str, ...]] = {}
        self._ids: dict[str, str] = {}
        self._people: dict[str, str | None] = {}
        self._survivors: dict[str, str] = {}
        self._also: list[tuple[str, str]] = []
        self._main: dict[str, str] | None = None
        self._born: dict[str, str] = {}
        self._without_sex: set[str] = set()
        self._parents: dict[str, str] = {}
        self.versions: dict[type, dict[str, tuple[str, bool]]] = defaultdict(dict)
        self._subjects: dict[str, str] = {}
        self.bookings: dict[str | None, CodeableConcept] = {}
        self.drugs: dict[str | None, Medication] = {}
        self.places: dict[str | None, Location] = {}
        self.not_blood: set[str | None] = set()
        self._specimens = array("q")
        self._found_specimens: set[int] = set()
        self.with_disposition: set[str | None] = set()
        self.ends: dict[str | None, str] = {}
        self._diagnoses: dict[str, tuple[str, str | None]] = {}
        self._aliases: dict[str, str] = {}
        self.synthetic = False

    def learn(self, url: str | None, resource: DomainResource) -> None:
        name = resource.id
        if type(resource) is Specimen:
            if not is_not_blood(resource.type):
                if resource.type.coding or resource.type.text:
                    self._specimens.extend(hash(each) for each in (name, url and _last_part(url)) if each)
                return  # there may be millions
            self.not_blood.add(name)
        if url and _last_part(url) != name:
            self._ids[url] = name
            if isinstance(resource, FhirCondition):
                self._aliases[name] = _last_part(url)
        # A first version supersedes nothing, and most records have no other.
        is_first = resource.meta.version_id in ("", "1") and resource.status not in REVISED
        if is_first and resource.verification_status is None and not isinstance(resource, ReferredTo):
            return
        version = _version(resource)
        if name and (isinstance(resource, ReferredTo) or version[1] or not is_first):
            versions = self.versions[type(resource)]
            if version < versions.get(name, version):
                return
            versions[name] = version
        if isinstance(resource, ReferredTo):
            self._learn_referred_to(name, resource, is_revised=version[1])

    def _learn_referred_to(self, name: str, resource: ReferredTo, *, is_revised: bool) -> None:
        self._people.clear()
        self._main = None
        for each in resource.identifier:
            key = type(resource).__name__, each.value
            self._identified[key] = (*self._identified.get(key, ()), intern(each.system), name)
        match resource:
            case Encounter():
                self._learn_encounter(name, resource)
            case Patient():
                self._learn_patient(name, resource)
            case Medication():
                self.drugs[name] = resource
            case ServiceRequest(code=CodeableConcept() as code) if not is_revised:
                self.bookings[name] = code
            case Location(is_malformed=False):
                self.places[name] = resource

    def _learn_patient(self, name: str, patient: Patient) -> None:
        self.synthetic = (
            self.synthetic
            or any(tag.code == "HTEST" for tag in (*patient.meta.security, *patient.meta.tag))
            or any("synthea" in each.system for each in patient.identifier)
        )
        if patient.gender in (None, "unknown"):
            self._without_sex.add(name)
        if patient.birth_date:
            self._born[name] = intern(patient.birth_date)
        for link in patient.link:
            other = _as_text(link.other, "Patient")
            if link.type == "replaced-by":
                self._survivors[name] = other
            elif link.type == "replaces":
                self._survivors[_last_part(other)] = name
            elif link.type in ALSO_THEIRS and other and "RelatedPerson" not in other + link.other.type:
                self._also.append((name, other))

    def _learn_encounter(self, name: str, encounter: Encounter) -> None:
        if subject := _as_text(encounter.subject, "Patient"):
            self._subjects[name] = intern(subject)
        if encounter.part_of and (parent := _as_text(encounter.part_of, "Encounter")):
            self._parents[name] = parent
        elif encounter.period.end and not (encounter.setting and encounter.setting.code == "AMB"):
            self.ends[name] = encounter.period.end
        if encounter.hospitalization and encounter.hospitalization.discharge_disposition:
            self.with_disposition.add(name)
        for diagnosis in encounter.diagnosis:
            if condition := _last_part(diagnosis.condition.reference):
                flag = admission_flag(diagnosis.extension) or self._diagnoses.get(condition, (None, None))[1]
                self._diagnoses[condition] = name, flag

    def is_blood(self, specimen: str | None) -> bool:
        """Few sources ever ask, so the hashes are kept compactly until one does."""
        self._found_specimens.update(self._specimens)
        del self._specimens[:]
        return hash(specimen) in self._found_specimens

    def as_diagnosis(self, condition: str) -> tuple[str | None, str | None]:
        """The Encounter that lists a Condition, and whether it says that it was present on admission."""
        return self._diagnoses.get(condition) or self._diagnoses.get(
            self._aliases.get(condition, ""), (None, None)
        )

    def is_superseded(self, resource: DomainResource) -> bool:
        latest = self.versions[type(resource)].get(resource.id)
        return latest is not None and _version(resource) < latest

    def id_of(self, reference: Reference, kind: str = "") -> str | None:
        """By id, URL, search or identifier. ``kind`` is the type of resource that is expected."""
        text = reference.reference or _as_text(reference, kind)
        return self._resolved(text) if text else None

    def subject_of(self, resource: DomainResource) -> str | None:
        """The patient whom a resource is about, or if it names none, its Encounter's."""
        if known := self._people.get(resource.subject.reference):
            return known
        text = _as_text(resource.subject, "Patient")
        return self._person(text) if text else self.subject_of_encounter(resource)

    def subject_of_encounter(self, resource: DomainResource) -> str | None:
        within = resource.part_of if isinstance(resource, Encounter) else resource.encounter
        text = within and self._subjects.get(self.id_of(within, "Encounter") or "")
        return self._person(text) if text else None

    def _person(self, reference: str) -> str | None:
        """Each reference is followed once."""
        if reference not in self._people:
            self._people[reference] = self.patient(self._resolved(reference))
        return self._people[reference]

    def has(self, kind: type[ReferredTo], name: str | None) -> bool:
        return name in self.versions[kind]

    def patient(self, name: str | None) -> str | None:
        """The record that survived any merges."""
        name = self._followed(name, self._survivors)
        if not self._also or name is None:
            return name
        if self._main is None:
            self._main = self._main_records()
        return self._main.get(name, name)

    @property
    def merged(self) -> dict[str, str]:
        """The record that stands for each of the others of the same person."""
        names = {*self._survivors, *(self._resolved(each) for pair in self._also for each in pair)}
        return {name: main for name in names if (main := self.patient(name)) and main != name}

    def _main_records(self) -> dict[str, str]:
        """Links may run both ways, or to a record that is not here, or by another server's id to a stranger's."""
        group_of: dict[str, set[str]] = {}
        pairs = [
            (self._followed(one, self._survivors), self._followed(self._resolved(other), self._survivors))
            for one, other in sorted(self._also)
        ]
        for pair in pairs:
            together = {each for name in filter(None, pair) for each in group_of.get(name, {name})}
            births = sorted((self._born[name] for name in together if name in self._born), key=len)
            if all(births[-1].startswith(each) for each in births):
                group_of.update(dict.fromkeys(together, together))
        referring = {one for one, _ in pairs}

        def rank(name: str) -> tuple[int, bool, bool, bool, str]:
            lacks = not self.has(Patient, name), name in self._without_sex
            return -len(self._born.get(name, "")), *lacks, name in referring, name

        return {name: min(group, key=rank) for name, group in group_of.items()}

    def stay(self, encounter: str | None) -> str | None:
        """The outermost encounter."""
        return self._followed(encounter, self._parents) if encounter in self._parents else encounter

    def _resolved(self, reference: str) -> str:
        if "?" not in reference or not (identifier := _identifier_in(reference)):
            return self._ids.get(reference) or _last_part(reference)
        system, _, value = identifier.rpartition("|")
        pairs = self._identified.get((_last_part(reference.partition("?")[0]), value), ())
        named = {name for own, name in zip(pairs[::2], pairs[1::2], strict=True) if system in ("", own)}
        # An identifier that two resources share names neither.
        return named.pop() if len(named) == 1 else _last_part(identifier)

    def _followed(self, name: str | None, links: dict[str, str]) -> str | None:
        for _ in range(_MOST_LINKS):
            if name is None or name not in links:
                break
            name = self._resolved(links[name])
        return name


def _as_text(reference: Reference, kind: str) -> str:
    """A logical reference becomes the search for its identifier."""
    if reference.reference or not (identifier := reference.identifier):
        return reference.reference
    wanted = f"{identifier.system}|{identifier.value}".lstrip("|")
    return f"{kind}?{urlencode({'identifier': wanted})}"


def records_within(resource: Resource) -> Iterator[Resource]:
    """The results that a report or panel contains, or an Encounter's diagnoses, as if they stood alone."""
    kind = resource["resourceType"]
    wanted = _CONTAINS.get(kind)
    shared = {key: resource[key] for key in _INHERITED if key in resource and kind != "Encounter"}
    if kind == "Encounter":
        shared["encounter"] = {"reference": f"Encounter/{resource['id']}"}
    if kind == "Procedure":
        shared |= {"encounter": resource.get("encounter"), "onsetDateTime": start_of(resource, "performed")}
    for each in resource.get("contained", ()):
        if each["resourceType"] == wanted:
            yield {**shared, **each, "id": "", "subject": resource.get("subject", each.get("subject"))}


def _version(resource: DomainResource) -> tuple[str, bool]:
    """Later is greater. Of versions with no number or time, a revision beats what it revises."""
    meta = resource.meta
    if meta is NO_META and resource.verification_status is None:
        return _REVISION if resource.status in REVISED else _ORIGINAL
    order = meta.version_id.zfill(20) if meta.version_id.isdigit() else meta.last_updated or ""
    return order, any(status in REVISED for status in statuses(resource))
