import json
import shlex

import polars as pl
import pytest

import periop
from periop.cli.app import run
from periop.synthetic.cohort import synthetic_cohort

OPERATIONS = "operations.csv"
HOSTILE = "<script>$\\frac$ [bold]"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    cohort = synthetic_cohort(3000).with_columns(
        pl.col("urgency").replace({"urgent": HOSTILE}).alias(f"{HOSTILE} x")
    )
    cohort.write_csv(tmp_path / OPERATIONS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def develop(*arguments):
    return run(["develop", OPERATIONS, "--outcome", "died", "--predictor", "age", *arguments])


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
@pytest.mark.parametrize(
    ("job", "arguments", "options"),
    [
        ("recalibrate", "--model sort", {"model": "sort"}),
        ("recalibrate", "--model sort --add judgement --seed 0", {"model": "sort", "add": "judgement"}),
        ("develop", "--cut age=65,80 --complete-cases", {"cuts": {"age": [65, 80]}, "complete_cases": True}),
        (
            "develop",
            "--interaction age:cancer --reference cancer=yes --resamples 20 --level 0.9 --horizon 30",
            {
                "interactions": [("age", "cancer")],
                "reference": {"cancer": "yes"},
                "resamples": 20,
                "level": 0.9,
                "horizon": 30,
            },
        ),
        (
            "develop",
            "--method tree --tune-by date --depth 3",
            {"method": "tree", "tune_by": "date", "depth": 3},
        ),
        ("develop", "--method gam --no-shrink --repeats 1", {"method": "gam", "shrink": False, "repeats": 1}),
    ],
)
def test_a_command_gives_its_functions_result(folder, capsys, job, arguments, options):
    if job == "develop":
        arguments, options = (
            f"{arguments} --predictor age --predictor cancer",
            {**options, "predictors": ["age", "cancer"]},
        )
    assert run([job, OPERATIONS, "--outcome", "died", *shlex.split(arguments), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads(getattr(periop, job)(OPERATIONS, "died", **options).to_json())
    assert printed["synthetic"]
    assert printed["corrected"]["auroc"]["low"] < printed["corrected"]["auroc"]["estimate"]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["--cut", "age=65,80", "--eliminate", "0.5", "--resamples", "20"], "age: 80+"),
        (["--method", "tree", "--groups", "4", "--test-share", "0.4"], "very high:"),
        (["--method", "gam", "--date", "date"], "On later patients"),
    ],
)
def test_a_developed_model_is_reported_and_then_scores(folder, capsys, arguments, shown):
    assert (
        develop("--predictor", f"{HOSTILE} x", *arguments, "--out", "mine.json", "--report", "report.html")
        == 0
    )
    printed, page = capsys.readouterr(), (folder / "report.html").read_text()
    assert shown in printed.out
    assert shown in page
    assert HOSTILE in printed.out
    assert "<script>" not in page
    assert page.count("<img") >= 2
    assert len(set(printed.err.splitlines())) == len(printed.err.splitlines())
    assert run(["score", OPERATIONS, "--model", "mine.json", "--out", "scored.csv"]) == 0
    assert pl.read_csv("scored.csv")["mine_risk"].null_count() == 0


@pytest.mark.parametrize(
    "arguments", [["--add", "judgement", "--add", "pulse"], ["--method", "slope", "--validation", "none"]]
)
def test_a_recalibration_shows_before_and_after(folder, capsys, arguments):
    command = ["recalibrate", OPERATIONS, "--outcome", "died", "--model", "sort", "--report", "report.html"]
    assert run([*command, *arguments]) == 0
    printed = capsys.readouterr()
    assert "Before" in printed.out
    assert "was not saved" in printed.err
    assert "The new risk against the risk by SORT" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", OPERATIONS], "must end in .json"),
        (["--out", "a.html", "--report", "a.html"], "same file"),
        (["--out", "absent/model.json"], "no folder"),
        (["--cut", "age=old"], "Write it like --cut age=65,80"),
        (["--interaction", "age"], "joined by a colon"),
        (["--code", "age=nowhere.csv"], "none of these"),
    ],
)
def test_mistakes_leave_no_file_behind(folder, capsys, arguments, message):
    before = (folder / OPERATIONS).read_bytes()
    assert develop(*arguments) == 2
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in folder.iterdir()] == [before]
