"""When diagnoses and laboratory results became known, and so which of them a predictor may use."""

from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl

from periop.ehr.features.comorbidity import conditions_in
from periop.ehr.features.findings import ALL_NAMES, ListFindings, Masks, by_case
from periop.ehr.features.selection import STAY
from periop.ehr.records import ANY_TIME, ITS_CODE, Records, at_latest
from periop.ehr.settings import ExtractionSettings
from periop.ehr.terminology.code_lists import CodeList
from periop.tables.columns.distinct import per_value

_RECORDED, _BEGAN = pl.col("recorded"), pl.col("began")
_IS_SPANNED = (
    _BEGAN.is_null()
    & pl.col("index_stay").is_not_null()
    & (pl.col("admission_day") <= _RECORDED)
    & (at_latest(pl.col("discharged")) >= _RECORDED).fill_null(value=True)
)
_IS_STAMPED = (_RECORDED.eq(_BEGAN) | _RECORDED.eq(_BEGAN.dt.truncate("1d"))).fill_null(value=False)
_PLACED = {
    "same_stay": ((pl.col("stay_id") == pl.col("index_stay")) | _IS_SPANNED).fill_null(value=False),
    "began": pl.when(_IS_SPANNED).then("admitted").otherwise(_BEGAN),
}
_KNOWN = pl.coalesce(
    pl.when(~_IS_STAMPED).then(_RECORDED), pl.when(~pl.col("same_stay")).then(pl.coalesce("ended", _RECORDED))
)
_BEFORE = (at_latest(pl.col("known")) < pl.col("cut_off")).fill_null(value=False)


def dated_diagnoses(cases: pl.DataFrame, records: Records, rows: pl.DataFrame | None = None) -> pl.LazyFrame:
    """Every diagnosis of each case's patient, with whether it was known ``before`` and is of the ``same_stay``.

    One without a date of its own became known when its stay ended. So did one that bears its stay's start, which is
    how many systems date the codes assigned after discharge. One that names no known stay is of the case's if that
    spans it. ``rows`` stand in for the diagnoses.
    """
    spans = records.stays.lazy().select(*STAY, began="admitted", ended="discharged")
    return (
        cases.lazy()
        .select(
            "case", "patient_id", "cut_off", "admitted", "admission_day", "discharged", index_stay="stay_id"
        )
        .join(
            (records.diagnoses if rows is None else rows).lazy().join(spans, on=STAY, how="left"),
            on="patient_id",
        )
        .with_columns(**_PLACED)
        .with_columns(known=_KNOWN)
        .with_columns(before=_BEFORE)
    )


def unread_diagnoses(cases: pl.DataFrame, records: Records) -> pl.DataFrame:
    """`dated_diagnoses`, for those that could not be read. One that cannot be placed may be both before and after."""
    recorded = pl.col("recorded")
    placed = dated_diagnoses(cases, records, records.unread_of("diagnoses").rename({"time": "recorded"}))
    nowhere = pl.col("began").is_null() & (recorded == ANY_TIME).fill_null(value=True)
    return placed.with_columns(
        before=pl.col("before") | nowhere,
        same_stay=pl.col("same_stay") | nowhere,
        only_before=pl.col("before") & (recorded != ANY_TIME).fill_null(value=True),
    ).collect(engine="in-memory")


def may_mean(unread: pl.DataFrame, codes: CodeList, *more: str) -> Masks:
    """For each unread record, the list's names that it may have. ``more`` is any column of words."""

    def names(about: str, system: str, *record: str) -> int:
        is_narrow = about == ITS_CODE and (more or system in codes.systems)
        return codes.bits(system, *record) if is_narrow else ALL_NAMES

    return per_value(names, pl.UInt64(), *unread["about", "system", "code", *more]).to_numpy()


def known_diagnoses(
    cases: pl.DataFrame, records: Records, settings: ExtractionSettings
) -> list[ListFindings]:
    """By the lists of Charlson, Elixhauser and kidney disease.

    A case is covered if a diagnosis was known in the list's systems. Otherwise any unread one puts all in doubt.
    """
    admitted_with = pl.col("present_on_admission")
    in_hindsight = pl.col("same_stay") & settings.retrospective
    known = (
        dated_diagnoses(cases, records)
        .filter(pl.col("before") | (in_hindsight & admitted_with))
        .select("case", "system", "code")
        .collect(engine="in-memory")
    )
    lookups = settings.lookups
    found = conditions_in(known, cases.height, (lookups.charlson, lookups.elixhauser, lookups.kidney))
    if records.unread_of("diagnoses").is_empty():
        return found
    unread = unread_diagnoses(cases, records)
    unread = unread.filter(pl.col("before") | (in_hindsight & admitted_with.fill_null(value=True)))
    case = unread["case"].to_numpy()
    doubts = (
        np.where(each.covered[case], may_mean(unread, each.codes), np.uint64(ALL_NAMES)) for each in found
    )
    return [
        replace(each, doubt=each.doubt | by_case(cases.height, case, masks))
        for each, masks in zip(found, doubts, strict=True)
    ]


def known_labs(
    cases: pl.DataFrame, records: Records, settings: ExtractionSettings, days: int
) -> pl.DataFrame:
    """Results taken from ``days`` before the day of admission, and reported before the cut-off."""
    return (
        _with_labs(cases, records.labs)
        .filter(_is_known(settings.result_delay_hours, days))
        .select("case", "test", "value", "taken", "admission_day")
        .collect(engine="in-memory")
    )


def unread_labs(
    cases: pl.DataFrame, records: Records, settings: ExtractionSettings, days: int
) -> pl.DataFrame:
    """For each case and whatever its unread results are ``about``, the latest time at which one may have been taken."""
    unread = records.unread_of("labs").select("patient_id", "about", taken="time", reported="until")
    anytime = pl.col("taken") == ANY_TIME
    return (
        _with_labs(cases, unread)
        .filter(
            _is_known(settings.result_delay_hours, days)
            | (anytime & (pl.col("reported") < pl.col("cut_off")).fill_null(value=True))
        )
        .group_by("case", "about")
        .agg(latest=pl.when(anytime).then("cut_off").otherwise(at_latest(pl.col("taken"))).max())
        .collect(engine="in-memory")
    )


def _with_labs(cases: pl.DataFrame, labs: pl.DataFrame) -> pl.LazyFrame:
    return (
        cases.lazy()
        .select("case", "patient_id", "admission_day", "cut_off")
        .join(labs.lazy(), on="patient_id")
    )


@cache
def _is_known(delay_hours: float, days: int) -> pl.Expr:
    taken = pl.col("taken")
    assumed = taken + timedelta(hours=delay_hours)
    reported = pl.max_horizontal(
        taken, at_latest(pl.col("reported")).fill_null(pl.max_horizontal(at_latest(taken), assumed))
    )
    return (taken >= pl.col("admission_day") - timedelta(days=days)) & (reported < pl.col("cut_off"))
