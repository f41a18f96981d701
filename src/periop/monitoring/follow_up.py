"""Each episode's outcome, from a status column or from dates. Arrays are as in `episodes`."""

from dataclasses import dataclass, field

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.errors import counted
from periop.monitoring.episodes import (
    HORIZON,
    count_reinterventions,
    on_any_record,
    over_patient,
    starts_episode,
)

PENDING = "pending: too recent to judge"
UNKNOWN = "outcome unknown"


@dataclass(frozen=True)
class Outcomes:
    """``left_out`` gives the records that cannot be judged, by reason; a record counts under its first.

    ``event`` is true for known events even among those, so that they can be shown.
    """

    event: BoolArray
    left_out: dict[str, BoolArray] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def is_pending(day: FloatArray, data_end: float, horizon: int = HORIZON) -> BoolArray:
    """Whether the data end before an operation's horizon does. Counting its death would inflate mortality."""
    return day + horizon > data_end


def outcomes_from_dates(
    patient: IntArray,
    day: FloatArray,
    death: FloatArray,
    follow_up_end: float | FloatArray,
    *,
    status: Outcomes | None = None,
    horizon: int = HORIZON,
) -> Outcomes:
    """Death within ``horizon`` days of each record, the last day included.

    A date of death on any of a patient's records holds for them all. ``follow_up_end`` is the last day up to which
    deaths are known: one for everybody, or one per record. Patients with no date of death are alive until then,
    unless there is a ``status`` to say otherwise.
    """
    earliest, latest = (over_patient(extreme, patient, death) for extreme in (np.fmin, np.fmax))
    has_date = ~np.isnan(earliest)
    died = (earliest >= day) & (earliest <= day + horizon)
    disputed = has_date & (died != ((latest >= day) & (latest <= day + horizon)))
    if isinstance(follow_up_end, np.ndarray):
        followed = over_patient(np.fmax, patient, follow_up_end)
        pending = is_pending(day, np.fmax.reduce(followed), horizon)
        # Follow-up that goes on after a death is the registry's, and would have been as short for a survivor.
        pending |= (followed > latest) & is_pending(day - followed, 0, horizon)
        seen_alive = np.fmax(followed, over_patient(np.fmax, patient, day))
        lost = ~has_date & ~(seen_alive >= day + horizon)
    else:
        pending, lost = is_pending(day, follow_up_end, horizon), np.zeros(len(day), dtype=bool)
    left_out = {
        PENDING: pending,
        "the patient's dates of death disagree": disputed,
        "date of death before the operation": earliest < day,
    }
    warnings = []
    if impossible := int((earliest < day).sum()):
        warnings.append(
            f"The date of death is before the operation in {counted(impossible, 'row')}. Check the dates."
        )
    if status is not None:
        left_out |= {reason: rows & ~has_date for reason, rows in status.left_out.items()}
        stated = ~np.any([*status.left_out.values(), np.zeros(len(day), dtype=bool)], axis=0)
        if overruled := int((has_date & stated & (died != status.event)).sum()):
            warnings.append(
                f"In {counted(overruled, 'row')}, the outcome column disagrees with the date of death about death "
                f"within {horizon} days. The date was used."
            )
        died = np.where(has_date, died, status.event)
        lost &= ~status.event
    left_out[f"followed up for less than {horizon} days"] = lost
    return Outcomes(died, left_out, tuple(warnings))


def outcomes_from_status(
    patient: IntArray,
    first: IntArray,
    event: BoolArray,
    known: BoolArray,
    day: FloatArray,
    *,
    fatal: bool = True,
    first_record_only: bool = False,
    horizon: int = HORIZON,
) -> Outcomes:
    """Each episode's outcome, on its first record. ``first`` is the result of an episode rule.

    An event on any of an episode's records is the episode's, since many registers mark only the last operation.
    With ``first_record_only``, each record is trusted to give the status at its own horizon. A ``fatal`` event
    can end only a patient's last episode.
    """
    starts = starts_episode(first)
    # A reoperation may carry the event and yet be in no episode, if it was filtered out.
    on_other_record = count_reinterventions(patient, day, starts, event & (first < 0), horizon=horizon) > 0
    happened = np.where(starts, on_any_record(first, event) | on_other_record, event)
    # Alive at a later operation's horizon is alive at the first one's.
    settled = np.where(starts & fatal, on_any_record(first, known), known) | happened
    warnings = []
    if first_record_only:
        happened, settled = event, known | (settled & ~happened)
    elif moved := int((happened & ~event & ~on_any_record(first, event & (day == day[first]))).sum()):
        warnings.append(
            f"In {counted(moved, 'episode')}, only a later operation has the outcome, and it was counted for the "
            "episode. If it came after the episode's horizon it should not be: settle this with --death-date, or "
            "with --first-record if every row gives the status at its own horizon."
        )
    left_out = {UNKNOWN: ~settled}
    if fatal:
        last_start = over_patient(np.fmax, patient, np.where(starts, day, np.nan))
        # The later record shows that the patient outlived this horizon, even if it is in no episode.
        dies_later = starts & (over_patient(np.fmax, patient, np.where(event, day, np.nan)) > day + horizon)
        if repeated := int((happened & dies_later).sum()):
            warnings.append(
                f"A death is repeated on {counted(repeated, 'earlier episode')} of the same patient. It was "
                f"not counted there, as the patient had another operation more than {horizon} days later."
            )
        happened = happened & ~dies_later
        left_out["recorded as dead, but operated on in a later episode"] = (
            happened & starts & (day < last_start)
        )
    return Outcomes(happened, left_out, tuple(warnings))
