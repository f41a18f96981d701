"""Extraction from bulk FHIR, and from a very large hospital's tables. It writes 3.5 GB of temporary files."""

import polars as pl

from benchmarks.page import Table, at_most
from benchmarks.timing import PERIOP, check_agreement, time_command
from periop.synthetic.hospital import synthetic_hospital

CHUNKS, CHUNK_PATIENTS, CHUNK_RESULTS = 10, 50_000, 5_000_000


def write_large(folder, run):
    """Ten hospitals as one. Every result is of a listed test and patient, and they come in no order."""
    random = run.random()
    for chunk in range(CHUNKS):
        hospital = synthetic_hospital(CHUNK_PATIENTS, seed=run.seed + chunk)
        labs = hospital.tables["labs"]
        shift = pl.duration(minutes=pl.lit(random.integers(-100_000, 5000, CHUNK_RESULTS - labs.height)))
        more = labs[random.integers(0, labs.height, CHUNK_RESULTS - labs.height)]
        tables = hospital.tables | {
            "labs": pl.concat([labs, more.with_columns(pl.col("taken", "reported") + shift)])
        }
        for name, rows in tables.items():
            with (folder / f"{name}.csv").open("ab") as file:
                rows.with_columns(patient_id=f"{chunk}-" + pl.col("patient_id")).write_csv(
                    file, include_header=chunk == 0, datetime_format="%Y-%m-%d %H:%M:%S"
                )


def tables(run):
    source, out = run.folder / "records", run.folder / "cohort.parquet"
    source.mkdir()
    write_large(source, run)
    ours = time_command(PERIOP, "ehr", "extract", source, "--deaths-until", "2014-01-31", "--out", out)
    patients = CHUNKS * CHUNK_PATIENTS
    check_agreement("operations", pl.scan_parquet(out).select(pl.len()).collect().item(), patients)
    work = f"{patients:,} patients with {CHUNKS * CHUNK_RESULTS:,} results, from CSV"
    row = [work, ours.seconds, ours.megabytes, at_most(ours.megabytes, 4000)]
    yield Table("extraction", ["`ehr extract`", "Seconds", "Peak MB", "Target, MB"], [row])
