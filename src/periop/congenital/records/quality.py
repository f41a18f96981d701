"""How complete and how believable an extract is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from periop.arrays import BoolArray
from periop.congenital.audit import ADULT_AGE, Audit
from periop.congenital.coding.code_tables import LAST_DIAGNOSIS_RANK
from periop.congenital.coding.procedure_types import HEART_SURGERY, NO_TYPE
from periop.congenital.records.duplicates import Duplicate
from periop.errors import counted
from periop.messages import Message, Setting
from periop.monitoring.core import NOT_RECORDED
from periop.tables.columns.categories import Categories

_LONGEST_STAY = 365


@dataclass(frozen=True)
class FieldCompleteness:
    """Of ``n`` records, those with each field. These are counts of the extract itself, so have no interval."""

    level: str
    n: int
    recorded: Mapping[str, int]


@dataclass(frozen=True)
class UnknownCode:
    field: str
    code: str
    n: int
    first_row: int


@dataclass(frozen=True)
class Query:
    """Records that need looking at, by their rows as a spreadsheet shows them."""

    problem: str
    rows: tuple[int, ...]


@dataclass(frozen=True)
class ExtractQuality:
    """Of the records that are, or may be, children's heart surgery. Duplicates are those of any procedure."""

    overall: FieldCompleteness
    by_year: tuple[FieldCompleteness, ...]
    by_centre: tuple[FieldCompleteness, ...]
    unknown_codes: tuple[UnknownCode, ...]
    queries: tuple[Query, ...]
    exact_duplicates: tuple[Duplicate, ...]
    probable_duplicates: tuple[Duplicate, ...]
    columns: Mapping[str, Sequence[str]]
    """Where each field was found."""


def assess_quality(audit: Audit, chosen: BoolArray, outcome_known: BoolArray) -> ExtractQuality:
    """``chosen`` marks the records in the period that meet the user's conditions."""
    extract, rows = audit.extract, audit.extract.data.row_numbers
    examined = chosen & _may_be_surgery(audit) & (audit.duplicates.exact < 0)
    recorded = _recorded(audit) | {"outcome": outcome_known}
    unknown = (
        UnknownCode(name, code, len(held), int(rows[held.min()]))
        for name, codes in audit.unknown_codes.items()
        for code, records in codes.records.items()
        if len(held := records[examined[records]])
    )
    queries = (Query(problem, tuple(rows[found & examined].tolist())) for problem, found in _problems(audit))
    exact, probable = audit.duplicates.listed(rows, chosen)
    (overall,) = _completeness(Categories(np.zeros(len(audit), dtype=np.intp), ("All",)), recorded, examined)
    return ExtractQuality(
        overall=overall,
        by_year=tuple(_completeness(years_of(audit), recorded, examined)),
        by_centre=tuple(_completeness(extract.centres, recorded, examined)),
        unknown_codes=tuple(sorted(unknown, key=lambda each: -each.n)),
        queries=tuple(query for query in queries if query.rows),
        exact_duplicates=exact,
        probable_duplicates=probable,
        columns={name: columns for name, columns in extract.columns.items() if name != "synthetic"},
    )


def record_cautions(audit: Audit, chosen: BoolArray | None = None) -> Iterator[Message]:
    """The faults of single records that the reader should know of."""
    chosen = np.ones(len(audit), dtype=bool) if chosen is None else chosen
    examined, rows = chosen & _may_be_surgery(audit), audit.extract.data.row_numbers
    if len(odd := rows[audit.odd_weight & examined]) and not audit.any_weight:
        yield Message(
            "congenital.odd_weight",
            "The weight is implausible for the child's age in {records} (first: row {row}), so it was not used.",
            "If it is right, add {override}.",
            records=counted(len(odd), "record"),
            row=int(odd[0]),
            override=Setting("any_weight", True),
        )
    undiagnosed = int((examined & (audit.groups.diagnosis_rank > LAST_DIAGNOSIS_RANK)).sum())
    if 4 * undiagnosed > examined.sum():
        yield Message(
            "congenital.few_diagnoses",
            "No usable diagnosis is recorded for {count:,} of {operations}, so their risks rest on less than they "
            "should. Check that every column of diagnoses was found.",
            count=undiagnosed,
            operations=counted(int(examined.sum()), "operation"),
        )
    if probable := audit.duplicates.listed(rows, chosen)[1]:
        yield Message(
            "congenital.probable_duplicates",
            "{duplicates} stayed in (first: row {row}, like row {earlier}). A true duplicate would count as a "
            "reintervention or a second episode.",
            duplicates=counted(len(probable), "probable duplicate"),
            row=probable[0].row,
            earlier=probable[0].earlier_row,
        )


def years_of(audit: Audit) -> Categories | None:
    years = np.floor(audit.timeline.years)
    known = np.unique(years[~np.isnan(years)])
    codes = np.where(np.isnan(years), -1, np.searchsorted(known, years))
    return Categories(codes, tuple(f"{year:.0f}" for year in known)) if len(known) else None


def _may_be_surgery(audit: Audit) -> BoolArray:
    return np.isin(audit.extract.types, (*HEART_SURGERY, *NO_TYPE)) & ~(audit.extract.age.values >= ADULT_AGE)


def _recorded(audit: Audit) -> dict[str, BoolArray]:
    extract = audit.extract
    recorded = {
        "age": ~np.isnan(extract.age.values),
        "weight": ~np.isnan(extract.weight.values),
        "type": ~np.isin(extract.types, NO_TYPE),
        "procedure": extract.procedures.present,
        "diagnosis": audit.groups.diagnosis_rank <= LAST_DIAGNOSIS_RANK,
        "comorbidity": extract.comorbidities.present,
    }
    if extract.has("discharge_date", "discharge_age"):
        recorded["discharge"] = ~np.isnan(audit.timeline.discharge)
    return recorded


def _problems(audit: Audit) -> Iterator[tuple[str, BoolArray]]:
    extract, stay = audit.extract, audit.timeline.discharge - audit.timeline.operation
    yield "Age missing or unusable", np.isnan(extract.age.values)
    yield "Weight missing or unusable", np.isnan(extract.weight.values)
    yield "Weight implausible for age", audit.odd_weight
    yield "Procedure type missing or not understood", np.isin(extract.types, NO_TYPE)
    yield "No usable diagnosis", audit.groups.diagnosis_rank > LAST_DIAGNOSIS_RANK
    for name, codes in extract.code_fields.items():
        yield f"Text among the {name} that is not a code", codes.unreadable
    yield "Discharged before the operation", stay < 0
    yield "Discharged over a year after the operation", stay > _LONGEST_STAY
    if extract.patients is not None:
        yield "No patient identifier", extract.patients < 0
        yield "One identifier, but born over a year apart", audit.timeline.mixed_up


def _completeness(
    levels: Categories | None, recorded: Mapping[str, BoolArray], examined: BoolArray
) -> Iterator[FieldCompleteness]:
    if levels is None:
        return
    labels = (*levels.labels, NOT_RECORDED)
    codes = levels.codes % len(labels)
    counts = {
        name: np.bincount(codes[found & examined], minlength=len(labels)) for name, found in recorded.items()
    }
    for code, n in enumerate(np.bincount(codes[examined]).tolist()):
        if n:
            yield FieldCompleteness(labels[code], n, {name: int(each[code]) for name, each in counts.items()})
