"""The demo's local models: SORT recalibrated and extended, and a new model by each method."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from periop.demo.step import OPERATIONS, Step
from periop.development.job import develop
from periop.development.recalibration import recalibrate

_SORT_INPUTS = ("age", "asa", "urgency", "severity", "cancer")
_FINDINGS = ("pulse", "systolic", "haemoglobin", "urea", "specialty")
_CHARTS = {"logistic": "odds-ratios", "tree": "tree", "gam": "terms"}


def steps(folder: Path) -> Iterator[Step]:
    table = folder / OPERATIONS
    for title, question, name, flags, options in (
        ("Recalibrate", "What does SORT need to fit this hospital?", "recalibrated", "", dict[str, Any]()),
        (
            "Extend",
            "Does the team’s judgement add to SORT?",
            "extended",
            " --add judgement",
            {"add": "judgement"},
        ),
    ):
        command = f"periop recalibrate {OPERATIONS} --outcome died --model sort{flags} --name {name} --out {name}.json"
        result = recalibrate(table, "died", "sort", name=name, out=folder / f"{name}.json", **options)
        yield Step(title, question, command, result, f"{name}.html", "new-against-old" if options else "")

    for method, title, question, predictors, flags, options in (
        (
            "logistic",
            "Develop a score",
            "What would a model like SORT look like if it were built here?",
            _SORT_INPUTS,
            " --cut age=65,80 --complete-cases",
            {"cuts": {"age": [65, 80]}, "complete_cases": True},
        ),
        (
            "tree",
            "Develop a tree",
            "Which few questions sort patients into risk groups?",
            _SORT_INPUTS,
            " --tune-by date --depth 3 --repeats 1",
            {"tune_by": "date", "depth": 3, "repeats": 1},
        ),
        (
            "gam",
            "Develop a GAM",
            "How does risk change along each measurement?",
            (*_SORT_INPUTS, *_FINDINGS),
            " --repeats 1",
            {"repeats": 1},
        ),
    ):
        named = "".join(f" --predictor {name}" for name in predictors)
        command = (
            f"periop develop {OPERATIONS} --outcome died --method {method}{named}{flags} --out {method}.json"
        )
        developed = develop(
            table, "died", predictors, method=method, out=folder / f"{method}.json", **options
        )
        yield Step(title, question, command, developed, f"{method}.html", _CHARTS[method])
