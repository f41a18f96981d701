"""Totals and notes are left out and reported, and no patient is taken for one."""

import polars as pl
import pytest
from checks import refused, warned

from periop.tables.formats import delimited
from periop.tables.layout.header import ROW, Header
from periop.tables.layout.rows import RowFilter
from periop.tables.table import open_table

HEADER = "id,ward,age,died"
PATIENTS = ["P1,Ash,70,1", "P2,Ash,50,1", "P3,Elm,61,1", "P4,Elm,45,0"]
IDS = ["P1", "P2", "P3", "P4"]


@pytest.fixture(params=["whole", "streamed"])
def first_column(request, tmp_path, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(delimited, "WHOLE_FILE_BYTES", 16)

    def read(*lines, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        with open_table(tmp_path / "t.csv", ["age", "died"], options) as table:
            return pl.concat(table.batches()).to_series().to_list()

    return read


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,226,3",
        "GRAND TOTAL:,,,3",
        ",Totals,226,3",
        "Mean,,56.5,0.75",
        "Total,4",
        "Total,-,226,3",
        "Total,All wards,226,3",
        "All patients,,226,3",
        "Overall,N/A,226,3",
        "Max,,70,1",
        "Total (n=4),,226,75%",
        "Average,,56.5,#DIV/0!",
        ",,Deaths:,3",
        "Mortality rate,,,0.75",
        "(4 rows affected)",
        "4 rows selected.",
        "Source: theatres, March,,",
        "Total patients: 4,,,",
        "Printed 3 March,Page 1 of 1,,",
        "Please do not share this file,,,",
    ],
)
def test_a_footer(first_column, footer):
    with warned("layout.totals_left_out"):
        assert first_column(HEADER, *PATIENTS, "", footer) == IDS


def test_totals_and_page_breaks_among_the_rows(first_column):
    page = ["Audit of deaths", HEADER]
    lines = [*page, "Total,,226,3", *PATIENTS[:2], ",Ash Total,120,2", "Page 1 of 2", *page, *PATIENTS[2:]]
    with warned("layout.totals_left_out"):
        assert first_column(*lines) == IDS


@pytest.mark.parametrize(
    "lines",
    [
        ["```csv", HEADER, *PATIENTS, "```"],
        [HEADER, "--,----,---,----", *PATIENTS, "\x1a"],
        [line.replace(",", "|") for line in (HEADER, *PATIENTS)],
        [HEADER, *(f'="{line[:2]}"{line[2:]}' for line in PATIENTS)],
    ],
)
def test_what_says_nothing_goes_without_a_word(first_column, lines):
    assert first_column(*lines) == IDS


@pytest.mark.parametrize(
    "lines",
    [
        ["gastrectomy,ward,age,died", "Total,Ash,70,1", "Partial,Elm,50,0", "Total,,45,0"],
        [
            "operation,ward,age,died",
            "Hernia,Ash,70,1",
            "Total hip replacement,,50,0",
            "Subtotal colectomy,,45,0",
        ],
        ["operation,age,died", "Hernia,70,1", "Total (cemented) hip,50,0", "Total 2 stage revision,45,0"],
        ["name,ward,age,died", "Ames,Ash,70,1", "Van Dyke,,,"],
        ["source,ward,age,died", "Local,Ash,70,1", "Exported case,,,1"],
        ["operation,age,died", "Partial,50,0", "Total,70,1", "Total,61,0", "Total,45,0"],
        ["name,sex,died", "Ames,F,Alive", "Bo,M,Died", "Cy,F,Alive", "Di,M,Alive"],
        ["weight,age,died", "9,1,1", "11,2,0", "14,3,0", ",6,0"],
        *(["id,age,died", f"P1,{first},no", "P2,3,no"] for first in ("I/II", "n/d", "12 g/dL", "y/n")),
        ["name,ward,age,died", "A Patient,Ash,70,1", "Another Patient,,,"],
        [HEADER, *PATIENTS, "P5,,,"],
        [HEADER, *PATIENTS, ",,60,1"],
        [HEADER, "P0,Ash,n/a,n/a", *PATIENTS],
    ],
)
def test_a_patient_who_looks_like_a_total_or_a_note_stays(first_column, lines):
    assert len(first_column(*lines, "")) == len(lines) - 1


@pytest.mark.parametrize("word", ["Total", "Subtotal", "Gastrectomy total", "Sum", "Mean", "Median", "Count"])
@pytest.mark.parametrize("place", range(3))
def test_a_row_that_could_be_a_patient_or_a_total_is_refused_wherever_it_is(first_column, word, place):
    rows = ["Billroth 1,F,50,0", "Billroth 2,M,61,0"]
    rows.insert(place, f"{word},,70,1")
    with refused("layout.row_in_doubt", row=place + 2):
        first_column("name,sex,age,died", *rows)
    assert first_column("name,sex,age,died", *rows, totals="keep")[place] == word
    with warned("layout.totals_left_out"):
        assert first_column("name,sex,age,died", *rows, totals="drop") == ["Billroth 1", "Billroth 2"]


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *PATIENTS * 3, "Subtotal,Ash,120,2"],
        [HEADER, *PATIENTS, "MRN,Unit,Years old,Dead"],
        ["operation,age,died", *["G27.1,70,0"] * 900, *["Partial,70,0"] * 300, "Total,70,1"],
        ["operation,sex,ward,age", *["Partial,F,Ash,70"] * 900, *["Partial,,,70"] * 9, "Total,,,70"],
        ["operation,sex,ward,age", *["Partial,F,Ash,70"] * 901, "Total,F,Ash,70", "Total,,,70"],
    ],
)
def test_what_the_whole_table_leaves_in_doubt_is_refused(first_column, lines):
    with refused("layout.row_in_doubt", row=len(lines)):
        first_column(*lines)
    assert len(first_column(*lines, totals="keep")) == len(lines) - 1


@pytest.mark.parametrize(
    "label", ["All", "Mean (SD)", "Median (IQR)", "Std. dev.", "StDev", "Standard deviation"]
)
def test_other_summaries_under_identifiers_are_left_out(first_column, label):
    with warned("layout.totals_left_out"):
        assert len(first_column(HEADER, *PATIENTS, f"{label},,61,0")) == len(PATIENTS)


def test_a_last_row_of_sums_with_no_label_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("\n".join([HEADER, *PATIENTS, ",,226,3"]))
    with refused("layout.row_in_doubt", row=6), open_table(tmp_path / "t.csv", [], {}):
        pass


def test_a_total_that_adds_up_is_in_no_doubt(first_column):
    with warned("layout.totals_left_out"):
        assert len(first_column("name,age,died", "Ames,70,1", "Bo,50,1", "Cy,60,1", "Total,180,3")) == 3


@pytest.mark.parametrize("cell", ["I10,E11,I50\nK21", "first, second, third,\nfourth, fifth, sixth"])
def test_a_cell_of_several_lines_is_no_ditto_mark(first_column, cell):
    assert first_column("id,age,note", f'1,70,"{cell}"', "2,50,none") == ["1", "2"]


def test_a_diagnosis_of_all_stays(first_column):
    assert first_column("diagnosis,sex,age,died", "AML,F,7,0", "ALL,M,6,1") == ["AML", "ALL"]


def test_a_total_lacks_the_words_that_patients_have(first_column):
    with warned("layout.totals_left_out"):
        assert first_column("name,sex,ward,age,died", "Total,,,70,1", "Ames,F,Ash,70,1") == ["Ames"]


def test_a_patient_whose_hospital_is_the_title_stays(first_column):
    assert first_column("Ash", "hospital,age,asa,died", "Ash,70,3,1", "Ash,,,1") == ["Ash", "Ash"]


@pytest.mark.parametrize("size", range(1, 9))
def test_where_batches_end_has_no_say(size):
    lines = [*PATIENTS[:2], ",Ash Total,120,2", "Van Dyke,,,", ",,120,2", *PATIENTS[2:], ",Elm Total,106,1"]
    lines += ["Grand Total,,226,3", "2024 figures are still provisional,,,", "4 rows selected,,,"]
    frame = pl.read_csv("\n".join([HEADER, *lines]).encode(), infer_schema=False)
    frame = frame.with_columns(pl.int_range(pl.len()).alias(ROW))
    with warned("layout.totals_left_out"):
        kept = pl.concat(RowFilter("t", Header([], [tuple(HEADER.split(","))]), {})(frame.iter_slices(size)))
    assert kept[ROW].to_list() == [0, 1, 3, 4, 5, 6]


def test_totals_can_be_kept(first_column):
    assert first_column(HEADER, *PATIENTS, "Total,,226,3", keep_totals=True) == [*IDS, "Total"]


@pytest.mark.parametrize("unit", ["months", "g/dL", "µmol/L", "x10^9/L", "kg/m²", "mL/min/1.73m2", "/min"])
def test_a_row_of_units_is_refused(first_column, unit):
    with refused("layout.units_row", row=2, example=f"age ({unit})"):
        first_column(HEADER, f",,({unit}),", *PATIENTS)
