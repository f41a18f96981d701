"""What was known about each patient before an operation. Training and live scoring both come through here."""

from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import compress

import polars as pl

from periop.ehr.columns import UNKNOWN
from periop.ehr.features.comorbidity import answer, charlson_columns, conditions
from periop.ehr.features.history import by_case, known_diagnoses, known_labs, may_mean, unread_labs
from periop.ehr.features.kidney import kidney_function
from periop.ehr.features.results import lab_summaries
from periop.ehr.features.selection import STAY, age_at, with_stay_ids
from periop.ehr.neighbourhoods import zip_key
from periop.ehr.records import ANY_TIME, SCHEMAS, TIME, Records, at_latest
from periop.ehr.settings import ExtractionSettings
from periop.ehr.terminology.code_lists import CodeList, code_key
from periop.tables.columns.distinct import per_value

LAB_DAYS = 365
UNCLASSIFIED = "unclassified"
_KIDNEY = ("reference_creatinine", "egfr", "kidney_stage")
_ADMISSION = ("admission_urgency", "admission_source", "days_before_operation")


@dataclass(frozen=True, eq=False)
class Known:
    """The ``predictors``, and for judging kidney injury the ``baseline``.

    That has the ``lowest`` and ``highest`` that the reference creatinine may be, whether the disease ``may_end`` in
    the end stage, and whether a creatinine ``was_unread``.
    """

    predictors: pl.DataFrame
    baseline: pl.DataFrame


def predictors(
    records: Records, operations: pl.DataFrame, settings: ExtractionSettings | None = None
) -> pl.DataFrame:
    """One row of predictors for each of ``operations``, in their order, from what was known before it began.

    ``operations`` has ``patient_id``, ``started``, ``system`` and ``code``, and may have the other columns of the
    operations table. For an operation that is still to come, a column ``as_of`` says what time it is now.
    The last column, ``unknown_predictors``, lists the nulls that are unknown. Any other null was not measured.
    """
    settings = settings or ExtractionSettings()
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
            in_stay=pl.col("admitted").is_not_null(),
            cut_off=pl.min_horizontal("started", "as_of"),
            admitted=pl.coalesce("admitted", "started"),
            age=age_at(pl.col("started")),
        )
        .with_columns(admission_day=pl.col("admitted").dt.truncate("1d"))
        .collect(engine="in-memory")
    )


def predictors_of(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> pl.DataFrame:
    return known_before(cases, records, settings).predictors


def known_before(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> Known:
    lookups, coverage = settings.lookups, records.coverage
    history = known_diagnoses(cases, records, settings)
    labs = known_labs(cases, records, settings, LAB_DAYS)
    unread = unread_labs(cases, records, settings, LAB_DAYS) if records.unread_of("labs").height else None
    results, doubted = lab_summaries(cases, labs, unread, list(lookups.laboratory.tests), coverage)
    fields = _unread_fields(cases, records)
    drugs, drugs_unknown = _drugs(cases, records, lookups.drugs, fields["stay"])
    nobody = pl.repeat(False, cases.height, eager=True)
    creatinine = doubted.get("creatinine", nobody)
    kidney = kidney_function(cases, labs, history, lookups.kidney)
    lost = creatinine | fields["sex"]
    no_history = nobody | (not coverage.diagnoses)
    unknown = {
        "sex": fields["sex"],
        **{name: fields.get(name, nobody) | fields["stay"] for name in _ADMISSION},
        **{f"{name}_*": (history[f"{name}_doubt"] > 0) | no_history for name in ("charlson", "elixhauser")},
        "history": history["charlson"].is_null() & ((history["charlson_doubt"] > 0) | no_history),
        "drug_*": drugs_unknown,
        **dict.fromkeys(_KIDNEY, lost),
        "reference_creatinine": lost | kidney["lowest"].ne_missing(kidney["highest"]),
        "kidney_disease": (history["kidney_doubt"] > 0) | no_history | lost,
        **{f"lab_{test}_*": rows for test, rows in doubted.items()},
    }
    in_doubt = any(history[f"{name}_doubt"].max() for name in ("charlson", "elixhauser"))
    parts = [
        cases.select(
            *STAY,
            pl.col("started").dt.date().alias("date"),
            *("race", "age", "sex", "admission_urgency", "admission_source"),
            pl.when(~fields["stay"])
            .then((pl.col("started").dt.date() - pl.col("admitted").dt.date()).dt.total_days())
            .alias("days_before_operation"),
            "surgeon",
        ),
        _procedure(cases, lookups.operations),
        _neighbourhood(cases, settings.neighbourhoods),
        history.select(
            pl.when(~unknown["history"]).then(_HISTORY).alias("history"),
            *_comorbidity_columns(lookups.charlson, lookups.elixhauser, in_doubt=in_doubt),
        ),
        drugs,
        kidney.select(
            *(pl.when(~lost).then(name) for name in _KIDNEY[:2]),
            # More results could show chronic disease, but never unsay it.
            pl.when(~lost | (pl.col("kidney_disease") != "none")).then("kidney_disease"),
            pl.when(~lost).then("kidney_stage"),
        ),
        results,
    ]
    listed = _listed(unknown, cases.height)
    if in_doubt:
        listed = _with_charlson_bounds(listed, history, lookups.charlson)
    columns = [*(column for part in parts for column in part), listed]
    baseline = kidney.select("lowest", "highest", "may_end", was_unread=lost)
    return Known(pl.DataFrame(columns), baseline)


def _listed(unknown: dict[str, pl.Series], cases: int) -> pl.Series:
    """The cohort's column of unknown predictors. Each different list is made once."""
    names = [name for name, rows in unknown.items() if rows.any()]
    if not names:
        return pl.repeat(None, cases, dtype=pl.String, eager=True).alias(UNKNOWN)
    flags = pl.DataFrame({name: unknown[name] for name in names})
    patterns = flags.unique()
    texts = [" ".join(compress(names, row)) or None for row in patterns.iter_rows()]
    patterns = patterns.with_columns(pl.Series(UNKNOWN, texts, pl.String))
    return flags.join(patterns, on=names, how="left", maintain_order="left")[UNKNOWN]


def _with_charlson_bounds(listed: pl.Series, history: pl.DataFrame, codes: CodeList) -> pl.Series:
    """The index lies between that of the conditions that are known, and that with all that are in doubt."""
    bounded = history.select(*_charlson_bounds(codes), listed)
    both = pl.format("{} charlson_index={}-{}", UNKNOWN, "least", "most")
    return bounded.select(
        pl.when(pl.col("least") < pl.col("most")).then(both).otherwise(UNKNOWN).alias(UNKNOWN)
    ).to_series()


@lru_cache(maxsize=8)
def _charlson_bounds(codes: CodeList) -> list[pl.Expr]:
    masks = {"least": pl.col("charlson"), "most": pl.col("charlson") | pl.col("charlson_doubt")}
    return [charlson_columns(mask, codes)["index"].alias(name) for name, mask in masks.items()]


def _unread_fields(cases: pl.DataFrame, records: Records) -> dict[str, pl.Series]:
    """The cases whose sex, urgency or source could not be read, and those whose ``stay`` may be an unread one."""
    unread = records.unread_of("patients", "stays")
    if unread.is_empty():
        return dict.fromkeys(("sex", "stay"), pl.repeat(False, cases.height, eager=True))
    rows = cases.select("case", "patient_id", "in_stay", "started", "cut_off", own="stay_id").join(
        unread, on="patient_id"
    )
    about = pl.col("about")
    spans = (pl.col("time") <= pl.col("cut_off")) & (
        at_latest(pl.col("until")) >= pl.col("started")
    ).fill_null(
        (pl.col("time") == ANY_TIME) | (pl.col("cut_off") - pl.col("time") < timedelta(days=LAB_DAYS))
    )
    rules = {
        "sex": about == "sex",
        **{name: (about == name) & (pl.col("stay_id") == pl.col("own")) for name in _ADMISSION[:2]},
        "stay": (pl.col("kind") == "stays")
        & ~about.is_in(_ADMISSION).fill_null(value=False)
        & ~pl.col("in_stay")
        & spans,
    }
    return {name: cases["case"].is_in(rows.filter(rule)["case"].implode()) for name, rule in rules.items()}


_HISTORY = pl.when(pl.col("charlson").is_null()).then(pl.lit("unknown")).otherwise(pl.lit("known"))


@lru_cache(maxsize=8)
def _comorbidity_columns(charlson: CodeList, elixhauser: CodeList, *, in_doubt: bool) -> list[pl.Expr]:
    one, other = (pl.col(f"{name}_doubt") if in_doubt else None for name in ("charlson", "elixhauser"))
    return [
        *(
            column.alias(f"charlson_{name}")
            for name, column in charlson_columns(pl.col("charlson"), charlson, one).items()
        ),
        *(
            flag.alias(f"elixhauser_{name}")
            for name, flag in conditions(pl.col("elixhauser"), elixhauser, other).items()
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


def _drugs(
    cases: pl.DataFrame, records: Records, classes: CodeList, no_stay: pl.Series
) -> tuple[pl.DataFrame, pl.Series]:
    """The classes started on the day of admission and before the operation, and the cases for which any is unknown."""
    started, cut_off, day = pl.col("started"), pl.col("cut_off"), pl.col("admission_day")
    days = cases.lazy().select("case", "patient_id", "admission_day", "cut_off")
    that_day = (started.dt.truncate("1d") == day) & (started < cut_off)
    given = (
        days.join(records.medications.lazy(), on="patient_id")
        .filter(that_day)
        .with_columns(sure=at_latest(started) < cut_off)
        .collect(engine="in-memory")
    )
    given = given.select("case", "sure", mask=classes.masks(*given["system", "code", "drug"]))
    mask, doubt = (by_case(cases, *given.filter(sure=sure)["case", "mask"]) for sure in (True, False))
    if (unread := records.unread_of("medications")).height:
        unread = (
            days.join(unread.lazy().rename({"time": "started"}), on="patient_id")
            .filter(that_day | (started == ANY_TIME))
            .collect(engine="in-memory")
        )
        doubt |= by_case(cases, unread["case"], may_mean(unread, classes, "display"))
    # Before the day has begun there is nothing to know.
    to_come = (pl.col("as_of") <= day).fill_null(value=False)
    placeable = cut_off > day if records.coverage.medication_times else cut_off >= day + timedelta(days=1)
    masks = cases.select(
        mask=pl.when(placeable & records.coverage.medications & ~no_stay).then(mask),
        doubt=doubt,
        to_come=to_come,
    )
    flags = masks.select(_drug_columns(classes, in_doubt=bool(doubt.max())))
    is_open = masks["mask"].is_null() | ((doubt & ~mask) > 0)
    return flags, is_open & ~masks["to_come"]


@lru_cache(maxsize=8)
def _drug_columns(classes: CodeList, *, in_doubt: bool) -> list[pl.Expr]:
    doubt = pl.col("doubt") if in_doubt else None
    return [
        answer(pl.col("mask"), doubt, classes, name).cast(pl.Int8).alias(f"drug_{name}")
        for name in classes.names
    ]
