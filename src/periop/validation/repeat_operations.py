"""A validation in which one patient may have several rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.stats.performance.clustering import allowing_for, auroc_influence, calibration_influences
from periop.stats.performance.differences import benefit_changes, brier_changes
from periop.validation.candidates import Candidate
from periop.validation.result import Comparison, PatientCount, PredictorPerformance, Validation


def by_patient(
    result: Validation, event: BoolArray, candidates: Sequence[Candidate], codes: IntArray
) -> Validation:
    """With patients counted, and the main intervals widened. A row with no identifier is a patient of its own."""
    patients = np.unique(np.where(codes < 0, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]
    named = {each.name: each for each in candidates}
    areas = {each.name: auroc_influence(event, each.ranking) for each in candidates}

    def widened(found: PredictorPerformance, candidate: Candidate) -> PredictorPerformance:
        influences = {"auroc": areas[candidate.name]}
        influences |= calibration_influences(event, candidate.values) if candidate.is_risk else {}
        changes: dict[str, Any] = {
            name: allowing_for(getattr(found, name), influence, patients)
            for name, influence in influences.items()
        }
        return replace(found, **changes)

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
        predictors={name: widened(found, named[name]) for name, found in result.predictors.items()},
        comparisons=tuple(
            compared(each, named[each.a].values, named[each.b].values) for each in result.comparisons
        ),
    )
