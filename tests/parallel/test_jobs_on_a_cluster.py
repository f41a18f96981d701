"""Each kind of work gives the same bytes on a cluster as here, also when a worker is killed part-way."""

import os
from pathlib import Path

import pytest

import periop
from periop.cli.app import run
from periop.development.methods.panel.method import PanelFit
from periop.ehr import cohort
from periop.scoring import partitions
from periop.scoring.score import Scoring
from periop.stats.fitting import forest
from periop.stats.fitting.optimism import Optimism
from periop.synthetic.hospital import synthetic_hospital

# Each job's command, and steps that are never taken on this machine if the work goes to the cluster.
JOBS = {
    "bootstrap": (
        "recalibrate operations.parquet --outcome died --model sort --add urea --resamples 260 --json",
        [(Optimism, "measure")],
    ),
    "cross-validation": (
        "ehr train operations.parquet --complication long_stay --mortality died=30 --folds 2 --repeats 1 "
        "--predictor age --predictor asa --predictor urea --json",
        [(PanelFit, "risks"), (forest._TreeBuilder, "grow")],
    ),
    "scoring": ("score parts --model sort --model p-possum", [(Scoring, "unchecked_batches")]),
    "extraction": ("ehr extract records --json", [(cohort, "index_operations")]),
}
OUT = {"scoring": "scored", "extraction": "cohort.parquet"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    operations = periop.synthetic_cohort(3000)
    operations = operations.with_columns(long_stay=operations["length_of_stay"] > 5)
    operations.write_parquet(folder / "operations.parquet")
    operations.write_parquet(folder / "parts", partition_by=["hospital"])
    synthetic_hospital(150).write(folder / "records")
    return folder


@pytest.mark.parametrize("job", JOBS)
def test_a_cluster_gives_the_same_even_if_a_worker_is_killed(
    job, inputs, watch, tmp_path, monkeypatch, capsys
):
    arguments, steps = JOBS[job]
    monkeypatch.chdir(inputs)

    def outputs(name, *options):
        (folder := tmp_path / name).mkdir()
        assert run([*arguments.split(), "--out", str(folder / OUT.get(job, "model.json")), *options]) == 0
        files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        assert [path.name for path in folder.iterdir()] == [OUT.get(job, "model.json")]
        printed = capsys.readouterr()
        return files, printed.out, printed.err.replace(str(folder), "")

    here = outputs("here")
    assert not watch.finished_by
    for owner, step in steps:
        monkeypatch.setattr(owner, step, None)

    assert outputs("there", "--cluster", watch.address) == here
    tasks = len(watch.finished_by)
    assert tasks >= 2
    assert os.getpid() not in watch.finished_by

    watch.arm()
    assert outputs("killed", "--cluster", watch.address) == here
    assert watch.has_killed
    assert len(watch.finished_by) > tasks


def test_a_client_serves_for_an_address_and_is_left_open(client, inputs, watch):
    options = {"method": "tree", "folds": 3, "repeats": 1, "patient": "patient_id"}
    here, there = (
        periop.develop(inputs / "operations.parquet", "died", ["age", "asa"], cluster=each, **options)
        for each in (None, client)
    )
    assert there.to_json() == here.to_json()
    assert len(watch.finished_by) >= 3
    assert client.status == "running"


def test_a_fault_in_one_file_is_the_same_error(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    operations = periop.synthetic_cohort(200)
    Path("parts").mkdir()
    operations.write_parquet("parts/a.parquet")
    operations.with_columns(operations["haemoglobin"] * 10).write_parquet("parts/b.parquet")
    said = []
    for options in ([], ["--cluster", client.scheduler.address]):
        assert run(["score", "parts", "--model", "p-possum", "--out", "scored", *options]) == 2
        said.append(capsys.readouterr().err)
    assert said[0] == said[1]
    assert said[0].startswith(f'Error: {Path("parts/b.parquet")}, column "haemoglobin"')
    assert [path.name for path in tmp_path.iterdir()] == ["parts"]


@pytest.mark.parametrize("message", ["cannot see", "has a different file"])
def test_workers_must_see_the_same_files(client, tmp_path, monkeypatch, message):
    periop.synthetic_cohort(50).write_parquet(tmp_path / "parts", partition_by="sex")
    stamp = partitions.file_stamp

    def gone_once_seen_from_here(path):
        seen = stamp(path)
        if "female" not in path.parent.name:
            path.unlink()
            if "different" in message:
                path.touch()
        return seen

    monkeypatch.setattr(partitions, "file_stamp", gone_once_seen_from_here)
    with pytest.raises(periop.PeriopError, match=f"{message}.*sex=male.*same path"):
        partitions.score_folder(tmp_path / "parts", "sort", tmp_path / "scored", cluster=client)
    assert [path.name for path in tmp_path.iterdir()] == ["parts"]
