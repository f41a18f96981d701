import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from periop.stats.cusum import cusum
from periop.stats.funnel_limits import Counts, ExtraVariance
from periop.stats.poisson_binomial import poisson_binomial
from periop.stats.run_length import BandedRisks, design_cusums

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


def designed(risks, odds_ratio, run_length):
    return design_cusums([(BandedRisks.of(np.asarray(risks)), odds_ratio)], run_length)[0]


def solved_run_length(risks, odds_ratio, limit, true_ratio, states=400):
    """Brook and Evans's equations for the whole chain, which stays at zero and ends at the limit."""
    width, chain = limit / (states - 0.5), np.zeros((states, states))
    drift = grid_drift = 0
    for p in risks:
        for odds, chance in ((odds_ratio, p), (1, 1 - p)):
            step = np.log(odds / (1 - p + odds_ratio * p))
            below = int(np.floor(step / width))
            upper = np.expm1(step - below * width) / np.expm1(width)
            drift += chance * np.exp(step * (true_ratio != 1)) * step
            for jump, share in ((below, 1 - upper), (below + 1, upper)):
                weight = chance * share * np.exp(jump * width * (true_ratio != 1))
                grid_drift += weight * jump * width
                for state in range(min(states, states - jump)):
                    chain[state, max(state + jump, 0)] += weight / len(risks)
    return np.linalg.solve(np.eye(states) - chain, np.ones(states))[0] * grid_drift / drift


@pytest.mark.parametrize("limit", [0.3, 1.5, 4.5, 9])
def test_run_lengths_are_those_of_the_whole_chain(limit):
    mixes = [[0.001], [0.01, 0.03, 0.4], [0, 0.2, 0.97, 1]]
    charts = [(risks, odds_ratio) for risks in mixes for odds_ratio in (2, 0.5)]
    designs = design_cusums([(BandedRisks.of(np.array(risks)), ratio) for risks, ratio in charts], 0, limit)
    for (risks, odds_ratio), design in zip(charts, designs, strict=True):
        wanted = [solved_run_length(risks, odds_ratio, limit, true_ratio) for true_ratio in (1, odds_ratio)]
        assert [design.run_length, design.detection_length] == pytest.approx(wanted, rel=1e-6)


def test_a_chart_is_the_same_among_hundreds_of_others():
    random = np.random.default_rng(4)
    charts = [(BandedRisks.of(random.beta(1, random.uniform(2, 500), 50)), 2) for _ in range(210)]
    together = design_cusums(charts, 10_000)
    for at in (0, 57, 199, 200, 209):
        assert vars(together[at]) == pytest.approx(vars(design_cusums([charts[at]], 10_000)[0]), rel=1e-10)
    assert [each.run_length for each in together] == pytest.approx([10_000] * 210, rel=0.005)


def test_certain_outcomes_never_signal():
    design = designed([0.0, 1.0], 2, 10_000)
    assert (design.limit, design.run_length, design.detection_length) == (0.694, np.inf, np.inf)


@pytest.mark.parametrize("odds_ratio", [2, 0.5])
@pytest.mark.parametrize("mix", CASE_MIXES.values(), ids=CASE_MIXES)
def test_simulation_confirms_the_run_lengths(mix, odds_ratio):
    design = designed(mix, odds_ratio, 1000)
    limit = design.limit
    # The simulation's standard error is 1.3%.
    assert simulated_run_length(mix, odds_ratio, limit, 1) == pytest.approx(1000, rel=0.045)
    assert simulated_run_length(mix, odds_ratio, limit, odds_ratio) == pytest.approx(
        design.detection_length, rel=0.045
    )


def test_one_death_alone_never_signals_at_a_chosen_limit():
    risk = np.full(10, 1e-5)
    design = designed(risk, 2, 10_000)
    assert len(cusum(np.arange(10) == 0, risk, 2, design.limit)[1]) == 0
    assert design.run_length > 10_000


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=8),
    st.sampled_from([50, 1e4, 1e8]),
    st.sampled_from([2, 0.5]),
)
@example([1.1754943508222875e-38] * 3 + [7.5092319155465695e-121], 50, 2)
@example([0.3632015673427816, 0, 0, 0], 50, 2)
def test_a_limit_gives_about_the_run_length_asked_for_or_more(risks, wanted, odds_ratio):
    assert designed(risks, odds_ratio, wanted).run_length >= 0.98 * wanted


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
