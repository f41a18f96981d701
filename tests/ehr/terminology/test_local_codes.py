"""The tables of codes that were not understood, written and read back."""

import polars as pl
import pytest
from checks import refused, warned
from hypothesis import given, settings
from hypothesis import strategies as st

from periop.ehr.terminology.codings import IRRELEVANT, UNREAD, Coding
from periop.ehr.terminology.lookups import default_lookups, load_lookups
from periop.ehr.terminology.unread_codes import write_unread_codes
from periop.tables.writing.tables import write_table

SITE = "urn:oid:1.2.840.114350.1.13.5"


def site(code, display=""):
    return Coding(SITE, code, display)


def written(folder, unread, **options):
    return write_unread_codes(unread, default_lookups(), folder, **options)


def fill_in(path, meaning):
    if path.suffix == ".xlsx":
        rows = pl.read_excel(path, engine="openpyxl", infer_schema_length=0)
    else:
        rows = pl.read_csv(path, infer_schema=False)
    write_table(rows.with_columns(meaning=pl.lit(meaning)), path)


def translator(folder, **tables):
    for name, rows in tables.items():
        header = "test,unit,meaning" if name == "units" else "system,code,meaning"
        (folder / f"local_{name}.csv").write_text(f"{header}\n{rows}\n")
    return load_lookups(folder).translator


@pytest.mark.parametrize(
    ("kind", "coding", "expected"),
    [
        ("test", site("1", "CREATININE, SERUM"), "creatinine"),
        ("test", site("1", "CRP (C reactive protein)"), "crp"),
        ("test", site("1", "Hemoglobin A1c"), "hba1c"),
        ("test", site("1", "Urea"), "urea"),
        ("test", site("1", "Creatinine, urine"), IRRELEVANT),
        ("test", site("1", "Calcium (ionised)"), IRRELEVANT),
        ("test", site("1", "Albumin/creatinine ratio"), ""),
        ("test", site("1", "CA 125"), ""),
        ("unit", Coding("albumin", "g/L (BCG)"), "g/L"),
        ("encounter_class", site("4", "Telephone"), "other"),
        ("discharge", site("20", "Expired"), "dead"),
        ("operation", site("7", "LAP CHOLECYSTECTOMY"), "operation"),
        ("drug", site("7", "MORPH INJ 10"), "morphine"),
        ("diagnosis", site("7", "Family history of heart failure"), ""),
    ],
)
def test_suggestions(tmp_path, kind, coding, expected):
    assert written(tmp_path, {(kind, coding): 9})["suggestion"].to_list() == [expected]


@pytest.mark.parametrize("excel", [False, True])
def test_a_suggestion_counts_only_once_it_is_accepted(tmp_path, excel):
    codes = ["0042", "42", "1234567890123456", "1-2", "NA", "=1+1", "1.10", "'7", "Total", 'é,;"x']
    unread = {("test", site(code, "Sodium")): 20 - at for at, code in enumerate(codes)}
    rows = written(tmp_path, unread, excel=excel)
    assert rows["code"].to_list() == codes
    assert [load_lookups(tmp_path).translator.test([site(code)]) for code in codes] == [None] * len(codes)
    fill_in(tmp_path / rows["file"][0], "Accept")
    read = load_lookups(tmp_path).translator
    assert {read.test([site(code)]).test.name for code in codes} == {"sodium"}
    assert read.test([Coding("urn:oid:9", "42")]) is None
    assert read.test([Coding("", "2160-0")]).test.name == "creatinine"


def test_nothing_in_a_csv_file_is_a_formula_or_open_to_change(tmp_path):
    written(tmp_path, {("test", site("007", "=cmd()")): 9, ("test", site("MAR1", "@SUM(1)")): 8})
    assert pl.read_csv(tmp_path / "local_tests.csv").select("code", "display").rows() == [
        ("'007", "'=cmd()"),
        ("'MAR1", "'@SUM(1)"),
    ]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text("01aE.-+=' ,;\"#/", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True))
def test_any_code_comes_back_as_it_was(tmp_path_factory, codes):
    folder = tmp_path_factory.mktemp("codes")
    written(folder, {("discharge", site(code, "Expired")): 9 for code in codes})
    fill_in(folder / "local_discharge_codes.csv", "accept")
    read = load_lookups(folder).translator
    assert {read.meaning("discharge", [site(code)]) for code in codes} == {"dead"}


def test_a_second_run_leaves_every_file_as_it_is(tmp_path):
    unread = {("test", site("1", "Sodium")): 9}
    written(tmp_path, unread)
    fill_in(tmp_path / "local_tests.csv", "potassium")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    rows = written(tmp_path, unread | {("test", site("2", "Urea")): 3})
    assert rows["file"].to_list() == ["local_tests.csv", "local_tests_2.csv"]
    assert {path: path.read_bytes() for path in before} == before
    assert pl.read_csv(tmp_path / "local_tests_2.csv")["code"].to_list() == [2]


def test_what_may_identify_a_patient_is_not_written(tmp_path):
    unread = {
        ("diagnosis", Coding("", "", "Fell at her daughter Ann's house")): 1,
        ("diagnosis", Coding("", "", "Gout, NHS 943 476 5919")): 50,
        ("diagnosis", Coding("", "", "Gout")): 50,
        ("encounter_class", Coding("", "88812345")): 1,
        ("operation", site("1", "Mrs Smith, hip")): 7,
        ("operation", site("2", "Jones, left")): 1,
        ("operation", site("2", "Evans, right")): 1,
    }
    with warned("codes.withheld"):
        rows = written(tmp_path, unread)
    assert rows.select("code", "display").rows() == [("", "Gout"), ("1", ""), ("2", "")]


def test_every_kind_of_meaning(tmp_path):
    read = translator(
        tmp_path,
        tests=f"{SITE},1,urea\n{SITE},2,2160-0\n{SITE},3,Irrelevant",
        units="creatinine,UM,µmol/l\nsodium,none,mmol/L",
        diagnoses=f"{SITE},1,ICD-10 E11.2; icd10:N08.3",
        operations=f"{SITE},1,OPCS-4 H07.1\n{SITE},2,operation\n{SITE},3,ventilation",
        drugs=f"{SITE},1,morphine\n{SITE},2,atc C07AB02\n{SITE},3,Beta blocker",
        encounter_classes=f"{SITE},1,ICU\n{SITE},2,outpatient",
    )
    urea, creatinine, other = (read.test([site(code)]) for code in "123")
    assert read.conversion(urea, "mg/dL").of(42.8) == pytest.approx(20)
    assert read.conversion(creatinine, "um").of(88.4) == pytest.approx(1)
    assert read.conversion(read.test([Coding("", "sodium")]), "").factor == 1
    assert other == IRRELEVANT
    assert read.diagnosis([site("1")]).codings == (Coding("icd10", "E11.2"), Coding("icd10", "N08.3"))
    assert [read.operation([site(code)]).codings for code in "123"] == [
        (Coding("opcs4", "H07.1"),),
        (Coding("local", "2"),),
        (),
    ]
    classes = [read.drugs.matching(*read.drug([site(code)]).codings[0])[0].name for code in "123"]
    assert classes == ["opioid", "beta_blocker", "beta_blocker"]
    assert [read.meaning("encounter_class", [site(code)]) for code in "12"] == ["inpatient", "other"]
    assert [read.meaning("care", [site(code)]) for code in "13"] == ["icu", "ventilation"]


@pytest.mark.parametrize("meaning", ["icd10 E11.2; N08.3", '"ICD-10: E11.2, N08.3"'])
def test_a_bare_code_is_in_the_system_of_the_one_before(tmp_path, meaning):
    read = translator(tmp_path, diagnoses=f"{SITE},1,{meaning}")
    assert read.diagnosis([site("1")]).codings == (Coding("icd10", "E11.2"), Coding("icd10", "N08.3"))


def test_a_whole_system_or_category_can_be_irrelevant(tmp_path):
    read = translator(
        tmp_path, tests=f"{SITE},*,irrelevant\n{SITE},1,sodium", categories="urn:c,nursing,irrelevant"
    )
    assert (read.test([site("1")]).test.name, read.test([site("2")])) == ("sodium", IRRELEVANT)
    assert read.diagnosis([site("5")]) == UNREAD
    assert read.diagnosis([site("5")], [Coding("urn:c", "nursing")]).understood


@pytest.mark.parametrize(
    ("table", "rows", "code"),
    [
        ("tests", "s,1,creatinin", "local_codes.unknown_meaning"),
        ("tests", "s,1,yes", "local_codes.unknown_meaning"),
        ("tests", "s,*,sodium", "local_codes.unknown_meaning"),
        ("tests", "s,1,accept", "local_codes.no_suggestion"),
        ("tests", "s,1,sodium\ns,1,potassium", "local_codes.two_meanings"),
        ("tests", "s,1.00073E+15,sodium", "local_codes.scientific"),
        ("tests", "s,,sodium", "local_codes.no_code"),
        ("units", "sodium,x,g/L", "local_codes.unknown_meaning"),
        ("drugs", "s,1,morfine", "local_codes.unknown_meaning"),
        ("diagnoses", "s,1,heart failure", "local_codes.not_a_code"),
        ("diagnoses", "s,1,icd10 428.0", "local_codes.not_a_code"),
        ("operations", "s,1,H07.1", "local_codes.not_a_code"),
    ],
)
def test_a_meaning_that_cannot_be_read_is_refused(tmp_path, table, rows, code):
    with refused(code):
        translator(tmp_path, **{table: rows})
