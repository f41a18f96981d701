"""Which operations enter the cohort."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from periop.cohort.ledger import sift
from periop.ehr.records import ANY_TIME, ITS_CODE, NOT_AN_OPERATION, Records, at_latest, is_date_only
from periop.ehr.settings import ExtractionSettings
from periop.ehr.terminology.code_lists import CodeList
from periop.errors import TableError
from periop.messages import Message, Setting
from periop.tables.columns.distinct import per_value

STAY = ["patient_id", "stay_id"]
ADULT_AGE, OLDEST_AGE = 18, 120
UNREAD_FIRST = "a procedure that could not be read may be its first operation"
UNKNOWN_CLASS = "not known to be an inpatient"
AT_DISCHARGE = "its operation bears the time of discharge"
LONG_STAY_DAYS = 2
_FEWEST_TO_TELL = 5
_BRIEF = (pl.col("discharged") - pl.col("admitted") <= timedelta(days=1)).fill_null(value=False)
_OUTSIDE = (at_latest(pl.col("started")) < pl.col("admitted").dt.truncate("1d")) | (
    pl.col("started") > at_latest(pl.col("discharged"))
).fill_null(value=False)


@dataclass(frozen=True, eq=False)
class Selection:
    """``stays`` and ``procedures`` count what was left out, by reason, in the order of the rules.

    Of ``long_stays`` of over two days with an operation, so many had their first ``on_last_day``.
    """

    operations: pl.DataFrame
    stays: dict[str, int]
    procedures: dict[str, int]
    long_stays: int
    on_last_day: int


def age_at(time: pl.Expr) -> pl.Expr:
    """The number of birthdays."""

    def stamp(day: pl.Expr) -> pl.Expr:
        return day.dt.year() * 10_000 + day.dt.month().cast(pl.Int32) * 100 + day.dt.day()

    return (stamp(time) - stamp(pl.col("born"))) // 10_000


def with_deaths(records: Records) -> pl.DataFrame:
    """The patients, with the earliest date of death that any table gives."""
    fatal = records.stays.filter("died_in_hospital").select("patient_id", died="discharged")
    registered = (
        pl.concat([records.deaths, fatal])
        .group_by("patient_id")
        .agg(registered=pl.col("died").min(), listed=True)
    )
    return records.patients.join(registered, on="patient_id", how="left").with_columns(
        died=pl.min_horizontal("died", "registered"), deceased=pl.coalesce("listed", "deceased")
    )


def index_operations(records: Records, settings: ExtractionSettings) -> Selection:
    """The first operation of each adult's inpatient stay. Of codes that share that time, the lowest."""
    operations, procedures = _within_stays(records, settings.lookups.operations)
    first = (
        _without_billed_copies(operations)
        .sort(operations.columns, nulls_last=True)
        .unique(STAY, keep="first", maintain_order=True)
    )
    stays = records.stays.join(first, on=STAY, how="left").join(
        with_deaths(records).select("patient_id", "born", "died"), on="patient_id"
    )
    hours = (pl.col("discharged") - pl.col("admitted")).dt.total_seconds() / 3600
    age, least = age_at(pl.col("started")), settings.min_stay_hours
    in_doubt = pl.lit(_may_have_begun_unread(stays, records, settings.lookups.operations))
    rules = {
        "no operation": pl.col("started").is_null()
        & ~(in_doubt & pl.col("inpatient").fill_null(value=False)),
        "not an inpatient": ~pl.col("inpatient"),
        UNKNOWN_CLASS: pl.col("inpatient").is_null(),
        UNREAD_FIRST: in_doubt,
        "no plausible date of birth": ~age.is_between(0, OLDEST_AGE).fill_null(value=False),
        f"aged under {ADULT_AGE}": age < ADULT_AGE,
        "not yet discharged": pl.col("discharged").is_null(),
        f"a stay of {least:g} hours or less": (hours <= least) & (least > 0),
        "date of death before the operation": at_latest(pl.col("died")) < pl.col("started"),
        AT_DISCHARGE: (pl.col("started") >= at_latest(pl.col("discharged")))
        & (hours > 0)
        & (not settings.trust_operation_dates),
    }
    long = stays.filter(hours > 24 * LONG_STAY_DAYS, pl.col("started").is_not_null())
    last = long.filter(pl.col("started").dt.date() >= pl.col("discharged").dt.date())
    stays, ledger = sift(stays, rules)
    stays = stays.sort("patient_id", "started", "stay_id")
    later = ~pl.col("patient_id").is_first_distinct() & settings.once_per_patient
    stays, repeats = sift(stays, {"not the patient's first": later})
    left_out = dict.fromkeys(rules, 0) | ledger.counts | repeats.counts
    return Selection(stays.select(records.operations.columns), left_out, procedures, long.height, last.height)


def _without_billed_copies(operations: pl.DataFrame) -> pl.DataFrame:
    """A day's untimed codes are the bill for its timed operation if they repeat its code, or are in another system."""
    untimed, day = is_date_only(pl.col("started")), [*map(pl.col, STAY), pl.col("started").dt.date()]
    if operations.select(untimed.all() | ~untimed.any()).item():
        return operations

    def is_shared(*by: str) -> pl.Expr:
        return untimed.any().over(*day, *by) & (~untimed).any().over(*day, *by)

    marked = operations.with_columns(same_code=is_shared("system", "code"), same_system=is_shared("system"))
    is_bill = (pl.col("same_code").any() | ~pl.col("same_system").any()).over(day)
    return marked.filter(~(untimed & is_shared() & is_bill)).select(operations.columns)


def refuse_dates_of_billing(on_last_day: int, long_stays: int, override: Setting | Message) -> None:
    """The counts are those of `Selection`, over a whole hospital."""
    if 2 * on_last_day > long_stays >= _FEWEST_TO_TELL:
        raise TableError(
            "records.dated_at_discharge",
            "In {on_last_day:,} of {stays:,} stays of over two days, the first operation is dated on the day of "
            "discharge. That is usually the date of billing, and the whole stay would seem to precede surgery.",
            "Give the operations their own dates, or if these are right go on with {override}.",
            on_last_day=on_last_day,
            stays=long_stays,
            override=override,
        )


def _may_have_begun_unread(stays: pl.DataFrame, records: Records, rule: CodeList) -> pl.Series:
    """For each stay, whether a procedure that could not be read may be an operation, and before any that was."""
    unread = records.unread_of("operations")
    if unread.is_empty():
        return pl.repeat(False, stays.height, eager=True)
    is_other = pl.col("about").eq_missing(ITS_CODE) & ~_are_operations(
        *unread["system", "code", "display"], rule=rule
    )
    time, named = pl.col("time"), pl.col("named")
    spanned = (at_latest(time) >= pl.col("admitted").dt.truncate("1d")) & (
        time <= at_latest(pl.col("discharged"))
    ).fill_null(value=True)
    was_over = (at_latest(pl.col("until")) < pl.col("admitted").dt.truncate("1d")).fill_null(value=False)
    # Where a stay's operation names it, one with neither a date nor a stay is from the patient's history.
    is_history = (
        pl.col("cause").eq_missing("no started")
        & named.is_null()
        & pl.col("until").is_null()
        & pl.col("started").is_not_null()
        & pl.col("stay_id").is_in(records.operations["stay_id"].drop_nulls().implode())
    )
    found = (
        stays.with_row_index("row")
        .join(
            unread.filter(~is_other).select("patient_id", "time", "until", "cause", named="stay_id"),
            on="patient_id",
        )
        .filter(
            ~is_history,
            (named == pl.col("stay_id")).fill_null(value=True),
            ((time == ANY_TIME) & ~was_over) | spanned,
            (time < pl.col("started")).fill_null(value=True),
        )
    )
    return pl.int_range(stays.height, eager=True).is_in(found["row"].cast(pl.Int64).implode())


def _are_operations(*record: pl.Series, rule: CodeList) -> pl.Series:
    return per_value(lambda *texts: bool(rule.matching(*texts)), pl.Boolean(), *record)


def with_stay_ids(operations: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    """An operation that names no known stay belongs to the latest inpatient stay that spans its time.

    So does one that names a brief or outpatient encounter, such as a visit to theatre, that lay within a longer stay.
    """
    admissions = stays.filter("inpatient")
    is_settled = operations["stay_id"].is_in(admissions.filter(~_BRIEF)["stay_id"].implode())
    is_settled = is_settled.fill_null(value=False)
    if is_settled.all():
        return operations
    started, named = pl.col("started"), pl.col("named")
    is_within = (pl.col("admitted") < started) & (at_latest(started) <= pl.col("discharged")) & ~_BRIEF
    placed = (
        operations.lazy()
        .filter(~is_settled)
        .select("patient_id", "started", named="stay_id")
        .join(admissions.lazy(), on="patient_id")
        .filter(
            ~_OUTSIDE,
            pl.col("admitted") <= at_latest(started),
            named.is_null() | is_within | (~named.is_in(stays["stay_id"].implode()) & ~_BRIEF),
        )
        .group_by("patient_id", "started", stay=named)
        .agg(found=pl.col("stay_id").sort_by(is_within.fill_null(value=False), "admitted", "stay_id").last())
        .rename({"stay": "stay_id"})
    )
    return (
        operations.lazy()
        .join(placed, on=[*STAY, "started"], how="left", maintain_order="left", nulls_equal=True)
        .with_columns(stay_id=pl.coalesce("found", "stay_id"))
        .drop("found")
        .collect(engine="in-memory")
    )


def _within_stays(records: Records, rule: CodeList) -> tuple[pl.DataFrame, dict[str, int]]:
    """The procedures that are operations and fall within a stay."""
    every = records.operations
    operations = every.filter(_are_operations(*every["system", "code", "description"], rule=rule))
    spans = records.stays.select(*STAY, "admitted", "discharged")
    linked = with_stay_ids(operations, records.stays)
    if records.stays["inpatient"].has_nulls():
        # What no admission took may be in a stay of unknown class, which must not count as having no operation.
        unread = records.stays.with_columns(pl.col("inpatient").is_null())
        is_placed = pl.col("stay_id").is_in(spans["stay_id"].implode()).fill_null(value=False)
        linked = pl.concat([linked.filter(is_placed), with_stay_ids(linked.filter(~is_placed), unread)])
    linked = linked.join(spans, on=STAY, how="left")
    # A bill may be stamped at the end of the day of discharge, which must count as dated at discharge.
    ends_long_stay = (pl.col("started").dt.date() == pl.col("discharged").dt.date()) & (
        pl.col("discharged") - pl.col("admitted") > timedelta(days=LONG_STAY_DAYS)
    )
    rules = {
        "in no known stay": pl.col("admitted").is_null(),
        "dated outside its stay": _OUTSIDE & ~ends_long_stay.fill_null(value=False),
    }
    linked, ledger = sift(linked, rules)
    order = [*STAY, "started", "code"]
    linked = linked.select(*order, *(name for name in every.columns if name not in order))
    return linked, {NOT_AN_OPERATION: every.height - operations.height, **ledger.counts}
