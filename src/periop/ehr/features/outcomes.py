"""What happened after each operation: 1, 0, or null where the records cannot establish it."""

from datetime import date, timedelta

import polars as pl

from periop.ehr.columns import CODED_COMPLICATIONS, DAYS_TO_DEATH, FOLLOW_UP_DAYS, HORIZON_DAYS, OUTCOMES
from periop.ehr.features.findings import ALL_NAMES, among, by_case
from periop.ehr.features.history import dated_diagnoses, may_mean, unread_diagnoses
from periop.ehr.features.kidney import kidney_injury
from periop.ehr.features.predictors import Known
from periop.ehr.features.selection import STAY, with_deaths
from periop.ehr.records import ANY_TIME, EVERYTHING, ITS_CODE, Records, at_latest
from periop.ehr.settings import ExtractionSettings
from periop.ehr.terminology.names import may_be_ventilation
from periop.ehr.terminology.translation import LOCAL, SIGNS_OF_DEATH, SNOMED
from periop.tables.columns.distinct import per_value

_PROLONGED = timedelta(hours=48)
_NOT_END_STAGE_EGFR = 30
_LONG_VENTILATION = "long ventilation"


def outcomes_of(
    cases: pl.DataFrame, known: Known, records: Records, settings: ExtractionSettings
) -> pl.DataFrame:
    """The outcomes of ``cases``, about which this was ``known``. Their stays must have ended."""
    diagnoses = dated_diagnoses(cases, records).collect()
    unread = unread_diagnoses(cases, records) if records.unread_of("diagnoses").height else None
    flagged = records.coverage.admission_flags or settings.count_new_codes
    nothing = pl.lit(None)
    found = (
        deaths_of(cases, records, settings)
        .with_columns(
            *_coded_complications(cases, diagnoses if flagged else diagnoses.clear(), unread, settings),
            acute_kidney_injury=pl.when(
                ~_may_be_in_kidney_failure(cases, known, diagnoses, unread, settings)
            ).then(_kidney_injury(cases, known, records)),
            icu_over_48h=_prolonged(cases, records.icu, records.unread_of("icu"))
            if records.coverage.icu
            else nothing,
            ventilation_over_48h=_ventilation(cases, records, settings)
            if records.coverage.ventilation
            else nothing,
        )
        .select(pl.col(*OUTCOMES).cast(pl.Int8), DAYS_TO_DEATH, FOLLOW_UP_DAYS)
    )
    if records.stays.height > 1 and (unfinished := _may_have_gone_on(cases, records.stays)).any():
        in_stay = (name for name in OUTCOMES if name not in HORIZON_DAYS)
        return found.with_columns(
            found[name].set(unfinished & found[name].eq_missing(0), None) for name in in_stay
        )
    return found


def _may_have_gone_on(cases: pl.DataFrame, stays: pl.DataFrame) -> pl.Series:
    """Another stay began on the day of discharge, and no times show that the patient had left."""
    discharged = pl.col("discharged")
    others = stays.filter("inpatient").select(
        "patient_id", other="stay_id", came="admitted", left="discharged"
    )
    rows = cases.select("case", "patient_id", "stay_id", "discharged").join(others, on="patient_id")
    return _among(
        cases,
        rows.filter(
            pl.col("other") != pl.col("stay_id"),
            pl.col("came").is_between(discharged.dt.truncate("1d"), at_latest(discharged)),
            (pl.col("left") > discharged).fill_null(value=True),
        ),
    )


def _kidney_injury(cases: pl.DataFrame, known: Known, records: Records) -> pl.Series:
    """The answer on which every possible baseline agrees. An unread creatinine after the operation may hide a rise."""
    lowest, highest = known.baseline["lowest", "highest"]
    injury = kidney_injury(cases, records.labs, lowest)
    unsure = known.baseline["was_unread"]
    if lowest.ne_missing(highest).any():
        unsure = unsure | injury.ne_missing(kidney_injury(cases, records.labs, highest))
    unread = records.unread_of("labs").filter(pl.col("about").is_in(["creatinine", EVERYTHING]))
    if unread.height:
        time, week_before = pl.col("time"), pl.col("admission_day") - timedelta(days=7)
        rows = cases.join(unread.select("patient_id", "time"), on="patient_id").filter(
            (time == ANY_TIME) | time.is_between(week_before, at_latest(pl.col("discharged")))
        )
        earlier = rows.filter(time <= at_latest(pl.col("started")))
        unsure = unsure | _among(cases, earlier) | (_among(cases, rows) & injury.ne_missing(1))
    return pl.select(pl.when(~unsure).then(injury)).to_series()


def _among(cases: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    return pl.Series(among(cases.height, rows["case"]))


def _ventilation(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> pl.Series:
    """A procedure's code does not say for how long, so a stay that has one and no timed period is unknown.

    So is one whose periods are too short for a code of over 96 hours.
    """
    kind_of = settings.lookups.translator.kind_of

    def is_untimed(system: str, code: str, words: str) -> bool:
        return kind_of(system, code) in ("untimed ventilation", _LONG_VENTILATION) or (
            system in (SNOMED, LOCAL) and bool(may_be_ventilation(words))
        )

    def during_stay(rows: pl.DataFrame) -> pl.Series:
        time = pl.col("time")
        within = time.is_between(pl.col("admission_day"), at_latest(pl.col("discharged"))) | (
            time == ANY_TIME
        )
        stays = cases.select("case", "patient_id", "admission_day", "discharged")
        return _among(cases, stays.join(rows, on="patient_id").filter(within))

    found = _prolonged(cases, records.ventilation, _may_be_ventilation(records))
    coded = pl.concat(
        [
            records.operations.select("patient_id", "system", "code", display="description", time="started"),
            records.unread_of("operations")["patient_id", "system", "code", "display", "time"],
        ]
    )
    coded = coded.filter(per_value(is_untimed, pl.Boolean(), *coded["system", "code", "display"]))
    if coded.is_empty():
        return found
    timed = records.ventilation.select("patient_id", time="started")
    long = coded.filter(per_value(kind_of, pl.String(), *coded["system", "code"]) == _LONG_VENTILATION)
    is_open = (during_stay(coded) & ~during_stay(timed)) | during_stay(long)
    return found.set(is_open & found.eq_missing(0), None)


def _may_be_ventilation(records: Records) -> pl.DataFrame:
    """Unread periods, and unread procedures that lasted some time."""
    is_period = pl.col("until").is_not_null() & pl.col("about").ne_missing(ITS_CODE)
    return records.unread_of("ventilation", "operations").filter(
        (pl.col("kind") == "ventilation") | is_period
    )


def _may_be_in_kidney_failure(
    cases: pl.DataFrame,
    known: Known,
    diagnoses: pl.DataFrame,
    unread: pl.DataFrame | None,
    settings: ExtractionSettings,
) -> pl.Series:
    """End-stage disease is on record, or an unread diagnosis may be that and the eGFR does not rule it out."""
    codes, admitted_with = (
        settings.lookups.kidney,
        ("same_stay", pl.col("present_on_admission").fill_null(value=True)),
    )
    own = diagnoses.filter(*admitted_with)
    failing = own.filter(codes.has(pl.lit(codes.masks(*own["system", "code"])), "end_stage"))
    doubtful = known.baseline["may_end"] | _among(cases, own.filter(~pl.col("system").is_in(codes.systems)))
    if unread is not None:
        own = unread.filter(*admitted_with)
        doubtful |= _among(cases, own.filter((may_mean(own, codes) & codes.bit("end_stage")) > 0))
    disease, egfr = known.predictors["kidney_disease", "egfr"]
    is_poor = (egfr < _NOT_END_STAGE_EGFR).fill_null(value=True)
    return disease.eq_missing("end stage") | _among(cases, failing) | (doubtful & is_poor)


def _coded_complications(
    cases: pl.DataFrame, diagnoses: pl.DataFrame, unread: pl.DataFrame | None, settings: ExtractionSettings
) -> pl.DataFrame:
    """A listed code that was not present on admission. A stay with no such flags has no answer, yes or no."""
    codes = settings.lookups.complications
    flag = pl.col("present_on_admission")
    if settings.count_new_codes:
        seen = (pl.col("before") & ~pl.col("same_stay")).any().over("case", "system", "code")
        if unread is not None:
            seen = pl.when(seen | ~pl.col("case").is_in(unread.filter("before")["case"].implode())).then(seen)
        diagnoses = diagnoses.with_columns(flag.fill_null(seen))
    own = diagnoses.filter("same_stay")
    mask = pl.when(~pl.col("before")).then(codes.masks(*own["system", "code"])).otherwise(0)
    uncovered = ~pl.col("system").is_in(codes.systems) & ~pl.col("before") & flag.ne_missing(True)
    own = own.with_columns(
        new=pl.when(~flag).then(mask).otherwise(0),
        unflagged=pl.when(uncovered)
        .then(pl.lit(ALL_NAMES, pl.UInt64))
        .when(flag.is_null())
        .then(mask)
        .otherwise(0),
    )
    if unread is not None:
        unread = unread.filter("same_stay", ~pl.col("only_before"), flag.ne_missing(True))
        doubts = pl.Series(by_case(cases.height, unread["case"].to_numpy(), may_mean(unread, codes)))
        own = own.with_columns(pl.col("unflagged") | doubts.gather(own["case"]))
    answers = {}
    for name in CODED_COMPLICATIONS:
        systems = [system for rule in codes.rules if rule.name == name for system in rule.systems]
        established = (flag.is_not_null() & pl.col("system").is_in(systems)).any()
        happened, doubtful = (codes.has(pl.col(column).bitwise_or(), name) for column in ("new", "unflagged"))
        answers[name] = pl.when(happened).then(1).when(established & ~doubtful).then(0)
    found = own.group_by("case").agg(**answers)
    return cases.select("case").join(found, on="case", how="left", maintain_order="left").drop("case")


def _prolonged(cases: pl.DataFrame, periods: pl.DataFrame, unread: pl.DataFrame) -> pl.Series:
    """Whether the periods cover more than 48 hours between the operation and discharge.

    Dates without times, and ``unread`` periods, give a least and a most. If 48 hours lies between, it is unknown.
    """
    stays = cases.select("case", "patient_id", "admitted", "discharged", operation="started")
    joined = possible_rows = stays.join(periods, on="patient_id")
    if unread.height:
        maybe = stays.join(unread.select("patient_id", started="time", ended="until"), on="patient_id")
        began = pl.when(pl.col("started") == ANY_TIME).then("admitted").otherwise("started")
        possible_rows = pl.concat([joined, maybe.with_columns(started=began)])
    start, end, operation, discharged = map(pl.col, ("started", "ended", "operation", "discharged"))
    least = _time_covered(
        joined,
        pl.max_horizontal(at_latest(start), at_latest(operation)),
        pl.min_horizontal(end.fill_null(start), discharged),
    )
    most = _time_covered(
        # A period that never ended did not outlast the stay in which it began.
        possible_rows.filter(end.is_not_null() | (at_latest(start) >= pl.col("admitted").dt.truncate("1d"))),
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


def _may_have_died(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> pl.Series:
    """A discharge that is not understood may have been a death, unless the patient came back or deaths are dated.

    So may a diagnosis such as "cause of death unknown", unless the patient came back.
    """
    last = records.stays.group_by("patient_id").agg(pl.col("admitted").max())
    unread = pl.concat(
        [records.unread_of("deaths")["patient_id", "time", "about"], _signs_of_death(records, settings)]
    )
    about, came_back = pl.col("about"), (pl.col("time") < pl.col("admitted")) & (pl.col("time") != ANY_TIME)
    settled = (about.is_in(["discharge", ITS_CODE]) & came_back) | (
        (about == "discharge") & settings.trust_dates_of_death
    )
    unread = unread.join(last, on="patient_id").filter(~settled.fill_null(value=False))
    return cases["patient_id"].is_in(unread["patient_id"].implode())


def _signs_of_death(records: Records, settings: ExtractionSettings) -> pl.DataFrame:
    def is_sign(system: str, code: str) -> bool:
        return settings.lookups.translator.kind_of(system, code) in SIGNS_OF_DEATH

    tables = records.diagnoses.rename({"recorded": "time"}), records.unread_of("diagnoses")
    signs = pl.concat(
        each[*STAY, "time"].filter(per_value(is_sign, pl.Boolean(), *each["system", "code"]))
        for each in tables
    )
    return signs.join(records.stays, on=STAY, how="left").select(
        "patient_id", time=pl.max_horizontal("admitted", at_latest(pl.col("time"))), about=pl.lit(ITS_CODE)
    )


def deaths_of(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> pl.DataFrame:
    def days_to(day: pl.Expr) -> pl.Expr:
        return (day.cast(pl.Date) - pl.col("started").dt.date()).dt.total_days()

    # Nobody has been followed beyond today, unless the records' dates are shifted into the future.
    until, today = pl.lit(settings.deaths_until, pl.Date), date.today()
    until = pl.when(until > today, pl.col("started") <= today).then(today).otherwise(until)
    followed = pl.max_horizontal(
        days_to(until),
        days_to(pl.col("discharged")) + pl.lit(settings.follow_up_days, pl.Int64),
    )
    # "Deceased" is null where nothing says either way, and then an unread record may have been of a death.
    undated = (
        pl.col("deceased").fill_null(_may_have_died(cases, records, settings)) & pl.col("died").is_null()
    )
    return (
        cases.join(with_deaths(records), on="patient_id", how="left", maintain_order="left")
        .select(
            days_to(pl.col("died")).alias(DAYS_TO_DEATH),
            pl.when(~undated).then(followed.clip(0)).alias(FOLLOW_UP_DAYS),
        )
        .with_columns(mortality())
    )
