"""The CUSUM's false-alarm run length, by simulation."""

import numpy as np
import polars as pl

from benchmarks.page import Table
from periop.link import expit
from periop.stats.cusum import cusum
from periop.stats.run_length import BandedRisks, design_cusums

UNITS = 200


def operations(rows, random):
    """Five years in no order, in units of uneven size. Every risk differs."""
    risk, sizes = expit(random.normal(-4.5, 1.3, rows)), random.gamma(3, size=UNITS)
    return pl.DataFrame(
        {
            "date": np.datetime64("2020-01-01") + random.integers(1826, size=rows),
            "unit": random.choice(UNITS, rows, p=sizes / sizes.sum()),
            "risk": risk,
            "died": (random.random(rows) < risk).astype(np.int8),
        }
    )


def false_alarms(random, wanted=10_000, batches=4, size=5_000_000):
    lines = []
    for centre in (-6, -4.5, -3):
        mix = expit(random.normal(centre, 1.3, 2000))
        for odds_ratio in (2.0, 0.5):
            limit, signals = design_cusums([(BandedRisks.of(mix), odds_ratio)], wanted)[0].limit, 0
            for _ in range(batches):
                risk = random.choice(mix, size)
                signals += len(cusum(random.random(size) < risk, risk, odds_ratio, limit)[1])
            found = batches * size / signals
            margin = 1.96 * found / signals**0.5
            lines.append([f"{mix.mean():.1%}", f"{odds_ratio:g}", limit, f"{found:,.0f} ± {margin:,.0f}"])
    columns = ["Mean risk", "Odds ratio", f"Limit for {wanted:,}", "Simulated run length (95%)"]
    return Table("false alarms", columns, lines)


def tables(run):
    yield false_alarms(run.random(1))
