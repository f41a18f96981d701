"""What follows from calling patients at or above a cut-off "high risk", and ways to choose the cut-off."""

from dataclasses import dataclass
from math import isfinite
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import IntArray
from periop.errors import InputError
from periop.options import check_choice, per_cent_hint
from periop.stats.estimate import Estimate, check_level
from periop.stats.performance.discrimination import Ranking
from periop.stats.proportions import proportion, relative_risk
from periop.stats.tally import Tally, running_total

Rule = Literal["youden", "accuracy"] | float
_RESAMPLES = 500
_RESAMPLED_CUT_OFFS = 400


@dataclass(frozen=True, kw_only=True)
class Shares:
    """What follows from a two-by-two table.

    The risk in the high group is the positive predictive value. ``relative_risk`` is that over ``low_group_risk``.
    """

    high_risk_share: Estimate
    sensitivity: Estimate
    specificity: Estimate
    positive_predictive_value: Estimate
    negative_predictive_value: Estimate
    accuracy: Estimate
    low_group_risk: Estimate
    relative_risk: Estimate


@dataclass(frozen=True)
class Classification(Shares):
    """The two-by-two table at a cut-off."""

    cut_off: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int


@dataclass(frozen=True)
class ChosenCutOff:
    """A cut-off chosen on the data, which flatters it.

    The corrected sensitivity and specificity are those to expect in new patients.
    """

    rule: Rule
    cut_off: Estimate
    classification: Classification | None = None
    corrected_sensitivity: Estimate | None = None
    corrected_specificity: Estimate | None = None


def classify(outcome: ArrayLike, score: ArrayLike, cut_off: float, *, level: float = 0.95) -> Classification:
    """Sensitivity, specificity, predictive values and risks, with a score at the cut-off positive."""
    if not isfinite(cut_off):
        raise InputError(
            "stats.cut_off", "A cut-off must be a finite number, not {value}.", value=cut_off, field="cut_off"
        )
    return classify_tally(Tally.of_scores(outcome, score), cut_off, level)


def classify_tally(tally: Tally, cut_off: float, level: float) -> Classification:
    hits, false_alarms = (int(count) for count in tally.flagged(tally.position(cut_off)))
    high, low = hits + false_alarms, tally.n - hits - false_alarms
    misses = tally.n_events - hits
    return Classification(
        float(cut_off),
        hits,
        false_alarms,
        misses,
        low - misses,
        high_risk_share=proportion(high, tally.n, level),
        sensitivity=proportion(hits, tally.n_events, level, of="events"),
        specificity=proportion(low - misses, tally.n - tally.n_events, level, of="non-events"),
        positive_predictive_value=proportion(hits, high, level, of="patients at or above the cut-off"),
        negative_predictive_value=proportion(low - misses, low, level, of="patients below the cut-off"),
        accuracy=proportion(hits + low - misses, tally.n, level),
        low_group_risk=proportion(misses, low, level, of="patients below the cut-off"),
        relative_risk=relative_risk(hits, high, misses, low, level),
    )


def check_rule(rule: Rule) -> None:
    if isinstance(rule, str):
        check_choice("cut_off", rule, ("youden", "accuracy"))
    elif not 0 < rule < 1:
        raise InputError(
            "stats.specificity",
            "A specificity must be above 0 and below 1, not {value:g}.{hint}",
            value=rule,
            hint=per_cent_hint(rule),
            field="specificity",
        )


def best_cut_off(outcome: ArrayLike, score: ArrayLike, rule: Rule = "youden") -> float | None:
    """The value that `choose_cut_off` finds, if there is one, without its interval."""
    check_rule(rule)
    ranking = Ranking.of(outcome, score)
    if ranking.obstacle:
        return None
    best = int(_best(rule, *_correct(ranking.events, ranking.non_events)))
    return float(ranking.scores[best]) if best < len(ranking.scores) else None


def choose_cut_off(
    outcome: ArrayLike, score: ArrayLike, rule: Rule = "youden", *, level: float = 0.95, seed: int = 0
) -> ChosenCutOff:
    """The best cut-off by Youden's index or by accuracy, or the most sensitive with a given specificity.

    Of cut-offs that do equally well, the highest is taken; it is always the score of a patient who had the
    event. Its interval and optimism come from choosing again in each of 500 bootstrap samples.
    """
    check_rule(rule)
    check_level(level)
    return cut_off_of_tally(Tally.of_scores(outcome, score), rule, level, seed)


def cut_off_of_tally(tally: Tally, rule: Rule, level: float, seed: int) -> ChosenCutOff:
    ranking = Ranking.of_tally(tally)
    if ranking.obstacle:
        return ChosenCutOff(rule, Estimate.not_estimable(ranking.obstacle))
    best = int(_best(rule, *_correct(ranking.events, ranking.non_events)))
    if best == len(ranking.scores):
        aim = (
            "finds an event at that specificity"
            if isinstance(rule, float)
            else "beats calling no one high risk"
        )
        return ChosenCutOff(rule, Estimate.not_estimable(f"no cut-off {aim}"))
    cut_off = float(ranking.scores[best])
    table = classify_tally(tally, cut_off, level)
    if not ranking.has_variance:
        return ChosenCutOff(rule, Estimate.without_interval(cut_off, "there are too few to resample"), table)

    coarse = _coarsened(ranking, best)
    found, spared = _correct(coarse.events, coarse.non_events)
    choices, gains = [], []
    for batch in coarse.resamples(_RESAMPLES, seed):
        found_again, spared_again = _correct(*batch)
        chosen = _best(rule, found_again, spared_again)
        at = np.arange(len(chosen)), chosen
        choices.append(chosen)
        gains.append(np.column_stack([found_again[at] - found[chosen], spared_again[at] - spared[chosen]]))
    optimism = np.concatenate(gains).mean(axis=0) / [ranking.n_events, ranking.n_non_events]
    # A sample in which calling no one high risk wins is counted at the highest cut-off.
    cut_offs = coarse.scores.take(np.concatenate(choices), mode="clip")
    low, high = np.quantile(cut_offs, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf").tolist()
    interval = Estimate(cut_off, min(low, cut_off), max(high, cut_off))
    shares = zip((table.sensitivity, table.specificity), optimism, strict=True)
    return ChosenCutOff(rule, interval, table, *(share.shifted(-by, (0, 1)) for share, by in shares))


def _correct(events: IntArray, non_events: IntArray) -> tuple[IntArray, IntArray]:
    """True positives and true negatives at each score of an event, and last when no one is positive."""
    below = np.cumulative_sum(events, axis=-1, include_initial=True)
    return below[..., -1:] - below, np.cumsum(non_events, axis=-1)[..., 0::2]


def _best(rule: Rule, found: IntArray, spared: IntArray) -> IntArray:
    events, non_events = found[..., :1], spared[..., -1:]
    if rule == "youden":
        merit = found * non_events + spared * events  # in whole numbers, so that ties are exact
    elif rule == "accuracy":
        merit = found + spared
    else:
        merit = np.where(spared / non_events >= rule, found, -1)
    return np.asarray(merit.shape[-1] - 1 - merit[..., ::-1].argmax(axis=-1))


def _coarsened(ranking: Ranking, best: int) -> Ranking:
    """The ranking with few enough cut-offs to resample quickly, ``best`` among them."""
    spaced = np.linspace(0, len(ranking.scores) - 1, _RESAMPLED_CUT_OFFS).round().astype(np.intp)
    kept = np.union1d(spaced, [best])
    non_events = np.zeros(2 * len(kept) + 1, dtype=np.intp)
    below = running_total(ranking.non_events)[2 * kept + 1]
    non_events[0::2] = np.diff(below, prepend=0, append=ranking.n_non_events)
    return Ranking(ranking.scores[kept], np.add.reduceat(ranking.events, kept), non_events)
