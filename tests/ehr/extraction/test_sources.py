import gzip
import json
import shutil

import polars as pl
import pytest
from checks import refused, warned
from polars.testing import assert_frame_equal

from periop.cli.app import run
from periop.ehr.columns import CODED_COMPLICATIONS, OUTCOMES
from periop.ehr.job import extract
from periop.ehr.sources import archive
from periop.ehr.terminology.lookups import write_defaults
from periop.synthetic.hospital import synthetic_hospital


@pytest.fixture(scope="module")
def hospital():
    return synthetic_hospital(600, seed=3)


@pytest.fixture(scope="module")
def cohort(hospital):
    return hospital.cohort()


@pytest.mark.parametrize(
    ("form", "suffix"),
    [("periop", ".csv"), ("periop", ".parquet"), ("omop", ".csv"), ("omop", ".parquet"), ("fhir", ".csv")],
)
def test_every_form_of_the_synthetic_hospital_gives_the_same_cohort(hospital, cohort, tmp_path, form, suffix):
    result = extract(hospital.write(tmp_path, form, suffix=suffix))
    assert (result.format, result.synthetic, result.warnings) == (form, True, ())
    assert_frame_equal(result.cohort, cohort, check_exact=True)


EXPORTS = {
    "quoted": lambda rows, path: rows.fill_null("").write_csv(path, quote_style="always"),
    "padded": lambda rows, path: rows.select(pl.all().fill_null("").str.replace("(?s).*", " $0 ")).write_csv(
        path
    ),
    "SQL": lambda rows, path: rows.write_csv(path, null_value="NULL"),
    "R": lambda rows, path: rows.write_csv(path, null_value="NA"),
}


def exported(tables, how, folder):
    for path in tables:
        rows = pl.read_csv(path.read_bytes(), infer_schema=False).select(pl.all().replace("", None))
        EXPORTS[how](rows, folder / path.name.removesuffix(".gz"))
    return folder


@pytest.mark.parametrize("how", EXPORTS)
@pytest.mark.parametrize("form", ["periop", "omop"])
def test_however_a_database_writes_a_blank(hospital, cohort, tmp_path, form, how):
    tables = list(hospital.write(tmp_path, form).glob("*.csv"))
    assert_frame_equal(extract(exported(tables, how, tmp_path)).cohort, cohort)


@pytest.mark.parametrize("how", ["quoted", "R"])
def test_however_mimic_was_exported(public_data, tmp_path, how):
    source = public_data / "mimic-iv-demo"
    tables = [path for path in source.glob("*/*.csv.gz") if not path.name.startswith("d_")]
    assert_frame_equal(extract(exported(tables, how, tmp_path)).cohort, extract(source).cohort)


def test_mimic_with_no_patients_says_so(tmp_path):
    (tmp_path / "patients.csv").write_text("subject_id,gender,anchor_age,anchor_year,dod\n")
    (tmp_path / "admissions.csv").write_text("subject_id,hadm_id,admittime,dischtime\n")
    (tmp_path / "procedures_icd.csv").write_text("subject_id,hadm_id,icd_code,icd_version,chartdate\n")
    with refused("records.no_cohort"):
        extract(tmp_path)


def test_omop_5_3_has_other_names_and_no_end_of_ventilation(hospital, cohort, tmp_path):
    hospital.write(tmp_path, "omop", suffix=".parquet")
    visits, procedures = tmp_path / "visit_occurrence.parquet", tmp_path / "procedure_occurrence.parquet"
    pl.read_parquet(visits.read_bytes()).rename(
        {"admitted_from_source_value": "admitting_source_value"}
    ).write_parquet(visits)
    pl.read_parquet(procedures.read_bytes()).drop("^procedure_end.*$").write_parquet(procedures)
    assert_frame_equal(
        extract(tmp_path).cohort, cohort.with_columns(ventilation_over_48h=pl.lit(None, pl.Int8))
    )


def test_a_source_too_large_to_hold_whole_gives_the_same_cohort(hospital, cohort, monkeypatch):
    for name, rows in (("_ROWS_UNPACKED", 100), ("_ROWS_PER_PACKING", 2000), ("_ROWS_PER_PART", 6000)):
        monkeypatch.setattr(archive, name, rows)
    assert len(list(hospital.records())) > 2
    assert_frame_equal(hospital.cohort(), cohort, check_exact=True)


@pytest.mark.parametrize("count_new_codes", [False, True])
def test_mimic_agrees_with_its_fhir_form(public_data, count_new_codes):
    tables = extract(public_data / "mimic-iv-demo", count_new_codes=count_new_codes).cohort
    fhir = extract(
        public_data / "mimic-iv-demo-fhir", follow_up_days=365, count_new_codes=count_new_codes
    ).cohort
    with gzip.open(public_data / "mimic-iv-demo-fhir" / "MimicEncounter.ndjson.gz") as lines:
        numbers = {each["id"]: each["identifier"][0]["value"] for each in map(json.loads, lines)}
    fhir = fhir.with_columns(pl.col("stay_id").replace_strict(numbers))
    outcomes = [name for name in OUTCOMES if fhir[name].count()]
    unknown = {"acute_kidney_injury", "death_24m", *(() if count_new_codes else CODED_COMPLICATIONS)}
    assert set(OUTCOMES) - set(outcomes) == unknown
    shared = [
        "stay_id",
        "date",
        "sex",
        "procedure",
        "surgery_type",
        "history",
        "^(charlson|elixhauser)_.*$",
        *outcomes,
    ]
    assert_frame_equal(tables.select(shared).sort("stay_id"), fhir.select(shared).sort("stay_id"))
    assert tables.height > 50
    assert tables["charlson_index"].sum() > 0
    assert 0 < tables["acute_kidney_injury"].mean() < 0.5


def test_synthea_loads_and_explains_why_no_stay_qualifies(public_data, capsys):
    sample = public_data / "synthea-omop" / "Synthea27Nj_5.4.zip"
    assert run(["ehr", "extract", str(sample), "--format", "omop"]) == 2
    message = capsys.readouterr().err
    assert "5: a stay of 24 hours or less" in message
    assert "--min-stay 0" in message
    result = extract(sample, min_stay=0)
    assert (result.cohort["procedure"].to_list(), result.synthetic) == (["snomed:287664005"] * 5, True)


def test_every_stay_and_row_is_accounted_for(source, left_out):
    people = [
        "1,1960-01-01",
        "2,2006-03-02",
        "3,2006-03-01",
        "4,",
        "5,1960-01-01",
        "5,1961-01-01",
        "6,1960-01-01",
    ]
    stays = [f"{patient},a,2024-03-01 06:00,2024-03-05 06:00" for patient in "123459"]
    stays += [
        "6,day,2024-03-01 06:00,2024-03-02 06:00",
        "6,open,2024-04-01 06:00,9999-12-31",
        "6,none,2023-01-01,2023-01-09",
    ]
    stays += ["6,back,2024-03-05,2024-03-01", "6,odd,soon,", "1,b,2024-05-01,2024-05-09"]
    operations = [f"{patient},a,2024-03-01 09:00,x" for patient in "1234"]
    operations += [
        "6,day,2024-03-01 09:00,x",
        "6,open,2024-04-02,x",
        "6,none,2022-01-01,x",
        "6,lost,2024-03-01,x",
        "1,b,2024-05-02,x",
    ]
    folder = source(
        patients="\n".join(["patient_id,born", *people]),
        stays="\n".join(["patient_id,stay_id,admitted,discharged", *stays]),
        operations="\n".join(["patient_id,stay_id,started,code", *operations]),
        icu="patient_id,started,ended\n",
    )
    result = extract(folder)
    assert result.cohort.select("patient_id", "age").rows() == [("1", 64), ("3", 18), ("1", 64)]
    reasons = [
        "no operation",
        "no plausible date of birth",
        "aged under 18",
        "not yet discharged",
        "a stay of 24 hours or less",
    ]
    assert [(each.reason, each.n) for each in result.exclusions] == [(reason, 1) for reason in reasons]
    assert left_out(result, "patients") == {"another row has the same patient_id": 2}
    assert left_out(result, "stays") == {
        "no such patient": 2,
        "discharged before admitted": 1,
        "admitted is not a date": 1,
    }
    assert left_out(result, "operations") == {"dated outside its stay": 1, "in no known stay": 1}
    assert extract(folder, once_per_patient=True).n == 2


@pytest.mark.parametrize(
    "reported",
    [
        "01/03/2024 {}:30",
        "1 Mar 2024 {}:30 am",
        "2024-03-01T0{}:30:00.250",
        "2024-03-01T0{}:30:00+00:00",
        "2024/03/01 0{}:30:00",
    ],
)
def test_times_are_read_as_people_write_them(row, reported):
    rows = "".join(
        f"1;hb;{value};g/dL;2024-02-29;{reported.format(hour)}\n" for value, hour in (("11,5", 8), ("7", 9))
    )
    found = row({"date_order": "dmy"}, labs="Patient ID;Test;Value;Unit;Taken;Reported\n" + rows)
    assert (found["lab_haemoglobin_min"], found["lab_haemoglobin_count"]) == (11.5, 1)


@pytest.mark.parametrize(
    ("tables", "code"),
    [
        ({"patients": "patient_id,born\n1,01/02/1960\n"}, "dates.ambiguous_order"),
        ({"patients": "patient_id,born\n1,25/12/45\n"}, "records.short_year"),
        (
            {"labs": "patient_id,test,value,units,taken\n1,hb,12,g/dL,2024-01-01\n"},
            'table.no_column: "units"',
        ),
        ({"labs": "patient_id;test;value;unit;taken\n1;alt;1.200;U/L;2024-01-01\n"}, "columns.two_readings"),
        (
            {"operations": "patient_id,started,system,code\n1,2024-03-01,CCAM,HHFA\n"},
            "records.no_cohort: CCAM HHFA",
        ),
        ({"labs": "patient_id,test,value,unit,taken\n1,hb,12,g/dL,2024-01-01\n1,h"}, "text.cut_short"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_fix(source, tables, code):
    with refused(code):
        extract(source(**tables))


@pytest.mark.parametrize(("mark", "values"), [(",", (1.5, 1200)), (".", (1.2, 1500))])
def test_the_decimal_mark_settles_a_number_with_two_readings(row, mark, values):
    labs = "patient_id;test;value;unit;taken\n1;alt;1.200;U/L;2024-01-01\n1;alt;1,500;U/L;2024-01-02\n"
    found = row({"decimal": mark}, labs=labs)
    assert (found["lab_alt_min"], found["lab_alt_max"]) == values


def test_identifiers_saved_as_decimals_still_match(row):
    assert (
        row(labs="patient_id,test,value,unit,taken\n1.0,hb,12.0,g/dL,2024-01-01\n")["lab_haemoglobin_last"]
        == 12
    )


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"deaths_until": "01/02/2024"}, "records.bad_option"),
        ({"min_stay": -1}, "records.bad_option"),
        ({"time_zone": "Mars"}, "records.unknown_zone"),
        ({"format": "mimic"}, "records.no_table"),
        ({"hospital_zip": "02114"}, "zips.no_coordinates"),
    ],
)
def test_a_bad_option_is_refused(source, options, code):
    with refused(code):
        extract(source(), **options)


def test_a_column_that_may_be_misnamed_is_pointed_out(source):
    result = extract(source(patients="patient_id,born,gender\n1,1960-06-15,F\n"))
    assert "patients.csv: not read: gender. Rename any that is one of sex" in result.warnings[-1]


def test_codes_stored_as_numbers_are_refused(source):
    folder = source()
    pl.DataFrame({"patient_id": [1], "system": "icd9", "code": [42]}).write_parquet(
        folder / "diagnoses.parquet"
    )
    with refused("records.codes_as_numbers"):
        extract(folder)


def test_a_hospital_can_replace_the_tables(row, tmp_path):
    folder = tmp_path / "lists"
    write_defaults(folder)
    with refused("lists.exists"):
        write_defaults(folder)
    (folder / "operations.csv").write_text("name,systems,group,codes\nheart,cpt,bypass,33510-33536 !33530\n")
    with (folder / "laboratory.csv").open("a") as file:
        file.write("troponin,TNT,ng/L,1,0,100000\ntroponin,,ug/L,1000,,\n")
    found = row(
        {"tables": folder},
        operations="patient_id,started,system,code\n1,2024-03-01 08:00,cpt,33530\n1,2024-03-01 09:00,cpt,33533\n",
        labs="patient_id,test,value,unit,taken\n1,TNT,0.05,ug/L,2024-02-01\n",
    )
    assert (found["procedure"], found["surgery_type"], found["lab_troponin_last"]) == (
        "cpt:bypass:33533",
        "heart",
        50,
    )


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("complication.csv", "name\nx\n", 'lists.unknown_file: "complications.csv"'),
        ("complications.csv", "name,systems,codes\nsepis,icd10,A41\n", "lists.unknown_name: row 2 sepis"),
        ("complications.csv", "name,systems,codes\nsepsis,icd11,1G40\n", "lists.unknown_system"),
        ("charlson.csv", "name,systems,codes\ncancer,icd10,C00-D48\n", "lists.bad_range"),
        (
            "laboratory.csv",
            "name,codes,units,factor,low,high\ncreatinine,,umol/L,1,9,2000\n",
            "lists.creatinine_unit",
        ),
    ],
)
def test_a_faulty_replacement_is_refused(source, tmp_path, name, text, code):
    (tmp_path / name).write_text(text)
    with refused(code):
        extract(source(), tables=tmp_path)


def test_the_command_writes_a_cohort_and_a_report_and_spares_its_input(tmp_path, capsys):
    folder, out, page = (str(tmp_path / name) for name in ("hospital", "cohort.csv", "report.html"))
    assert run(["ehr", "synthesise", folder, "--patients", "120"]) == 0
    archived = shutil.make_archive(folder, "zip", folder)
    assert run(["ehr", "extract", archived, "--out", out, "--report", page, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["n"] == pl.read_csv(out).height == 120
    assert result["stays"] == 120 + result["excluded"]
    assert result["excluded"] == sum(each["n"] for each in result["exclusions"])
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for wanted in (
        "Synthetic data",
        "Complications by type of surgery",
        "Cumulative mortality",
        "Why rows were left out",
    ):
        assert wanted in html
    assert run(["ehr", "extract", folder, "--out", f"{folder}/labs.csv"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert run(["ehr", "synthesise", str(tmp_path), "--patients", "5"]) == 2


def test_a_diagnosis_that_can_never_be_dated_is_counted(source, left_out):
    result = extract(source(diagnoses="patient_id,stay_id,system,code\n1,lost,icd10cm,I50.0\n"))
    assert left_out(result, "diagnoses") == {"no date, and in no known stay": 1}


@pytest.mark.parametrize("never", ["1900-01-01", "1753-01-01", "1899-12-30"])
def test_a_database_s_first_date_is_a_blank(row, never):
    found = row({"follow_up_days": 365}, patients=f"patient_id,born,died\n1,1960-06-15,{never}\n")
    assert found["death_12m"] == 0


def test_a_stay_that_says_outpatient_is_not_an_inpatient_s(source):
    stays = "patient_id,stay_id,admitted,discharged,inpatient\n1,a,2024-03-01,2024-03-04,Outpatient\n"
    with refused("records.no_cohort", reasons={"not an inpatient": 1}):
        extract(source(stays=stays))


def test_a_surgeon_may_be_na_among_initials(row):
    def surgeon(*others):
        lines = [f"2,2024-03-01,X,{name}" for name in others]
        header = "patient_id,started,code,surgeon"
        return row(operations="\n".join([header, *lines, "1,2024-03-01 09:00,X,NA"]))["surgeon"]

    assert surgeon("1001", "1002") is None
    with warned("columns.initials"):
        assert surgeon("JB", "RKS") == "NA"
