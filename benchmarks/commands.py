"""Whole commands beside what an analyst would write in R, and how long each command takes to start."""

import json
import sys
from functools import partial
from operator import itemgetter

from benchmarks import inputs, monitoring, validation
from benchmarks.page import RACE, Table, race
from benchmarks.timing import PERIOP, best_time, check_agreement, in_turns, r_command
from periop import monitor

ROWS = 1_000_000


def _validate(run):
    path = run.folder / "risks.csv"
    validation.cohort(ROWS, run.random(), tied=False)["y", "a", "b"].write_csv(path)
    command = [PERIOP, "validate", path, "--outcome", "y", "--risk", "a", "--risk", "b", "--json"]
    theirs, *ours = in_turns(r_command("validate_command.R", path), command, command, repeats=3)
    found, wanted = json.loads(ours[0].output), json.loads(theirs.output)
    for name, each in found["predictors"].items():
        area = [each["auroc"][end] for end in ("estimate", "low", "high")]
        others = [each[measure]["estimate"] for measure in ("brier", "calibration_slope")]
        check_agreement(f"risk {name}", area + others, wanted[name], 1e-6)
    check_agreement("DeLong's test", found["comparisons"][0]["auroc_difference"]["z"], wanted["z"], 1e-6)
    work = f"`validate --json`, {ROWS:,} rows with two risks"
    yield race(work, "fread, val.prob and pROC", theirs.seconds, min(ours).seconds, 10)


def _monitor(run):
    """R works out the charts and the 95% ranges. periop also finds run lengths, periods, trend and case mix."""
    path = run.folder / "monitored.csv"
    monitoring.operations(ROWS, run.random()).write_csv(path)
    options = {"date": "date", "outcome": "died", "risk": "risk", "unit": "unit", "limit": 4.5}
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    commands, calls = [], []
    for _ in range(4):  # in turns, so that other work slows them alike
        commands.append(
            in_turns(r_command("monitoring.R", path), [PERIOP, "monitor", path, *words], repeats=1)
        )
        calls.append(best_time(partial(monitor, path, **options), 2))
    theirs, command = map(min, zip(*commands, strict=True))
    ours, result = min(calls, key=itemgetter(0))
    answers = [
        [unit.vlad[-1], unit.cusum.values.max(), unit.cusum_lower.values.max(), *vars(unit.range_95).values()]
        for unit in result.units
    ]
    wanted = json.loads(theirs.output)
    check_agreement("each unit's charts and range", answers, wanted["answers"], 1e-6)
    work = f"`monitor`, {ROWS:,} operations in {monitoring.UNITS} units"
    yield race(f"{work}, from file to result", "R with data.table", wanted["seconds"], ours, 4)
    yield race(
        "The same, with start-up and a printed summary", "R with data.table", theirs.seconds, command.seconds
    )


def _starting(run):
    table, sort = inputs.operations(run.folder, 2000, run.seed), ["--model", "sort"]
    judged = [table, *sort, "--outcome", "died", "--json"]
    commands = {
        "Importing NumPy and Polars": [sys.executable, "-c", "import numpy, polars"],
        "`periop --help`": [PERIOP, "--help"],
        "`score`": [PERIOP, "score", table, *sort, "--out", run.folder / "scored.csv"],
        "`validate`": [PERIOP, "validate", *judged],
        "`monitor`": [PERIOP, "monitor", *judged, "--date", "date"],
        "`funnel`": [PERIOP, "funnel", *judged, "--unit", "hospital"],
        "`recalibrate`": [PERIOP, "recalibrate", *judged],
    }
    return [
        [name, each.seconds]
        for name, each in zip(commands, in_turns(*commands.values(), repeats=2), strict=True)
    ]


def tables(run):
    yield Table("commands", RACE, [*_validate(run), *_monitor(run)])
    yield Table("starting", ["With 2,000 operations", "Seconds"], _starting(run))
