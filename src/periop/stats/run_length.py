"""A CUSUM's average run lengths, and the limit that gives a wanted one, for many charts at once.

A chart is taken as a Markov chain on a grid (Brook and Evans, Biometrika 1972;59:539), whose run is a series of
excursions from zero (Page, Biometrika 1954;41:100).
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np

from periop.arrays import FloatArray
from periop.link import logit
from periop.stats.cusum import cusum_weights

_STATES = 400
_BANDS_PER_LOG_ODDS = 50
_CHARTS_AT_ONCE = 200  # whose working arrays fit the cache
_NO_DRIFT = 1e-14
_NEAR_ENOUGH = 0.98


class BandedRisks(NamedTuple):
    """The mean risk and the share of patients in each narrow band, so that a million cost no more than a thousand."""

    risks: FloatArray
    shares: FloatArray

    @classmethod
    def of(cls, risk: FloatArray) -> Self:
        """A risk of 0 or 1 never moves a chart, so it is in no band."""
        is_uncertain = risk.min(initial=1) > 0 and risk.max(initial=0) < 1
        uncertain = risk if is_uncertain else risk[(risk > 0) & (risk < 1)]
        bands = np.floor(logit(uncertain) * _BANDS_PER_LOG_ODDS).astype(np.intp)
        bands -= bands.min(initial=0)
        counts = np.bincount(bands)
        used = counts > 0
        return cls(np.bincount(bands, uncertain)[used] / counts[used], counts[used] / len(risk))


@dataclass(frozen=True, eq=False)
class CusumDesign:
    """Run lengths are from a fresh start, for patients drawn at random from the chart's case mix."""

    odds_ratio: float
    limit: float
    run_length: float
    """Average operations to a false alarm."""
    detection_length: float
    """Average operations to a signal, if the odds have changed by ``odds_ratio``."""


def design_cusums(
    charts: Sequence[tuple[BandedRisks, float]], run_length: float, limit: float | None = None
) -> list[CusumDesign]:
    """For each case mix and odds ratio, a chart with this ``limit``, or else with false alarms ``run_length`` apart.

    A chosen limit has three decimals. It is never so low that one operation alone could signal, so with very low risks
    false alarms come further apart.
    """
    designs: list[CusumDesign] = []
    for start in range(0, len(charts), _CHARTS_AT_ONCE):
        mixes, ratios = zip(*charts[start : start + _CHARTS_AT_ONCE], strict=True)
        walks = _Walks(mixes, ratios)
        lowest = np.ceil(1000 * np.abs(np.log(ratios))) / 1000
        limits = np.full(len(ratios), limit) if limit else walks.limits_for(run_length, lowest)
        lengths = walks.run_lengths(limits)
        # With few different risks a run lengthens in jumps, and a limit may fall just short of one.
        while not limit and (is_short := lengths[0] < _NEAR_ENOUGH * run_length).any():
            limits = (limits + 0.002 * is_short).round(3)
            lengths = walks.run_lengths(limits)
        designs += map(CusumDesign, ratios, limits.tolist(), *lengths.tolist())
    return designs


class _Walks:
    """The steps that each of several charts may take, and their chances. Charts lie along the last axis."""

    def __init__(self, mixes: Sequence[BandedRisks], ratios: Sequence[float]) -> None:
        risks, shares = map(np.concatenate, zip(*mixes, strict=True))
        self._owners = np.tile(np.repeat(np.arange(len(mixes)), [len(mix.risks) for mix in mixes]), 2)
        self._steps = np.concatenate(
            [
                cusum_weights(event, mix.risks, ratio)
                for event in (True, False)
                for mix, ratio in zip(mixes, ratios, strict=True)
            ]
        )
        self._chances = np.concatenate([risks * shares, (1 - risks) * shares])
        self._drift = self._mean(self._steps, len(mixes))

    def _mean(self, of_steps: FloatArray, charts: int) -> FloatArray:
        return np.bincount(self._owners, self._chances * of_steps, charts).astype(np.float64)

    def run_lengths(self, limits: FloatArray) -> FloatArray:
        """To a false alarm, and then to detection."""
        width = limits / (_STATES - 0.5)
        ((scale, above, below),) = deque(self._excursions(width), maxlen=1)
        beyond = np.arange(len(above))[:, None]
        heights = width * np.concatenate([_STATES + beyond, -1 - beyond])
        ends = scale * np.concatenate([above, below])
        # Once the odds have changed, a path is as much likelier as its likelihood ratio says, which is exp(height).
        changed = self._mean(np.exp(self._steps) * self._steps, len(limits))
        return np.array(
            [
                _average((chances * heights).sum(axis=0), chances[: len(above)].sum(axis=0), drift)
                for chances, drift in ((ends, self._drift), (ends * np.exp(heights), changed))
            ]
        )

    def limits_for(self, run_length: float, lowest: FloatArray) -> FloatArray:
        """Each state of one grid is tried as the limit, and the answer lies between two of them."""
        # A run is at least (exp(limit) - limit - 1) / drift long, so the grid need reach no higher than this.
        fall = run_length * np.abs(self._drift)
        width = np.maximum(np.log1p(fall + np.sqrt(2 * fall)), lowest) / (_STATES - 1.5)
        signals, ends = np.empty((2, _STATES, len(width)))
        for state, (_, above, below) in enumerate(self._excursions(width)):
            distances = np.arange(1.0, len(above) + 1)
            signals[state], ends[state] = above.sum(axis=0), distances @ above - distances @ below
        ends += np.arange(_STATES)[:, None] * signals
        excess = np.log(_average(width * ends, signals, self._drift).clip(1, 1e300) / run_length)
        states = np.arange(_STATES) + 0.5
        found = [np.interp(0, each, states) for each in np.maximum.accumulate(excess).T]
        return np.asarray(np.maximum((width * found).round(3), lowest))

    def _moves(self, width: FloatArray) -> FloatArray:
        """Of the steps that change the state, the shares that go 1, 2, ... states: first up, then down."""
        # A step is shared between its two nearest states so that exp(step) keeps its mean of 1.
        # Rounding would lose the tiny steps of low-risk survivors.
        own_width = width[self._owners]
        jumps = np.floor(self._steps / own_width)
        # Neither share is the rest of the other, which would round a tiny one to nothing or less.
        lower = (
            self._chances * np.expm1(self._steps - (jumps + 1) * own_width) / np.expm1(-width)[self._owners]
        )
        upper = self._chances * np.expm1(self._steps - jumps * own_width) / np.expm1(width)[self._owners]
        reach, charts = int(np.abs(jumps).max(initial=0)) + 1, len(width)
        cells = (jumps.astype(np.intp) + reach) * charts + self._owners
        size = (2 * reach + 1) * charts
        moves = np.bincount(cells, lower, size) + np.bincount(cells + charts, upper, size)
        moves = moves.reshape(-1, charts)
        either_way = np.stack([moves[reach + 1 :], moves[reach - 1 :: -1]])
        return np.asarray(either_way / either_way.sum(axis=(0, 1)).clip(1e-300))

    def _excursions(self, width: FloatArray) -> Iterator[tuple[FloatArray, FloatArray, FloatArray]]:
        """For a chain of 1, 2, ... states: a scale, and the chances that an excursion ends 1, 2, ... above and below.

        This is Schur's recursion for the chain's Toeplitz system. It follows a walk from the lowest state and another
        from the highest. When a state is added, a walk that lands on the other's start goes on as that one does.
        """
        moves = self._moves(width)
        reach = moves.shape[1]
        # Each walk's exits past the far end, which come one nearer with each state, and the other walk's past that end.
        far, near = np.zeros((2, reach + _STATES, len(width))), moves
        far[:, :reach] = moves
        scale, (spare, other) = np.ones(len(width)), np.empty((2, *moves.shape))
        yield scale, far[0, :reach], near[1]
        for state in range(1, _STATES):
            crossing, onward = far[:, state - 1 : state] * scale, far[:, state : state + reach]
            np.multiply(crossing, near, out=spare)
            near += np.multiply(crossing[::-1], onward, out=other)
            onward += spare
            scale /= 1 - crossing[0, 0] * crossing[1, 0]
            yield scale, onward[0], near[1]


def _average(end: FloatArray, signals: FloatArray, drift: FloatArray) -> FloatArray:
    """By Wald's identity, an excursion lasts its mean end over the drift. A share of them are ``signals``."""
    is_finite = (np.abs(drift) >= _NO_DRIFT) & (signals > 0)
    return np.asarray(np.divide(end, signals * drift, out=np.full(end.shape, inf), where=is_finite))
