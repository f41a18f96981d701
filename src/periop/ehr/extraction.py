"""The result of an extraction: the cohort, and an account of how it came about."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from periop.cohort.ledger import Exclusion
from periop.ehr.columns import OUTCOMES, UNKNOWN, roles
from periop.ehr.features.results import LAB_SUMMARIES
from periop.ehr.records import SCHEMAS
from periop.ehr.sources.cleaning import NOBODYS
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology.lab_tests import LabTest
from periop.results import NOT_IN_JSON, Result
from periop.stats.estimate import Estimate
from periop.stats.proportions import proportion

_MOST_SPELLINGS, _LONGEST_SPELLING = 8, 120
_FIELD_NAMES = {"test": "laboratory test"}


@dataclass(frozen=True)
class Prevalence:
    """``known`` operations have an answer, and ``rate`` is among those."""

    events: int
    known: int
    rate: Estimate


@dataclass(frozen=True)
class SurgeryType:
    name: str
    n: int
    outcomes: dict[str, Prevalence]


@dataclass(frozen=True)
class UnusedRows:
    """``first_row`` is in the source's own file, where that is known."""

    reason: str
    n: int
    first_row: int | None


@dataclass(frozen=True)
class TableQuality:
    """``unread`` rows cast doubt on a patient. The rest were ``understood``, whether or not they were of use."""

    table: str
    read: int
    left_out: tuple[UnusedRows, ...]
    unread: int
    understood: float | None
    """As a share of the rows that were read."""

    @property
    def used(self) -> int:
        return self.read - sum(each.n for each in self.left_out)


@dataclass(frozen=True)
class Completeness:
    """How many operations have a predictor, and for a number its quartiles."""

    column: str
    known: int
    quartiles: tuple[float, ...] | None
    unit: str | None


@dataclass(frozen=True, eq=False)
class Extraction(Result):
    """``cohort`` has one row for each of ``n`` index operations, chosen from ``stays`` stays."""

    cohort: pl.DataFrame = field(metadata=NOT_IN_JSON, repr=False)
    source: str
    format: str
    stays: int
    excluded: int
    exclusions: tuple[Exclusion, ...]
    n: int
    patients: int
    outcomes: dict[str, Prevalence]
    unknown_because: dict[str, str]
    surgery_types: tuple[SurgeryType, ...]
    predictors: int
    completeness: tuple[Completeness, ...]
    flags: dict[str, Prevalence]
    tables: tuple[TableQuality, ...]
    unrecognised: dict[str, dict[str, int]]
    unknown_predictors: dict[str, int]
    """The operations for which each predictor, or any of a family such as ``drug_*``, is unknown."""
    retrospective: bool
    rules: tuple[str, ...]


def prevalences(cohort: pl.DataFrame, columns: list[str] | None = None) -> dict[str, Prevalence]:
    counts = {name: (int(cohort[name].sum()), cohort[name].count()) for name in columns or OUTCOMES}
    return {
        name: Prevalence(events, known, proportion(events, known, 0.95))
        for name, (events, known) in counts.items()
    }


def surgery_types(cohort: pl.DataFrame) -> tuple[SurgeryType, ...]:
    groups = cohort.select("surgery_type", *OUTCOMES).partition_by("surgery_type", as_dict=True)
    found = [SurgeryType(str(name), rows.height, prevalences(rows)) for (name,), rows in groups.items()]
    return tuple(sorted(found, key=lambda each: (-each.n, each.name)))


def flag_columns(cohort: pl.DataFrame) -> list[str]:
    prefixes = ("charlson_", "elixhauser_", "drug_")
    return [name for name in cohort.columns if name.startswith(prefixes) and name != "charlson_index"]


def completeness(cohort: pl.DataFrame, tests: Iterable[LabTest]) -> tuple[Completeness, ...]:
    """Of every predictor but the flags, with each laboratory test once."""
    units = {f"lab_{test.name}_{LAB_SUMMARIES[0]}": test.unit for test in tests} | {
        "reference_creatinine": "mg/dL"
    }
    left_out = {*flag_columns(cohort), "history"}
    predictors = set(roles(cohort.columns).predictors)
    found = []
    for column in cohort:
        repeats_a_test = column.name.startswith("lab_") and not column.name.endswith(LAB_SUMMARIES[0])
        if column.name in predictors and column.name not in left_out and not repeats_a_test:
            quartiles = None
            if column.dtype.is_numeric() and column.count():
                quartiles = tuple(column.quantile(share, "linear") or 0.0 for share in (0.25, 0.5, 0.75))
            found.append(Completeness(column.name, column.count(), quartiles, units.get(column.name)))
    return tuple(found)


def table_quality(quality: Quality, procedures: Mapping[str, int]) -> tuple[TableQuality, ...]:
    left_out = quality.left_out + Counter(
        {("operations", reason): count for reason, count in procedures.items()}
    )
    # Nobody knows whose these are, so they cast doubt on nobody, but nor were they understood.
    lost = {table: sum(left_out[table, reason] for reason in NOBODYS) for table in (*SCHEMAS, *quality.read)}
    ranked = sorted(left_out.items(), key=lambda item: (-item[1], item[0]))
    return tuple(
        TableQuality(
            table,
            quality.read[table],
            tuple(
                UnusedRows(key[1], count, quality.first_row.get(key))
                for key, count in ranked
                if key[0] == table
            ),
            quality.unread[table],
            1 - (quality.unread[table] + lost[table]) / quality.read[table] if quality.read[table] else None,
        )
        for table in dict.fromkeys([*SCHEMAS, *+quality.read])
    )


def commonest_unrecognised(quality: Quality) -> dict[str, dict[str, int]]:
    fields: dict[str, Counter[str]] = {}
    for (name, coding), rows in sorted(quality.not_understood.items()):
        text = " ".join(filter(None, coding))[:_LONGEST_SPELLING]
        fields.setdefault(_FIELD_NAMES.get(name, name), Counter())[text] += rows
    return {name: dict(counts.most_common(_MOST_SPELLINGS)) for name, counts in fields.items()}


def unknown_predictors(cohort: pl.DataFrame) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for text, rows in cohort[UNKNOWN].drop_nulls().value_counts().sort(UNKNOWN).iter_rows():
        counts.update({name: rows for name in text.split() if "=" not in name})
    return dict(counts.most_common())
