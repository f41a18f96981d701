"""What happened after each operation: 1, 0, or null where the records cannot establish it."""

from datetime import timedelta

import polars as pl

from periop.ehr.columns import CODED_COMPLICATIONS, DAYS_TO_DEATH, FOLLOW_UP_DAYS, HORIZON_DAYS, OUTCOMES
from periop.ehr.features.history import dated_diagnoses
from periop.ehr.features.kidney import kidney_injury
from periop.ehr.features.selection import with_deaths
from periop.ehr.records import Records, at_latest
from periop.ehr.settings import Settings

_PROLONGED = timedelta(hours=48)


def outcomes_of(
    cases: pl.DataFrame, known: pl.DataFrame, records: Records, settings: Settings
) -> pl.DataFrame:
    """The outcomes of ``cases``, whose predictors are ``known``. Their stays must have ended."""
    diagnoses = dated_diagnoses(cases, records).collect()
    flagged = records.coverage.admission_flags or settings.count_new_codes
    end_stage = (known["kidney_disease"] == "end stage").fill_null(value=False) | _admitted_in_kidney_failure(
        cases, diagnoses, settings
    )
    nothing = pl.lit(None)
    return (
        _deaths(cases, records, settings)
        .with_columns(
            *_coded_complications(cases, diagnoses if flagged else diagnoses.clear(), settings),
            acute_kidney_injury=pl.when(~end_stage).then(
                kidney_injury(cases, records.labs, known["reference_creatinine"])
            ),
            icu_over_48h=_prolonged(cases, records.icu) if records.coverage.icu else nothing,
            ventilation_over_48h=_prolonged(cases, records.ventilation)
            if records.coverage.ventilation
            else nothing,
        )
        .select(pl.col(*OUTCOMES).cast(pl.Int8), DAYS_TO_DEATH, FOLLOW_UP_DAYS)
    )


def _admitted_in_kidney_failure(
    cases: pl.DataFrame, diagnoses: pl.DataFrame, settings: Settings
) -> pl.Series:
    codes = settings.lookups.kidney
    own = diagnoses.filter("same_stay", pl.col("present_on_admission").fill_null(value=True))
    failing = own.filter(codes.has(pl.lit(codes.masks(*own["system", "code"])), "end_stage"))
    return cases["case"].is_in(failing["case"].implode())


def _coded_complications(cases: pl.DataFrame, diagnoses: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A listed code that was not present on admission. A stay with no such flags has no answer, yes or no."""
    codes = settings.lookups.complications
    flag = pl.col("present_on_admission")
    if settings.count_new_codes:
        seen = (pl.col("before") & ~pl.col("same_stay")).any().over("case", "system", "code")
        diagnoses = diagnoses.with_columns(flag.fill_null(seen))
    own = diagnoses.filter("same_stay")
    mask = pl.when(~pl.col("before")).then(codes.masks(*own["system", "code"])).otherwise(0)
    own = own.with_columns(
        new=pl.when(~flag).then(mask).otherwise(0), unflagged=pl.when(flag.is_null()).then(mask).otherwise(0)
    )
    answers = {}
    for name in CODED_COMPLICATIONS:
        systems = [system for rule in codes.rules if rule.name == name for system in rule.systems]
        established = (flag.is_not_null() & pl.col("system").is_in(systems)).any()
        happened, doubtful = (codes.has(pl.col(column).bitwise_or(), name) for column in ("new", "unflagged"))
        answers[name] = pl.when(happened).then(1).when(established & ~doubtful).then(0)
    found = own.group_by("case").agg(**answers)
    return cases.select("case").join(found, on="case", how="left", maintain_order="left").drop("case")


def _prolonged(cases: pl.DataFrame, periods: pl.DataFrame) -> pl.Series:
    """Whether the periods cover more than 48 hours between the operation and discharge.

    Dates without times give a least and a most; the answer is unknown if 48 hours lies between them.
    """
    joined = cases.select("case", "patient_id", "admitted", "discharged", operation="started").join(
        periods, on="patient_id"
    )
    start, end, operation, discharged = map(pl.col, ("started", "ended", "operation", "discharged"))
    least = _time_covered(
        joined,
        pl.max_horizontal(at_latest(start), at_latest(operation)),
        pl.min_horizontal(end.fill_null(start), discharged),
    )
    most = _time_covered(
        # A period that never ended did not outlast the stay in which it began.
        joined.filter(end.is_not_null() | (at_latest(start) >= pl.col("admitted").dt.truncate("1d"))),
        pl.max_horizontal(start, operation),
        pl.min_horizontal(at_latest(end), at_latest(discharged)),
    )
    certain, possible = (
        pl.col("case").is_in(each.filter(pl.col("time") > _PROLONGED)["case"].implode())
        for each in (least, most)
    )
    return cases.select(pl.when(certain).then(1).when(~possible).then(0)).to_series()


def _time_covered(periods: pl.DataFrame, start: pl.Expr, end: pl.Expr) -> pl.DataFrame:
    """Each case's total time, in which overlaps count once."""
    reached = pl.col("end").cum_max().shift().over("case")
    return (
        periods.select("case", start=start, end=end)
        .filter(pl.col("end") > pl.col("start"))
        .sort("case", "start")
        .select("case", time=(pl.col("end") - pl.max_horizontal("start", reached)).clip(timedelta(0)))
        .group_by("case")
        .sum()
    )


def mortality() -> list[pl.Expr]:
    """Death by each horizon, from the days to death and of follow-up.

    A horizon counts only once deaths are complete for the whole of it, whether or not the patient has died.
    """
    died, follow_up = pl.col(DAYS_TO_DEATH), pl.col(FOLLOW_UP_DAYS)
    return [
        pl.when(follow_up >= days).then((died <= days).fill_null(value=False)).cast(pl.Int8).alias(name)
        for name, days in HORIZON_DAYS.items()
    ]


def _deaths(cases: pl.DataFrame, records: Records, settings: Settings) -> pl.DataFrame:
    def days_to(day: pl.Expr) -> pl.Expr:
        return (day.cast(pl.Date) - pl.col("started").dt.date()).dt.total_days()

    followed = pl.max_horizontal(
        days_to(pl.lit(settings.deaths_until)),
        days_to(pl.col("discharged")) + pl.lit(settings.follow_up_days, pl.Int64),
    )
    undated = pl.col("deceased") & pl.col("died").is_null()
    return (
        cases.join(with_deaths(records), on="patient_id", how="left", maintain_order="left")
        .select(
            days_to(pl.col("died")).alias(DAYS_TO_DEATH),
            pl.when(~undated).then(followed.clip(0)).alias(FOLLOW_UP_DAYS),
        )
        .with_columns(mortality())
    )
