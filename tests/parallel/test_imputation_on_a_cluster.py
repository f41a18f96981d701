"""Imputation is the same on a cluster as here."""

import pytest

from periop import develop, validate
from periop.synthetic.trust import trust_operations


@pytest.mark.filterwarnings("ignore::periop.PeriopWarning")
def test_imputed_results_are_the_same_on_a_cluster(client):
    table, found = trust_operations().head(2000), []
    for place in ({"workers": 1}, {"cluster": client}):
        checked = validate(table, "died", model="p-possum", cut_off=(), impute=2, iterations=2, **place)
        fitted = develop(table, "died", ["age", "urea"], impute=2, iterations=2, folds=2, repeats=1, **place)
        found.append((checked.to_json(), fitted.to_json()))
    assert found[0] == found[1]
