"""From records to the cohort table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from periop.ehr.columns import DATE, PATIENT, RETROSPECTIVE, STAY, SYNTHETIC
from periop.ehr.features.outcomes import outcomes_of
from periop.ehr.features.predictors import cases_of, predictors_of
from periop.ehr.features.selection import index_operations
from periop.ehr.records import Records
from periop.ehr.settings import Settings


@dataclass(frozen=True, eq=False)
class Assembled:
    """``stays`` and ``procedures`` count what was left out, by reason."""

    cohort: pl.DataFrame
    stays: Counter[str]
    procedures: Counter[str]


def assemble(parts: Iterable[Records], settings: Settings, *, synthetic: bool = False) -> Assembled:
    """The cohort, in order of date. Each patient's records must all be in one of the parts."""
    frames = []
    stays: Counter[str] = Counter()
    procedures: Counter[str] = Counter()
    for records in parts:
        selection = index_operations(records, settings)
        stays.update(selection.stays)
        procedures.update(selection.procedures)
        cases = cases_of(records, selection.operations)
        known = predictors_of(cases, records, settings)
        frames.append(known.hstack(outcomes_of(cases, known, records, settings)))
    marks = {RETROSPECTIVE: settings.retrospective, SYNTHETIC: synthetic}
    cohort = pl.concat(frames).with_columns(
        pl.lit("yes" if mark else "no").alias(name) for name, mark in marks.items()
    )
    return Assembled(cohort.sort(DATE, PATIENT, STAY), stays, procedures)
