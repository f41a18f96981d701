"""Each episode's outcome, from a status column or from dates. Arrays are as in `episodes`."""

from dataclasses import dataclass, field

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.deaths import DEATH_UNKNOWN, DatesOfDeath
from periop.errors import counted
from periop.messages import Message, Setting
from periop.monitoring.episodes import (
    HORIZON,
    count_reinterventions,
    on_any_record,
    on_patient,
    over_patient,
    starts_episode,
)

PENDING = "pending: too recent to judge"
UNKNOWN = "outcome unknown"
LOST = "followed up for less than"


@dataclass(frozen=True)
class Outcomes:
    """``left_out`` gives the records that cannot be judged, by reason; a record counts under its first.

    ``event`` is true for known events even among those, so that they can be shown.
    """

    event: BoolArray
    left_out: dict[str, BoolArray] = field(default_factory=dict)
    warnings: tuple[Message, ...] = ()


def is_pending(day: FloatArray, data_end: float, horizon: int = HORIZON) -> BoolArray:
    """Whether the data end before an operation's horizon does. Counting its death would inflate mortality."""
    return day + horizon > data_end


def outcomes_from_dates(
    patient: IntArray,
    day: FloatArray,
    death: DatesOfDeath,
    follow_up_end: float | FloatArray,
    *,
    status: Outcomes | None = None,
    horizon: int = HORIZON,
) -> Outcomes:
    """Death within ``horizon`` days of each record, the last day included.

    A date of death on any of a patient's records holds for them all. ``follow_up_end`` is the last day up to which
    deaths are known: one for everybody, or one per record. Patients with no date of death are alive until then,
    unless there is a ``status`` to say otherwise. A date that is unknown is settled only by a later operation, or by
    a status that agrees with all the other dates.
    """
    earliest, latest = (over_patient(extreme, patient, death.day) for extreme in (np.fmin, np.fmax))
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
    undated = on_patient(patient, death.unknown) & ~has_date
    if undated.any():
        undated &= ~(over_patient(np.fmax, patient, day) > day + horizon)
    warnings = []
    if impossible := int((earliest < day).sum()):
        warnings.append(
            Message(
                "follow_up.death_before_operation",
                "The date of death is before the operation in {rows}, which cannot be used. Check the dates.",
                rows=counted(impossible, "row"),
            )
        )
    if status is not None:
        left_out |= {reason: rows & ~has_date for reason, rows in status.left_out.items()}
        stated = ~np.any([*status.left_out.values(), np.zeros(len(day), dtype=bool)], axis=0)
        if overruled := int((has_date & stated & (died != status.event)).sum()):
            warnings.append(
                Message(
                    "follow_up.status_overruled",
                    "In {rows}, the outcome column disagrees with the date of death about death within {horizon} "
                    "days. The date was used.",
                    rows=counted(overruled, "row"),
                    horizon=horizon,
                )
            )
        else:
            undated &= ~stated
        died = np.where(has_date, died, status.event)
        lost &= ~status.event
    left_out |= {DEATH_UNKNOWN: undated, f"{LOST} {horizon} days": lost}
    return Outcomes(died, left_out, tuple(warnings))


def outcomes_from_status(
    patient: IntArray,
    first: IntArray,
    event: BoolArray,
    known: BoolArray,
    day: FloatArray,
    *,
    illegible: BoolArray | None = None,
    fatal: bool = True,
    first_record_only: bool = False,
    horizon: int = HORIZON,
) -> Outcomes:
    """Each episode's outcome, on its first record. ``first`` is the result of an episode rule.

    An event on any of an episode's records is the episode's, since many registers mark only the last operation.
    With ``first_record_only``, each record is trusted to give the status at its own horizon. A ``fatal`` event
    can end only a patient's last episode. An ``illegible`` status, unlike a blank one, may have been the event.
    """
    starts = starts_episode(first)

    def in_episode(records: BoolArray) -> BoolArray:
        # A reoperation may carry the event and yet be in no episode, if it was filtered out.
        outside = count_reinterventions(patient, day, starts, records & (first < 0), horizon=horizon) > 0
        return np.where(starts, on_any_record(first, records) | outside, records)

    happened = in_episode(event)
    # Alive at a later operation's horizon is alive at the first one's.
    settled = np.where(starts & fatal, on_any_record(first, known), known) | happened
    warnings = []
    if first_record_only:
        happened, settled = event, known | (settled & ~happened)
    else:
        if illegible is not None and illegible.any():
            settled &= happened | ~in_episode(illegible)
        only_later = happened & ~event
        if only_later.any() and (
            moved := int((only_later & ~on_any_record(first, event & (day == day[first]))).sum())
        ):
            warnings.append(
                Message(
                    "follow_up.only_later_operation",
                    "In {episodes}, only a later operation has the outcome, and it was counted for the episode.",
                    "To count only deaths within the first operation's horizon, give {death_date}.",
                    "If every row gives the status at its own horizon, add {first_record}.",
                    episodes=counted(moved, "episode"),
                    death_date=Setting("death_date"),
                    first_record=Setting("first_record", True),
                )
            )
    left_out = {UNKNOWN: ~settled}
    if fatal:
        starts_again = day < over_patient(np.fmax, patient, np.where(starts, day, np.nan))
        # The later record shows that the patient outlived this horizon, even if it is in no episode.
        dies_later = starts & (over_patient(np.fmax, patient, np.where(event, day, np.nan)) > day + horizon)
        if repeated := int((happened & dies_later).sum()):
            warnings.append(
                Message(
                    "follow_up.death_repeated",
                    "A death is repeated on {episodes} of the same patient. It was not counted there, as the patient "
                    "had another operation more than {horizon} days later.",
                    episodes=counted(repeated, "earlier episode"),
                    horizon=horizon,
                )
            )
        happened = happened & ~dies_later
        left_out["recorded as dead, but operated on in a later episode"] = happened & starts & starts_again
    return Outcomes(happened, left_out, tuple(warnings))
