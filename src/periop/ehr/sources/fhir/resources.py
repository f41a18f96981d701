"""FHIR resources as rows of the record tables. Nothing here touches a file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from periop.ehr.records import ANY_TIME, EVERYBODY, EVERYTHING, TIME, UNREAD, Records, SourceCoverage
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import WRITTEN, Cleaner
from periop.ehr.sources.fhir.context import REFERRED_TO, Context, entries, records_within
from periop.ehr.sources.fhir.elements import TABLES, Resource, Row, codes
from periop.ehr.sources.fhir.revisions import ResourceCopies
from periop.ehr.sources.fhir.rows import UNREADABLE, RowMaker
from periop.ehr.sources.fhir.searches import Searches
from periop.ehr.sources.quality import Quality
from periop.ehr.sources.times import Clock
from periop.ehr.terminology.lookups import Lookups, default_lookups

MALFORMED = (AttributeError, KeyError, TypeError, ValueError, RecursionError)
"""What reading a resource raises if an element has the wrong shape."""
NOT_VALID = "not valid FHIR"

_MERGED = "merged into another patient"
_DID_NOT_HAPPEN = frozenset(
    {"entered-in-error", "cancelled", "not-done", "preparation", "draft", "registered"}
    | {"refuted", "provisional", "differential", "unconfirmed"}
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
    resources = list(resources)
    for resource in resources:
        reader.learn(resource)
    for resource in resources:
        reader.read(resource)
    for table, rows in reader.take():
        archive.add(table, rows)
    clock.check()
    (records,) = archive.parts()
    return replace(records, coverage=coverage or SourceCoverage()), archive.cleaner.quality


class ResourceReader:
    """Give every resource to ``learn``, and then each to ``read``. ``take`` empties it of rows."""

    def __init__(self, cleaner: Cleaner, clock: Clock) -> None:
        self._quality, self._clock = cleaner.quality, clock
        self.context, self._searches, self._repeats = Context(), Searches(), ResourceCopies()
        self._maker = RowMaker(cleaner.lookups.translator, self.context, cleaner.quality)
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.waiting = 0

    def learn(self, resource: Resource) -> None:
        found = self._entries(resource, counting=False)
        for url, inner in found:
            with suppress(*MALFORMED):  # it is counted when it is read
                self.context.learn(url, inner)
        with suppress(*MALFORMED):
            if resource.get("resourceType") == "Bundle":
                self._searches.learn(resource)

    def learn_repeats(self, resource: Resource, is_repeated: Callable[[str], bool]) -> None:
        """After ``learn``, for those whose id may have come more than once."""
        for _, inner in self._entries(resource, counting=False):
            with suppress(*MALFORMED):
                is_record = inner["resourceType"] in TABLES and inner["resourceType"] not in REFERRED_TO
                if (
                    is_record
                    and inner["id"]
                    and is_repeated(inner["id"])
                    and not self.context.is_superseded(inner)
                ):
                    self._repeats.learn(inner)

    def read(self, resource: Resource) -> None:
        for _, inner in self._entries(resource, counting=True):
            if table := TABLES.get(str(inner.get("resourceType"))):
                self._read_one(table, inner)
            if "contained" in inner:
                self._read_within(inner)

    def _read_one(self, table: str, resource: Resource) -> None:
        try:
            reason = self._reason_to_skip(resource)
            rows = [] if reason not in (None, _MERGED) else self._maker.rows(table, resource)
            if table == "labs" and self._repeats.is_disputed(resource):
                rows = [(name, row | {"value": UNREADABLE}) for name, row in rows]
            if rows and "encounter" in resource and not self.context.has("Patient", rows[0][1]["patient_id"]):
                self._doubt_stay(resource)
        except MALFORMED:
            reason, rows = NOT_VALID, self._malformed(table, resource)
        if reason:
            self._quality.skip(table, reason)
        for name, row in rows:
            self._rows[name].append(row)
        self.waiting += len(rows)

    def _read_within(self, resource: Resource) -> None:
        try:
            found = [] if self._reason_to_skip(resource) else list(records_within(resource))
        except MALFORMED:
            found = []
            self._quality.skip("other", NOT_VALID)
        for each in found:
            self._read_one(TABLES[each["resourceType"]], each)

    def _doubt_stay(self, resource: Resource) -> None:
        """A record of a patient who is not here may be that of the patient whose Encounter it names."""
        if self.context.has("Patient", person := self.context.subject_of_encounter(resource)):
            self.incomplete(person, resource["resourceType"], "a record of this stay names another patient")

    def incomplete(self, patient_id: str | None, resource_type: str | None, cause: str) -> None:
        """Say, after ``learn``, that some of a patient's resources may be missing. None stands for any."""
        person = self.context.patient(patient_id) or EVERYBODY
        for table in {TABLES[kind] for kind in TABLES if resource_type in (None, kind)} - {"patients"}:
            for kind in (table, *_ALSO_HOLD.get(table, ())):
                self._rows["unread"].append(
                    {"patient_id": person, "kind": kind, "about": EVERYTHING, "cause": cause}
                )

    def take(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Rows for ``Archive.add``."""
        searches, self._searches = self._searches, Searches()
        for patient, resource_type, cause in searches.gaps():
            self.incomplete(self.context.id_of({"reference": patient}), resource_type, cause)
        tables, self._rows, self.waiting = self._rows, defaultdict(list), 0
        # All the times are read together, since for one patient each call costs more than its rows do.
        written = [
            row.get(name)
            for table, rows in tables.items()
            for name, kind in _COLUMNS[table].items()
            if kind == TIME
            for row in rows
        ]
        times = self._times(_texts("", written))
        for table, rows in tables.items():
            columns = []
            for name, kind in _COLUMNS[table].items():
                if kind == TIME:
                    columns.append(times[: len(rows)].alias(name))
                    times = times[len(rows) :]
                elif name != "present_on_admission" or table != "unread":
                    columns.append(_texts(name, [row.get(name) for row in rows]))
            yield table, pl.DataFrame(columns)

    def _malformed(self, table: str, resource: Resource) -> list[Row]:
        """It could have been any record of its kind, if we can tell whose it is."""
        with suppress(*MALFORMED):
            if table != "patients" and (person := self.context.subject_of(resource)):
                self._quality.unread[table] += 1
                return [("unread", {"patient_id": person, "kind": table, "cause": NOT_VALID})]
        return []

    def _entries(self, resource: Resource, *, counting: bool) -> list[tuple[str | None, Resource]]:
        try:
            return list(entries(resource)) if resource.get("resourceType") == "Bundle" else [(None, resource)]
        except MALFORMED:
            self._quality.skip("other", "not a FHIR resource", int(counting))
            return []

    def _times(self, texts: pl.Series) -> pl.Series:
        times = self._clock.read(texts, has_dates=True)
        if times.null_count() == texts.null_count():
            return times
        return times.scatter((times.is_null() & texts.is_not_null()).arg_true(), ANY_TIME)

    def _reason_to_skip(self, resource: Resource) -> str | None:
        if self.context.is_superseded(resource) or self._repeats.is_outranked(resource):
            return "replaced by a later version"
        verified = codes(resource["verificationStatus"]) if "verificationStatus" in resource else ()
        for status in (resource.get("status"), *verified):
            if status in _DID_NOT_HAPPEN:
                return f"status {status}"
        if resource.get("doNotPerform") or resource.get("intent") in ("proposal", "plan"):
            return "not an order to give it"
        if resource["resourceType"] == "Patient" and self.context.patient(resource["id"]) != resource["id"]:
            return _MERGED
        return None


def _texts(name: str, values: list[Any]) -> pl.Series:
    try:
        return pl.Series(name, values, dtype=pl.String)
    except TypeError:
        return pl.Series(name, [each if each is None else str(each) for each in values], dtype=pl.String)
