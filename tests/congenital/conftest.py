from datetime import date, timedelta

import polars as pl
import pytest

from periop.synthetic.congenital import synthetic_extract, write_synthetic_tables

VSD = {
    "weight_kg": 6.0,
    "procedure_type": "1. bypass",
    "diagnoses": "900020",
    "comorbidities": "",
    "procedures": "120803",
    "synthetic": "yes",
}


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    """The made-up code tables."""
    folder = tmp_path_factory.mktemp("tables")
    write_synthetic_tables(folder)
    return folder


@pytest.fixture(scope="session")
def extract():
    return synthetic_extract(9000, seed=3)


@pytest.fixture(scope="session")
def ucl_tables(public_data):
    return public_data / "ucl-prais-tables"


@pytest.fixture(scope="session")
def records():
    """Builds an extract of VSD closures from what differs. A whole number in a date is a day of 2023."""

    def cell(name, value):
        return (
            date(2023, 1, 1) + timedelta(value)
            if name.endswith("_date") and isinstance(value, int)
            else value
        )

    def build(*changes, **shared):
        rows = [{"age_years": 0.512, **VSD, **shared, **change} for change in changes]
        dated = [{name: cell(name, value) for name, value in row.items()} for row in rows]
        return pl.DataFrame(dated, infer_schema_length=None)

    return build
