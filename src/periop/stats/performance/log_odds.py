"""The rows on which outcomes are regressed on predicted log odds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.link import logit
from periop.stats.regression.logistic import LogisticFit, fit_logistic
from periop.stats.tally import Tally

_GRID_FROM = 40_000  # distinct risks
_GRID_STEP = 2.0**-10


@dataclass(frozen=True, eq=False)
class LogOddsTally:
    """Patients and events at rising log odds ``x``. ``risks`` are those of the tally that have log odds.

    With very many distinct risks, ``x`` is a fine grid, and each patient is shared between the two nearest
    points so that every mean is kept. That moves a coefficient by about 1e-7, and makes fitting instant.
    """

    risks: Tally
    exact: FloatArray
    x: FloatArray
    patients: FloatArray
    events: FloatArray

    @classmethod
    def of(cls, tally: Tally) -> Self:
        inner = slice(int(tally.scores[0] == 0), len(tally.scores) - int(tally.scores[-1] == 1))
        risks = Tally(tally.scores[inner], tally.patients[inner], tally.events[inner])
        risks = tally if len(risks.scores) == len(tally.scores) else risks
        exact = logit(risks.scores)
        if len(exact) < _GRID_FROM:
            return cls(
                risks, exact, exact, risks.patients.astype(np.float64), risks.events.astype(np.float64)
            )
        points = int(max((exact[-1] - exact[0]) / _GRID_STEP, 10_000))
        x, step = np.linspace(exact[0], exact[-1], points + 1, retstep=True)
        rows = risks.with_events
        events = _shared(x, step, exact[rows], risks.events[rows])
        shared = np.array([events, _shared(x, step, exact, risks.patients - risks.events)])
        used = shared.any(axis=0)
        return cls(risks, exact, x[used], shared.sum(axis=0)[used], shared[0, used])

    def fit(self, design: FloatArray, offset: FloatArray | None = None) -> LogisticFit:
        """``design`` has a row for each of ``x``."""
        return fit_logistic(design, self.events, self.patients, offset=offset)


def _shared(x: FloatArray, step: float, exact: FloatArray, counts: IntArray) -> FloatArray:
    """The ``counts`` at rising log odds, each shared between the two nearest of ``x``."""
    starts = np.searchsorted(exact, x[:-1])
    sizes = np.diff(starts, append=len(exact))
    occupied = np.flatnonzero(sizes)
    onward = np.repeat(x[:-1], sizes)
    np.subtract(exact, onward, out=onward)
    onward *= counts
    moved, on_grid = np.add.reduceat(onward, starts[occupied]) / step, np.zeros(len(x))
    on_grid[occupied] = (np.add.reduceat(counts, starts[occupied]) - moved).clip(0)
    on_grid[occupied + 1] += moved
    return on_grid
