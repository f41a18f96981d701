from pathlib import Path
from tempfile import mkdtemp

import pytest

from periop.ehr.job import extract

PATIENTS = "patient_id,born,sex\n1,1960-06-15,male\n"
STAYS = "patient_id,stay_id,admitted,discharged\n1,a,2024-03-01 06:00,2024-03-20 12:00\n"
OPERATIONS = "patient_id,stay_id,started,system,code\n1,a,2024-03-01 09:00,icd9,45.73\n"


@pytest.fixture
def source(tmp_path):
    """Writes a source. Unless told otherwise it has one man, operated on at 09:00 on 1 March 2024."""

    def write(**tables):
        folder = Path(mkdtemp(dir=tmp_path))
        for name, text in ({"patients": PATIENTS, "stays": STAYS, "operations": OPERATIONS} | tables).items():
            (folder / f"{name}.csv").write_text(text, encoding="utf-8")
        return folder

    return write


@pytest.fixture
def row(source):
    """The last row of the cohort from some tables."""
    return lambda options=None, **tables: extract(source(**tables), **options or {}).cohort.row(
        -1, named=True
    )


@pytest.fixture
def left_out():
    return lambda result, table: {
        each.reason: each.n for found in result.tables if found.table == table for each in found.left_out
    }
