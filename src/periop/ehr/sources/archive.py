"""A whole hospital's records, held compactly and handed out a share of the patients at a time."""

import io
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import polars as pl

from periop.ehr.records import Coverage, Records, is_date_only
from periop.ehr.sources.cleaning import Cleaner

Progress = Callable[[str], object]
"""Is told, in a few words, how far the work has come."""

_SHARDS = 64
_ROWS_PER_PART = 1_500_000
_ROWS_UNPACKED = 3_000_000
_ROWS_PER_PACKING = 1_000_000


class Archive:
    """Rows are shared out by patient as they arrive. Past a few million they are kept compressed, in memory."""

    def __init__(self, cleaner: Cleaner, progress: Progress | None = None) -> None:
        self.cleaner = cleaner
        self._progress = progress or (lambda _: None)
        self._rows: Counter[str] = Counter()
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._packed: dict[tuple[int, str], list[bytes]] = defaultdict(list)
        self._seen: set[str] = set()
        self.patient_ids = pl.Series(dtype=pl.String)

    def add(self, table: str, written: pl.DataFrame) -> None:
        if written.is_empty():
            return
        rows = self.cleaner.clean(table, written)
        if table in ("icu", "ventilation") and rows["ended"].count():
            self._seen.add(table)
        if table == "medications" and rows.select(~is_date_only(pl.col("started")).all()).item():
            self._seen.add("medication_times")
        if table == "diagnoses" and not rows["present_on_admission"].all():
            self._seen.add("admission_flags")
        if table == "patients":
            self.patient_ids.append(rows["patient_id"])
        self._rows[table] += rows.height
        self._waiting[table].append(rows)
        self._progress(f"Reading {table}: {self.cleaner.quality.read[table]:,} rows")
        if self._rows.total() > _ROWS_UNPACKED and sum(map(len, self._waiting[table])) > _ROWS_PER_PACKING:
            self._pack(table)

    @property
    def coverage(self) -> Coverage:
        seen = {
            name: name in self._seen for name in ("medication_times", "icu", "ventilation", "admission_flags")
        }
        return Coverage(labs=self._rows["labs"] > 0, medications=self._rows["medications"] > 0, **seen)

    def parts(self) -> Iterator[Records]:
        """All the records, once. Each patient's are in one part."""
        self._progress("Building the cohort")
        if not self._packed:
            yield self._records({table: self._waiting.pop(table) for table in list(self._waiting)})
            return
        for table in list(self._waiting):
            self._pack(table)
        count = min(math.ceil(self._rows.total() / _ROWS_PER_PART), _SHARDS)
        for part in range(count):
            self._progress(f"Building the cohort: part {part + 1} of {count}")
            tables: dict[str, list[pl.DataFrame]] = defaultdict(list)
            for shard, table in [key for key in self._packed if key[0] % count == part]:
                tables[table] += map(pl.read_ipc_stream, self._packed.pop((shard, table)))
            yield self._records(tables)

    def _pack(self, table: str) -> None:
        rows = pl.concat(self._waiting.pop(table)).with_columns(shard=pl.col("patient_id").hash() % _SHARDS)
        for (shard,), share in rows.partition_by("shard", as_dict=True, include_key=False).items():
            packed = io.BytesIO()
            share.write_ipc_stream(packed, compression="zstd", compat_level=pl.CompatLevel.oldest())
            self._packed[shard, table].append(packed.getvalue())

    def _records(self, tables: dict[str, list[pl.DataFrame]]) -> Records:
        whole = {table: pl.concat(frames) for table, frames in tables.items()}
        return Records.of(self.cleaner.link(whole), self.coverage)
