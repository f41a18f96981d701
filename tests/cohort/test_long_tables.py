"""A long table is packed and scored batch by batch, and a folder of Parquet is one table. No answer may differ."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from checks import refused

import periop
from periop.development.methods.update import rounding
from periop.tables.formats import grid

pytestmark = pytest.mark.filterwarnings("ignore::periop.PeriopWarning")
ROWS = 1500
JOBS = {
    "validate": lambda table: periop.validate(
        table, "died", model=["sort", "sort-judgement"], risk="risk", by="hospital", patient="patient_id"
    ),
    "monitor": lambda table: periop.monitor(
        table, "died", risk="risk", date="date", unit="hospital", patient="patient_id", limit=3
    ),
    "funnel": lambda table: periop.funnel(table, unit="hospital", outcome="died", model="sort"),
    "recalibrate": lambda table: periop.recalibrate(
        table, "died", model="sort", name="local", validation="none"
    ),
}


@pytest.fixture(scope="module")
def operations():
    """The ranges, gaps and spellings differ from one stretch to the next."""
    random, row = np.random.default_rng(0), pl.int_range(pl.len())
    return periop.synthetic_cohort(ROWS, seed=3).with_columns(
        hospital=pl.Series(random.choice(["North", "north ", "South"], ROWS)),
        risk=pl.when(row % 97 == 5)
        .then(pl.lit("NA"))
        .otherwise(pl.Series(random.random(ROWS) / 9).cast(str)),
        asa=pl.when(row == 1300).then(pl.lit("II-III")).when(row == 700).then(None).otherwise("asa"),
        age=pl.when(row == 900).then(pl.lit(">89")).otherwise(pl.col("age").cast(str)),
    )


def figures(result):
    return {
        name: value for name, value in result.to_dict().items() if name not in ("reading", "table", "model")
    }


@pytest.mark.parametrize("job", JOBS)
def test_batches_give_the_answer_of_the_whole(job, operations, monkeypatch):
    whole = figures(JOBS[job](operations))
    monkeypatch.setattr(grid, "BATCH_ROWS", 400)
    assert figures(JOBS[job](operations)) == whole


@pytest.mark.parametrize(
    ("last", "code"),
    [("12", "risk.out_of_range"), ("high", "columns.unusable_value"), ('"', "columns.ditto_mark")],
)
def test_the_last_batch_is_checked_like_the_first(last, code, operations, monkeypatch):
    monkeypatch.setattr(grid, "BATCH_ROWS", 400)
    with refused(code):
        periop.validate(
            operations.with_columns(operations["risk"].clone().scatter(ROWS - 1, last)), "died", risk="risk"
        )


def test_a_column_outgrows_its_codes():
    notes = pl.Series(["same"] * grid.BATCH_ROWS + [f"note {n}" for n in range(70_000)])
    frame = pl.DataFrame({"note": notes, "died": np.arange(len(notes)) % 2, "risk": 0.5})
    assert periop.validate(frame, "died", risk="risk", where="note=note 69999", duplicates="keep").n == 1


def test_a_folder_is_one_table(operations, tmp_path):
    operations = operations.with_columns(pl.col("hospital").str.strip_chars().str.to_titlecase()).sort(
        "hospital"
    )
    for (name,), rows in operations.partition_by("hospital", as_dict=True, include_key=False).items():
        (tmp_path / f"hospital={name}").mkdir()
        retyped = rows.with_columns(pl.col("died").cast(str)) if name == "South" else rows
        retyped[retyped.columns[::-1]].write_parquet(tmp_path / f"hospital={name}" / "0.parquet")
    assert figures(JOBS["funnel"](tmp_path)) == figures(JOBS["funnel"](operations))

    operations.drop("died").head(5).write_parquet(tmp_path / "late.parquet")
    with refused("partitions.columns_differ"):
        JOBS["funnel"](tmp_path)


def test_rounding_very_many_risks_leaves_the_optimism_as_it_is(monkeypatch):
    random = np.random.default_rng(1)
    risk = random.beta(2, 12, 3000)
    table = pl.DataFrame({"risk": risk, "died": random.random(3000) < 1.5 * risk})
    update = partial(periop.recalibrate, table, "died", risk="risk", method="slope", resamples=400)
    exact = update().corrected
    monkeypatch.setattr(rounding, "_FROM_PATTERNS", 100)
    rounded = update().corrected
    assert rounded.brier.estimate != exact.brier.estimate
    assert rounded.brier.estimate == pytest.approx(exact.brier.estimate, abs=1e-3)
    assert rounded.calibration_slope.estimate == pytest.approx(exact.calibration_slope.estimate, abs=0.02)
