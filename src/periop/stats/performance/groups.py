"""Observed against expected events in groups of risk, and the Hosmer-Lemeshow test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy
from numpy.typing import ArrayLike

from periop.arrays import FloatArray
from periop.errors import InputError
from periop.stats.estimate import Estimate
from periop.stats.proportions import proportion
from periop.stats.tally import Tally


@dataclass(frozen=True)
class RiskGroup:
    """The patients whose risks run from ``lowest`` to ``highest``. ``observed`` is their event rate."""

    lowest: float
    highest: float
    n: int
    events: int
    expected: float
    observed: Estimate

    @property
    def mean_risk(self) -> float:
        return self.expected / self.n


@dataclass(frozen=True)
class HosmerLemeshow:
    """The test and its table. A small ``p`` is evidence that the risks are wrong."""

    statistic: float | None
    df: int | None
    p: float | None
    groups: tuple[RiskGroup, ...]
    note: str | None = None


def hosmer_lemeshow(
    outcome: ArrayLike,
    risk: ArrayLike,
    *,
    groups: int = 10,
    cut_offs: ArrayLike | None = None,
    fitted: bool = False,
    level: float = 0.95,
) -> HosmerLemeshow:
    """Compare observed with expected events in ``groups`` quantiles of risk, or between ``cut_offs``.

    Equal risks are never split, so fewer groups may form. The degrees of freedom are the groups formed, or
    two fewer if the model was ``fitted`` to these patients.
    Hosmer, Lemeshow and Sturdivant, Applied Logistic Regression, 3rd edition, sections 5.2 and 5.4.
    """
    tally = Tally.of_risks(outcome, risk)
    return groups_of_tally(
        tally, quantile_cut_offs(tally, groups) if cut_offs is None else cut_offs, fitted, level
    )


def groups_of_tally(tally: Tally, cut_offs: ArrayLike, fitted: bool, level: float) -> HosmerLemeshow:
    table = []
    for start, stop in pairwise(tally.edges(cut_offs)):
        risks, patients = tally.scores[start:stop], tally.patients[start:stop]
        n, events = int(patients.sum()), int(tally.events[start:stop].sum())
        rate = proportion(events, n, level)
        table.append(RiskGroup(float(risks[0]), float(risks[-1]), n, events, float(risks @ patients), rate))
    return _test(table, fitted)


def quantile_cut_offs(tally: Tally, groups: int) -> FloatArray:
    """The lowest score of each group but the first. A score with few values has a group for each."""
    if groups < 2:
        raise InputError(
            "stats.few_groups", "At least 2 groups are needed, not {value}.", value=groups, field="groups"
        )
    if len(tally.scores) <= groups:
        return tally.scores[1:]
    # Patients tied with the last of a quantile join it.
    positions = np.searchsorted(tally.patients_below, -(-tally.n * np.arange(1, groups) // groups))
    return np.unique(tally.scores.take(positions, mode="clip"))


def _test(table: Sequence[RiskGroup], fitted: bool) -> HosmerLemeshow:
    groups = tuple(table)
    uncertain = [group for group in groups if 0 < group.expected < group.n]
    df = len(uncertain) - (2 if fitted else 0)
    if any(group.expected in (0, group.n) and group.events != group.expected for group in groups):
        note = "infinite, because a group's risk of exactly 0 or 1 was contradicted"
        return HosmerLemeshow(None, df if df > 0 else None, 0.0, groups, note)
    if df < 1:
        return HosmerLemeshow(None, None, None, groups, "not estimable, because there are too few groups")
    statistic = sum(
        (group.events - group.expected) ** 2 / (group.expected * (1 - group.mean_risk)) for group in uncertain
    )
    is_sparse = any(min(group.expected, group.n - group.expected) < 1 for group in uncertain)
    caution = "the p value is rough, because a group expects less than one event or non-event"
    p = float(scipy.special.chdtrc(df, statistic))
    return HosmerLemeshow(statistic, df, p, groups, caution if is_sparse else None)
