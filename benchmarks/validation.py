"""The validation statistics beside their fastest peers, and the whole job from the command line.

    PERIOP_PEERS=peers/bin/python python benchmarks/validation.py [peers] [job]

The peers are pROC and rms in R, and confidenceinterval, MLstatkit and dcurves in Python.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import PERIOP, best_time, check_agreement, print_table, run_peer, time_command

from periop import stats
from periop.link import expit

PEERS = Path(__file__).parent / "peers"
ROWS, BOOTSTRAP_ROWS = 1_000_000, 22_631


def cohort(rows, *, tied):
    """An outcome of 1.4% and four risks, which take about 150 values each if tied."""
    random = np.random.default_rng(1)
    truth = random.normal(-5.565, 1.7, rows)
    columns = {"y": (random.random(rows) < expit(truth)).astype(np.int64)}
    for name, noise in zip("abcd", (0.4, 0.6, 0.8, 1.0), strict=True):
        log_odds = truth + random.normal(0, noise, rows)
        columns[name] = expit(log_odds.round(1) if tied else log_odds).round(14)
    return pl.DataFrame(columns | {"hospital": random.integers(12, size=rows)})


def works(table):
    """For each piece of work: its title, the target, the tolerance, and our way of doing it."""
    y, a, b = (table[name].to_numpy() for name in "yab")
    thresholds = np.arange(1, 100) / 100

    def auroc():
        found = stats.auroc(y, a)
        return [found.estimate, found.low, found.high]

    def bootstrap():
        found = stats.bootstrap_auroc(y[:BOOTSTRAP_ROWS], a[:BOOTSTRAP_ROWS], resamples=2000)
        return [found.low, found.high]

    def calibration():
        found = stats.calibration(y, a)
        return [found.brier.estimate, found.calibration_slope.estimate]

    def decision():
        return [[at.estimate for at in stats.decision_curve(y, table[name], thresholds)] for name in "abcd"]

    return {
        "auroc": ("AUROC with DeLong interval, 1M", 20, 1e-6, auroc),
        "delong": ("Paired DeLong test, 1M", 10, 1e-4, lambda: abs(stats.delong_test(y, a, b).z)),
        "bootstrap": ("2,000 bootstraps of AUROC, 22,631", 100, 4e-3, bootstrap),
        "calibration": ("Calibration summary and curve, 1M", 10, 1e-4, calibration),
        "decision": ("Decision curves, 4 models, 99 thresholds, 1M", 20, 1e-10, decision),
    }


def against_peers(folder):
    rows = []
    for tied in (True, False):
        table, path = cohort(ROWS, tied=tied), folder / "cohort.csv"
        table.write_csv(path)
        peers = run_peer(PEERS / "validation.R", path, BOOTSTRAP_ROWS)
        peers += run_peer(PEERS / "validation_peers.py", path)
        for work, (title, target, tolerance, ours) in works(table).items():
            seconds, answer = best_time(ours)
            rivals = [peer for peer in peers if peer["work"] == work]
            for peer in rivals:
                check_agreement(f"{title}, {peer['peer']}", answer, peer["answer"], tolerance)
            best = min(rivals, key=lambda peer: peer["seconds"])
            scores, ratio = "tied" if tied else "continuous", f"{best['seconds'] / seconds:.0f}x"
            rows.append([title, scores, best["peer"], float(best["seconds"]), seconds, ratio, f"{target}x"])
    columns = ["Work", "Scores", "Fastest peer", "Peer, s", "periop, s", "Ratio", "Target"]
    print_table(columns, sorted(rows, key=lambda row: row[0]))


def whole_job(folder):
    rows = []
    for patients in (1_000, 25_000, ROWS):
        path = folder / "cohort.csv"
        cohort(patients, tied=False).write_csv(path)
        risks = [word for name in "abcd" for word in ("--risk", name)]
        command = [PERIOP, "validate", path, "--outcome", "y", *risks, "--by", "hospital"]
        summary, _ = time_command(*command, repeats=2)
        report, memory = time_command(*command, "--report", folder / "report.html", repeats=2)
        rows.append([f"{patients:,}", summary, report, memory])
    print_table(["Patients (4 predictors, 12 subgroups)", "Summary, s", "With report, s", "Peak MB"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["peers", "job"]:
            {"peers": against_peers, "job": whole_job}[part](Path(scratch))
