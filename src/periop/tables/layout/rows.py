"""Parting a table's data from the rest of what a spreadsheet or report holds, and counting both."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import polars as pl

from periop.errors import TableError, counted, warn
from periop.messages import Setting
from periop.tables.layout.account import HowRead, LayoutKind
from periop.tables.layout.header import ROW, Header, column_names, unnamed
from periop.tables.layout.shapes import Row, filled
from periop.tables.layout.suspects import Suspects
from periop.tables.layout.swaps import refuse_second_table, refuse_swapped_columns
from periop.tables.layout.totals import CUT_SHORT
from periop.tables.layout.verdicts import RowJudge
from periop.tables.options import TableOptions
from periop.vocabulary.responses import quoted


class RowFilter:
    """Keeps the data in one table's batches. Once all have passed, ``how_read`` accounts for every row."""

    def __init__(self, name: str, header: Header, options: TableOptions) -> None:
        self._name, self._header, self._options = name, header, options
        self.how_read: HowRead | None = None

    def whole(self, frame: pl.DataFrame, struck: Collection[int] = ()) -> tuple[pl.DataFrame, HowRead]:
        """The data of a table that is all in memory, and so can be added up. Rows ``struck`` through are in doubt."""
        (kept,) = list(self([frame], is_whole=True, struck=struck)) or [frame]
        assert self.how_read
        return kept, self.how_read

    def __call__(
        self, batches: Iterable[pl.DataFrame], *, is_whole: bool = False, struck: Collection[int] = ()
    ) -> Iterator[pl.DataFrame]:
        left_out: Counter[LayoutKind] = Counter(
            "title" if any(row) else "blank" for row in self._header.titles
        )
        self._refuse_cut_short(enumerate(self._header.titles, 1))
        first_worded: tuple[int, Row] | None = None
        judge, suspects, data_rows, blank_at_end = None, None, 0, 0
        for batch in filter(len, batches):
            if judge is None or suspects is None:
                judge = RowJudge(self._name, self._header, batch, self._options)
                suspects = Suspects(len(self._header.cells), judge.openings, judge.shapes, judge.naming)
            doubted, empty = suspects(batch)
            found = judge.layout_among(batch, doubted)
            kept = _without(batch, pl.concat([empty, pl.Series(list(found), dtype=empty.dtype)]))
            if is_whole and (appended := judge.appendages(kept, struck)):
                found |= {batch[ROW].search_sorted(kept[ROW][at]): each for at, each in appended.items()}
                kept = _without(kept, pl.Series(list(appended)))
            if is_whole and self._options.get("totals") != "keep":
                refuse_swapped_columns(self._name, kept, judge.shapes)
                refuse_second_table(self._name, kept)
            self._refuse_cut_short(
                (batch[ROW][at], row) for at, (kind, row) in found.items() if kind == "note"
            )
            left_out.update([kind for kind, _ in found.values()])
            left_out["blank"] += len(empty)
            worded = ((batch[ROW][at], row) for at, (kind, row) in found.items() if kind in ("total", "note"))
            first_worded = first_worded or min(worded, default=None)
            trailing = _run_at_end(empty, batch.height)
            blank_at_end = trailing + (blank_at_end if trailing == batch.height else 0)
            data_rows += kept.height
            yield kept
        # A streamed file may be read more than once.
        if first_worded and not self.how_read:
            warn(
                "layout.totals_left_out",
                "{table}: left out {rows} of totals or notes (first: row {row}, {label}).",
                table=self._name,
                rows=counted(left_out["total"] + left_out["note"], "row"),
                row=first_worded[0],
                label=quoted(filled(first_worded[1])[0]),
            )
        left_out["blank"] -= blank_at_end
        self.how_read = HowRead(
            file_rows=len(self._header.rows) + left_out.total() + data_rows,
            data_rows=data_rows,
            header_row=self._header.end,
            header_rows=len(self._header.rows),
            layout=dict(+left_out),
        )

    def _refuse_cut_short(self, notes: Iterable[tuple[int, Row]]) -> None:
        for number, row in notes:
            if not self._options.get("totals") and re.search(CUT_SHORT, text := " ".join(filled(row)), re.I):
                raise TableError(
                    "layout.export_cut_short",
                    "{table}, row {row} says that rows were left out: {note}. Export the table again, whole.",
                    "To go on with the rows that it has, add {setting}.",
                    table=self._name,
                    row=number,
                    note=quoted(text),
                    setting=Setting("totals", "drop"),
                )


def _without(batch: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    if positions.is_empty():
        return batch
    return batch.filter(pl.repeat(True, batch.height, eager=True).scatter(positions, False))


def _run_at_end(positions: pl.Series, height: int) -> int:
    """How many of these positions, which are in order, run unbroken to the end of a batch."""
    return int((positions == pl.int_range(height - len(positions), height, eager=True)).sum())


def without_layout_columns(frame: pl.DataFrame, header: Row) -> pl.DataFrame:
    """Drop the columns that have neither a name nor a value, such as a trailing separator makes."""
    names = enumerate(column_names(header), start=1)
    empty = {name for at, name in names if name == unnamed(at) and not frame[name].count()}
    return frame[[name for name in frame.columns if name not in empty]]
