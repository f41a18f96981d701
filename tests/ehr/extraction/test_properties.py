from datetime import datetime, timedelta
from fractions import Fraction

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from periop.ehr.cohort import assemble
from periop.ehr.columns import roles
from periop.ehr.features.kidney import kidney_injury, staged
from periop.ehr.records import SCHEMAS, Records
from periop.ehr.settings import ExtractionSettings
from periop.tables.columns.distinct import per_value

ADMITTED, STARTED, DISCHARGED = datetime(2024, 3, 1, 6), datetime(2024, 3, 1, 15), datetime(2024, 3, 20, 12)
CODES = st.sampled_from(["I509", "N186", "N183", "C780", "E119", "A419", "K358"])


def hours(low, high):
    near = st.integers(max(low, -30), min(high, 30))
    return st.one_of(near, st.integers(low, high)).map(lambda count: STARTED + timedelta(hours=count))


def record(table, **fields):
    values = {
        name: each if isinstance(each, st.SearchStrategy) else st.just(each) for name, each in fields.items()
    }
    return st.tuples(st.just(table), st.fixed_dictionaries({"patient_id": st.just("1"), **values}))


def records_at(known, taken, stay):
    tests, drugs = st.sampled_from(["creatinine", "potassium"]), st.sampled_from(["aspirin", "dopamine"])
    values = st.sampled_from([1.0, 1.1, 2.5, 6.0])
    return [
        record("labs", test=tests, value=values, taken=taken, reported=known),
        record("labs", test=tests, value=values, taken=known),
        record("medications", drug=drugs, started=known),
        record(
            "diagnoses",
            system="icd10cm",
            code=CODES,
            recorded=known,
            stay_id=st.sampled_from([None, "a", stay]),
        ),
        record("diagnoses", system="icd10cm", code=CODES, stay_id=stay, present_on_admission=st.booleans()),
    ]


BEFORE, AFTER = hours(-9000, -1), hours(0, 400)
EARLIER = st.one_of(records_at(BEFORE, BEFORE, "earlier"))
LATER = st.one_of(
    *records_at(AFTER, hours(-100, 0), "a"),
    *records_at(AFTER, AFTER, "later"),
    record("labs", test="creatinine", value=0.3, taken=datetime(2024, 3, 1)),
    record("operations", stay_id="a", started=hours(1, 400), system="icd9proc", code="0124", surgeon="other"),
    record("icu", started=AFTER, ended=DISCHARGED),
    record("deaths", died=DISCHARGED),
)
FIXED = [
    ("patients", {"patient_id": "1", "born": datetime(1950, 1, 1), "sex": "female", "deceased": False}),
    (
        "operations",
        {"patient_id": "1", "stay_id": "a", "started": STARTED, "system": "icd9proc", "code": "4573"},
    ),
    *(
        (
            "stays",
            {
                "patient_id": "1",
                "stay_id": name,
                "admitted": ADMITTED + shift,
                "discharged": DISCHARGED + shift,
                "inpatient": True,
            },
        )
        for name, shift in (
            ("earlier", timedelta(days=-90)),
            ("a", timedelta()),
            ("later", timedelta(days=90)),
        )
    ),
]


def cohort_of(rows):
    tables = {
        name: pl.DataFrame([row for table, row in (*FIXED, *rows) if table == name], schema)
        for name, schema in SCHEMAS.items()
    }
    return assemble([Records.of(tables)], ExtractionSettings()).cohort


@settings(max_examples=30)
@given(
    st.lists(EARLIER, max_size=12),
    st.lists(LATER, min_size=4, max_size=16),
    st.randoms(use_true_random=False),
)
def test_later_records_and_the_order_of_rows_never_change_a_predictor(earlier, later, random):
    before = cohort_of(earlier)
    after = cohort_of(random.sample(earlier + later, len(earlier + later)))
    columns = roles(before.columns).predictors
    assert_frame_equal(before.select(columns), after.select(columns), check_exact=True)


def obvious_stages(results, reference):
    """KDIGO in exact fractions. Results are (hours since the operation, hundredths of a mg/dL), in order."""
    stages = []
    for hour, value in results:
        two_days = [other for then, other in results if hour - 48 <= then < hour]
        week = [other for then, other in results if hour - 168 <= then < hour]
        baseline = reference if reference and hour <= 168 else min(week, default=None)
        ratio = Fraction(value, baseline) if baseline else 0
        injured = ratio >= Fraction(3, 2) or any(value - other >= 30 for other in two_days)
        stages.append(3 if ratio >= 3 or (injured and value >= 400) else 2 if ratio >= 2 else int(injured))
    return stages


HUNDREDTHS = st.one_of(st.sampled_from([60, 90, 120, 135, 180, 270, 370, 400]), st.integers(40, 450))
# In steps of 12 hours, so that results fall on the edges of the windows and never at midnight.
RESULTS = st.lists(
    st.tuples(st.integers(-12, 30).map(lambda steps: 12 * steps), HUNDREDTHS), max_size=10
).map(sorted)


@given(st.lists(st.tuples(RESULTS, st.none() | HUNDREDTHS), min_size=1, max_size=8))
def test_kidney_staging_agrees_with_a_slow_obvious_version(patients):
    labs = pl.DataFrame(
        [
            (str(case), "creatinine", value / 100, STARTED + timedelta(hours=hour), None)
            for case, (results, _) in enumerate(patients)
            for hour, value in results
        ],
        SCHEMAS["labs"],
        orient="row",
    ).reverse()
    references = pl.Series(
        "reference", [reference and reference / 100 for _, reference in patients], pl.Float64
    )
    cases = references.to_frame().with_row_index("case")
    cases = cases.with_columns(
        patient_id=pl.col("case").cast(pl.String),
        admission_day=datetime(2024, 3, 1),
        started=STARTED,
        discharged=DISCHARGED,
    )
    expected, injured = [], []
    for results, reference in patients:
        stages = obvious_stages(results, reference)
        before = [stage for (hour, _), stage in zip(results, stages, strict=True) if hour <= 0]
        after = stages[len(before) :]
        expected += stages
        rose = bool(after) and max(after) > (before or [0])[-1]
        injured.append(1 if rose else 0 if after and (before or reference) else None)
    assert staged(cases.join(labs, on="patient_id"))["stage"].to_list() == expected
    assert kidney_injury(cases, labs, references).to_list() == injured


@settings(max_examples=15)
@given(
    st.lists(st.tuples(*[st.none() | st.text("ab", max_size=6)] * 3), min_size=1, max_size=90),
    st.sampled_from([1, 600]),
)
def test_a_function_per_value_is_the_function_per_row(rows, copies):
    rows = (rows * copies)[:700]
    columns = pl.DataFrame(rows, dict.fromkeys("xyz", pl.String), orient="row")
    found = per_value(lambda *texts: "|".join(texts), pl.String(), *columns)
    assert found.to_list() == ["|".join(text or "" for text in row) for row in rows]
