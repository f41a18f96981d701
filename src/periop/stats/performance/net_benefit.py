"""Decision curves. Vickers and Elkin, Med Decis Making 2006;26:565."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import FloatArray, IntArray
from periop.stats.checks import as_outcome, as_thresholds
from periop.stats.estimate import Estimate
from periop.stats.proportions import wilson_limits
from periop.stats.tally import Tally

# Every whole per cent, and every tenth of one below 1%, where most surgical patients are.
THRESHOLDS = tuple(step / 1000 for step in (*range(1, 10), *range(10, 1000, 10)))


@dataclass(frozen=True)
class NetBenefit(Estimate):
    """True positives per patient, less false positives weighted by the odds of the threshold."""

    threshold: float = field(kw_only=True)


def decision_curve(
    outcome: ArrayLike, risk: ArrayLike, thresholds: ArrayLike = THRESHOLDS, *, level: float = 0.95
) -> tuple[NetBenefit, ...]:
    """The net benefit of acting on the patients whose risk reaches each threshold. Acting on no one has 0.

    A risk equal to the threshold counts as positive, as in R's ``dcurves::dca``.
    """
    return net_benefit_of_tally(Tally.of_risks(outcome, risk), as_thresholds(thresholds), level)


def net_benefit_of_tally(tally: Tally, thresholds: FloatArray, level: float) -> tuple[NetBenefit, ...]:
    return _curve(*tally.flagged(tally.position(thresholds)), tally.n, thresholds, level)


def treat_all(
    outcome: ArrayLike, thresholds: ArrayLike = THRESHOLDS, *, level: float = 0.95
) -> tuple[NetBenefit, ...]:
    """The net benefit of acting on every patient."""
    event, at = as_outcome(outcome), as_thresholds(thresholds)
    events = np.full(len(at), np.count_nonzero(event))
    return _curve(events, len(event) - events, len(event), at, level)


def _curve(
    true_positives: IntArray, false_positives: IntArray, n: int, thresholds: FloatArray, level: float
) -> tuple[NetBenefit, ...]:
    """The interval combines Wilson's limits for the two shares, which holds up when positives are few.

    Zou and Donner, Stat Med 2008;27:1693.
    """
    odds = thresholds / (1 - thresholds)
    gain, loss = true_positives / n, false_positives / n
    gain_low, gain_high = wilson_limits(true_positives, n, level)
    loss_low, loss_high = wilson_limits(false_positives, n, level)
    # No patient is both kinds of positive, so the shares are negatively correlated. This is by how much.
    opposition = np.sqrt(gain * loss / np.maximum((1 - gain) * (1 - loss), 1e-300))

    def margin(of_gain: FloatArray, of_loss: FloatArray) -> FloatArray:
        return np.asarray(np.sqrt(of_gain**2 + of_loss**2 + 2 * opposition * of_gain * of_loss))

    benefit = gain - odds * loss
    low = benefit - margin(gain - gain_low, odds * (loss_high - loss))
    high = benefit + margin(gain_high - gain, odds * (loss - loss_low))
    rows = np.column_stack([thresholds, benefit, low, high]).tolist()
    return tuple(NetBenefit(*limits, threshold=threshold) for threshold, *limits in rows)
