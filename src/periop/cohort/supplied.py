"""Predictions that Python hands over beside the table: arrays, Series and fitted classifiers."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from periop.arrays import FloatArray
from periop.cohort.outcomes import read_outcome
from periop.errors import InputError, counted, listed
from periop.messages import Setting
from periop.tables.columns.loaded import LoadedTable, entry_for
from periop.tables.formats.frames import is_pandas
from periop.tables.options import MappingSource, TableSource
from periop.tables.table import SourceTable, open_table
from periop.tables.writing.retyping import with_numbers


def is_classifier(given: object) -> bool:
    return hasattr(given, "predict_proba")


def is_array(given: object) -> bool:
    """Whether it holds a value for each row, and not the names of columns."""
    if type(given).__name__ == "Series":
        return True
    if isinstance(given, np.ndarray):
        return given.dtype.kind in "biuf"
    if not isinstance(given, Collection) or isinstance(given, str | Mapping):
        return False
    return isinstance(next((each for each in given if each is not None), None), Real)


def as_column(name: str, values: Any, table: TableSource, rows: int) -> LoadedTable:
    """The values as a table of their own, to be read just as a column would be."""
    if is_pandas(table) and hasattr(values, "iloc") and not values.index.equals(table.index):
        raise InputError(
            "supplied.other_index",
            '"{name}" has another index than the table, so its rows could be matched in two ways. Pass '
            "its .reindex(table.index) to match them by label, or its .to_numpy() to match them in order.",
            name=name,
        )
    if hasattr(values, "iloc") and values.ndim == 1:
        frame = values.to_frame(name)
    else:
        frame = pl.DataFrame(
            pl.Series(name, values if isinstance(values, pl.Series) else _flat(name, values))
        )
    if len(frame) != rows:
        raise InputError(
            "supplied.wrong_length",
            '"{name}" has {values}, but the table has {rows}.',
            name=name,
            values=counted(len(frame), "value"),
            rows=counted(rows, "row"),
        )
    return _loaded(frame, name)


def _flat(name: str, values: Any) -> FloatArray:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InputError(
            "supplied.not_one_column",
            '"{name}" has the shape {shape}, and needs one value for each row. From predict_proba, pass the '
            "event's column, such as [:, 1].",
            name=name,
            shape=array.shape,
        )
    return array.ravel()


def _loaded(frame: Any, name: str, mapping: MappingSource | None = None) -> LoadedTable:
    with open_table(frame, [name], {"mapping": mapping}) as opened:
        return LoadedTable(opened, [name])


def classifier_risks(
    name: str,
    classifier: Any,
    source: TableSource,
    table: SourceTable,
    outcome: str | None,
    event: str | None,
) -> FloatArray:
    """Its probability of the event for each row, or NaN where it cannot take a missing value."""
    if not hasattr(classifier, "classes_") or not hasattr(classifier, "feature_names_in_"):
        raise InputError(
            "supplied.unnamed_features",
            "{name} has not been fitted to a data frame, so which columns it needs is not known.",
            "Fit it to one, or pass its risks as {risk}.",
            name=name,
            risk=Setting("risk"),
        )
    features = _features(source, table, list(classifier.feature_names_in_))
    column = _event_column(name, classifier, table, outcome, event)
    risks, rows = np.full(len(features), np.nan), np.ones(len(features), dtype=bool)
    try:
        try:
            found = classifier.predict_proba(features)
        except ValueError:
            rows = _complete(features)
            found = classifier.predict_proba(features[rows] if is_pandas(features) else features.filter(rows))
    except (TypeError, ValueError) as error:
        raise InputError(
            "supplied.classifier_failed", "{name} cannot score this table: {cause}", name=name, cause=error
        ) from error
    risks[rows] = np.asarray(found)[:, column]
    return risks


def _features(source: TableSource, table: SourceTable, names: list[str]) -> Any:
    """A frame's columns stay as they are, since the classifier was fitted to such."""
    columns = [table.require(name) for name in names]
    renamed = dict(zip(columns, names, strict=True))
    if is_pandas(source):
        return source.iloc[:, [table.columns.index(each) for each in columns]].set_axis(names, axis=1)
    frame = pl.concat(table.batches(columns))[columns].rename(renamed)
    return with_numbers(frame) if table.is_text else frame


def _complete(features: Any) -> Any:
    if is_pandas(features):
        return features.notna().all(axis=1).to_numpy()
    return features.fill_nan(None).select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()


def _event_column(
    name: str, classifier: Any, table: SourceTable, outcome: str | None, event: str | None
) -> int:
    """Its classes are read as the outcome is: sorted, "died" comes before "survived"."""
    classes = np.asarray(classifier.classes_).tolist()
    mapping = {}
    if not {*classes} <= {0, 1} and outcome:
        mapping = {"class": entry_for(table, outcome).model_dump(include={"values", "missing"})}
    elif event is not None and event.lower() not in ("0", "false"):
        event = None  # the table's words were turned into 0 and 1 for the fit
    happened, known = read_outcome(
        _loaded(pl.DataFrame({"class": classes}), "class", mapping), "class", event
    )
    if len(classes) != 2 or not known.all() or happened.sum() != 1:
        raise InputError(
            "supplied.not_two_classes",
            "{name} must have two classes, the event and its absence, and has: {classes}.",
            name=name,
            classes=listed(classes),
        )
    return int(happened.argmax())
