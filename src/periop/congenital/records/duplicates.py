"""Records that were entered twice. Pagel 2013 found that correcting a date or a hospital number leaves a copy."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from periop.arrays import BoolArray, IntArray
from periop.congenital.coding.groups import Groups
from periop.congenital.coding.procedure_types import NO_TYPE
from periop.congenital.records.extract import Extract
from periop.congenital.records.timeline import Timeline
from periop.errors import TableError, counted
from periop.monitoring.cautions import AS_GIVEN

# Compared as they are written, so that the time of day tells two operations apart.
_AS_WRITTEN = ("operation_date", "bypass_time", "discharge_status", "death_date", "death_age", "status_30d")
_SAME_CASE = ("centre", "type", "procedures", "diagnoses", "weight")
_FEWEST_JOINED, _SHARE_JOINED = 5, 0.03


@dataclass(frozen=True)
class Duplicate:
    """The record in ``row`` repeats the one in ``earlier_row``. Rows are numbered as a spreadsheet shows them."""

    row: int
    earlier_row: int
    reason: str


@dataclass(frozen=True)
class RepeatedRecords:
    """For each record, the position of an earlier one that it repeats, or -1."""

    exact: IntArray
    probable: dict[str, IntArray]
    """By the reason for suspicion. A record has at most one."""
    recoded: IntArray
    """The same in every field but the codes."""

    def listed(
        self, row_numbers: IntArray, chosen: BoolArray
    ) -> tuple[tuple[Duplicate, ...], tuple[Duplicate, ...]]:
        """The exact ones and the probable ones among the ``chosen`` records, in the order of the file."""

        def pairs(earlier: IntArray, reason: str) -> list[Duplicate]:
            records = np.flatnonzero(chosen & (earlier >= 0))
            rows = zip(row_numbers[records].tolist(), row_numbers[earlier[records]].tolist(), strict=True)
            return [Duplicate(*each, reason) for each in rows]

        probable = [pair for reason, earlier in self.probable.items() for pair in pairs(earlier, reason)]
        return tuple(pairs(self.exact, "the same in every field")), tuple(
            sorted(probable, key=lambda p: p.row)
        )


def find_duplicates(extract: Extract, groups: Groups, timeline: Timeline) -> RepeatedRecords:
    """Exact copies agree on the patient and on every field that is read; a record number may differ."""
    if extract.patients is None:
        return RepeatedRecords(np.full(len(extract), -1), {}, np.full(len(extract), -1))
    fields = pl.DataFrame(
        {
            "patient": extract.patients,
            "centre": extract.centres.codes if extract.centres else np.zeros(len(extract)),
            "day": timeline.operation,
            "discharge": timeline.discharge,
            "age": extract.age.values,
            "weight": extract.weight.values,
            "type": extract.types,
            "diagnoses": extract.diagnoses.digest(),
            "comorbidities": extract.comorbidities.digest(),
            "procedures": extract.procedures.digest(),
            "allocation": groups.allocations.codes,
            **{name: _written(extract, name) for name in _AS_WRITTEN if extract.has(name)},
        },
        nan_to_null=True,
    ).with_row_index("record")
    fields = fields.filter(pl.col("day").is_not_null())
    identified = pl.col("patient") >= 0
    exact = _earlier(
        fields.filter(identified), [name for name in fields.columns if name != "record"], len(extract)
    )
    specific = pl.col("allocation").is_in(
        [i for i, each in enumerate(groups.allocations.answers) if each.is_specific]
    )
    suspicions = (
        ("same patient, day and procedure codes", identified, ("patient", "day", "type", "procedures")),
        ("same patient, day and specific procedure", identified & specific, ("patient", "day", "allocation")),
        (
            "same patient, codes, weight and discharge, on another day",
            identified & pl.col("discharge").is_not_null(),
            ("patient", "discharge", *_SAME_CASE),
        ),
        (
            "same centre, day, age, weight and codes, under another identifier",
            pl.col("weight").is_not_null() & pl.col("age").is_not_null(),
            ("day", "age", *_SAME_CASE),
        ),
    )
    fields = fields.filter(pl.Series(exact < 0).gather(fields["record"]))
    probable, suspected = {}, np.zeros(len(extract), dtype=bool)
    for reason, among, keys in suspicions:
        probable[reason] = np.where(suspected, -1, _earlier(fields.filter(among), list(keys), len(extract)))
        suspected |= probable[reason] >= 0
    uncoded = [name for name in fields.columns if name not in ("record", "allocation", *extract.code_fields)]
    return RepeatedRecords(exact, probable, _earlier(fields.filter(identified), uncoded, len(extract)))


def refuse_split_records(extract: Extract, repeats: RepeatedRecords) -> None:
    """An operation whose codes are spread over several rows would be scored on those of the first alone."""
    coded = np.logical_or.reduce([codes.present for codes in extract.code_fields.values()])
    unmeasured = np.isnan(extract.age.values) & np.isnan(extract.weight.values)
    is_continued = coded & unmeasured & np.isin(extract.types, NO_TYPE)
    is_continued[0] = False
    # A few records that differ only in their codes are corrections, or second operations.
    is_joined = repeats.recoded >= 0
    is_joined &= is_joined.sum() >= max(_FEWEST_JOINED, _SHARE_JOINED * len(extract))
    if (rows := is_continued | is_joined).any():
        raise TableError(
            "congenital.split_records",
            "{table}, row {row} seems only to add codes to an earlier one ({rows} in all). Put all of an operation’s "
            "codes in one row.",
            "If they are different operations, add {override}.",
            table=extract.data.table.name,
            row=int(extract.data.row_numbers[np.argmax(rows)]),
            rows=counted(int(rows.sum()), "row"),
            override=AS_GIVEN,
        )


def _written(extract: Extract, field: str) -> pl.Series:
    return extract.data.cells(field).cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")


def _earlier(fields: pl.DataFrame, keys: list[str], size: int) -> IntArray:
    """The first record with the same ``keys``, for each record that is not that one."""
    # Few records repeat, and a hash finds those far sooner than grouping by every key does.
    suspects = fields.filter(fields[keys].hash_rows().is_duplicated())
    repeats = suspects.select("record", first=pl.col("record").min().over(keys)).filter(
        pl.col("record") != pl.col("first")
    )
    earlier = np.full(size, -1)
    earlier[repeats["record"].to_numpy()] = repeats["first"].to_numpy()
    return earlier
