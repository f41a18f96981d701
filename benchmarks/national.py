"""A national registry's operations through the four analyses, from each kind of source. It writes 2.5 GB."""

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.page import Table, at_most
from benchmarks.timing import PERIOP, time_command
from periop.link import expit

OPERATIONS, HOSPITALS, MOST_MB = 20_000_000, 200, 3000
_JOBS = {
    "validate": [],
    "monitor": ["--date", "date", "--unit", "hospital"],
    "funnel": ["--unit", "hospital"],
    "recalibrate": [],
}


def write(folder, size, seed):
    """The same rows as CSV, as Parquet and as a folder of Parquet. Every ``risk`` differs."""
    (parts := folder / "parts").mkdir()
    random = np.random.default_rng(seed)
    with (folder / "table.csv").open("wb") as file:
        for number, part in enumerate(inputs.operation_parts(size, seed, HOSPITALS)):
            risk = expit(random.normal(-5.1 + 1.7 * part["died"].to_numpy(), 1.3))
            rows = part[inputs.AUDIT_COLUMNS].with_columns(risk=risk)
            rows.write_csv(file, include_header=not number)
            rows.write_parquet(parts / f"{number:03}.parquet")
    pl.scan_parquet(parts).sink_parquet(folder / "table.parquet")


def _figures(summary):
    """Without the lines that name the table."""
    return [line for line in summary.splitlines() if not any(name in line for name in ("table.", "Read "))]


def tables(run):
    write(run.folder, OPERATIONS, run.seed)
    sort, risks, rows = ["--model", "sort"], ["--risk", "risk"], []
    for job in filter(run.wants, _JOBS):
        options = _JOBS[job]
        found = [
            time_command(PERIOP, job, run.folder / source, "--outcome", "died", *predictor, *options)
            for source, predictor in (("table.csv", sort), ("table.parquet", sort), ("parts", risks))
        ]
        assert _figures(found[0].output) == _figures(found[1].output), job
        peaks = [each.megabytes for each in found]
        rows.append([f"`{job}`", [each.seconds for each in found], peaks, at_most(max(peaks), MOST_MB)])
    yield Table("national", [f"{OPERATIONS:,} operations", "Seconds", "Peak MB", "Target, MB"], rows)
