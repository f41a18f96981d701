import json
import shlex

import pytest

import periop
from periop.cli.app import run
from periop.synthetic.cohort import synthetic_cohort


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validate")
    synthetic_cohort(5000).write_csv(folder / "operations.csv")
    return folder


@pytest.fixture
def command(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def validate(arguments):
        status = run(["validate", "operations.csv", "--outcome", "died", *shlex.split(arguments)])
        return status, *capsys.readouterr()

    return validate


def test_predictors_keep_the_order_in_which_they_were_typed(command):
    status, out, _ = command("--marker asa --model srs --risk=true_risk --model sort --marker age --json")
    result = json.loads(out)
    assert (status, list(result["predictors"])) == (0, ["asa", "srs", "true_risk", "sort", "age"])
    assert [(each["a"], each["b"]) for each in result["comparisons"][:2]] == [
        ("asa", "srs"),
        ("asa", "true_risk"),
    ]


def test_options_reach_the_analysis(command):
    options = (
        "--threshold 0.025 --cut-off accuracy --specificity 0.9 --groups 5 --smoother lowess --level 0.99"
    )
    result = json.loads(
        command(f"--model sort {options} --seed 3 --min-cell 5 --by sex --where 'age>=40' --json")[1]
    )
    assert result["settings"] == {
        "axes": "auto",
        "level": 0.99,
        "thresholds": [0.025],
        "cut_off_rules": ["accuracy", 0.9],
        "groups": 5,
        "smoother": "lowess",
        "min_cell": 5,
        "assume_normal": False,
        "seed": 3,
    }
    assert (list(result["subgroups"]), result["exclusions"][0]["filtered"]) == (["sex"], True)
    assert 0.025 in [each["threshold"] for each in result["predictors"]["sort"]["net_benefit"]]


def test_summary_report_and_saved_parts(command, tmp_path):
    status, out, err = command(f"--model sort --report '{tmp_path / 'r.html'}' --save '{tmp_path / 'parts'}'")
    assert status == 0
    assert all(
        text in out for text in ("Synthetic data", "SORT ranks patients", "Calibration slope", "Missing: ASA")
    )
    assert "too few to tell" in err
    assert "<h1>Validation of SORT</h1>" in (tmp_path / "r.html").read_text(encoding="utf-8")
    saved = {path.name for path in (tmp_path / "parts").iterdir()}
    assert {"roc.svg", "calibration.png", "decision-curve.svg", "performance.csv", "cohort.csv"} <= saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name something to validate"),
        ("--model sort --threshold 10", "write 0.1"),
        ("--model sort --by hosptal", 'Did you mean "hospital"'),
        ("--model sort --report operations.csv", "is an input"),
        ("--model sort --save operations.csv", "Cannot use the folder"),
        ("--model sort --where sex=male --where sex=female", "No row"),
    ],
)
def test_mistakes_exit_with_2_and_a_message(command, arguments, message):
    status, out, err = command(arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_the_command_gives_its_functions_result(command):
    status, out, _ = command(
        "--model sort --judgement judgement --marker asa --by urgency --cut-off accuracy --specificity 0.9 --json"
    )
    result = periop.validate(
        "operations.csv",
        "died",
        model="sort",
        judgement="judgement",
        marker="asa",
        by="urgency",
        cut_off="accuracy",
        specificity=0.9,
    )
    assert (status, json.loads(out)) == (0, result.to_dict())
