"""The worklist, the patient page and feedback, in a browser."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from periop.models.catalogue import load_model
from periop.platform.db import schema
from periop.platform.db.models import add_model, promote
from periop.platform.scoring.replay import replay
from periop.synthetic.hospital import synthetic_hospital
from periop.synthetic.hospital.feed import journeys
from tests.platform.live import (
    FEED,
    ICD9,
    NOW,
    asa,
    booking,
    colectomy,
    concept,
    drug,
    haemoglobin,
    patient,
    stay,
)

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def signed_in(app_for, serve, browser, token):
    faults = []

    def open_page(path, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.set_default_timeout(60_000)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("dialog", faults.append)
        page.goto(serve(app_for()) + path)
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        return page

    yield open_page
    assert not faults


@pytest.mark.parametrize("width", [360, 1280])
def test_from_the_worklist_through_an_estimate_to_feedback(ward, signed_in, check_usable, width):
    implausible = haemoglobin(120, "o2", hours=-30)
    ward.post(patient(name=[{"family": MARKUP}]), booking(), stay(), drug(), haemoglobin(7.5), implausible)
    ward.post(patient("p2"), booking("b2", "p2", hours=2, code=concept("urn:theatres", "T41")))
    ward.post(patient("p3"), booking("b3", "p3", status="revoked"), booking("b4", "p3", hours=-48))
    page = signed_in("worklist", width)
    expect(page.locator(".booking .state")).to_have_text(["Unmapped code", "Give your estimate"])
    expect(page.get_by_role("link", name="Overdue")).to_contain_text("1")
    check_usable(page)

    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#missing")).to_contain_text("Earlier diagnoses")
    expect(page.locator("#missing")).to_contain_text("Test results")
    estimate = page.get_by_label("Intensive care over 48 hours")
    estimate.fill("120")
    estimate.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Give one number from 0 to 100.")
    expect(page.locator("#panel")).to_have_count(0)
    check_usable(page)
    estimate.fill("12.5")
    page.get_by_role("button", name="Save and show the risks").click()

    row, risk = page.locator("#icu_over_48h"), ward.planned()[0].prediction.risks["icu_over_48h"]
    ends = re.findall(r"[\d.]+", row.locator(".risk").inner_text())
    assert list(map(float, ends)) == pytest.approx([100 * risk["low"], 100 * risk["high"]], abs=0.5)
    expect(page.locator("#gaps")).to_contain_text("Some records could not be used")
    expect(row).to_contain_text("Your estimate: 12.5%")
    expect(row.locator(".features li")).to_have_count(3)
    page.get_by_label("Too high").check()
    page.get_by_label("Comment").fill(MARKUP)
    page.get_by_role("button", name="Save feedback").click()
    expect(page.locator(".said p")).to_have_text(f"Too high. {MARKUP}")
    check_usable(page)
    assert [(each.blind, each.risks) for each in ward.rows(schema.estimates)] == [
        (True, {"icu_over_48h": 0.125})
    ]
    assert [(each.verdict, each.comment) for each in ward.rows(schema.feedback)] == [("too high", MARKUP)]

    page.get_by_role("link", name="Worklist").click()
    expect(page.locator(".booking .state").last).to_contain_text("Death within 12 months")
    page.locator(".booking").first.click()
    expect(page.locator("#problem")).to_contain_text("urn:theatres|T41")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_link_from_a_card_and_declining_to_estimate(ward, signed_in):
    ward.post(patient(), booking())
    page = signed_in(f"operations/{ward.planned()[0].id}", 360)
    page.get_by_role("button", name="Show them without an estimate").click()
    expect(page.locator("#icu_over_48h .risk")).to_contain_text("% to ")
    expect(page.locator("#missing")).to_contain_text("Admission urgency")
    expect(page.locator("#panel")).to_contain_text("fitted to made-up patients")
    page.wait_for_load_state()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    # A range beside an outcome's name must not squeeze it to a few letters.
    assert min(name.bounding_box()["width"] for name in page.locator(".reading h3").all()) > 120
    assert ward.rows(schema.estimates) == []


def test_performance_as_outcomes_arrive(ward, signed_in, check_usable):
    page = signed_in("performance")
    expect(page.locator("main")).to_contain_text("0 operations analysed")
    everyone = list(journeys(synthetic_hospital(80, seed=3).tables))
    replay(
        ward.rescorer, everyone, {each.patient_id: each.started - timedelta(minutes=1) for each in everyone}
    )
    replay(ward.rescorer, everyone, {each.patient_id: NOW for each in everyone})
    page.reload()
    expect(page.locator("main")).to_contain_text("80 operations analysed of 84 performed")
    expect(page.locator("main")).to_contain_text("Synthetic data")
    expect(page.locator("#charts img")).to_have_count(3)
    check_usable(page)
    page.get_by_role("link", name="Full monitoring report").click()
    expect(page.locator("body")).to_contain_text("CUSUM")


@pytest.mark.parametrize("width", [360, 1280])
def test_a_score_beside_the_panel_is_finished_on_the_page(ward, signed_in, check_usable, width):
    promote(ward.database, add_model(ward.database, load_model("sort"), "published"), FEED)
    ward.post(patient(), asa(), colectomy(code=concept(ICD9, "45.73", text="Right hemicolectomy")))
    page = signed_in(f"operations/{ward.planned()[0].id}", width)
    expect(page.locator("#score-sort")).to_have_count(0)
    page.get_by_role("button", name="Show them without an estimate").click()
    expect(page.locator("#score-sort .figure b")).to_have_text("1.7% to 3.2%")
    expect(page.locator("#q-asa .source")).to_contain_text("Observation, 4 Mar 2024")
    check_usable(page)
    page.locator("#q-cancer").get_by_label("Yes").check()
    page.get_by_role("button", name="Confirm these answers").click()
    expect(page.locator("#score-sort .figure b")).to_have_text("3.2%")
    page.get_by_role("link", name="Intended use and safety").click()
    expect(page.locator("#device")).to_contain_text("not a certified medical device")
    check_usable(page)
