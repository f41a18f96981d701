"""The GAM's accuracy on CARES beside boosting: three folds by ``Indexno % 3``, with the held-out risks pooled."""

import time
from collections import defaultdict

import numpy as np
import polars as pl

from benchmarks.page import MISSED, Table
from benchmarks.timing import public_data, run_peer
from periop import develop, stats

OURS = "periop's GAM"
OUTCOMES = {"thirtydaymortality": "Death within 30 days", "ICUAdmgt24h": "Intensive care over 24 hours"}
CARES = [
    *(
        "AGE",
        "PreopEGFRMDRD",
        "Preoptransfusionwithin30days",
        "GENDER",
        "AnaestypeCategory",
        "PriorityCategory",
    ),
    *("SurgRiskCategory", "Anemiacategorybinned", "RDW15.7", "ASAcategorybinned"),
    *(f"{name}RCRICategory" for name in ("CVA", "IHD", "CHF", "DMinsulin", "Creatinine")),
]


def tables(run):
    table = pl.read_csv(public_data("cares", "cares.csv.gz"), infer_schema=False)
    table = table.drop_nulls("Indexno")
    folds = (table["Indexno"].cast(int) % 3).to_numpy()
    x = table.select(
        pl.col(CARES[:3]).cast(float, strict=False), pl.col(CARES[3:]).fill_null("").rank("dense")
    ).to_numpy()
    rows = []
    for outcome, label in OUTCOMES.items():
        y = (table[outcome].str.to_lowercase() == "yes").to_numpy()
        risks, seconds = defaultdict(lambda: np.empty(len(table))), defaultdict(float)
        for tested in (folds == fold for fold in range(3)):
            start = time.process_time()
            model = develop(table.filter(~tested), outcome, CARES, method="gam", validation="none").model
            ours = {"risks": model.predict(table.filter(tested)), "seconds": time.process_time() - start}
            arrays = {
                "x": x[~tested],
                "y": y[~tested],
                "test": x[tested],
                "nominal": np.arange(len(CARES)) >= 3,
            }
            np.savez(run.folder / "cares.npz", **arrays)
            theirs = run_peer("fitting_peers.py", "boosting", run.folder / "cares.npz")
            for name, found in {OURS: ours, **theirs}.items():
                risks[name][tested] = found["risks"]
                seconds[name] += found["seconds"] / 3
        losses = {name: -np.log(np.where(y, risk, 1 - risk)).mean() for name, risk in risks.items()}
        for name, risk in risks.items():
            area, target = stats.auroc(y, risk).estimate, _target(losses, seconds) if name == OURS else None
            rows.append([label, name, f"{losses[name]:.5f}", f"{area:.4f}", seconds[name], target])
    yield Table("accuracy", ["Outcome", "Model", "Log loss", "AUROC", "CPU s a fit", "Target"], rows)


def _target(losses, seconds):
    """No higher a loss than the best peer's, in half the time of the fastest."""
    best, fastest = (min(each[name] for name in each if name != OURS) for each in (losses, seconds))
    if losses[OURS] > best:
        return f"{MISSED} by {losses[OURS] - best:.5f}"
    return "met" if seconds[OURS] <= fastest / 2 else f"{MISSED}: too slow"
