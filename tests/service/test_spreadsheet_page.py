"""The spreadsheet page in Chromium."""

import polars as pl
import pytest
from playwright.sync_api import expect

from periop import risk, score, validate
from periop.reports import formats

pytestmark = pytest.mark.usefixtures("warm_worker")
LIST = (
    "Theatre list\n"
    "Name;Age;Fitness;Urgency;Operation\n"
    "<img src=x>;70;3;urgent;Hemicolectomy, left\n"
    "B;50;2;booked;Knee replacement, total, first\n"
)


def slot(page, name):
    return page.locator(f".slot[data-name={name}]")


def menu_for(outcome):
    return f"[data-name=outcome] [data-written='\"{outcome}\"']"


def read(page, path, job):
    page.get_by_label("Spreadsheet").set_input_files(path)
    page.locator(f"[name=job][value={job}]").check()
    page.locator("[name=models][value=sort]").check()
    page.get_by_role("button", name="Read the file").click()


def download(page):
    page.locator("#run").click()
    with page.expect_download() as started:
        page.locator("#download").click()
    return started.value


@pytest.mark.parametrize("screen", ["phone", "desktop"])
def test_scoring_a_list_with_its_own_headings(visit, address, check_usable, tmp_path, screen):
    (tmp_path / "list.csv").write_text(LIST)
    page = visit(f"{address}spreadsheet", screen)
    check_usable(page)
    read(page, tmp_path / "list.csv", "score")
    expect(page.locator("#columns")).to_contain_text("Read 2 rows from list.csv")
    slot(page, "urgency").get_by_label("booked").select_option(label="Elective")
    for name in ("severity", "specialty"):
        slot(page, name).locator(".source").select_option(label="Look it up from Operation")
    slot(page, "cancer").locator(".source").select_option(label="Everyone: Yes")
    slot(page, "asa").locator(".source").select_option(label="Fitness")
    expect(slot(page, "asa")).to_contain_text("Holds 3, 2")
    check_usable(page)

    file = download(page)
    scored = pl.read_csv(file.path())
    knee = risk("sort", age=50, asa=2, urgency="elective", severity="xmajor", specialty="ortho", cancer="yes")
    assert file.suggested_filename == "list-scored.csv"
    assert scored["Name"].to_list() == ["<img src=x>", "B"]
    assert scored["sort_risk"].to_list() == [pytest.approx(0.1467, abs=5e-5), knee.risk]
    page.locator("#as-workbook").select_option("true")
    expect(page.locator("#download")).to_have_count(0)


@pytest.mark.parametrize(
    ("job", "screen"), [("validate", "phone"), ("monitor", "phone"), ("monitor", "desktop")]
)
def test_a_report(visit, address, cohort, job, screen):
    page = visit(f"{address}spreadsheet", screen)
    read(page, cohort, job)
    for value, meaning in (("0", "It did not happen"), ("1", "It happened")):
        page.locator(menu_for(value)).select_option(label=meaning)
    report = download(page).path().read_text()
    expected = validate(cohort, outcome="died", model="sort").predictors["sort"].expected
    assert formats.number(expected, 1) in report
    assert "Synthetic data" in report


@pytest.mark.parametrize(("job", "arrows"), [("score", 0), ("validate", 1), ("monitor", 2)])
def test_each_job_by_keyboard_alone(visit, address, cohort, tab_to, job, arrows):
    page = visit(f"{address}spreadsheet", "desktop")

    def press(selector, *keys):
        tab_to(page, selector)
        for key in keys:
            page.keyboard.press(key)

    with page.expect_file_chooser() as chooser:
        press("#file", "Space")
    chooser.value.set_files(cohort)
    press("[name=job]", "Space", *["ArrowRight"] * arrows)
    press("[name=models]", "Space")
    press("#start > button", "Enter")
    expect(page.locator("#columns-title")).to_be_focused()
    if job != "score":
        press(menu_for("0"), "ArrowDown", "ArrowDown")
        press(menu_for("1"), "ArrowDown")
    press("#run", "Enter")
    expect(page.locator("#product-title")).to_be_focused()
    with page.expect_download() as started:
        press("#download", "Enter")
    sort = validate(cohort, outcome="died", model="sort").predictors["sort"]
    figures = {
        "validate": formats.number(sort.auroc.estimate, 3),
        "monitor": formats.number(sort.expected, 1),
    }
    if job == "score":
        saved = started.value.path().with_name(started.value.suggested_filename)
        started.value.save_as(saved)
        assert score(saved, "srs")["sort_risk"].cast(float).sum() == pytest.approx(sort.expected)
    else:
        assert figures[job] in started.value.path().read_text()


def test_a_damaged_file_is_explained(visit, address, tmp_path):
    (tmp_path / "audit.xlsx").write_bytes(b"PK\x03\x04" + bytes(200))
    page = visit(f"{address}spreadsheet")
    read(page, tmp_path / "audit.xlsx", "score")
    expect(page.get_by_role("alert")).to_contain_text("audit.xlsx is damaged")


def test_blanks_are_shown_and_can_be_given_a_meaning(visit, address, tmp_path):
    path = tmp_path / "ticks.csv"
    path.write_text("cancer,age,asa,urgency,severity,specialty\n" + "{},70,3,urgent,xmajor,colorectal\n" * 2)
    path.write_text(path.read_text().format("Y", ""))
    page = visit(f"{address}spreadsheet", "desktop")
    read(page, path, "score")
    slot(page, "cancer").get_by_label("(blank)").select_option(label="No")
    # SORT's worked example, and the same less 0.667 in the log odds.
    assert pl.read_csv(download(page).path())["sort_risk"].to_list() == pytest.approx(
        [0.1467, 0.0811], abs=5e-5
    )

    path.write_text("age\n70\n")
    page.locator("#run").click()
    expect(page.locator("#trouble")).to_contain_text("The file has changed")
    assert page.locator(".slot, #download").count() == 0


def test_a_column_that_could_not_be_looked_over_is_not_run_without_its_unit(visit, address, tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("asa,urgency,severity,specialty,cancer,how old\n3,urgent,major,colorectal,no,70\n")
    page = visit(f"{address}spreadsheet", "desktop")
    read(page, path, "score")
    expect(slot(page, "age")).to_be_visible()
    page.route("**/spreadsheet", lambda route: route.abort(), times=1)
    slot(page, "age").locator(".source").select_option(label="how old")
    expect(page.locator("#trouble")).to_contain_text("cannot be reached")
    page.locator("#run").click()
    expect(slot(page, "age").locator(".unit")).to_be_visible()
