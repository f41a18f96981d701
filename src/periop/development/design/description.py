"""The predictors of those with and without the event, for the table of the cohort."""

import numpy as np

from periop.development.design.dataset import MISSING, Category, Dataset, Predictor
from periop.stats.performance.curves import spread
from periop.stats.tally import distinct
from periop.validation.result import Centiles, Characteristic, LevelCount
from periop.vocabulary.inputs import Input, NumberInput

_MOST_LEVELS = 40  # beyond which only the missing answers are counted


def heading(question: Input) -> str:
    """``Albumin (g/L)``."""
    unit = question.unit if isinstance(question, NumberInput) else ""
    return question.label if unit in question.label else f"{question.label} ({unit})"


def characteristics(data: Dataset) -> list[Characteristic]:
    return [_characteristic(predictor, data) for predictor in data.predictors.values()]


def _characteristic(predictor: Predictor, data: Dataset) -> Characteristic:
    question, missing, event = predictor.question, predictor.missing, data.outcome
    names: tuple[str, ...] = ("recorded", MISSING)
    codes, centiles = missing.astype(np.intp), None
    if not isinstance(predictor, Category):
        parts = (~missing, ~missing & ~event, ~missing & event, np.zeros_like(missing))
        centiles = Centiles(*(spread(*distinct(predictor.values[rows])) for rows in parts))
    elif predictor.size <= _MOST_LEVELS:
        names, codes = predictor.question.level_names, predictor.values
    rows, events = (np.bincount(each, minlength=len(names)).tolist() for each in (codes, codes[event]))
    levels = tuple(LevelCount(*level, None) for level in zip(names, rows, events, strict=True) if level[1])
    return Characteristic(
        question.name, heading(question), True, False, levels, centiles, int(missing.sum()), None
    )
