import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from periop.stats.cusum import RunLength, cusum
from periop.stats.funnel_limits import Counts, ExtraVariance
from periop.stats.poisson_binomial import poisson_binomial

CASE_MIXES = {
    "cardiac": 1 / (1 + np.exp(3.79 - 0.08 * np.random.default_rng(1).exponential(9, 500))),
    "low risk": np.exp(np.random.default_rng(2).normal(-5.5, 1, 500)),
    "one risk": np.array([0.03]),
    "with certainties": np.array([0, 0, 0.05, 0.2, 0.6, 1]),
}


def simulated_run_length(mix, odds_ratio, limit, true_ratio, charts=6000):
    """Many charts side by side, each run to its first signal. It shares no code with the product."""
    random = np.random.default_rng(3)
    totals, operations = np.zeros(charts), 0
    while len(totals):
        operations += len(totals)
        p = mix[random.integers(len(mix), size=len(totals))]
        died = random.random(len(p)) < true_ratio * p / (1 - p + true_ratio * p)
        totals = np.maximum(totals + np.log(np.where(died, odds_ratio, 1) / (1 - p + odds_ratio * p)), 0)
        totals = totals[totals < limit]
    return operations / charts


@pytest.mark.parametrize("odds_ratio", [2, 0.5])
@pytest.mark.parametrize("mix", CASE_MIXES.values(), ids=CASE_MIXES)
def test_simulation_confirms_the_run_lengths(mix, odds_ratio):
    lengths = RunLength(mix, odds_ratio)
    limit = lengths.limit_for(1000)
    # The simulation's standard error is 1.3%.
    assert simulated_run_length(mix, odds_ratio, limit, 1) == pytest.approx(1000, rel=0.045)
    assert simulated_run_length(mix, odds_ratio, limit, odds_ratio) == pytest.approx(
        lengths.to_detection(limit), rel=0.045
    )


def test_one_death_alone_never_signals_at_a_chosen_limit():
    risk = np.full(10, 1e-5)
    lengths = RunLength(risk, 2)
    limit = lengths.limit_for(10_000)
    assert len(cusum(np.arange(10) == 0, risk, 2, limit)[1]) == 0
    assert lengths.to_false_alarm(limit) > 10_000


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=8),
    st.sampled_from([50, 1e4, 1e8]),
    st.sampled_from([2, 0.5]),
)
def test_a_limit_gives_about_the_run_length_asked_for_or_more(risks, wanted, odds_ratio):
    lengths = RunLength(np.array(risks), odds_ratio)
    assert lengths.to_false_alarm(lengths.limit_for(wanted)) > 0.9 * wanted


@given(st.lists(st.floats(0, 1), max_size=150))
def test_poisson_binomial_is_the_convolution_of_the_patients(risks):
    direct = np.ones(1)
    for risk in risks:
        direct = np.convolve(direct, [1 - risk, risk])
    found = poisson_binomial(np.array(risks))
    spread = np.bincount(found.first + np.arange(len(found.chances)), found.chances, len(direct))
    np.testing.assert_allclose(spread[: len(direct)], direct, atol=1e-13)


@pytest.mark.parametrize(("n", "risk"), [(1, 0.5), (17, 0.9), (100_003, 0.97), (300_000, 0.014)])
def test_equal_risks_give_the_binomial_range(n, risk):
    assert poisson_binomial(np.full(n, risk)).central_range(0.998) == stats.binom.interval(0.998, n, risk)


@given(st.integers(1, 10**7), st.floats(1e-6, 0.999), st.sampled_from([0.95, 0.998]), st.booleans())
def test_the_drawn_limits_enclose_exactly_the_exact_range(n, rate, level, binomial):
    counts = Counts(np.array([n * rate]), np.array([float(n)]) if binomial else None)
    low, high = counts.limits(level)
    exact = stats.binom(n, rate) if binomial else stats.poisson(n * rate)
    assert (np.ceil(low[0]), np.floor(high[0])) == exact.interval(level)
    wider_low, wider_high = counts.limits(level, ExtraVariance(factor=1.01))
    assert wider_low <= low <= high <= wider_high
