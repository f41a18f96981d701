"""The demo's MySurgeryRisk: a hospital's raw records, the cohort extracted from them, and a panel trained on it."""

from collections.abc import Iterator
from pathlib import Path

from periop.demo.step import Step
from periop.ehr.job import extract
from periop.ehr.panel.job import train
from periop.synthetic.hospital import synthetic_hospital

_PATIENTS = 5_000
_RECORDS, _COHORT, _PANEL = "records", "cohort.parquet", "panel.json"


def steps(folder: Path) -> Iterator[Step]:
    synthetic_hospital(_PATIENTS).write(folder / _RECORDS)
    yield Step(
        "Extract a cohort",
        "What did the hospital’s records say before each operation, and what happened after?",
        f"periop ehr extract {_RECORDS} --out {_COHORT}",
        extract(folder / _RECORDS, out=folder / _COHORT),
        "extract.html",
    )
    yield Step(
        "Train a panel",
        "What is each patient’s risk of eight complications, and of death up to two years?",
        f"periop ehr train {_COHORT} --folds 3 --repeats 1 --out {_PANEL}",
        train(folder / _COHORT, folds=3, repeats=1, out=folder / _PANEL),
        "panel.html",
        chart="risk-panel",
    )
