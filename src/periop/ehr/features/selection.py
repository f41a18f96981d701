"""Which operations enter the cohort."""

from dataclasses import dataclass

import polars as pl

from periop.ehr.records import Records, at_latest
from periop.ehr.settings import Settings
from periop.ehr.terminology.code_lists import CodeList
from periop.tables.columns.distinct import per_value

STAY = ["patient_id", "stay_id"]
ADULT_AGE, OLDEST_AGE = 18, 120
NOT_AN_OPERATION = "a procedure that is not an operation"
_OUTSIDE = (at_latest(pl.col("started")) < pl.col("admitted").dt.truncate("1d")) | (
    pl.col("started") > at_latest(pl.col("discharged"))
).fill_null(value=False)


@dataclass(frozen=True, eq=False)
class Selection:
    """``stays`` and ``procedures`` count what was left out, by reason, in the order of the rules."""

    operations: pl.DataFrame
    stays: dict[str, int]
    procedures: dict[str, int]


def age_at(time: pl.Expr) -> pl.Expr:
    """The number of birthdays."""

    def stamp(day: pl.Expr) -> pl.Expr:
        return day.dt.year() * 10_000 + day.dt.month().cast(pl.Int32) * 100 + day.dt.day()

    return (stamp(time) - stamp(pl.col("born"))) // 10_000


def with_deaths(records: Records) -> pl.DataFrame:
    """The patients, with the earliest date of death that any table gives."""
    registered = records.deaths.group_by("patient_id").agg(registered=pl.col("died").min(), listed=True)
    return records.patients.join(registered, on="patient_id", how="left").with_columns(
        died=pl.min_horizontal("died", "registered"),
        deceased=pl.col("deceased") | pl.col("listed").is_not_null(),
    )


def index_operations(records: Records, settings: Settings) -> Selection:
    """The first operation of each adult's inpatient stay. Of codes that share that time, the lowest."""
    operations, procedures = _within_stays(records, settings.lookups.operations)
    first = operations.sort(operations.columns, nulls_last=True).unique(
        STAY, keep="first", maintain_order=True
    )
    stays = records.stays.join(first, on=STAY, how="left").join(
        with_deaths(records).select("patient_id", "born", "died"), on="patient_id"
    )
    hours = (pl.col("discharged") - pl.col("admitted")).dt.total_seconds() / 3600
    age, least = age_at(pl.col("started")), settings.min_stay_hours
    rules = {
        "no operation": pl.col("started").is_null(),
        "not an inpatient": ~pl.col("inpatient"),
        "no plausible date of birth": ~age.is_between(0, OLDEST_AGE).fill_null(value=False),
        f"aged under {ADULT_AGE}": age < ADULT_AGE,
        "not yet discharged": pl.col("discharged").is_null(),
        f"a stay of {least:g} hours or less": (hours <= least) & (least > 0),
        "date of death before the operation": at_latest(pl.col("died")) < pl.col("started"),
        "not the patient's first": ~pl.col("patient_id").is_first_distinct() & settings.once_per_patient,
    }
    stays, left_out = _sift(stays.sort("patient_id", "started", "stay_id"), rules)
    return Selection(stays.select(records.operations.columns), left_out, procedures)


def with_stay_ids(operations: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """An operation that names no stay belongs to the latest inpatient stay that spans its time."""
    if not operations["stay_id"].has_nulls():
        return operations
    placed = (
        operations.filter(pl.col("stay_id").is_null())
        .select("patient_id", "started")
        .join(stays, on="patient_id")
        .filter(~_OUTSIDE, "inpatient", pl.col("admitted") <= at_latest(pl.col("started")))
        .group_by("patient_id", "started")
        .agg(found=pl.col("stay_id").sort_by("admitted", "stay_id").last())
    )
    linked = operations.join(placed, on=["patient_id", "started"], how="left", maintain_order="left")
    return linked.with_columns(stay_id=pl.coalesce("stay_id", "found")).drop("found")


def _within_stays(records: Records, rule: CodeList) -> tuple[pl.DataFrame, dict[str, int]]:
    """The procedures that are operations and fall within a stay."""
    every = records.operations
    counts = per_value(
        lambda *record: bool(rule.matching(*record)), pl.Boolean(), *every["system", "code", "description"]
    )
    operations = every.filter(counts)
    spans = records.stays.select(*STAY, "admitted", "discharged")
    linked = with_stay_ids(operations, records.stays).join(spans, on=STAY, how="left")
    rules = {"in no known stay": pl.col("admitted").is_null(), "dated outside its stay": _OUTSIDE}
    linked, left_out = _sift(linked, rules)
    order = [*STAY, "started", "code"]
    linked = linked.select(*order, *(name for name in every.columns if name not in order))
    return linked, {NOT_AN_OPERATION: every.height - operations.height, **left_out}


def _sift(rows: pl.DataFrame, rules: dict[str, pl.Expr]) -> tuple[pl.DataFrame, dict[str, int]]:
    counts = {}
    for reason, applies in rules.items():
        kept = rows.filter(~applies.fill_null(value=False))
        counts[reason], rows = rows.height - kept.height, kept
    return rows, counts
