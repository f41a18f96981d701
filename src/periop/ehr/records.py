"""The record tables, into which every source is read.

Times are on the hospital's clock. A time of exactly midnight stands for a date whose time is not known.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

TIME = pl.Datetime("us")
_TEXT, _FLAG = pl.String(), pl.Boolean()
_PERIOD = {"patient_id": _TEXT, "started": TIME, "ended": TIME}

SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "patients": {
        **{"patient_id": _TEXT, "born": TIME, "sex": _TEXT, "race": _TEXT, "zip": _TEXT},
        **{"died": TIME, "deceased": _FLAG},
    },
    "stays": {
        **{"patient_id": _TEXT, "stay_id": _TEXT, "admitted": TIME, "discharged": TIME, "inpatient": _FLAG},
        **{"admission_urgency": _TEXT, "admission_source": _TEXT},
    },
    "operations": {
        **{"patient_id": _TEXT, "stay_id": _TEXT, "started": TIME, "system": _TEXT, "code": _TEXT},
        **{"description": _TEXT, "booked_system": _TEXT, "booked_code": _TEXT, "surgeon": _TEXT},
        "surgery_type": _TEXT,
    },
    "diagnoses": {
        **{"patient_id": _TEXT, "stay_id": _TEXT, "system": _TEXT, "code": _TEXT, "recorded": TIME},
        "present_on_admission": _FLAG,
    },
    "labs": {"patient_id": _TEXT, "test": _TEXT, "value": pl.Float64(), "taken": TIME, "reported": TIME},
    "medications": {"patient_id": _TEXT, "drug": _TEXT, "system": _TEXT, "code": _TEXT, "started": TIME},
    "icu": _PERIOD,
    "ventilation": _PERIOD,
    "deaths": {"patient_id": _TEXT, "died": TIME},
}


@dataclass(frozen=True)
class Coverage:
    """What a source records at all. Where it records nothing, having no row means "unknown" and not "no"."""

    labs: bool = True
    medications: bool = True
    medication_times: bool = True
    icu: bool = True
    ventilation: bool = True
    admission_flags: bool = True
    """Some diagnosis is marked as not present on admission. Marks of "present" alone cannot show a complication."""


@dataclass(frozen=True, eq=False)
class Records:
    """Everything about some patients, with the columns in ``SCHEMAS``. Laboratory values are in standard units."""

    patients: pl.DataFrame
    stays: pl.DataFrame
    operations: pl.DataFrame
    diagnoses: pl.DataFrame
    labs: pl.DataFrame
    medications: pl.DataFrame
    icu: pl.DataFrame
    ventilation: pl.DataFrame
    deaths: pl.DataFrame
    coverage: Coverage

    @classmethod
    def of(cls, tables: Mapping[str, pl.DataFrame], coverage: Coverage | None = None) -> "Records":
        """A table that is not given is empty."""
        frames = {
            name: tables[name] if name in tables else pl.DataFrame(schema=schema)
            for name, schema in SCHEMAS.items()
        }
        return cls(**frames, coverage=coverage or Coverage())


def is_date_only(time: pl.Expr) -> pl.Expr:
    return time == time.dt.truncate("1d")


def at_latest(time: pl.Expr) -> pl.Expr:
    """The last moment that a time may stand for: itself, or the end of the day if it is only a date."""
    return pl.when(is_date_only(time)).then(time + timedelta(days=1, microseconds=-1)).otherwise(time)
