"""Scoring against its limits: a Polars streaming copy, and the time that importing Polars takes.

Usage: python benchmarks/scoring.py [ROWS]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import PERIOP, best_time, print_table, time_command

import periop

COLUMNS = ["patient_id", "age", "asa", "urgency", "severity", "specialty", "cancer", "died"]
PART = 500_000
PATIENT = {"age": 70, "asa": 3, "urgency": "urgent", "severity": "xmajor", "specialty": "GI", "cancer": "yes"}

# The copy writes as many columns of as many digits as scoring does, but has nothing to understand or check.
COPY = """
import sys, polars as pl
risk = pl.col("age") / 1013
pl.scan_csv(sys.argv[1], schema_overrides={"patient_id": pl.String}).with_columns(
    sort_risk=risk, sort_risk_min=risk, sort_risk_max=risk, sort_note=pl.lit(None, pl.String)
).sink_csv(sys.argv[2])
"""


def write_cohort(path, size):
    with path.open("wb") as file:
        for start in range(0, size, PART):
            part = periop.synthetic_cohort(min(PART, size - start), seed=start + 1)
            part[COLUMNS].write_csv(file, include_header=start == 0)


def tables(sizes, folder):
    source, out = folder / "operations.csv", folder / "scored.csv"
    for size in sizes:
        write_cohort(source, size)
        copy, copy_memory = time_command(sys.executable, "-c", COPY, source, out)
        ours, memory = time_command(PERIOP, "score", source, "--model", "sort", "--out", out)
        yield [f"{size:,}", ours, copy, ours / copy, round(memory), round(copy_memory)]


def main():
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        rows = list(tables([25_000, largest // 10, largest], Path(folder)))
    print_table(
        ["Rows, CSV to CSV", "periop score, s", "Polars copy, s", "Ratio", "periop, MB", "Copy, MB"], rows
    )

    answers = [f"{name}={value}" for name, value in PATIENT.items()]
    ours, _ = time_command(PERIOP, "risk", "sort", *answers, repeats=10)
    limit, _ = time_command(sys.executable, "-c", "import polars", repeats=10)
    print_table(["periop risk, s", "import polars, s", "Ratio"], [[ours, limit, ours / limit]])

    cohort = periop.synthetic_cohort(largest // 10, seed=99)
    work = {
        "periop.risk, one patient with drivers": partial(periop.risk, "sort", PATIENT),
        **{
            f"periop.score, {model}, {len(frame):,} rows": partial(periop.score, frame, model)
            for model in ("sort", "p-possum")
            for frame in (cohort.head(25_000), cohort)
        },
    }
    print_table(
        ["In Python", "Milliseconds"], [[name, 1000 * best_time(job)[0]] for name, job in work.items()]
    )


if __name__ == "__main__":
    main()
