"""Whoever reads a source's tables, and in however many parts, the extraction is the same."""

import os
import shutil
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

import periop
from periop.ehr import cohort
from periop.ehr.sources import dividing, folder
from periop.errors import PeriopError
from periop.parallel.tasks import keeping_on
from periop.synthetic.hospital import synthetic_hospital
from periop.tables.formats import delimited, frames, grid

BATCH_ROWS = 100


@pytest.fixture(scope="module")
def threads(start_cluster):
    """Workers in this process, so that they too have small batches."""
    with (
        start_cluster(2, processes=False, protocol="tcp") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def read_here(monkeypatch):
    """Small files are divided. Gives the names of those that the client reads."""
    for module in (dividing, grid, delimited, frames):
        monkeypatch.setattr(module, "BATCH_ROWS", BATCH_ROWS)
    monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 20_000)
    monkeypatch.setattr(dividing, "WHOLE_FILE_BYTES", 0)
    spans, read, names = dividing._spans, folder.Folder.read, []
    monkeypatch.setattr(dividing, "_spans", lambda path, _: spans(path, 3))

    def noted(self, source, *columns):
        names.extend([source.stem] if self.cluster else [])
        return read(self, source, *columns)

    monkeypatch.setattr(folder.Folder, "read", noted)
    return names


@pytest.fixture(scope="module")
def hospital():
    return synthetic_hospital(40)


def extracted_alike(source, cluster, **options):
    found = []
    for each in (None, cluster):
        with warnings.catch_warnings(record=True, action="always", category=periop.PeriopWarning) as told:
            result = periop.extract(source, cluster=each, **options)
        found.append((result.to_json(), [str(warning.message) for warning in told], result.cohort))
    here, there = found
    assert here[:2] == there[:2]
    assert_frame_equal(here[2], there[2], check_exact=True)
    return result, there[1]


@contextmanager
def edited(path):
    lines = path.read_text().splitlines()
    yield lines
    path.write_text("\n".join(lines) + "\n")


def test_faults_are_counted_as_one_reader_counts_them(hospital, threads, read_here, tmp_path):
    with edited(hospital.write(tmp_path) / "labs.csv") as lines:
        patient, test, _, unit, *times = lines[1].split(",")
        lines[250:250] = [",".join([patient, test, "haemolysed", unit, *times]), lines[2]]
        lines += [",".join([each, test, "1", "furlongs", *times]) for each in (patient, "nobody", "")]
        lines += [",".join([patient, test, "clotted", unit, *times]), "(600 rows affected)"]
    result, told = extracted_alike(tmp_path, threads)
    (labs,) = (each for each in result.tables if each.table == "labs")
    assert labs.read == hospital.tables["labs"].height + 6
    left_out = {each.reason: (each.n, each.first_row) for each in labs.left_out}
    assert left_out["no number"] == (2, 251)
    assert left_out["repeats another row"] == (1, None)
    assert len(told) == 1
    assert read_here == ["patients", "stays"]


def test_omop_is_read_in_parts(hospital, threads, read_here, tmp_path):
    extracted_alike(hospital.write(tmp_path, "omop", suffix=".parquet"), threads)
    assert "measurement" not in read_here


def test_mimic_is_read_by_the_workers(client, public_data):
    extracted_alike(public_data / "mimic-iv-demo", client)


def test_one_patient_is_enough(threads, tmp_path):
    for path in synthetic_hospital(20).write(tmp_path).glob("*.csv"):
        if "patient_id" in (rows := pl.read_csv(path, infer_schema=False)):
            rows.filter(patient_id="1").write_csv(path)
    assert extracted_alike(tmp_path, threads)[0].n == 1


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (["9.43477E+12,2160-0,1,mg/dL,2001-01-01 10:00:00,"], "columns.scientific_notation"),
        (["#REF!,2160-0,1,mg/dL,2001-01-01 10:00:00,"], "records.lost_keys"),
        (["1,2160-0,1,mg/dL,2001-01-01T10:00:00-05:00,"], "records.mixed_zones"),
    ],
)
def test_a_refusal_is_the_same(hospital, threads, read_here, tmp_path, ending, code):
    with edited(hospital.write(tmp_path) / "labs.csv") as lines:
        lines[5:5] = ["1,2160-0,1,mg/dL,2001-01-01T10:00:00+01:00,"]
        lines += ending
    errors = []
    for each in (None, threads):
        with pytest.raises(PeriopError) as raised:
            periop.extract(tmp_path, cluster=each)
        errors.append((raised.value.code, str(raised.value)))
    assert errors[0] == errors[1]
    assert errors[0][0] == code


def test_a_file_that_the_workers_lack_or_see_otherwise_is_read_here(
    hospital, threads, read_here, tmp_path, monkeypatch
):
    ours = hospital.write(tmp_path / "ours")
    theirs = shutil.copytree(ours, tmp_path / "theirs")
    (theirs / "icu.csv").unlink()
    os.utime(theirs / "labs.csv", (0, 0))

    def elsewhere(cluster, work, tasks):
        blank, *rest = work.args
        moved = [each._replace(file=each.file._replace(path=theirs / each.file.path.name)) for each in tasks]
        return keeping_on(cluster, partial(work.func, replace(blank, root=theirs), *rest), moved)

    monkeypatch.setattr(dividing, "keeping_on", elsewhere)
    extracted_alike(ours, threads)
    assert read_here == ["patients", "stays", "labs", "icu"]


@pytest.mark.parametrize("is_changed", [False, True])
def test_what_dead_workers_kept_is_read_again(hospital, client, tmp_path, monkeypatch, is_changed):
    source, in_parallel = hospital.write(tmp_path), cohort.in_parallel

    def after_deaths(work, shares, workers):
        if workers != 1:
            if is_changed:
                os.utime(source / "labs.csv", (0, 0))
            client.restart_workers(list(client.nthreads()))
        return in_parallel(work, shares, workers)

    monkeypatch.setattr(cohort, "in_parallel", after_deaths)
    if not is_changed:
        extracted_alike(source, client)
        return
    with pytest.raises(PeriopError) as raised:
        periop.extract(source, cluster=client)
    assert raised.value.code == "cluster.not_repeated"
