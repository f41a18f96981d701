"""Tables whose cells mean more than their values say: each is read as its tidy twin is, or refused."""

from datetime import date, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from checks import refused

import periop
from periop.cohort.load import load_cohort
from periop.cohort.patients import read_patients
from periop.tables.formats import delimited
from periop.tables.table import open_table
from periop.vocabulary.spelling import yes_or_no

pytestmark = pytest.mark.filterwarnings("ignore::periop.errors.PeriopWarning")
ROW = pl.int_range(pl.len())
DEATH = pl.col("death")
UNITS = {"Leeds East": (412, 9), "York": (305, 6), "Leeds West": (523, 14), "Hull": (277, 3), "Ely": (391, 8)}


@pytest.fixture
def audit():
    days = [date(2023, 1, 1) + timedelta(row) for row in range(300)]
    return pl.DataFrame({"date": days}).select(
        id=pl.format("P{}", 1000 + ROW),
        date="date",
        site=pl.format("S{}", ROW % 3),
        risk=0.1 + ROW / 3000,
        ward=pl.lit("Oak"),
        death=pl.when(ROW % 7 == 0).then(pl.col("date") + timedelta(2)),
    )


def review(table, **options):
    return periop.monitor(
        table, date="date", risk="risk", death_date="death", follow_up_end="2025-01-01", limit=4, **options
    )


def cells(path):
    with open_table(path, [], {}) as table:
        return pl.concat(table.batches())


def plot(rows, *others, **options):
    table = pl.DataFrame(rows, schema=["unit", "cases", "deaths", *others], orient="row")
    return periop.funnel(table, unit="unit", cases="cases", deaths="deaths", **options)


def split(*labels):
    return [
        (unit, cases + 31 * at, deaths + at, label)
        for at, label in enumerate(labels)
        for unit, (cases, deaths) in UNITS.items()
    ]


@pytest.mark.parametrize(
    ("form", "read"),
    [('0" months"', "18 months"), (r"0.0\ \h", "18 h"), ('General" mg/dL"', "18 mg/dL"), ('0" beds"', 18)],
)
def test_a_unit_in_a_number_format_is_read(tmp_path, form, read):
    book = openpyxl.Workbook()
    for row in (["id", "value"], ["P1", 18], ["P2", 20]):
        book.active.append(row)
    book.active["B2"].number_format = form
    book.save(path := tmp_path / "t.xlsx")
    assert cells(path)["value"][0] == read


@pytest.mark.parametrize("inline", [False, True])
def test_a_superscript_is_no_digit(tmp_path, inline):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx", {"constant_memory": inline}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([("id", "deaths"), ("P1", "51"), ("P2", 7), ("P3",)]):
            sheet.write_row(at, 0, row)
        sheet.write_rich_string(3, 1, "5", book.add_format({"font_script": 1}), "1")
    assert cells(path)["deaths"].to_list() == ["51", "7", "5¹"]


def test_units_above_the_header_are_no_title(tmp_path):
    (path := tmp_path / "t.csv").write_text(",years,mg/dL\nid,age,urea\nP1,60,27\nP2,71,40\nP3,55,33\n")
    with refused("layout.units_above", row=1):
        cells(path)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [(",Oak,2", ",2", "deaths.displaced"), (",Oak,2", ",Oak\nthen Elm,2", "layout.broken_line")],
)
def test_a_date_of_death_in_the_wrong_field_is_no_survival(tmp_path, audit, old, new, code):
    (path := tmp_path / "t.csv").write_text(audit.write_csv().replace(old, new, 9))
    with refused(code):
        review(path)


def test_a_death_noted_in_the_margin_is_no_survival(tmp_path, audit):
    noted = audit.with_columns(note=pl.when(ROW == 3).then(pl.lit("died at home")))
    (path := tmp_path / "t.csv").write_text(noted.write_csv().replace(",note", ","))
    with refused("deaths.displaced", row=5):
        review(path)
    path.write_text(path.read_text().replace("died at home", "checked"))
    assert review(path).observed == 43


@pytest.mark.parametrize("filled", [pl.col("site") != "S1", ROW < 180])
def test_dates_of_death_that_one_unit_or_period_lacks(audit, filled):
    gapped = audit.with_columns(pl.when(filled).then(DEATH))
    with refused("monitor.no_deaths_recorded"):
        review(gapped, unit="site")
    assert review(gapped, unit="site", as_given=True).observed == gapped["death"].count()


def test_day_numbers_beside_dates_of_death(audit):
    with refused("deaths.dates_and_day_numbers"):
        review(audit.with_columns(date=23_000 + ROW, death=DEATH.cast(pl.String)))


@pytest.mark.parametrize(
    ("written", "patients"), [(["00000517", "517"], 1), (["00517", "517.0"], 1), (["007", "7"], 2)]
)
def test_identifiers_that_have_been_through_a_number(written, patients):
    data = load_cohort(pl.DataFrame({"id": written}), {"duplicates": "keep"}, columns=["id"]).data
    assert len(read_patients(data, "id").labels) == patients


def test_a_new_version_of_a_row_is_no_new_patient(audit):
    with refused("cohort.duplicate_rows", rows=3):
        review(pl.concat([audit.with_columns(version=1), audit.head(3).with_columns(version=2)]))


def test_a_stray_phrase_among_years_is_in_no_year():
    table = pl.DataFrame({"year": ["12 furlongs", *["2021", "2022"] * 50]})
    assert load_cohort(table, {}, where="year!=2021").included.sum() == 50


def test_two_columns_for_one_input_must_agree():
    table = pl.DataFrame({"age": [60, 79], "Age at operation": [60.4, 79.9]}).with_columns(
        asa=2, urgency=pl.lit("elective"), severity=pl.lit("major"), specialty=pl.lit("vascular"), cancer=0
    )
    periop.score(table, model="sort")
    with refused("columns.several"):
        periop.score(later := table.with_columns(pl.col("age") + 6), model="sort")
    periop.score(later, model="sort", columns={"age": "Age at operation"})


@pytest.mark.parametrize(
    ("rows", "text", "code"),
    [
        (120, ">90", "predictors.mostly_ranges"),
        (15, "-1", "columns.missing_code"),
        (15, "0", "columns.missing_code"),
    ],
)
def test_a_measurement_with_a_stand_in(rows, text, code):
    measured = np.random.default_rng(0).uniform(4, 90, 200 - rows).round(1)
    table = pl.DataFrame({"egfr": [*map(str, measured), *[text] * rows]}).with_columns(died=ROW % 4 == 0)
    with refused(code):
        periop.develop(table, "died", predictors=["egfr"], validation="none")


def test_ticks_and_crosses():
    assert list(map(yes_or_no, ["✓", "✔\ufe0f", "✗"])) == [True, True, False]


@pytest.mark.parametrize(
    "labels",
    [
        ("2023", "2024 (provisional)"),
        ("Male", "Female"),
        ("18-64", "65+"),
        ("Q1", "Q2"),
        ("Elective", "Urgent"),
    ],
)
def test_rows_that_share_no_patient_are_added_up(labels):
    rows = split(*labels)
    assert plot(rows, "group").n == sum(row[1] for row in rows)


@pytest.mark.parametrize(
    "labels", [("2024", "2024 (revised)"), ("Male", "Female", "Persons"), ("65+", "80+"), ("Hip", "Fracture")]
)
def test_rows_that_may_share_patients_are_not(labels):
    rows = split(*labels)
    with refused("funnel.rows_may_overlap"):
        plot(rows, "group")
    assert plot(rows, "group", as_given=True).n == sum(row[1] for row in rows)


def test_procedures_are_added_up_unless_one_takes_in_another():
    assert plot(split("Total hip replacement", "Knee replacement"), "procedure").observed == 85
    with refused("funnel.rows_may_overlap"):
        plot(split("PCI", "Emergency PCI"), "procedure")


def test_a_town_that_adds_up_its_hospitals_is_no_unit():
    rows = [(unit, *counts) for unit, counts in UNITS.items()]
    assert plot([*rows, ("Leeds (all)", 935, 23)]).n == 1908
    with refused("funnel.perhaps_total"):
        plot([*rows, ("Leeds (all)", 990, 24)])


@pytest.mark.parametrize(("first", "units"), [("York", 5), ("York (b)", 6)])
def test_a_footnote_makes_no_new_unit(first, units):
    names = {"2023": first, "2024": "York (a)"}
    rows = [(names[row[3]] if row[0] == "York" else row[0], *row[1:]) for row in split(*names)]
    assert len(plot(rows, "year").units) == units


def test_a_count_with_its_share():
    rows = [(unit, cases, f"{deaths} ({deaths / cases:.1%})") for unit, (cases, deaths) in UNITS.items()]
    assert plot(rows).observed == 40


def test_a_small_table_pasted_ten_times(audit):
    with refused("cohort.duplicate_rows", rows=108):
        load_cohort(pl.concat([audit.head(12)] * 10), {})


def test_columns_that_change_places(tmp_path):
    vitals = np.random.default_rng(0).normal([80, 130], [12, 18], (100, 2)).round()
    table = pl.DataFrame(vitals, schema=["pulse", "sbp"]).with_columns(up=ROW, down=99 - ROW)
    table.write_csv(path := tmp_path / "t.csv")
    assert cells(path).height == 100
    swapped = table[60:].with_columns(pulse="sbp", sbp="pulse")
    pl.concat([table[:60], swapped]).write_csv(path)
    with refused("layout.swapped_columns", row=62):
        cells(path)


@pytest.mark.parametrize(
    ("name", "dead", "alive"), [("died", 1, 0), ("status", "Dead", "Alive"), ("Alive at 30 days", "N", "Y")]
)
def test_an_empty_date_of_death_beside_a_death(audit, name, dead, alive):
    told = audit.with_columns(
        pl.when(DEATH.is_null()).then(pl.lit(alive)).otherwise(pl.lit(dead)).alias(name)
    )
    review(told)
    undated = told.with_columns(death=pl.when(ROW != 7).then(DEATH))
    for options in ({}, {"patient": "id"}):
        with refused("deaths.undated", row=8):
            review(undated, **options)
    review(undated.with_columns(pl.col("id").replace("P1007", "P1014")), patient="id")


@pytest.mark.parametrize("stay", [pl.lit(3), pl.when(ROW % 2 == 0).then(3)])
@pytest.mark.parametrize("most_bytes", [delimited.WHOLE_FILE_BYTES, 16])
def test_a_line_that_ends_before_its_date_of_death(audit, tmp_path, monkeypatch, stay, most_bytes):
    monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", most_bytes)
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 37)
    lines = audit.with_columns(stay=stay, ward=pl.lit("Oak, east")).write_csv().splitlines()
    (path := tmp_path / "audit.csv").write_text("\n".join(line.rstrip(",") for line in lines) + "\n")
    review(path)
    lines[8] = lines[8].rsplit(",", 2)[0]
    path.write_text("\n".join(lines) + "\n")
    with refused("deaths.row_ends_early", row=9):
        review(path)


def test_a_short_line_in_a_streamed_file_with_no_quotes(audit, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 16)
    (path := tmp_path / "audit.csv").write_text(text := audit.write_csv())
    assert review(path).observed == 43
    path.write_text(text.replace("Oak,2023-01-10", "Oak"))
    with refused("deaths.row_ends_early", row=9):
        review(path)


def test_a_comment_that_tells_of_an_undated_death(audit):
    review(audit.with_columns(comments=pl.when(ROW == 8).then(pl.lit("Wife died in May"))))
    with refused("deaths.undated", row=9):
        review(audit.with_columns(comments=pl.when(ROW == 8).then(pl.lit("RIP, date awaited"))))


def test_amended_rows_are_told_from_second_operations(audit):
    changed = audit[[20, 90, 200]].with_columns(risk=0.5)
    both = pl.concat([audit, changed])
    beside = both.sort("date", maintain_order=True)
    versions = beside.with_columns(version=pl.col("id").cum_count().over("id"))
    for table in (
        both,
        both.head(301),
        pl.concat([audit.sample(300, shuffle=True, seed=1), changed]),
        versions,
    ):
        with refused("cohort.amended_rows"):
            load_cohort(table, {"duplicates": "drop"}, columns=["risk"])
    for table in (beside, both.sample(303, shuffle=True, seed=1), beside.with_columns(version=ROW % 3)):
        assert load_cohort(table, {}, columns=["risk"]).included.sum() == 303
    assert load_cohort(versions, {}, where="version=1").included.sum() == 300
    assert load_cohort(both, {"duplicates": "keep"}).included.sum() == 303


def test_reoperations_listed_at_the_end_are_no_amendments(audit):
    first = audit.with_columns(procedure=pl.lit("Colectomy"))
    again = first[[20, 90, 200]].with_columns(risk=0.5, procedure=pl.lit("Relook laparotomy"))
    assert load_cohort(pl.concat([first, again]), {}, columns=["risk"]).included.sum() == 303


@pytest.mark.parametrize("stand_in", ["0", "-1", "99999", "P0000", "no MRN", "Unknown male"])
def test_patients_who_share_a_stand_in_do_not_share_a_death(audit, stand_in):
    table = audit.with_columns(id=pl.when(ROW.is_in([0, 7, 14])).then(pl.lit(stand_in)).otherwise("id"))
    with refused("patients.stand_in", stand_ins=[stand_in]):
        review(table, patient="id")
    assert review(table, patient="id", mapping={"id": {"missing": [stand_in]}}).observed == 43
    data = load_cohort(table, {"mapping": {"id": {"values": {stand_in: stand_in}}}}, columns=["id"]).data
    assert len(read_patients(data, "id").labels) == 298


@pytest.mark.parametrize(
    "names",
    [
        range(20),
        range(9990, 10_010),
        [f"P{n:03}" for n in range(20)],
        ["fade", *(f"c{n}e{n}" for n in range(1, 10))],
    ],
)
def test_an_identifier_of_the_same_scheme_is_no_stand_in(names):
    data = load_cohort(pl.DataFrame({"id": [*names] * 2}), {"duplicates": "keep"}, columns=["id"]).data
    assert len(read_patients(data, "id").labels) == len(names)


@pytest.mark.parametrize(("counts", "column"), [((1340, 999), "deaths"), ((9999, 9), "cases")])
def test_a_code_among_counts(counts, column):
    def funnel(row, **options):
        rows = [(name, *each) for name, each in {**UNITS, "Bath": row}.items()]
        table = pl.DataFrame(rows, ["unit", "cases", "deaths"], orient="row")
        return periop.funnel(table, unit="unit", cases="cases", deaths="deaths", **options)

    with refused("funnel.missing_code", column=column):
        funnel(counts)
    assert funnel(counts, as_given=True).observed == 40 + counts[1]
    assert funnel((9999, 99)).observed == 139


def test_a_format_that_shows_words_is_read_by_them(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "outcome"], ["P1", 1], ["P2", 0]):
        book.active.append(row)
    for cell in ("B2", "B3"):
        book.active[cell].number_format = '"Alive";;"Dead"'
    book.save(path := tmp_path / "t.xlsx")
    assert list(cells(path)["outcome"]) == ["Alive", "Dead"]


def test_a_time_with_no_day_can_be_mapped(audit):
    table = audit.with_columns(DEATH.cast(pl.String).fill_null("00:00:00"))
    with pytest.raises(periop.errors.TableError, match='"00:00:00" is not'):
        review(table)
    assert review(table, mapping={"death": {"values": {"00:00:00": ""}}}).observed == 43


def test_rows_whose_status_voids_them(audit):
    booked = audit.with_columns(
        status=pl.when(ROW % 50 == 3).then(pl.lit("Cancelled")).otherwise(pl.lit("Done"))
    )
    for table in (booked, audit.with_columns(is_deleted=(ROW == 3).cast(pl.Int8))):
        with refused("cohort.voided_rows", row=4):
            review(table)
    assert (review(booked, where="status!=Cancelled").n, review(booked, totals="keep").n) == (294, 300)


def test_one_site_that_writes_its_outcome_the_other_way_round(audit):
    table = audit.with_columns(died=DEATH.is_not_null() ^ (pl.col("site") == "S1"))
    with refused("outcome.reversed_in_group", group="S1"):
        periop.funnel(table, unit="site", outcome="died", risk="risk")
    periop.funnel(table, unit="site", outcome="died", event=True, risk="risk")


def test_a_part_of_a_column_in_another_unit(audit):
    albumin = (25 + ROW % 21) / pl.when(ROW > 280).then(10).otherwise(1)
    with refused("columns.mixed_units"):
        periop.develop(audit.with_columns(died=DEATH.is_not_null(), albumin=albumin), "died", ["albumin"])
    stay = (1 + ROW % 5) * pl.when(pl.col("site") == "S1").then(24).otherwise(1)
    with refused("plan.stay_not_in_days"):
        periop.plan(audit.with_columns(stay=stay), date="date", risk="risk", stay="stay")


def test_an_overlapping_export_that_lost_its_zeros(audit):
    padded, bare = (audit.with_columns(id=(ROW + 1).cast(pl.String).str.zfill(width)) for width in (8, 1))
    with refused("cohort.duplicate_rows", rows=100):
        review(pl.concat([padded, bare.head(100)]))


def funnel_of(tmp_path, lines, header="unit,cases,deaths"):
    (path := tmp_path / "units.csv").write_text("\n".join([header, *lines]))
    return periop.funnel(path, unit="unit", cases="cases", deaths="deaths")


LINES = [f"{name},{cases},{deaths}" for name, (cases, deaths) in UNITS.items()]


@pytest.mark.parametrize("label", ["Last year", "Previous 3 years", "2022/23"])
def test_a_row_for_comparison_is_no_hospital(tmp_path, label):
    with pytest.raises(periop.errors.TableError, match=label):
        funnel_of(tmp_path, [*LINES, f"{label},1800,45"])


@pytest.mark.parametrize(
    "note", ["Source: NICOR, 2015", "* Provisional, 2015", "Data extracted March 3, 2016"]
)
def test_a_footnote_with_a_comma(tmp_path, note):
    assert len(funnel_of(tmp_path, [*LINES, note]).units) == len(UNITS)


def test_quarters_named_by_their_months(tmp_path):
    def quarters(*names):
        lines = [
            f"{unit},{name},{n + at},{d}" for unit, (n, d) in UNITS.items() for at, name in enumerate(names)
        ]
        return funnel_of(tmp_path, lines, "unit,quarter,cases,deaths")

    assert len(quarters("Aug-Oct 2023", "Nov-Jan 2024", "February to April 24").units) == len(UNITS)
    with refused("funnel.overlapping_rows"):
        quarters("Apr-Jun 2023", "Apr-Sep 2023")
