"""The calculator in Chromium. 14.67% and 6.08% are the worked examples for SORT and SORT with judgement."""

import json
import re

import pytest
from playwright.sync_api import expect

from periop import develop, risk, validate
from periop.cli.app import run
from periop.models.model import Model
from periop.service.app import create_app
from periop.service.settings import Settings
from tests.service.calculating import (
    PATIENT,
    answer,
    choose_models,
    printed_pages,
    put_on_record,
    question,
    row,
    settle,
    shown_risk,
)


@pytest.mark.parametrize("screen", ["phone", "desktop"])
def test_from_first_answer_to_notes_and_print(visit, address, check_usable, client, capsys, screen):
    page = visit(address, screen)
    assert page.locator("#answers :is(input:checked, .answer option:checked:not(:first-child))").count() == 0
    assert question(page, "age").count() == 1
    check_usable(page)
    choose_models(page, "sort", "sort-judgement", "srs")

    answer(page, age="70", asa="III", urgency="urgent")
    page.get_by_role("combobox", name="Operation").fill("right hemi")
    expect(page.get_by_role("listbox")).to_be_visible()
    check_usable(page)
    page.get_by_role("option", name="Hemicolectomy, right, open").click()
    expect(question(page, "specialty").locator("select")).to_have_value("colorectal")
    settle(page)
    assert "%" not in page.locator("#results").text_content() + page.locator("#glance").text_content()

    answer(page, judgement="5.1-10%")
    expect(page.locator("#glance")).to_contain_text("SORT, 1 to answer 8.1% to 15%")
    answer(page, cancer="yes")
    expect(page.locator(".headline")).to_have_text("15% about 15 in 100")
    expect(page.locator("#detail .affected")).to_have_count(15)
    expect(page.locator("#disagreement-1")).to_contain_text("10% mark. At or above: SORT and SRS.")
    expect(page.locator("#others-summary")).to_have_text("Other models (2), not all in agreement")

    assert run(["risk", "sort", "--json", *(f"{name}={value}" for name, value in PATIENT.items())]) == 0
    from_api = client.post("/api/risk", json={"model": "sort", "answers": PATIENT}).json()["risk"]
    from_command = json.loads(capsys.readouterr().out)["risk"]
    assert shown_risk(page) == from_api == from_command == risk("sort", PATIENT).risk

    put_on_record(page, "sort-judgement")
    expect(page.locator(".headline")).to_have_text("6.1% about 6 in 100")
    check_usable(page)
    page.get_by_role("button", name="Copy for notes").click()
    expect(page.locator("#copied")).to_have_text("Copied.")
    line = page.evaluate("navigator.clipboard.readText()")
    assert re.match(r"SORT with clinical judgement, .*6\.1%.*Hemicolectomy.*70 years.*disagree", line)
    assert "after a risk had been shown" not in line

    page.evaluate("() => { window.print = () => (document.title = 'printed') }")
    page.get_by_role("button", name="Print for patient").click()
    expect(page).to_have_title("printed")
    assert printed_pages(page) == 1
    assert "about 94 to survive" in page.locator("#handout").text_content()

    page.get_by_role("button", name="New patient").first.click()
    expect(page.locator("#results")).to_contain_text("own estimate")
    assert page.locator("#answers input:checked, #handout > *").count() == 0
    assert (
        page.locator("#operation-name").input_value()
        == question(page, "age").locator("input").input_value()
        == ""
    )
    assert page.evaluate("sessionStorage.length + document.cookie.length") == 0
    assert not re.search("70|III|urgent|Hemi", page.evaluate("JSON.stringify(localStorage)"))
    assert page.url == address


def test_by_keyboard_alone(visit, address, tab_to):
    page = visit(address, "desktop")

    def press(selector, *keys):
        tab_to(page, selector)
        for key in keys:
            page.keyboard.press(key)

    press("#models summary", "Enter")
    press("#models input[value=sort-judgement]", "Space")
    press("#models input[value=srs]", "Space")
    press("[data-input=judgement]", *["ArrowRight"] * 3)
    press("[data-input=age]", "7", "0", "Enter", "ArrowRight", "ArrowRight")
    press("[data-input=urgency]", "ArrowDown", "ArrowDown")
    press("#operation-name", *"sigmoid colec")
    expect(page.get_by_role("listbox").get_by_role("option").first).to_contain_text("Colectomy, sigmoid")
    press("#operation-name", "ArrowDown", "Enter")
    press("[data-input=cancer]", "ArrowRight")
    expect(page.locator(".headline")).to_contain_text("15% about")
    expect(row(page, "srs")).to_have_count(0)
    press("#others-summary", "Enter")
    press("[name=record]", "ArrowDown")
    expect(page.locator(".headline")).to_contain_text("6.1%")
    expect(row(page, "sort-judgement").locator("input")).to_be_focused()
    press("#copy", "Enter")
    expect(page.locator("#copied")).to_have_text("Copied.")
    page.evaluate("() => { window.print = () => (document.title = 'printed') }")
    press("#print", "Enter")
    expect(page).to_have_title("printed")


def test_units_are_declared_and_a_slip_is_caught(visit, address, check_usable):
    page = visit(address)
    choose_models(page, "nela")
    check_usable(page)
    answer(page, age="65", asa="III", nela_urgency="2-6 h", indication="sepsis", soiling="free")
    answer(page, malignancy="nodal", respiratory="rest", pulse="85", systolic="130", gcs="14")
    answer(page, urea="7", white_cells="12", albumin="3,0")
    expect(question(page, "albumin").get_by_role("alert")).to_contain_text("is it in g/dL?")
    expect(page.locator("#results")).to_contain_text("Check albumin.")
    assert "%" not in page.locator("#results").text_content()
    question(page, "albumin").locator("select").select_option("g/dL")
    expect(page.locator(".headline")).to_have_text("22% about 22 in 100")
    assert printed_pages(page) == 1


def test_an_estimate_made_after_seeing_a_risk_is_marked(visit, address):
    page = visit(address)
    choose_models(page, "sort", "sort-judgement")
    page.get_by_label("Go on without an estimate").check()
    answer(page, **PATIENT)
    expect(row(page, "sort")).to_contain_text("15%")
    answer(page, judgement="5.1-10%")
    expect(row(page, "sort-judgement")).to_contain_text("made after a risk had been shown")
    expect(page.get_by_label("Go on without an estimate")).not_to_be_checked()


def test_editing_the_operation_takes_back_what_it_filled_in(visit, address):
    page = visit(address)
    page.locator("#operation-name").fill("TURP")
    page.get_by_role("option", name="Prostate resection").click()
    answer(page, severity="complex")
    page.locator("#operation-name").fill("something else")
    expect(page.locator("#operation-status")).to_contain_text("Not on the list")
    expect(question(page, "specialty").locator("select")).to_have_value("")
    expect(question(page, "severity").locator(":checked")).to_have_value("complex")


def test_no_old_risk_stays_when_the_server_is_lost(visit, address):
    page = visit(address)
    answer(page, **PATIENT)
    expect(page.locator("#copy")).to_be_enabled()
    page.context.set_offline(True)
    answer(page, asa="IV")
    expect(page.locator("#results")).to_contain_text("cannot be reached")
    assert "%" not in "".join(page.locator("#results, #glance, #handout").all_text_contents())
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".headline")).to_be_visible()
    assert shown_risk(page) == risk("sort", PATIENT | {"asa": "IV"}).risk

    page.route("**/calculator/results", lambda route: route.fulfill(body='{"results": "<p'), times=1)
    answer(page, asa="II")
    expect(page.locator("#results")).to_contain_text("cannot be reached")


def test_an_old_risk_goes_while_the_server_keeps_the_page_waiting(visit, address):
    page = visit(address)
    choose_models(page, "sort")
    answer(page, **PATIENT)
    settle(page)
    page.route("**/calculator/results", lambda route: None)
    answer(page, asa="I")
    for old in ("#detail", "#glance a"):
        expect(page.locator(old)).to_have_css("opacity", "0")
    page.unroute_all(behavior="ignoreErrors")
    answer(page, asa="II")
    assert shown_risk(page) == risk("sort", PATIENT | {"asa": "II"}).risk
    expect(page.locator("#detail")).to_have_css("opacity", "1")


@pytest.mark.filterwarnings("ignore:Too few events")
def test_a_local_model_beside_a_published_one(visit, serve, cohort, tmp_path, check_usable):
    local, result = tmp_path / "ours.json", tmp_path / "result.json"
    develop(cohort, "died", ["age", "asa"], name="ours", label="Death <b>here</b>", validation="none").save(
        local
    )
    result.write_text(validate(cohort, outcome="died", model=["sort", local]).to_json())
    page = visit(serve(create_app(Settings.load([local, "sort"], validations=[result], marks=[0.02]))))
    assert question(page, "age").count() == question(page, "asa").count() == 1
    answer(page, **PATIENT)
    put_on_record(page, "ours")
    expect(page.locator("#detail .outcome")).to_have_text("Death <b>here</b>")
    assert shown_risk(page) == risk(local, age=70, asa="III").risk
    expect(page.locator("#detail")).to_contain_text("fitted to these same patients")
    expect(page.locator("#detail")).to_contain_text("Synthetic data")
    expect(row(page, "sort")).to_contain_text("at or above the 2% mark")
    for place in (row(page, "ours"), page.locator("#note"), page.locator("#handout")):
        expect(place).to_contain_text("fitted to made-up patients")
    expect(page.locator("#handout")).to_contain_text("Not for a real patient")
    expect(row(page, "sort")).not_to_contain_text("made-up")
    assert printed_pages(page) == 1
    check_usable(page)


def test_a_panel_whose_inputs_are_mostly_not_known(visit, serve, check_usable):
    tests = ("lactate", "bilirubin", "platelets")
    terms = [{"kind": "number", "input": name} for name in tests]
    terms.append({"kind": "levels", "input": "code", "values": {"K40": 1}})
    code = {
        "kind": "category",
        "name": "code",
        "label": "Code",
        "spelling": "code",
        "levels": [{"name": "K40"}],
    }
    panel = Model(
        name="panel",
        title="Panel",
        population="Inpatients.",
        panel=True,
        retrospective=True,
        inputs=[code, *({"kind": "number", "name": name, "label": name} for name in tests)],
        fills={name: {"value": 0} for name in tests},
        outcomes=[
            {"name": name, "label": name, "cut_off": 0.4, "formula": formula}
            for name, formula in (
                ("sepsis", {"kind": "logistic", "intercept": -2, "terms": terms}),
                ("stroke", {"kind": "logistic", "intercept": -9, "terms": terms}),
            )
        ],
    )
    page = visit(serve(create_app(Settings.load([panel]))))
    answer(page, code="k40.1", lactate="1")
    expect(row(page, "panel:sepsis")).to_contain_text("2 to answer")
    page.get_by_role("button", name="Mark the rest as not known").click()
    put_on_record(page, "panel:sepsis")
    expect(page.locator(".headline")).to_have_text("50% about 50 in 100")
    expect(page.locator(".standing")).to_have_text("High risk: at or above the model's cut-off of 40%")
    expect(row(page, "panel:stroke")).not_to_contain_text("High risk")
    expect(page.locator("#note")).to_contain_text("before an operation. Bilirubin not known: taken as 0.")
    check_usable(page)
    assert printed_pages(page) == 1


def test_answers_are_never_read_by_a_server_with_other_questions(visit, address, client_for):
    """As when periop is started again with another --model, and the page is still open."""
    page, restarted = visit(address, "desktop"), client_for(create_app(Settings.load(["rcri", "sort"])))
    choose_models(page, "sort")
    answer(page, **PATIENT)
    assert shown_risk(page) == pytest.approx(0.1467, abs=5e-5)

    def relay(route):
        reply = restarted.post("/calculator/results", json=route.request.post_data_json)
        route.fulfill(status=reply.status_code, json=reply.json())

    page.route("**/calculator/results", relay)
    answer(page, cancer="no")
    expect(page.locator("#results")).to_contain_text("Reload this page")
    assert "%" not in "".join(page.locator("#results, #glance, #handout").all_text_contents())


def test_only_laboratory_units_stay_for_the_next_patient(visit, address):
    page = visit(address, "desktop")
    choose_models(page, "ariscat")
    for name, unit in (("duration", "minutes"), ("haemoglobin", "g/dL")):
        question(page, name).locator(".unit").select_option(unit)
    page.get_by_role("button", name="New patient").first.click()
    expect(question(page, "duration").locator(".unit")).to_have_value("hours")
    expect(question(page, "haemoglobin").locator(".unit")).to_have_value("g/dL")


def test_nothing_out_of_sight_or_out_of_date_is_chosen_or_printed(visit, address):
    page = visit(address, "desktop")
    choose_models(page, "sort")
    name = page.get_by_role("combobox", name="Operation")
    name.fill("sistrunk")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(1)
    page.route("**/calculator/operations", lambda route: None)
    name.fill("hemicolectomy right laparoscopic")
    name.press("Enter")
    expect(name).to_have_value("hemicolectomy right laparoscopic")

    page.get_by_role("option", name="Thyroglossal").click()
    answer(page, age="10")
    page.locator("#models input[value=paediatric-tree]").check()
    page.locator("#models input[value=sort]").uncheck()
    expect(page.locator("#note")).to_contain_text("Paediatric")
    expect(page.locator("#note")).not_to_contain_text("Thyroglossal")

    page.route("**/calculator/results", lambda route: None)
    answer(page, ventilated="yes")
    page.emulate_media(media="print")
    expect(page.locator("#detail")).to_be_hidden()
    page.unroute_all(behavior="ignoreErrors")
