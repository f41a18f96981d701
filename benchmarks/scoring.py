"""Scoring against its limits: a Polars streaming copy, and the time that importing Polars takes."""

import sys

import polars as pl

import periop
from benchmarks import inputs
from benchmarks.page import Table, at_most
from benchmarks.timing import PERIOP, best_time, check_agreement, in_turns

_COLUMNS = ["patient_id", *inputs.SORT_INPUTS, "died"]
_LARGEST = 10_000_000
_PATIENT = {
    "age": 70,
    "asa": 3,
    "urgency": "urgent",
    "severity": "xmajor",
    "specialty": "GI",
    "cancer": "yes",
}

# The copy writes as many columns of as many digits as scoring does, but has nothing to understand or check.
_COPY = """
import sys, polars as pl
risk = pl.col("age") / 1013
pl.scan_csv(sys.argv[1], schema_overrides={"patient_id": pl.String}).with_columns(
    sort_risk=risk, sort_risk_min=risk, sort_risk_max=risk, sort_note=pl.lit(None, pl.String)
).sink_csv(sys.argv[2])
"""


def _against_a_copy(run):
    copied, scored = run.folder / "copied.csv", run.folder / "scored.csv"
    for size in (25_000, 1_000_000, _LARGEST):
        source = inputs.operations(run.folder, size, run.seed, _COLUMNS)
        copy, ours = in_turns(
            [sys.executable, "-c", _COPY, source, copied],
            [PERIOP, "score", source, "--model", "sort", "--out", scored],
            repeats=3,
        )
        last = pl.scan_csv(scored).slice(size - 1000).collect()
        check_agreement("rows", len(last), 1000)
        check_agreement(
            "risks", last["sort_risk_max"], periop.score(last[_COLUMNS], "sort")["sort_risk_max"], 0
        )
        ratio = ours.seconds / copy.seconds
        targets = f"{at_most(ratio, 2)}; MB {at_most(ours.megabytes, 1000)}" if size == _LARGEST else None
        yield [
            f"Scoring {size:,} rows",
            ours.seconds,
            "a copy",
            copy.seconds,
            f"{ratio:.2f}",
            ours.megabytes,
            targets,
        ]


def _one_patient():
    answers = [f"{name}={value}" for name, value in _PATIENT.items()]
    ours, limit = in_turns(
        [PERIOP, "risk", "sort", *answers], [sys.executable, "-c", "import polars"], repeats=10
    )
    ratio = ours.seconds / limit.seconds
    return [
        "`periop risk`",
        ours.seconds,
        "importing Polars",
        limit.seconds,
        f"{ratio:.2f}",
        ours.megabytes,
        at_most(ratio, 3),
    ]


def _in_memory(run):
    cohort = periop.synthetic_cohort(1_000_000, seed=run.seed)
    for model in ("sort", "p-possum"):
        patients = cohort.select(*periop.load_model(model).questions).head(1000).to_dicts()
        each, _ = best_time(lambda: [periop.risk(model, patient) for patient in patients], 1)  # noqa: B023
        whole, _ = best_time(lambda: periop.score(cohort, model), 3)  # noqa: B023
        yield [f"`{model}`", 1000 * each / len(patients), whole]


def tables(run):
    columns = ["Work", "periop, s", "Limit", "Limit, s", "Ratio", "Peak MB", "Target"]
    yield Table("scoring", columns, [*_against_a_copy(run), _one_patient()])
    columns = ["In Python", "One patient with drivers, ms", "A frame of a million, s"]
    yield Table("scoring in memory", columns, list(_in_memory(run)))
