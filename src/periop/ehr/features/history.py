"""When diagnoses and laboratory results became known, and so which of them a predictor may use."""

from datetime import timedelta

import numpy as np
import polars as pl

from periop.ehr.features.comorbidity import condition_masks
from periop.ehr.features.selection import STAY
from periop.ehr.records import ANY_TIME, ITS_CODE, Records, at_latest
from periop.ehr.settings import ExtractionSettings
from periop.ehr.terminology.code_lists import CodeList

ALL_NAMES = 2**64 - 1
_LISTS = ("charlson", "elixhauser", "kidney")


def dated_diagnoses(cases: pl.DataFrame, records: Records, rows: pl.DataFrame | None = None) -> pl.LazyFrame:
    """Every diagnosis of each case's patient, with whether it was known ``before`` and is of the ``same_stay``.

    One without a date of its own became known when its stay ended. So did one that bears its stay's start, which is
    how many systems date the codes assigned after discharge. One that names no known stay is of the case's if that
    spans it. ``rows`` stand in for the diagnoses.
    """
    recorded, began = pl.col("recorded"), pl.col("began")
    is_spanned = (
        began.is_null()
        & pl.col("index_stay").is_not_null()
        & (recorded >= pl.col("admission_day"))
        & (recorded <= at_latest(pl.col("discharged"))).fill_null(value=True)
    )
    is_stamped = ((recorded == began) | (recorded == began.dt.truncate("1d"))).fill_null(value=False)
    known = pl.coalesce(
        pl.when(~is_stamped).then(recorded),
        pl.when(~pl.col("same_stay")).then(pl.coalesce("ended", recorded)),
    )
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
        .with_columns(
            same_stay=((pl.col("stay_id") == pl.col("index_stay")) | is_spanned).fill_null(value=False),
            began=pl.when(is_spanned).then("admitted").otherwise(began),
        )
        .with_columns(before=(at_latest(known) < pl.col("cut_off")).fill_null(value=False))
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


def may_mean(unread: pl.DataFrame, codes: CodeList, *more: str) -> pl.Series:
    """For each unread record, a mask of the list's names that it may have. ``more`` is any column of words."""
    is_narrow = unread["about"].eq_missing(ITS_CODE)
    if not more:
        is_narrow &= unread["system"].is_in(list(codes.systems)).fill_null(value=False)
    masks = codes.masks(*unread.select("system", "code", *more))
    return masks.scatter((~is_narrow).arg_true(), pl.Series([ALL_NAMES], dtype=pl.UInt64))


def by_case(cases: pl.DataFrame, case: pl.Series, masks: pl.Series) -> pl.Series:
    """Each case's masks together."""
    found = np.zeros(cases.height, dtype=np.uint64)
    np.bitwise_or.at(found, case.to_numpy(), masks.to_numpy())
    return pl.Series(found)


def known_diagnoses(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> pl.DataFrame:
    """For each case and list, a mask of conditions, and one of those in doubt, such as ``charlson_doubt``.

    The first is null if no diagnosis was known in the list's systems. Then any unread one puts them all in doubt.
    """
    admitted_with = pl.col("present_on_admission")
    in_hindsight = pl.col("same_stay") & settings.retrospective
    known = (
        dated_diagnoses(cases, records)
        .filter(pl.col("before") | (in_hindsight & admitted_with))
        .select("case", "system", "code")
        .collect(engine="in-memory")
    )
    unread = None
    if records.unread_of("diagnoses").height:
        unread = unread_diagnoses(cases, records)
        unread = unread.filter(pl.col("before") | (in_hindsight & admitted_with.fill_null(value=True)))
    systems = set(known["system"].unique())
    columns: dict[str, pl.Series] = {}
    for name in _LISTS:
        codes: CodeList = getattr(settings.lookups, name)
        masks, doubts = condition_masks(known, cases.height, codes), np.zeros(cases.height, dtype=np.uint64)
        if uncovered := systems - codes.systems:
            doubts[known.filter(pl.col("system").is_in(uncovered))["case"].to_numpy()] = ALL_NAMES
        if unread is not None:
            case = unread["case"].to_numpy()
            doubts |= by_case(cases, unread["case"], may_mean(unread, codes)).to_numpy()
            doubts[case[masks.is_null().to_numpy()[case]]] = ALL_NAMES
        columns |= {name: masks, f"{name}_doubt": pl.Series(doubts)}
    return pl.DataFrame(columns)


def known_labs(
    cases: pl.DataFrame, records: Records, settings: ExtractionSettings, days: int
) -> pl.DataFrame:
    """Results taken from ``days`` before the day of admission, and reported before the cut-off."""
    return (
        _with_labs(cases, records.labs)
        .filter(_is_known(settings, days))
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
            _is_known(settings, days)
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


def _is_known(settings: ExtractionSettings, days: int) -> pl.Expr:
    taken = pl.col("taken")
    assumed = taken + timedelta(hours=settings.result_delay_hours)
    reported = pl.max_horizontal(
        taken, at_latest(pl.col("reported")).fill_null(pl.max_horizontal(at_latest(taken), assumed))
    )
    return (taken >= pl.col("admission_day") - timedelta(days=days)) & (reported < pl.col("cut_off"))
