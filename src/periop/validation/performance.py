"""Everything that is measured of one predictor."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.models.model import Group
from periop.stats.estimate import Estimate
from periop.stats.performance.calibration_curve import SmoothCalibration
from periop.stats.performance.calibration_summary import Calibration, calibration_of_tally
from periop.stats.performance.classification import ChosenCutOff, classify_tally, cut_off_of_tally
from periop.stats.performance.curves import RiskProfile, drawing_positions, profile_at, spread
from periop.stats.performance.discrimination import Ranking
from periop.stats.performance.groups import HosmerLemeshow, groups_of_tally, quantile_cut_offs
from periop.stats.performance.net_benefit import THRESHOLDS, net_benefit_of_tally
from periop.stats.proportions import proportion
from periop.stats.tally import Tally
from periop.validation.candidates import Candidate
from periop.validation.disclosure import DisclosureControl
from periop.validation.result import NOT_A_RISK, WITHHELD, PredictorPerformance, PublishedGroup
from periop.validation.settings import ValidationSettings

_NO_RISK = Estimate.not_estimable(NOT_A_RISK)
_WITHHELD = Estimate(None, note=WITHHELD)
_FEW_VALUES = 10  # with no more distinct risks than this, a smooth curve passes close to each one's rate


def decision_thresholds(settings: ValidationSettings) -> FloatArray:
    return np.union1d(THRESHOLDS, settings.thresholds)


def measure(
    event: BoolArray,
    predictor: Candidate,
    coverage: int | None,
    settings: ValidationSettings,
    ledger: DisclosureControl,
    *,
    of_death: bool,
) -> PredictorPerformance:
    """The predictor's performance. Every table and curve divides its patients only where the ledger lets it."""
    values, is_risk, level = predictor.values, predictor.is_risk, settings.level
    tally = (Tally.of_risks if is_risk else Tally.of_scores)(event, values)
    ranking = Ranking.of_tally(tally) if predictor.ranking is values else Ranking.of(event, predictor.ranking)
    chosen = [cut_off_of_tally(tally, rule, level, settings.seed) for rule in settings.cut_off_rules]
    thresholds = np.array(settings.thresholds if is_risk else ())
    decisions = decision_thresholds(settings) if is_risk else np.array(())
    quantiles = quantile_cut_offs(tally, settings.groups)
    drawn = drawing_positions(tally)
    wanted: list[ArrayLike] = [
        decisions,
        quantiles,
        [each.classification.cut_off for each in chosen if each.classification],
        [group.risk for group in predictor.groups],
        thresholds,
    ]
    allowed = _allowed_positions(tally, values, [drawn, *map(tally.position, wanted)], ledger)

    def kept(cut_offs: FloatArray) -> FloatArray:
        return cut_offs[allowed[tally.position(cut_offs)]]

    fit = calibration_of_tally(tally, level, settings.smoother) if is_risk else _no_calibration()
    smooth = fit.smooth
    if len(tally.scores) <= _FEW_VALUES and is_risk and not allowed.all():
        smooth = SmoothCalibration.absent(_WITHHELD)
    assert smooth is not None
    test = (
        groups_of_tally(tally, kept(quantiles), predictor.fitted, level)
        if is_risk
        else HosmerLemeshow(None, None, None, (), _NO_RISK.note)
    )
    fewest, predicts = settings.fewest_beyond_centile, predictor.predicts
    return PredictorPerformance(
        label=predictor.label,
        kind=predictor.kind,
        is_risk=is_risk,
        apparent=predictor.apparent,
        may_overlap=predictor.may_overlap,
        coverage=coverage,
        description=predictor.description,
        model_digest=predictor.model_digest,
        model_outcome=predictor.model_outcome,
        other_outcome=predicts.label if of_death and predicts and not predicts.mortality else None,
        ranks=predictor.ranks,
        auroc=ranking.auroc(level),
        spread_in_events=spread(
            tally.scores[tally.with_events], tally.events[tally.with_events], fewest_beyond=fewest
        ),
        spread_in_non_events=spread(tally.scores, tally.patients - tally.events, fewest_beyond=fewest),
        expected=fit.expected if is_risk else None,
        observed_expected=fit.observed_expected,
        brier=fit.brier,
        scaled_brier=fit.scaled_brier,
        calibration_in_the_large=fit.calibration_in_the_large,
        calibration_slope=fit.calibration_slope,
        ici=smooth.ici,
        e50=smooth.e50,
        e90=smooth.e90,
        contradicted=None if fit.contradicted and settings.suppresses else fit.contradicted,
        hosmer_lemeshow=test,
        published_groups=tuple(_published(group, tally, allowed, level) for group in predictor.groups),
        at_thresholds=tuple(classify_tally(tally, each, level) for each in kept(thresholds)),
        at_chosen_cut_offs=tuple(_unless_withheld(each, tally, allowed) for each in chosen),
        net_benefit=net_benefit_of_tally(tally, kept(decisions), level) if is_risk else (),
        calibration_curve=smooth.curve,
        profile=profile_at(tally, np.flatnonzero(allowed), is_risk=is_risk),
        points_profile=None if predictor.ranking is values else _profile(event, predictor.ranking, ledger),
    )


def _profile(event: BoolArray, points: FloatArray, ledger: DisclosureControl) -> RiskProfile:
    tally = Tally.of_scores(event, points)
    allowed = _allowed_positions(tally, points, [drawing_positions(tally)], ledger)
    return profile_at(tally, np.flatnonzero(allowed), is_risk=False)


def _allowed_positions(
    tally: Tally, values: FloatArray, wanted: Sequence[IntArray], ledger: DisclosureControl
) -> BoolArray:
    """Which of the ``wanted`` positions may be shown. Later lists matter more, and are the last to go."""
    last = len(tally.scores)
    priority = np.full(last + 1, -1, dtype=np.int8)
    for rank, positions in enumerate(wanted):
        priority[positions] = rank
    if ledger.min_cell > 1:
        starts = np.flatnonzero(priority[:last] >= 0)
        codes = np.searchsorted(tally.scores[starts], values, side="right") - 1
        blocks = ledger.merge(codes, len(starts), priority[starts].astype(np.intp))
        priority[starts[blocks != np.arange(len(starts))]] = -1
    return priority >= 0


def _no_calibration() -> Calibration:
    return Calibration(
        0.0, _NO_RISK, _NO_RISK, _NO_RISK, _NO_RISK, _NO_RISK, 0, SmoothCalibration.absent(_NO_RISK)
    )


def _unless_withheld(chosen: ChosenCutOff, tally: Tally, allowed: BoolArray) -> ChosenCutOff:
    if chosen.classification and not allowed[tally.position(chosen.classification.cut_off)]:
        return ChosenCutOff(chosen.rule, _WITHHELD)
    return chosen


def _published(group: Group, tally: Tally, allowed: BoolArray, level: float) -> PublishedGroup:
    start, stop = (np.searchsorted(tally.scores, group.risk, side) for side in ("left", "right"))
    published = Estimate(group.risk, group.low, group.high)
    if start < stop and not (allowed[start] and allowed[stop]):
        return PublishedGroup(group.name, published, None, None, _WITHHELD, None)
    n, events = int(tally.patients[start:stop].sum()), int(tally.events[start:stop].sum())
    position: Literal["below", "within", "above"] | None = None
    if n and group.low is not None and group.high is not None:
        position = "below" if events / n < group.low else "above" if events / n > group.high else "within"
    return PublishedGroup(group.name, published, n, events, proportion(events, n, level), position)
