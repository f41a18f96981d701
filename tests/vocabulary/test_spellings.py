import math

import pytest
from checks import refused
from hypothesis import given
from hypothesis import strategies as st

from periop.errors import InputError
from periop.vocabulary.inputs import CategoryInput, Level
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.parsing import parse_levels, parse_number
from periop.vocabulary.shared import shared_definitions, shared_input


def levels(name, text):
    question = shared_input(name)
    return [question.level_names[position] for position in parse_levels(question, text)]


@pytest.mark.parametrize(
    "text",
    ["3", "3.0", "3,0", "III", " iii ", "ASA 3", "asa3", "ASA-III", "ASA-PS III", "3E", "IIIE", "III-E", "3 (E)",
     "Class 3", "3-Severe Disturb", "ASA III - severe systemic disease", "Ⅲ"],
)  # fmt: skip
def test_asa_three(text):
    assert levels("asa", text) == ["III"]


@pytest.mark.parametrize(
    "text", ["0", "7", "2.5", "33", "IIII", "E", "2 - possibly III", "2 - maybe 3", "-3"]
)
def test_not_an_asa_grade(text):
    with refused("value.not_a_level"):
        levels("asa", text)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("asa", "Iv-Vi", ["IV", "V", "VI"]),
        ("asa", "2/3", ["II", "III"]),
        ("urgency", "EMERGENCY", ["urgent", "immediate"]),
        ("severity", "X-Major", ["xmajor"]),
        ("severity", "xmajor or complex", ["xmajor", "complex"]),
        ("severity", "Major+", ["xmajor", "complex"]),
        ("specialty", "Upper_GI", ["upper GI"]),
        ("specialty", "Gynaecology/urology", ["urology", "gynaecology"]),
        ("specialty", "cardiothoracic", ["thoracic", "cardiac"]),
        *(("cancer", text, ["yes"]) for text in ("Y", "Yes ", "TRUE", "1", "1.0")),
        *(("cancer", text, ["no"]) for text in ("n", "NO", "False", "0", "0.0")),
        *(("judgement", text, ["1-2.5%"]) for text in ("1-2.5%", "1%–2.5%", "1 — 2,5 %", "1 to 2.5")),
        *(("judgement", text, ["<1%"]) for text in ("<1%", "< 1 %", "Less than 1%")),
        ("malignancy", "None.", ["none"]),
    ],
)
def test_levels(name, text, expected):
    assert levels(name, text) == expected


@pytest.mark.parametrize(
    ("name", "text"), [("judgement", ">1%"), ("judgement", "1"), ("urgency", "1"), ("cancer", "2")]
)
def test_a_code_or_a_sign_is_never_guessed(name, text):
    with pytest.raises(InputError):
        levels(name, text)


def test_a_misspelt_specialty_is_refused_with_the_nearest():
    with refused("value.not_a_level"):
        levels("specialty", "colorectl")


@pytest.mark.parametrize("text", ["", " ", "NA", "n/a", "NULL", "#NULL!", "Not Specified", ".", "unknown"])
def test_missing(text):
    assert parse_levels(shared_input("asa"), text) is None
    assert parse_number(shared_input("age"), text) is None


@pytest.mark.parametrize(
    "text", ["#REF!", "#N/A", "#DIV/0!", "#WERT!", "#¡REF!", "#####", "Err:502", "=B2*10"]
)
def test_a_spreadsheets_error_could_be_any_answer_and_is_not_missing(text):
    assert parse_levels(shared_input("asa"), text) == (0, 1, 2, 3, 4, 5)
    assert parse_number(shared_input("age"), text) == (0, 120)


def test_a_code_takes_its_longest_known_prefix():
    codes = CategoryInput(name="c", label="c", spelling="code", levels=[Level(name="45"), Level(name="45.7")])
    assert [parse_levels(codes, text) for text in ("45.73", "4573", "45.1")] == [(1,), (1,), (0,)]


def below(value):
    return math.nextafter(value, 0)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("age", ">89", (90, 120)),
        ("age", "90+", (90, 120)),
        ("age", "80 and over", (80, 120)),
        ("age", "≥ 80", (80, 120)),
        ("age", "65–79", (65, below(80))),
        ("age", "<65", (0, below(65))),
        ("age", "70 yrs", (70, 70)),
        ("age", "6 months", (0.5, 0.5)),
        ("haemoglobin", "12,5", (12.5, 12.5)),
        ("haemoglobin", "120 g/L", (12, 12)),
        ("haemoglobin", "129.5g/l", (12.95, 12.95)),
        ("haemoglobin", ">12", (math.nextafter(12, 13), 25)),
        ("urea", "BUN 14 mg/dL", (4.998, 4.998)),
        ("white_cells", "7.5 x10^9/L", (7.5, 7.5)),
        ("blood_loss", "1,200.5", (1200.5, 1200.5)),
        ("blood_loss", "1 200", (1200, 1200)),
        ("blood_loss", "1.5 L", (1500, 1500)),
        ("gcs", "<9", (3, below(9))),
    ],
)
def test_numbers(name, text, expected):
    assert parse_number(shared_input(name) if name != "blood_loss" else blood_loss(), text) == expected


def blood_loss():
    from periop import load_model

    return load_model("possum").questions["blood_loss"]


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("haemoglobin", "120", "value.implausible: 25 g/dL ; is it in g/L"),
        ("haemoglobin", "120 g/dL", "value.implausible: g/L"),
        ("urea", "14 mg/dL", "value.unknown_unit: BUN mg/dL, urea mg/dL"),
        ("age", "999", "value.implausible"),
        ("age", "-1", "value.implausible"),
        ("age", "inf", "value.not_a_number"),
        ("age", "1e999", "value.not_a_number"),
        ("age", "70-60", "value.falling_range"),
        ("age", "12/03/1950", "value.is_a_date"),
        ("gcs", "14.5", "value.not_whole"),
        ("pulse", "1,200", "value.two_readings: 1.2 1200"),
    ],
)
def test_refused_numbers(name, text, code):
    with refused(code):
        parse_number(shared_input(name), text)


@given(st.floats(-1e12, 1e12), st.sampled_from(".,"))
def test_any_number_is_read_back_under_either_mark(number, mark):
    assert parse_quantity(repr(number).replace(".", mark), mark).low == number


@given(
    st.sampled_from(sorted(shared_definitions())),
    st.text() | st.text("0123456789.,-+<>=e /%'iIvVE", max_size=9),
)
def test_any_text_is_understood_or_refused_cleanly(name, text):
    question = shared_input(name)
    try:
        parsed = parse_levels(question, text) if question.kind == "category" else parse_number(question, text)
    except InputError:
        return
    if parsed and question.kind == "number":
        assert question.min <= parsed[0] <= parsed[1] <= question.max
    elif parsed:
        assert set(parsed) <= set(range(len(question.levels)))
