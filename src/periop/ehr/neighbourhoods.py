"""Figures for each ZIP code, and its distance from the hospital, from tables that the user supplies."""

import re
from collections.abc import Sequence
from functools import reduce

import polars as pl

from periop.ehr.distinct import per_value
from periop.errors import InputError, TableError
from periop.tables.header import ROW
from periop.tables.options import TableSource
from periop.tables.table import open_table
from periop.vocabulary.spelling import is_missing

_ZIP_COLUMNS = ("zip", "zip code", "zcta", "zcta5", "postcode", "postal code", "geoid", "region")
_COORDINATES = {
    "latitude": ("latitude", "lat", "intptlat"),
    "longitude": ("longitude", "lon", "lng", "long", "intptlong"),
}
_EARTH_RADIUS_KM = 6371.0088
_NO_ESTIMATE = [-111_111_111.0 * digit for digit in (2, 3, 5, 6, 8, 9)]  # as the US Census Bureau writes it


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
            raise InputError(
                "--hospital-zip needs a --zip-table with latitude and longitude.", field="hospital_zip"
            )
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


def _read(source: TableSource) -> pl.DataFrame:
    with open_table(source, _ZIP_COLUMNS, {}) as table:
        zips = table.find(*_ZIP_COLUMNS) or table.require("zip")
        rows = pl.concat(table.batches())
        places = {table.find(*spellings): name for name, spellings in _COORDINATES.items()}
        keys = per_value(zip_key, pl.String(), rows[zips].cast(pl.String))
        if keys.str.contains(r"^\d{5}$").any():  # among whole codes, a short one has lost its zeros
            keys = keys.str.replace(r"^(\d{3})(?:\.0)?$", "00$1")
        figures = {"zip": keys}
        for column in rows.drop(zips, ROW):
            texts = column.cast(pl.String).str.strip_chars()
            numbers = texts.cast(pl.Float64, strict=False)
            strange = numbers.is_null() & ~per_value(is_missing, pl.Boolean(), texts)
            if strange.sum() > numbers.count() or not numbers.count():
                continue
            if strange.any():
                first = strange.arg_true()[0]
                raise TableError(
                    f'{table.place(column.name, rows, first)}: "{texts[first]}" is not a plain number such as 1250.5.'
                )
            name = places.get(column.name) or "neighbourhood_" + re.sub(
                r"[\W_]+", "_", column.name.lower()
            ).strip("_")
            figures[name] = numbers.set(~numbers.is_finite() | numbers.is_in(_NO_ESTIMATE), None)
        found = pl.DataFrame(figures).drop_nulls("zip").unique(maintain_order=True)
        if (repeated := found["zip"].filter(found["zip"].is_duplicated())).len():
            raise TableError(f"{table.name} has different rows for the ZIP code {repeated[0]}. Keep one.")
    return found


def _distance(figures: pl.DataFrame, hospital_zip: str) -> pl.Expr:
    """The great-circle distance, by the haversine formula."""
    if not set(_COORDINATES) <= set(figures.columns):
        raise InputError(
            "--hospital-zip needs the ZIP table to have latitude and longitude.", field="hospital_zip"
        )
    hospital = (
        figures.filter(pl.col("zip") == pl.lit(zip_key(hospital_zip))).select(*_COORDINATES).drop_nulls()
    )
    if hospital.is_empty():
        raise InputError(f'The ZIP table has no coordinates for "{hospital_zip}".', field="hospital_zip")
    north, east = (pl.col(name).radians() for name in _COORDINATES)
    own_north, own_east = (pl.lit(degrees).radians() for degrees in hospital.row(0))
    haversine = ((north - own_north) / 2).sin() ** 2 + north.cos() * own_north.cos() * (
        (east - own_east) / 2
    ).sin() ** 2
    return (2 * _EARTH_RADIUS_KM * haversine.sqrt().arcsin()).round(2)
