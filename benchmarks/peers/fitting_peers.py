"""The Python peers of fitting.py: fitting_peers.py fit|elimination|boosting ARRAYS.npz"""

import json
import sys
import time
import warnings
from functools import partial

import numpy as np


def fit(x, y):
    from glum import GeneralizedLinearRegressor

    def work():
        model = GeneralizedLinearRegressor(family="binomial", alpha=0).fit(x, y)
        return [model.intercept_, *model.coef_]

    return work


def elimination(x, y):
    import statsmodels.api as sm

    def work():
        design, kept = sm.add_constant(x), list(range(x.shape[1] + 1))
        while True:
            found = sm.Logit(y, design[:, kept]).fit(disp=0)
            if found.pvalues[1:].max() <= 0.05:
                return found.params.tolist()
            del kept[found.pvalues[1:].argmax() + 1]

    return work


def boosting(x, y, test, nominal):
    """Held-out risks from explainable boosting, and from LightGBM stopped by cross-validation."""
    import lightgbm
    from interpret.glassbox import ExplainableBoostingClassifier

    kinds = ["nominal" if each else "continuous" for each in nominal]
    explainable = partial(ExplainableBoostingClassifier, feature_types=kinds, outer_bags=4, random_state=0)
    settings = {"objective": "binary", "learning_rate": 0.03, "num_leaves": 7, "min_data_in_leaf": 100}
    settings |= {"lambda_l2": 10, "feature_fraction": 0.6, "verbose": -1, "seed": 0}
    data = lightgbm.Dataset(x, y, categorical_feature=np.flatnonzero(nominal).tolist(), free_raw_data=False)
    losses = lightgbm.cv(settings, data, 2000, callbacks=[lightgbm.early_stopping(50, verbose=False)])
    trees = lightgbm.train(settings, data, len(losses["valid binary_logloss-mean"]))
    return {
        "Explainable boosting, additive": explainable(interactions=0)
        .fit(x, y)
        .predict_proba(test)[:, 1]
        .tolist(),
        "Explainable boosting, with interactions": explainable().fit(x, y).predict_proba(test)[:, 1].tolist(),
        "LightGBM": trees.predict(test).tolist(),
    }


def timed(work):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return {"seconds": min(seconds), "answer": answer}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task, arrays = sys.argv[1], dict(np.load(sys.argv[2]))
    found = (
        boosting(**arrays)
        if task == "boosting"
        else timed({"fit": fit, "elimination": elimination}[task](**arrays))
    )
    print(json.dumps(found))
