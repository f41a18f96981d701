"""The validation statistics against pROC, rms, Hmisc and base R. The calls are in gold/validation.R."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from periop import stats

GOLD = json.loads((Path(__file__).parents[1] / "gold" / "validation.json").read_text())
Z = 1.959963984540054


@pytest.fixture(params=["untied", "tied"])
def r(request):
    gold = GOLD[request.param]
    return SimpleNamespace(**gold, **{name: np.array(values) for name, values in gold["data"].items()})


def limits(estimate):
    return [estimate.estimate, estimate.low, estimate.high]


def test_auroc(r):
    assert limits(stats.auroc(r.y, r.a)) == pytest.approx(r.auroc, rel=1e-12)
    assert limits(stats.auroc(r.y, r.a, level=0.99)) == pytest.approx(r.auroc_99, rel=1e-12)


def test_bootstrap_auroc(r):
    found = stats.bootstrap_auroc(r.y, r.a, resamples=20_000)
    assert [found.low, found.high] == pytest.approx(r.bootstrap, abs=0.002)


def test_paired_delong(r):
    found = stats.delong_test(r.y, r.a, r.b)
    assert [found.z, found.p] == pytest.approx([r.paired["z"], r.paired["p"]], rel=1e-10)
    assert [found.low, found.high] == pytest.approx(r.paired["interval"], rel=1e-10)


def test_unpaired_delong(r):
    third = len(r.y) // 3
    found = stats.unpaired_delong_test(r.y[:third], r.a[:third], r.y[third:], r.a[third:])
    assert [found.z, found.p] == pytest.approx([r.unpaired["z"], r.unpaired["p"]], rel=1e-10)


def test_roc_curve(r):
    curve = stats.roc_curve(r.y, r.a)
    assert len(curve.cut_offs) == r.roc["points"]
    assert curve.sensitivity.sum() == pytest.approx(r.roc["sensitivity"])
    assert curve.specificity.sum() == pytest.approx(r.roc["specificity"])


def test_calibration(r):
    found = stats.calibration(r.y, r.a)
    assert found.brier.estimate == pytest.approx(r.val_prob["Brier"], rel=1e-12)
    assert found.calibration_slope.estimate == pytest.approx(r.val_prob["Slope"], rel=1e-5)
    assert limits(found.calibration_slope) == pytest.approx(r.slope)
    assert limits(found.calibration_in_the_large) == pytest.approx(r.in_the_large)
    assert limits(found.observed_expected) == pytest.approx(r.observed_expected, rel=1e-10)


def test_smooth_curve(r):
    found = stats.calibration(r.y, r.a).smooth
    assert found.curve.knots == pytest.approx(r.smooth["knots"])
    for name in ("ici", "e50", "e90"):
        assert getattr(found, name).estimate == pytest.approx(r.smooth[name])
    for name in ("observed", "low", "high"):
        assert getattr(found.curve, name)[::33] == pytest.approx(r.smooth[name], rel=1e-5)


def test_lowess_distances(r):
    found = stats.calibration(r.y, r.a, smoother="lowess").smooth
    assert [found.ici.estimate, found.e90.estimate] == pytest.approx(
        [r.val_prob["Eavg"], r.val_prob["E90"]], rel=1e-9
    )


def test_hosmer_lemeshow(r):
    found, gold = stats.hosmer_lemeshow(r.y, r.a), r.hosmer_lemeshow
    assert [found.statistic, found.df, found.p] == pytest.approx([gold["statistic"], gold["df"], gold["p"]])
    assert [group.n for group in found.groups] == gold["n"]
    assert [group.events for group in found.groups] == gold["events"]
    assert stats.hosmer_lemeshow(r.y, r.a, fitted=True).p == pytest.approx(gold["p_fitted"])


def cells(table):
    return [table.true_positives, table.false_positives, table.false_negatives, table.true_negatives]


def test_classification(r):
    found = stats.classify(r.y, r.a, 0.1)
    assert cells(found) == [r.at_10[cell] for cell in ("tp", "fp", "fn", "tn")]
    assert limits(found.sensitivity) == pytest.approx(r.sensitivity_at_10)
    assert limits(found.positive_predictive_value) == pytest.approx(r.ppv_at_10)
    assert limits(found.relative_risk) == pytest.approx(r.relative_risk_at_10)
    assert found.specificity.estimate == pytest.approx(r.at_10["specificity"])
    assert found.negative_predictive_value.estimate == pytest.approx(r.at_10["npv"])
    assert found.low_group_risk.estimate == pytest.approx(1 - r.at_10["npv"])
    assert found.accuracy.estimate == pytest.approx(r.at_10["accuracy"])


def test_chosen_cut_offs(r):
    def chosen(rule):
        return stats.choose_cut_off(r.y, r.a, rule).classification

    assert cells(chosen("youden")) == [r.youden[cell] for cell in ("tp", "fp", "fn", "tn")]
    assert chosen("accuracy").accuracy.estimate == pytest.approx(r.accuracy)
    assert chosen(0.9).sensitivity.estimate == pytest.approx(r.sensitivity_at_90)
    assert chosen(0.9).specificity.estimate >= 0.9


def test_net_benefit(r):
    assert [each.estimate for each in stats.decision_curve(r.y, r.a, [0.05, 0.1, 0.5])] == pytest.approx(
        r.net_benefit
    )


@pytest.mark.parametrize(("kind", "thresholds"), [("continuous", None), ("categorical", [0.1, 0.05])])
def test_reclassification(r, kind, thresholds):
    found = stats.net_reclassification(r.y, r.a, r.b, thresholds)
    for name, part in {"nri": found, "events": found.events.net, "non_events": found.non_events.net}.items():
        value, error = getattr(r, kind)[name]
        assert limits(part) == pytest.approx([value, value - Z * error, value + Z * error])


def test_exact_proportions():
    found = [stats.proportion(*given) for given in [(0, 10), (3, 10), (10, 10), (317, 22631, 0.99)]]
    assert np.array([limits(each) for each in found]) == pytest.approx(np.array(GOLD["binomial"]))
