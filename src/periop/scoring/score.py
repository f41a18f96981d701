"""Scoring a table: every row and column is kept, and each model's columns are added."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import polars as pl

from periop.errors import InputError, TableError
from periop.messages import Message, Setting
from periop.models.catalogue import ModelSource, Target, choose_all
from periop.models.evaluator import Risks, scores_of
from periop.options import several, spelled_out
from periop.results import TableReading
from periop.scoring.procedures import OPERATION_COLUMNS, load_procedures, with_operations
from periop.scoring.scorer import Scorer, check_mapping, column_names_for, warn_of
from periop.tables.formats.frames import is_pandas
from periop.tables.layout.header import ROW
from periop.tables.options import TableOptions, TableSource
from periop.tables.reading import reading_of
from periop.tables.table import SourceTable, open_table
from periop.tables.writing.files import FilePath
from periop.tables.writing.retyping import with_numbers
from periop.tables.writing.tables import write_table


@dataclass
class Coverage:
    """How many rows one model gave a risk, only a range, or nothing."""

    model: str
    scored: int = 0
    range_only: int = 0
    unscored: int = 0
    reading: TableReading | None = field(default=None, compare=False, repr=False)
    """How the table was read."""


class Scoring:
    """One pass over a table. ``coverage`` is complete once ``batches`` is exhausted."""

    def __init__(self, table: SourceTable, targets: Sequence[Target], *, assume_normal: bool) -> None:
        self.table = table
        self.targets = targets
        self.coverage = [Coverage(target.name) for target in targets]
        self.first_notes: list[Message] = []
        self.inputs: list[FilePath] = [*table.files, *(target.path for target in targets if target.path)]
        """The files that the output must not replace."""
        self.scorer = Scorer(table, targets, assume_normal=assume_normal)
        taken = set(table.columns)
        for name in (name for target in targets for name in _column_names(target)):
            if name in taken:
                raise TableError(
                    "scoring.column_taken",
                    '{table} would have two columns "{column}".',
                    "Rename or remove the one it has.",
                    table=table.name,
                    column=name,
                )
            taken.add(name)

    def batches(self, keep: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """The scored rows, with all the table's columns or only those in ``keep``."""
        # One batch is held back, so that a table that is refused at its end has not already gone down a pipe.
        held: list[pl.DataFrame] = []
        for batch in self.unchecked_batches(keep):
            if held:
                for tally in self.scorer.tallies():
                    tally.check_unit()
            yield from held
            held = [batch]
        complaints = self.scorer.complaints()
        check_some_scored(self.table.name, self.coverage, complaints or self.first_notes)
        for each in self.coverage:
            each.reading = reading_of(self.table)
        yield from held
        warn_of(complaints)

    def unchecked_batches(self, keep: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """`batches`, for a part of a table. The caller must hear the ``scorer``'s complaints."""
        keep = self.table.columns if keep is None else keep
        for batch in self.table.batches([*keep, *self.scorer.columns]):
            added: list[pl.Series] = []
            for index, risks in enumerate(self.scorer.risks(self.scorer.responses(batch))):
                _count(self.coverage[index], risks)
                if len(self.first_notes) == index:
                    sentence, row = "{table}, row {row}: {note}", batch[ROW][0]
                    self.first_notes.append(
                        Message(
                            "scoring.first_note",
                            sentence,
                            table=self.table.name,
                            row=row,
                            note=risks.notes[0],
                        )
                    )
                added += risk_columns(self.targets[index], risks)
            yield pl.DataFrame([*map(batch.get_column, keep), *added])


def check_some_scored(name: str, coverage: Sequence[Coverage], reasons: Sequence[Message]) -> None:
    if not any(each.scored or each.range_only for each in coverage):
        raise TableError(
            "scoring.none_scored",
            "No row of {table} could be scored.",
            "\n{reasons}",
            table=name,
            reasons=list(reasons),
        )


def targets_of(model: ModelSource | Sequence[ModelSource]) -> list[Target]:
    targets = [target for source in several(model) for target in choose_all(source)]
    if not targets:
        raise InputError(
            "scoring.no_model",
            "Name at least one model.",
            "For example: {example}.",
            example=Setting("model", "sort"),
            field="model",
        )
    names = [column_prefix(target) for target in targets]
    if len(set(names)) < len(names):
        raise InputError(
            "scoring.same_names",
            "Two of the models have the same name, so their columns would clash.",
            field="model",
        )
    return targets


@contextmanager
def scoring(
    table: TableSource,
    model: ModelSource | Sequence[ModelSource],
    options: TableOptions,
    *,
    assume_normal: bool,
    procedures: FilePath | None = None,
) -> Iterator[Scoring]:
    """Open a table for scoring with one model or several."""
    targets = targets_of(model)
    operations = None if procedures is None else load_procedures(procedures)
    wanted = [*column_names_for(targets), *(OPERATION_COLUMNS if operations else ())]
    with open_table(table, wanted, options) as opened:
        check_mapping(opened, targets, ["operation"] if operations else [])
        run = Scoring(
            with_operations(opened, operations) if operations else opened,
            targets,
            assume_normal=assume_normal,
        )
        run.inputs += [operations.path] if operations and operations.path else []
        yield run


@spelled_out(TableOptions)
def score(
    table: TableSource,
    model: ModelSource | Sequence[ModelSource],
    *,
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    **options: Unpack[TableOptions],
) -> Any:
    """The table with each model's ``_risk``, ``_risk_min``, ``_risk_max`` and ``_note`` columns added.

    A pandas or Polars frame gives a frame of the same kind, and a path a Polars one. Risks are probabilities.
    A row whose missing answers leave the risk open has only the lowest and highest; one that cannot be scored
    has only a note. ``assume_normal`` takes missing POSSUM blood results as normal. ``procedures``, a list
    of operations or ``"common"``, fills in severity and specialty from each operation's exact name or code.
    """
    with scoring(table, model, options, assume_normal=assume_normal, procedures=procedures) as run:
        if is_pandas(table):
            added = pl.concat(run.batches(list(run.table.columns[len(table.columns) :])))
            return table.assign(**{column.name: column.to_numpy() for column in added})
        scored = pl.concat(run.batches())
    if run.table.is_text:
        return with_numbers(scored[list(run.table.columns)]).hstack(scored[:, len(run.table.columns) :])
    return scored.lazy() if isinstance(table, pl.LazyFrame) else scored


@spelled_out(TableOptions)
def score_to_file(
    table: TableSource,
    model: ModelSource | Sequence[ModelSource],
    out: FilePath,
    *,
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    **options: Unpack[TableOptions],
) -> list[Coverage]:
    """Like ``score``, but streamed to a CSV, Excel or Parquet file, so that the table need not fit in memory."""
    with scoring(table, model, options, assume_normal=assume_normal, procedures=procedures) as run:
        write_table(run.batches(), out, run.inputs, run.table.grid)
    return run.coverage


def column_prefix(target: Target) -> str:
    return re.sub(r"\W", "_", target.name)


def _column_names(target: Target) -> list[str]:
    scores = scores_of(target.outcome)
    points = ["points"] if len(scores) == 1 else [f"{name}_points" for name in scores]
    group = ["group"] if target.outcome.groups else []
    group += [] if target.outcome.cut_off is None else ["high_risk"]
    return [
        f"{column_prefix(target)}_{end}" for end in ("risk", "risk_min", "risk_max", *group, *points, "note")
    ]


def risk_columns(target: Target, risks: Risks) -> list[pl.Series]:
    """The columns that scoring adds for one model."""
    columns = [pl.Series(values, nan_to_null=True) for values in (risks.risk, risks.low, risks.high)]
    if groups := target.outcome.groups:
        # No group is -1, and so takes the last entry.
        columns.append(pl.Series([*(group.name for group in groups), None]).gather(risks.group))
    if target.outcome.cut_off is not None:
        columns.append(pl.Series(risks.is_high(target.outcome.cut_off), nan_to_null=True).cast(pl.Boolean))
    for name, points in risks.points.items():
        column = pl.Series(points, nan_to_null=True)
        columns.append(column.cast(pl.Int64) if target.model.scores[name].is_whole else column)
    columns.append(
        pl.Series([None, *risks.notes.texts[1:]], dtype=pl.String).gather(np.array(risks.notes.codes))
    )
    return [column.alias(name) for name, column in zip(_column_names(target), columns, strict=True)]


def _count(coverage: Coverage, risks: Risks) -> None:
    without_risk, without_range = (
        int(np.count_nonzero(np.isnan(values))) for values in (risks.risk, risks.low)
    )
    coverage.scored += len(risks.risk) - without_risk
    coverage.range_only += without_risk - without_range
    coverage.unscored += without_range
