"""`congenital score`: every record of an extract, with its allocation, groups, flags and risk."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from periop.arrays import BoolArray, IntArray
from periop.congenital.audit import DUPLICATE, ODD_WEIGHT, Audit, age_limit, open_audit
from periop.congenital.coding.code_tables import LAST_DIAGNOSIS_RANK
from periop.congenital.episodes import EpisodeRule, Episodes, form_episodes, rule_for
from periop.congenital.records.quality import record_cautions
from periop.errors import TableError, listed
from periop.messages import Message
from periop.models.catalogue import ModelSource, choose
from periop.models.evaluator import Risks
from periop.options import spelled_out
from periop.scoring.score import Coverage, risk_columns
from periop.scoring.scorer import warn_of
from periop.tables.formats.frames import is_pandas
from periop.tables.layout.header import ROW
from periop.tables.options import TableOptions, TableSource
from periop.tables.reading import reading_of
from periop.tables.writing.files import FilePath
from periop.tables.writing.retyping import with_numbers
from periop.vocabulary.notes import Notes


@dataclass(frozen=True)
class Scored:
    """The extract's own columns, and those to add to them."""

    given: pl.DataFrame
    added: pl.DataFrame
    coverage: Coverage
    is_text: bool
    inputs: tuple[Path, ...]

    @property
    def frame(self) -> pl.DataFrame:
        return self.given.hstack(self.added)


@spelled_out(TableOptions)
def score(
    extract: TableSource,
    tables: FilePath | None = None,
    *,
    model: ModelSource = "prais4",
    episodes: EpisodeRule | None = None,
    as_given: bool = False,
    any_weight: bool = False,
    **options: Unpack[TableOptions],
) -> Any:
    """The extract with ``allocation``, the groups and flags, and the model's risk and note columns added.

    ``tables`` is the folder of UCL's code tables. If the extract names its patients, only the first operation of
    each episode has a risk, so that the risks add up to the expected deaths. A pandas or Polars frame gives a
    frame of the same kind, and a path a Polars one. ``as_given`` accepts a whole column that seems to be empty or
    in another unit, and ``any_weight`` a weight that is implausible for the child's age.
    """
    scored = score_extract(
        extract, tables, options, model, episodes, as_given=as_given, any_weight=any_weight
    )
    if is_pandas(extract):
        kept = extract.rename(columns=_renamed(list(extract.columns), scored.added.columns))
        return kept.assign(**{column.name: column.to_numpy() for column in scored.added})
    frame = with_numbers(scored.given).hstack(scored.added) if scored.is_text else scored.frame
    return frame.lazy() if isinstance(extract, pl.LazyFrame) else frame


def score_extract(
    source: TableSource,
    tables: FilePath | None,
    options: TableOptions,
    model: ModelSource,
    rule: EpisodeRule | None,
    *,
    as_given: bool = False,
    any_weight: bool = False,
) -> Scored:
    target = choose(model)
    rule = rule_for(target, rule)
    audit = open_audit(source, tables, options, whole=True, as_given=as_given, any_weight=any_weight)
    extract, left_out = audit.extract, audit.out_of_scope(age_limit(target)) | audit.miscoded()
    outside = audit.any_of(left_out)
    refusals = _first_reason(left_out).otherwise(extract.age.problems + extract.weight.problems)
    refusals = refusals.otherwise(Notes.where(audit.unweighed()[ODD_WEIGHT], ODD_WEIGHT))
    columns, remarks = _derived(audit, outside), _remarks(audit)
    cautions = list(record_cautions(audit))
    if extract.patients is not None:
        episodes = form_episodes(audit, age_limit(target), rule)
        copies = Notes.where(audit.duplicates.exact >= 0, DUPLICATE)
        later = Notes.where(
            episodes.later, "a further operation in an episode, whose first operation has the risk"
        )
        refusals = copies.otherwise(refusals).otherwise(later)
        refusals = refusals.otherwise(
            Notes.where(
                extract.unidentified, "identifier unknown or unreadable, so it may be a further operation"
            )
        )
        undated = np.isnan(audit.timeline.operation) & ~np.isnan(extract.age.values)
        remarks += Notes.where(undated, "date missing, so it may belong to an earlier episode")
        for reason, earlier in audit.duplicates.probable.items():
            remarks += Notes.where(earlier >= 0, f"probable duplicate ({reason})")
        columns += _episode_columns(audit, episodes)
        cautions += episodes.cautions
    risks = _noted(audit.risks(target), refusals, remarks, audit.illegible_codes)
    scored, bounded = (int(np.count_nonzero(~np.isnan(values))) for values in (risks.risk, risks.low))
    if not bounded:
        raise TableError(
            "congenital.none_scored",
            "No row of {table} could be scored. Row {row}: {note}.",
            table=extract.data.table.name,
            row=int(extract.data.row_numbers[0]),
            note=risks.notes[0],
        )
    added = pl.DataFrame([*columns, *risk_columns(target, risks)])
    given = extract.data.frame.drop(ROW)[list(extract.data.table.columns)]
    if renamed := _renamed(given.columns, added.columns):
        cautions.append(
            Message(
                "congenital.renamed",
                "Columns of the extract were renamed to make room for new ones: {columns}.",
                columns=listed(renamed.values()),
            )
        )
    warn_of(cautions)
    return Scored(
        given.rename(renamed),
        added,
        Coverage(target.name, scored, bounded - scored, len(audit) - bounded, reading_of(extract.data.table)),
        extract.data.table.is_text,
        (*audit.files, *filter(None, [target.path])),
    )


def _first_reason(left_out: dict[str, BoolArray]) -> Notes:
    return Notes(np.select(list(left_out.values()), list(range(1, len(left_out) + 1))), ("", *left_out))


def _remarks(audit: Audit) -> Notes:
    remarks = Notes.where(audit.odd_weight, ODD_WEIGHT)
    remarks += Notes.where(
        (audit.groups.diagnosis_rank > LAST_DIAGNOSIS_RANK) & ~audit.illegible_codes, "no usable diagnosis"
    )
    for name, codes in audit.unknown_codes.items():
        remarks += Notes.where(codes.unreadable, f"{name}: some text is not a code")
        remarks += Notes.where(codes.present, f"{name}: a code is not in the tables")
    return remarks


def _noted(risks: Risks, refusals: Notes, remarks: Notes, illegible: BoolArray) -> Risks:
    """A record with ``illegible`` codes names those, and not each input that they leave open."""
    notes = Notes(np.where(illegible, 0, risks.notes.codes), risks.notes.texts) + remarks
    risk, low, high = (
        np.where(refusals.present, np.nan, values) for values in (risks.risk, risks.low, risks.high)
    )
    return replace(risks, risk=risk, low=low, high=high, notes=refusals.otherwise(notes))


def _derived(audit: Audit, outside: BoolArray) -> list[pl.Series]:
    """PRAiS's two groups are blank outside its scope, so that nobody scores a catheter with them."""
    groups = audit.groups
    names = pl.Series("allocation", [answer.name for answer in groups.allocations.answers], dtype=pl.String)
    inputs = audit.inputs(
        ["specific_procedure", "procedure_group", "primary_diagnosis", "diagnosis_group", *groups.flags]
    )
    procedure, diagnosis = inputs["specific_procedure"], inputs["primary_diagnosis"]
    allocation = names.gather(groups.allocations.codes).set(procedure.is_null(), None)
    return [
        allocation,
        procedure.set(allocation.is_null(), None),
        inputs["procedure_group"].set(pl.Series(outside), None),
        diagnosis,
        pl.Series("diagnosis_rank", groups.diagnosis_rank).set(diagnosis.is_null(), None),
        inputs["diagnosis_group"].set(pl.Series(outside), None),
        *inputs[list(groups.flags)],
    ]


def _episode_columns(audit: Audit, episodes: Episodes) -> list[pl.Series]:
    rows, duplicates = audit.extract.data.row_numbers, audit.duplicates
    copied = np.maximum.reduce([duplicates.exact, *duplicates.probable.values()])
    return [
        _only("duplicate_of_row", rows[copied], copied >= 0),
        _only("episode_row", rows[episodes.first], episodes.first >= 0),
        *(
            _only(f"{kind}_reinterventions", counts, episodes.starts)
            for kind, counts in episodes.reinterventions.items()
        ),
    ]


def _only(name: str, values: IntArray, shown: BoolArray) -> pl.Series:
    return pl.Series(name, values).set(pl.Series(~shown), None)


def _renamed(given: list[str], added: list[str]) -> dict[str, str]:
    """New names for the extract's columns that would clash: an extract often has an allocation of its own."""
    taken, renamed = {*given, *added}, {}
    for name in (name for name in given if name in added):
        renamed[name] = f"{name}_given"
        while renamed[name] in taken:
            renamed[name] += "_given"
        taken.add(renamed[name])
    return renamed
