"""Very many different risks as a few thousand, so that they can be resampled."""

from dataclasses import replace

import numpy as np

from periop.development.design.dataset import Dataset, Number

_FROM_PATTERNS = 100_000
_STEPS = 256  # to each unit of log odds


def with_rounded_risks(data: Dataset) -> Dataset:
    """As many patients, if their log odds are their only predictor. Rounding moves no risk by over 0.2% of itself."""
    log_odds, *others = data.predictors.values()
    if others or data.patterns[-1] < _FROM_PATTERNS or data.datasets > 1 or data.is_clustered:
        return data
    assert isinstance(log_odds, Number)
    places = np.rint(log_odds.values * _STEPS).astype(np.intp)
    places -= (lowest := places.min())
    patients = np.bincount(places)
    events = np.bincount(places[data.outcome], minlength=len(patients))
    del places
    used = np.flatnonzero(patients)
    sizes = np.column_stack([events, patients - events]).ravel()
    values = np.repeat((used + lowest) / _STEPS, patients[used])
    return Dataset(
        {log_odds.question.name: replace(log_odds, values=values)},
        outcome=np.repeat(np.tile([True, False], len(patients)), sizes),
        patterns=np.repeat(np.arange(len(used)), patients[used]),
        rows=data.clusters,
        clusters=data.clusters,
    )
