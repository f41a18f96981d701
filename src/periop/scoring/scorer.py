"""Models bound to a table's columns, ready to score its batches."""

from collections.abc import Sequence

import polars as pl

from periop.errors import TableError, warn
from periop.messages import Message, Setting
from periop.models.catalogue import Target, published_input_names
from periop.models.deriving import reconciled
from periop.models.evaluator import Evaluation, Risks
from periop.models.model import Model
from periop.models.screening import screen_all
from periop.tables.columns.complaints.tally import ColumnTally
from periop.tables.columns.distinct import distinct
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.mapping import Complain, Entry
from periop.tables.columns.sources import (
    Source,
    find_source,
    missing_columns_error,
    names_for,
    refuse_rival_columns,
)
from periop.tables.table import SourceTable
from periop.vocabulary.responses import Responses
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS, with_unknowns

_NO_COLUMN = Entry(constant="")


# A mapping that serves several jobs may say where any of these is.
_JOBS_COLUMNS = (
    "outcome",
    "date",
    "death_date",
    "unit",
    "patient",
    "by",
    "risk",
    "cases",
    "deaths",
    "expected",
)


def column_names_for(targets: Sequence[Target]) -> list[str]:
    """Every name under which these models' inputs might stand in a header."""
    return [name for target in targets for question in target.model.inputs for name in names_for(question)]


def find_sources(table: SourceTable, target: Target, *, assume_normal: bool) -> list[Source]:
    """A source for each of the model's inputs, or an error that names all those without one."""
    model = target.model
    unused = set(model.terms_on) - set(model.inputs_read(target.outcome.name))
    dispensable = {*model.optional, *model.supporting, *unused, *(model.normal if assume_normal else ())}
    found = {name: _find(table, model, name) for name in model.questions}
    for derivation in model.derivations:
        own = model.supporting.intersection(derivation.numbers_from) or derivation.numbers_from
        if not found[derivation.input] and any(found[name] for name in own):
            # The table is meant to derive it, so what it lacks is a source.
            found[derivation.input] = _absent(model, derivation.input)
            dispensable -= set(derivation.numbers_from)
    if absent := [
        model.questions[name] for name, source in found.items() if not source and name not in dispensable
    ]:
        raise missing_columns_error(table, absent, model.name)
    return [source or _absent(model, name) for name, source in found.items()]


def _absent(model: Model, name: str) -> Source:
    return Source(model.questions[name], _NO_COLUMN)


def _find(table: SourceTable, model: Model, name: str) -> Source | None:
    """A column that could not be settled stops the job only if the job has need of it."""
    try:
        return find_source(table, model.questions[name])
    except TableError:
        served = (each.input for each in model.derivations if name in each.sources)
        is_spare = name in model.supporting and all(_find(table, model, each) for each in served)
        if is_spare and not table.mapping.get(name):
            return None
        raise


def check_mapping(
    table: SourceTable, targets: Sequence[Target], other_names: Sequence[str] = (), complain: Complain = warn
) -> None:
    """Make sure that no section of the mapping is ignored by mistake, nor any column that could be an input."""
    questions = [question for target in targets for question in target.model.inputs]
    synonyms = [name for question in questions for name in question.synonyms]
    needed = [*(question.name for question in questions), *other_names]
    if table.mapping.has_other_than([*needed, *synonyms]):
        known = [*synonyms, *published_input_names(), *_JOBS_COLUMNS, *table.columns]
        table.mapping.check_sections(needed, known, complain)
    for question in questions:
        refuse_rival_columns(table, question)


class Scorer:
    """Scores batches with several models. An input that they share is read once."""

    def __init__(self, table: SourceTable, targets: Sequence[Target], *, assume_normal: bool = False) -> None:
        self._targets = targets
        self._assume_normal = assume_normal
        self._table = table
        self._rows = 0
        self._readers: list[InputReader] = []
        self._positions = [
            {source.question.name: self._reader_for(table, source) for source in sources}
            for sources in (find_sources(table, target, assume_normal=assume_normal) for target in targets)
        ]

    def _reader_for(self, table: SourceTable, source: Source) -> int:
        for position, reader in enumerate(self._readers):
            if reader.source.question.name == source.question.name and reader.source == source:
                return position
        self._readers.append(InputReader(table, source))
        return len(self._readers) - 1

    def responses(self, batch: pl.DataFrame) -> list[dict[str, Responses]]:
        """Each model's responses by input."""
        self._rows += batch.height
        read = [reader.read(batch) for reader in self._readers]
        if UNKNOWN_PREDICTORS in batch and batch[UNKNOWN_PREDICTORS].count():
            lists, rows = distinct(batch[UNKNOWN_PREDICTORS])
            names = (reader.source.entry.column or reader.source.question.name for reader in self._readers)
            read = [
                with_unknowns(given, name, lists.to_list(), rows)
                for given, name in zip(read, names, strict=True)
            ]
        return [
            reconciled(target.model, {name: read[position] for name, position in positions.items()})
            for target, positions in zip(self._targets, self._positions, strict=True)
        ]

    def risks(self, responses: list[dict[str, Responses]]) -> list[Risks]:
        evaluations: dict[object, Evaluation] = {}
        risks = []
        for target, given in zip(self._targets, responses, strict=True):
            model, outcome = target.model, target.outcome
            key = id(model), None if model.panel else outcome.name
            if key not in evaluations:
                screened = screen_all(model, outcome.name, given, self._assume_normal)
                evaluations[key] = Evaluation(model, screened)
            risks.append(evaluations[key].risks(outcome))
        return risks

    @property
    def columns(self) -> list[str]:
        """The table's columns that are read."""
        own = [column for reader in self._readers for column in reader.source.entry.columns]
        return own + [UNKNOWN_PREDICTORS] * (UNKNOWN_PREDICTORS in self._table.columns)

    def complaints(self) -> list[Message]:
        """What could not be read in the batches so far, and what had no column to be read from."""
        return [*filter(None, map(ColumnTally.complaint, self.tallies())), *self.absences()]

    def tallies(self) -> list[ColumnTally]:
        return [reader.tally for reader in self._needed()]

    def absences(self) -> list[Message]:
        return [*filter(None, map(self._if_absent, self._needed()))]

    def _needed(self) -> list[InputReader]:
        """The readers of the inputs that matter."""
        needed = {
            position
            for target, positions in zip(self._targets, self._positions, strict=True)
            for name, position in positions.items()
            if not target.model.is_optional(name) or self._stands_in(target.model, positions, name)
        }
        return [self._readers[position] for position in sorted(needed)]

    def _stands_in(self, model: Model, positions: dict[str, int], name: str) -> bool:
        """Whether another input is derived from this one, and some row does not state it."""
        served = (self._readers[positions[each.input]] for each in model.derivations if name in each.sources)
        return any(reader.tally.answered < self._rows for reader in served)

    def _if_absent(self, reader: InputReader) -> Message | None:
        question = reader.source.question
        assumed = self._assume_normal and any(
            question.name in target.model.normal for target in self._targets
        )
        if not assumed or reader.source.entry is not _NO_COLUMN:
            return None
        guess = self._table.nearest(question.name, *question.synonyms)
        return Message(
            "scoring.normal_for_everyone",
            "{table} has no column for {name}, so it is taken as normal for everyone.",
            'If it is in "{guess}", add {option}.' if guess else "",
            table=self._table.name,
            name=question.name,
            guess=guess,
            option=Setting("columns", {question.name: guess}),
        )


def warn_of(complaints: Sequence[str]) -> None:
    for complaint in complaints:
        warn(complaint)
