"""MySurgeryRisk's whole protocol on the synthetic hospital, against mgcv::bam and ranger.

    python benchmarks/panel.py                      # the paper's 250 folds, against one fold of the peers
    python benchmarks/panel.py --repeats 1 --peer-gams 2

periop's time is that of the whole job: reading, tuning, every fold, the intervals and the model file. The peers'
is that of their fits and predictions in a sample of folds, multiplied up. They are spared the inner
cross-validation that out-of-sample risks for the forest would need. Both are CPU seconds, so that the ratio does
not depend on the number of cores.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import check_agreement, print_table, run_peer

from periop.ehr import columns
from periop.ehr.panel.job import train
from periop.link import logit
from periop.stats import auroc
from periop.synthetic.hospital import synthetic_hospital

FOLDS, PAPER_REPEATS, PAPER_PREDICTORS = 5, 50, 285


def widened(cohort, width):
    """The cohort without its constant predictors, and with flags of pure noise to make up ``width``."""
    predictors = columns.roles(cohort.columns).predictors
    constant = [name for name in predictors if cohort[name].drop_nulls().n_unique() < 2]
    random = np.random.default_rng(0)
    shares = np.exp(
        random.uniform(np.log(0.01), np.log(0.3), max(width - len(predictors) + len(constant), 0))
    )
    noise = (
        pl.Series(f"drug_noise_{index}", random.random(len(cohort)) < share).cast(pl.Int8)
        for index, share in enumerate(shares)
    )
    return cohort.drop(constant).with_columns(noise)


def accuracy(result, truth):
    rows = []
    for name, outcome in result.outcomes.items():
        known = truth.drop_nulls(name)
        best, found = auroc(known[name], known[f"true_{name}"]).estimate, outcome.validated.performance
        area = found.auroc.estimate
        rows.append(
            [outcome.label, best, area, f"{best - area:.3f}", f"{found.calibration_slope.estimate:.2f}"]
        )
    print_table(["Outcome", "True risk's AUROC", "Cross-validated", "Shortfall", "Calibration slope"], rows)


def peers_fold(cohort, result, fold, gams, folder):
    """The peers' seconds for one fold. Their held-out AUROCs are set beside ours on the same patients."""
    roles = columns.roles(cohort.columns)
    used = [each.name for each in result.predictors if each.left_out != "collinear with earlier predictors"]
    levels = {name: cohort[name].n_unique() for name in (*roles.nominal, *roles.codes) if name in used}
    risks = {name: outcome.validated.held_out for name, outcome in result.outcomes.items()}
    by_prevalence = sorted(roles.complications, key=lambda name: result.outcomes[name].events)
    plan = {
        "numeric": [name for name in roles.numeric if name in used],
        "nominal": [name for name, count in levels.items() if count <= 5],
        "encoded": [name for name, count in levels.items() if count > 5],
        "complications": [by_prevalence[int((i + 0.5) * len(by_prevalence) / gams)] for i in range(gams)],
        "risks": [f"risk_{name}" for name in roles.complications],
        "mortality": roles.mortality,
    }
    held_out = np.arange(len(cohort)) % FOLDS == fold
    log_odds = {f"risk_{name}": np.nan_to_num(logit(risks[name])) for name in roles.complications}
    cohort.with_columns(held_out=held_out, **log_odds).write_csv(folder / "cohort.csv")
    (folder / "plan.json").write_text(json.dumps(plan))
    theirs = run_peer(
        Path(__file__).parent / "peers" / "panel.R", folder / "cohort.csv", folder / "plan.json"
    )
    rows = []
    for name, fit in zip(
        [*plan["complications"], roles.mortality[0]], [*theirs["gams"], theirs["forest"]], strict=True
    ):
        tested = held_out & ~np.isnan(risks[name])
        ours = auroc(cohort[name].to_numpy()[tested], risks[name][tested]).estimate
        check_agreement(
            name, min(ours, fit["auroc"]), fit["auroc"], 0.01
        )  # ours may be better, but not worse
        rows.append([result.outcomes[name].label, fit["seconds"], fit["auroc"], ours])
    print_table(
        [f"Fold {fold + 1}, {len(used)} predictors", "Peer's seconds", "Peer's AUROC", "periop's AUROC"], rows
    )
    return (
        len(by_prevalence) * np.mean([fit["seconds"] for fit in theirs["gams"]]) + theirs["forest"]["seconds"]
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=PAPER_REPEATS)
    parser.add_argument("--patients", type=int, default=51_457)
    parser.add_argument("--predictors", type=int, default=PAPER_PREDICTORS, help="0 adds no noise")
    parser.add_argument("--peer-folds", type=int, default=1, choices=range(FOLDS + 1))
    parser.add_argument(
        "--peer-gams", type=int, default=8, choices=range(1, 9), help="complications in each fold"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the synthetic patients")
    asked = parser.parse_args()

    hospital = synthetic_hospital(asked.patients, asked.seed)
    cohort = widened(hospital.cohort(), asked.predictors)
    marks = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cohort.write_parquet(folder / "cohort.parquet")
        started, cpu = time.perf_counter(), time.process_time()
        result = train(
            folder / "cohort.parquet",
            out=folder / "panel.json",
            repeats=asked.repeats,
            progress=lambda *_: marks.append(time.process_time()),
        )
        elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu
        accuracy(result, hospital.truth)
        theirs = [
            peers_fold(cohort, result, fold, asked.peer_gams, folder) for fold in range(asked.peer_folds)
        ]

    folds = FOLDS * asked.repeats
    work = f"{len(cohort):,} x {len(result.predictors)}"
    runs = {f"{work}, {folds} folds, in {elapsed:.0f} s by the clock": (folds, cpu)}
    if asked.repeats < PAPER_REPEATS:
        whole = FOLDS * PAPER_REPEATS
        runs[f"{whole} folds, extrapolated"] = (whole, cpu + (whole - folds) * (marks[-1] - marks[0]) / folds)
    rows = []
    for label, (count, seconds) in runs.items():
        peer = count * np.mean(theirs) if theirs else None
        rows.append(
            [
                label,
                f"{seconds:,.0f}",
                f"{peer:,.0f}" if peer else "",
                f"{peer / seconds:.1f}x" if peer else "",
            ]
        )
    print_table(["Protocol", "periop, CPU seconds", "bam and ranger, extrapolated", "Ratio"], rows)


if __name__ == "__main__":
    main()
