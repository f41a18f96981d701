"""A month's audit on the spreadsheet page alone, in Chromium."""

import datetime as dt
import re
import tomllib

import docx
import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from playwright.sync_api import expect
from selenium.webdriver.support.wait import WebDriverWait

import periop
from periop.cli.app import run
from periop.reports import formats

pytestmark = pytest.mark.usefixtures("warm_worker")
COMMAND = re.compile(
    r"periop (?:validate|recalibrate|monitor|sample-size)|(?<![\w-])--[a-z]+[ -]|[a-z]=\S*[ .]*</p>"
)


def slot(page, name):
    return page.locator(f".slot[data-name={name}]")


def choose(page, name, label):
    """Waits for the server to look the choice over."""
    with page.expect_response("**/spreadsheet"):
        slot(page, name).locator(".source").select_option(label=label)
    expect(page.locator("#progress")).to_be_empty()


def mean(page, name, meanings):
    for written, label in meanings.items():
        slot(page, name).locator(f"[data-written='\"{written}\"']").select_option(label=label)


def read(page, path, job, *models):
    if path:
        page.get_by_label("Spreadsheet").set_input_files(path)
    page.locator(f"[name=job][value={job}]").check()
    for model in models:
        page.locator(f"[name=models][value='{model}']" if model != "column" else "[name=own_risks]").check()
    page.get_by_role("button", name="Read the file").click()
    expect(page.locator("#columns-title, #trouble:not(:empty)")).to_be_visible()


def download(page, selector="#download"):
    if selector == "#download":
        page.locator("#run").click()
        expect(page.locator("#download, #trouble:not(:empty)")).to_contain_text("Download")
    with page.expect_download() as started:
        page.locator(selector).click()
    path = started.value.path().with_name(started.value.suggested_filename)
    started.value.save_as(path)
    return path


def prose(report):
    return re.sub(r"<style>.*?</style>|<img[^>]*>", "", report.read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.fixture
def page(visit, address):
    return visit(f"{address}spreadsheet", "desktop")


def test_every_unknown_spelling_can_be_mapped_and_the_mapping_serves_the_command_line(page, tmp_path, capsys):
    spellings = [f"list {number}" for number in range(45)]
    born = [dt.date(1930 + number, 5, 20) for number in range(45)]
    names = ["right hemicolectomy"] * 44 + ["Hemicolectomy, left"]
    rows = {
        "How soon": spellings,
        "Born": born,
        "Day": dt.date(2024, 3, 25),
        "ASA": 3,
        "Procedure description": names,
    }
    pl.DataFrame(rows).write_excel(path := tmp_path / "list.xlsx")
    read(page, path, "score", "sort")
    choose(page, "urgency", "How soon")
    choose(page, "cancer", "Everyone: No")
    choose(page, "age", "From the dates of birth and operation")
    for part, column in (("born", "Born"), ("on", "Day")):
        with page.expect_response("**/spreadsheet"):
            slot(page, "age").locator(f"[data-part={part}]").select_option(column)
    for name in ("severity", "specialty"):
        choose(page, name, "Look it up from the operation’s name")
    choose(page, "operation", "Procedure description")
    mean(page, "operation", {"right hemicolectomy": "Hemicolectomy, right, open"})
    mean(page, "urgency", dict.fromkeys(spellings, "Urgent"))
    risks = pl.read_excel(download(page), engine="openpyxl")["sort_risk"].to_list()
    answers = {"asa": 3, "urgency": "urgent", "specialty": "colorectal", "severity": "xmajor", "cancer": "no"}
    assert risks == pytest.approx(
        [periop.risk("sort", answers, age=93 - number).risk for number in range(45)]
    )

    mapping = download(page, "[data-product=mapping]")
    assert run(["score", str(path), "--model", "sort", "--map", str(mapping), "--procedures", "common"]) == 0
    printed = capsys.readouterr()
    assert (pl.read_csv(printed.out.encode())["sort_risk"].to_list(), "Warning" in printed.err) == (
        pytest.approx(risks),
        False,
    )

    page.reload()
    page.locator("#mapping").set_input_files(mapping)
    read(page, path, "score", "sort")
    assert pl.read_excel(download(page), engine="openpyxl")["sort_risk"].to_list() == risks


def test_the_sheet_and_header_are_shown_can_be_changed_and_do_not_outlast_the_file(page, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name, rows in (("May", 3), ("June", 4)):
            sheet = book.add_worksheet(name)
            for number, row in enumerate(
                [["Theatres"], ["asa", "urgency", "severity"], *[[2, "urgent", name]] * rows]
            ):
                sheet.write_row(number, 0, row)
    read(page, tmp_path / "book.xlsx", "score", "srs")
    expect(page.locator("#trouble")).to_contain_text('"Sheet", under')
    page.locator("[name=sheet]").fill("May")
    read(page, None, "score")
    expect(page.locator("#preview")).to_contain_text(
        '3 rows from book.xlsx, sheet "May", with headings in row 2'
    )
    page.locator("#other-sheet").select_option("June")
    expect(page.locator("#preview tbody tr")).to_have_text(
        ["32urgentJune", "42urgentJune", "52urgentJune", "62urgentJune"]
    )

    (tmp_path / "next.csv").write_text("asa,urgency,severity,age\n,,,years\n" + "2,urgent,major,70\n" * 3)
    read(page, tmp_path / "next.csv", "score")
    expect(page.locator("#trouble")).to_contain_text("holds units, not data. Delete it")
    page.locator("#file").evaluate("field => field.dataset.mostBytes = 10")
    read(page, None, "score")
    expect(page.locator("#trouble")).to_contain_text("or split it by year")


def test_monitoring_an_audit_file_by_surgeon(page, tmp_path, check_usable):
    draw = np.random.default_rng(0)
    days = [dt.date(2023, 1, 1) + dt.timedelta(int(day)) for day in draw.integers(300, size=1000)]
    risk, died = np.round(draw.uniform(1, 15, 1000), 1), np.arange(1000) % 13 == 0
    surgeons = [f"Team {number % 25}" for number in range(998)] + ["Mr Team 3"] * 2
    rows = pl.DataFrame(
        {
            "Date of Op": ["TBC", *(f"{day:%d %b %Y}" for day in days[1:])],
            "Surgeon": surgeons,
            "Predicted": risk,
            "RIP": [day + dt.timedelta(5) if dead else None for day, dead in zip(days, died, strict=True)],
        }
    )
    rows.write_excel(tmp_path / "audit.xlsx")
    read(page, tmp_path / "audit.xlsx", "monitor", "column")
    for name, column in (("death_date", "RIP"), ("unit", "Surgeon"), ("risk", "Predicted")):
        choose(page, name, column)
    with page.expect_response("**/spreadsheet"):
        slot(page, "risk").locator(".unit").select_option("per cent")
    expect(page.locator("#progress")).to_be_empty()
    mean(page, "date", {"TBC": "Not known"})
    mean(page, "unit", {"Mr Team 3": "The same as Team 3"})
    page.get_by_label("Deaths are known up to").fill("2024-06-30")
    check_usable(page)
    report = prose(download(page))
    assert f"{died[1:].sum()} deaths against {formats.number(risk[1:].sum() / 100, 1)} expected" in report
    assert "Of 25 units" in report
    assert not COMMAND.search(report)
    assert prose(download(page, "[data-product=charts]")).count("<figure>") == 5
    assert openpyxl.load_workbook(download(page, "[data-product=cases]")).active["A1"].value == "listed_for"
    saved = tomllib.loads(download(page, "[data-product=mapping]").read_text())
    assert (saved["unit"], saved["Surgeon"]) == ({"column": "Surgeon"}, {"values": {"Mr Team 3": "Team 3"}})
    assert saved["risk"] == {"column": "Predicted", "unit": "%"}


def test_the_mapping_outlasts_a_change_of_job_and_a_button_recalibrates(page, tmp_path):
    cohort = periop.synthetic_cohort(5000).select(
        "age", "urgency", "severity", "hospital", Grade="asa", RIP="died"
    )
    cohort.write_csv(path := tmp_path / "cohort.csv")
    read(page, path, "validate", "srs")
    choose(page, "asa", "Grade")
    choose(page, "outcome", "RIP")
    mean(page, "outcome", {0: "It did not happen", 1: "It happened"})
    report = prose(download(page))
    assert "Recalibrate" in report
    assert not COMMAND.search(report)
    assert docx.Document(download(page, "[data-product=word]")).tables

    page.get_by_role("button", name="Recalibrate it").click()
    expect(page.locator("#run")).to_have_text("Recalibrate")
    assert not COMMAND.search(prose(download(page)))
    local = periop.validate(
        cohort, "RIP", model=download(page, "[data-product=model]"), columns={"asa": "Grade"}
    )
    assert [each.observed_expected.estimate for each in local.predictors.values()] == pytest.approx(
        [1], abs=1e-4
    )


def test_a_funnel_from_published_rates(page, tmp_path):
    counts = {
        "Hospital": list("ABCD"),
        "Cases": [400, 500, 300, 800],
        "Deaths": [9, 11, 5, 15],
        "Rate": [2.0, 2.5, 1.5, 2.0],
    }
    pl.DataFrame(counts).write_excel(tmp_path / "state.xlsx")
    read(page, tmp_path / "state.xlsx", "funnel")
    choose(page, "unit", "Hospital")
    choose(page, "expected", "Rate")
    slot(page, "expected").locator(".unit").select_option("a rate in per cent")
    assert re.findall(r'data-label="Expected"><span>([\d.]+)', prose(download(page))) == [
        "8.0",
        "12.5",
        "4.5",
        "16.0",
    ]


def test_the_cardiac_surgery_data_by_surgeon(page, tmp_path, public_data):
    """Steiner's risk from the Parsonnet score. The figures are those of tests/monitoring, from R's spcadjust."""
    rows = pl.read_csv(public_data / "cardiac-surgery" / "cardiacsurgery.csv.gz").with_columns(
        risk=1 / (1 + (3.792759 - 0.079905 * pl.col("Parsonnet")).exp()),
        died=pl.when((pl.col("status") == 1) & (pl.col("time") <= 30))
        .then(pl.lit("Y"))
        .otherwise(pl.lit("N")),
    )
    rows.write_excel(tmp_path / "cardiac.xlsx")
    read(page, tmp_path / "cardiac.xlsx", "monitor", "column")
    choose(page, "unit", "surgeon")
    mean(page, "outcome", {"N": "It did not happen", "Y": "It happened"})
    page.get_by_label("Only these rows").fill("date>=731")
    slot(page, "risk").locator(".unit").select_option("0 to 1")
    assert "253 deaths against 244.2 expected" in prose(download(page))


def test_cares_with_a_saved_mapping(page, tmp_path, public_data):
    columns = [
        "AGE",
        "ASAcategorybinned",
        "PriorityCategory",
        "SurgRiskCategory",
        "thirtydaymortality",
        "Indexno",
    ]
    pl.read_csv(public_data / "cares" / "cares.csv.gz", columns=columns, infer_schema=False).write_excel(
        tmp_path / "cares.xlsx"
    )
    page.locator("#mapping").set_input_files(public_data / "cares" / "sort-map.toml")
    read(page, tmp_path / "cares.xlsx", "validate", "sort")
    choose(page, "outcome", "thirtydaymortality")
    mean(page, "outcome", {"No": "It did not happen", "Yes": "It happened"})
    report = prose(download(page))
    assert "85,966 patients, 460 deaths" in report
    assert "0.895" in report


def test_a_reports_tables_fit_a_phone(visit, tmp_path):
    result = periop.validate(periop.synthetic_cohort(3000), "died", model=["sort", "srs"], by="sex")
    (path,) = periop.report(result, tmp_path / "report.html")
    page = visit(path.as_uri(), "phone")
    assert page.locator(".table").count() > 15
    assert (
        page.locator("html, .table").evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        )
        == 0
    )


def test_the_main_path_in_firefox(firefox, address, tmp_path):
    (path := tmp_path / "today.csv").write_text(
        "age,asa,urgency,severity,specialty,cancer\n70,3,urgent,xmajor,colorectal,yes\n"
    )
    firefox.goto(f"{address}spreadsheet")
    firefox.find("#file").send_keys(str(path))
    for selector, text in (
        (".jobs label", "Score"),
        (".models label", "SORT"),
        ("#start > button", ""),
        ("#run", ""),
        ("#download", ""),
    ):
        firefox.find(selector, text).click()
    scored = firefox.downloads / "today-scored.csv"
    WebDriverWait(None, 60).until(lambda _: scored.exists() and scored.stat().st_size)
    assert pl.read_csv(scored)["sort_risk"].to_list() == pytest.approx(
        [0.1467], abs=5e-5
    )  # SORT's worked example
