"""A published score, from the booking to the verdict."""

import re
from datetime import date

import pytest
from checks import refused

from periop.errors import PeriopWarning
from periop.platform.db import schema
from periop.platform.db.erasure import erase
from periop.platform.db.models import add_model, live_models, promote, retire, undo
from periop.platform.db.register import load_register
from periop.platform.db.silence import set_silent
from periop.platform.performance.review import review
from periop.platform.reports.scores import verdict
from periop.platform.scores.recalibration import recalibrate_score
from tests.platform import live
from tests.platform.live import FEED, Ward, asa, cancer, colectomy, patient, procedure, sort_risk

# Aged 74, colorectal and extra major.
BASE, ASA_III, ASA_IV, CANCER = 0.777 + 0.712 + 0.381, 1.411, 2.388, 0.667


@pytest.fixture
def ward(address):
    made = Ward(address, "sort")
    with made.database:
        yield made


def form_of(html):
    """What a browser would send."""
    inputs = re.findall(r'<input type="(\w+)" name="([^"]+)" value="([^"]*)"( checked)?', html)
    fields = {name: value for kind, name, value, checked in inputs if checked or kind in ("hidden", "text")}
    menus = re.findall(r'<select name="([^"]+)"(?:(?!</select>).)*?value="([^"]*)" selected', html, re.DOTALL)
    return fields | dict(menus)


def confirm(owner, ward, **answers):
    page = f"/operations/{ward.planned()[0].id}"
    fields = form_of(owner.get(page).text) | {f"answer:{name}": text for name, text in answers.items()}
    ward.wait(minutes=1)
    return owner.post(f"{page}/answers", data=fields)


def ends(ward):
    return pytest.approx(tuple(ward.planned()[0].assessed[0].risks["death"].values()))


def test_it_is_confirmed_and_is_then_on_the_worklist_the_card_and_a_risk_assessment(ward, owner, hook):
    ward.post(patient(), colectomy(hours=168))
    assert ends(ward) == (sort_risk(BASE), sort_risk(BASE, 4.081, CANCER))
    page = owner.get(f"/operations/{ward.planned()[0].id}").text
    assert re.findall(r'href="#q-(\w+)"', page) == ["asa", "cancer"]
    assert confirm(owner, ward, age="740").status_code == 422
    confirm(owner, ward, asa="III", cancer="yes")
    risk = sort_risk(BASE, ASA_III, CANCER)
    assert ends(ward) == (risk, risk)
    (card,) = owner.post("/cds-services/periop-risk", json=hook()).json()["cards"]
    assert "3.2%" in card["summary"]
    assert "3.2%" in owner.get("/worklist").text
    last, first = (each["resource"] for each in owner.get("/fhir/RiskAssessment?patient=p1").json()["entry"])
    assert (last["status"], last["prediction"][0]["probabilityDecimal"]) == (
        "final",
        pytest.approx(100 * risk),
    )
    assert first["status"] == "preliminary"
    erase(ward.database, "p1", FEED)
    assert not ward.rows(schema.confirmations)


def test_a_correction_stands_until_the_records_say_something_new(ward, owner):
    ward.post(patient(), colectomy(hours=168), asa("II"), cancer())
    confirm(owner, ward, asa="III", cancer="?", severity="minor")
    ward.post(live.haemoglobin(12))
    assert ends(ward) == (sort_risk(BASE - 0.381, ASA_III), sort_risk(BASE - 0.381, ASA_III, CANCER))
    ward.wait(minutes=1)
    ward.post(asa("IV", "later", hours=-1), colectomy(hours=168, code={"text": "Left hemicolectomy"}))
    assert ends(ward) == (sort_risk(BASE, ASA_IV), sort_risk(BASE, ASA_IV, CANCER))
    assert not ward.planned()[0].assessed[0].gaps["confirmed"]["is_current"]


def test_silent_mode_stores_risks_and_shows_none(ward, owner, hook):
    set_silent(ward.database, FEED, silent=True)
    ward.post(patient(), colectomy(), asa(), cancer())
    (operation,) = ward.planned()
    for page in (confirm(owner, ward), *map(owner.get, ("/worklist", "/comments", "/safety"))):
        assert page.status_code == 200
        assert not re.search(r"\d%| in 1,?00", page.text)
    assert owner.post("/cds-services/periop-risk", json=hook()).json() == {"cards": []}
    name = operation.assessed[0].id
    for path in (
        "/fhir/RiskAssessment?patient=p1",
        f"/fhir/RiskAssessment/{name}",
        f"/api/predictions/{name}",
    ):
        assert owner.get(path).status_code == 403
    assert not any(each.showed_risk for each in ward.rows(schema.accesses))


def test_an_operation_with_no_code_is_followed_by_its_name_and_day(ward):
    ward.post(patient(), colectomy(code={"text": "Right hemicolectomy"}))
    ward.post(procedure(based_on=None, code={"text": "Urinary catheter"}))
    ward.post(procedure("x2", hours=-48, based_on=None, code={"text": "Right hemicolectomy"}))
    assert ward.planned()
    ward.wait(hours=6)
    ward.post(procedure("x3", based_on=None, code={"text": "RIGHT HEMICOLECTOMY"}))
    assert [each.status for each in ward.rows(schema.operations)] == ["performed"]


def test_comments_are_read_together(ward, owner):
    ward.post(patient(), colectomy())
    page = f"/operations/{ward.planned()[0].id}"
    owner.post(f"{page}/feedback", data=form_of(owner.get(page).text) | {"comment": "Frail <b>"})
    assert "Frail &lt;b&gt;" in owner.get("/comments").text


def test_every_operation_is_followed_and_the_score_is_recalibrated(ward, owner, tmp_path):
    resources = []
    for n, name in ((n, f"p{n}") for n in range(40)):
        resources += [patient(name, identifier=[{"value": f"00{n}7"}]), colectomy(f"b{n}", of=name)]
        resources += [cancer(f"c{n}", subject={"reference": f"Patient/{name}"})]
        resources += [asa(["II", "IV"][n % 2], f"a{n}", of=name)] * (n != 39)
    ward.post(*resources)
    ward.wait(hours=6)
    ward.post(asa("V", "after", hours=5.5, of="p0"))
    # All are day cases with no Encounter, and p1 dies that evening.
    ward.post(*(procedure(f"x{n}", f"p{n}", based_on=f"b{n}") for n in range(40)))
    ward.post(patient("p1", deceasedDateTime=live.at(9)))
    ward.wait(days=60)
    (found,) = review(ward.database, ward.rules).scores.values()
    assert (found.n, found.pending, found.needs_register) == (0, 40, True)

    register, until = tmp_path / "deaths.csv", date(2024, 4, 30)
    register.write_text("Hospital number,Date of death\np3,2024-03-09\n")
    with refused("register.matches_nobody"):
        load_register(ward.database, register, until, FEED)
    register.write_text("DEC_CONF_NHS_NUMBER,When\n37,2024-03-20\n")
    with refused("register.no_column"):
        load_register(ward.database, register, until, FEED)
    assert load_register(ward.database, register, until, FEED, columns={"died": "When"}).matched == 1
    rows = [f"{n}7,2024-03-20" for n in (2, *range(3, 22, 2))] + [
        "237.0,2024-04-03",
        "257,2024-04-04",
        "277,#REF!",
    ]
    register.write_text("\n".join(["Hospital number,Date of death", *rows]))
    assert load_register(ward.database, register, until, FEED).matched == 14
    ward.rescorer.catch_up()
    (found,) = review(ward.database, ward.rules).scores.values()
    assert (found.n, found.events, found.unknown, found.range_only.n) == (38, 13, 1, 1)
    assert found.expected == pytest.approx(
        20 * sort_risk(BASE, CANCER) + 18 * sort_risk(BASE, CANCER, ASA_IV)
    )
    assert verdict(found) in owner.get("/performance").text
    assert "too low" in verdict(found)

    with pytest.warns(PeriopWarning):
        local = add_model(
            ward.database, recalibrate_score(ward.database, ward.rules, "sort", method="intercept").model, ""
        )
    promote(ward.database, local, FEED)
    assert not promote(ward.database, ward.version, FEED, only_if_first=True)
    with ward.database.reading() as connection:
        assert live_models(connection) == (None, {"sort": local})
    assert [each.follows for each in review(ward.database, ward.rules).scores.values()] == [True, True]
    assert undo(ward.database, FEED, ()) is ward.version
    assert retire(ward.database, "sort", FEED) is ward.version


def test_a_confirmation_lapses_when_the_records_take_an_answer_away(ward, owner):
    ward.post(patient(), colectomy(authoredOn=live.at(-500)), asa(), cancer())
    confirm(owner, ward)
    assert ward.planned()[0].assessed[0].gaps["confirmed"]["is_current"]
    ward.wait(hours=1)
    ward.post(live.stay(priority=live.concept("urn:any", "EM")))
    assert not ward.planned()[0].assessed[0].gaps["confirmed"]["is_current"]


def test_a_death_with_no_date_makes_no_survivor(ward, tmp_path):
    names = [f"p{n}" for n in range(5)]
    for name in names:
        ward.post(patient(name, identifier=[{"value": f"n{name}"}]), colectomy(f"b{name}", of=name))
    ward.wait(hours=6)
    ward.post(*(procedure(f"x{name}", name, based_on=f"b{name}") for name in names))
    ward.post(procedure("xp0", "p0", based_on="bp0", outcome={"text": "Patient died"}))
    ward.wait(days=60)
    register = tmp_path / "deaths.csv"
    register.write_text(
        "Hospital No,Status,DOD\nnp1,Deceased,\nnp2,Deceased,2024-03-20\nnp3,Alive,\nnp4,Alive,\n"
    )
    assert load_register(ward.database, register, date(2024, 4, 30), FEED).undated == 1
    ward.rescorer.catch_up()
    (found,) = review(ward.database, ward.rules).scores.values()
    assert (found.unknown, found.range_only.n) == (2, 3)
