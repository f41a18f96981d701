"""What the calculator says, without a browser."""

from pathlib import Path

import pytest
from checks import refused
from hypothesis import given
from hypothesis import strategies as st

from periop import load_model, risk
from periop.models.model import Model
from periop.reports.frequency import Frequency
from periop.service.app import create_app
from periop.service.calculator.assessment import Assessment, Sheet
from periop.service.calculator.drawing import people_in
from periop.service.calculator.form import Form
from periop.service.calculator.record import line_for_notes
from periop.service.calculator.wording import against_marks, percentage, rounded
from periop.service.pages import different_units, short_title
from periop.service.settings import MARKS, Settings
from periop.vocabulary.inputs import NumberInput

SETTINGS = Settings.load()
FORM = Form(SETTINGS.targets)


def sheet_for(model, answers, units=None, unknown=(), form=FORM):
    keys = {name: question.key for name, question in form.asked[model].items()}
    return {
        "models": [model],
        "answers": {keys[name]: str(value) for name, value in answers.items()},
        "units": {keys[name]: unit for name, unit in (units or {}).items()},
        "unknown": [keys[name] for name in unknown],
    }


def assess(model, answers, **more):
    return Assessment(SETTINGS, FORM, Sheet(**sheet_for(model, answers, **more)))


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0.032, 0.032, "about 3 in 100"),
        (0.145, 0.145, "about 15 in 100"),
        (0.0094, 0.0094, "about 9 in 1,000"),
        (0.0096, 0.0096, "about 1 in 100"),
        (0.0006, 0.0006, "about 1 in 1,000"),
        (0.0004, 0.0004, "fewer than 1 in 1,000"),
        (0, 0, "fewer than 1 in 1,000"),
        (0.996, 0.996, "more than 99 in 100"),
        (0.002, 0.006, "between 2 and 6 in 1,000"),
        (0.001, 0.15, "up to 15 in 100"),
        (0.4, 0.999, "at least 40 in 100"),
        (0, 1, "between fewer than 1 and more than 99 in 100"),
    ],
)
def test_frequencies(low, high, words):
    assert str(Frequency.of(low, high)) == words


@given(st.floats(0, 1), st.floats(0, 1))
def test_no_risk_is_drawn_or_worded_as_nobody_or_everybody(a, b):
    frequency = Frequency.of(min(a, b), max(a, b))
    kinds = [kind for *_, kind in people_in(frequency)]
    assert "0" not in f"{frequency} {frequency.others}".split()
    assert len(kinds) == frequency.among
    assert set(kinds) not in ({"spared"}, {"affected"})


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (0.04999, 0.04999, "below the 5% mark"),
        (0.05, 0.05, "at or above the 5% mark, below 10%"),
        (0.10, 0.3, "at or above the 10% mark"),
        (0.01, 0.07, "below the 10% mark"),
        (0.01, 0.10, ""),
    ],
)
def test_marks(low, high, words):
    assert against_marks(low, high, MARKS) == words


def test_a_risk_is_no_finer_than_a_model_can_know():
    risks = [0.0004, 0.0068, 0.0415, 0.0996, 0.145, 0.2215, 0.995]
    assert list(map(rounded, risks)) == ["under 0.1%", "0.7%", "4.2%", "10%", "15%", "22%", "over 99%"]
    assert percentage(0.012, 0.03, load_model("sort").outcome(), MARKS, rounded) == "1.2% to 3.0%"
    assert percentage(0.0996, 0.0996, load_model("sort").outcome(), MARKS, rounded) == "just under 10%"


@pytest.mark.parametrize(
    ("choices", "units"),
    [
        ([], ["g/L", "µmol/L", "mmol/L", "g/L"]),
        (["US"], ["g/dL", "mg/dL", "BUN mg/dL", "g/dL"]),
        (["Hb=mmol/l"], ["mmol/L", "µmol/L", "mmol/L", "g/L"]),
    ],
)
def test_a_hospital_sets_its_units(choices, units):
    found = Settings.load(units=choices).units
    assert [found[name] for name in ("haemoglobin", "creatinine", "urea", "albumin")] == units


@pytest.mark.parametrize("choice", ["metric", "haemoglobin=kg", "age=months"])
def test_a_unit_that_cannot_be_set_is_refused(choice):
    with refused("serve.bad_units"):
        Settings.load(units=[choice])


def test_a_hospital_sets_its_lead_model():
    assert (SETTINGS.lead, SETTINGS.chosen) == ("sort", {"sort", "srs", "sort-morbidity"})
    assert Settings.load(lead="NELA").chosen == {"nela"}
    assert Settings.load(["srs", "sort"]).lead == "srs"
    added = Settings.load(["srs"], lead="sort")
    assert (added.lead, list(added.models)) == ("sort", ["sort", "srs"])


def test_the_lead_is_not_displaced_by_a_shorter_model_that_finishes_first():
    sheet = sheet_for("sort", {"age": 70, "asa": "III", "urgency": "urgent", "severity": "major"})
    assessment = Assessment(SETTINGS, FORM, Sheet(**sheet | {"models": ["srs", "sort"]}))
    assert [(row.title, row.is_range) for row in assessment.rows] == [("SORT", True), ("SRS", False)]
    assert (assessment.shown.title, assessment.unfinished_lead) == ("SORT", None)


def test_a_lead_that_is_left_unfinished_is_named():
    answers = {"age": 70, "asa": "III", "urgency": "urgent", "severity": "major", "cancer": "no"}
    sheet = sheet_for("sort", answers) | {"models": ["nela", "sort"], "lead": "nela"}
    assessment = Assessment(SETTINGS, FORM, Sheet(**sheet))
    assert (assessment.shown.title, assessment.unfinished_lead.target.name) == ("SORT", "nela")
    assert Assessment(SETTINGS, FORM, Sheet(**sheet, record="sort")).unfinished_lead is None


def test_a_model_from_the_first_release_is_named_and_takes_an_operation():
    settings = Settings.load([Path(__file__).parents[1] / "models/first_release/recalibrated.json"])
    assert short_title(settings.targets[0].model) == "SORT, recalibrated here"
    assert sum(question.comes_from_operation for question in Form(settings.targets).questions) == 2


def test_rounding_never_crosses_a_mark_or_overstates_a_rounded_rate():
    assert percentage(0.04999, 0.04999, load_model("sort").outcome(), MARKS) == "just under 5%"
    assert percentage(0, 1, load_model("sort").outcome()) == "<0.001% to >99.999%"
    cares = load_model("cares").outcome()
    assert percentage(cares.groups[0].risk, 0.019, cares) == "under 0.1% to 1.90%"


@pytest.mark.parametrize("name", SETTINGS.models)
def test_each_model_narrows_to_the_librarys_risk_in_every_unit(client, name):
    """The questions are answered one by one, with each number in the last of its units."""
    answers, units, ranges = {}, {}, []
    for question in sorted(SETTINGS.models[name].inputs, key=lambda each: each.name != "judgement"):
        if question.name in SETTINGS.models[name].supporting:
            continue
        if not isinstance(question, NumberInput):
            answers[question.name] = question.level_names[1]
        elif question.name == "age":
            answers["age"] = 10 if risk(name, age=10).risk_min else 70
        else:
            units[question.name] = unit = different_units(question)[-1]
            answers[question.name] = (question.min + question.max) // 2 / question.factor(unit)
        ranges.append(assess(name, answers, units=units).shown.ends)
    exact = risk(name, {key: f"{value} {units.get(key, '')}" for key, value in answers.items()}).risk
    lows, highs = zip(*ranges, strict=True)
    assert (list(lows), list(highs)) == (sorted(lows), sorted(highs, reverse=True))
    assert ranges[-1] == (exact, exact)
    update = client.post("/calculator/results", json=sheet_for(name, answers, units)).json()
    assert f'data-risk="{exact}"' in update["results"]
    is_for_audit = SETTINGS.models[name].audit_only
    assert ("not for advising a patient or family" in update["results"]) == is_for_audit
    assert (not update["handout"]) == ('id="print"' not in update["results"]) == is_for_audit


@pytest.mark.parametrize("typed", ["20", "2e1", "15 to 20", "2 g/dL"])
def test_the_unit_switch_holds_unless_a_unit_is_typed(typed):
    assessment = assess("ariscat", {"haemoglobin": typed}, units={"haemoglobin": "g/L"})
    assert [(driver.label, driver.points) for driver in assessment.shown.drivers] == [("Haemoglobin", 11)]


def test_unanswered_is_not_the_same_as_not_known():
    patient = {"age": 65, "asa": "III", "functional_status": "independent", "mica_procedure": "hernia"}
    unknown, raised = (risk("mica", patient, creatinine=value).risk for value in (None, 3))
    assert assess("mica", patient).shown.ends == pytest.approx((unknown, raised), rel=1e-9)
    settled = assess("mica", patient, unknown=["creatinine"]).shown
    assert settled.ends == (unknown, unknown)
    assert settled.notes[0].startswith("Creatinine not known: ")


def test_a_patient_outside_a_model_gets_no_risk_and_no_record():
    assessment = assess("sort", {"age": 12})
    assert assessment.rows[0].obstacle == "Does not apply: age under 16 is outside the model."
    assert assessment.shown is None


def test_the_line_for_the_notes_owns_up_to_what_is_unanswered():
    assessment = assess("rcri", {"stroke": "yes", "insulin": "no", "heart_failure": "no", "age": 40})
    line = line_for_notes(assessment, assessment.shown)
    assert "(CCS 2017 table) 6.0% to 15%" in line
    assert "ischaemic heart disease and creatinine. The index was developed on patients aged 50" in line


def test_a_local_input_is_shared_only_if_it_means_the_same():
    def local(name, question, term):
        outcome = {
            "name": "x",
            "label": "X",
            "formula": {"kind": "logistic", "intercept": 0, "terms": [term]},
        }
        return Model(name=name, title=name, population="", inputs=[question], outcomes=[outcome])

    days = local(
        "days",
        {"kind": "number", "name": "age", "label": "Age", "unit": "days"},
        {"kind": "number", "input": "age"},
    )
    fit = local(
        "fit",
        {"kind": "category", "name": "asa", "label": "ASA", "levels": [{"name": "I"}, {"name": "II"}]},
        {"kind": "levels", "input": "asa", "values": {"II": 1}},
    )
    settings = Settings.load(["sort", days, fit])
    form = Form(settings.targets)
    assert form.asked["days"]["age"] is not form.asked["sort"]["age"]
    assert form.asked["fit"]["asa"] is form.asked["sort"]["asa"]
    (row,) = Assessment(settings, form, Sheet(**sheet_for("fit", {"asa": "IV"}, form=form))).rows
    assert "is not one of I, II" in row.obstacle


def test_what_the_user_types_stays_text(client):
    sheet = sheet_for("sort", {"age": 40, "asa": "I"}) | {"operation": "<script>alert(1)</script>"}
    update = client.post("/calculator/results", json=sheet).json()
    assert "&lt;script&gt;" in update["handout"]
    assert "<script>" not in update["results"] + update["handout"]


@given(st.sampled_from(sorted(SETTINGS.models)), st.data())
def test_no_typing_breaks_the_results(client, name, data):
    texts = (
        st.text(max_size=12) | st.floats().map(str) | st.sampled_from(["?", ">80", "1-3", "NA", "yes", "III"])
    )
    some = st.dictionaries(st.sampled_from(sorted(FORM.asked[name])), texts, max_size=3)
    sheet = sheet_for(name, data.draw(some), data.draw(some))
    assert client.post("/calculator/results", json=sheet).status_code == 200


def test_a_patient_is_not_handed_the_range_of_an_empty_form(client):
    def update(**answers):
        return client.post("/calculator/results", json=sheet_for("sort", answers)).json()

    barely_begun = update(cancer="no")
    assert barely_begun["handout"] == ""
    assert "too wide to print" in barely_begun["results"]
    nearly_done = update(age=50, asa="II", urgency="elective", severity="major", specialty="breast")
    assert "Not answered: Cancer." in nearly_done["handout"]


def test_a_panels_horizons_are_not_rival_models_and_its_open_risks_are_not_handed_out(client_for):
    def outcome(name, intercept, effect):
        terms = [{"kind": "levels", "input": "frail", "values": {"yes": effect}}]
        formula = {"kind": "logistic", "intercept": intercept, "terms": terms}
        return {"name": name, "label": name, "mortality": name != "sepsis", "formula": formula}

    levels = [{"name": "no"}, {"name": "yes"}]
    panel = Model(
        name="panel",
        title="Panel",
        population="",
        panel=True,
        inputs=[
            {"kind": "category", "name": name, "label": name, "levels": levels} for name in ("frail", "old")
        ],
        outcomes=[outcome("month", -4, 0.1), outcome("year", -1, 0.01), outcome("sepsis", -3, 4)],
    )
    settings = Settings.load([panel])
    sheet = sheet_for("panel", {"old": "yes"}, form=Form(settings.targets)) | {"record": "panel:month"}
    update = client_for(create_app(settings)).post("/calculator/results", json=sheet).json()
    assert "disagree" not in update["results"] + update["glance"]
    assert "Below the 5% mark" in update["results"]
    assert "year: <b>about 27 in 100" in update["handout"]
    assert "sepsis: <b>too early to say" in update["handout"]
