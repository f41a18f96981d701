"""The demo's mortality review, funnel plot and plan of critical-care beds."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from periop.demo.step import OPERATIONS, Step
from periop.monitoring.funnel import funnel
from periop.monitoring.job import monitor
from periop.monitoring.plan import plan
from periop.tables.writing import write_table

AUDIT, UNITS = "audit.csv", "units.csv"
_DATA_END = date(2024, 12, 31)
_WORSE_FROM, _WORSE_UNIT, _WORSE_ODDS = date(2024, 1, 1), "Hospital C", 3


def steps(folder: Path) -> Iterator[Step]:
    write_table(_audit(pl.read_csv(folder / OPERATIONS, infer_schema=False)), folder / AUDIT)
    review = monitor(
        folder / AUDIT,
        date="date",
        risk="risk",
        unit="hospital",
        patient="patient_id",
        death_date="date_of_death",
        follow_up_end=_DATA_END,
    )
    yield Step(
        "Monitor",
        f"In this made-up audit, the odds of death at {_WORSE_UNIT} treble in {_WORSE_FROM.year}. "
        "Does it stand out from the false alarms elsewhere?",
        f"periop monitor {AUDIT} --risk risk --date date --unit hospital --patient patient_id "
        f"--death-date date_of_death --follow-up-end {_DATA_END}",
        review,
        "monitor.html",
    )
    counts = pl.DataFrame(
        [(unit.unit, unit.n, unit.observed, round(unit.expected, 2), "yes") for unit in review.units],
        schema=["hospital", "operations", "deaths", "expected", "synthetic"],
        orient="row",
    )
    write_table(counts, folder / UNITS)
    yield Step(
        "Funnel plot",
        "From counts alone, is any hospital outside the range that chance would give it?",
        f"periop funnel {UNITS} --unit hospital --cases operations --deaths deaths --expected expected",
        funnel(folder / UNITS, unit="hospital", cases="operations", deaths="deaths", expected="expected"),
        "funnel.html",
    )
    yield Step(
        "Plan",
        "How many critical-care beds would it take to admit every high-risk patient for two days?",
        f"periop plan {OPERATIONS} --model sort --date date --stay 2",
        plan(folder / OPERATIONS, model="sort", date="date", stay=2),
        "plan.html",
    )


def _audit(operations: pl.DataFrame) -> pl.DataFrame:
    """The cohort with its true risks, some reoperations, and extra deaths in one hospital's last year."""
    random = np.random.default_rng(0)
    risk, day, death = pl.col("risk"), pl.col("date"), pl.col("date_of_death")

    def draw() -> pl.Series:
        return pl.Series(random.random(operations.height))

    # The chance of death that a survivor must be given for the odds to rise by so much.
    extra = (_WORSE_ODDS - 1) * risk / (1 + (_WORSE_ODDS - 1) * risk)
    worse = (pl.col("hospital") == _WORSE_UNIT) & (day >= _WORSE_FROM) & (extra > draw())
    first = operations.select(
        "patient_id",
        day.str.to_date(),
        "hospital",
        pl.col("true_risk").cast(pl.Float64).round(5).alias("risk"),
        death.str.to_date(),
        "synthetic",
    ).with_columns(death.fill_null(pl.when(worse).then(day + timedelta(days=9))))
    again = first.filter(risk / 4 > draw()).with_columns(day + timedelta(days=3))
    return (
        pl.concat([first, again.filter(day <= death.fill_null(_DATA_END), day <= _DATA_END)])
        .with_columns(pl.when(death <= _DATA_END).then(death))
        .sort("date", maintain_order=True)
    )
