"""Worked examples and band edges of SORT, SORT with judgement, SRS and POSSUM, as their sources print them."""

import math

import pytest
from checks import codes, refused

from periop import risk

ILL = {
    "age": 70,
    "asa": "III",
    "urgency": "urgent",
    "specialty": "vascular",
    "severity": "xmajor",
    "cancer": "yes",
}
WELL = {
    "age": 50,
    "asa": "II",
    "urgency": "elective",
    "specialty": "other",
    "severity": "minor",
    "cancer": "no",
}
NORMAL = {
    "age": 40, "cardiac": "none", "respiratory": "none", "systolic": 120, "pulse": 70, "gcs": 15, "haemoglobin": 14,
    "white_cells": 7, "urea": 5, "sodium": 140, "potassium": 4, "ecg": "normal", "severity": "minor",
    "procedures": 1, "blood_loss": 50, "soiling": "none", "malignancy": "none", "urgency": "elective",
}  # fmt: skip


def log_odds(result):
    return math.log(result.risk / (1 - result.risk))


@pytest.mark.parametrize(("patient", "percent"), [(ILL, 14.6665), (WELL, 0.0632)])
def test_sort_examples(patient, percent):
    assert round(100 * risk("sort", patient).risk, 4) == percent


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("age", {16: 0, 64.9: 0, 65: 0.777, 79.9: 0.777, 80: 1.591, ">89": 1.591, "65-79": 0.777}),
        ("asa", {"I": 0, "II": 0, "III": 1.411, "IV": 2.388, "V": 4.081}),
        ("urgency", {"expedited": 1.236, "urgent": 1.657, "immediate": 2.452}),
        ("severity", {"intermediate": 0, "major": 0, "xmajor": 0.381, "complex": 0.381}),
        ("cancer", {"yes": 0.667}),
        (
            "specialty",
            dict.fromkeys(
                ["colorectal", "upper GI", "bariatric", "HPB", "GI", "thoracic", "vascular"], 0.712
            ),
        ),
        ("specialty", dict.fromkeys(["cardiac", "orthopaedic", "urology", "breast", "endoscopy"], 0)),
    ],
)
def test_every_sort_term(name, terms):
    for answer, term in terms.items():
        assert log_odds(risk("sort", WELL | {name: answer})) == pytest.approx(-7.366 + term), answer


@pytest.mark.parametrize("specialty", ["general surgery", "cardiothoracic"])
def test_a_specialty_on_both_sides_of_the_term_gives_a_range(specialty):
    result = risk("sort", ILL | {"specialty": specialty})
    assert (result.risk, result.note) == (None, "specialty ambiguous")
    assert result.risk_min == risk("sort", ILL | {"specialty": "other"}).risk
    assert result.risk_max == risk("sort", ILL).risk


@pytest.mark.parametrize(
    ("model", "patient"),
    [
        ("sort", ILL | {"age": 15.9}),
        ("sort", ILL | {"age": "<18"}),
        ("sort", ILL | {"asa": "VI"}),
        ("sort-judgement", ILL | {"age": 17, "judgement": "<1%"}),
        ("srs", {"asa": 6, "urgency": "urgent", "severity": "major"}),
        ("p-possum", NORMAL | {"asa": 6}),
        ("possum", NORMAL | {"age": 9}),
    ],
)
def test_no_risk_outside_the_limits(model, patient):
    result = risk(model, patient)
    assert (result.risk, result.risk_min, result.risk_max, result.drivers) == (None, None, None, ())
    assert "note.outside_limits" in codes(result.notes)


def test_beyond_the_usual_population_there_is_a_risk_and_a_caution():
    result = risk("sort", WELL | {"specialty": "obstetrics"})
    assert result.risk == risk("sort", WELL).risk
    assert "note.caution" in codes(result.notes)


def test_an_age_band_that_may_be_a_childs_is_pointed_out():
    assert "note.perhaps_outside_limits" in codes(risk("sort", WELL | {"age": "<30"}).notes)


def test_asa_e_does_not_set_the_urgency():
    assert risk("sort", WELL | {"asa": "2E", "urgency": None}).risk is None


@pytest.mark.parametrize(("patient", "band", "percent"), [(ILL, "5.1-10%", 6.0755), (WELL, "<1%", 0.1658)])
def test_judgement_examples(patient, band, percent):
    assert round(100 * risk("sort-judgement", patient, judgement=band).risk, 4) == percent


def test_every_judgement_term():
    terms = {"1-2.5%": 1.487, "2.6-5%": 2.365, "5.1-10%": 3.074, "10.1-50%": 4.156, ">50%": 5.028}
    for band, term in terms.items():
        expected = -6.403 + 0.04028 * 14.6665 + term
        assert log_odds(risk("sort-judgement", ILL, judgement=band)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("asa", "urgency", "severity", "points", "percent"),
    [
        (2, "elective", "major", 6, 0.8),
        (1, "expedited", "xmajor", 7, 1.9),
        (3, "urgent", "intermediate", 8, 4.4),
        (5, "immediate", "minor", 10, 19.6),
        (4, "expedited", "complex", 11, 36.1),
    ],
)
def test_srs_gives_the_quartiles_of_wong_table_1(asa, urgency, severity, points, percent):
    result = risk("srs", asa=asa, urgency=urgency, severity=severity)
    assert (result.points, round(100 * result.risk, 1)) == ({"srs": points}, percent)


POSSUM_POINTS = {
    "age": {60: 1, 60.9: 1, 61: 2, 70: 2, 70.5: 2, 71: 4, ">89": 4},
    "cardiac": {"medication": 2, "oedema": 4, "raised JVP": 8},
    "respiratory": {"exertion": 2, "limiting": 4, "rest": 8},
    "systolic": {89: 8, 89.4: 8, 89.5: 4, 90: 4, 99: 4, 100: 2, 109: 2, 110: 1, 130: 1, 131: 2, 170: 2, 171: 4},
    "pulse": {39: 8, 40: 2, 49: 2, 50: 1, 80: 1, 80.5: 2, 81: 2, 100: 2, 101: 4, 120: 4, 121: 8},
    "gcs": {3: 8, 8: 8, 9: 4, 11: 4, 12: 2, 14: 2},
    "haemoglobin": {
        9.9: 8, 10: 4, 11.4: 4, 11.5: 2, 12.9: 2, 12.94: 2, 12.95: 1, "129.5 g/L": 1, 13: 1, 16: 1, 16.05: 2, 16.1: 2,
        17: 2, 17.1: 4, 18: 4, 18.1: 8, "120 g/L": 2, "12 g/dL": 2,
    },
    "white_cells": {3: 4, 3.1: 2, 3.9: 2, 4: 1, 10: 1, 10.1: 2, 20: 2, 20.1: 4},
    "urea": {7.5: 1, 7.55: 2, 7.6: 2, 10: 2, 10.1: 4, 15: 4, 15.1: 8, "BUN 14 mg/dL": 1, 14: 4},
    "sodium": {125: 8, 126: 4, 130: 4, 131: 2, 135: 2, 136: 1, 160: 1},
    "potassium": {2.8: 8, 2.9: 4, 3.1: 4, 3.2: 2, 3.4: 2, 3.5: 1, 5: 1, 5.1: 2, 5.3: 2, 5.4: 4, 5.9: 4, 6: 8},
    "ecg": {"AF 60-90": 4, "other": 8},
    "severity": {"intermediate": 2, "moderate": 2, "major": 4, "xmajor": 8, "complex": 8, "major+": 8},
    "procedures": {2: 4, 3: 8, ">2": 8},
    "blood_loss": {100: 1, 101: 2, 500: 2, 501: 4, 999: 4, 1000: 8, "101-500": 2, "<=100": 1, "<100": 1},
    "soiling": {"serous": 2, "local pus": 4, "free": 8},
    "malignancy": {"primary": 2, "nodal": 4, "distant": 8},
    "urgency": {"expedited": 1, "urgent": 4, "immediate": 8},
}  # fmt: skip


@pytest.mark.parametrize("name", POSSUM_POINTS)
def test_every_possum_band_edge(name):
    operative = name in ("severity", "procedures", "blood_loss", "soiling", "malignancy", "urgency")
    for answer, points in POSSUM_POINTS[name].items():
        expected = {
            "physiological": 12 + (0 if operative else points - 1),
            "operative": 6 + operative * (points - 1),
        }
        assert risk("possum", NORMAL | {name: answer}).points == expected, answer


PS_32_OS_18 = {
    "cardiac": "raised JVP",
    "ecg": "other",
    "age": 75,
    "urea": 12,
    "severity": "major",
    "soiling": "free",
}
PS_32_OS_18 |= {"malignancy": "primary", "blood_loss": 200}
PS_23_OS_9 = {"cardiac": "raised JVP", "age": 75, "pulse": 90, "severity": "major"}
PS_29_OS_26 = {
    "age": 90,
    "cardiac": "raised JVP",
    "systolic": 118,
    "pulse": 90,
    "gcs": 14,
    "haemoglobin": 11.6,
}
PS_29_OS_26 |= {"white_cells": 11.2, "urea": 6.5, "sodium": 142, "potassium": 5.8, "severity": "major"}
PS_29_OS_26 |= {"blood_loss": 1000, "soiling": "local pus", "malignancy": "distant"}


@pytest.mark.parametrize(
    ("changes", "scores", "printed"),
    [
        ({}, (12, 6), {"p-possum": "0.002", "possum": "0.011"}),
        (PS_32_OS_18, (32, 18), {"p-possum": "0.297", "possum": "0.500", "possum-morbidity": "0.933"}),
        (PS_23_OS_9, (23, 9), {"p-possum": "0.022348370", "possum-morbidity": "0.3728522"}),
        (PS_29_OS_26, (29, 26), {"p-possum": "0.467994"}),
    ],
)
def test_possum_examples(changes, scores, printed):
    for model, figure in printed.items():
        result = risk(model, NORMAL | changes)
        assert tuple(result.points.values()) == scores
        assert f"{result.risk:.{len(figure) - 2}f}" == figure


def test_assume_normal_fills_blood_results_only_and_says_so():
    without_bloods = NORMAL | dict.fromkeys(["haemoglobin", "white_cells", "urea", "sodium", "potassium"])
    assert risk("p-possum", without_bloods).risk is None
    assumed = risk("p-possum", without_bloods, assume_normal=True)
    assert assumed.risk == risk("p-possum", NORMAL).risk
    assert assumed.note.count("assumed normal") == 5
    assert risk("p-possum", NORMAL | {"pulse": None}, assume_normal=True).risk is None


def test_drivers_are_the_odds_ratios_of_the_terms_strongest_first():
    drivers = risk("sort", ILL).drivers
    assert [driver.inputs[0] for driver in drivers] == [
        "urgency",
        "asa",
        "age",
        "specialty",
        "cancer",
        "severity",
    ]
    assert [math.log(d.odds_ratio) for d in drivers] == pytest.approx(
        [1.657, 1.411, 0.777, 0.712, 0.667, 0.381]
    )
    top = risk("p-possum", NORMAL | {"ecg": "other"}).drivers[0]
    assert (top.label, top.points, top.odds_ratio) == ("ECG", 8, pytest.approx(math.exp(7 * 0.1692)))


@pytest.mark.parametrize(
    ("answers", "field", "code"),
    [
        ({"agee": 70}, "agee", 'answer.unknown_input: "age"'),
        ({"asa": 9}, "asa", "answer.not_understood"),
        ({"asa": 2, "ASA grade": 3}, "asa", "answer.given_twice"),
    ],
)
def test_a_bad_answer_is_refused_by_name(answers, field, code):
    with refused(code) as refusal:
        risk("sort", answers)
    assert refusal.value.field == field
