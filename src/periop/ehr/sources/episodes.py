"""One admission that a source writes as several stays, such as the NHS's consultant episodes."""

from datetime import timedelta

import polars as pl

from periop.ehr.records import is_date_only

CONTINUES = "continues another stay"
_STAY = ["patient_id", "stay_id"]
_ARRIVAL = ("admission_urgency", "admission_source")
_UNREAD = "\0"
_HANDOVER = timedelta(minutes=1)


def as_admissions(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Inpatient stays that begin as another ends become part of it, and so do their records."""
    stays = tables.get("stays")
    if stays is None or stays.height < 2 or (links := _links(stays.filter("inpatient"))).is_empty():
        return tables
    earlier = {(patient, stay): first for patient, stay, first in links.iter_rows()}
    for (patient, stay), first in earlier.items():  # in order of admission, so the one before is settled
        earlier[patient, stay] = earlier.get((patient, first), first)
    firsts = links.with_columns(first=pl.Series(list(earlier.values())))
    is_later, flag = pl.col("first").is_not_null(), pl.col("present_on_admission")
    whole = pl.coalesce("first", "stay_id")
    joined = dict(tables)
    for name, rows in tables.items():
        if "stay_id" not in rows:
            continue
        rows = rows.join(firsts, on=_STAY, how="left", maintain_order="left")
        if name == "stays":
            ends, each = pl.col("discharged"), ("patient_id", whole)
            rows = rows.with_columns(
                pl.when(ends.is_not_null().all()).then(ends.max()).over(*each),
                pl.col("died_in_hospital").any().over(*each),
                *(_first_said(field, tables.get("unread")).over(*each) for field in _ARRIVAL),
            ).filter(~is_later)
        if name == "unread":
            # The first part that says how the patient came is right, and only the last says how they left.
            went_on = pl.struct(_STAY).is_in(
                links.select(pl.struct("patient_id", stay_id="first")).to_series().implode()
            )
            about = pl.col("about").fill_null("")
            own = pl.struct("patient_id", stay_id=whole)
            is_said = pl.any_horizontal(
                (about == field) & own.is_in(_keys(joined["stays"].drop_nulls(field))) for field in _ARRIVAL
            )
            rows = rows.filter(~(is_later & is_said), ~(went_on & (about == "discharge")))
        if "present_on_admission" in rows:
            # What was present when a later part began may have arisen in an earlier one.
            at_first = flag.filter(~is_later).min().over("patient_id", whole, "system", "code")
            rows = rows.with_columns(
                pl.when(is_later & flag).then(at_first).otherwise(flag).alias(flag.meta.output_name())
            )
        joined[name] = rows.with_columns(stay_id=whole).drop("first")
    return joined


def _keys(rows: pl.DataFrame) -> pl.Series:
    return rows[_STAY].to_struct().implode()


def _first_said(field: str, unread: pl.DataFrame | None) -> pl.Expr:
    """Null if that could not be read. A visit to the emergency department often says nothing."""
    said = pl.col(field)
    if unread is not None:
        is_unread = pl.struct(_STAY).is_in(_keys(unread.filter(about=field)))
        said = pl.when(is_unread).then(pl.lit(_UNREAD)).otherwise(said)
    return said.sort_by("admitted").drop_nulls().first().replace(_UNREAD, None).alias(field)


def _links(stays: pl.DataFrame) -> pl.DataFrame:
    """Each stay that continues another, with that as ``first``. Dates alone cannot tell this from a readmission."""
    admitted, left = pl.col("admitted"), pl.col("left")
    before = stays.select(
        "patient_id", first="stay_id", came="admitted", left="discharged", day=pl.col("discharged").dt.date()
    )
    pairs = stays.select(*_STAY, "admitted", day=admitted.dt.date()).join(before, on=["patient_id", "day"])
    pairs = pairs.filter(
        (admitted - left).abs() <= _HANDOVER,
        pl.col("came") < admitted,
        ~is_date_only(admitted),
        ~is_date_only(left),
    )
    if pairs.height:
        # A move from theatre to a ward, within a stay that spans both, joins nothing.
        spans = stays.select("patient_id", since="admitted", until="discharged")
        within = pairs.join(spans, on="patient_id").filter(
            pl.col("since") <= pl.col("came"), pl.col("until") > left + _HANDOVER
        )
        pairs = pairs.join(within, on=_STAY, how="anti").sort("admitted", "came", "first")
    return pairs.select(*_STAY, "first").unique(_STAY, keep="first", maintain_order=True)
