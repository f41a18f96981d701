"""The account of a source's rows: how many were read, which were left out, and what meant nothing to us."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from periop.cohort.ledger import Exclusion, sift
from periop.ehr.sources.concepts import LOST_MEDICATION, Concept
from periop.ehr.terminology.codings import Coding
from periop.tables.layout.header import ROW


@dataclass
class Quality:
    """``read`` and ``unread`` are by table, and ``left_out`` by table and reason.

    The ``unread`` rows are those left out that cast doubt on a patient. ``not_understood`` counts codings by field.
    """

    read: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    first_row: dict[tuple[str, str], int] = field(default_factory=dict)
    not_understood: Counter[tuple[str, Coding]] = field(default_factory=Counter)

    def skip(self, table: str, reason: str, rows: int = 1) -> None:
        """Count rows that never reach ``Cleaner.clean``."""
        if rows:
            self.read[table] += rows
            self.left_out[table, reason] += rows

    def keep(self, table: str, rows: pl.DataFrame, rules: Mapping[str, pl.Expr] | pl.Expr) -> pl.DataFrame:
        """The rows to which no rule applies."""
        kept, ledger = sift(rows, rules, ROW)
        self.exclude(table, ledger.exclusions)
        return kept

    def exclude(self, table: str, exclusions: Iterable[Exclusion]) -> None:
        for each in exclusions:
            self.left_out[table, each.reason] += each.n
            if each.first_row:
                self.first_row.setdefault((table, each.reason), each.first_row)

    def absorb(self, later: "Quality") -> None:
        self.read.update(later.read)
        self.unread.update(later.unread)
        self.left_out.update(later.left_out)
        self.not_understood.update(later.not_understood)
        self.first_row = later.first_row | self.first_row

    def note(self, name: str, concept: Concept, rows: int) -> None:
        """Free text may name the patient, so it is noted only for a record that has no code."""
        coded = [each for each in concept.codings if each.code]
        for coding in coded or concept.codings:
            self.not_understood[name, coding] += rows
        for coding in concept.category:
            if coding != LOST_MEDICATION:
                self.not_understood["category", coding] += rows

    def note_each(self, name: str, concepts: Mapping[int, Concept], positions: pl.Series) -> None:
        """``concepts`` are those that were not understood, by their value in ``positions``."""
        if concepts:
            for position, rows in positions.value_counts().iter_rows():
                if position in concepts:
                    self.note(name, concepts[position], rows)
