"""Extraction: the Charlson index against its peers, whole sources, one patient, and a very large hospital.

python benchmarks/extraction.py charlson   # needs R's comorbidity, and comorbidipy 0.8 under PERIOP_PEERS
python benchmarks/extraction.py sources
python benchmarks/extraction.py large      # writes 3.5 GB of temporary files
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import polars as pl
from timing import PERIOP, best_time, check_agreement, print_table, run_peer, time_command

from periop.ehr.features.comorbidity import charlson
from periop.ehr.features.predictors import predictors
from periop.ehr.lookups import default_lookups
from periop.ehr.sources.fhir.resources import records_from_fhir
from periop.synthetic.hospital import synthetic_hospital
from periop.synthetic.hospital.as_fhir import fhir_resources

PEERS = Path(__file__).with_name("peers")
CHUNKS, CHUNK_PATIENTS, CHUNK_RESULTS = 10, 50_000, 5_000_000


def charlson_index(folder):
    random = np.random.default_rng(0)
    codes = pl.Series([f"{letter}{number:03}" for letter in ascii_uppercase[:20] for number in range(1000)])
    weights = 1 / random.permutation(np.arange(20, len(codes) + 20))
    table = []
    for rows in (50_000, 5_000_000):
        drawn = codes.gather(random.choice(len(codes), rows, p=weights / weights.sum()))
        diagnoses = pl.DataFrame({"id": random.integers(0, rows // 10, rows), "code": drawn})
        diagnoses.write_csv(folder / "diagnoses.csv")
        diagnoses = diagnoses.with_columns(system=pl.lit("icd10cm"))
        seconds, ours = best_time(lambda rows=diagnoses: charlson(rows, default_lookups().charlson, "id"))
        for peer, script in (("comorbidipy", "charlson_peer.py"), ("R comorbidity", "charlson.R")):
            theirs = run_peer(PEERS / script, folder / "diagnoses.csv", folder / "index.csv")
            check_agreement(
                peer, ours.sort("id")["index"], pl.read_csv(folder / "index.csv").sort("id")["index"]
            )
            table.append([f"Charlson index, {rows:,} codes", seconds, peer, theirs, theirs / seconds])
    print_table(["Work", "periop, s", "Peer", "Peer, s", "Times as fast"], table)


def sources(folder):
    table = []
    for size in (1000, 51_457):
        for form in ("periop", "omop", "fhir"):
            source = folder / f"{form}-{size}"
            subprocess.run(
                [PERIOP, "ehr", "synthesise", source, "--format", form, "--patients", str(size)], check=True
            )
            seconds, peak = time_command(
                PERIOP, "ehr", "extract", source, "--out", folder / "cohort.parquet", repeats=1
            )
            table.append([f"{size:,} patients, {form}", seconds, peak])
    print_table(["periop ehr extract", "Seconds", "Peak MB"], table)
    hospital = synthetic_hospital(100)
    tables = {name: rows.filter(patient_id="50") for name, rows in hospital.tables.items()}
    resources = [json.loads(line) for _, lines in fhir_resources(tables) for line in lines["json"]]
    reading, (records, _) = best_time(lambda: records_from_fhir(resources), 50)
    settings = hospital.settings
    deriving, _ = best_time(lambda: predictors(records, tables["operations"][0], settings), 50)
    rows = [
        [f"{len(resources)} FHIR resources to records", 1000 * reading],
        ["Records to predictors", 1000 * deriving],
    ]
    print_table(["One patient", "Milliseconds"], rows)


def write_large(folder):
    """Ten hospitals as one. Every result is of a listed test and patient, and they come in no order."""
    random = np.random.default_rng(0)
    for chunk in range(CHUNKS):
        hospital = synthetic_hospital(CHUNK_PATIENTS, seed=chunk)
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


def large(folder):
    source, out = folder / "records", folder / "cohort.parquet"
    source.mkdir()
    # In a process of its own, so that its memory is not counted as the command's.
    subprocess.run([sys.executable, __file__, "write_large", source], check=True)
    seconds, peak = time_command(
        PERIOP, "ehr", "extract", source, "--deaths-until", "2014-01-31", "--out", out, repeats=1
    )
    check_agreement(
        "operations", pl.scan_parquet(out).select(pl.len()).collect().item(), CHUNKS * CHUNK_PATIENTS
    )
    work = f"{CHUNKS * CHUNK_PATIENTS:,} patients, {CHUNKS * CHUNK_RESULTS:,} results, CSV"
    print_table(["periop ehr extract", "Seconds", "Peak MB"], [[work, seconds, peak]])


if __name__ == "__main__":
    if sys.argv[1:2] == ["write_large"]:
        write_large(Path(sys.argv[2]))
    else:
        jobs = {"charlson": charlson_index, "sources": sources, "large": large}
        for job in sys.argv[1:] or ["large", "sources", "charlson"]:
            with tempfile.TemporaryDirectory() as temporary:
                jobs[job](Path(temporary))
