"""A whole hospital's records, held compactly and handed out a share of the patients at a time."""

import io
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from periop.ehr.records import EVERYBODY, EVERYTHING, Records, SourceCoverage, is_date_only
from periop.ehr.sources.cleaning import WRITTEN, Cleaner
from periop.ehr.sources.keys import Keys
from periop.ehr.sources.quality import Quality
from periop.parallel.keeping import Keeping, Kept, Shelf

Progress = Callable[[str], object]
"""Is told, in a few words, how far the work has come."""

_SHARDS = 64
_SHARD = pl.col("patient_id").hash() % _SHARDS
_ROWS_PER_PART = 1_500_000
_ROWS_UNPACKED = 3_000_000
_ROWS_PER_PACKING = 1_000_000

Pieces = dict[str, list[pl.DataFrame | bytes]]
"""Rows by table. They may be compressed."""


@dataclass(frozen=True, eq=False)
class Share:
    """Every row about some of the patients. Those that a cluster read are ``kept`` there."""

    pieces: Pieces
    coverage: SourceCoverage
    kept: Sequence[Kept[Pieces]] = ()

    def records(self, cleaner: Cleaner) -> Records:
        """This empties the share, to free its memory. ``cleaner`` counts the rows that do not link up."""
        for each in self.kept:
            _move(each.values, self.pieces)
        whole = {table: pl.concat(map(_unpacked, self.pieces.pop(table))) for table in list(self.pieces)}
        return Records.of(cleaner.link(whole), self.coverage)


@dataclass(frozen=True, eq=False)
class RowsCounted:
    """All that one task counted, of the rows that it read."""

    rows: Counter[str]
    of_everybody: list[pl.DataFrame]
    seen: set[str]
    quality: Quality
    keys: Keys | None


def _move(shards: Iterable[Pieces], into: Pieces) -> Pieces:
    for shard in shards:
        for table in list(shard):
            into.setdefault(table, []).extend(shard.pop(table))
    return into


def _unpacked(piece: pl.DataFrame | bytes) -> pl.DataFrame:
    return pl.read_parquet(piece) if isinstance(piece, bytes) else piece


def sharding_mark() -> list[int]:
    """Polars does not promise one hash on every kind of processor."""
    ids = pl.DataFrame({"patient_id": ["7" * length for length in range(1, 300)]})
    return ids.select(_SHARD).to_series().to_list()


def _carried(table: str, rows: pl.DataFrame) -> Iterator[str]:
    """What these rows show the source to carry, as `SourceCoverage` names it."""
    if table in ("icu", "ventilation") and rows["ended"].count():
        yield table
    if table in ("diagnoses", "labs", "medications") and rows.height:
        yield table
    if table in ("patients", "deaths") and rows["died"].count():
        yield "dates_of_death"
    if table == "labs":
        yield from (f"test:{name}" for name in rows["test"].unique())
    if table == "medications" and rows.select(~is_date_only(pl.col("started")).all()).item():
        yield "medication_times"
    if table == "diagnoses" and not rows["present_on_admission"].all():
        yield "admission_flags"


class Archive:
    """Rows are shared out by patient as they arrive. Past a few million they are kept compressed, in memory."""

    def __init__(self, cleaner: Cleaner, progress: Progress | None = None, keys: Keys | None = None) -> None:
        """``keys`` are kept for a whole source, to ``check_keys`` once it is read."""
        self.cleaner = cleaner
        self._keys = keys
        self._of_everybody: list[pl.DataFrame] = []
        self.progress = progress or (lambda _: None)
        self._rows: Counter[str] = Counter()
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._shards: list[Pieces] = [{} for _ in range(_SHARDS)]
        self._shelves: list[Shelf[Pieces]] = []
        self._seen: set[str] = set()
        self.patient_ids = pl.Series(dtype=pl.String)
        self.merged: dict[str, str] = {}

    def add(self, table: str, written: pl.DataFrame) -> None:
        if written.is_empty():
            return
        if table == "unread":
            for (kind,), rows in written.partition_by("kind", as_dict=True).items():
                self.cleaner.doubt(str(kind), rows)
            self._keep_unread()
            return
        if self._keys and table not in ("patients", "stays"):
            written, disowned = self._keys.traced(table, written, self.patient_ids)
            self.cleaner.doubt(table, disowned, about=EVERYTHING)
            if "stay_id" not in WRITTEN[table]:
                written = written.drop("stay_id", strict=False)
        rows = self.cleaner.clean(table, written)
        self._keep_unread()
        if self._keys:
            self._keys.add(table, rows)
        self._seen.update(_carried(table, rows))
        if table == "patients":
            self.patient_ids.append(rows["patient_id"])
        self._hold(table, rows)
        self.progress(f"Reading {table}: {self.cleaner.quality.read[table]:,} rows")

    def add_unread(self, table: str, rows: pl.DataFrame, cause: str) -> None:
        """Rows that may belong in a table."""
        self.cleaner.quality.skip(table, cause, rows.height)
        self.cleaner.quality.unread[table] += rows.height
        self.cleaner.doubt(table, rows, cause=cause)
        self._keep_unread()

    def branch(self) -> "Archive":
        """An empty archive that knows the same patients and stays, for a task to fill."""
        branch = Archive(Cleaner(self.cleaner.lookups), keys=self._keys and self._keys.branch())
        branch.patient_ids = self.patient_ids
        return branch

    def sealed(self) -> Keeping[RowsCounted, Pieces]:
        """What a branch was given."""
        self._pack_all(self._shards)
        keys = self._keys and self._keys.sealed()
        tally = RowsCounted(self._rows, self._of_everybody, self._seen, self.cleaner.quality, keys)
        return Keeping(tally, dict(enumerate(self._shards)))

    def absorb(self, tally: RowsCounted, shelf: Shelf[Pieces]) -> None:
        """What a branch was given, as if it had been added now."""
        self._shelves.append(shelf)
        self.cleaner.quality.absorb(tally.quality)
        self._rows.update(tally.rows)
        self._of_everybody += tally.of_everybody
        self._seen |= tally.seen
        if self._keys and tally.keys:
            self._keys.absorb(tally.keys)

    def check_keys(self, *, allow_unmatched: bool) -> None:
        for table, patients in self._keys.doubts(allow_unmatched=allow_unmatched) if self._keys else ():
            self.cleaner.doubt(table, patients, about=EVERYTHING)
        self._keys = None
        self._keep_unread()

    @property
    def unread_for_everybody(self) -> list[tuple[str, str]]:
        """Each table of which any patient may lack rows, with the cause."""
        return sorted({row for rows in self._of_everybody for row in rows["kind", "cause"].iter_rows()})

    def _keep_unread(self) -> None:
        for rows in self.cleaner.take_unread():
            of_all = rows["patient_id"] == EVERYBODY
            if of_all.any():
                self._of_everybody.append(rows.filter(of_all))
            self._hold("unread", rows.filter(~of_all))

    def _hold(self, table: str, rows: pl.DataFrame) -> None:
        self._rows[table] += rows.height
        self._waiting[table].append(rows)
        if self._rows.total() > _ROWS_UNPACKED and sum(map(len, self._waiting[table])) > _ROWS_PER_PACKING:
            self._pack(table, self._shards)

    @property
    def coverage(self) -> SourceCoverage:
        return SourceCoverage.of_names(self._seen)

    @property
    def deaths_go_by_dates(self) -> bool:
        noted = self.cleaner.quality.not_understood.items()
        unread = sum(rows for (field, _), rows in noted if field == "discharge")
        return self.coverage.deaths_go_by_dates(unread, self._rows["stays"])

    def assume_all_tests(self) -> None:
        self._seen.add("test:*")

    def parts(self) -> Iterator[Records]:
        """All the records, once. Each patient's are in one part."""
        return (share.records(self.cleaner) for share in self.shares())

    def shares(self, at_least: int = 1) -> list[Share]:
        """All the rows, once, in shares small enough to unpack: a multiple of this many, up to 64."""
        shares = self._shares(at_least)
        for share in shares if self._of_everybody else ():
            share.pieces.setdefault("unread", []).extend(self._of_everybody)
        return shares

    def _shares(self, at_least: int) -> list[Share]:
        if not (self._shelves or any(self._shards)) and (at_least == 1 or not self._rows.total()):
            return [
                Share({table: [*self._waiting.pop(table)] for table in list(self._waiting)}, self.coverage)
            ]
        count = min(at_least * math.ceil((self._rows.total() or 1) / _ROWS_PER_PART / at_least), _SHARDS)
        groups = [range(first, _SHARDS, count) for first in range(count)]
        pieces = [_move((self._shards[at] for at in group), {}) for group in groups]
        self._pack_all(pieces)
        kept = [shelf(groups) for shelf in self._shelves]
        return [
            Share(own, self.coverage, [each[number] for each in kept]) for number, own in enumerate(pieces)
        ]

    def _pack_all(self, into: Sequence[Pieces]) -> None:
        for table in list(self._waiting):
            self._pack(table, into)

    def _pack(self, table: str, into: Sequence[Pieces]) -> None:
        """A lot at a time, since sharing rows out copies them."""
        waiting = self._waiting.pop(table)
        while waiting:
            lot = [waiting.pop(0)]
            while waiting and sum(map(len, lot)) <= _ROWS_PER_PACKING:
                lot.append(waiting.pop(0))
            _share_out(table, pl.concat(lot), into)


def _share_out(table: str, rows: pl.DataFrame, into: Sequence[Pieces]) -> None:
    places = rows.with_columns(place=_SHARD % len(into))
    for (place,), part in places.partition_by("place", as_dict=True, include_key=False).items():
        packed = io.BytesIO()
        part.write_parquet(packed, compression_level=1, statistics=False)
        into[place].setdefault(table, []).append(packed.getvalue())
