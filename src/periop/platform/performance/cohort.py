"""The stored operations as the table that ``ehr extract`` writes, with outcomes as far as they are known today."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from itertools import chain
from typing import Any

import polars as pl
from sqlalchemy import Text, select, type_coerce

from periop.ehr.columns import (
    COMPLICATIONS,
    DATE,
    DAYS_TO_DEATH,
    FOLLOW_UP_DAYS,
    OUTCOMES,
    PATIENT,
    RETROSPECTIVE,
    STAY,
    SYNTHETIC,
)
from periop.ehr.features.outcomes import mortality
from periop.ehr.features.selection import LONG_STAY_DAYS, refuse_dates_of_billing
from periop.ehr.records import SourceCoverage
from periop.messages import Message, Setting
from periop.platform.db.database import Database
from periop.platform.db.queries import setting
from periop.platform.db.schema import cases, operations, patients
from periop.platform.scoring.gaps import DISCHARGES
from periop.platform.scoring.reading import shares_understood
from periop.platform.scoring.rules import RecordRules, deaths_complete_until

BEGAN, DAYS_TO_DISCHARGE = "began_at", "days_to_discharge"
IF_DEATHS_ARE_DATED = "days_to_discharge_if_deaths_are_dated"
"""Stands in for the days to discharge, where those are withheld because of an unread discharge code."""
INSTANT = pl.Datetime("us", "UTC")
_DAYS_BEFORE = "days_before_operation"
SETTLING = timedelta(days=30)
_OUTCOMES = {
    **dict.fromkeys(COMPLICATIONS, pl.Int8()),
    DAYS_TO_DEATH: pl.Int64(),
    **dict.fromkeys((DAYS_TO_DISCHARGE, IF_DEATHS_ARE_DATED), pl.Int64()),
}


def as_text(column: Any) -> Any:
    """A JSON column, left for Polars to parse."""
    return type_coerce(column, Text)


def frame_of(rows: Sequence[Any], schema: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(list(map(tuple, rows)), dict(schema), orient="row")


def unpacked(column: str, schema: Mapping[str, Any]) -> pl.Expr:
    return pl.col(column).str.json_decode(pl.Struct(schema)).struct.unnest()


def stored_cohort(
    database: Database, rules: RecordRules, features: Sequence[str] | None = None
) -> pl.DataFrame:
    """With every feature, or those named, and a last column of when each operation began."""
    wanted = {
        name: pl.String() if name == DATE else kind
        for name, kind in rules.features.items()
        if name not in (PATIENT, STAY) and (features is None or name in (DATE, _DAYS_BEFORE, *features))
    }
    texts = map(as_text, (cases.c.features, cases.c.outcomes, patients.c.banner))
    query = select(*cases.c["patient_id", "stay_id", "began_at"], *texts).join(patients)
    schema = {
        PATIENT: pl.String,
        STAY: pl.String,
        BEGAN: INSTANT,
        **dict.fromkeys(("x", "y", "banner"), pl.String),
    }
    with database.reading() as connection:
        until = deaths_complete_until(connection, rules.options, database.now().date())
        result = connection.execute(query, execution_options={"yield_per": 10_000})
        parts = [
            frame_of(rows, schema).select(
                *(PATIENT, STAY, BEGAN),
                *(
                    unpacked("x", wanted),
                    unpacked("y", _OUTCOMES),
                    unpacked("banner", {SYNTHETIC: pl.Boolean}),
                ),
            )
            for rows in chain([[]], result.partitions())
        ]
    options, today, discharge = rules.options, database.now().date(), pl.col(DAYS_TO_DISCHARGE)

    def days_to(day: date | None) -> pl.Expr:
        return (pl.lit(day, pl.Date) - pl.col(DATE)).dt.total_days()

    # Whatever the options promise, nobody has been followed beyond today.
    followed = pl.max_horizontal(days_to(until), discharge + pl.lit(options.follow_up_days, pl.Int64)).clip(
        upper_bound=days_to(today)
    )
    rows = pl.concat(parts)
    if rows[IF_DEATHS_ARE_DATED].count() and _deaths_go_by_dates(database):
        rows = rows.with_columns(discharge.fill_null(pl.col(IF_DEATHS_ARE_DATED)))
    if not options.trust_operation_dates:
        _check_dates(rows)
    return (
        rows.with_columns(pl.col(DATE).str.to_date("%Y-%m-%d"))
        # The days to discharge are withheld from a patient who died on an unknown date.
        .with_columns(pl.when(discharge.is_not_null()).then(followed.clip(0)).alias(FOLLOW_UP_DAYS))
        .with_columns(*mortality(), pl.lit("no").alias(RETROSPECTIVE))
        .with_columns(
            pl.when(pl.col(SYNTHETIC).any()).then(pl.lit("yes")).otherwise(pl.lit("no")).alias(SYNTHETIC)
        )
        .select(
            PATIENT, STAY, *wanted, *OUTCOMES, DAYS_TO_DEATH, FOLLOW_UP_DAYS, RETROSPECTIVE, SYNTHETIC, BEGAN
        )
        .sort(DATE, PATIENT, STAY)
    )


def _check_dates(rows: pl.DataFrame) -> None:
    long = rows.filter(pl.col(_DAYS_BEFORE) + pl.col(DAYS_TO_DISCHARGE) > LONG_STAY_DAYS)[DAYS_TO_DISCHARGE]
    override = Message("records.in_config", "trust_operation_dates in {config}", config=Setting("config"))
    refuse_dates_of_billing(int((long == 0).sum()), len(long), override)


def _deaths_go_by_dates(database: Database) -> bool:
    with database.reading() as connection:
        discharges = shares_understood(connection).get(DISCHARGES)
        carried = SourceCoverage.of_names(setting(connection, "feed_carries", []))
    return discharges is not None and carried.deaths_go_by_dates(discharges.unread, discharges.held)


def settled_cohort(
    database: Database, rules: RecordRules, features: Sequence[str] | None = None
) -> pl.DataFrame:
    """`stored_cohort`, with no complications from the first recent operation whose patient is still in hospital.

    Complications are known at discharge, and patients without them go home first. So later operations must wait.
    """
    cohort = stored_cohort(database, rules, features)
    recent = (operations.c.status == "performed") & (operations.c.began_at > database.now() - SETTLING)
    with database.reading() as connection:
        rows = connection.execute(select(operations.c.began_at, operations.c.details).where(recent))
        until = min((began for began, details in rows if details["in_hospital"]), default=None)
    # Death's follow-up is withheld where the records cannot tell it.
    untold = {name: name if name in COMPLICATIONS else FOLLOW_UP_DAYS for name in OUTCOMES}
    cohort = cohort.with_columns(
        (pl.col(name).is_null() & pl.col(column).is_null()).alias(never_known(name))
        for name, column in untold.items()
    )
    if until is None:
        return cohort
    return cohort.with_columns(
        pl.when(pl.col(BEGAN) < until).then(name).alias(name) for name in COMPLICATIONS
    )


def never_known(outcome: str) -> str:
    """The column of `settled_cohort` that marks an outcome which the records cannot tell, however long one waits."""
    return f"{outcome}_is_unknown"


def is_synthetic(cohort: pl.DataFrame) -> bool:
    return bool((cohort[SYNTHETIC] == "yes").any())
