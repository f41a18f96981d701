"""Rows that are in a table twice, as when an export is pasted in again or two exports overlap.

Different patients often have identical rows, so a repeat counts only where chance cannot explain it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, NoReturn

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.patients import patient_keys
from periop.cohort.repeats.amendments import NAMED_AS_OPERATION, NAMED_AS_VERSION, amendments
from periop.cohort.repeats.runs import (
    MOST_COPIES,
    Hashes,
    all_differ,
    count_different,
    in_runs,
    is_patterned,
    mixed,
    originals,
)
from periop.errors import TableError, counted
from periop.messages import Message, Setting
from periop.tables.columns.date_text import clear_dates, distinct_days, fields_of, ordered_dates, serial_dates
from periop.tables.formats.grid import in_batches
from periop.tables.held import HeldColumns
from periop.tables.layout.shapes import Shape, shape_of
from periop.tables.table import WORKBOOK_SUFFIXES, SourceTable
from periop.vocabulary.spelling import is_missing, name_key

Duplicates = Literal["keep", "drop"]
DUPLICATE = "repeats an earlier row"


# What a program adds to each export: its own row numbers and versions, and when or whence it was made.
_ADDED_ON_EXPORT = re.compile(
    r"(?:column|unnamed)\d*|index|rown(?:umber|um|ames?|o)|row|s[lr]?no?|seq|source(?:file|name)|filename"
    r"|(?:record|row|form)?version(?:no|num|number)?|(?:import|upload|submission|batch)(?:id|no|number)?"
    r"|(?:date|time)?(?:of|last)?(?:extract|export|download|(?:up)?load|import|refresh|modified|updated|amended|submitted)"
    r"(?:ion|ed)?(?:on|at|date|time|datetime|timestamp|ts)?"
)
_NAMED_AS_IDENTIFIER = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uid|uuid|mrn|urn|nhs|chi|csn|identifier|pseudonym|accession|key|ref|reference)(?:$|[\W_\d]))"
    r"|[a-z]I[Dd]$"
    r"|(?i:^(?:patient|pat|pt|subject|person|case|record|episode|encounter|admission|operation|op|hosp|hospital|nhs"
    r"|study|serial|index|spell|visit|stay)[\W_]*(?:id|no|nr|num|number|#)\.?$|^(?:patient|subject|case|record)$)"
)
_SHAPED_AS_IDENTIFIER = r"^(?:[a-z]+[-_/]?\d{3,}|\d{7,}|[a-z\d-]{16,})$"
_NAMED_AS_OTHER = re.compile("(?i)code|proc|diag|date|time|day|cost|opcs|icd|cpt|snomed|zip")
_NOT_THE_OPERATION = re.compile("(?i)birth|born|dob|death|died|dod|admi|disch|follow|censor")
_SAMPLE = 2000
_FEWEST_ALIKE = 5
_SHARE_ALIKE = 0.02
_FEWEST_DISTINCT = 20
_MOST_JOINED = 50  # rows for each operation
_FEWEST_VARIED = 3  # columns; a timetable of two like operations a day is no doubled export


@dataclass(frozen=True)
class Repeats:
    """``rows`` repeat earlier ones. ``original`` is the position of the earlier row, for each of those."""

    rows: BoolArray
    original: IntArray
    evidence: Message
    is_run: bool = False
    amends: IntArray | None = None
    """For each row, the position of an earlier one that it seems to replace, or -1."""

    def refuse_amended(self, table: str, among: BoolArray, row_numbers: IntArray) -> None:
        """Only the user knows which of the two stands, so neither is dropped."""
        if self.amends is not None and (rows := (self.amends >= 0) & among & among[self.amends]).any():
            raise TableError(
                "cohort.amended_rows",
                "{table}: row {row} has the identifier and date of row {original}, and seems to amend it ({count} "
                "in all). Delete the rows that are out of date.",
                "If they are different operations, use {keep}.",
                **_about(table, rows, self.amends, row_numbers),
            )

    def refuse(self, table: str, among: BoolArray, row_numbers: IntArray) -> NoReturn:
        raise TableError(
            "cohort.duplicate_rows",
            "{table} repeats {count} (first: row {row} repeats row {original}). {evidence} "
            "Counting patients twice would make results look more certain than they are.",
            "If an export was pasted twice or two exports overlap, add {drop}.",
            "If they are different operations, add {keep}.",
            **_about(table, self.rows & among, self.original, row_numbers),
            rows=int((self.rows & among).sum()),
            evidence=self.evidence,
            drop=Setting("duplicates", "drop"),
        )

    def require_same_outcome(
        self, table: str, event: BoolArray, known: BoolArray, row_numbers: IntArray
    ) -> None:
        """Dropping the rows of a later export would lose the outcomes that it brought up to date."""
        differs = self.rows & known & (~known[self.original] | (event != event[self.original]))
        if differs.any():
            raise TableError(
                "cohort.repeats_disagree",
                "{table}: row {row} repeats row {original} with another outcome ({count} in all). Delete the rows "
                "that are out of date.",
                "If they are different operations, use {keep}.",
                **_about(table, differs, self.original, row_numbers),
            )


def _about(table: str, rows: BoolArray, original: IntArray, row_numbers: IntArray) -> dict[str, object]:
    """A refusal's fields, which point to the first of these ``rows`` and to its original."""
    first = int(np.argmax(rows))
    return {
        "table": table,
        "row": int(row_numbers[first]),
        "original": int(row_numbers[original[first]]),
        "count": counted(int(rows.sum()), "row"),
        "keep": Setting("duplicates", "keep"),
    }


def telling_columns(table: SourceTable) -> list[str]:
    """Columns worth loading with the others, as they usually show at once that no two rows are alike."""
    if table.path and table.path.suffix.lower() in WORKBOOK_SUFFIXES:
        return []  # it is in memory already, and a formula in a loaded column may be refused
    identifiers = [name for name in table.columns if _NAMED_AS_IDENTIFIER.search(name)]
    return identifiers[:2] + [name for name in table.columns if "date" in name.casefold()][:1]


def find_repeats(
    table: SourceTable, loaded: pl.DataFrame, identifiers: Sequence[str] = (), *, of_operations: bool = True
) -> Repeats | None:
    """The repeats that chance cannot explain. ``identifiers`` are columns that are known to tell rows apart.

    ``loaded`` holds some of the table's columns. The others are read only if those leave any two rows alike.
    """
    columns = [name for name in table.columns if not _ADDED_ON_EXPORT.fullmatch(name_key(name) or "row")]
    # A unit's cases and deaths in one month may well be those of another, if nothing says which month it is.
    is_bare = not of_operations and len(columns) <= _FEWEST_VARIED and _is_crowded(loaded[:, identifiers])
    exact = _identical(table, columns, loaded, () if is_bare else identifiers)
    if not of_operations or (alike := _same_operations(table, columns, loaded, identifiers)) is None:
        return exact
    if exact is None:
        return alike
    # Beside a pasted export, a few more rows that are alike are reoperations, unless they are part of the run.
    if (alike.rows & ~exact.rows).sum() < (1 if alike.is_run else _FEWEST_ALIKE):
        return replace(exact, amends=alike.amends)
    original = np.where(exact.rows, exact.original, alike.original)
    return Repeats(alike.rows | exact.rows, original, alike.evidence, amends=alike.amends)


def _is_crowded(keys: pl.DataFrame) -> bool:
    return keys.width > 0 and keys.height > MOST_COPIES * keys.n_unique()


def _same_operations(
    table: SourceTable, columns: Sequence[str], loaded: pl.DataFrame, identifiers: Sequence[str]
) -> Repeats | None:
    """Rows with an earlier row's identifier and days, however the rest is written.

    They count if they recur in order, as in two exports of different styles. They count too if there are many with the
    same ``loaded`` values, as after a join to a table of diagnoses; a few of those are reoperations. A job that is
    given the patients' ``identifiers`` allows for such a join. Failing both, some may be amendments.
    """
    if len(identifiers) > 1 or (top := next(table.grid.read(columns), None)) is None:
        return None
    named = [name for name in identifiers if name in columns] or [
        name
        for at, name in enumerate(columns)
        if _NAMED_AS_IDENTIFIER.search(name) or (at < 2 and _may_identify(top[name]))
    ]
    if not named:
        return None
    name = max(named, key=lambda each: top[each].head(_SAMPLE).n_unique())
    keys, stated = _keys(_column(table, loaded, name))
    different = count_different(keys[stated])
    most = _MOST_JOINED if different >= _FEWEST_DISTINCT else MOST_COPIES
    if not stated.sum() / most <= different < stated.sum():
        return None
    dated = [each for each in columns if _holds_dates(top[each])]
    operated = [each for each in dated if not _NOT_THE_OPERATION.search(each)]
    if identifiers and not operated:
        return None
    days = mixed(keys, (_days(_column(table, loaded, each)) for each in operated))
    others = [each for each in loaded if each.name in columns and each.name not in (name, *dated)]

    def loosely() -> Iterator[Hashes]:
        return (in_batches(_loose_hashes, each).to_numpy() for each in others)

    evidence = Message(
        "duplicates.same_operation", 'They seem to be the same operations, by "{column}".', column=name
    )
    original, copies = originals(hashes := days if operated else mixed(days, loosely()))
    is_crowded = stated.sum() > MOST_COPIES * different
    if not is_crowded and (rows := stated & in_runs(hashes, copies)).any():
        return Repeats(rows, original, evidence, is_run=True)
    amends, again = None, stated & (original < np.arange(len(original)))
    # A surgeon's or a hospital's number comes again on the same day as a matter of course.
    if operated and again.any() and 2 * different > stated.sum():
        if identifiers:
            used = mixed(days, loosely())
            again &= used != used[original]
        amends = _amends(table, loaded, operated[0], again, original)
    amended = None if amends is None else Repeats(np.zeros_like(again), original, evidence, amends=amends)
    if identifiers or (copies > 1).sum() < _SHARE_ALIKE * len(copies):
        return amended
    original = originals(mixed(days, loosely()))[0] if operated else original
    rows = stated & (original < np.arange(len(original)))
    # Rows that share a hospital's or surgeon's identifier are alike only now and then.
    fewest = (stated.sum() - different) * (0.9 if is_crowded or not operated else 0.25)
    is_many = rows.sum() >= max(_FEWEST_ALIKE, _SHARE_ALIKE * len(rows), fewest)
    is_join = is_many and (operated or _go_with(keys[stated], (each[stated] for each in loosely())))
    return Repeats(rows, original, evidence, amends=amends) if is_join else amended


def _amends(
    table: SourceTable, loaded: pl.DataFrame, date: str, again: BoolArray, original: IntArray
) -> IntArray | None:
    def named(pattern: re.Pattern[str]) -> Iterator[Hashes]:
        names = (name for name in table.columns if pattern.fullmatch(name_key(name)))
        return (_loose_hashes(_column(table, loaded, name)).to_numpy() for name in names)

    days = _day_numbers(_column(table, loaded, date))
    rows = amendments(again, original, days, named(NAMED_AS_VERSION), named(NAMED_AS_OPERATION))
    return np.where(rows, original, -1) if rows.any() else None


def _go_with(keys: Hashes, columns: Iterable[Hashes]) -> bool:
    """Whether the keys all but settle each of the columns, as a patient does and a hospital does not."""
    different, random = count_different(keys), np.random.default_rng(0)

    def changes(cells: Hashes) -> int:
        return count_different(mixed(keys, [cells])) - different

    varied = (cells for cells in columns if (cells != cells[0]).any())
    settled = [10 * changes(each) <= changes(random.permutation(each)) for each in varied]
    return len(settled) > 1 and all(settled)


def _column(table: SourceTable, loaded: pl.DataFrame, name: str) -> pl.Series:
    return loaded[name] if name in loaded else HeldColumns.of(table, [name]).frame[name]


def _keys(cells: pl.Series) -> tuple[Hashes, BoolArray]:
    """A hash of each row's identifier, less the leading zeros that one export may have lost, and whether it has one."""

    def of_batch(batch: pl.Series) -> pl.Series:
        keys = patient_keys(batch)
        words = keys.filter(~keys.str.contains("[1-9]")).drop_nulls().unique()
        stated = keys.is_not_null() & ~keys.is_in([word for word in words if is_missing(word)])
        hashes = keys.str.strip_chars_start("0").hash()
        return pl.DataFrame({"hash": hashes, "stated": stated.fill_null(value=False)}).to_struct()

    hashes, stated = in_batches(of_batch, cells).struct.unnest()
    return hashes.to_numpy(), stated.to_numpy()


def _loose_hashes(cells: pl.Series) -> pl.Series:
    """Whatever the case and spacing."""
    if isinstance(cells.dtype, pl.String | pl.Categorical):
        cells = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    return pl.Series(_hashes(cells.to_frame()))


def _holds_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Date, pl.Datetime)
    return any(shape_of(cell) is Shape.DATE for cell in cells.head(_SAMPLE).drop_nulls().head(5))


def _days(cells: pl.Series) -> Hashes:
    """A hash of each date in one style, and of any other text as it is."""
    written, codes = distinct_days(cells)
    return _dates(written).cast(pl.String).fill_null(written).hash().to_numpy()[codes]


def _day_numbers(cells: pl.Series) -> FloatArray:
    written, codes = distinct_days(cells)
    return _dates(written).to_physical().cast(pl.Float64).to_numpy()[codes]


def _dates(written: pl.Series) -> pl.Series:
    fields = fields_of(written)
    ordered = max(ordered_dates(fields, "dmy"), ordered_dates(fields, "mdy"), key=pl.Series.count)
    return clear_dates(fields).fill_null(ordered).fill_null(serial_dates(written))


def _identical(
    table: SourceTable, columns: Sequence[str], loaded: pl.DataFrame, identifiers: Sequence[str]
) -> Repeats | None:
    held = [name for name in columns if name in loaded]
    codes = pl.selectors.categorical().to_physical()  # quicker to hash than the text that they stand for
    if not columns or (held and all_differ(_hashes(loaded[:, held].with_columns(codes)))):
        return None
    hashes, marks, top = _read(
        table, columns if len(held) < len(columns) else (), loaded[:, held], identifiers
    )
    if all_differ(hashes):
        return None
    original, copies = originals(hashes)
    is_later = original < np.arange(len(original))
    found = list(_with_identifier(marks, identifiers, is_later, copies))
    varied = sum(len(set(map(repr, cells))) > 1 for cells in top.gather_every(1 + top.height // 200))
    rows, evidence = (varied >= _FEWEST_VARIED and _all_multiplied(original, copies, is_later)) or (
        in_runs(hashes, copies),
        Message("duplicates.run", "They come again in the same order."),
    )
    if rows.any() and not is_patterned(_hashes(cells.to_frame()) for cells in top.head(_SAMPLE)):
        found.append((rows, evidence))
    if not found:
        return None
    return Repeats(np.logical_or.reduce([rows for rows, _ in found]), original, found[0][1])


def _hashes(rows: pl.DataFrame) -> Hashes:
    comparable = rows.select(pl.exclude(pl.Object))
    return comparable.hash_rows().to_numpy() if comparable.width else np.zeros(rows.height, dtype=np.uint64)


def _read(
    table: SourceTable, columns: Sequence[str], loaded: pl.DataFrame, identifiers: Sequence[str]
) -> tuple[Hashes, pl.DataFrame, pl.DataFrame]:
    """A hash of each whole row, the columns that may be identifiers, and the first batch of rows."""
    batches = (
        (batch[:, columns] for batch in table.grid.read(columns) if batch.height)
        if columns
        else iter([loaded])
    )
    first = next(batches)
    names = [each.name for each in first if each.name in identifiers or _may_identify(each)]
    hashes, marks = zip(
        *((_hashes(batch), batch[:, names]) for batch in chain([first], batches)), strict=True
    )
    return np.concatenate(hashes), pl.concat(marks), first


def _may_identify(cells: pl.Series) -> bool:
    if not (cells.dtype.is_numeric() or isinstance(cells.dtype, pl.String | pl.Categorical)):
        return False
    if _NAMED_AS_IDENTIFIER.search(cells.name):
        return True
    some = cells.head(_SAMPLE).drop_nulls().head(20)
    if _NAMED_AS_OTHER.search(cells.name) or not any(
        re.search(r"(?<![.\d])\d{3}", str(cell)) for cell in some
    ):
        return False
    sample = patient_keys(cells.head(_SAMPLE)).drop_nulls()
    is_shaped = sample.str.contains(_SHAPED_AS_IDENTIFIER) & sample.str.contains(r"\d")
    return is_shaped.sum() > 0.9 * len(sample)


def _with_identifier(
    marks: pl.DataFrame, identifiers: Sequence[str], is_later: BoolArray, copies: IntArray
) -> Iterator[tuple[BoolArray, Message]]:
    """Identical rows that carry an identifier. A surgeon's or hospital's is none, as many rows share it."""
    for cells in marks:
        keys, stated = _keys(cells)
        if not (stated & is_later).any():
            continue
        distinct = keys[stated & ~is_later]
        share, typical = count_different(distinct) / len(distinct), np.median(copies[stated])
        is_named = _NAMED_AS_IDENTIFIER.search(cells.name) is not None
        most = _MOST_JOINED if is_named and share > 0.95 and len(distinct) >= _FEWEST_ALIKE else MOST_COPIES
        if cells.name in identifiers or (share > (0.6 if is_named else 0.95) and typical <= most):
            yield (
                stated & is_later,
                Message("duplicates.identifier", 'Even "{column}" is the same.', column=cells.name),
            )


def _all_multiplied(
    original: IntArray, copies: IntArray, is_later: BoolArray
) -> tuple[BoolArray, Message] | None:
    """The surplus, if every row is there twice (or three times...), as in a doubled table that was then sorted."""
    counts = copies[~is_later]
    times = int(np.gcd.reduce(counts))
    # A table that is written out from round counts has few rows that would stand alone.
    if len(counts) < _FEWEST_DISTINCT or not 1 < times <= 2 * MOST_COPIES or (counts == times).mean() < 0.2:
        return None
    order = np.argsort(original, kind="stable")
    occurrence = np.empty_like(order)
    occurrence[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    evidence = Message("duplicates.multiplied", "The whole table is there {times} times.", times=times)
    return occurrence >= copies // times, evidence
