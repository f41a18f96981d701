"""Extraction from bulk FHIR, and from a very large hospital's tables. It writes 3.5 GB of temporary files."""

import sys

import polars as pl

from benchmarks.page import Table, at_most
from benchmarks.timing import PERIOP, check_agreement, in_turns, time_command
from periop.synthetic.hospital import synthetic_hospital

CHUNKS, CHUNK_PATIENTS, CHUNK_RESULTS = 10, 50_000, 5_000_000
FHIR_PATIENTS = 6000
_PARSE = """
import json, sys, time
start = time.perf_counter()
for name in sys.argv[1:]:
    for line in open(name, "rb"):
        json.loads(line)
print(time.perf_counter() - start)
"""


def write_large(folder, run, chunks=CHUNKS):
    """Several hospitals as one. Every result is of a listed test and patient, and they come in no order."""
    random = run.random()
    for chunk in range(chunks):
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


def fhir_row(run):
    """The whole command, against only the parsing of the same files, without Python's start."""
    source = synthetic_hospital(FHIR_PATIENTS, seed=run.seed).write(run.folder / "fhir", "fhir")
    out = run.folder / "from_fhir.parquet"
    ours, parsing = in_turns(
        [PERIOP, "ehr", "extract", source, "--out", out],
        [sys.executable, "-c", _PARSE, *source.glob("*.ndjson")],
        repeats=5,
    )
    check_agreement("operations", pl.read_parquet(out).height, FHIR_PATIENTS)
    ratio = ours.seconds / float(parsing.output)
    work = f"{FHIR_PATIENTS:,} patients, from bulk FHIR"
    return [work, ours.seconds, ours.megabytes, ratio, at_most(ratio, 3)]


def tables(run):
    fhir = fhir_row(run)
    source, out = run.folder / "records", run.folder / "cohort.parquet"
    source.mkdir()
    write_large(source, run)
    ours = time_command(PERIOP, "ehr", "extract", source, "--deaths-until", "2014-01-31", "--out", out)
    patients = CHUNKS * CHUNK_PATIENTS
    check_agreement("operations", pl.scan_parquet(out).select(pl.len()).collect().item(), patients)
    work = f"{patients:,} patients with {CHUNKS * CHUNK_RESULTS:,} results, from CSV"
    row = [work, ours.seconds, ours.megabytes, None, at_most(ours.megabytes, 4000) + " (MB)"]
    columns = ["`ehr extract`", "Seconds", "Peak MB", "Times `json.loads`", "Target"]
    yield Table("extraction", columns, [fhir, row])
