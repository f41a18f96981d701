"""What a spreadsheet or report holds besides its data: blank rows, rules, repeated headers, totals and notes."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from periop.errors import PeriopWarning, TableError, counted
from periop.tables.layout.account import HowRead, LayoutKind
from periop.tables.layout.header import ROW, Cells, column_names, unnamed
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import is_missing, plain

# These patterns are read by both Polars and ``re``.
_COUNTED = "(?:patients|cases|operations|procedures|records|rows|deaths)"
_SURELY = (
    rf"(?:grand|overall)[ -]?totals?|totals|totals? ?(?:{_COUNTED}|\(?(?:n ?= ?)?\d+(?: {_COUNTED})?\)?)"
)
_SUM = rf"{_SURELY}|(?:sub[ -]?)?totals?|sum|.+ total|totals? (?:for|of) .+|overall|all(?: {_COUNTED})?"
_SPREAD = r"st(?:andar)?d?\.? ?dev(?:iation|\.)?|iqr"  # not a bare SD, which is someone's initials
_AVERAGE = rf"(?:average|mean|median)(?: ?\((?:sd|range|{_SPREAD})\))?"
_SUMMARY = rf"(?:{_SUM}|{_AVERAGE}|{_SPREAD}|count|min|max|minimum|maximum) ?:?"
_NOTE = (
    r"\(?\d+ (?:row|record)(?:s|\(s\))?(?: \w+)?\)?\.?|page \d+(?: of \d+)?|end of (?:report|file|data)"
    r"|(?:source|notes?|key|completion time) ?:.*|total(?: \w+)? ?: ?\d.*|(?:printed|exported|generated)[ :].*"
)
_SENTENCE = r"[^ ]+(?: +[^ ]+){3,}"
_RULE = r"[-=_*~:+]*[-=_*~]{3}[-=_*~:+]*|--|```\w*|\x1a"
_UNIT = re.compile(
    r"[(\[]?(?:years?|yrs?|months|days|hours|kg|g|cm|ml|%|mmhg|bpm"
    r"|(?:[kmnpuμ]?(?:g|mol|l|eq|iu|u)|x? ?10[*^e]?\d+|beats|breaths)?/(?:[dmuμ]?l|min|kg|m2|mol)(?:/.+)?)[)\]]?"
)
_CODE = re.compile(r"[^ ]*\d")
_PADDING = " \t\xa0\ufeff"
_SAMPLE_ROWS = 500

_Row = list[str]


@dataclass(frozen=True)
class _Columns:
    """What each column of a table usually holds, going by a sample of its rows of data."""

    rows: list[_Row]

    def mostly(self, at: int, test: Callable[[str], object], share: float = 0.9) -> bool:
        return sum(bool(test(row[at])) for row in self.rows) > share * len(self.rows)

    @cached_property
    def values(self) -> set[tuple[int, str]]:
        """What stands in each column beside other words. More are added as they are met."""
        return {(at, plain(cell)) for row in self.rows for at, cell in enumerate(row)}

    @cached_property
    def coded(self) -> set[int]:
        """The columns of identifiers, dates or numbers."""
        return {at for at in range(len(self.rows[0]) if self.rows else 0) if self.mostly(at, _CODE.match)}

    @cached_property
    def without_labels(self) -> set[int]:
        """The columns in which a word, with only numbers beside it, cannot be a patient's.

        They are ``coded``, or else the row would lack several other columns of words, as no patient's does.
        """
        positions = range(len(self.rows[0]) if self.rows else 0)
        words = {at for at in positions if self.mostly(at, _is_word, 0.5)}
        had = {frozenset(at for at in words if _is_word(row[at])) for row in self.rows}
        return self.coded | {
            at for at in positions if len(words - {at}) >= 2 and all(each - {at} for each in had)
        }


@dataclass
class RowFilter:
    """Takes the batches of one table, whose first columns are the header's as text, and keeps their data.

    A gastrectomy may be "Total" and a surgeon "Sum", so a row that could be a patient's is kept, and pointed out.
    ``titles`` are the rows above the header, which a printed report repeats on each page.
    """

    name: str
    header: Cells
    titles: Sequence[Cells] = ()
    keep_totals: bool = False
    _reported: set[int] = field(default_factory=set)
    how_read: HowRead | None = None

    def __call__(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        sample, usual, before = None, None, None
        layout: Counter[LayoutKind] = Counter()
        data_rows = 0
        for batch in batches:
            suspects = self._suspects(batch)
            empty = self._empty(suspects) if suspects.height else suspects[ROW]
            kept, suspects = _without(batch, empty), _without(suspects, empty)
            layout["blank"] += batch.height - kept.height
            height = kept.height
            is_first = before is None
            # From end to end, since a table is often sorted, or pasted together from several.
            sample = kept.gather_every(kept.height // _SAMPLE_ROWS + 1) if sample is None else sample
            with_previous = kept if before is None else pl.concat([before, kept])
            before = with_previous.tail(1)
            if suspects.height:
                usual = usual or self._usual(sample)
                kept = _without(kept, self._not_data(with_previous, suspects, usual))
            if is_first:
                self._refuse_units(kept)
            layout["total"] += height - kept.height
            data_rows += kept.height
            yield kept
        layout["title"] = len(self.titles)
        rows = 1 + layout.total() + data_rows
        self.how_read = HowRead(
            rows, data_rows, header_row=len(self.titles) + 1, header_rows=1, layout=+layout
        )

    @cached_property
    def _names(self) -> list[str]:
        return [(name or "").strip().lower() for name in self.header]

    @cached_property
    def _titles(self) -> set[tuple[str, ...]]:
        rows = (tuple(filter(None, (plain(cell or "") for cell in row))) for row in self.titles)
        return {row for row in rows if row and len(row[0]) < 200 and any(map(str.isalpha, row[0]))}

    def _suspects(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The rows whose first cell that says anything does not show them to be data."""
        found, undecided = [], batch
        for position, name in enumerate(self._names):
            known = (name, *(title[0] for title in self._titles))
            is_alone = pl.nth(min(position + 1, len(self.header) - 1)).str.len_bytes().fill_null(0) == 0
            # Comparing is several times as fast as matching, and clears a column of identifiers or dates.
            if not any(text[:1].isdigit() for text in known):
                cell = pl.nth(position)
                # Only a phrase, such as "4 rows selected" or "2024 Total", starts with a digit and is not data.
                is_phrase = cell.str.ends_with("otal") | (is_alone & cell.str.contains(" ", literal=True))
                in_doubt = (cell < "0") | (cell >= ":") | is_phrase
                undecided = undecided.filter(in_doubt.fill_null(value=True))
            cells = undecided.to_series(position)
            opening = "|".join((*map(pl.escape_regex, filter(None, known)), _RULE, _SUMMARY, _NOTE))
            matches = cells.str.contains(rf"(?i)^[\s\x{{feff}}]*(?:{opening})?\s*$").fill_null(value=True)
            if position:
                words = cells.filter(~cells.str.contains("[1-9]")).unique()
                matches |= cells.is_in([text for text in words if is_missing(text)]).fill_null(value=True)
            elif undecided.height:
                matches |= undecided[ROW].is_in(self._lone_sentences(undecided.filter(is_alone)).implode())
            if (undecided := undecided.filter(matches)).is_empty():
                break
            is_blank = undecided.select(_cell(position) == "").to_series()
            found.append(undecided.filter(~is_blank))
            undecided = undecided.filter(is_blank)
        return pl.concat([*found, undecided]).sort(ROW) if found else undecided

    def _lone_sentences(self, rows: pl.DataFrame) -> pl.Series:
        for position in range(1, len(self.header)):
            if rows.height:
                rows = rows.filter(_cell(position) == "")
        return rows[ROW].filter(rows.to_series().str.contains(_SENTENCE))

    def _empty(self, rows: pl.DataFrame) -> pl.Series:
        """The numbers of rules, repeats of the header and blank rows.

        A row that is mostly empty and otherwise says only "unknown" is blank too: recoding a blank row leaves that.
        """
        cells = list(map(_cell, range(len(self.header))))
        repeated = rows.filter(
            cell.str.to_lowercase() == name for cell, name in zip(cells, self._names, strict=True)
        )
        ruled = rows.filter(cell.str.contains(rf"^(?:{_RULE}|-*)$") for cell in cells)
        blank = rows.filter(pl.sum_horizontal(cell == "" for cell in cells) * 2 > len(cells))
        for position in range(len(cells)):
            column = blank.to_series(position).fill_null("")
            blank = blank.filter(column.is_in([text for text in column.unique() if is_missing(text)]))
        return pl.concat([repeated[ROW], ruled[ROW], blank[ROW]])

    def _rows(self, batch: pl.DataFrame) -> list[_Row]:
        return [[(cell or "").strip(_PADDING) for cell in row[: len(self.header)]] for row in batch.rows()]

    def _usual(self, sample: pl.DataFrame) -> _Columns:
        rows = self._rows(sample)
        return _Columns([row for row in rows if len(_filled(row)) > 1 and not self._is_bare(row)])

    def _label(self, row: _Row) -> int | None:
        """Where a row that starts with "Total", or the like, has that word."""
        at = next((at for at, cell in enumerate(row) if not is_missing(cell)), None)
        if at is None or (self.keep_totals and re.fullmatch(rf"(?:{_SUM}) ?:?", plain(row[at]))):
            return None
        return at if re.fullmatch(_SUMMARY, plain(row[at])) else None

    def _is_bare(self, row: _Row) -> bool:
        """Whether a row has such a label, and otherwise only numbers and fillers such as "All wards"."""
        return self._label(row) is not None and all(
            re.fullmatch(rf"{_SUMMARY}|all(?: \w+)?", plain(cell)) for cell in filter(_is_word, row)
        )

    def _not_data(self, batch: pl.DataFrame, suspects: pl.DataFrame, usual: _Columns) -> pl.Series:
        """The numbers of the totals and notes."""
        above = batch.with_columns(pl.col(ROW).shift(-1)).filter(pl.col(ROW).is_in(suspects[ROW].implode()))
        rows_above = dict(zip(above[ROW], self._rows(above), strict=True))
        left_out: dict[int, str] = {}
        doubtful: dict[int, str] = {}
        bare = []
        for number, row in zip(suspects[ROW], self._rows(suspects), strict=True):
            if self._is_note(row, usual):
                left_out[number] = row[_filled(row)[0]]
            elif (at := self._label(row)) is not None and self._is_bare(row):
                bare.append((number, at, row[at]))
            elif at is not None:
                usual.values.add((at, plain(row[at])))
                if at in usual.coded or re.fullmatch(_SURELY, plain(row[at])):
                    doubtful[number] = row[at]
        for number, at, label in bare:
            # Excel names a subtotal after its group, as in "Ward 3 Total".
            closes_group = number in rows_above and label == f"{rows_above[number][at]} Total"
            says_so = re.fullmatch(f"{_SURELY}|.*:", plain(label)) is not None
            looks_so = closes_group or says_so or at in usual.without_labels
            is_value = (at, plain(label)) in usual.values
            if looks_so or not is_value:
                (left_out if looks_so and not is_value else doubtful)[number] = label
        self._report(left_out, "left out {rows} of totals or notes (first: {first}).")
        self._report(doubtful, "kept {rows} that may be data or totals (first: {first}). Delete any total.")
        return pl.Series(list(left_out), dtype=pl.Int64)

    def _is_note(self, row: _Row, usual: _Columns) -> bool:
        """A title, a line such as "Page 2", or a sentence under a first column that has none."""
        texts = tuple(plain(cell) for cell in row if cell)
        if not 0 < len(texts) <= 2 <= len(row):
            return False
        first, *others = (re.fullmatch(_NOTE, text) for text in texts)
        is_captioned = ":" in texts[0] and len(texts) <= len(row) / 2
        if texts in self._titles or (first and (all(others) or is_captioned)):
            return True
        return (
            not others
            and len(row) > 2
            and re.fullmatch(_SENTENCE, row[0]) is not None
            and usual.mostly(0, lambda cell: " " not in cell)
        )

    def _refuse_units(self, batch: pl.DataFrame) -> None:
        """Dropping a row of units would lose what it says, and so risk reading g/L as g/dL."""
        first, *others = self._rows(batch.head(6)) or [[]]
        if not others or any(_is_figure(cell) for cell in first):
            return
        for at, cell in enumerate(first):
            is_unit = _UNIT.fullmatch(plain(cell)) and not is_missing(cell)
            if is_unit and any(row[at] for row in others) and all(_is_figures([row[at]]) for row in others):
                raise TableError(
                    f"{self.name}, row {batch[ROW][0]} holds units, not data. Delete it, and give any unit that "
                    f'matters in the header, as in "{column_names(self.header)[at]} ({cell.strip("()[]")})", '
                    "or in a mapping file."
                )

    def _report(self, rows: dict[int, str], message: str) -> None:
        # A streamed file may be read more than once.
        if rows.keys() - self._reported:
            self._reported.update(rows)
            number, opening = min(rows.items())
            account = message.format(rows=counted(len(rows), "row"), first=f"row {number}, {quoted(opening)}")
            warnings.warn(f"{self.name}: {account}", PeriopWarning, stacklevel=2)


def is_footer(first_cell: str) -> bool:
    """Whether a line that starts so is a note, a total or a rule, however few fields it has."""
    return re.fullmatch(f"{_RULE}|{_SUMMARY}|{_NOTE}", plain(first_cell)) is not None


def _cell(position: int) -> pl.Expr:
    return pl.nth(position).str.strip_chars(_PADDING).fill_null("")


def _without(batch: pl.DataFrame, numbers: pl.Series) -> pl.DataFrame:
    return batch.filter(~pl.col(ROW).is_in(numbers.implode())) if len(numbers) else batch


def _filled(row: _Row) -> list[int]:
    return [at for at, cell in enumerate(row) if cell]


def _is_figure(cell: str) -> bool:
    """A number, or what a spreadsheet's formula gives in place of one."""
    return re.fullmatch(r"(?i)(?:n ?= ?)?[+-]?[\d.,' \xa0]*\d(?:e[+-]?\d+)? ?%?|#\S+[!?]", cell) is not None


def _is_word(cell: str) -> bool:
    return not (_is_figure(cell) or is_missing(cell))


def _is_figures(cells: Iterable[str]) -> bool:
    return all(map(_is_figure, filter(None, cells)))


def without_layout_columns(frame: pl.DataFrame, header: Cells) -> pl.DataFrame:
    """Drop the columns that have neither a name nor a value, such as a trailing separator makes."""
    kept = (
        name
        for position, name in enumerate(column_names(header), start=1)
        if name != unnamed(position) or frame[name].null_count() < frame.height
    )
    return frame[[*kept, ROW]]
