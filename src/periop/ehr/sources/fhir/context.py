"""What must be known about all the resources before any one of them can become a row."""

from collections.abc import Iterator
from sys import intern
from urllib.parse import parse_qs, urlencode

from periop.ehr.sources.fhir.elements import Resource, codes, concept_of, extensions, words
from periop.ehr.sources.fhir.revisions import REVISED

REFERRED_TO = ("Patient", "Encounter", "Medication", "Location", "ServiceRequest")
INGREDIENTS = "ingredients"
"""In a `drug_concept`, the references to what it is made of."""
_IDENTIFIED = frozenset(REFERRED_TO)
_CONTAINS = {"DiagnosticReport": "Observation", "Observation": "Observation", "Encounter": "Condition"}
_INHERITED = ("effectiveDateTime", "effectivePeriod", "issued")
_MOST_LINKS = 20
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


def _last_part(reference: str) -> str:
    return reference.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")


def admission_flag(element: Resource) -> str | None:
    """The value of a present-on-admission extension, such as QI-Core's."""
    if "extension" not in element:
        return None
    for each in extensions(element, "presentonadmission", "present-on-admission", "onadmission"):
        written = [*codes(each.get("valueCodeableConcept")), each.get("valueCode"), each.get("valueBoolean")]
        return next((str(value) for value in written if value is not None), None)
    return None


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
        self._versions: dict[tuple[str, str], tuple[str, bool]] = {}
        self.concepts: dict[tuple[str, str], Resource] = {}
        self.places: dict[str, tuple[str, str]] = {}
        self._subjects: dict[str, str] = {}
        self.flags: dict[str, str] = {}
        self.encounter_of: dict[str, str] = {}
        self.synthetic = False

    def learn(self, url: str | None, resource: Resource) -> None:
        kind, name = resource.get("resourceType", ""), resource.get("id", "")
        self._people.clear()
        self._main = None
        if url and _last_part(url) != name:
            self._ids[url] = name
        version = _version(resource)
        if name and (kind in REFERRED_TO or version[1] or "versionId" in resource.get("meta", {})):
            self._versions[kind, name] = max(version, self._versions.get((kind, name), version))
        if self.is_superseded(resource):
            return
        for each in resource.get("identifier", ()) if kind in _IDENTIFIED else ():
            key = kind, each.get("value", "")
            self._identified[key] = (*self._identified.get(key, ()), intern(each.get("system", "")), name)
        if kind == "Patient":
            self._learn_patient(name, resource)
        elif kind == "Encounter":
            self._learn_encounter(name, resource)
        elif kind == "Medication":
            self.concepts[kind, name] = drug_concept(resource)
        elif kind == "ServiceRequest" and "code" in resource and not version[1]:
            self.concepts[kind, name] = resource["code"]
        elif kind == "Location":
            self.places[name] = place_of(resource)

    def _learn_patient(self, name: str, patient: Resource) -> None:
        meta = patient.get("meta", {})
        self.synthetic |= any(
            tag.get("code") == "HTEST" for tag in (*meta.get("security", ()), *meta.get("tag", ()))
        )
        self.synthetic |= any("synthea" in each.get("system", "") for each in patient.get("identifier", ()))
        if patient.get("gender") in (None, "unknown"):
            self._without_sex.add(name)
        if born := patient.get("birthDate"):
            self._born[name] = intern(born)
        for link in patient.get("link", ()):
            other = _as_text(link["other"], "Patient") or ""
            if link["type"] == "replaced-by":
                self._survivors[name] = other
            elif link["type"] == "replaces":
                self._survivors[_last_part(other)] = name
            elif link["type"] in ALSO_THEIRS and other and "RelatedPerson" not in str(link["other"]):
                self._also.append((name, other))

    def _learn_encounter(self, name: str, encounter: Resource) -> None:
        if subject := _as_text(encounter.get("subject"), "Patient"):
            self._subjects[name] = intern(subject)
        if parent := _as_text(encounter.get("partOf"), "Encounter"):
            self._parents[name] = parent
        for diagnosis in encounter.get("diagnosis", ()):
            if condition := _last_part(diagnosis["condition"].get("reference", "")):
                self.encounter_of[condition] = name
                if flag := admission_flag(diagnosis):
                    self.flags[condition] = flag

    def is_superseded(self, resource: Resource) -> bool:
        latest = self._versions.get((resource["resourceType"], resource.get("id", "")))
        return latest is not None and _version(resource) < latest

    def id_of(self, reference: Resource | None, kind: str = "") -> str | None:
        """By id, URL, search or identifier. ``kind`` is the type of resource that is expected."""
        text = _as_text(reference, kind)
        return self._resolved(text) if text else None

    def subject_of(self, resource: Resource) -> str | None:
        """The patient whom a resource is about, or if it names none, its Encounter's."""
        text = _as_text(resource.get("subject"), "Patient")
        return self._person(text) if text else self.subject_of_encounter(resource)

    def subject_of_encounter(self, resource: Resource) -> str | None:
        encounter = self.id_of(resource.get("partOf" if "class" in resource else "encounter"), "Encounter")
        text = self._subjects.get(encounter or "")
        return self._person(text) if text else None

    def _person(self, reference: str) -> str | None:
        """Each reference is followed once."""
        if reference not in self._people:
            self._people[reference] = self.patient(self._resolved(reference))
        return self._people[reference]

    def has(self, kind: str, name: str | None) -> bool:
        return (kind, name) in self._versions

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
            lacks = not self.has("Patient", name), name in self._without_sex
            return -len(self._born.get(name, "")), *lacks, name in referring, name

        return {name: min(group, key=rank) for name, group in group_of.items()}

    def stay(self, encounter: str | None) -> str | None:
        """The outermost encounter."""
        return self._followed(encounter, self._parents)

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


def _as_text(reference: Resource | None, kind: str) -> str | None:
    """A logical reference becomes the search for its identifier."""
    if not reference or "identifier" not in reference or "reference" in reference:
        return reference.get("reference") if reference else None
    identifier = reference["identifier"]
    wanted = f"{identifier.get('system', '')}|{identifier.get('value', '')}".lstrip("|")
    return f"{kind}?{urlencode({'identifier': wanted})}"


def place_of(location: Resource) -> tuple[str, str]:
    """A Location's types and its name."""
    return concept_of(location.get("type")), location.get("name", "")


def records_within(resource: Resource) -> Iterator[Resource]:
    """The results that a report or panel contains, or an Encounter's diagnoses, as if they stood alone."""
    kind = resource["resourceType"]
    wanted = _CONTAINS.get(kind)
    shared = {key: resource[key] for key in _INHERITED if key in resource and kind != "Encounter"}
    if kind == "Encounter":
        shared["encounter"] = {"reference": f"Encounter/{resource['id']}"}
    for each in resource.get("contained", ()):
        if each["resourceType"] == wanted:
            yield {**shared, **each, "id": "", "subject": resource.get("subject", each.get("subject"))}


def drug_concept(medication: Resource) -> Resource:
    """A Medication's code, with its name wherever that was put."""
    concept = medication.get("code", {})
    names = [
        each.get("value")
        for each in medication.get("identifier", ())
        if each.get("system", "").endswith(("-name", "-mix"))
    ]
    ingredients = medication.get("ingredient", ())
    parts = [words(each.get("itemCodeableConcept")) for each in ingredients]
    references = [each["itemReference"] for each in ingredients if "itemReference" in each and not names]
    return {
        **concept,
        "text": " ".join(filter(None, [concept.get("text"), *names, *parts])),
        INGREDIENTS: [each for each in references if "display" in each or "Substance/" not in str(each)],
    }


def _version(resource: Resource) -> tuple[str, bool]:
    """Later is greater. Of versions with no number or time, a revision beats what it revises."""
    if "meta" not in resource and "verificationStatus" not in resource:
        return "", resource.get("status") in REVISED
    meta = resource.get("meta", {})
    number = str(meta.get("versionId", ""))
    statuses = (resource.get("status"), *codes(resource.get("verificationStatus")))
    order = number.zfill(20) if number.isdigit() else meta.get("lastUpdated", "")
    return order, any(status in REVISED for status in statuses)
