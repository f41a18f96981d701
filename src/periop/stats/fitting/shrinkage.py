"""How much to shrink each group of columns, learnt from how large the effects of its kind turn out to be.

Each group's coefficients are normal, with a variance that is itself drawn from a distribution which groups of one kind
share. That distribution is estimated, so a table of many weak predictors is treated as ridge regression would treat
it, and one of a few strong ones as selection would. Stephens, Biostatistics 2017;18:275. The evidence for one group
given the others is that of Tipping and Faul, Proc 9th Int Workshop Artif Intell Stat 2003.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri

from periop.arrays import FloatArray
from periop.stats.regression import newton

_SIZES = 0.005 * 1.4 ** np.arange(22)  # standard deviations, in log odds
_VARIANCES = np.append(0, _SIZES**2)
_LEAVES_AT, _JOINS_AT = 0.1, 0.15  # effective degrees of freedom
_SWEEPS = 2
_STEP = 0.6  # all groups move at once, so those that echo one another would overshoot a full step


class Expectation(NamedTuple):
    """What is expected of a kind of effect: the share that are ``absent``, and the ``typical`` size of the rest.

    It counts for as much as ``weight`` groups in the data.
    """

    absent: float
    typical: float
    weight: float

    def posterior(self, evidence: FloatArray) -> FloatArray:
        """Each group's chance of each variance, once the groups have shown how common each is."""
        sizes = np.exp(-0.5 * np.log(_SIZES / self.typical) ** 2)
        expected = shares = np.append(self.absent, (1 - self.absent) * sizes / sizes.sum())
        likelihood = np.exp(evidence - evidence.max(axis=1, keepdims=True))
        for _ in range(25):
            found = shares * ((1 / (likelihood @ shares)) @ likelihood)
            shares = (found + self.weight * expected) / (len(evidence) + self.weight)
        return np.asarray(likelihood * shares / (likelihood @ shares)[:, None])


def evidence_for(information: FloatArray, squares: FloatArray) -> FloatArray:
    """The log likelihood of each variance, on a new last axis, from directions with these squared scores."""
    ratio = information[..., None] * _VARIANCES
    return np.asarray((squares[..., None] * _VARIANCES / (1 + ratio) - np.log1p(ratio)) / 2)


def principal(information: FloatArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The information and squared score along each principal direction, for a stack of groups."""
    values, vectors = np.linalg.eigh(information)
    return values.clip(0), (vectors.mT @ scores[..., None])[..., 0] ** 2


class VarianceEstimator:
    """Chooses the variances for a working linear model. Column 0 is the intercept, and groups of ``sizes`` follow.

    ``passed_over`` has the evidence of candidates that were not entered, without which those that were would seem
    typical of their kind. ``chances`` has each group's probability of having any effect.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        kinds: Sequence[Expectation],
        variances: FloatArray,
        passed_over: Mapping[Expectation, FloatArray] | None = None,
    ) -> None:
        self.variances, self.chances = variances, np.zeros(len(sizes))
        self._groups = np.repeat(np.arange(len(sizes)), sizes)
        self._starts = np.cumsum([0, *sizes])[:-1]
        # Groups of one size make a table, which NumPy can treat at once.
        self._tables = [self._starts[np.equal(sizes, size), None] + np.arange(size) for size in set(sizes)]
        self._kinds = {kind: np.flatnonzero([each == kind for each in kinds]) for kind in set(kinds)}
        self._passed_over = passed_over or {}

    def __call__(self, information: FloatArray, response: FloatArray) -> FloatArray:
        """Each column's variance, given X'WX and X'Wz. It is 0 for a column that is left out."""
        for _ in range(_SWEEPS if self._tables else 0):
            self._sweep(*self._given_the_others(information, response))
        return self._by_column()

    def _by_column(self) -> FloatArray:
        return np.append(np.inf, self.variances[self._groups])

    def _given_the_others(
        self, information: FloatArray, response: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        variances = self._by_column()
        fitted = np.flatnonzero(variances)
        across = information[fitted]
        scaled, scale = newton.steadied(across[:, fitted] + np.diag(1 / variances[fitted]))
        # Row i times row j is what the fitted columns explain of the information between columns i and j.
        whitener = dtrtri(dpotrf(scaled.T, lower=True)[0], lower=True)[0] / scale
        explained = dtrmm(1.0, whitener, across.T, side=1, lower=True, trans_a=True).copy()
        scores = response - explained @ (whitener @ response[fitted])
        values, squares = np.empty((2, len(self._groups)))
        for places in self._tables:
            own = places + 1
            part = explained[own]
            left = information[own[:, :, None], own[:, None]] - part @ part.mT
            values[places], squares[places] = principal(left, scores[own])
        # So far each group has been given its own present fit too.
        restored = 1 / (1 - variances[1:] * values).clip(1e-9)
        return values * restored, squares * restored**2

    def _sweep(self, values: FloatArray, squares: FloatArray) -> None:
        evidence = np.add.reduceat(evidence_for(values, squares), self._starts)
        posterior = np.empty_like(evidence)
        for kind, members in self._kinds.items():
            every = np.vstack([evidence[members], self._passed_over.get(kind, evidence[:0])])
            posterior[members] = kind.posterior(every)[: len(members)]
        # The one variance that shrinks as much as the posterior does on average.
        freedoms = np.add.reduceat(1 - 1 / (1 + values[:, None] * _VARIANCES), self._starts)
        freedom, rows = np.vecdot(posterior, freedoms), np.arange(len(evidence))
        above = (freedoms < freedom[:, None]).sum(axis=1).clip(1, len(_VARIANCES) - 1)
        low, high = freedoms[rows, above - 1], freedoms[rows, above]
        share = ((freedom - low) / np.maximum(high - low, 1e-300)).clip(0, 1)
        wanted = _VARIANCES[above - 1] + share * np.diff(_VARIANCES)[above - 1]
        is_in = self.variances > 0
        moved = np.where(is_in, self.variances ** (1 - _STEP) * wanted**_STEP, wanted / 2)
        self.variances = np.where(freedom > np.where(is_in, _LEAVES_AT, _JOINS_AT), moved, 0)
        self.chances = 1 - posterior[:, 0]
