"""Figures for each ZIP code, and its distance from the hospital, from tables that the user supplies."""

import re
from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from periop.errors import InputError, TableError
from periop.messages import Setting
from periop.tables.columns.distinct import per_value
from periop.tables.columns.inputs import InputReader
from periop.tables.columns.mapping import Entry
from periop.tables.columns.sources import Source
from periop.tables.layout.header import ROW
from periop.tables.options import TableSource
from periop.tables.table import SourceTable, open_table
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.spelling import is_missing

_ZIP_COLUMNS = ("zip", "zip code", "zcta", "zcta5", "postcode", "postal code", "geoid", "region")
_COORDINATES = {
    "latitude": ("latitude", "lat", "intptlat"),
    "longitude": ("longitude", "lon", "lng", "long", "intptlong"),
}
_OPTIONS = {"hospital": Setting("hospital_zip"), "tables": Setting("zip_tables")}
_EARTH_RADIUS_KM = 6371.0088
_NO_ESTIMATE = tuple(f"-{digit * 9}" for digit in "235689")  # as the US Census Bureau writes it


def zip_key(text: str) -> str | None:
    """Five digits for a US code, which may have lost its leading zero or have four more. Others lose their spaces.

    Three digits stay as they are: de-identified records give 606 for Chicago, and 00606 is in Puerto Rico.
    """
    if is_missing(text):
        return None
    digits = re.fullmatch(r"(\d{4,5})(?:\.0)?|(\d{5})-?\d{4}", text.strip())
    return (digits[1] or digits[2]).zfill(5) if digits else "".join(text.split()).upper()


def read_neighbourhoods(
    tables: Sequence[TableSource], hospital_zip: str | None = None
) -> pl.DataFrame | None:
    """``zip``, a ``neighbourhood_`` column for each column of numbers and, given the hospital's, ``distance_km``."""
    if not tables:
        if hospital_zip:
            raise _no_coordinates()
        return None
    figures = reduce(
        lambda left, right: left.join(
            right.drop(set(left.columns) - {"zip"}, strict=False), "zip", "full", coalesce=True
        ),
        map(_read, tables),
    )
    if hospital_zip:
        figures = figures.with_columns(distance_km=_distance(figures, hospital_zip))
    return figures.drop(*_COORDINATES, strict=False)


def _no_coordinates() -> InputError:
    return InputError(
        "zips.no_coordinates",
        "{hospital} needs a {tables} with latitude and longitude.",
        field="hospital_zip",
        **_OPTIONS,
    )


def _read(source: TableSource) -> pl.DataFrame:
    with open_table(source, _ZIP_COLUMNS, {}) as table:
        zips = table.find(*_ZIP_COLUMNS) or table.require("zip")
        rows = pl.concat(table.batches())
        places = {table.find(*spellings): name for name, spellings in _COORDINATES.items()}
        keys = per_value(zip_key, pl.String(), rows[zips].cast(pl.String))
        if keys.str.contains(r"^\d{5}$").any():  # among whole codes, a short one has lost its zeros
            keys = keys.str.replace(r"^(\d{3})(?:\.0)?$", "00$1")
        figures = {"zip": keys}
        for column in rows.drop(zips, ROW).columns:
            name = places.get(column) or "neighbourhood_" + re.sub(r"[\W_]+", "_", column.lower()).strip("_")
            if (numbers := _figures(table, rows, column, required=column in places)) is not None:
                figures[name] = numbers
        found = pl.DataFrame(figures).drop_nulls("zip").unique(maintain_order=True)
        if (repeated := found["zip"].filter(found["zip"].is_duplicated())).len():
            raise TableError(
                "zips.repeated",
                "{table} has different rows for the ZIP code {zip}.",
                "Keep one.",
                table=table.name,
                zip=repeated[0],
            )
    return found


def _figures(table: SourceTable, rows: pl.DataFrame, column: str, *, required: bool) -> pl.Series | None:
    """A column's numbers, or None if it is mostly words, such as names of places."""
    texts = rows[column].cast(pl.String)
    with_digits = texts.str.contains(r"^\W*\d").sum()
    if not required and (
        not with_digits or with_digits < (~per_value(is_missing, pl.Boolean(), texts)).sum() / 2
    ):
        return None
    question = NumberInput(name=column, label=column, units={"%": 1})
    entry = Entry(column=column, missing=_NO_ESTIMATE)
    responses = InputReader(table, Source(question, entry)).read(rows)
    answers = responses.answers.as_ranks()
    if (strange := answers.inexact & ~answers.missing).any():
        if not required and answers.inexact.all():
            return None  # such as dates
        first = int(np.argmax(strange))
        raise TableError(
            "zips.not_a_number",
            '{place}: "{value}" is not a plain number such as 1250.5.',
            place=table.place(column, rows, first),
            value=texts[first],
        )
    return pl.Series(np.where(answers.missing, np.nan, answers.low), nan_to_null=True)


def _distance(figures: pl.DataFrame, hospital_zip: str) -> pl.Expr:
    """The great-circle distance, by the haversine formula."""
    if not set(_COORDINATES) <= set(figures.columns):
        raise _no_coordinates()
    hospital = (
        figures.filter(pl.col("zip") == pl.lit(zip_key(hospital_zip))).select(*_COORDINATES).drop_nulls()
    )
    if hospital.is_empty():
        raise InputError(
            "zips.unknown_hospital",
            'The ZIP table has no coordinates for "{zip}".',
            zip=hospital_zip,
            field="hospital_zip",
        )
    north, east = (pl.col(name).radians() for name in _COORDINATES)
    own_north, own_east = (pl.lit(degrees).radians() for degrees in hospital.row(0))
    haversine = ((north - own_north) / 2).sin() ** 2 + north.cos() * own_north.cos() * (
        (east - own_east) / 2
    ).sin() ** 2
    return (2 * _EARTH_RADIUS_KM * haversine.sqrt().arcsin()).round(2)
