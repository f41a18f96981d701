"""`validate` by unit: each unit's own performance, and then the pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.cohort.load import Cohort
from periop.cohort.units import read_units, units_among
from periop.errors import listed
from periop.messages import Message
from periop.stats.performance.units import UnitPerformance, pool_units
from periop.stats.tally import rows_by_group
from periop.validation.candidates import Candidate
from periop.validation.disclosure import DisclosureControl
from periop.validation.pooling.cautions import about_lost, pooling_cautions
from periop.validation.repeat_operations import allowing_for_repeats
from periop.validation.result import NOT_A_RISK, Validation
from periop.validation.variables import Levels

_TOGETHER = "Together: "


def shown_units(cohort: Cohort, name: str, ledger: DisclosureControl) -> Levels:
    """The analysed rows' units. Those too small to be shown are taken as one, so that no patient is lost."""
    found = units_among(read_units(cohort.data, name)[0], cohort.included)
    blocks, position = np.unique(ledger.pool(found.codes, len(found.labels)), return_inverse=True)
    members = (
        [found.labels[code] for code in np.flatnonzero(position == at).tolist()] for at in range(len(blocks))
    )
    names = (each[0] if len(each) == 1 else f"{_TOGETHER}{listed(each, 5)}" for each in members)
    return Levels(position[found.codes], tuple(names))


def by_unit(
    result: Validation,
    event: BoolArray,
    candidates: Sequence[Candidate],
    units: Levels,
    patients: IntArray | None,
) -> Validation:
    level = result.settings.level
    predictors = {
        each.name: replace(result.predictors[each.name], units=_measure(event, each, units, patients, level))
        for each in candidates
    }
    return replace(result, predictors=predictors)


def _measure(
    event: BoolArray, candidate: Candidate, units: Levels, patients: IntArray | None, level: float
) -> Mapping[str, UnitPerformance]:
    """Just what each unit would find by validating its own rows."""
    found = {}
    for name, rows in zip(units.names, rows_by_group(units.codes, len(units.names)), strict=True):
        own = replace(candidate, values=candidate.values[rows], ranking=candidate.ranking[rows])
        measured = UnitPerformance.of(
            event[rows], own.ranking, own.values if own.is_risk else NOT_A_RISK, level
        )
        found[name] = (
            measured if patients is None else allowing_for_repeats(measured, event[rows], own, patients[rows])
        )
    return found


def with_pooled(result: Validation) -> Validation:
    """The last step, so that what is pooled has already allowed for any imputation."""
    if result.unit is None:
        return result
    pooled = {name: pool_units(each.units, result.settings.level) for name, each in result.predictors.items()}
    predictors = {name: replace(each, pooled=pooled[name]) for name, each in result.predictors.items()}
    found = [(each.label, each.units, pooled[name]) for name, each in predictors.items()]
    said = [
        Message(
            "pool.combined",
            "To hide small counts, these are shown and pooled as one unit: {units}.",
            units=unit.removeprefix(_TOGETHER),
        )
        for unit in found[0][1]
        if result.settings.suppresses and unit.startswith(_TOGETHER)
    ]
    said += [*about_lost(result.units_lost), *pooling_cautions(found, result.is_mortality)]
    if isinstance(result.complete_case, Validation):
        result = replace(result, complete_case=with_pooled(result.complete_case))
    return replace(result, predictors=predictors, warnings=(*result.warnings, *said))
