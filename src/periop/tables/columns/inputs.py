"""One input's responses from the batches of a table, with a tally of the cells that could not be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.errors import InputError, TableError, counted
from periop.tables.columns.ages import AgeReader
from periop.tables.columns.cells import Recoder
from periop.tables.columns.decimals import decimal_mark
from periop.tables.columns.distinct import Spellings, mostly_distinct
from periop.tables.columns.mapping import missing_advice
from periop.tables.columns.sources import Source
from periop.tables.layout.header import ROW
from periop.tables.table import Table
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.numbers import TWO_READINGS, DecimalMark
from periop.vocabulary.parsing import ImplausibleError, parse_number
from periop.vocabulary.responses import Responses, read_choices, read_numbers
from periop.vocabulary.shared import shared_input_called

# When most of a column is implausible its unit is wrong, and so are the values that happen to look plausible.
_FEWEST_ROWS_TO_CONDEMN = 20


@dataclass
class Tally:
    """How many of a column's cells held an answer, and how many of those could not be read."""

    table: str
    columns: Sequence[str]
    question: str
    is_number: bool
    answered: int = 0
    unread: int = 0
    first_place: str = ""
    first_problem: str = ""

    @classmethod
    def over(cls, table: str, files: Sequence["Tally"]) -> "Tally":
        """For a table that is kept in several files."""
        first = next((each for each in files if each.unread), files[0])
        return replace(
            first,
            table=table,
            answered=sum(each.answered for each in files),
            unread=sum(each.unread for each in files),
            first_place=f"{first.table}, {first.first_place}",
        )

    def complaint(self) -> str | None:
        """What could not be read, with the likely fix. A column that is mostly implausible is refused."""
        if not self.unread:
            return None
        columns = '" and "'.join(self.columns)
        message = (
            f'{self.table}, column "{columns}", {counted(self.unread, "row")} '
            f"(first: {self.first_place}): {self.first_problem}"
        )
        if self.is_number and self.unread >= max(_FEWEST_ROWS_TO_CONDEMN, self.answered / 2):
            raise TableError(message)
        return message


class InputReader:
    """Reads one input, batch by batch."""

    def __init__(self, table: Table, source: Source) -> None:
        self.table = table
        self.source = source
        self._recode = Recoder(source.entry)
        self._decimal: DecimalMark | None = table.options.get("decimal")
        self._spellings = Spellings()
        self._parsed: tuple[pl.Series, Responses] | None = None
        question, entry = source.question, source.entry
        self.tally = Tally(table.name, entry.columns, question.name, isinstance(question, NumberInput))
        self._factor = source.factor
        self._ages = None
        if isinstance(question, NumberInput) and entry.born and entry.on:
            self._ages = AgeReader(table, question, entry)
        self._constant = None if entry.constant is None else self._parse(pl.Series([entry.constant]))
        if self._constant and self._constant.problems:
            raise TableError(f"In the mapping, {self._constant.problems[0]}")

    def read(self, batch: pl.DataFrame) -> Responses:
        question, column = self.source.question, self.source.entry.column
        if self._constant:
            return self._constant.take(np.zeros(batch.height, dtype=np.intp))
        if self._ages:
            responses = self._ages.read(batch)
        elif isinstance(question, NumberInput) and _holds_numbers(cells := batch[str(column)]):
            responses = self._numbers(question, cells, cells.cast(pl.Float64).to_numpy())
        elif isinstance(question, NumberInput) and mostly_distinct(batch[str(column)]):
            responses = self._parse(batch[str(column)].cast(pl.String))
        else:
            positions = self._spellings.positions(batch[str(column)])
            if self._parsed is None or self._parsed[0] is not self._spellings.values:
                self._parsed = self._spellings.values, self._parse(self._spellings.values)
            responses = self._parsed[1].take(positions)
        self._tally(batch, responses)
        return responses

    def _parse(self, texts: pl.Series) -> Responses:
        question = self.source.question
        if isinstance(question, CategoryInput):
            return read_choices(question, [self._recode(text) for text in texts])
        doubtful = texts.str.contains(TWO_READINGS)
        if self._decimal is None and self.source.entry.column and doubtful.any():
            self._decimal = decimal_mark(self.table, self.source.entry.column)
        # Polars reads the plain numbers, which is all that most columns have; the rest go to the parser.
        plain = texts.str.strip_chars()
        if self._decimal == ",":
            plain = plain.set(doubtful & ~plain.str.contains(",", literal=True), None)
        else:
            plain = plain.set(doubtful & plain.str.contains(",", literal=True), None)
        numbers = plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        return self._numbers(question, texts, numbers)

    def _numbers(self, question: NumberInput, cells: pl.Series, numbers: FloatArray) -> Responses:
        numbers = self._recode.without_recoded(numbers)
        if self.table.grid.hides_percent and self.source.entry.column and _percent_matters(question):
            self._refuse_fractions(numbers)
        rows = np.flatnonzero(np.isnan(numbers) & cells.is_not_null().to_numpy())
        texts = dict(zip(rows.tolist(), map(cache(self._recode), cells.gather(rows)), strict=True))
        if blank := self._recode(None):
            texts |= dict.fromkeys(cells.is_null().arg_true().to_list(), blank)
        return read_numbers(question, numbers, texts, factor=self._factor, decimal=self._decimal)

    def _refuse_fractions(self, numbers: FloatArray) -> None:
        if len(fractions := numbers[(numbers > 0) & (numbers < 1)]):
            raise TableError(
                f'{self.table.name}, column "{self.source.entry.column}": this workbook\'s formats cannot be read, '
                f"so {fractions[0]:g} cannot be told from {100 * fractions[0]:g}%. Save it as .xlsx or CSV."
            )

    def _tally(self, batch: pl.DataFrame, responses: Responses) -> None:
        self.tally.answered += batch.height - int(np.count_nonzero(responses.answers.missing))
        rows = np.flatnonzero(responses.problems.present)
        self.tally.unread += len(rows)
        if len(rows) and not self.tally.first_problem:
            row = int(rows[0])
            problem = responses.problems[row]
            stop = "" if problem.endswith("?") else "."
            self.tally.first_place = f"row {batch[ROW][row]}"
            self.tally.first_problem = f"{problem}{stop}{self._advice(batch, row)}"

    def _advice(self, batch: pl.DataFrame, row: int) -> str:
        question, entry = self.source.question, self.source.entry
        if entry.column is None:
            return ""
        text = self._recode(batch[entry.column][row]).strip()
        where = f"under [{question.name}] in your mapping file."
        if isinstance(question, CategoryInput):
            return f'\nTo say what it means, add   values = {{ "{text}" = "..." }}   {where}'
        try:
            parse_number(question, text, factor=self._factor, decimal=self._decimal)
        except InputError as error:
            if isinstance(error, ImplausibleError) and error.unit:
                return f'\nIf the column is in {error.unit}, add   unit = "{error.unit}"   {where}'
        return f"\n{missing_advice(question.name, text)}"

    def complaint(self) -> str | None:
        """What could not be read so far."""
        return self.tally.complaint()


def _percent_matters(question: NumberInput) -> bool:
    """Whether the input could be a percentage, and would take 5% for anything but 0.05."""
    try:
        return question.factor("%") != 0.01
    except InputError:
        return not (question.unit or shared_input_called(question.name))


def _holds_numbers(cells: pl.Series) -> bool:
    return cells.dtype.is_integer() or cells.dtype == pl.Float64
