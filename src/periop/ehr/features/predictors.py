"""What was known about each patient before an operation. Training and live scoring both come through here."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import compress

import numpy as np
import polars as pl

from periop.arrays import BoolArray
from periop.ehr.columns import UNKNOWN
from periop.ehr.features.comorbidity import charlson_bounds, charlson_columns, condition_columns
from periop.ehr.features.findings import ListFindings, among, by_case, flags_of
from periop.ehr.features.history import known_diagnoses, known_labs, may_mean, unread_labs
from periop.ehr.features.kidney import kidney_function
from periop.ehr.features.results import lab_summaries
from periop.ehr.features.selection import STAY, age_at, with_stay_ids
from periop.ehr.neighbourhoods import zip_key
from periop.ehr.records import ANY_TIME, SCHEMAS, TIME, Records, at_latest, nulls
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.concepts import answers_for
from periop.ehr.terminology.code_lists import CodeList, code_key
from periop.tables.columns.distinct import per_value

LAB_DAYS = 365
UNCLASSIFIED = "unclassified"
_KIDNEY = ("reference_creatinine", "egfr", "kidney_stage")
_DATE = pl.col("started").dt.date().alias("date")
_DAYS_BEFORE = (_DATE - pl.col("admitted").dt.date()).dt.total_days().alias("days_before_operation")
_HISTORIES = pl.Series("history", ["unknown", "known", None])
_AGE = age_at(pl.col("started"))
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
    return known_before(cases_of(records, operations), records, settings).predictors


def cases_of(records: Records, operations: pl.DataFrame) -> pl.DataFrame:
    """Operations, numbered by ``case``, with their stay and patient. Only what precedes ``cut_off`` is known."""
    wanted = SCHEMAS["operations"] | {"as_of": TIME}
    operations = pl.DataFrame(
        [
            operations[name].cast(kind) if name in operations else nulls(name, kind, operations.height)
            for name, kind in wanted.items()
        ]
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
            age=_AGE,
        )
        .with_columns(admission_day=pl.col("admitted").dt.truncate("1d"))
        .collect(engine="in-memory")
    )


def known_before(cases: pl.DataFrame, records: Records, settings: ExtractionSettings) -> Known:
    lookups, coverage = settings.lookups, records.coverage
    charlson, elixhauser, renal = known_diagnoses(cases, records, settings)
    labs = known_labs(cases, records, settings, LAB_DAYS)
    unread = unread_labs(cases, records, settings, LAB_DAYS) if records.unread_of("labs").height else None
    results, doubted = lab_summaries(cases.height, labs, unread, list(lookups.laboratory.tests), coverage)
    fields = _unread_fields(cases, records)
    drugs, drugs_unknown = _drugs(cases, records, lookups.drugs, fields["stay"])
    kidney = kidney_function(cases, labs, renal)
    lost = doubted.get("creatinine", False) | fields["sex"]
    in_doubt = [(each.doubt > 0) | (not coverage.diagnoses) for each in (charlson, elixhauser, renal)]
    unknown = {
        "sex": fields["sex"],
        **{name: fields.get(name, False) | fields["stay"] for name in _ADMISSION},
        "charlson_*": in_doubt[0],
        "elixhauser_*": in_doubt[1],
        "history": ~charlson.covered & in_doubt[0],
        "drug_*": drugs_unknown,
        **dict.fromkeys(_KIDNEY, lost),
        "reference_creatinine": lost | kidney["is_open"].to_numpy(),
        "kidney_disease": in_doubt[2] | lost,
        **{f"lab_{test}_*": rows for test, rows in doubted.items()},
    }
    date, days = cases.select(_DATE, _DAYS_BEFORE)
    history = _HISTORIES[pl.Series(np.where(unknown["history"], 2, charlson.covered).astype(np.uint32))]
    # More results could show chronic disease, but never unsay it.
    may_be_chronic = lost & (kidney["kidney_disease"].to_numpy() == "none") if lost.any() else lost
    columns = [
        *cases[STAY],
        date,
        *cases["race", "age", "sex", "admission_urgency", "admission_source"],
        _without(days, fields["stay"]),
        cases["surgeon"],
        *_procedure(cases, lookups.operations),
        *_neighbourhood(cases, settings.neighbourhoods),
        history,
        *charlson_columns(charlson, "charlson_"),
        *condition_columns(elixhauser, "elixhauser_"),
        *drugs,
        *(_without(kidney[name], lost) for name in _KIDNEY[:2]),
        _without(kidney["kidney_disease"], may_be_chronic),
        _without(kidney["kidney_stage"], lost),
        *results,
        _listed(unknown, charlson),
    ]
    baseline = kidney["lowest", "highest", "may_end"].hstack([pl.Series("was_unread", lost)])
    return Known(pl.DataFrame(columns), baseline)


def _without(column: pl.Series, unknown: BoolArray) -> pl.Series:
    return column.set(pl.Series(unknown), None) if unknown.any() else column


def _listed(unknown: dict[str, BoolArray], charlson: ListFindings) -> pl.Series:
    """The cohort's column of unknown predictors, with any bounds of the Charlson index. Each list is made once."""
    least, most = charlson_bounds(charlson) if charlson.doubt.any() else (charlson.doubt,) * 2
    bounds = [np.where(least < most, each, 0).astype(np.uint8) for each in (least, most)]
    marks = np.ascontiguousarray(np.array([*unknown.values(), *bounds], dtype=np.uint8).T)
    patterns, at = np.unique(marks.view(f"V{marks.shape[1]}").ravel(), return_inverse=True)
    texts = [
        " ".join([*compress(unknown, flags), *[f"charlson_index={low}-{high}"] * (low < high)]) or None
        for *flags, low, high in patterns.tolist()
    ]
    return pl.Series(UNKNOWN, texts, pl.String)[pl.Series(at.astype(np.uint32))]


def _unread_fields(cases: pl.DataFrame, records: Records) -> dict[str, BoolArray]:
    """The cases whose sex, urgency or source could not be read, and those whose ``stay`` may be an unread one."""
    unread = records.unread_of("patients", "stays")
    if unread.is_empty():
        return dict.fromkeys(("sex", "stay"), np.zeros(cases.height, dtype=np.bool_))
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
    return {name: among(cases.height, rows.filter(rule)["case"]) for name, rule in rules.items()}


def _procedure(cases: pl.DataFrame, rule: CodeList) -> pl.DataFrame:
    """The booked procedure if there is one, as a path whose prefixes are its ancestors: ``icd9proc:H:3615``."""

    def described(
        system: str, code: str, words: str, booked_system: str, booked: str, given: str
    ) -> tuple[str, str]:
        if booked:
            system, code, words = booked_system or system, booked, words if booked == code else ""
        found = rule.matching(system, code, words)
        name, group = (found[0].name, found[0].group) if found else (UNCLASSIFIED, "")
        return ":".join(filter(None, (system, group, code_key(code, system)))), given or name

    answers, at = answers_for(
        described, *cases["system", "code", "description", "booked_system", "booked_code", "surgery_type"]
    )
    return pl.DataFrame(answers, dict.fromkeys(("procedure", "surgery_type"), pl.String), orient="row")[at]


def _neighbourhood(cases: pl.DataFrame, table: pl.DataFrame | None) -> pl.DataFrame:
    zips = per_value(zip_key, pl.String(), cases["zip"]).to_frame()
    return zips if table is None else zips.join(table, on="zip", how="left", maintain_order="left")


_STARTED, _CUT_OFF, _DAY = pl.col("started"), pl.col("cut_off"), pl.col("admission_day")
_THAT_DAY = (_STARTED.dt.truncate("1d") == _DAY) & (_STARTED < _CUT_OFF)
_SURELY_BEFORE = at_latest(_STARTED) < _CUT_OFF
_TIMING = {
    "by_time": _CUT_OFF > _DAY,
    "by_date": _DAY + timedelta(days=1) <= _CUT_OFF,
    # Before the day has begun there is nothing to know.
    "to_come": pl.col("as_of") <= _DAY,
}


def _drugs(
    cases: pl.DataFrame, records: Records, classes: CodeList, no_stay: BoolArray
) -> tuple[list[pl.Series], BoolArray]:
    """The classes started on the day of admission and before the operation, and the cases for which any is unknown."""
    days = cases["case", "patient_id", "admission_day", "cut_off"].lazy()
    given = (
        days.join(records.medications.lazy(), on="patient_id")
        .filter(_THAT_DAY)
        .with_columns(sure=_SURELY_BEFORE)
        .collect(engine="in-memory")
    )
    case, sure = given["case"].to_numpy(), given["sure"].to_numpy()
    masks = classes.masks(*given["system", "code", "drug"]).to_numpy()
    certain, doubt = (by_case(cases.height, case, masks * each) for each in (sure, ~sure))
    if (unread := records.unread_of("medications")).height:
        unread = (
            days.join(unread.lazy().rename({"time": "started"}), on="patient_id")
            .filter(_THAT_DAY | (_STARTED == ANY_TIME))
            .collect(engine="in-memory")
        )
        doubt |= by_case(cases.height, unread["case"].to_numpy(), may_mean(unread, classes, "display"))
    timing = cases.select(**{name: each.fill_null(value=False) for name, each in _TIMING.items()})
    by_time, by_date, to_come = (each.to_numpy() for each in timing)
    covered = (
        (by_time if records.coverage.medication_times else by_date) & records.coverage.medications & ~no_stay
    )
    answers = ListFindings(classes, certain, doubt, covered).answers()
    is_open = ~covered | ((doubt & ~certain) > 0)
    return flags_of([f"drug_{name}" for name in classes.names], answers), is_open & ~to_come
