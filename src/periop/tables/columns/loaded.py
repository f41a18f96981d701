"""The columns that an analysis needs, in memory, read as numbers, categories, identifiers or dates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.errors import TableError
from periop.messages import Message, Setting
from periop.tables.columns.categories import Categories
from periop.tables.columns.cells import Recoder
from periop.tables.columns.complaints.advice import mapping_advice
from periop.tables.columns.complaints.damage import refuse_ditto_marks, refuse_outline, refuse_scientific
from periop.tables.columns.dates import DateArray, DateReader, without_stand_ins
from periop.tables.columns.distinct import distinct
from periop.tables.columns.initials import names_among
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.kinds import Kind, kind_of
from periop.tables.columns.labels import group_labels, in_own_order
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import Source, find_source, with_unit_column
from periop.tables.columns.units import declared_factor
from periop.tables.formats.grid import in_batches
from periop.tables.held import HeldColumns
from periop.tables.layout.header import ROW
from periop.tables.table import SourceTable
from periop.vocabulary.answers import Choices, Numbers
from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses, read_choices
from periop.vocabulary.shared import ORDERED_INPUTS, shared_input_called
from periop.vocabulary.spelling import DITTO_MARKS, is_missing, name_key, state_of
from periop.vocabulary.states import State, States


def entry_for(table: SourceTable, name: str) -> Entry:
    """Where the column that a user names is: in the mapping, under that name, or under a shared input's synonym."""
    shared = shared_input_called(name)
    entry = table.mapping.get(name) or Entry()
    if entry.constant is not None or entry.born or (entry.column is None and table.find(name) is None):
        source = find_source(table, shared) if shared else None
        if source is not None or entry.constant is not None:
            return source.entry if source else entry
    column = table.require(name if entry.column is None else entry.column)
    if shared and table.mapping.get(shared.name, *shared.synonyms) and not table.mapping.get(name):
        source = find_source(table, shared)
        if source and source.entry.column == column:
            entry = source.entry
    others = (other for other in table.mapping.entries() if name_key(other.column or "") == name_key(column))
    missing = (*entry.missing, *(text for other in others for text in other.missing))
    entry = table.entry_at(column, entry.model_copy(update={"missing": missing}))
    return with_unit_column(table, entry, shared)


class LoadedTable:
    """Every row of some of a table's columns. Each method takes a name as the user wrote it."""

    def __init__(
        self,
        table: SourceTable,
        names: Iterable[str],
        sources: Iterable[Source] = (),
        numeric: Iterable[str] = (),
    ) -> None:
        """``numeric`` are those of the ``names`` whose spelling will not matter, if they hold only plain numbers."""
        self._entries = {name: entry_for(table, name) for name in names}
        entries = [*self._entries.values(), *(source.entry for source in sources)]
        columns = [column for entry in entries for column in entry.columns]
        only_numbers = [
            entry.column
            for entry in map(self._entries.__getitem__, numeric)
            if entry.column and columns.count(entry.column) == 1 and not Recoder(entry)
        ]
        self.held = HeldColumns.of(
            table, columns, only_numbers if table.options.get("decimal") != "," else ()
        )
        self.table = self.held.in_place_of(table)
        for name, entry in self._entries.items():
            table.assumed.add_entry(name, entry)
            self.require_written_out(name)
        self._names: dict[str, set[str]] = {}

    def __len__(self) -> int:
        return self.held.frame.height

    @property
    def frame(self) -> pl.DataFrame:
        """Every column as it stands in the table. For a long table, one `column` takes far less memory."""
        return self.held.as_written(self.held.frame)

    @frame.setter
    def frame(self, frame: pl.DataFrame) -> None:
        self.held = HeldColumns(frame)

    def column(self, column: str) -> pl.Series:
        """A column by the table's own name for it."""
        return self._rows_of([column]).to_series()

    def keep(self, names: Iterable[str], sources: Iterable[Source] = ()) -> None:
        """Let go of the other columns."""
        entries = [*map(self.entry, names), *(source.entry for source in sources)]
        columns = dict.fromkeys(column for entry in entries for column in entry.columns)
        self.held = replace(self.held, frame=self.held.frame[[*columns, ROW]])
        self.table = self.held.in_place_of(self.table)

    def batches(self, columns: Iterable[str]) -> Iterator[pl.DataFrame]:
        """Those of these columns that were loaded."""
        return self.table.batches([column for column in columns if column in self.held.frame])

    def _rows_of(self, columns: Iterable[str]) -> pl.DataFrame:
        return self.held.as_written(self.held.frame[[*dict.fromkeys(columns), ROW]])

    def _is_text(self, column: str) -> bool:
        return self.held.own.get(column, self.held.frame[column].dtype) == pl.String

    def coded(self, name: str) -> pl.Series:
        """`cells`, but text may be categorical and whole numbers narrow."""
        entry = self.entry(name)
        return self.held.frame[entry.column] if entry.column and not entry.born else self.cells(name)

    @property
    def row_numbers(self) -> IntArray:
        """Each row's number as a spreadsheet would show it."""
        return self.held.frame[ROW].to_numpy().astype(np.intp, copy=False)

    def entry(self, name: str) -> Entry:
        """Where the column is, and what the mapping says of it."""
        if name not in self._entries:
            self._entries[name] = entry_for(self.table, name)
        return self._entries[name]

    def place(self, name: str, position: int) -> str:
        """Where a cell is, for a message."""
        return self.table.place(self.entry(name).column or name, self.held.frame, position)

    def cells(self, name: str) -> pl.Series:
        """The column as it stands in the table."""
        entry = self.entry(name)
        if entry.born:
            return pl.Series(name, np.floor(self.numbers(name)), nan_to_null=True)
        if entry.column is None:
            return pl.repeat(entry.constant, len(self), eager=True).alias(name)
        return self.column(entry.column)

    def texts(self, name: str, rows: BoolArray | None = None) -> tuple[list[str], IntArray]:
        """The column's different values once the mapping is applied, and each row's position among them."""
        values, codes = distinct(self.coded(name) if rows is None else self.coded(name).filter(rows))
        return list(map(Recoder(self.entry(name)), values)), codes

    def kind(self, name: str, *, as_time: bool = False) -> Kind:
        """Whether the column holds dates, numbers or categories. ``as_time`` says that the user named it as a time."""
        entry = self.entry(name)
        return kind_of(self.coded(name), name, entry, as_time=as_time)

    def states(self, name: str) -> States:
        """Which rows hold a value, which are empty, and which are unknown or unreadable."""
        entry = self.entry(name)
        if entry.column and (entry.values or entry.missing) and self.kind(name) == "date":
            return DateReader(self.table, entry.column, entry).read(self.held.frame).states
        if (cells := self.cells(name)).dtype.is_numeric() and not (entry.values or entry.missing):
            return States(np.isnan(cells.cast(pl.Float64).to_numpy()) * np.int8(State.ABSENT))
        texts, codes = self.texts(name)
        is_absent = self.missing_in(name, texts)
        return States.of(state_of(text) if is_absent(text) else State.VALUE for text in texts).take(codes)

    def responses(self, name: str, question: Input) -> Responses:
        """The column as answers to ``question``, in its unit if it has one.

        Cells with problems are only noted, but a code for "unknown" or a wrong unit is refused.
        """
        entry, has_unit = self.entry(name), isinstance(question, NumberInput) and question.unit
        factor = declared_factor(self.table, question, entry) if has_unit else None
        reader = InputReader(self.table, Source(question, entry, factor))
        responses = reader.read(self._rows_of(entry.columns))
        reader.tally.check_unit()
        reader.tally.check_codes()
        return responses

    def shows_percent(self, name: str) -> bool:
        """Whether the column's cells have per-cent signs, written or from a workbook's format."""
        cells = self.cells(name)
        return cells.dtype == pl.String and cells.str.contains("%", literal=True).any()

    def in_percent_if_shown(self, name: str, question: NumberInput) -> NumberInput:
        """A question with no unit takes per cent if every number has the sign. Beside 5%, 0.5 has two readings."""
        if not question.unit and self.shows_percent(name):
            texts = pl.Series(self.texts(name)[0])
            if texts.filter(texts.str.contains("[1-9]")).str.contains("%", literal=True).all():
                return question.model_copy(update={"unit": "%"})
        return question

    def refuse_shares_among_percent(self, name: str) -> None:
        """For a column in per cent. A 0.05 among others like 5% is a cell that has lost its format."""
        if self.entry(name).unit or not self.shows_percent(name):
            return
        values = self.numbers(name, NumberInput(name=name, label=name, units={"%": 1}))
        has_sign = self.cells(name).str.contains("%", literal=True).fill_null(value=False).to_numpy()
        signed, bare = has_sign & (values > 0), ~has_sign & (values > 0)
        if not (signed.any() and bare.any()) or values[bare].max() > 1:
            return
        # Beyond tenfold, they are more like the others as shares than as per cent.
        if np.median(values[signed]) > 10 * np.median(values[bare]):
            raise TableError(
                "columns.shares_among_percent",
                "{place}: {value} has no per-cent sign, unlike others, and seems to mean {meant:g}%.",
                "Write them one way.",
                'If it is in per cent, write   unit = "%"   under [{column}] in a mapping file ({mapping}).',
                place=self.place(name, first := int(np.argmax(bare))),
                value=self.cells(name)[first],
                meant=100 * values[first],
                column=name,
                mapping=Setting("mapping"),
            )

    def missing_in(self, name: str, texts: Sequence[str] = ()) -> Callable[[str], bool]:
        """``is_missing`` for one column, in which NA and NK may be names. Pass its `texts` if they are to hand."""
        if name not in self._names:
            self._names[name] = names_among(self.table, name, self.entry(name), texts or self.texts(name)[0])
        names = self._names[name]
        return lambda text: is_missing(text) and text.strip() not in names

    def number_ranges(self, name: str, question: NumberInput | None = None) -> Numbers:
        """Numbers that may be written as ranges, such as ">89". Anything else is refused."""
        responses = self.responses(name, question or self.plain_number(name))
        self.refuse(name, responses.problems)
        assert isinstance(responses.answers, Numbers)
        return responses.answers

    def numbers(self, name: str, question: NumberInput | None = None) -> FloatArray:
        """Numbers, with NaN for those that are missing or only a range. ``question`` limits what is plausible."""
        answers = self.number_ranges(name, question)
        return np.where(answers.inexact, np.nan, answers.low)

    def levels(self, name: str, question: CategoryInput) -> Choices | None:
        """The column as levels of ``question``, if every value that is not missing is one."""
        texts, codes = self.texts(name)
        responses = read_choices(question, texts)
        assert isinstance(responses.answers, Choices)
        return None if responses.problems else responses.answers.take(codes)

    def plain_number(self, name: str) -> NumberInput:
        """``plain_number``, but an age must be one that a person can have."""
        question, shared = plain_number(name), shared_input_called(name)
        if question.completed and isinstance(shared, NumberInput):
            return question.model_copy(update={"min": shared.min, "max": shared.max})
        return question

    def number_as_shown(self, name: str) -> NumberInput:
        """`plain_number`, in per cent if the cells are."""
        return self.in_percent_if_shown(name, self.plain_number(name))

    def ranks(self, name: str) -> Numbers | None:
        """Positions on the ordered clinical scale that the column is named after, if it uses that scale at all.

        A value that is not on the scale, such as an ASA of 9, is then refused. Otherwise they are positions in the
        order that the file gives the column's categories, if it gives one.
        """
        scale = shared_input_called(name)
        if not isinstance(scale, CategoryInput) or scale.name not in ORDERED_INPUTS:
            return self._own_ranks(name)
        responses = self.responses(name, scale)
        if (responses.problems.present | responses.answers.missing).all():
            return None
        self.refuse(name, responses.problems)
        return responses.answers.as_ranks()

    def _own_ranks(self, name: str) -> Numbers | None:
        entry = self.entry(name)
        if entry.column not in self.table.grid.levels or entry.values or self.kind(name) != "category":
            return None
        codes = self.categories(name).codes
        ranks = (codes + 1).astype(np.float64)
        return Numbers(ranks, ranks, codes < 0)

    def require_written_out(self, name: str, marks: frozenset[str] = DITTO_MARKS) -> None:
        """Refuse ``marks`` that stand for the cell above, unless the mapping explains them."""
        entry = self.entry(name)
        if entry.column and self._is_text(entry.column):
            cells = self.held.frame[entry.column]
            refuse_ditto_marks(cells, partial(self.place, name), [*entry.values, *entry.missing], marks)

    def require_filled_down(self, name: str) -> None:
        """For a column that every row should fill, unlike a date of death."""
        if not Recoder(self.entry(name))(None):
            refuse_outline(self.coded(name), partial(self.place, name), name)

    def categories(self, name: str) -> Categories:
        """Groups in the file's order if it has one, else in their natural order.

        Spellings that differ only in case or spacing are one group.
        """
        self.require_filled_down(name)
        texts, codes = self.texts(name)
        labels = group_labels(
            name, texts, np.bincount(codes, minlength=len(texts)), self.missing_in(name, texts)
        )
        ordered = tuple(dict.fromkeys(label for _, label in sorted(filter(None, labels))))
        if own := self.table.grid.levels.get(self.entry(name).column or ""):
            ordered = in_own_order(name, ordered, [*map(Recoder(self.entry(name)), own)])
        position = {label: index for index, label in enumerate(ordered)}
        return Categories(np.array([position[label[1]] if label else -1 for label in labels])[codes], ordered)

    def identifiers(self, name: str) -> Categories:
        """Like ``categories``, for a column with very many values. Leading zeros and punctuation count."""
        written = self.cells(name).cast(pl.String)
        refuse_scientific(written, partial(self.place, name))
        unknown = [text.strip().lower() for text in self.entry(name).missing]

        def keys_of(cells: pl.Series) -> pl.Series:
            keys = cells.str.strip_chars().str.to_lowercase()
            # Words for "missing" have no digits, which spares parsing most identifiers.
            words = keys.filter(keys.str.contains("^(?:[^1-9]*$|=|err:)")).unique()
            return keys.set(keys.is_in([*filter(is_missing, words), *unknown]).fill_null(value=False), None)

        return Categories.by_keys(in_batches(keys_of, written), written)

    def dates(self, name: str, *, keep_stand_ins: bool = False) -> DateArray:
        """Days, with NaT for those that are missing or a database's stand-in. Anything else is refused."""
        entry = self.entry(name)
        if entry.column is None:
            raise TableError("dates.not_a_column", "{name} must be a column of dates.", name=name)
        dates = DateReader(self.table, entry.column, entry).read(self.held.frame)
        self.refuse(name, dates.problems, fix=Message("dates.form", "Write it like 2024-03-31."))
        return dates.days if keep_stand_ins else without_stand_ins(dates.days)

    def refuse(self, name: str, problems: Notes, fix: Message | None = None) -> None:
        """Stop if any cell has a problem, with a mapping that lists every such spelling."""
        if not (rows := problems.present).any():
            return
        position = int(np.argmax(rows))
        written = distinct(self.cells(name).filter(rows))[0].fill_null("").str.strip_chars()[:-1]
        spellings = written.unique(maintain_order=True).to_list()
        raise TableError(
            "columns.unusable_value",
            "{place}: {problem}",
            "{fix}" if fix else "",
            "\n{advice}",
            place=self.place(name, position),
            problem=problems[position] if problems[position].endswith("?") else f"{problems[position]}.",
            spellings=spellings,
            fix=fix,
            advice=mapping_advice(name, self.entry(name), spellings),
        )


def plain_number(name: str) -> NumberInput:
    """A question that accepts any number. An age may carry a unit, and its ranges count completed years."""
    shared = shared_input_called(name)
    if isinstance(shared, NumberInput) and shared.completed:
        return NumberInput(name=name, label=name, unit=shared.unit, units=shared.units, completed=True)
    return NumberInput(name=name, label=name)
