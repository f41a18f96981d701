"""FHIR resources as rows of the record tables. Nothing here touches a file."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse, repeat
from typing import Any

import polars as pl

from periop.ehr.records import ANY_TIME, EVERYBODY, EVERYTHING, TIME, UNREAD, Records, SourceCoverage
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import WRITTEN, Cleaner
from periop.ehr.sources.concepts import PART
from periop.ehr.sources.fhir.cells import concept_of
from periop.ehr.sources.fhir.context import Context, entries, records_within
from periop.ehr.sources.fhir.elements import TABLES, Resource, Row
from periop.ehr.sources.fhir.inventory import Inventory, name_of
from periop.ehr.sources.fhir.revisions import ReissuedResults, ResourceCopies, statuses
from periop.ehr.sources.fhir.rows import UNREADABLE, RowMaker
from periop.ehr.sources.fhir.searches import Searches
from periop.ehr.sources.fhir.shapes import (
    NOBODY,
    SHAPES,
    DomainResource,
    MedicationDispense,
    MedicationRequest,
    MedicationStatement,
    Observation,
    Patient,
    Reference,
    shape_named,
    shaped,
)
from periop.ehr.sources.quality import Quality
from periop.ehr.sources.times import Clock
from periop.ehr.terminology.lookups import Lookups, default_lookups

MALFORMED = (AttributeError, KeyError, TypeError, ValueError, RecursionError)
"""What reading a resource raises if an element has the wrong shape."""
NOT_VALID = "not valid FHIR"

_MERGED = "merged into another patient"
_DID_NOT_HAPPEN = frozenset(
    {"entered-in-error", "cancelled", "not-done", "preparation", "draft", "registered"}
    | {"declined", "refuted", "differential"}
)
_PLAIN_STATUSES = frozenset({"", "final", "completed"})
_SHAPED = frozenset(SHAPES.values())
_TABLES = {SHAPES[kind]: table for kind, table in TABLES.items()} | dict.fromkeys(
    (MedicationStatement, MedicationDispense), "medications"
)
_COLUMNS = WRITTEN | {"unread": UNREAD}
_ALSO_HOLD = {"stays": ("icu",), "operations": ("ventilation",)}


def records_from_fhir(
    resources: Iterable[Resource],
    lookups: Lookups | None = None,
    *,
    time_zone: str | None = None,
    coverage: SourceCoverage | None = None,
) -> tuple[Records, Quality]:
    """The records in some resources or Bundles, in any order, and a count of those that could not be used.

    ``coverage`` says what the hospital's feed carries at all, since one patient's resources cannot show that.
    """
    archive, clock = Archive(Cleaner(lookups or default_lookups())), Clock(time_zone)
    reader = ResourceReader(archive.cleaner, clock)
    reader.read_whole(list(resources))
    for table, rows in reader.take():
        archive.add(table, rows)
    clock.check()
    (records,) = archive.parts()
    return replace(records, coverage=coverage or SourceCoverage()), archive.cleaner.quality


class ResourceReader:
    """Give every resource or Bundle to ``learn``, and then each to ``read``. ``take`` empties it of rows.

    They may be JSON as it was parsed, or already decoded as their types.
    """

    def __init__(self, cleaner: Cleaner, clock: Clock) -> None:
        self._quality, self._clock = cleaner.quality, clock
        self.context, self._searches = Context(), Searches()
        self.inventory = Inventory(self.context, cleaner.lookups.translator)
        self._copies, self._copied = ResourceCopies(), set[str]()
        self._reissued, self._preliminary = ReissuedResults(), list[Observation]()
        self._makers = RowMaker(cleaner.lookups, self.context, cleaner.quality).by_shape
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._rows.values()))

    def read_whole(self, resources: Sequence[Any]) -> None:
        """Every step, for resources that are all in memory."""
        typed = self.learn(*resources, counting=True)
        self.inventory.add(list(map(name_of, typed)))
        self.inventory.close()
        self.read_lots(lambda: [typed], lambda: None)

    def read_lots(self, lots: Callable[[], Iterable[Sequence[Any]]], after_each: Callable[[], None]) -> None:
        """Once the ``inventory`` is closed: all the resources, and a stand-in for each that they name and lack."""
        for lot in lots():
            self.read(*self.inventory.stand_ins(self.read(*lot)))
            after_each()
        again = (each for lot in lots() for _, each in self._typed(lot))
        self.read(*self.inventory.last_stand_ins(filterfalse(self._reason_to_skip, again)))

    def learn(self, *resources: Any, counting: bool = False) -> list[DomainResource]:
        """Returns those that are of any use, as their types."""
        found = self._typed(resources, self._searches, counting=counting)
        for url, each in found:
            self.context.learn(url, each)
            if type(each) is Observation:
                self._reissued.learn(each)
        return [each for _, each in found]

    def learn_repeats(self, lots: Callable[[], Iterable[Sequence[Any]]], repeated: Container[int]) -> None:
        """After ``learn``, with the hashes of the names that came more than once. ``lots`` gives all the resources."""

        def repeats() -> Iterator[DomainResource]:
            return (each for lot in lots() for _, each in self._typed(lot) if hash(name_of(each)) in repeated)

        for each in repeats():
            self.context.learn(None, each)
        for each in filterfalse(self.context.is_superseded, repeats()):
            with suppress(*MALFORMED):
                self._copies.learn(each)
                self._copied.add(each.id)

    def read(self, *resources: Any) -> list[DomainResource]:
        """Returns those that stand."""
        standing = []
        copied, versions = self._copied, self.context.versions
        for _, each in self._typed(resources, counting=True):
            table = _TABLES.get(kind := type(each))
            # Nearly every record is so, and this test is far quicker than all the reasons.
            is_plain = (
                each.status in _PLAIN_STATUSES
                and each.verification_status is None
                and each.id not in copied
                and each.id not in versions[kind]
                and kind is not MedicationRequest
                and kind is not Patient
            )
            if not is_plain and (reason := self._reason_to_skip(each)):
                self._quality.skip(table or "other", reason, bool(table))
                if reason != _MERGED:
                    continue
            if self._reissued.best and type(each) is Observation and each.identifier:
                if each.status == "preliminary" and not each.contained:
                    self._preliminary.append(each)  # its final result may be still to come
                    continue
                if self._is_reissued(each):
                    continue
            standing.append(each)
            if table:
                self._read_one(table, each)
            elif each.is_malformed:
                self._quality.skip("other", NOT_VALID)
            if each.contained:
                self._read_within(each)
        return standing

    def _is_reissued(self, result: Observation) -> bool:
        is_replaced = self._reissued.is_replaced(result)
        self._quality.skip("labs", "replaced by a later version", is_replaced)
        return is_replaced

    def _read_preliminary(self) -> None:
        waiting, self._preliminary = self._preliminary, []
        for each in filterfalse(self._is_reissued, waiting):
            self._read_one("labs", each)

    def check(self, resource: Resource) -> None:
        """Raise one of ``MALFORMED`` if a resource could not be read."""
        self._quality.left_out.clear()
        self.read(resource)
        self._read_preliminary()
        self._rows.clear()
        if any(reason == NOT_VALID for _, reason in self._quality.left_out):
            raise ValueError

    def _typed(
        self, resources: Sequence[Any], searches: Searches | None = None, *, counting: bool = False
    ) -> list[tuple[str | None, DomainResource]]:
        """The resources that are of any use, each with its full URL."""
        if set(map(type, resources)) <= _SHAPED:
            return list(zip(repeat(None), resources))
        found: list[tuple[str | None, DomainResource]] = []
        for resource in resources:
            if isinstance(resource, DomainResource):
                found.append((None, resource))
                continue
            try:
                within = [
                    (url, each, shape_named(each.get("resourceType", ""))) for url, each in entries(resource)
                ]
                found += [(url, shaped(each, shape)) for url, each, shape in within if shape]
            except MALFORMED:
                self._quality.skip("other", "not a FHIR resource", counting)
                continue
            if searches and resource.get("resourceType") == "Bundle":
                with suppress(*MALFORMED):
                    searches.learn(resource)
        return found

    def _read_one(self, table: str, resource: DomainResource) -> None:
        try:
            if resource.is_malformed:
                raise ValueError
            rows = self._makers[type(resource)](resource)
            if resource.id in self._copied and self._copies.is_disputed(resource):
                rows = [(name, row | {"value": UNREADABLE}) for name, row in rows]
        except MALFORMED:
            self._quality.skip(table, NOT_VALID)
            rows = self._malformed(table, resource)
        for name, row in rows:
            self._rows[name].append(row)
        if (
            resource.encounter is not NOBODY
            and rows
            and not self.context.has(Patient, rows[0][1]["patient_id"])
        ):
            self._doubt_stay(resource)

    def _read_within(self, resource: DomainResource) -> None:
        try:
            within = list(records_within(resource.as_json()))
        except MALFORMED:
            self._quality.skip("other", NOT_VALID)
        else:
            self.read(*within)

    def _doubt_stay(self, resource: DomainResource) -> None:
        """A record of a patient who is not here may be that of the patient whose Encounter it names."""
        if self.context.has(Patient, person := self.context.subject_of_encounter(resource)):
            self.incomplete(
                person, str(resource.__struct_config__.tag), "a record of this stay names another patient"
            )

    def incomplete(self, patient_id: str | None, resource_type: str | None, cause: str) -> None:
        """Say, after ``learn``, that some of a patient's resources may be missing. None stands for any."""
        person = self.context.patient(patient_id) or EVERYBODY
        for table in {TABLES[kind] for kind in TABLES if resource_type in (None, kind)} - {"patients"}:
            for kind in (table, *_ALSO_HOLD.get(table, ())):
                self._rows["unread"].append(
                    {"patient_id": person, "kind": kind, "about": EVERYTHING, "cause": cause}
                )

    def take(self, *, is_last: bool = True) -> Iterator[tuple[str, pl.DataFrame]]:
        """Rows for ``Archive.add``."""
        if is_last:
            self._read_preliminary()
        searches, self._searches = self._searches, Searches()
        for patient, resource_type, cause in searches.gaps():
            self.incomplete(self.context.id_of(Reference(patient or "")), resource_type, cause)
        tables, self._rows = self._rows, defaultdict(list)
        # All the times are read together, since for one patient each call costs more than its rows do.
        written: list[str | None] = []
        for table, rows in tables.items():
            for name, kind in _COLUMNS[table].items():
                written += _cells(rows, name) if kind == TIME else ()
        times = self._times(pl.Series(written, dtype=pl.String))
        for table, rows in tables.items():
            columns = []
            for name, kind in _COLUMNS[table].items():
                if kind == TIME:
                    columns.append(times[: len(rows)].alias(name))
                    times = times[len(rows) :]
                else:
                    columns.append(
                        pl.Series(name, _cells(rows, name), kind if table == "unread" else pl.String)
                    )
            yield table, pl.DataFrame(columns)

    def _malformed(self, table: str, resource: DomainResource) -> list[Row]:
        """It could have been any record of its kind, if we can tell whose it is."""
        if table == "patients" or not (person := self.context.subject_of(resource)):
            return []
        self._quality.unread[table] += 1
        return [("unread", {"patient_id": person, "kind": table, "cause": NOT_VALID})]

    def _times(self, texts: pl.Series) -> pl.Series:
        times = self._clock.read(texts, has_dates=True)
        if times.null_count() == texts.null_count():
            return times
        return times.scatter((times.is_null() & texts.is_not_null()).arg_true(), ANY_TIME)

    def _reason_to_skip(self, resource: DomainResource) -> str | None:
        if self.context.is_superseded(resource) or (
            resource.id in self._copied and self._copies.is_outranked(resource)
        ):
            return "replaced by a later version"
        if resource.status.lower() in _DID_NOT_HAPPEN or resource.verification_status:
            for status in filter(_DID_NOT_HAPPEN.__contains__, statuses(resource)):
                return f"status {status}"
        if type(resource) is MedicationRequest and (
            resource.do_not_perform or resource.intent in ("proposal", "plan") or _is_to_take_home(resource)
        ):
            return "not an order to give it"
        if type(resource) is Patient and self.context.patient(resource.id) != resource.id:
            return _MERGED
        return None


def _is_to_take_home(order: MedicationRequest) -> bool:
    return bool(order.category) and f"{PART}discharge{PART}" in concept_of(order.category)


def _cells(rows: list[dict[str, Any]], name: str) -> list[Any]:
    return list(map(dict.get, rows, repeat(name)))
