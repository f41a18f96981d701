"""The rows that an analysis uses, and an account of those that it leaves out."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray
from periop.cohort.deaths import refuse_displaced_deaths
from periop.cohort.ledger import Exclusion, Ledger
from periop.cohort.options import CohortOptions
from periop.cohort.outcomes import read_outcome, refuse_events_alone
from periop.cohort.predictions import (
    Prediction,
    Predictor,
    check_certainties,
    check_direction,
    check_direction_within,
    check_per_cent,
    predict_from_column,
)
from periop.cohort.repeats.duplicates import DUPLICATE, Duplicates, Repeats, find_repeats, telling_columns
from periop.cohort.supplied import as_column, classifier_risks, is_classifier
from periop.cohort.undated_deaths import refuse_undated_deaths
from periop.cohort.voided import refuse_voided, voided_rows
from periop.cohort.where import Condition
from periop.errors import InputError
from periop.models.catalogue import Target, choose_all
from periop.options import check_choice, several
from periop.results import TableReading
from periop.scoring.procedures import OPERATION_COLUMNS, load_procedures, with_operations
from periop.scoring.scorer import Scorer, check_mapping, column_names_for, find_sources, warn_of
from periop.scoring.whole import score_whole
from periop.tables.columns.loaded import LoadedTable, plain_number
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import Source
from periop.tables.options import TableSource
from periop.tables.reading import reading_of
from periop.tables.table import open_table
from periop.tables.writing.files import FilePath
from periop.vocabulary.notes import Notes
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import yes_or_no
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS

_MOST_REASONS = 12
_SYNTHETIC = "synthetic"


@dataclass(frozen=True)
class Cohort:
    """Every array here has an entry for every row of the table; ``included`` picks those still in."""

    data: LoadedTable
    outcome: BoolArray
    """False where it is unknown."""
    known: BoolArray
    predictions: tuple[Prediction, ...]
    ledger: Ledger
    complaints: tuple[str, ...] = ()
    """Cells of the models' inputs that could not be read. They quote patients' values."""
    list_of_operations: Path | None = None
    every_column: pl.DataFrame | None = None
    """The whole table as it is written, if the job asked for it."""
    repeats: Repeats | None = None

    @property
    def included(self) -> BoolArray:
        return self.ledger.included

    @property
    def exclusions(self) -> tuple[Exclusion, ...]:
        return self.ledger.exclusions

    @property
    def files(self) -> list[Path]:
        """The files that were read, which no output may replace."""
        models = (prediction.target.path for prediction in self.predictions if prediction.target)
        return [*self.data.table.files, *filter(None, (*models, self.list_of_operations))]

    @property
    def reading(self) -> TableReading:
        """How the table was read. Ask once the job has read every column that it needs."""
        return reading_of(self.data.table)

    @property
    def duplicates(self) -> BoolArray:
        """The rows that were dropped because they repeat earlier ones."""
        return self.reasons.get(DUPLICATE, np.zeros(len(self.data), dtype=bool))

    @property
    def synthetic(self) -> bool:
        """Whether the table says, in a column called ``synthetic``, that its patients are made up."""
        if self.data.table.find(_SYNTHETIC) is None:
            return False
        return all(yes_or_no(text) for text in self.data.texts(_SYNTHETIC)[0] if text)

    @property
    def reasons(self) -> dict[str, BoolArray]:
        """The rows that have been left out, by reason."""
        return self.ledger.reasons

    def without(
        self, rows: BoolArray, reason: str, *, filtered: bool = False, in_words: str = ""
    ) -> "Cohort":
        """Leave out these rows. A cohort with no row left is an error."""
        ledger = replace(self.ledger, events=self.outcome).without(
            rows, reason, filtered=filtered, in_words=in_words
        )
        return replace(self, ledger=ledger.require_rows(self.data.table.name, causes=self.complaints))

    def with_outcome(self, event: BoolArray, known: BoolArray, *, is_named: bool) -> "Cohort":
        """Take these outcomes, unless they show that a risk, or a dropped row, is not what it seemed."""
        for prediction in self.predictions:
            check_direction(prediction, known & self.included, event, is_named=is_named)
            if prediction.data is self.data:
                check_certainties(prediction, known & self.included, event)
        if self.repeats:
            dropped = replace(self.repeats, rows=self.duplicates)
            dropped.require_same_outcome(self.data.table.name, event, known, self.data.row_numbers)
        return replace(self, outcome=event, known=known)

    def _without_risk(self, prediction: Prediction, *, named: bool) -> "Cohort":
        """Leave out the rows that it has no value for, the commonest reason first."""
        reasons, prefix = prediction.reasons, f"{prediction.name}: " if named else ""
        if not reasons:
            return self
        by_text = Notes.of(reasons.texts)
        codes = by_text.packed().codes[reasons.codes]
        counts = np.bincount(codes[self.included], minlength=len(by_text.texts))
        order = sorted(np.flatnonzero(counts[1:]) + 1, key=lambda code: (-counts[code], by_text.texts[code]))
        cohort = self
        for code in order[:_MOST_REASONS]:
            reason = by_text.texts[code]
            in_words = prediction.in_words(reason) + f" (for {prediction.name})" * named
            cohort = cohort.without(codes == code, prefix + reason, in_words=in_words)
        return cohort.without(codes > 0, f"{prefix}other missing or unusable answers")

    def with_every_prediction(self) -> "Cohort":
        """Keep the rows for which every predictor has a value."""
        cohort = self
        for prediction in self.predictions:
            named = prediction.kind == "model" and len(self.predictions) > 1
            cohort = cohort._without_risk(prediction, named=named)
        return cohort

    def fingerprints(self, risk: FloatArray) -> tuple[str, str]:
        """Digests of the included rows and of the whole table, for a model that gives every row ``risk``.

        They do not depend on the file's format, its other columns or the order of its rows.
        """
        usable = self.known & ~np.isnan(risk)
        return _digest(risk, self.outcome, usable & self.included), _digest(risk, self.outcome, usable)

    def origin(self, prediction: Prediction) -> Literal["external", "fitted", "same table"]:
        """Whether a model was fitted to exactly the included rows, or to other rows of this table."""
        target = prediction.target
        if target is None or (made := target.model.provenance) is None:
            return "external"
        fitted = made.fingerprints.get(target.outcome.name, (made.rows_fingerprint, made.table_fingerprint))
        rows, table = self.fingerprints(prediction.values)
        return "fitted" if rows == fitted[0] else "same table" if table in fitted else "external"


def _digest(risk: FloatArray, outcome: BoolArray, rows: BoolArray) -> str:
    # Eight decimals, so that another machine's last bits give the same digest.
    keys = 2 * np.rint(risk[rows] * 1e8).astype("<i8") + outcome[rows]
    keys.sort()
    return hashlib.sha256(keys.data).hexdigest()[:32]


def load_cohort(
    table: TableSource,
    options: CohortOptions,
    *,
    outcome: str | None = None,
    event: object = None,
    death_date: str | None = None,
    predictors: Sequence[Predictor] = (),
    columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
    every_column: bool = False,
    risks_alone: bool = False,
    identifiers: Sequence[str] = (),
    recurring: bool = False,
    where: str | Sequence[str] = (),
    assume_normal: bool = False,
    procedures: FilePath | None = None,
) -> Cohort:
    """Read a table, and leave out the rows that fail ``where``, repeat others, or whose outcome is unknown.

    ``columns`` are the others that the analysis will ask ``Cohort.data`` for. ``optional_columns`` are loaded
    too if the table or the mapping has them. Without ``outcome``, every row is a known non-event.
    ``identifiers`` are those among them that tell rows apart, whatever they are called. ``procedures`` is a
    list of operations, from which severity and specialty are filled in. ``recurring`` says that identifiers rightly
    come again with the same dates, as in stacked imputations or a table of counts. With ``risks_alone``, the
    answers and ranges behind the predictions are let go.
    """
    reading = options.copy()
    duplicates = reading.pop("duplicates", None)
    check_choice("duplicates", duplicates, get_args(Duplicates))
    event_text = None if event is None else as_text(event)
    conditions = list(map(Condition.parse, several(where)))
    wanted: list[Target | Predictor] = [
        item
        for predictor in predictors
        for item in (choose_all(predictor.source) if predictor.kind == "model" else [predictor])
    ]
    targets = [item for item in wanted if isinstance(item, Target)]
    names = [*filter(None, [outcome]), *columns, *(condition.column for condition in conditions)]
    names += [item.source for item in wanted if isinstance(item, Predictor) and item.name is None]
    risks = [
        each.source for each in predictors if each.kind in ("risk", "risk_percent") and each.name is None
    ]
    operations = None if procedures is None else load_procedures(procedures)
    optional_columns = [*optional_columns, *[UNKNOWN_PREDICTORS] * bool(targets)]
    headers = [
        *names,
        *optional_columns,
        *column_names_for(targets),
        *(OPERATION_COLUMNS if operations else ()),
    ]
    with open_table(table, headers, reading) as opened:
        names += [
            name for name in (*optional_columns, _SYNTHETIC) if opened.mapping.get(name) or opened.find(name)
        ]
        check_mapping(opened, targets, [*names, "operation"] if operations else names)
        written, opened = opened, with_operations(opened, operations) if operations else opened
        sources = [
            source
            for target in targets
            for source in find_sources(opened, target, assume_normal=assume_normal)
        ]
        telling = [] if duplicates == "keep" else telling_columns(written)
        spare = [Source(plain_number(column), Entry(column=column)) for column in telling]
        data = LoadedTable(opened, names, sources + spare, [name for name in risks if names.count(name) == 1])
        keys = [column for name in identifiers for column in data.entry(name).columns]
        dated = data.entry(death_date).column if death_date else None
        refuse_displaced_deaths(written, dated)
        refuse_undated_deaths(written, dated, keys, [data.entry(name).column or name for name in columns])
        voided = voided_rows(written, [data.entry(name).column for name in names])
        whole = pl.concat(written.grid.read(written.columns)) if every_column else None
        supplied = {}
        for item in wanted:
            if isinstance(item, Predictor) and item.name is not None:
                values = item.source
                if is_classifier(values):
                    values = classifier_risks(item.name, values, table, opened, outcome, event_text)
                supplied[item.name] = as_column(item.name, values, table, len(data))
        repeats = (
            None
            if duplicates == "keep"
            else find_repeats(
                written,
                data.held.frame if whole is None else whole,
                keys,
                of_operations=not recurring,
            )
        )
    data.keep(names, sources)
    everyone = np.ones(len(data), dtype=bool)
    happened, known = read_outcome(data, outcome, event_text) if outcome else (~everyone, everyone)
    predictions, complaints = _predict(data, supplied, wanted, assume_normal=assume_normal)
    predictions = _risks_alone(predictions, data, names) if risks_alone else predictions
    for prediction in predictions:
        check_per_cent(prediction, happened if outcome else None)
    listed = operations.path if operations else None
    cohort = Cohort(
        data, happened, known, predictions, Ledger.of(len(data)), complaints, listed, whole, repeats
    )
    for condition in conditions:
        for reason, rows in condition.left_out(data).items():
            cohort = cohort.without(rows, reason, filtered=True)
    refuse_voided(data.table.name, voided, data.row_numbers, cohort.included)
    cohort = _without_repeats(cohort, duplicates)
    if outcome:
        refuse_events_alone(data, outcome, happened, known, cohort.included, columns)
        cohort = cohort.with_outcome(happened, known, is_named=event is not None)
        for prediction, name in product(predictions, columns if event is None else ()):
            check_direction_within(prediction, known & cohort.included, happened, data.cells(name))
    warn_of(complaints)
    return cohort.without(~known, "outcome unknown")


def _without_repeats(cohort: Cohort, duplicates: Duplicates | None) -> Cohort:
    if (repeats := cohort.repeats) is None:
        return cohort
    name, row_numbers = cohort.data.table.name, cohort.data.row_numbers
    if (repeats.rows & cohort.included).any():
        if duplicates is None:
            repeats.refuse(name, cohort.included, row_numbers)
        cohort = cohort.without(repeats.rows, DUPLICATE, filtered=True)
    repeats.refuse_amended(name, cohort.included, row_numbers)
    return cohort


def _risks_alone(
    predictions: Sequence[Prediction], data: LoadedTable, names: Sequence[str]
) -> tuple[Prediction, ...]:
    data.keep(names)
    return tuple(replace(each, risks=None, responses={}, answers=None) for each in predictions)


def _predict(
    data: LoadedTable,
    supplied: Mapping[str, LoadedTable],
    wanted: list[Target | Predictor],
    *,
    assume_normal: bool,
) -> tuple[tuple[Prediction, ...], tuple[str, ...]]:
    targets = [item for item in wanted if isinstance(item, Target)]
    scorer = Scorer(data.table, targets, assume_normal=assume_normal)
    scored = score_whole(scorer, data) if targets else []
    from_models = (
        Prediction(target.name, "model", risks.risk, risks.reasons, target, risks, given)
        for target, (risks, given) in zip(targets, scored, strict=True)
    )
    predictions = tuple(
        next(from_models)
        if isinstance(item, Target)
        else predict_from_column(
            data if item.name is None else supplied[item.name], item.name or item.source, item.kind
        )
        for item in wanted
    )
    names = [prediction.name for prediction in predictions]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError("predictor.named_twice", 'Two predictors are called "{name}".', name=min(twice))
    return predictions, tuple(scorer.complaints())
