"""Finding resources by id, identifier or search, among those held and those of the Bundle in hand."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, Text, bindparam, select

from periop.platform.db.queries import in_parts
from periop.platform.db.schema import identifiers, resources
from periop.platform.fhir.entries import KeptResource, Key, merged_with, stored_entries
from periop.platform.fhir.references import ResourceSearch, Token

_KINDS, _VALUES = (bindparam(name, expanding=True, type_=Text) for name in ("kinds", "values"))
# Only an id needs the kind, which would otherwise tempt SQLite to walk through every resource of it.
_QUERIES = {
    "id": select(resources).where(resources.c.kind.in_(_KINDS), resources.c.id.in_(_VALUES)),
    "patient_id": select(resources).where(resources.c.patient_id.in_(_VALUES)),
    "value": select(resources).join(identifiers).where(identifiers.c.value.in_(_VALUES)),
}


class Directory:
    """Each look-up goes to the database once. ``held`` is what was found there, whatever has been added since."""

    def __init__(self, connection: Connection | None) -> None:
        self._connection = connection
        self.held: dict[Key, KeptResource] = {}
        self._known: dict[Key, KeptResource] = {}
        self._numbered: dict[Key, set[str]] = defaultdict(set)
        self._asked: dict[str, set[Key]] = defaultdict(set)

    def add(self, entry: KeptResource) -> None:
        self._known[entry.key] = entry
        for token in entry.identifiers:
            self._numbered[entry.kind, token.value].add(entry.id)

    def load_ids(self, keys: Iterable[Key]) -> None:
        self._load("id", keys)

    def load_numbers(self, numbers: Iterable[Key]) -> None:
        """``numbers`` are a kind and an identifier's value."""
        self._load("value", numbers)

    def _load(self, column: str, wanted: Iterable[Key]) -> None:
        if self._connection is None or not (new := set(wanted) - self._asked[column]):
            return
        self._asked[column] |= new
        kinds = sorted({kind for kind, _ in new})
        found = (
            self._connection.execute(_QUERIES[column], {"kinds": kinds, "values": part})
            for part in in_parts({value for _, value in new})
        )
        for entry in stored_entries(row for rows in found for row in rows):
            self.held[entry.key] = entry
            if entry.key not in self._known:
                self.add(entry)

    def get(self, kind: str, name: str) -> KeptResource | None:
        self.load_ids([(kind, name)])
        return self._known.get((kind, name))

    def find(self, search: ResourceSearch) -> list[KeptResource]:
        """Those that meet it. What is withdrawn, or merged into another of them, counts only if nothing else does."""
        search = ResourceSearch(search.kind, tuple(self._by_patient_id(*each) for each in search.criteria))
        found = [
            each for each in self._candidates(search) if search.is_met_by(each.resource, each.patient_id)
        ]
        if len(found) < 2:
            return found
        merged = {name for each in found for name in merged_with(each.resource, ("replaces",))}
        merged |= {each.id for each in found if merged_with(each.resource, ("replaced-by",))}
        standing = [each for each in found if not each.is_withdrawn and each.id not in merged]
        return standing or (found[:1] if all(each.is_withdrawn for each in found) else found)

    def _by_patient_id(self, name: str, tokens: tuple[Token, ...]) -> tuple[str, tuple[Token, ...]]:
        if name != "patient.identifier":
            return name, tokens
        search = ResourceSearch.by_identifier("Patient", *tokens)
        ids = [each.id for each in self.find(search)] or [search.stand_in]
        return "patient", tuple(Token(None, each) for each in ids)

    def _candidates(self, search: ResourceSearch) -> list[KeptResource]:
        kind = search.kind
        if numbers := [(kind, token.value) for token in search.tokens("identifier")]:
            self.load_numbers(numbers)
            keys = {(kind, name) for number in numbers for name in self._numbered[number]}
        elif keys := {(kind, token.value) for token in search.tokens("_id")}:
            self.load_ids(keys)
        else:
            self._load("patient_id", [(kind, token.value) for token in search.tokens("patient")])
            keys = {key for key in self._known if key[0] == kind}
        return [self._known[key] for key in sorted(keys) if key in self._known]
