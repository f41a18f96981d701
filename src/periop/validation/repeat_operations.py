"""A validation in which one patient may have several rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.stats.performance.clustering import (
    allowing_for,
    auroc_influence,
    clusters_of,
    widened_for_clusters,
)
from periop.stats.performance.differences import benefit_changes, brier_changes
from periop.stats.performance.units import UnitPerformance
from periop.validation.candidates import Candidate
from periop.validation.result import Comparison, PatientCount, PredictorPerformance, Validation

_Measured = TypeVar("_Measured", PredictorPerformance, UnitPerformance)


def by_patient(
    result: Validation, event: BoolArray, candidates: Sequence[Candidate], codes: IntArray
) -> Validation:
    """With patients counted, and the main intervals widened. A row with no identifier is a patient of its own."""
    patients = clusters_of(codes)
    named = {each.name: each for each in candidates}
    areas = {each.name: auroc_influence(event, each.ranking) for each in candidates}

    def compared(pair: Comparison, a: FloatArray, b: FloatArray) -> Comparison:
        return replace(
            pair,
            auroc_difference=allowing_for(pair.auroc_difference, areas[pair.b] - areas[pair.a], patients),
            brier_difference=allowing_for(pair.brier_difference, brier_changes(event, a, b), patients),
            net_benefit_differences=tuple(
                allowing_for(each, benefit_changes(event, a, b, each.threshold), patients)
                for each in pair.net_benefit_differences
            ),
        )

    count = PatientCount(int(patients.max()) + 1, len(np.unique(patients[event])))
    return replace(
        result,
        # Beside the rows' own counts, these would leave the few repeats by subtraction.
        patients=PatientCount(None, None) if result.settings.suppresses else count,
        rate=allowing_for(result.rate, event.astype(np.float64), patients),
        predictors={
            name: allowing_for_repeats(found, event, named[name], codes)
            for name, found in result.predictors.items()
        },
        comparisons=tuple(
            compared(each, named[each.a].values, named[each.b].values) for each in result.comparisons
        ),
    )


def allowing_for_repeats(
    found: _Measured, event: BoolArray, candidate: Candidate, codes: IntArray
) -> _Measured:
    risk = candidate.values if candidate.is_risk else None
    return widened_for_clusters(found, event, risk, clusters_of(codes), candidate.ranking)
