"""What was known about each patient before an operation. Training and live scoring both come through here."""

from datetime import timedelta
from functools import lru_cache

import numpy as np
import polars as pl

from periop.ehr.features.comorbidity import charlson_columns, conditions
from periop.ehr.features.history import known_diagnoses, known_labs
from periop.ehr.features.kidney import kidney_function
from periop.ehr.features.selection import STAY, age_at, with_stay_ids
from periop.ehr.neighbourhoods import zip_key
from periop.ehr.records import SCHEMAS, TIME, Records, at_latest
from periop.ehr.settings import Settings
from periop.ehr.terminology.code_lists import CodeList, code_key
from periop.tables.columns.distinct import per_value

LAB_DAYS = 365
LAB_SUMMARIES = ("last", "min", "max", "count")
UNCLASSIFIED = "unclassified"


def predictors(records: Records, operations: pl.DataFrame, settings: Settings | None = None) -> pl.DataFrame:
    """One row of predictors for each of ``operations``, in their order, from what was known before it began.

    ``operations`` has ``patient_id``, ``started``, ``system`` and ``code``, and may have the other columns of the
    operations table. For an operation that is still to come, a column ``as_of`` says what time it is now.
    """
    settings = settings or Settings()
    return predictors_of(cases_of(records, operations), records, settings)


def cases_of(records: Records, operations: pl.DataFrame) -> pl.DataFrame:
    """Operations, numbered by ``case``, with their stay and patient. Only what precedes ``cut_off`` is known."""
    wanted = SCHEMAS["operations"] | {"as_of": TIME}
    operations = operations.select(
        (pl.col(name) if name in operations else pl.lit(None)).cast(kind).alias(name)
        for name, kind in wanted.items()
    )
    return (
        with_stay_ids(operations, records.stays)
        .lazy()
        .with_row_index("case")
        .join(records.stays.lazy(), on=STAY, how="left", maintain_order="left")
        .join(
            records.patients.lazy().drop("died", "deceased"),
            on="patient_id",
            how="left",
            maintain_order="left",
        )
        .with_columns(
            cut_off=pl.min_horizontal("started", "as_of"),
            admitted=pl.coalesce("admitted", "started"),
            age=age_at(pl.col("started")),
        )
        .with_columns(admission_day=pl.col("admitted").dt.truncate("1d"))
        .collect(engine="in-memory")
    )


def predictors_of(cases: pl.DataFrame, records: Records, settings: Settings) -> pl.DataFrame:
    lookups = settings.lookups
    history = known_diagnoses(cases, records, settings)
    labs = known_labs(cases, records, settings, LAB_DAYS)
    parts = [
        cases.select(
            *STAY,
            pl.col("started").dt.date().alias("date"),
            *("race", "age", "sex", "admission_urgency", "admission_source"),
            (pl.col("started").dt.date() - pl.col("admitted").dt.date())
            .dt.total_days()
            .alias("days_before_operation"),
            "surgeon",
        ),
        _procedure(cases, lookups.operations),
        _neighbourhood(cases, settings.neighbourhoods),
        history.select(_comorbidity_columns(lookups.charlson, lookups.elixhauser)),
        _drugs(cases, records, lookups.drugs),
        kidney_function(cases, labs, history["kidney"], lookups.kidney),
        _lab_summaries(cases, labs, list(lookups.laboratory.tests), recorded=records.coverage.labs),
    ]
    return pl.DataFrame([column for part in parts for column in part])


@lru_cache(maxsize=4)
def _comorbidity_columns(charlson: CodeList, elixhauser: CodeList) -> list[pl.Expr]:
    history = pl.when(pl.col("charlson").is_null()).then(pl.lit("unknown")).otherwise(pl.lit("known"))
    return [
        history.alias("history"),
        *(
            column.alias(f"charlson_{name}")
            for name, column in charlson_columns(pl.col("charlson"), charlson).items()
        ),
        *(
            flag.alias(f"elixhauser_{name}")
            for name, flag in conditions(pl.col("elixhauser"), elixhauser).items()
        ),
    ]


def _procedure(cases: pl.DataFrame, rule: CodeList) -> pl.DataFrame:
    """The booked procedure if there is one, as a path whose prefixes are its ancestors: ``icd9proc:H:3615``."""

    def described(system: str, code: str, description: str) -> dict[str, str]:
        found = rule.matching(system, code, description)
        name, group = (found[0].name, found[0].group) if found else (UNCLASSIFIED, "")
        return {
            "procedure": ":".join(filter(None, (system, group, code_key(code, system)))),
            "surgery_type": name,
        }

    booked = pl.col("booked_code").is_not_null()
    chosen = cases.select(
        pl.when(booked).then(pl.coalesce("booked_system", "system")).otherwise("system").alias("system"),
        pl.coalesce("booked_code", "code").alias("code"),
        pl.when(~booked | (pl.col("booked_code") == pl.col("code"))).then("description"),
    )
    found = per_value(described, pl.Struct({"procedure": pl.String, "surgery_type": pl.String}), *chosen)
    return found.struct.unnest().with_columns(surgery_type=pl.coalesce(cases["surgery_type"], "surgery_type"))


def _neighbourhood(cases: pl.DataFrame, table: pl.DataFrame | None) -> pl.DataFrame:
    zips = per_value(zip_key, pl.String(), cases["zip"]).to_frame()
    return zips if table is None else zips.join(table, on="zip", how="left", maintain_order="left")


def _drugs(cases: pl.DataFrame, records: Records, classes: CodeList) -> pl.DataFrame:
    """The classes started on the day of admission and before the operation."""
    given = (
        cases.lazy()
        .select("case", "patient_id", "admission_day", "cut_off")
        .join(records.medications.lazy(), on="patient_id")
        .filter(
            pl.col("started").dt.truncate("1d") == pl.col("admission_day"),
            at_latest(pl.col("started")) < pl.col("cut_off"),
        )
        .collect(engine="in-memory")
    )
    masks = (
        given.select("case", mask=classes.masks(*given["system", "code", "drug"]))
        .group_by("case")
        .agg(pl.col("mask").bitwise_or())
    )
    day_over = pl.col("cut_off") >= pl.col("admission_day") + timedelta(days=1)
    day_begun = pl.col("cut_off") > pl.col("admission_day")
    placeable = (day_begun if records.coverage.medication_times else day_over) & records.coverage.medications
    return (
        cases.select("case", "admission_day", "cut_off")
        .join(masks, on="case", how="left", maintain_order="left")
        .select(pl.when(placeable).then(pl.col("mask").fill_null(0)))
        .select(
            classes.has(pl.col("mask"), name).cast(pl.Int8).alias(f"drug_{name}") for name in classes.names
        )
    )


def _lab_summaries(
    cases: pl.DataFrame, labs: pl.DataFrame, tests: list[str], *, recorded: bool
) -> pl.DataFrame:
    value = pl.col("value")
    found = labs.group_by("case", "test").agg(
        # Of results taken together, the highest, so that the order of the rows has no say.
        last=pl.when(pl.col("taken") == pl.col("taken").max()).then(value).max(),
        min=value.min(),
        max=value.max(),
        count=pl.len(),
    )
    grid = np.full((len(tests), len(LAB_SUMMARIES), cases.height), np.nan)
    if recorded:
        grid[:, LAB_SUMMARIES.index("count")] = 0
    test = found["test"].cast(pl.Enum(tests)).to_physical().to_numpy()
    grid[test, :, found["case"].to_numpy()] = found.select(LAB_SUMMARIES).to_numpy()
    return pl.DataFrame(
        pl.Series(f"lab_{name}_{summary}", values, nan_to_null=True).cast(
            pl.Int32 if summary == "count" else pl.Float64
        )
        for name, summaries in zip(tests, grid, strict=True)
        for summary, values in zip(LAB_SUMMARIES, summaries, strict=True)
    )
