"""Files as hospitals export them give the figures of the tidy table, or are refused."""

import csv
from datetime import date, timedelta

import polars as pl
import pytest
from checks import refused, warned

import periop

HEADER = ["mrn", "date", "hospital", "hb", "risk", "died", "dod"]
PATIENTS, DEATHS = 60, 12


def patients():
    rows = []
    for n in range(PATIENTS):
        day, died = date(2023, 1, 1) + timedelta(9 * n), n % 5 == 0
        values = f"RX{48200 + 7 * n}", day, "ABC"[n // 20], 9 + n % 7, (5 + n) / 200, int(died)
        rows.append(dict(zip(HEADER, [*values, day + timedelta(2) if died else None], strict=True)))
    return rows


def changed(rows, at, **cells):
    return [row | cells if n in at else row for n, row in enumerate(rows)]


@pytest.fixture
def saved(tmp_path):
    def save(rows, above=(), below=()):
        with (path := tmp_path / "export.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [*above, HEADER, *([row.get(name) for name in HEADER] for row in rows), *below]
            )
        return path

    return save


def counts(table, **options):
    result = periop.validate(table, "died", risk="risk", **options)
    return result.n, result.events


def review(table, **options):
    return periop.monitor(table, risk="risk", date="date", limit=4, **options)


def by_death_date(table):
    result = review(table, death_date="dod", follow_up_end="2025-01-01", patient="mrn")
    return result.n, result.observed


@pytest.mark.parametrize(
    "restyle",
    [
        lambda row: {"date": f"{row['date']:%d/%m/%Y}"},
        lambda row: {"date": (row["date"] - date(1899, 12, 30)).days},
        lambda row: {"mrn": row["mrn"].lower(), "died": "NY"[row["died"]]},
        lambda row: {"risk": round(row["risk"], 1), "hb": None},
    ],
)
def test_exports_of_different_styles_that_overlap(saved, restyle):
    table = saved(patients()[:45] + [row | restyle(row) for row in patients()[25:]])
    with refused("cohort.duplicate_rows", rows=20):
        counts(table)
    assert counts(table, duplicates="drop") == (PATIENTS, DEATHS)


def test_rows_multiplied_by_a_join(saved):
    table = saved([row | {"hb": 10 + copy} for row in patients() for copy in range(1 + row["died"])])
    with refused("cohort.duplicate_rows", rows=DEATHS):
        counts(table)
    assert counts(table, duplicates="drop") == (PATIENTS, DEATHS)


def test_reoperations_are_no_repeats(saved):
    survivors = [row for row in patients() if not row["died"]]
    later = [row | {"date": row["date"] + timedelta(3)} for row in survivors[:20]]
    same_day = [row | {"hb": 8} for row in survivors[30:33]]
    in_order = sorted(patients() + same_day, key=lambda row: row["date"])
    assert counts(saved(in_order + later)) == (PATIENTS + 23, DEATHS)


@pytest.mark.parametrize("label", [None, "Gesamt"])
def test_subtotals_under_any_label(saved, label):
    rows = patients()
    table = saved([row for top in (0, 20, 40) for row in (*rows[top : top + 20], {"mrn": label, "died": 4})])
    with refused("layout.row_in_doubt", row=22):
        counts(table)
    with warned("layout.totals_left_out"):
        assert counts(table, totals="drop") == (PATIENTS, DEATHS)


def test_formulas_filled_down_past_the_last_patient(saved):
    table = saved(patients() + [{"risk": 0.001, "died": 0}] * 9)
    with refused("layout.row_in_doubt", row=62):
        counts(table)
    with warned("layout.totals_left_out"):
        assert counts(table, totals="drop") == (PATIENTS, DEATHS)


def test_a_summary_under_the_table(saved):
    with warned("layout.totals_left_out"):
        assert (
            review(saved(patients(), below=[[], ["Site", "Cases"], ["North", 20]]), outcome="died").n
            == PATIENTS
        )


@pytest.mark.parametrize("above", [list(range(1, 8)), [None, None, None, None, 10.35, DEATHS, None]])
def test_figures_over_the_header(saved, above):
    assert counts(saved(patients(), above=[above])) == (PATIENTS, DEATHS)


@pytest.mark.parametrize(
    ("mark", "code"),
    [*((mark, "columns.ditto_mark") for mark in ('"', "Ditto", "-Do-", "idem")), (None, "columns.outline")],
)
def test_a_hospital_that_is_named_only_where_it_changes(saved, mark, code):
    table = saved(changed(patients(), {*range(PATIENTS)} - {0, 20, 40}, hospital=mark))
    with refused(code):
        review(table, outcome="died", unit="hospital")
    with refused(code):
        counts(table, where="hospital=A")
    assert counts(table, by="hospital", mapping={"hospital": {"missing": [mark or ""]}}) == (PATIENTS, DEATHS)


@pytest.mark.parametrize("mark", ["Same", "^"])
def test_a_mark_that_could_be_an_answer_is_no_hospital(saved, mark):
    table = saved(changed(patients(), {4, 5}, hospital=mark))
    with refused("columns.ditto_mark"):
        review(table, outcome="died", unit="hospital")
    assert counts(table, by="hospital") == (PATIENTS, DEATHS)


def test_a_footnote_mark_does_not_split_a_hospital(saved):
    result = review(saved(changed(patients(), {1, 2}, hospital="A*")), outcome="died", unit="hospital")
    assert [unit["n"] for unit in result.to_dict()["units"]] == [20, 20, 20]


@pytest.mark.parametrize("other", ["", "-"])
def test_an_outcome_written_only_for_deaths(saved, other):
    table = saved([row | {"died": "Y" if row["died"] else other} for row in patients()])
    with refused("outcome.events_alone", other=other):
        counts(table)
    assert counts(table, mapping={"died": {"values": {other: "no"}}}) == (PATIENTS, DEATHS)


def test_a_date_of_death_that_never_comes(saved):
    assert by_death_date(saved(changed(patients(), {0, 5}, dod="9999-12-31"))) == (PATIENTS - 2, DEATHS - 2)
    everyone = [row | {"dod": row["dod"] or "9999-12-31"} for row in patients()]
    assert by_death_date(saved(everyone)) == (PATIENTS, DEATHS)


def test_a_date_of_death_that_spss_declares_missing(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    rows = [
        row | {"dod": row["dod"] and (row["dod"] - date(1582, 10, 14)).days * 86_400.0} for row in patients()
    ]
    frame, path = pl.DataFrame(changed(rows, {0, 5}, dod=99.0)), tmp_path / "audit.sav"
    pyreadstat.write_sav(frame, path, variable_format={"dod": "DATE11"}, missing_ranges={"dod": [99]})
    assert by_death_date(path) == (PATIENTS - 2, DEATHS - 2)


def test_a_stand_in_for_the_date_of_operation(saved):
    table = saved(changed(patients(), {0, 1}, date="1900-01-01"))
    with refused("monitor.stray_dates"):
        review(table, outcome="died")
    assert review(table, outcome="died", start="2023").n == PATIENTS - 2


def test_dates_that_start_with_a_short_year(saved):
    with refused("dates.year_first"):
        review(saved([row | {"date": f"{row['date']:%y-%m-%d}"} for row in patients()]), outcome="died")
    table = saved([row | {"date": f"{row['date']:%d-%m-%y}"} for row in patients()])
    assert review(table, outcome="died").n == PATIENTS


@pytest.mark.parametrize(("first", "again"), [("RX48200", "rx-48200"), ("0048200", "48200")])
def test_one_patient_spelt_two_ways_dies_once(saved, first, again):
    rows = changed(patients(), {0}, mrn=first)
    assert by_death_date(saved([*rows, rows[0] | {"mrn": again, "date": date(2023, 1, 2)}])) == (
        PATIENTS,
        DEATHS,
    )


@pytest.mark.parametrize(
    ("rows", "hb", "code"),
    [({3}, value, "columns.missing_code") for value in (0, -1, 999)]
    + [(range(20), 120, "columns.mixed_units")],
)
def test_values_that_no_haemoglobin_has(saved, rows, hb, code):
    with refused(code):
        periop.develop(saved(changed(patients(), rows, hb=hb)), "died", ["hb"], validation="none")
