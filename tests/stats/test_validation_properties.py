"""The fast statistics against slow, obvious ones, and the coverage of their intervals."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from periop import stats
from periop.link import expit, logit
from periop.results import to_plain
from periop.stats.performance.calibration_curve import spline_basis
from periop.stats.regression.logistic import fit_logistic
from periop.stats.search import count_below
from periop.stats.tally import quantiles

risks = st.integers(0, 12).map(lambda step: step / 12)
cohorts = st.lists(st.tuples(st.booleans(), risks, risks), min_size=1, max_size=40).map(
    lambda rows: [np.array(column) for column in zip(*rows, strict=True)]
)


def wins(y, score):
    return (1 + np.sign(score[y][:, None] - score[~y])) / 2


@given(cohorts)
def test_delong_is_the_count_over_all_pairs(cohort):
    y, a, b = cohort
    assume(2 <= y.sum() <= len(y) - 2)
    assert stats.auroc(y, a).estimate == pytest.approx(wins(y, a).mean())
    gain = wins(y, b) - wins(y, a)
    variance = sum(gain.mean(axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1))
    found = stats.delong_test(y, a, b)
    assert found.estimate == pytest.approx(gain.mean())
    assert variance < 1e-20 or found.z == pytest.approx(gain.mean() / variance**0.5)


@given(cohorts)
def test_youden_is_the_best_of_every_cut_off(cohort):
    y, score, _ = cohort
    assume(0 < y.sum() < len(y))
    best = max((score[y] >= cut).mean() + (score[~y] < cut).mean() for cut in [*score, 2])
    table = stats.choose_cut_off(y, score).classification
    assert best == pytest.approx(table.sensitivity.estimate + table.specificity.estimate if table else 1)


@given(cohorts, st.randoms())
def test_nothing_depends_on_row_order_and_nothing_fails(cohort, random):
    def everything(y, a, b):
        return to_plain(
            [
                stats.auroc(y, a),
                stats.bootstrap_auroc(y, a, resamples=100),
                stats.delong_test(y, a, b).estimate,
                stats.calibration(y, a),
                stats.calibration(y, a, smoother="lowess"),
                stats.hosmer_lemeshow(y, a),
                stats.risk_profile(y, a),
                stats.decision_curve(y, a, [0.25, 0.5]),
                stats.choose_cut_off(y, a, 0.8),
                stats.net_reclassification(y, a, b, [0.5]),
            ]
        )

    order = random.sample(range(len(cohort[0])), len(cohort[0]))
    assert everything(*cohort) == everything(*(column[order] for column in cohort))


@given(cohorts)
def test_profile_holds_the_totals_below_each_cut_off(cohort):
    y, risk, _ = cohort
    profile = stats.risk_profile(y, risk)
    below = risk < profile.cut_offs[:, None]
    assert profile.patients.tolist() == below.sum(axis=1).tolist()
    assert profile.events.tolist() == (below & y).sum(axis=1).tolist()
    assert profile.expected == pytest.approx(below @ risk)


@given(st.sets(st.integers(-50, 50)), st.lists(st.integers(-60, 60)))
def test_search_is_numpy_s(ordered, values):
    ordered, values = np.array(sorted(ordered), dtype=float), np.array(values, dtype=float)
    assert count_below(ordered, values).tolist() == np.searchsorted(ordered, values).tolist()


@given(st.lists(st.integers(0, 4), min_size=1).filter(any), st.floats(0, 1))
def test_quantiles_are_those_of_the_repeated_values(counts, share):
    values = np.arange(len(counts)) ** 2.0
    assert quantiles(values, np.array(counts), share) == pytest.approx(
        np.quantile(np.repeat(values, counts), share)
    )


@threadpool_limits.wrap(1)  # on small matrices, threads only wait for each other
def test_intervals_cover_95_per_cent_at_a_rare_event_rate():
    """600 cohorts the size of Wong 2020's, from a population with 1.4% mortality and a known truth."""
    random = np.random.default_rng(2020)
    z, noise = (grid.ravel() for grid in np.meshgrid(np.linspace(-4, 4, 41), np.linspace(-2, 2, 5)))
    weight = np.exp(-(z**2 + noise**2) / 2)
    weight /= weight.sum()
    truth = expit(-5.565 + 1.7 * z)
    a, b = expit((1.7 * z - 5.565) / 1.2 - 0.9), expit(-5.4 + 1.5 * z + 0.7 * noise)
    assert weight @ truth == pytest.approx(0.014, abs=0.0003)
    died, lived = weight * truth, weight * (1 - truth)
    rate = died.sum()

    def area(score):
        return died @ ((1 + np.sign(score[:, None] - score)) / 2) @ lived / (rate * (1 - rate))

    high, moved = a >= 0.05, np.sign(b - a)
    brier = died @ (1 - a) ** 2 + lived @ a**2
    shifts = np.linspace(-1, 1, 2001)
    order = np.argsort(abs(truth - a))
    true = {
        "auroc": area(a),
        "difference": area(b) - area(a),
        "observed_expected": rate / (weight @ a),
        "brier": brier,
        "scaled_brier": 1 - brier / (rate * (1 - rate)),
        "calibration_in_the_large": np.interp(
            rate, expit(np.log(a / (1 - a)) + shifts[:, None]) @ weight, shifts
        ),
        "calibration_slope": 1.2,
        "ici": weight @ abs(truth - a),
        "e90": abs(truth - a)[order][np.searchsorted(weight[order].cumsum(), 0.9)],
        "net_benefit": died @ high - lived @ high * 0.05 / 0.95,
        "sensitivity": died @ high / rate,
        "relative_risk": (died @ high / (weight @ high)) / (died @ ~high / (weight @ ~high)),
        "nri": died @ moved / rate - lived @ moved / (1 - rate),
    }
    covered, cohorts = Counter(), 600
    for _ in range(cohorts):
        rows = np.repeat(np.arange(len(weight)), random.multinomial(22_631, weight))
        y = random.random(len(rows)) < truth[rows]
        fit = stats.calibration(y, a[rows])
        found = vars(fit) | vars(fit.smooth) | vars(stats.classify(y, a[rows], 0.05))
        found["auroc"] = stats.auroc(y, a[rows])
        found["difference"] = stats.delong_test(y, a[rows], b[rows])
        found["net_benefit"] = stats.decision_curve(y, a[rows], [0.05])[0]
        found["nri"] = stats.net_reclassification(y, a[rows], b[rows])
        covered.update(name for name, value in true.items() if found[name].low <= value <= found[name].high)
    coverage = {name: covered[name] / cohorts for name in true}
    # Three standard errors of the simulation. The distances from the diagonal may err on the wide side.
    for name, share in coverage.items():
        assert 0.923 <= share <= (1 if name in ("ici", "e90") else 0.977), coverage


def test_very_many_distinct_risks_give_the_fit_to_every_row():
    random = np.random.default_rng(3)
    log_odds = random.normal(-5, 1.7, 150_000)
    y, risk = random.random(len(log_odds)) < expit(0.9 * log_odds), expit(log_odds)
    found = stats.calibration(y, risk)
    line = fit_logistic(np.column_stack([np.ones(len(y)), log_odds]), y)
    assert found.calibration_slope.estimate == pytest.approx(line.coefficients[1], abs=3e-7)
    shifted = expit(log_odds + found.calibration_in_the_large.estimate)
    assert shifted.sum() == pytest.approx(y.sum(), rel=3e-7)
    design = spline_basis(log_odds, logit(found.smooth.curve.knots))
    distance = abs(expit(design @ fit_logistic(design, y).coefficients) - risk)
    assert found.smooth.ici.estimate == pytest.approx(distance.mean(), rel=1e-5)
    assert found.smooth.e90.estimate == pytest.approx(np.quantile(distance, 0.9), rel=1e-5)
