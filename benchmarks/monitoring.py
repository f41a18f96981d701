"""Monitoring: time against rows, the same charts in R, and the false-alarm run length by simulation.

python benchmarks/monitoring.py
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import PERIOP, best_time, check_agreement, print_table, run_peer, time_command

from periop.link import expit
from periop.monitoring.job import monitor
from periop.stats.cusum import RunLength, cusum

UNITS = 200
OPTIONS = {"date": "date", "outcome": "died", "risk": "risk", "unit": "unit"}


def operations(rows: int) -> pl.DataFrame:
    """Five years in no order, in units of uneven size. Every risk differs, and one row in 25 is a reoperation."""
    random = np.random.default_rng(rows)
    risk = expit(random.normal(-4.5, 1.3, rows))
    sizes = random.gamma(3, size=UNITS)
    again = np.flatnonzero(random.random(rows) < 0.04)
    patient = np.arange(rows)
    patient[again] = random.choice(np.setdiff1d(patient, again), len(again))
    day = random.integers(1826, size=rows)[patient]
    day[again] += random.integers(1, 30, size=len(again))
    return pl.DataFrame(
        {
            "patient": pl.Series(patient).cast(pl.String).str.zfill(9),
            "date": np.datetime64("2020-01-01") + day,
            "unit": random.choice(UNITS, rows, p=sizes / sizes.sum())[patient],
            "risk": risk,
            "died": (random.random(rows) < risk)[patient].astype(np.int8),
        }
    )


def scaling(folder: Path) -> None:
    lines = []
    for rows in (10_000, 250_000, 500_000, 1_000_000):
        table, path = operations(rows), folder / f"{rows}.csv"
        table.write_csv(path)
        seconds, _ = best_time(partial(monitor, table, patient="patient", **OPTIONS), 2)
        words = [word for name, column in OPTIONS.items() for word in (f"--{name}", column)]
        command = [PERIOP, "monitor", path, *words, "--patient", "patient"]
        summary, memory = time_command(*command, repeats=1)
        report, _ = time_command(*command, "--report", folder / "report.html", repeats=1)
        lines.append([f"{rows:,}", seconds, summary, report, memory])
    print_table(
        [f"Operations in {UNITS} units", "Library, s", "Command, s", "With report, s", "Memory, MB"], lines
    )


def against_r(path: Path) -> None:
    """R draws the charts and finds the 95% ranges. periop also finds run lengths, periods, trend and case mix."""
    ours, result = best_time(partial(monitor, path, limit=4.5, **OPTIONS), 2)
    theirs = run_peer(Path(__file__).with_name("peers") / "monitoring.R", path)
    answers = [
        [unit.vlad[-1], unit.cusum.values.max(), unit.cusum_lower.values.max(), *vars(unit.range_95).values()]
        for unit in result.units
    ]
    check_agreement("each unit's charts and range", answers, theirs["answers"], 1e-6)
    print_table(
        ["Work", "periop, s", "R with data.table, s"],
        [[f"{result.n:,} operations from CSV, limit given", ours, theirs["seconds"]]],
    )


def false_alarms(wanted: int = 10_000, batches: int = 4, size: int = 5_000_000) -> None:
    random, lines = np.random.default_rng(0), []
    for centre in (-6, -4.5, -3):
        mix = expit(random.normal(centre, 1.3, 2000))
        for odds_ratio in (2.0, 0.5):
            limit, signals = RunLength(mix, odds_ratio).limit_for(wanted), 0
            for _ in range(batches):
                risk = random.choice(mix, size)
                signals += len(cusum(random.random(size) < risk, risk, odds_ratio, limit)[1])
            found = batches * size / signals
            margin = 1.96 * found / signals**0.5
            lines.append([f"{mix.mean():.1%}", odds_ratio, limit, f"{found:,.0f} ± {margin:,.0f}"])
    print_table(["Mean risk", "Odds ratio", f"Limit for {wanted:,}", "Simulated run length (95%)"], lines)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        scaling(Path(scratch))
        against_r(Path(scratch, "1000000.csv"))
    false_alarms()
