"""Performance within each level of a column."""

from collections.abc import Sequence
from dataclasses import replace

from periop.arrays import BoolArray, FloatArray
from periop.stats.performance.curves import risk_profile
from periop.stats.performance.discrimination import Ranking
from periop.stats.performance.groups import hosmer_lemeshow
from periop.stats.performance.subgroups import SubgroupPerformance
from periop.stats.proportions import proportion
from periop.stats.tally import rows_by_group
from periop.validation.candidates import Candidate
from periop.validation.result import NOT_A_RISK, Breakdown, Subgroup
from periop.validation.settings import Settings
from periop.validation.variables import Levels

MOST_PROFILED = 9  # subgroups, beyond which none has a MADCAP chart


def break_down(
    event: BoolArray, predictors: Sequence[Candidate], by: Levels, settings: Settings
) -> Breakdown:
    pieces = rows_by_group(by.codes, len(by.names))
    members = [(level, rows) for level, rows in zip(by.names, pieces, strict=True) if len(rows)]
    reference, reference_rows = max(members, key=lambda member: event[member[1]].sum())
    references = [Ranking.of(event[reference_rows], each.values[reference_rows]) for each in predictors]
    has_profile = len(members) <= MOST_PROFILED
    groups = []
    for level, rows in members:
        outcome = event[rows]
        found = {
            predictor.name: _measure(
                outcome,
                predictor.values[rows],
                None if rows is reference_rows else ranking,
                settings,
                is_risk=predictor.is_risk,
                has_profile=has_profile,
            )
            for predictor, ranking in zip(predictors, references, strict=True)
        }
        events = int(outcome.sum())
        groups.append(
            Subgroup(level, len(rows), events, proportion(events, len(rows), settings.level), found)
        )
    return Breakdown(reference, tuple(groups))


def _measure(
    event: BoolArray,
    values: FloatArray,
    reference: Ranking | None,
    settings: Settings,
    *,
    is_risk: bool,
    has_profile: bool,
) -> SubgroupPerformance:
    not_a_risk = None if is_risk else NOT_A_RISK
    found = SubgroupPerformance.of(event, values, settings.level, reference, not_a_risk=not_a_risk)
    if not is_risk or settings.suppresses:  # groups of risk within a subgroup are nearly always small
        return found
    return replace(
        found,
        hosmer_lemeshow=replace(hosmer_lemeshow(event, values, groups=settings.groups), groups=()),
        profile=risk_profile(event, values) if has_profile else None,
    )
