"""One input's responses from the batches of a table."""

from functools import cache, cached_property

import numpy as np
import polars as pl

from periop.arrays import FloatArray, IntArray
from periop.errors import InputError, TableError, listed
from periop.messages import Message, Setting
from periop.tables.columns.ages import AgeReader
from periop.tables.columns.cells import Recoder
from periop.tables.columns.complaints.advice import MOST_SPELLINGS, unit_advice
from periop.tables.columns.complaints.tally import ColumnTally
from periop.tables.columns.decimals import decimal_mark, plain_numbers
from periop.tables.columns.distinct import Spellings, distinct, mostly_distinct
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import Source
from periop.tables.columns.units import factor_of, units_in
from periop.tables.layout.header import ROW
from periop.tables.table import SourceTable
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.numbers import TWO_READINGS, DecimalMark
from periop.vocabulary.parsing import ImplausibleError, parse_number, with_unit
from periop.vocabulary.responses import (
    Responses,
    joined,
    quoted,
    read_choices,
    read_numbers,
    refused_number,
)
from periop.vocabulary.shared import shared_input_called
from periop.vocabulary.spelling import name_key, state_of
from periop.vocabulary.states import State


class InputReader:
    """Reads one input, batch by batch. Once all are read, ask for its `complaint`."""

    def __init__(self, table: SourceTable, source: Source) -> None:
        self.table = table
        self.source = source
        self.tally = ColumnTally(table.name, source)
        question, entry = source.question, source.entry
        self._recode = Recoder(entry)
        self._decimal: DecimalMark | None = table.options.get("decimal")
        self._spellings = Spellings()
        self._parsed: tuple[pl.Series, FloatArray, Responses] | None = None
        self._ages = (
            AgeReader(table, question, entry) if isinstance(question, NumberInput) and entry.born else None
        )
        self._constant = None if entry.constant is None else self._parse(pl.Series([entry.constant]))[1]
        if self._constant and self._constant.problems:
            raise TableError(
                "mapping.bad_constant", "In the mapping, {problem}", problem=self._constant.problems[0]
            )
        source.record_in(table.assumed)

    def read(self, batch: pl.DataFrame) -> Responses:
        question, column = self.source.question, str(self.source.entry.column)
        if self._constant:
            return self._constant.take(np.zeros(batch.height, dtype=np.intp))
        if self._ages:
            responses = self._ages.read(batch)
        elif isinstance(question, NumberInput) and self._converts_by_row:
            responses = self._in_each_unit(question, batch)
        elif isinstance(question, NumberInput) and (
            _holds_numbers(batch[column]) or mostly_distinct(batch[column])
        ):
            numbers, responses = self._parse(batch[column])
            self.tally.spread.add(numbers)
        else:
            positions = self._spellings.positions(batch[column])
            if self._parsed is None or self._parsed[0] is not self._spellings.values:
                self._parsed = self._spellings.values, *self._parse(self._spellings.values)
            if isinstance(question, NumberInput):
                self.tally.spread.add(self._parsed[1], positions)
            responses = self._parsed[2].take(positions)
        self._tally(batch, responses)
        return responses

    def complaint(self) -> Message | None:
        """What could not be understood. A column that may be misread as a whole is refused."""
        return self.tally.complaint()

    def _parse(self, cells: pl.Series, factor: float | None = None) -> tuple[FloatArray, Responses]:
        """The plain numbers as they are written, with NaN for any other cell, and the responses."""
        question = self.source.question
        if isinstance(question, CategoryInput):
            return np.empty(0), read_choices(
                question, [self._in_its_unit(self._recode(text)) for text in cells]
            )
        cells = cells if _holds_numbers(cells) else cells.cast(pl.String)
        numbers = self._recode.without_recoded(self._plain_numbers(cells))
        if self.table.grid.hides_percent and self.source.entry.column and _percent_matters(question):
            self._refuse_fractions(numbers)
        rows = np.flatnonzero(np.isnan(numbers) & cells.is_not_null().to_numpy())
        texts = dict(zip(rows.tolist(), map(cache(self._recode), cells.gather(rows)), strict=True))
        if blank := self._recode(None):
            texts |= dict.fromkeys(cells.is_null().arg_true().to_list(), blank)
        factor = factor or self.source.factor
        return numbers, read_numbers(question, numbers, texts, factor=factor, decimal=self._decimal)

    def _in_its_unit(self, text: str) -> str:
        """A category's measurement, with the unit that its column is known to be in."""
        return with_unit(text, self.source.entry.unit) if self.source.entry.unit else text

    def _plain_numbers(self, cells: pl.Series) -> FloatArray:
        """Polars reads these, which is all that most columns have; the rest go to the parser."""
        if _holds_numbers(cells):
            return cells.cast(pl.Float64).to_numpy()
        if self._decimal != "," and (numbers := plain_numbers(cells)) is not None:
            return numbers.to_numpy()
        column, doubtful = self.source.entry.column, cells.str.contains(TWO_READINGS)
        if self._decimal is None and column and doubtful.any():
            self._decimal = decimal_mark(self.table, column)
        plain = cells.str.strip_chars()
        commas = plain.str.contains(",", literal=True)
        if column and (
            self._decimal == "," or (commas & ~doubtful & plain.str.contains(r"^-?\d+,\d+$")).any()
        ):
            self.table.assumed.add(
                "assumed.decimal_comma", 'The comma in "{column}" is a decimal mark.', column=column
            )
        plain = plain.set(doubtful & (~commas if self._decimal == "," else commas), None)
        return plain.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()

    def _refuse_fractions(self, numbers: FloatArray) -> None:
        if len(fractions := numbers[(numbers > 0) & (numbers < 1)]):
            raise TableError(
                "columns.hidden_percent",
                '{table}, column "{column}": this workbook\'s formats cannot be read, so {value:g} cannot be told '
                "from {percent:g}%.",
                "Save it as .xlsx or CSV.",
                table=self.table.name,
                column=self.source.entry.column,
                value=float(fractions[0]),
                percent=100 * float(fractions[0]),
            )

    @cached_property
    def _converts_by_row(self) -> bool:
        """Whether there is a column of units to convert from. Where nothing can be converted, it may hold only one."""
        question, entry = self.source.question, self.source.entry
        if not entry.unit_column or not isinstance(question, NumberInput):
            return False
        if question.unit and (question.units or shared_input_called(question.name)):
            return True
        units = [*units_in(self.table, entry.unit_column), *filter(None, [question.unit])]
        if len(set(map(name_key, units))) > 1:
            raise TableError(
                "columns.mixed_units",
                '{table}, column "{column}" would be in several units, by "{unit_column}": {units}.',
                'Convert it to one. If that column does not give its units, add   unit_column = ""   under [{name}] '
                "in a mapping file ({mapping}).",
                table=self.table.name,
                column=entry.column,
                unit_column=entry.unit_column,
                units=listed(dict.fromkeys(units)),
                name=question.name,
                mapping=Setting("mapping"),
            )
        return False

    def _units(self, batch: pl.DataFrame) -> tuple[list[str], IntArray]:
        column = str(self.source.entry.unit_column)
        units, positions = distinct(batch[column])
        return list(map(Recoder(self.table.mapping.get(column) or Entry()), units)), positions

    def _in_each_unit(self, question: NumberInput, batch: pl.DataFrame) -> Responses:
        """A number whose unit is blank takes a declared one. With none, or with an unknown unit, it is not used."""
        units, unit_of_row = self._units(batch)
        parts, rows_of_parts = [], []
        for position, unit in enumerate(units):
            if not len(rows := np.flatnonzero(unit_of_row == position)):
                continue
            is_blank = state_of(unit) is State.ABSENT
            factor = self.source.declared_factor if is_blank else factor_of(question, unit)
            cells, codes = distinct(batch[str(self.source.entry.column)].gather(rows))
            numbers, responses = self._parse(cells, factor)
            self.tally.spread.add(numbers, codes)
            if factor is None:
                fault = "has no unit" if is_blank else f"has the unit {quoted(unit)}, which is not known"
                has_its_own = cells.str.contains(r"\d *[^\d\s.,+-]").fill_null(value=False).to_numpy()
                bare = ~responses.answers.missing & ~has_its_own
                responses = joined([responses, refused_number(question, fault)])
                codes = np.where(bare[codes], len(cells), codes)
            parts.append(responses.take(codes))
            rows_of_parts.append(rows)
        return joined(parts).take(np.argsort(np.concatenate(rows_of_parts)))

    def _tally(self, batch: pl.DataFrame, responses: Responses) -> None:
        tally, column = self.tally, self.source.entry.column
        tally.answered += batch.height - int(np.count_nonzero(responses.answers.missing))
        if not responses.problems or not len(rows := np.flatnonzero(responses.problems.present)):
            return
        tally.unread += len(rows)
        if column and len(tally.spellings) <= 10 * MOST_SPELLINGS:
            texts, codes = distinct(batch[column].gather(rows))
            for text, count in zip(
                texts.head(10 * MOST_SPELLINGS), np.bincount(codes).tolist(), strict=False
            ):
                tally.spellings[(text or "").strip()] += count
        if not tally.first_problem:
            row = int(rows[0])
            problem = responses.problems[row]
            tally.first_place = f"row {batch[ROW][row]}"
            tally.first_problem = problem if problem.endswith("?") else f"{problem}."
            tally.fix = self._unit_fix(batch.slice(row, 1))

    def _unit_fix(self, row: pl.DataFrame) -> Message | None:
        """The advice for a row whose fault may lie in its unit."""
        question, entry = self.source.question, self.source.entry
        if entry.column is None:
            return None
        if isinstance(question, CategoryInput):
            number, text = question.measurement, self._in_its_unit(self._recode(row[entry.column][0]))
            is_bare = number and number.mistaken_for and with_unit(text, number.unit) != text
            return unit_advice(question.name, number.unit) if number and is_bare else None
        if self._converts_by_row:
            if factor_of(question, self._units(row)[0][0]) is not None:
                return None
            return Message(
                "mapping.explain_units",
                'The units of {name} are {units}. In a mapping file ({mapping}),   unit = "..."   under [{name}] '
                'serves where "{column}" is blank, and   values = {{ "..." = "..." }}   under [{column}] '
                "translates it.",
                name=question.name,
                units=listed([question.unit, *question.units]),
                column=entry.unit_column,
                mapping=Setting("mapping"),
            )
        try:
            text = self._recode(row[entry.column][0])
            parse_number(question, text, factor=self.source.factor, decimal=self._decimal)
        except InputError as error:
            if isinstance(error, ImplausibleError) and error.unit:
                return unit_advice(question.name, error.unit)
        return None


def _percent_matters(question: NumberInput) -> bool:
    """Whether the input could be a percentage, and would take 5% for anything but 0.05."""
    if (factor := factor_of(question, "%")) is not None:
        return factor != 0.01
    return not (question.unit or shared_input_called(question.name))


def _holds_numbers(cells: pl.Series) -> bool:
    return cells.dtype.is_integer() or cells.dtype == pl.Float64
