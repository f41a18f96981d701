"""Times confidenceinterval, MLstatkit and dcurves for ../validation.py, which passes the table."""

import json
import sys
import time

import numpy as np
import pandas as pd
from confidenceinterval import roc_auc_score
from dcurves import dca
from MLstatkit import Delong_test

data = pd.read_csv(sys.argv[1], float_precision="round_trip")
y, a, b = (data[name].to_numpy() for name in "yab")


def auroc():
    area, limits = roc_auc_score(y, a)
    return [area, *limits]


def decision_curves():
    curves = dca(data, outcome="y", modelnames=list("abcd"), thresholds=np.arange(1, 100) / 100)
    return [curves.net_benefit[curves.model == name].tolist() for name in "abcd"]


def timed(work, peer, function):
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        answer = function()
        seconds.append(time.perf_counter() - start)
    return {"work": work, "peer": peer, "seconds": min(seconds), "answer": np.asarray(answer, float).tolist()}


timings = [
    timed("auroc", "confidenceinterval", auroc),
    timed("delong", "MLstatkit", lambda: abs(Delong_test(y, a, b, return_ci=False, return_auc=False)[0])),
    timed("decision", "dcurves", decision_curves),
]
print(json.dumps(timings))
