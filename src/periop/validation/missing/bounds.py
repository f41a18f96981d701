"""How far the patients who were lost to missing answers could move O/E, whatever those answers were."""

from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.cohort.load import Cohort
from periop.cohort.predictions import Prediction
from periop.validation.result import WITHHELD, Bounds, Validation


def with_bounds(result: Validation, cohort: Cohort) -> Validation:
    """For each risk. ``cohort`` still has all the patients whose outcome is known."""
    if not any(_lacks_answers(each)[cohort.included].any() for each in cohort.predictions):
        return result
    found = {}
    for prediction in cohort.predictions:
        rows = cohort.included & ~_outside_limits(prediction)
        n, events = int(rows.sum()), int(cohort.outcome[rows].sum())
        if not prediction.is_risk:
            continue
        # The totals are those of the flow of patients, which shows them only if it safely can.
        if result.settings.suppresses and (result.lost_rate.note == WITHHELD or n < cohort.included.sum()):
            continue
        least, most = (float(np.sort(end[rows]).sum()) for end in _range(prediction))
        if most > 0:
            found[prediction.name] = Bounds(
                n, events, least, most, events / most, events / least if least else None
            )
    return replace(result, observed_expected_bounds=found, lost_to_missing_answers=True)


def _outside_limits(prediction: Prediction) -> BoolArray:
    codes = [getattr(text, "code", "") for text in prediction.reasons.texts]
    return np.asarray((np.array(codes) == "note.outside_limits")[prediction.reasons.codes])


def _lacks_answers(prediction: Prediction) -> BoolArray:
    return np.isnan(prediction.values) & ~_outside_limits(prediction)


def _range(prediction: Prediction) -> tuple[FloatArray, FloatArray]:
    """Where nothing is known, the risk is anything from 0 to 1."""
    given = prediction.risks or prediction.answers
    assert given
    return np.nan_to_num(given.low, nan=0).clip(0, 1), np.nan_to_num(given.high, nan=1).clip(0, 1)
