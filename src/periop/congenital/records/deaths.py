"""Death within 30 days of each episode's first operation, from whatever an extract records."""

import re
from dataclasses import dataclass, replace

import numpy as np

from periop.arrays import BoolArray
from periop.cohort.calendar import Day
from periop.cohort.outcomes import read_outcome
from periop.congenital.audit import Audit
from periop.congenital.episodes import Episodes
from periop.congenital.records.extract import Extract
from periop.congenital.records.fields import column_setting
from periop.errors import InputError, TableError, counted, listed
from periop.messages import Message, Setting
from periop.monitoring.episodes import HORIZON, on_any_record, on_patient, over_patient
from periop.monitoring.follow_up import (
    PENDING,
    UNKNOWN,
    is_pending,
    outcomes_from_dates,
    outcomes_from_status,
)
from periop.tables.columns.loaded import LoadedTable
from periop.tables.columns.mapping import ColumnMapping
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import is_missing

_OUTCOMES = ("death_date", "death_age", "status_30d")
_UNPLACED = "died in hospital on an unknown day"
_AUDIT_WORDS = {"a": "alive", "d": "dead", "died in hospital": "dead"}


@dataclass(frozen=True)
class Deaths:
    """``died`` marks a child's death on the episode that it ends or, if there is none, on each record before it."""

    died: BoolArray
    left_out: dict[str, BoolArray]
    after_later_operation: BoolArray
    """Episodes survived for 30 days, whose child died within 30 days of a later operation in the episode."""
    warnings: tuple[Message, ...]
    method: str

    @property
    def known(self) -> BoolArray:
        """Whether the record says enough. One that is merely too recent does."""
        lacking = [rows for reason, rows in self.left_out.items() if reason != PENDING]
        return np.asarray(~np.logical_or.reduce(lacking))


def require_follow_up(extract: Extract) -> None:
    """Refuse an extract from which deaths cannot be counted once each."""
    table, absent = extract.data.table, []
    if not extract.has("patient", "hospital_number"):
        absent.append(
            Message(
                "congenital.no_patients",
                "{table} has no patient identifier, without which a death could count twice.",
                "Name its column with {option}.",
                table=table.name,
                option=column_setting("patient"),
            )
        )
    if not extract.has(*_OUTCOMES):
        absent.append(
            Message(
                "congenital.no_outcomes",
                "{table} has no date of death, age at death or 30-day status; the status at discharge misses deaths "
                "at home.",
                "Name a column with {options}.",
                table=table.name,
                options=list(map(column_setting, _OUTCOMES)),
            )
        )
    if absent:
        raise TableError(
            "congenital.no_follow_up",
            "{absent}\nIts columns are: {columns}.",
            absent=absent,
            columns=listed(table.columns, 50),
        )


def find_deaths(
    audit: Audit, episodes: Episodes, end: Day | None, event: object, *, unknown_alive: bool = False
) -> Deaths:
    """``end`` is the last day up to which deaths are known. ``event`` is the 30-day status that means death."""
    extract, timeline, patients = audit.extract, audit.timeline, audit.extract.patients
    assert patients is not None
    day, from_dates = timeline.operation, extract.has("death_date", "death_age")
    stated, fatal, followed = None, np.zeros(len(audit), dtype=bool), timeline.follow_up
    known, death = fatal, timeline.death
    if extract.has("status_30d"):
        fatal, known = _read_status(extract, event)
        # UCL's "unknown" is a child who could not be traced, not a cell that was lost or a death with no date.
        lost = extract.data.states("status_30d").unreadable | on_patient(patients, death.unknown)
        settled = known | (unknown_alive & ~lost)
        stated = outcomes_from_status(patients, episodes.first, fatal, settled, day, first_record_only=True)
    # Ages are not on one calendar, so the end of everybody's follow-up is applied separately.
    outcomes = outcomes_from_dates(
        patients, day, death, np.inf if followed is None else followed, status=stated
    )
    undated = np.isnan(over_patient(np.fmin, patients, death.day))
    fatal = np.where(undated, fatal, outcomes.event)
    died_some_day = undated & (
        over_patient(np.fmax, patients, timeline.died_in_hospital.astype(np.float64)) > 0
    )
    unplaced = died_some_day & ~known & ~(over_patient(np.fmax, patients, day) > day + HORIZON)
    pending, sentence, cautions = _pending(audit, end, needed=from_dates and followed is None)
    if unjudged := int((unplaced & episodes.starts).sum()):
        cautions.append(
            Message(
                "congenital.death_unplaced",
                "In {episodes} the child died in hospital, but there is no date of death or discharge. They are left "
                "out, which lowers the mortality: add the dates.",
                episodes=counted(unjudged, "episode"),
            )
        )
    counted_once = over_patient(np.fmax, patients, (outcomes.event & episodes.starts).astype(np.float64)) > 0
    fatal_later = on_any_record(episodes.first, episodes.later & fatal)
    source = "the recorded death" if from_dates else "the recorded 30-day status"
    unknown = f"An unknown status is {'taken as alive' if unknown_alive else 'excluded'}."
    return Deaths(
        died=outcomes.event
        & (episodes.starts | ~(counted_once | episodes.later))
        & (audit.duplicates.exact < 0),
        left_out=outcomes.left_out | {PENDING: pending | outcomes.left_out[PENDING], _UNPLACED: unplaced},
        after_later_operation=fatal_later & ~counted_once,
        warnings=(*(stated.warnings if stated and not from_dates else ()), *outcomes.warnings, *cautions),
        method=f"The outcome is death within 30 days of an episode’s first operation, day 30 included, from {source}. "
        + (
            unknown
            if UNKNOWN in outcomes.left_out
            else "A child with no recorded death is taken to be alive."
        )
        + sentence,
    )


def _pending(audit: Audit, given: Day | None, *, needed: bool) -> tuple[BoolArray, str, list[Message]]:
    """The records too recent to judge, a sentence for the methods, and any warning.

    An end of follow-up is ``needed`` when survival is only the absence of a death.
    """
    when, calendar, nobody = audit.timeline.when, audit.timeline.calendar, np.zeros(len(audit), dtype=bool)
    if when is None or np.isnan(when).all():
        if given is not None:
            raise InputError(
                "congenital.needs_dates",
                "{option} needs dates of operation, and there are none.",
                option=Setting("follow_up_end"),
                field="follow_up_end",
            )
        caution = Message(
            "congenital.follow_up_assumed",
            "With no dates, every child is taken to have been followed up for 30 days.",
        )
        return nobody, "", [caution] if needed else []
    end, cautions = calendar.parse(given, "follow_up_end", audit.extract.data.table.options), []
    if end is None:
        if not needed:
            return nobody, "", []
        end = float(np.nanmax(when))
        cautions.append(
            Message(
                "congenital.follow_up_end_assumed",
                "Deaths are taken to be known up to the last operation, on {day}, so the 30 days before it are "
                "pending.",
                "If they are known to another day, give it with {option}.",
                day=calendar.label(end),
                option=Setting("follow_up_end"),
            )
        )
    return is_pending(when, end), f" Deaths are known up to {calendar.label(end)}.", cautions


def _read_status(extract: Extract, event: object) -> tuple[BoolArray, BoolArray]:
    """Read under the column's own name, which may say that "yes" means alive. The audit writes ``A. Alive``."""
    data = extract.data
    entry = data.entry("status_30d")
    name = entry.column or "status_30d"
    if event is None:
        words = {
            text: re.sub(r"^\w\. ?(?=[a-z])", "", text.strip().casefold())
            for text in data.texts("status_30d")[0]
        }
        # Any entry in ``values`` is taken as the user's word on what "yes" means, so only the audit's words go there.
        meant = {
            text: _AUDIT_WORDS.get(word, word) for text, word in words.items() if text not in entry.values
        }
        spelt_out = {text: word for text, word in meant.items() if word in _AUDIT_WORDS.values()}
        unknown = [text for text, word in meant.items() if text and (word == "u" or is_missing(word))]
        entry = entry.model_copy(
            update={"values": spelt_out | entry.values, "missing": (*entry.missing, *unknown)}
        )
    table = replace(data.table, mapping=ColumnMapping({name: entry.model_dump(exclude_none=True)}))
    return read_outcome(LoadedTable(table, [name]), name, None if event is None else as_text(event))
