"""The synthetic files that jobs are timed on. Each function writes one, of a given size, and returns its path."""

import numpy as np
import polars as pl

from periop import synthetic_cohort
from periop.synthetic.congenital import synthetic_extract, write_synthetic_tables
from periop.synthetic.hospital import synthetic_hospital

SORT_INPUTS = ["age", "asa", "urgency", "severity", "specialty", "cancer"]
AUDIT_COLUMNS = ["patient_id", "date", "hospital", *SORT_INPUTS, "died"]
_OPERATIONS_A_HOSPITAL = 10_000
_PART = 500_000


def operation_parts(size, seed, hospitals=None):
    """Three years' operations, with more hospitals in a larger table. Past the first part, case mix is resampled."""
    pool, random = synthetic_cohort(min(size, _PART), seed=seed), np.random.default_rng(seed)
    hospitals = hospitals or max(size // _OPERATIONS_A_HOSPITAL, 2)
    for start in range(0, size, _PART):
        part = pool[random.integers(len(pool), size=min(_PART, size - start))] if start else pool
        yield part.with_columns(
            patient_id=(start + pl.int_range(pl.len())).cast(pl.String).str.zfill(8),
            hospital="Hospital " + pl.Series(random.integers(hospitals, size=len(part))).cast(pl.String),
        )


def operations(folder, size, seed, columns=AUDIT_COLUMNS):
    with (path := folder / "operations.csv").open("wb") as file:
        for number, part in enumerate(operation_parts(size, seed)):
            part[columns].write_csv(file, include_header=not number)
    return path


def units(folder, size, seed):
    random, path = np.random.default_rng(seed), folder / "units.csv"
    cases = random.integers(200, 20_000, size)
    risk = random.uniform(0.01, 0.02, size)
    counts = {"cases": cases, "deaths": random.binomial(cases, risk), "expected": (cases * risk).round(2)}
    pl.DataFrame({"unit": [f"Unit {number}" for number in range(size)], **counts}).write_csv(path)
    return path


def children(folder, size, seed):
    """A congenital extract, with its code tables in ``tables`` beside it."""
    write_synthetic_tables(folder / "tables")
    synthetic_extract(size, seed=seed).write_csv(folder / "extract.csv")
    return folder / "extract.csv"


def records(folder, size, seed, form="periop"):
    synthetic_hospital(size, seed).write(folder / form, form)
    return folder / form


def cohort(folder, size, seed):
    synthetic_hospital(size, seed).cohort().write_parquet(folder / "cohort.parquet")
    return folder / "cohort.parquet"
