"""NELA, RCRI, MICA, EuroSCORE II, ARISCAT, CARES and SORT for morbidity, against figures from outside."""

import math

import polars as pl
import pytest

from periop import risk, score
from periop.stats import auroc
from periop.vocabulary.shared import shared_input


def log_odds(result):
    return math.log(result.risk / (1 - result.risk))


def points(model, patient, **changes):
    (total,) = risk(model, patient | changes).points.values()
    return total


NELA_INPUTS = ("age", "asa", "albumin", "pulse", "systolic", "urea", "white_cells", "gcs", "malignancy")
NELA_INPUTS += ("respiratory", "nela_urgency", "indication", "soiling")
NELA_EXAMPLES = [
    ((65, 3, 30, 85, 130, 7, 12, 14, "nodal", "rest", "2-6", "sepsis", "free"), 22.151),
    ((55, 4, 39, 90, 123, 8.7, 19.5, 15, "none", "none", "6-18", "sepsis", "free"), 6.297),
    ((75, 2, 31, 130, 122, 25, 3.6, 15, "none", "none", ">18", "sepsis", "local pus"), 7.602),
    ((55, 3, 42, 63, 120, 13.6, 14.1, 15, "none", "rest", "2-6", "obstruction", "none"), 3.196),
    ((90, 5, 34, 60, 151, 3.5, 16.4, 15, "none", "exertion", "6-18", "obstruction", "serous"), 13.430),
]
LAPAROTOMY = dict(zip(NELA_INPUTS, NELA_EXAMPLES[0][0], strict=True))


@pytest.mark.parametrize(("answers", "percent"), NELA_EXAMPLES)
def test_nela_examples(answers, percent):
    result = risk("nela", dict(zip(NELA_INPUTS, answers, strict=True)))
    assert 100 * result.risk == pytest.approx(percent, abs=0.0005)


@pytest.mark.parametrize(
    ("name", "limit", "beyond"),
    [
        ("pulse", 55, 30),
        ("pulse", 145, 190),
        ("systolic", 70, 50),
        ("systolic", 190, 240),
        ("albumin", 10, 8),
        ("albumin", 55, 60),
        ("urea", math.exp(0.5), 1),
        ("urea", math.exp(3.7), 70),
        ("white_cells", math.exp(0.8), 0.1),
        ("white_cells", math.exp(3.6), 90),
    ],
)
def test_nela_is_level_beyond_its_limits(name, limit, beyond):
    at_limit = risk("nela", LAPAROTOMY | {name: limit}).risk
    assert risk("nela", LAPAROTOMY | {name: beyond}).risk == pytest.approx(at_limit)


def test_nela_bounds_a_missing_age_as_a_whole():
    patient = LAPAROTOMY | {"asa": "V"}
    unknown = risk("nela", patient | {"age": None})
    ends = [risk("nela", patient | {"age": age}).risk for age in (18, 120)]
    assert [unknown.risk_min, unknown.risk_max] == pytest.approx(ends)


RCRI_ITEMS = ("high_risk_surgery", "ischaemic_heart_disease", "heart_failure", "stroke", "insulin")
NO_CARDIAC_RISK = dict.fromkeys(RCRI_ITEMS, "no") | {"creatinine": 1.0}


@pytest.mark.parametrize(
    ("total", "ccs", "lee"),
    [(0, 0.039, 0.004), (1, 0.06, 0.009), (2, 0.101, 0.066), (3, 0.15, 0.11), (5, 0.15, 0.11)],
)
def test_rcri_tables(total, ccs, lee):
    patient = NO_CARDIAC_RISK | dict.fromkeys(RCRI_ITEMS[:total], "yes")
    assert points("rcri", patient) == total
    assert (risk("rcri", patient).risk, risk("rcri:lee", patient).risk) == (ccs, lee)


@pytest.mark.parametrize(
    ("creatinine", "total"), [(2.0, 0), (2.01, 1), ("176.8 umol/L", 0), ("177 µmol/L", 1), (">2", 1)]
)
def test_rcri_creatinine_must_exceed_its_limit(creatinine, total):
    assert points("rcri", NO_CARDIAC_RISK, creatinine=creatinine) == total


BOWEL = {"age": 65, "asa": 3, "functional_status": "partly dependent", "mica_procedure": "intestinal"}


def test_mica_examples():
    assert log_odds(risk("mica", BOWEL, creatinine=1)) == pytest.approx(-4.08)
    joint = {"age": 65, "asa": 2, "functional_status": "independent", "mica_procedure": "orthopaedic"}
    assert log_odds(risk("mica", joint, creatinine=1)) == pytest.approx(-6.44)


@pytest.mark.parametrize(("creatinine", "term"), [(None, -0.10), (1.5, 0), (1.51, 0.61)])
def test_mica_creatinine(creatinine, term):
    result = risk("mica", BOWEL, creatinine=creatinine)
    assert log_odds(result) == pytest.approx(-4.08 + term)
    assert ("unknown creatinine" in (result.note or "")) == (creatinine is None)


BYPASS = {
    "age": 60,
    "sex": "male",
    "euroscore_urgency": "elective",
    "cardiac_procedures": "isolated CABG",
    "nyha": "I",
    "lv_function": "good",
    "pulmonary_hypertension": "none",
    "renal_impairment": "none",
    **dict.fromkeys(("thoracic_aorta", "previous_cardiac_surgery", "rest_angina", "recent_infarct"), "no"),
    **dict.fromkeys(("endocarditis", "critical_state", "insulin", "lung_disease"), "no"),
    **dict.fromkeys(("arteriopathy", "poor_mobility"), "no"),
}


def test_euroscore_examples():
    assert risk("euroscore2", BYPASS).risk == pytest.approx(0.0050, abs=0.00005)
    frail = {"age": 70, "sex": "female", "renal_impairment": "dialysis", "nyha": 3, "lv_function": "21-30"}
    frail |= dict.fromkeys(("insulin", "lung_disease", "rest_angina", "recent_infarct"), "yes")
    assert log_odds(risk("euroscore2", BYPASS | frail)) == pytest.approx(-2.126358, abs=1e-6)


@pytest.mark.parametrize(("age", "term"), [(18, 1), (60, 1), (61, 2)])
def test_euroscore_age_term_starts_at_one(age, term):
    assert log_odds(risk("euroscore2", BYPASS | {"age": age})) == pytest.approx(-5.324537 + 0.0285181 * term)


CLEAR_CHEST = {"age": 40, "spo2": 98, "respiratory_infection": "no", "haemoglobin": 14}
CLEAR_CHEST |= {"incision": "peripheral", "duration": 1, "urgency": "elective"}
WORST_CHEST = {"age": 90, "spo2": 85, "respiratory_infection": "yes", "haemoglobin": 8}
WORST_CHEST |= {"incision": "intrathoracic", "duration": 5, "urgency": "emergency"}


@pytest.mark.parametrize(
    ("changes", "total", "group"),
    [
        (
            {"age": "51-80", "spo2": "91-95", "incision": "upper abdominal", "duration": 2.5},
            42,
            "intermediate",
        ),
        ({"age": ">80", "spo2": "<=90", "incision": "intrathoracic"}, 64, "high"),
        ({"duration": "120 minutes"}, 0, "low"),
        ({"duration": "3 h", "age": 80.9}, 19, "low"),
        ({"haemoglobin": "100 g/L", "incision": "upper abdominal"}, 26, "intermediate"),
        (WORST_CHEST, 123, "high"),
    ],
)
def test_ariscat_examples(changes, total, group):
    result = risk("ariscat", CLEAR_CHEST | changes)
    assert (result.points["ariscat"], result.group.name) == (total, group)


MAN_OF_78 = {"age": 78, "sex": "M", "asa": 3, "urgency": "emergency", "surgical_risk": "moderate"}
MAN_OF_78 |= {"haemoglobin": 12.5, "rdw": 15.7, "ischaemic_heart_disease": "no", "heart_failure": "no"}


def test_cares_example():
    assert points("cares", MAN_OF_78) == 29
    assert (risk("cares", MAN_OF_78).risk, risk("cares:icu", MAN_OF_78).risk) == (0.019, 0.049)
    assert risk("cares", MAN_OF_78 | {"heart_failure": "yes"}).risk == 0.115


@pytest.mark.parametrize(
    ("haemoglobin", "man", "woman"), [(10.9, 5, 5), (10.95, 2, 2), (11.9, 2, 2), (12, 2, 0), (12.95, 0, 0)]
)
def test_cares_anaemia_depends_on_sex(haemoglobin, man, woman):
    assert points("cares", MAN_OF_78, haemoglobin=haemoglobin) == 27 + man
    assert points("cares", MAN_OF_78, haemoglobin=haemoglobin, sex="F") == 25 + woman


def test_cares_ranks_deaths_in_its_own_data(public_data):
    grades = {"None": "13-25", "Mild": "11-11.9", "Moderate/Severe": "<=10.9"}
    columns = {"asa": "ASAcategorybinned", "urgency": "PriorityCategory", "rdw": "RDW15.7"}
    columns |= {"ischaemic_heart_disease": "IHDRCRICategory", "heart_failure": "CHFRCRICategory"}
    scored = score(
        public_data / "cares" / "cares.csv.gz",
        "cares",
        mapping={"haemoglobin": {"column": "Anemiacategorybinned", "values": grades}},
        columns=columns,
    )
    complete = scored.filter(pl.col("cares_points").is_not_null())
    died = (complete["thirtydaymortality"] == "Yes").to_numpy()
    assert complete.height == 57_856
    assert auroc(died, complete["cares_points"].to_numpy()).estimate == pytest.approx(0.933, abs=0.0005)
    assert auroc(died, complete["cares_risk"].to_numpy()).estimate == pytest.approx(0.905, abs=0.0005)
    lowest = (complete["cares_points"] <= 10).to_numpy()
    assert (died[lowest].sum(), lowest.sum()) == (4, 23_740)


FIT_FOR_A_HIP = {"age": 50, "asa": 1, "specialty": "orthopaedic", "severity": "major", "cancer": "no"}


@pytest.mark.parametrize(
    ("changes", "percent"),
    [
        ({}, 3.81),
        ({"asa": 2, "severity": "xmajor", "age": 70}, 17.65),
        ({"asa": 3, "specialty": "colorectal", "severity": "xmajor", "cancer": "yes", "age": 82}, 90.51),
    ],
)
def test_sort_morbidity_examples(changes, percent):
    assert 100 * risk("sort-morbidity", FIT_FOR_A_HIP | changes).risk == pytest.approx(percent, abs=0.005)


@pytest.mark.parametrize(
    ("outcome", "a", "b"),
    [
        ("day7_low_grade", -0.316, 1.008),
        ("day7_high_grade", -0.874, 0.827),
        ("day14", -1.478, 0.894),
        ("day21", -2.327, 1.081),
        ("day28", -2.770, 1.048),
    ],
)
def test_sort_morbidity_later_outcomes(outcome, a, b):
    assert log_odds(risk(f"sort-morbidity:{outcome}", FIT_FOR_A_HIP)) == pytest.approx(a + b * -3.228)


def test_sort_morbidity_takes_every_unnamed_specialty_as_other():
    named = {
        "orthopaedic": 0,
        "colorectal": 1.658,
        "upper GI": -0.929,
        "vascular": 0.296,
        "bariatric": -1.065,
    }
    for specialty in shared_input("specialty").level_names:
        result = risk("sort-morbidity", FIT_FOR_A_HIP | {"specialty": specialty})
        assert log_odds(result) == pytest.approx(-3.228 + named.get(specialty, 0.181))
