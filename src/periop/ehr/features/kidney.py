"""Kidney function before an operation, and kidney injury after it. Creatinine is in mg/dL.

CKD-EPI 2021: Inker et al., N Engl J Med 2021;385:1737. Stages of injury: KDIGO 2012, by creatinine alone.
"""

from datetime import timedelta
from functools import cache

import polars as pl

from periop.ehr.features.findings import ListFindings, flags_of
from periop.ehr.records import at_latest

_NORMAL_EGFR, _CHRONIC_EGFR, _CHRONIC_DAYS = 75, 60, 90
_STAGE_FLOORS = {"G1": 90, "G2": 60, "G3a": 45, "G3b": 30, "G4": 15, "G5": 0}
_WEEK, _TWO_DAYS = timedelta(days=7), timedelta(hours=48)


def _by_sex(female: float, male: float) -> pl.Expr:
    return pl.when(pl.col("sex") == "female").then(female).when(pl.col("sex") == "male").then(male)


_KNEE, _SLOPE_BELOW, _SLOPE_ABOVE = _by_sex(0.7, 0.9), _by_sex(-0.241, -0.302), -1.2
_EGFR_AT_KNEE = 142 * pl.lit(0.9938).pow(pl.col("age")) * _by_sex(1.012, 1.0)


def egfr(creatinine: pl.Expr) -> pl.Expr:
    """In mL/min/1.73 m², from the columns ``age`` and ``sex``. Unknown unless the sex is female or male."""
    ratio = creatinine / _KNEE
    return _EGFR_AT_KNEE * ratio.pow(pl.when(ratio < 1).then(_SLOPE_BELOW).otherwise(_SLOPE_ABOVE))


def creatinine_for(filtration: float) -> pl.Expr:
    """The inverse of ``egfr``."""
    share = filtration / _EGFR_AT_KNEE
    return _KNEE * share.pow(1 / pl.when(share > 1).then(_SLOPE_BELOW).otherwise(_SLOPE_ABOVE))


def kidney_function(cases: pl.DataFrame, labs: pl.DataFrame, history: ListFindings) -> pl.DataFrame:
    """The reference creatinine, eGFR, its stage and known kidney disease, from ``labs`` known before each case.

    The reference is the lowest of: the minimum on the day of admission and the 7 days before; the median of the rest
    of the year; and, without chronic disease, the creatinine that gives an eGFR of 75. The eGFR uses only the measured.
    Where an unread diagnosis may be chronic disease, the reference lies between ``lowest`` and ``highest``.
    """
    people = cases.lazy().select("case", "age", "sex")
    summaries = (
        labs.lazy()
        .filter(pl.col("test") == "creatinine")
        .join(people, on="case")
        .with_columns(**_PERIODS)
        .group_by("case")
        .agg(**_SUMMARIES)
    )
    codes = history.codes
    coded = {each.name: each.cast(pl.Boolean) for each in flags_of(codes.names, history.answers())}
    absent = pl.when(pl.Series(history.covered)).then(False)  # from the hospital's own list
    found = people.with_columns(
        end_stage=coded.get("end_stage", absent),
        coded=coded.get("chronic", absent),
        may_end=(history.doubt & codes.bit("end_stage")) > 0,
        may_be_ill=(history.doubt & (codes.bit("end_stage") | codes.bit("chronic"))) > 0,
    ).join(summaries, on="case", how="left", maintain_order="left")
    for step in _steps():
        found = found.with_columns(**step)
    # For one patient, planning would take longer than the work.
    return found.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


_VALUE, _TAKEN, _DAY = pl.col("value"), pl.col("taken"), pl.col("admission_day")
_PERIODS = {
    "recent": pl.when(_TAKEN.is_between(_DAY - _WEEK, _DAY + timedelta(days=1), closed="left")).then(_VALUE),
    "earlier": pl.when(_TAKEN < _DAY - _WEEK).then(_VALUE),
    "low_on": pl.when(egfr(_VALUE) < _CHRONIC_EGFR).then(_TAKEN.dt.date()),
}
_SUMMARIES = {
    "recent": pl.col("recent").min(),
    "earlier": pl.col("earlier").median(),
    "least": _VALUE.min(),
    "low_for": pl.col("low_on").max() - pl.col("low_on").min(),
}


@cache
def _steps() -> list[dict[str, pl.Expr]]:
    """From the summaries to the columns of `kidney_function`. Each step uses those before it."""
    end_stage, coded = pl.col("end_stage"), pl.col("coded")
    was_low = (pl.col("low_for") >= timedelta(days=_CHRONIC_DAYS)).fill_null(value=False)
    chronic, may_end, measured = pl.col("chronic"), pl.col("may_end"), pl.col("measured")
    ill = {
        "lowest": chronic.fill_null(value=False),
        "highest": chronic.fill_null(pl.col("may_be_ill")),
    }
    stages = (pl.when(pl.col("egfr") >= floor).then(pl.lit(stage)) for stage, floor in _STAGE_FLOORS.items())
    return [
        {
            "chronic": coded | end_stage | was_low,
            "measured": pl.coalesce(pl.min_horizontal("recent", "earlier"), "least"),
            "normal": creatinine_for(_NORMAL_EGFR),
        },
        {
            # Rounded, because the last bit of a power can differ between one patient and many.
            **{
                name: pl.min_horizontal(measured, pl.when(~each).then("normal")).round(4)
                for name, each in ill.items()
            },
            "egfr": egfr(measured).round(2),
        },
        {
            "reference_creatinine": pl.when(pl.col("lowest") == pl.col("highest")).then("lowest"),
            "is_open": pl.col("lowest").ne_missing(pl.col("highest")),
            "kidney_disease": pl.coalesce(
                pl.when(end_stage).then(pl.lit("end stage")),
                pl.when(chronic & ~may_end).then(pl.lit("chronic")),
                pl.when(~chronic).then(pl.lit("none")),
            ),
            "kidney_stage": pl.coalesce(stages),
        },
    ]


def staged(creatinines: pl.DataFrame) -> pl.DataFrame:
    """Add each result's KDIGO ``stage``, given its ``case``, ``taken``, ``value``, ``started`` and ``reference``.

    The baseline is the reference until 7 days after the operation, and then the lowest of the previous 7 days.
    """
    value = pl.col("value")
    # With the cases far apart on one line of time, a single pass finds every case's windows.
    line = pl.col("case").cast(pl.Int64) * 2**36 + pl.col("taken").dt.epoch("s")

    def lowest_within(span: timedelta) -> pl.Expr:
        return value.rolling_min_by(line, f"{span.total_seconds():.0f}i", closed="left")

    reference = pl.when(pl.col("taken") <= pl.col("started") + _WEEK).then("reference")
    # 1.2 - 0.9 is below 0.3 in floating point, and 26.5 µmol/L is 0.2998 mg/dL.
    ratio, rise = pl.col("ratio").round(6), pl.col("rise").round(2)
    injured = (ratio >= 1.5) | (rise >= 0.3)
    severe = (ratio >= 3) | (injured & (value.round(2) >= 4))
    return (
        creatinines.sort("case", "taken", "value")
        .with_columns(
            ratio=value / pl.coalesce(reference, lowest_within(_WEEK)), rise=value - lowest_within(_TWO_DAYS)
        )
        .with_columns(
            stage=pl.when(severe).then(3).when(ratio >= 2).then(2).when(injured).then(1).otherwise(0)
        )
    )


def kidney_injury(cases: pl.DataFrame, labs: pl.DataFrame, reference: pl.Series) -> pl.Series:
    """Whether the stage rose, during the stay, above that of the last result before the operation.

    Unknown without a later result, or if the answer turns on one that cannot be placed before or after. With no
    baseline from before the operation, injury can be shown but not ruled out.
    """
    taken, started, stage = pl.col("taken"), pl.col("started"), pl.col("stage")
    results = staged(
        cases.select("case", "patient_id", "admission_day", "started", "discharged", reference=reference)
        .join(labs.filter(pl.col("test") == "creatinine"), on="patient_id")
        .filter(taken.is_between(pl.col("admission_day") - _WEEK, at_latest(pl.col("discharged"))))
    )
    after = taken > at_latest(started)
    stages = (
        results.with_columns(before=at_latest(taken) <= started, after=after)
        .group_by("case")
        .agg(
            was=stage.filter("before").last().fill_null(0),
            unplaced=stage.filter(~pl.col("before") & ~pl.col("after")).max().fill_null(0),
            became=stage.filter("after").max(),
            has_baseline=(pl.col("reference").is_not_null() | pl.col("before")).any(),
        )
    )
    was, unplaced, became = pl.col("was"), pl.col("unplaced"), pl.col("became")
    injured = (
        pl.when(became > pl.max_horizontal(was, unplaced))
        .then(1)
        .when((became <= was) & (unplaced <= was) & pl.col("has_baseline"))
        .then(0)
    )
    return (
        cases.select("case")
        .join(stages, on="case", how="left", maintain_order="left")
        .select(injured)
        .to_series()
    )
