"""What the jobs here share in reading: one source of risks, the event's name, and cells that are not blank."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from periop.arrays import BoolArray
from periop.cohort.patients import patient_keys
from periop.cohort.predictions import Prediction, Predictor, gather_predictors
from periop.errors import InputError, TableError, counted, listed
from periop.messages import Setting
from periop.models.catalogue import ModelSource, choose_all
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.validation.naming import predictor_label
from periop.vocabulary.spelling import is_missing, plain, state_of
from periop.vocabulary.states import WRITTEN_NULLS, State

Sources = ModelSource | Sequence[ModelSource] | None
PATIENT_COLUMNS = (
    "patient_id",
    "patient",
    "nhs_number",
    "nhs_no",
    "hospital_number",
    "patient_number",
    "mrn",
    "subject_id",
)


def one_predictor(model: Sources, risk: Sources, risk_percent: Sources) -> Predictor:
    found = gather_predictors(model=model, risk=risk, risk_percent=risk_percent)
    if len(found) != 1:
        raise InputError(
            "monitor.one_source",
            "Name one source of risks: a model ({model}), or a column of risks from 0 to 1 ({risk}) or in per cent "
            "({percent}).",
            model=Setting("model"),
            risk=Setting("risk"),
            percent=Setting("risk_percent"),
        )
    if found[0].kind == "model" and len(targets := choose_all(found[0].source)) > 1:
        raise InputError(
            "monitor.several_outcomes",
            "That model has several outcomes. Choose one with MODEL:OUTCOME, from: {outcomes}.",
            outcomes=listed(target.outcome.name for target in targets),
        )
    return found[0]


def event_word(given: str | None) -> str | None:
    """The event's name as reports use it, with one word for death."""
    word = (given or "").strip()
    return "death" if word.lower() in ("death", "deaths", "died", "mortality") else word or None


def predictor_name(prediction: Prediction) -> str:
    return predictor_label(prediction) if prediction.target else f"the column “{prediction.name}”"


def require_unit(data: LoadedTable, name: str, unit: str) -> None:
    """Refuse a mapping that gives a column another unit, since a column of plain numbers is not converted."""
    given = data.entry(name).unit
    if given is not None and plain(given) not in (unit, unit.removesuffix("s")):
        raise TableError(
            "monitor.unit_not_converted",
            'The mapping gives "{column}" in {given}, but it must be in {unit}. Convert the column.',
            column=name,
            given=given,
            unit=unit,
        )


def with_blanks(cells: pl.Series) -> pl.Series:
    """A column as text, with null for NA and its like if that is how it writes blanks, as R and SAS do."""
    texts = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    return texts if texts.has_nulls() or (texts == "").any() else texts.set(texts.is_in(WRITTEN_NULLS), None)


def said_unknown(cells: pl.Series, among: BoolArray) -> BoolArray:
    """Which of these cells hold a word such as "unknown" or "#REF!", and not a value or a blank."""
    found = np.zeros(len(cells), dtype=bool)
    if among.any():
        texts, codes = distinct(with_blanks(cells.filter(among)))
        found[among] = np.array([state_of(text or "") >= State.UNKNOWN for text in texts])[codes]
    return found


def refuse_dying_twice(data: LoadedTable, event: BoolArray, word: str, command: str = "") -> None:
    """No episodes were formed, and a column of patients shows one to have died twice. ``command`` would form them."""
    if column := data.table.find(*PATIENT_COLUMNS):
        keys = patient_keys(data.cells(column).filter(pl.Series(event))).drop_nulls()
        again = keys.filter(~keys.is_first_distinct()).alias("key").value_counts()
        if repeats := sum(rows for key, rows in again.rows() if not is_missing(key)):
            raise TableError(
                "monitor.counted_twice",
                '{table}: by the column "{column}", {events} would be counted more than once.',
                "To group each patient's operations into episodes, {action} {patient}.",
                "To count every row as it stands, add {override}.",
                table=data.table.name,
                column=column,
                events=counted(repeats, word),
                action=f"use `periop {command}` with" if command else "add",
                patient=Setting("patient", column),
                override=Setting("as_given", True),
            )
