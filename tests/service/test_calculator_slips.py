"""The calculator in a hurried hand: slips, awkward answers and a slow server. 4.15% and 22.15% are worked examples."""

import math
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from periop import develop, recalibrate, validate
from periop.service.app import create_app
from periop.service.calculator.form import Form
from periop.service.performance import LocalPerformance
from periop.service.settings import Settings
from tests.service.calculating import (
    PATIENT,
    answer,
    choose_models,
    printed_pages,
    question,
    row,
    settle,
    shown_risk,
)

LAPAROTOMY = {"age": "65", "asa": "III", "nela_urgency": "2-6 h", "indication": "sepsis", "soiling": "free"}
LAPAROTOMY |= {"malignancy": "nodal", "respiratory": "rest", "pulse": "85", "systolic": "130", "gcs": "14"}
LAPAROTOMY |= {"urea": "7", "albumin": "30", "white_cells": "12"}


def matches(page, typed):
    with page.expect_response("**/calculator/operations"):
        page.locator("#operation-name").fill(typed)
    return page.get_by_role("listbox").get_by_role("option")


@pytest.mark.parametrize("screen", ["phone", "laptop"])
def test_six_taps_and_two_entries_give_one_number_ready_to_copy(visit, address, screen):
    page = visit(address, screen)
    expect(question(page, "judgement")).to_have_count(0)
    answer(page, age="70", asa="III", urgency="urgent")
    matches(page, "rt hemi").first.click()
    answer(page, cancer="yes")
    expect(page.locator(".headline")).to_have_text("15% about 15 in 100")
    expect(page.locator("#results :is(.figure, .notice):visible")).to_have_count(0)
    expect(page.locator("#copy")).to_be_enabled()
    expect(row(page, "sort-morbidity")).to_contain_class("high")
    if screen == "laptop":
        page.evaluate("scrollTo(0, 0)")
        for part in (".headline", "#copy", "#print"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_the_main_path_in_firefox(firefox, address):
    firefox.goto(address)
    firefox.find("[data-input=age] input").send_keys("70")
    firefox.find("[data-input=asa] label", "Severe systemic").click()
    firefox.find("[data-input=urgency] label", "Within hours").click()
    firefox.find("#operation-name").send_keys("right hemicolectomy for cancer")
    firefox.find("#operation-matches li", "right, open").click()
    firefox.find("body:not(.moving) [data-input=cancer] label", "Yes").click()
    assert firefox.find("[aria-busy=false] .headline:not(.open)").text.split()[0] == "15%"
    firefox.find("#copy").click()
    firefox.find("#copied", "Copied.")
    assert "Hemicolectomy, right, open" in firefox.find("body").get_property("textContent")


def test_a_double_tap_a_changed_grade_and_added_words(visit, address):
    page = visit(address)
    answer(page, age="70", asa="III", urgency="urgent", cancer="no")
    choice = matches(page, "hip").filter(has_text="Hip replacement, revision")
    choice.scroll_into_view_if_needed()
    box = choice.bounding_box()
    page.mouse.dblclick(box["x"] + 40, box["y"] + box["height"] / 2, delay=50)
    assert shown_risk(page) == pytest.approx(0.0415, abs=5e-5)
    expect(question(page, "severity").locator(":checked")).to_have_value("complex")

    page.locator("#operation-name").fill("Hip replacement, revision + stoma")
    for place in ("#note", "#handout"):
        expect(page.locator(place)).to_contain_text("Hip replacement, revision + stoma")
    assert shown_risk(page) == pytest.approx(0.0415, abs=5e-5)

    answer(page, severity="minor", specialty="vascular")
    for place in (question(page, "severity"), page.locator("#glance"), page.locator("#note")):
        expect(place).to_contain_text("Severity is answered minor, but the list has complex")
    expect(question(page, "specialty")).to_contain_text("the list has orthopaedic")


def test_everyday_names_are_found_best_first(visit, address):
    page = visit(address)
    for typed, first in {
        "right hemicolectomy for cancer": "Hemicolectomy, right",
        "R hemicolectomy": "Hemicolectomy, right",
        "emergency laparotomy": "Laparotomy, emergency",
        "subtotal colectomy": "Colectomy, subtotal",
        "diagnostic laparoscopy": "Laparoscopy, diagnostic",
        "above knee amputation": "Amputation, above",
        "cystoscopy": "Cystoscopy",
        "ERCP": "ERCP",
        "hartmanns": "Hartmann's operation",
    }.items():
        expect(matches(page, typed).first).to_contain_text(first)


def test_the_finished_model_leads_and_slips_are_named(visit, address):
    page = visit(address)
    glance = page.locator("#glance")
    choose_models(page, "sort", "srs", "sort-morbidity", "nela")
    answer(page, **LAPAROTOMY)
    expect(glance).to_contain_text("NELA 22%")

    answer(page, cancer="no", urgency="elective", severity="minor", specialty="breast")
    for words in ("but cancer is answered no", "an emergency laparotomy is not elective"):
        expect(page.locator("#note")).to_contain_text(words)
    expect(glance).to_contain_text("The answers disagree")
    expect(question(page, "malignancy")).to_contain_text("The answers disagree")
    assert "models disagree" not in page.locator("main").text_content()

    question(page, "white_cells").locator("select").select_option("/uL")
    page.get_by_role("button", name="New patient").first.click()
    answer(page, white_cells="12")
    expect(question(page, "white_cells").get_by_role("alert")).to_contain_text("is it in ×10⁹/L?")
    expect(glance).to_contain_text("Check white cell count.")

    answer(page, white_cells="", age="0", asa="III", urgency="urgent", severity="xmajor")
    expect(glance).to_contain_text("SRS 20% The scale is meant for adults.")
    expect(page.locator("#results")).to_contain_text("SORT. Does not apply")


def test_euroscore_from_measurements(visit, address, check_usable):
    page = visit(address)
    choose_models(page, "euroscore2")
    answer(
        page, age="60", sex="male", euroscore_urgency="elective", cardiac_procedures="isolated CABG", nyha="I"
    )
    page.locator("fieldset:visible [value=no]").evaluate_all("all => all.forEach(each => each.click())")
    answer(page, lv_function="good")
    answer(page, lv_function="40", pulmonary_hypertension="25", creatinine="88.4", body_weight="81")
    expect(question(page, "renal_impairment")).to_contain_text("none (creatinine clearance 90 mL/min)")
    expect(question(page, "lv_function")).to_contain_text("Taken as moderate.")
    assert shown_risk(page) == pytest.approx(1 / (1 + math.exp(5.324537 - 0.0285181 - 0.3150652)))
    check_usable(page)
    answer(page, creatinine="", renal_impairment="40")
    expect(question(page, "renal_impairment")).to_contain_text("Taken as severe.")


def test_settings_are_kept_and_answers_are_not(visit, address):
    page = visit(address, "desktop")
    page.locator("#models summary").click()
    page.get_by_label("Show first").select_option("nela")
    question(page, "urea").locator("select").select_option("BUN mg/dL")
    answer(page, age="65", urea="20")
    page.reload()
    expect(page.locator("#chosen")).to_have_text("NELA, and 3 more")
    expect(question(page, "urea").locator("select")).to_have_value("BUN mg/dL")
    expect(question(page, "age").locator("input")).to_have_value("")
    page.locator("#models summary").click()
    page.get_by_role("button", name="hospital’s settings").click()
    page.reload()
    expect(page.locator("#chosen")).to_have_text("SORT, and 2 more")


@pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
def test_local_models_are_named_and_show_how_they_did(visit, serve, cohort, tmp_path):
    updated, result = recalibrate(cohort, outcome="died", model="sort").model, tmp_path / "result.json"
    mapping = {"years": {"column": "age", "label": "Years lived", "help": "At booking.", "unit": "years"}}
    own = develop(cohort, "died", ["years"], name="ours", mapping=mapping, validation="none").model
    result.write_text(validate(cohort, outcome="died", model=updated).to_json())
    page = visit(serve(create_app(Settings.load([updated, own], validations=[result]))))
    expect(question(page, "years")).to_contain_text("Years lived optional At booking. years")
    answer(page, **PATIENT)
    expect(page.locator("#note")).to_contain_text("SORT, recalibrated here, ")
    for place in (page.locator("#here"), page.locator("#note"), row(page, updated.name)):
        expect(place).to_contain_text("observed / expected 1.00")
    settle(page)
    assert page.locator("#here").bounding_box()["y"] - page.locator(".headline").bounding_box()["y"] < 120
    assert printed_pages(page) == 1


def test_every_models_page_for_the_patient_is_one_sheet(visit, address, client_for):
    """With a long name for the operation, the model's own cautions, and every caution on how it did here."""
    settings = Settings.load()
    poor = LocalPerformance(
        "Its risks were too high here. " * 4, "", "", ("A caution. " * 8,) * 6, "too high"
    )
    settings = replace(settings, performance={target.name: poor for target in settings.targets})
    client, form, page = client_for(create_app(settings)), Form(settings.targets), visit(address, "desktop")
    settle(page)
    page.emulate_media(media="print")
    page.set_viewport_size(
        {"width": 657, "height": 900}
    )  # A4 within its margins, which is the narrower paper
    heights = {}
    for name, model in settings.models.items():
        if model.audit_only:
            continue
        answers = {
            each.key: each.input.level_names[1] if each.input.kind == "category" else str(each.input.max // 2)
            for each in form.asked[name].values()
        }
        for rule in model.cautions:
            answers[form.asked[name][rule.input].key] = (
                rule.levels[0] if rule.levels else str(rule.below or 18)
            )
        if name == "paediatric-tree":
            answers[form.asked[name]["age"].key] = "5"
        sheet = {"models": [name], "answers": answers, "operation": "Laparotomy and so on " * 20}
        handout = client.post("/calculator/results", json=sheet).json()["handout"]
        assert "A caution." in handout, name
        fill = "(box, html) => { box.innerHTML = html; return box.scrollHeight }"
        heights[handout] = page.locator("#handout").evaluate(fill, handout)
    assert max(heights.values()) <= 249 / 25.4 * 96  # Letter, which is the shorter
    page.locator("#handout").evaluate(fill, max(heights, key=len))
    assert printed_pages(page) == 1


def test_a_server_that_hangs_can_be_tried_again(visit, address):
    page = visit(address)
    page.clock.install()
    answer(page, **PATIENT)
    settle(page)
    page.route("**/calculator/results", lambda route: None, times=1)
    answer(page, cancer="no")
    page.clock.fast_forward(20_000)
    expect(page.locator("#results")).to_contain_text("not answering")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".headline")).to_contain_text("8.1%")


def test_the_api_is_a_page_in_another_tab(visit, address, check_usable):
    page = visit(address)
    answer(page, age="70")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="API").click()
    expect(opened.value.locator("main")).to_contain_text("POST /api/risks")
    check_usable(opened.value)
    expect(question(page, "age").locator("input")).to_have_value("70")


@pytest.mark.parametrize("name", ["", "spreadsheet"])
def test_large_text_breaks_no_word_of_the_header(visit, address, name):
    page = visit(address + name)
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    lines = """all => all.map(each => {
        const range = new Range();
        range.selectNodeContents(each);
        return [range.getClientRects().length, each.getBoundingClientRect().right <= innerWidth];
    })"""
    assert page.locator(".brand, .masthead a").evaluate_all(lines) == [[1, True]] * 3
