"""Age from the dates of birth and operation."""

from dataclasses import replace

import numpy as np
import polars as pl

from periop.tables.columns.dates import DateReader, years_between
from periop.tables.columns.mapping import Entry
from periop.tables.table import SourceTable
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses, read_numbers

BIRTH_COLUMNS = ("date of birth", "dob", "birth date")
OPERATION_COLUMNS = (
    "date of operation",
    "operation date",
    "op date",
    "date of op",
    "date of surgery",
    "surgery date",
    "procedure date",
)


class AgeReader:
    """Reads ages from two date columns, batch by batch."""

    def __init__(self, table: SourceTable, question: NumberInput, entry: Entry) -> None:
        self._question = question
        self._born, self._on = (
            DateReader(table, column, entry.over(table.mapping.get(column))) for column in entry.columns[:2]
        )

    def read(self, batch: pl.DataFrame) -> Responses:
        born, on = self._born.read(batch), self._on.read(batch)
        years = years_between(born.days, on.days)
        years = np.where(born.short_year, years % 100, years)
        unclear = born.short_year & (years + 100 <= self._question.max)
        problems = (
            (born.problems + on.problems)
            .otherwise(
                Notes.where(unclear, "the year of birth needs four digits to tell a child from a centenarian")
            )
            .otherwise(Notes.where(years < 0, "the date of birth is after the operation"))
        )
        responses = read_numbers(self._question, np.where(problems.present, np.nan, years), {})
        lost = (born.states.unreadable | on.states.unreadable) & ~problems.present
        answers = replace(responses.answers, missing=responses.answers.missing & ~problems.present & ~lost)
        remarks = Notes.where(lost, f"a date for {self._question.name} could not be read")
        return Responses(answers, problems.otherwise(responses.problems), remarks)
