"""An extract's episodes of surgery, and the reinterventions in each."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.congenital.audit import Audit
from periop.congenital.coding.procedure_types import REINTERVENTIONS
from periop.congenital.records.fields import column_setting
from periop.errors import counted
from periop.messages import Message
from periop.models.catalogue import Target
from periop.monitoring.episodes import (
    chained_episodes,
    count_reinterventions,
    fixed_episodes,
    outside_episodes,
    over_patient,
    starts_episode,
)
from periop.options import check_choice

EpisodeRule = Literal["chained", "fixed"]
EPISODE_METHODS: dict[EpisodeRule, str] = {
    "chained": "Episodes follow PRAiS 4: an operation starts a new one only if it is more than 30 days after the "
    "child’s latest operation and discharge. Only an episode’s first operation is scored.",
    "fixed": "Episodes follow Pagel 2013: each takes in the operations of the 30 days after its first, and only "
    "that first one is scored.",
}


@dataclass(frozen=True)
class Episodes:
    """``first`` is the position of the record that starts each record's episode, or -1 if it is in none."""

    first: IntArray
    reinterventions: dict[str, IntArray]
    """On each episode's first record, the surgical and the catheter procedures of the next 30 days."""
    left_out: dict[str, BoolArray]
    """The records that start no episode that can be judged, by reason."""
    cautions: tuple[Message, ...]

    @property
    def starts(self) -> BoolArray:
        return starts_episode(self.first)

    @property
    def later(self) -> BoolArray:
        return (self.first >= 0) & ~self.starts


def rule_for(target: Target, asked: EpisodeRule | None) -> EpisodeRule:
    """Unless one is asked for, the rule by which the model was fitted: chained for PRAiS 4 and its recalibrations."""
    check_choice("episodes", asked, get_args(EpisodeRule))
    return asked or ("chained" if "procedure_group" in target.model.questions else "fixed")


def form_episodes(audit: Audit, adult_age: float, rule: EpisodeRule, *, weighed: bool = True) -> Episodes:
    """Records outside the audit's scope, or lacking a field, neither start nor extend an episode, as in UCL's code.

    They can be reinterventions. One whose field is there but cannot be read does start an episode, which then has
    no risk: otherwise its reoperation would stand in for it. ``weighed`` says that an episode needs a weight.
    """
    extract, timeline, patients = audit.extract, audit.timeline, audit.extract.patients
    assert patients is not None
    day, original = timeline.operation, audit.duplicates.exact < 0
    illegible = extract.unidentified
    eligible = original & audit.may_qualify & ~audit.any_of(audit.out_of_scope(adult_age)) & ~illegible
    if weighed:
        eligible &= ~np.isnan(extract.weight.values) | extract.weight.illegible
    doubts = {"one identifier, but born over a year apart": timeline.mixed_up}
    cautions = list(timeline.cautions())
    if rule == "fixed":
        first = fixed_episodes(patients, day, eligible=eligible)
    else:
        first = chained_episodes(patients, day, timeline.discharge, eligible=eligible)
        unknown = over_patient(
            np.fmin, patients, np.where(eligible & timeline.discharge_unknown, day, np.nan)
        )
        doubts["may belong to an earlier stay, whose end is unknown"] = day > unknown
        if not extract.has("discharge_date", "discharge_age"):
            cautions.append(
                Message(
                    "congenital.no_discharge",
                    "There is no date or age of discharge, so episodes are chained from the operations alone, and "
                    "some that PRAiS 4 would join stay apart.",
                    "Name the column with {option}.",
                    option=column_setting("discharge_date"),
                )
            )
    if nameless := int((eligible & (patients < 0)).sum()):
        cautions.append(
            Message(
                "congenital.no_patient",
                "No patient is named in {records}. Each was taken as a different child's.",
                records=counted(nameless, "record"),
            )
        )
    counts = {
        kind: count_reinterventions(
            patients, day, starts_episode(first), original & np.isin(audit.extract.types, types)
        )
        for kind, types in REINTERVENTIONS.items()
    }
    # The chained rule can start an episode at the second of two rows for one day. The other is then a reoperation.
    counts["surgical"] += np.bincount(
        first[(first > np.arange(len(day))) & (day == day[first])], minlength=len(day)
    )
    doubts["a code is unknown or unreadable"] = audit.illegible_codes
    left_out = outside_episodes(patients, day, first, eligible, illegible) | doubts
    return Episodes(first, counts, left_out, tuple(cautions))
