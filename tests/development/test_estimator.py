"""`RiskClassifier` among scikit-learn's tools."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from periop import RiskClassifier, develop


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
def test_it_passes_scikit_learns_own_checks():
    found = check_estimator(RiskClassifier(), on_skip=None, on_fail=None)
    assert len(found) > 40
    assert {each["check_name"]: each["exception"] for each in found if each["status"] == "failed"} == {}


def test_a_grid_search_sets_each_methods_own_options(gold_table):
    features, outcome = gold_table.drop("died").to_pandas(), gold_table["died"].to_numpy()
    pipeline = make_pipeline(RiskClassifier()).set_params(riskclassifier__knots=4)
    grid = {"riskclassifier__method": ["logistic", "gam"], "riskclassifier__vif": [5, 20]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert np.isfinite(search.fit(features, outcome).cv_results_["mean_test_score"]).all()
    fitted = RiskClassifier("gam").set_params(knots=4).fit(features, outcome)
    direct = develop(gold_table, "died", list(features), method="gam", knots=4, validation="none")
    assert fitted.predict_proba(features)[:, 1] == pytest.approx(direct.risk)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(features.iloc[:, 1:])


@pytest.mark.parametrize("method", ["logistic", "tree", "gam"])
def test_the_estimator_works_in_pipelines_and_cross_validation(gold_table, method):
    features, outcome = gold_table.drop("died"), np.where(gold_table["died"], "yes", "no")
    assert (
        cross_val_score(RiskClassifier(method), features.to_pandas(), outcome, cv=2, scoring="roc_auc").min()
        > 0.55
    )
    numbers = features.drop("grade")
    pipeline = make_pipeline(StandardScaler(), RiskClassifier(method)).fit(numbers.to_numpy(), outcome)
    direct = develop(gold_table, "died", numbers.columns, method=method, validation="none").risk
    assert np.corrcoef(pipeline.predict_proba(numbers.to_numpy())[:, 1], direct)[0, 1] > 0.8
    assert set(pipeline.predict(numbers.to_numpy())) <= {"no", "yes"}


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=str)
def test_a_rescaled_age_is_not_held_to_the_limits_of_an_age(messy, scaler):
    features, outcome = messy.select("lab", age=messy["weight"] / 2).to_pandas(), messy["died"].to_numpy()
    pipeline = make_pipeline(scaler.set_output(transform="pandas"), RiskClassifier()).fit(features, outcome)
    plain, newcomers = RiskClassifier().fit(features, outcome), features.head().assign(age=1.0)
    assert pipeline.predict_proba(newcomers) == pytest.approx(plain.predict_proba(newcomers), rel=1e-5)
