"""Every command that reads a table gives the tidy file's result for one as people save it, or names the fault."""

import csv
import datetime as dt
import gzip
import io
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from periop.cli.app import run
from periop.ehr.terminology.list_files import DEFAULTS
from periop.synthetic.cohort import synthetic_cohort
from periop.synthetic.congenital import synthetic_extract, write_synthetic_tables

ISO_DAY = r"(\d{4})-(\d\d)-(\d\d)"
RECORDS = {
    "patients": "patient_id,born,sex,zip\n007,1950-03-25,female,00101\n008,1941-11-30,male,00102\n",
    "stays": "patient_id,stay_id,admitted,discharged\n007,1,2020-01-14,2020-01-20\n008,2,2020-02-15,2020-02-25\n",
    "operations": "patient_id,started,system,code\n007,2020-01-15,opcs4,H07.1\n008,2020-02-16,opcs4,W37.1\n",
    "labs": "patient_id,test,value,unit,taken\n007,creatinine,1.25,mg/dL,2020-01-13\n"
    "008,sodium,140,mmol/L,2020-02-13\n",
}
OTHERS = {
    "deaths": "patient_id,died\n007,2020-01-30\n008,2021-06-15\n",
    "zip": "zip,latitude,longitude,poverty\n00101,30.35,-81.88,8.5\n00102,30.45,-82.53,15.5\n",
    "units": "hospital,cases,deaths,expected\nSt Émile,657,7,8.25\nB,534,8,7.5\nC,422,9,6.75\nD,126,1,1.5\n",
    "procedures": "code,operation,severity,specialty\n0123,Café op,minor,other\nH07,Colectomy,major,colorectal\n",
    "list": "operation,age,asa,urgency,cancer\n0123,50,2,elective,no\nColectomy,80,3,urgent,yes\n",
}
MODEL = "--outcome died --resamples 10 --out model.json --json"
AUDIT = "--tables codes --follow-up-end 2026-01-01 --json"
EXTRACT = "ehr extract records --deaths-until 2024-01-01 --out out.csv"
COMMANDS = {
    "score": ("cohort.csv", "score {} --model sort --out out.csv"),
    "procedures": ("procedures.csv", "score list.csv --model sort --procedures {} --out out.csv"),
    "validate": ("cohort.csv", "validate {} --outcome died --model sort --risk true_risk --json"),
    "recalibrate": ("cohort.csv", f"recalibrate {{}} --model sort --name local {MODEL}"),
    "develop": ("cohort.csv", f"develop {{}} --predictor haemoglobin --predictor hospital {MODEL}"),
    "monitor": (
        "cohort.csv",
        "monitor {} --outcome died --risk true_risk --date date --unit hospital --json",
    ),
    "funnel": ("units.csv", "funnel {} --unit hospital --cases cases --deaths deaths --expected expected"),
    "plan": ("cohort.csv", "plan {} --model sort --date date --stay 2 --json"),
    "congenital score": ("audit.csv", "congenital score {} --tables codes --out out.csv"),
    "congenital monitor": ("audit.csv", f"congenital monitor {{}} {AUDIT}"),
    "congenital develop": ("audit.csv", f"congenital develop {{}} {AUDIT} --out model.json"),
    "extract stays": ("records/stays.csv", EXTRACT),
    "extract labs": ("records/labs.csv", EXTRACT),
    "extract deaths": ("deaths.csv", f"{EXTRACT} --deaths {{}}"),
    "extract zip": ("zip.csv", f"{EXTRACT} --zip-table {{}} --hospital-zip 00101"),
    "extract tables": ("lists/laboratory.csv", f"{EXTRACT} --tables lists"),
    "train": (
        "cohort.csv",
        "ehr train {} --complication died --predictor age --predictor haemoglobin --repeats 0 --json",
    ),
}


def as_text(rows, separator=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


def european_report(rows):
    """Semicolons, decimal commas, day-first dates, Windows-1252, and all the furniture of a printed report."""
    header = [f" {name.upper()} " for name in rows[0]]
    body = [
        [re.sub(ISO_DAY, r"\3.\2.\1", re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", cell)) for cell in row]
        for row in rows[1:]
    ]
    pages = [
        ["Théatre report"],
        [],
        header,
        ["---"] * len(header),
        body[0],
        ["Page 1 of 2"],
        [],
        header,
        *body[1:],
    ]
    return ".csv", as_text([*pages, [], [f"({len(body)} rows affected)"]], ";", "\r\n").encode("cp1252")


def workbook(rows):
    """Under a title and beside a margin, with typed dates, and with zeros that only a format shows."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 1, "Title")
        for number, row in enumerate(rows, start=2):
            for position, cell in enumerate(row, start=1):
                if re.fullmatch(ISO_DAY, cell):
                    sheet.write_datetime(number, position, dt.date.fromisoformat(cell))
                elif re.fullmatch(r"-?\d+(\.\d+)?", cell):
                    padded = re.fullmatch(r"0\d+", cell) and book.add_format({"num_format": "0" * len(cell)})
                    sheet.write_number(number, position, float(cell), padded)
                elif cell:
                    sheet.write_string(number, position, cell)
    return ".xlsx", file.getvalue()


def with_a_total(rows):
    """Tab-separated UTF-16, gzipped."""
    columns = [pl.Series(cells).cast(pl.Float64, strict=False) for cells in zip(*rows[1:], strict=True)]
    sums = [f"{column.sum():.2f}".removesuffix(".00") if column.count() else "" for column in columns[1:]]
    return ".tsv.gz", gzip.compress(as_text([*rows, ["TOTAL", *sums]], "\t").encode("utf-16"), 1)


def cut_short(rows):
    return ".csv", (as_text(rows[:-1]) + rows[-1][0]).encode()


@pytest.fixture(scope="module")
def tidy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tidy")
    for name in ("records", "lists", "codes"):
        (folder / name).mkdir()
    for name, text in ({f"records/{name}": text for name, text in RECORDS.items()} | OTHERS).items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    shutil.copy(DEFAULTS / "laboratory.csv", folder / "lists")
    write_synthetic_tables(folder / "codes")
    columns = "patient_id date hospital age asa urgency severity specialty cancer haemoglobin died true_risk"
    cohort = synthetic_cohort(4000).select(columns.split()).with_columns(pl.col("true_risk").round(4))
    audit = synthetic_extract(3000).drop("true_risk")
    for name, frame, died in (
        ("cohort", cohort, pl.col("died") == 1),
        ("audit", audit, pl.col("date_of_death").is_not_null()),
    ):
        frame.filter(died | (pl.int_range(pl.len()) % 25 == 0)).write_csv(folder / f"{name}.csv")
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_as_people_save_it(tidy, tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(shutil.copytree(tidy, tmp_path / "work"))
    sample, command = COMMANDS[name]
    rows = list(csv.reader(io.StringIO(Path(sample).read_text(encoding="utf-8"))))

    def result(suffix, content):
        path = Path(sample).with_suffix(suffix)
        path.write_bytes(content)
        status = run(command.format(path).split())
        path.unlink()
        printed, said = capsys.readouterr()
        if status:
            return " ".join(said.split())
        if "out.csv" in command:
            scored = pl.read_csv("out.csv", infer_schema=False)
            return (
                scored if "extract" in command else scored.select(pl.col("^(sort|prais4)_risk.*$"))
            ).rows()
        if name == "funnel":  # it gives an account of its totals
            return re.findall(r"(?m)^ *(?:St Émile|[B-D]|TOTAL) .*", printed)
        # The account of what was read differs, and row numbers move with the titles.
        printed = re.sub(r'(?ms)^( +)"reading": \{.*?^\1\}', "", printed)
        return re.sub(r"(?m)^ *\d+,?$|row \d+", "", printed.replace(path.name, "")).lower().splitlines()

    expected = result(".csv", as_text(rows).encode())
    assert isinstance(expected, list), expected
    assert len(expected) > 1
    for save in (european_report, workbook, with_a_total):
        if (name, save) == (
            "extract tables",
            with_a_total,
        ):  # a test's name may be "Total", so no row is dropped
            assert f"row {len(rows) + 1}" in result(*save(rows))
        else:
            assert result(*save(rows)) == expected, save.__name__
    assert "seems to be cut short" in result(*cut_short(rows))
