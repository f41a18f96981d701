"""Performance within each level of a column."""

from collections.abc import Sequence
from dataclasses import replace

from periop.arrays import BoolArray, IntArray
from periop.stats.performance.calibration_summary import smooth_curve
from periop.stats.performance.classification import classify
from periop.stats.performance.curves import risk_profile
from periop.stats.performance.discrimination import Ranking
from periop.stats.performance.groups import hosmer_lemeshow
from periop.stats.performance.net_benefit import decision_curve
from periop.stats.performance.subgroups import SubgroupPerformance, calibration_heterogeneity
from periop.stats.proportions import proportion
from periop.stats.tally import rows_by_group
from periop.validation.candidates import Candidate
from periop.validation.result import NOT_A_RISK, Breakdown, Subgroup
from periop.validation.settings import ValidationSettings
from periop.validation.variables import Levels

MOST_PROFILED = 9  # subgroups, beyond which none has a calibration or MADCAP chart


def break_down(
    event: BoolArray, predictors: Sequence[Candidate], by: Levels, settings: ValidationSettings
) -> Breakdown:
    pieces = rows_by_group(by.codes, len(by.names))
    members = [(level, rows) for level, rows in zip(by.names, pieces, strict=True) if len(rows)]
    reference, reference_rows = max(members, key=lambda member: event[member[1]].sum())
    references = [Ranking.of(event[reference_rows], each.ranking[reference_rows]) for each in predictors]
    has_profile = len(members) <= MOST_PROFILED
    groups = []
    for level, rows in members:
        outcome = event[rows]
        found = {
            predictor.name: _measure(
                outcome,
                predictor,
                rows,
                None if rows is reference_rows else ranking,
                settings,
                has_profile=has_profile,
            )
            for predictor, ranking in zip(predictors, references, strict=True)
        }
        events = int(outcome.sum())
        groups.append(
            Subgroup(level, len(rows), events, proportion(events, len(rows), settings.level), found)
        )
    parts = [rows for _, rows in members]
    tests = {
        each.name: calibration_heterogeneity(event, each.values, parts) for each in predictors if each.is_risk
    }
    return Breakdown(reference, tuple(groups), tests)


def _measure(
    event: BoolArray,
    predictor: Candidate,
    rows: IntArray,
    reference: Ranking | None,
    settings: ValidationSettings,
    *,
    has_profile: bool,
) -> SubgroupPerformance:
    values, level = predictor.values[rows], settings.level
    not_a_risk = None if predictor.is_risk else NOT_A_RISK
    found = SubgroupPerformance.of(
        event, values, level, reference, not_a_risk=not_a_risk, ranked_by=predictor.ranking[rows]
    )
    if not_a_risk or settings.suppresses:  # groups of risk within a subgroup are nearly always small
        return found
    test = hosmer_lemeshow(event, values, groups=settings.groups, level=level)
    found = replace(
        found,
        hosmer_lemeshow=replace(test, groups=()),
        at_thresholds=tuple(classify(event, values, each, level=level) for each in settings.thresholds),
        net_benefit=decision_curve(event, values, settings.thresholds, level=level),
    )
    if not has_profile:
        return found
    curve = smooth_curve(event, values, level, settings.smoother)
    return replace(found, hosmer_lemeshow=test, profile=risk_profile(event, values), calibration_curve=curve)
