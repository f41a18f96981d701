"""Operations grouped into episodes, so that neither a death nor a survival counts twice.

Every array has an entry per record, in any order. ``patient`` is a code from 0, or -1 where it is unknown; such a
record is a patient of its own. Days are whole numbers held as floats, with NaN where they are missing.
"""

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray

HORIZON = 30
_LISTED = 65_536  # records that are made Python numbers at a time
LATER_OPERATION = "a further operation in an episode"


def fixed_episodes(
    patient: IntArray, day: FloatArray, *, eligible: BoolArray | None = None, horizon: int = HORIZON
) -> IntArray:
    """For each record, the position of the record that starts its episode; -1 if it is undated or not eligible.

    An episode takes in the operations up to ``horizon`` days after its first, the last day included. Operations on
    one day keep their order. The rule of Pagel and others' 2013 report on paediatric cardiac surgery.
    """
    # Most patients have one operation, and need no sorting.
    counted = ~np.isnan(day) & (True if eligible is None else eligible)
    recurs = np.append(
        np.bincount(patient[counted & (patient >= 0)], minlength=patient.max(initial=0) + 1) > 1, False
    )[patient]
    order, is_new = _in_sequence(patient, day, counted & recurs)
    days, starts = day[order], is_new.copy()
    later = np.flatnonzero(~is_new)
    ends = 0.0
    for some in np.split(later, range(_LISTED, len(later), _LISTED)):
        for position, today, before, follows_first in zip(
            some.tolist(),
            days[some].tolist(),
            days[some - 1].tolist(),
            is_new[some - 1].tolist(),
            strict=True,
        ):
            if follows_first:
                ends = before + horizon
            if today > ends:
                starts[position], ends = True, today + horizon
    first = np.arange(len(day))
    first[~counted] = -1
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first


def chained_episodes(
    patient: IntArray,
    day: FloatArray,
    discharge: FloatArray,
    *,
    eligible: BoolArray | None = None,
    horizon: int = HORIZON,
) -> IntArray:
    """Like `fixed_episodes`, by the rule of PRAiS 4.

    An episode runs on until an operation is more than ``horizon`` days after every earlier operation and
    discharge. Operations on one day go in order of discharge, a missing one last.
    """
    order, is_new = _in_sequence(patient, day, eligible, discharge)
    if not len(order):
        return np.full(len(day), -1)
    days, busy_until = day[order], np.fmax(day, discharge)[order]
    # Each patient is moved past the one before, so that one running maximum serves them all.
    shift = np.cumsum(is_new) * np.ceil(busy_until.max() - days.min() + 1)
    latest = np.maximum.accumulate(busy_until + shift) - shift
    return _first_records(order, is_new | (days > np.roll(latest, 1) + horizon), len(day))


def starts_episode(first: IntArray) -> BoolArray:
    """Which records start an episode, given the result of either rule."""
    return np.asarray(first == np.arange(len(first)))


def on_any_record(first: IntArray, records: BoolArray) -> BoolArray:
    """The starts of the episodes that hold one of these ``records``."""
    found = np.zeros(len(first), dtype=bool)
    found[first[records & (first >= 0)]] = True
    return found


def count_reinterventions(
    patient: IntArray, day: FloatArray, starts: BoolArray, procedures: BoolArray, *, horizon: int = HORIZON
) -> IntArray:
    """For each record in ``starts``, how many of the patient's ``procedures`` follow it within ``horizon`` days.

    One on the same day follows it if it comes later in the arrays. Other records get 0.
    """
    if not procedures.any():
        return np.zeros(len(day), dtype=np.intp)
    concerned = np.isin(patient, patient[procedures & (patient >= 0)])
    order, is_new = _in_sequence(patient, day, (starts | procedures) & concerned)
    counts = np.zeros(len(day), dtype=np.intp)
    if len(order):
        moment = day[order] + np.cumsum(is_new) * np.ceil(np.ptp(day[order]) + horizon + 1)
        so_far = np.cumsum(procedures[order])
        counts[order] = so_far[np.searchsorted(moment, moment + horizon, side="right") - 1] - so_far
    return np.where(starts, counts, 0)


def over_patient(combine: np.ufunc, patient: IntArray, values: FloatArray) -> FloatArray:
    """For each record, ``np.fmin`` or ``np.fmax`` of the values on all its patient's records."""
    given = ~np.isnan(values) & (patient >= 0)
    if not given.any():
        return values
    combined = np.full(patient.max() + 1, np.nan)
    combine.at(combined, patient[given], values[given])
    found = combined[patient]
    np.copyto(found, values, where=patient < 0)
    return found


def on_patient(patient: IntArray, records: BoolArray) -> BoolArray:
    """All the records of the patients who have one of these ``records``."""
    return records | np.isin(patient, patient[records & (patient >= 0)]) if records.any() else records


def outside_episodes(
    patient: IntArray, day: FloatArray, first: IntArray, eligible: BoolArray, illegible: BoolArray
) -> dict[str, BoolArray]:
    """The records that start no episode, or may start none, by reason. ``illegible`` ones name no clear patient.

    An undated operation may have been the first of any of its patient's episodes, or have carried its death.
    """
    undated = np.isnan(day)
    return {
        "date missing": undated,
        "patient unknown or unreadable": illegible,
        LATER_OPERATION: (first >= 0) & ~starts_episode(first),
        "another of the patient's operations has no date": on_patient(patient, undated & eligible) & eligible,
    }


def _in_sequence(
    patient: IntArray, day: FloatArray, eligible: BoolArray | None, *ties: FloatArray
) -> tuple[IntArray, BoolArray]:
    """The dated, eligible records by patient and day, and which of them is its patient's first."""
    rows = np.flatnonzero(~np.isnan(day) & (True if eligible is None else eligible))
    order = rows[np.lexsort([key[rows] for key in (*ties, day, patient)])]
    return order, (np.diff(patient[order], prepend=-2) != 0) | (patient[order] < 0)


def _first_records(order: IntArray, starts: BoolArray, size: int) -> IntArray:
    first = np.full(size, -1)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first
