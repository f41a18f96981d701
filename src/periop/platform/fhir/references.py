"""The ways in which one resource names another: by id, by identifier, or by a search."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote

from periop.ehr.sources.fhir.elements import Resource, codings
from periop.errors import InputError

# FHIR allows 64 characters and no underscore, but large record systems go beyond that.
ID = r"[A-Za-z0-9._-]{1,128}"
AWAITS = "periop:awaits"
"""In a reference, the search for a resource that has not arrived."""
AWAITED = "awaited-"
"""Starts the id under which records wait for their patient."""
NHS_NUMBER = "https://fhir.nhs.uk/Id/nhs-number"

_REFERENCE = re.compile(rf"(?:urn:uuid:|(?:.*/)?(?P<kind>[A-Z][A-Za-z]+)/)(?P<id>{ID})(?:/_history/{ID})?")
_SEARCH = re.compile(r"(?:[^?=]*/)?(?P<kind>[A-Z][A-Za-z]+)\?(?P<query>.*)", re.DOTALL)
_SPACED_NUMBER = re.compile(r"(\d{3})[ -](\d{3})[ -](\d{4})")
_COMMA, _BAR, _ESCAPE = re.compile(r"(?<!\\),"), re.compile(r"(?<!\\)\|"), re.compile(r"\\([\\,|$])")
_LONGEST_KEY = 200
_PARAMETERS = {
    **{name: name for name in ("identifier", "_id", "code", "status")},
    **{f"{name}{kind}": "patient" for name in ("patient", "subject") for kind in ("", ":Patient")},
    **{
        f"{name}{chain}": "patient.identifier"
        for name in ("patient", "subject")
        for chain in (".identifier", ":identifier", ":Patient.identifier")
    },
}
_SELECTIVE = {"identifier", "_id", "patient", "patient.identifier"}
# The references that scoring follows, and the kind of resource that each usually names.
_FOLLOWED = {
    **{"subject": "Patient", "encounter": "Encounter", "context": "Encounter", "partOf": "Encounter"},
    **{"basedOn": "ServiceRequest", "replaces": "ServiceRequest", "medicationReference": "Medication"},
}
_FOLLOWED_WITHIN: dict[str, list[tuple[str, str, str | None]]] = {
    "Patient": [("link", "other", "Patient")],
    "Encounter": [("location", "location", "Location"), ("diagnosis", "condition", "Condition")],
    "Appointment": [("participant", "actor", None)],
}


class Token(NamedTuple):
    """An identifier or a code. In a search, a ``system`` of None stands for any."""

    system: str | None
    value: str

    def fits(self, other: "Token") -> bool:
        return self.value == other.value and self.system in (None, other.system)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def number_key(value: object) -> str:
    """An identifier's value as it is indexed. An NHS number is the same with or without its spaces."""
    text = str(value).strip()
    if spaced := _SPACED_NUMBER.fullmatch(text):
        return "".join(spaced.groups())
    return text if len(text) <= _LONGEST_KEY and text.isprintable() else digest_of(text)


def identifiers_of(resource: Resource) -> set[Token]:
    given = resource.get("identifier")
    return {
        Token(str(each.get("system") or ""), key)
        for each in (given if isinstance(given, list) else ())
        if isinstance(each, dict) and each.get("value") is not None and (key := number_key(each["value"]))
    }


def referent(reference: str) -> tuple[str | None, str | None]:
    """The type and id that a reference names, as far as it says."""
    found = _REFERENCE.fullmatch(reference)
    return (found["kind"], found["id"]) if found else (None, None)


def referred_to(resource: Resource, element: str) -> list[str | None]:
    """The ids in a list of references, such as ``basedOn``."""
    return [referent(each.get("reference", ""))[1] for each in resource.get(element, ())]


def followed_references(resource: Resource) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Each reference that scoring follows, and the kind of resource that it names if it does not say."""
    for element in _FOLLOWED.keys() & resource.keys():
        given = resource[element]
        kind: str | None = "Location" if resource["resourceType"] == "Location" else _FOLLOWED[element]
        for each in given if isinstance(given, list) else [given]:
            yield each, kind
    for element, inner, kind in _FOLLOWED_WITHIN.get(resource["resourceType"], ()):
        yield from ((each[inner], kind) for each in resource.get(element, ()) if inner in each)


def searched_kind(url: str) -> str | None:
    """The type in ``Patient?identifier=...``, or None if this is no search."""
    found = _SEARCH.fullmatch(url) if "?" in url else None
    return found["kind"] if found else None


@dataclass(frozen=True)
class ResourceSearch:
    """A resource must meet every criterion, and meets one by fitting any of its tokens."""

    kind: str
    criteria: tuple[tuple[str, tuple[Token, ...]], ...]

    @classmethod
    def parse(cls, url: str, kind: str | None = None, local: Mapping[str, str] | None = None) -> Self:
        """``url`` may be the query alone, as in ``ifNoneExist``. ``local`` has what each ``fullUrl`` stands for."""
        named = searched_kind(url)
        query = url.partition("?")[2] if named else url.removeprefix("?")
        criteria = []
        for written, _, values in (each.partition("=") for each in query.split("&") if each):
            if name := _PARAMETERS.get(unquote(written)):
                tokens = (_token(name, each, local or {}) for each in _COMMA.split(unquote(values)))
                criteria.append((name, tuple(tokens)))
            elif written not in ("_format", "_pretty"):
                raise _unsupported()
        is_blank = any(not token.value for _, tokens in criteria for token in tokens)
        if is_blank or not _SELECTIVE.intersection(dict(criteria)) or (kind and named and kind != named):
            raise _unsupported()
        return cls(str(kind or named), tuple(sorted(criteria, key=str)))

    @classmethod
    def by_identifier(cls, kind: str, *tokens: Token) -> Self:
        return cls(kind, (("identifier", tokens),))

    @property
    def url(self) -> str:
        parts = (f"{name}={','.join(map(_written, tokens))}" for name, tokens in self.criteria)
        return f"{self.kind}?{'&'.join(parts)}"

    @property
    def stand_in(self) -> str:
        """The id that is used until the resource arrives."""
        return AWAITED + digest_of(self.url)[:32]

    def tokens(self, name: str) -> list[Token]:
        return [token for each, tokens in self.criteria if each == name for token in tokens]

    def is_met_by(self, resource: Resource, patient_id: str | None) -> bool:
        held = {
            "identifier": identifiers_of(resource),
            "_id": [Token("", resource["id"])],
            "patient": [Token("", patient_id or "")],
            "status": [Token("", resource.get("status", ""))],
            "code": [Token(each.get("system", ""), each["code"]) for each in codings(resource.get("code"))],
        }
        return all(
            any(token.fits(each) for token in tokens for each in held[name]) for name, tokens in self.criteria
        )


def _token(parameter: str, text: str, local: Mapping[str, str]) -> Token:
    if parameter == "patient":
        return Token(None, referent(local.get(text, text))[1] or number_key(text))
    *system, value = (_ESCAPE.sub(r"\1", each) for each in _BAR.split(text, maxsplit=1))
    return Token(system[0] if system else None, value if parameter == "code" else number_key(value))


def _written(token: Token) -> str:
    parts = (re.sub(r"[\\,|]", r"\\\g<0>", each) for each in token if each is not None)
    return quote("|".join(parts), safe=":/|")


def _unsupported() -> InputError:
    return InputError(
        "fhir.unsupported_search",
        "has a search that periop cannot follow.",
        "Search by identifier, _id or patient, each with a value, and narrow that by code or status.",
    )
