"""Each predictor against each one named before it."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from periop.arrays import BoolArray
from periop.stats.estimate import Difference
from periop.stats.performance.differences import (
    NetBenefitDifference,
    benefit_changes,
    brier_changes,
    mean_difference,
)
from periop.stats.performance.discrimination import delong_test
from periop.stats.performance.reclassification import Reclassification, net_reclassification, risk_category
from periop.validation.candidates import Candidate
from periop.validation.disclosure import DisclosureControl
from periop.validation.result import NOT_A_RISK, WITHHELD, Comparison
from periop.validation.settings import ValidationSettings


def compare(
    event: BoolArray, predictors: Sequence[Candidate], settings: ValidationSettings, ledger: DisclosureControl
) -> tuple[Comparison, ...]:
    return tuple(
        Comparison(
            a.name,
            b.name,
            delong_test(event, a.ranking, b.ranking, level=settings.level),
            *_reclassifications(event, a, b, settings, ledger),
            *_differences(event, a, b, settings, ledger),
        )
        for a, b in combinations(predictors, 2)
    )


def _differences(
    event: BoolArray, a: Candidate, b: Candidate, settings: ValidationSettings, ledger: DisclosureControl
) -> tuple[Difference, tuple[NetBenefitDifference, ...]]:
    if not (a.is_risk and b.is_risk):
        return Difference.not_estimable(NOT_A_RISK), ()

    def in_benefit(threshold: float) -> NetBenefitDifference:
        # The difference and its interval would give away the numbers who cross the threshold each way.
        if settings.suppresses and not ledger.allows(
            2 * (a.values >= threshold) + (b.values >= threshold), 4
        ):
            return NetBenefitDifference(None, note=WITHHELD, threshold=threshold)
        found = mean_difference(benefit_changes(event, a.values, b.values, threshold), settings.level)
        return NetBenefitDifference(**vars(found), threshold=threshold)

    brier = mean_difference(brier_changes(event, a.values, b.values), settings.level)
    return brier, tuple(map(in_benefit, settings.thresholds))


def _reclassifications(
    event: BoolArray, a: Candidate, b: Candidate, settings: ValidationSettings, ledger: DisclosureControl
) -> tuple[Reclassification, Reclassification]:
    """Continuous and categorical. An index and its interval fix the counts, so both go with a small one."""
    if not (a.is_risk and b.is_risk):
        return Reclassification.not_estimable(NOT_A_RISK), Reclassification.not_estimable(NOT_A_RISK)
    continuous, categorical = (
        net_reclassification(event, a.values, b.values, thresholds, level=settings.level)
        for thresholds in (None, settings.thresholds)
    )
    if not settings.suppresses:
        return continuous, categorical
    withheld, size = Reclassification(None, note=WITHHELD), len(settings.thresholds) + 1
    direction = np.sign(b.values - a.values).astype(np.intp) + 1
    before, after = (risk_category(each.values, settings.thresholds) for each in (a, b))
    return (
        continuous if ledger.allows(direction, 3) else withheld,
        categorical if ledger.allows(before * size + after, size**2) else withheld,
    )
