"""What ten times the usual size costs, in each direction. Both sizes have a process of their own."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.page import Table, at_most
from benchmarks.timing import time_command
from periop.link import expit

_CALL = Path(__file__).with_name("call.py")
_ABOUT_TEN = 12


@dataclass(frozen=True)
class Size:
    rows: int = 20_000
    columns: int = 10
    units: int = 100
    levels: int = 20
    years: int = 3

    def write(self, path, random):
        x = random.normal(size=(self.rows, self.columns)).round(2)
        risk = expit(-3.5 + x[:, :3].sum(axis=1) / 2)
        table = pl.DataFrame(x, [f"x{number}" for number in range(self.columns)])
        table.with_columns(
            patient_id=pl.format("P{}", pl.int_range(self.rows) + 1000),
            date=np.datetime64("2024-12-31") - random.integers(365 * self.years, size=self.rows),
            hospital=pl.format("Hospital {}", pl.Series(random.integers(self.units, size=self.rows))),
            group=pl.format("G{}", pl.Series(random.integers(self.levels, size=self.rows))),
            risk=risk,
            died=(random.random(self.rows) < risk).astype(np.int8),
        ).write_csv(path)


def _jobs(size):
    """Each job's function and options, and the directions that concern it."""
    judged, columns = {"outcome": "died", "risk": "risk"}, [f"x{number}" for number in range(size.columns)]
    by_unit, fitted = judged | {"unit": "hospital"}, {"outcome": "died", "predictors": [*columns, "group"]}
    return {
        "`validate`": (
            "validate",
            by_unit | {"by": "group", "describe": columns},
            "rows columns units levels",
        ),
        "`monitor`": (
            "monitor",
            by_unit | {"date": "date", "patient": "patient_id", "period": "month"},
            "rows columns units years",
        ),
        "`funnel`": ("funnel", by_unit, "rows units"),
        "`plan`": ("plan", {"risk": "risk", "date": "date", "stay": 2}, "rows years"),
        "`recalibrate`": ("recalibrate", judged, "rows"),
        "`develop`, logistic": ("develop", fitted | {"resamples": 20}, "rows columns levels"),
        "`develop`, tree": ("develop", fitted | {"method": "tree", "repeats": 1}, "rows columns levels"),
        "`develop`, gam": ("develop", fitted | {"method": "gam", "repeats": 1}, "rows columns levels"),
    }


def _measure(run, size, title):
    path = run.folder / ("-".join(map(str, vars(size).values())) + ".csv")
    if not path.exists():
        size.write(path, run.random())
    function, options, _ = _jobs(size)[title]
    found = time_command(sys.executable, "-P", _CALL, json.dumps([function, str(path), options]))
    return float(found.output.partition("\n")[0]), found.megabytes


def tables(run):
    usual, rows = Size(), []
    for title, (*_, directions) in _jobs(usual).items():
        if not run.wants(title):
            continue
        seconds, megabytes = _measure(run, usual, title)
        cells, worst = dict.fromkeys(vars(usual)), 0.0
        for direction in directions.split():
            slower, larger = _measure(
                run, replace(usual, **{direction: 10 * getattr(usual, direction)}), title
            )
            cells[direction] = [slower / seconds, larger / megabytes]
            worst = max(worst, *cells[direction])
        rows.append([title, seconds, *cells.values(), at_most(worst, _ABOUT_TEN)])
    columns = [f"{10 * value:,} {name}" for name, value in vars(usual).items()]
    yield Table("growth", ["Job", "Usual size, s", *columns, "Target"], rows)
