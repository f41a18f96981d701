"""An empty date of death means alive, unless the rest of its row casts doubt on that."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from periop.arrays import BoolArray
from periop.cohort.deaths import says_alive
from periop.cohort.outcomes import ALIVE, DEAD
from periop.errors import counted
from periop.tables.columns.distinct import distinct
from periop.tables.layout.header import ROW
from periop.tables.options import odd_rows
from periop.tables.table import SourceTable
from periop.vocabulary.spelling import name_key, value_key, without_code, yes_or_no

_OF_DEATH = re.compile("died|dead|death|deceased|mortality")
_OF_LIFE = re.compile("alive|surviv")
_OF_STATE = re.compile("status|outcome|disposition|destination|discharge(?:method|type)")
_OF_OTHER = re.compile(
    "date|time|days?(?:to|until|from)|(?:death|survival)(?:days|months|years)|cause|place|age(?:at|of)|risk|pred|prob"
    "|expected|score|categor|donor|family|mother|father|fetal|graft|check|known|verified|free|^no"
)
_OF_REMARKS = re.compile(r"(?:followup|other|additional|audit)?(?:comment|note|remark)s?")
_OPENS_WITH_DEATH = r"(?i)^\s*(?:(?:pt|patient) )?(?:died|deceased|r\.?i\.?p\.?|passed away)(?:$|[ ,.;:(-])"
_MOST_SPELLINGS = 50
_RARELY_SHORT = 0.05


def refuse_undated_deaths(
    table: SourceTable, column: str | None, patient: Sequence[str], read: Sequence[str]
) -> None:
    """The table must be open. Of a streamed text file with no short line, only the first batch is looked at.

    ``patient`` are the columns that identify one, whose date of death may be on any of their rows. A job that is to
    ``read`` a column of outcomes beside the dates weighs the two itself.
    """
    if column is None or table.options.get("totals") == "keep":
        return
    flags = [name for name in table.columns if name != column and _may_tell(name_key(name))]
    remarks = [name for name in table.columns if _OF_REMARKS.fullmatch(name_key(name))]
    names = list(table.columns)
    counts = table.grid.field_counts() if table.grid.field_counts else np.empty(0, dtype=np.intp)
    # Titles, blank lines and notes are short too, but have no second field.
    may_end_early = bool(((counts > 1) & (counts <= names.index(column))).any())
    may_end_early |= not table.grid.is_streamed and len(counts) > 0
    if not flags and not remarks and not may_end_early:
        return
    batches = table.batches([column, *flags, *remarks, *patient, *names[-1:] * may_end_early])
    rows = pl.concat(islice(batches, 1 if table.grid.is_streamed and not may_end_early else None))
    undated = says_alive(rows[column])
    if patient:
        keys = rows[list(dict.fromkeys(patient))]
        hashes = keys.hash_rows()
        is_dated = hashes.is_in(hashes.filter(~undated).implode()) & keys.to_series().is_not_null()
        undated = undated & ~is_dated.to_numpy()
    unvouched, has_outcome = undated.copy(), not set(flags).isdisjoint(read)
    for name, dead, alive in chain(_vital_states(rows, flags), _remarked_deaths(rows, remarks)):
        # Where most seem dead, the column is coded some other way, such as 1 for alive and 2 for dead.
        if not has_outcome and 0 < (count := int((dead & undated).sum())) <= undated.sum() / 2:
            position = int(np.argmax(dead & undated))
            raise odd_rows(
                "deaths.undated",
                '{place}: this patient died, but "{column}" is empty, which means alive ({rows} in all). Write the '
                'date there, or "unknown".',
                place=table.place(name, rows, position),
                row=rows[ROW][position],
                column=column,
                rows=counted(count, "row"),
            )
        unvouched &= ~alive
    if may_end_early and (unvouched & (open_ended := rows[names[-1]].is_null().to_numpy())).any():
        fields = np.append(counts, len(names)).take(rows[ROW].to_numpy() - 1, mode="clip")
        short = open_ended & (fields < len(names))
        # Some programs write no empty field at the end of any row.
        is_habit = short.sum() > max((open_ended & ~short).sum(), _RARELY_SHORT * len(short))
        if not is_habit and (cut := short & unvouched & (fields <= names.index(column))).any():
            raise odd_rows(
                "deaths.row_ends_early",
                '{table}, row {row} ends before "{column}", so its patient would count as alive ({rows} in all). '
                "Export the table again.",
                table=table.name,
                row=rows[ROW][int(np.argmax(cut))],
                column=column,
                rows=counted(int(cut.sum()), "row"),
            )


def _may_tell(key: str) -> bool:
    return any(each.search(key) for each in (_OF_DEATH, _OF_LIFE, _OF_STATE)) and not _OF_OTHER.search(key)


def _remarked_deaths(
    rows: pl.DataFrame, remarks: Sequence[str]
) -> Iterator[tuple[str, BoolArray, BoolArray]]:
    """A remark may say that its patient died, but vouches for nobody. "Wife died" does not count."""
    for cells in (rows[name] for name in remarks if rows[name].dtype == pl.String):
        dead = cells.str.contains(_OPENS_WITH_DEATH).fill_null(value=False).to_numpy()
        yield cells.name, dead, np.zeros_like(dead)


def _vital_states(rows: pl.DataFrame, flags: Sequence[str]) -> Iterator[tuple[str, BoolArray, BoolArray]]:
    """For each column, the rows that it says are dead, and those that it says are alive."""
    for name in flags:
        if rows[name].dtype.is_nested() or rows[name].dtype in (pl.Object, pl.Binary, pl.Duration):
            continue
        values, codes = distinct(rows[name])
        if len(values) > _MOST_SPELLINGS:
            continue
        texts = ["" if value is None else str(value) for value in values]
        words = [value_key(without_code(text)) for text in texts]
        dead, alive = (np.array([word in each for word in words]) for each in (DEAD, ALIVE))
        answers = list(map(yes_or_no, texts))
        yes, no = (np.array([answer is each for answer in answers]) for each in (True, False))
        of_death, of_life = (bool(each.search(name_key(name))) for each in (_OF_DEATH, _OF_LIFE))
        if of_death != of_life and yes.sum() + no.sum() >= sum(text[:1].isdigit() for text in texts):
            dead, alive = (dead | yes, alive | no) if of_death else (dead | no, alive | yes)
        yield name, dead[codes], alive[codes]
