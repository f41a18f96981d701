"""The Python peers of fitting.py: fitting_peers.py fit|elimination|boosting ARRAYS.npz"""

import json
import sys
import time
import warnings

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
    """Held-out risks and CPU seconds of explainable boosting, CatBoost, and LightGBM stopped by cross-validation."""
    import catboost
    import lightgbm
    from interpret.glassbox import ExplainableBoostingClassifier

    categories = np.flatnonzero(nominal).tolist()

    def light():
        settings = {"objective": "binary", "learning_rate": 0.03, "num_leaves": 7, "min_data_in_leaf": 100}
        settings |= {"lambda_l2": 10, "feature_fraction": 0.6, "verbose": -1, "seed": 0, "num_threads": 1}
        data = lightgbm.Dataset(x, y, categorical_feature=categories, free_raw_data=False)
        losses = lightgbm.cv(settings, data, 2000, callbacks=[lightgbm.early_stopping(50, verbose=False)])
        return lightgbm.train(settings, data, len(losses["valid binary_logloss-mean"])).predict(test)

    def explainable():
        kinds = ["nominal" if each else "continuous" for each in nominal]
        model = ExplainableBoostingClassifier(feature_types=kinds, outer_bags=4, n_jobs=1, random_state=0)
        return model.fit(x, y).predict_proba(test)[:, 1]

    def cat():
        train, tested = x.astype(object), test.astype(object)
        train[:, categories], tested[:, categories] = (
            x[:, categories].astype(int),
            test[:, categories].astype(int),
        )
        model = catboost.CatBoostClassifier(cat_features=categories, verbose=0, allow_writing_files=False)
        return model.fit(train, y).predict_proba(tested)[:, 1]

    found = {}
    for name, work in {"LightGBM": light, "Explainable boosting": explainable, "CatBoost": cat}.items():
        start = time.process_time()
        found[name] = {"risks": work().tolist(), "seconds": time.process_time() - start}
    return found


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
