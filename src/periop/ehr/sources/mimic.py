"""MIMIC-IV's ``hosp`` and ``icu`` tables."""

import polars as pl

from periop.ehr.sources.archive import Archive
from periop.ehr.sources.dividing import read_tables
from periop.ehr.sources.folder import Folder
from periop.tables.columns.distinct import per_value
from periop.tables.layout.header import ROW

FOLLOW_UP_DAYS = 365
"""Dates of death reach a year past the last discharge, and so at least a year past each."""

_PATIENT = pl.col("subject_id").alias("patient_id")
_STAY = pl.col("hadm_id").alias("stay_id")
_ITEM = pl.lit("mimic:") + pl.col("itemid")
_PAST_RANGE = r"(?i)^\W*(?:less than|greater than|[<>]) *\.?\d"
_CODED = ["subject_id", "hadm_id", "icd_code", "icd_version"]
_CODING = (_PATIENT, _STAY, pl.col("icd_version").alias("system"), pl.col("icd_code").alias("code"), ROW)


def read(folder: Folder, archive: Archive) -> None:
    folder.require("patients", "admissions", "procedures_icd")
    _read_people(folder, archive)
    readers = {
        "procedures_icd": _read_procedures,
        "diagnoses_icd": _read_diagnoses,
        "labevents": _read_results,
        "prescriptions": _read_drugs,
        "icustays": _read_intensive_care,
        "procedureevents": _read_ventilation,
    }
    read_tables(folder, archive, readers)


def _read_procedures(folder: Folder, archive: Archive) -> None:
    for rows in folder.batches("procedures_icd", [*_CODED, "chartdate"], times=["chartdate"]):
        archive.add("operations", rows.select(*_CODING, started="chartdate"))


def _read_diagnoses(folder: Folder, archive: Archive) -> None:
    for rows in folder.batches("diagnoses_icd", _CODED):
        archive.add("diagnoses", rows.select(*_CODING))


def _read_results(folder: Folder, archive: Archive) -> None:
    times = ["charttime", "storetime"]
    for rows in folder.batches(
        "labevents", ["subject_id", "itemid", "valuenum", "valueuom", *times], ["value", "comments"], times
    ):
        # A strip's grade is often only in the comments.
        # So is a result past the analyser's range, which is then unreadable and not absent.
        comments = pl.col("comments")
        remark = (
            pl.when(comments.str.len_bytes() < 10)
            .then(comments)
            .when(comments.str.contains(_PAST_RANGE))
            .then(pl.lit("#VALUE!"))
        )
        value = pl.coalesce("valuenum", "value", remark)
        archive.add(
            "labs",
            rows.select(
                _PATIENT,
                ROW,
                "stay_id",
                test=_ITEM,
                value=value,
                unit="valueuom",
                taken="charttime",
                reported="storetime",
            ),
        )


def _read_drugs(folder: Folder, archive: Archive) -> None:
    for rows in folder.batches("prescriptions", ["subject_id", "drug", "starttime"], times=["starttime"]):
        archive.add("medications", rows.select(_PATIENT, ROW, "stay_id", "drug", started="starttime"))


def _read_people(folder: Folder, archive: Archive) -> None:
    times = ["admittime", "dischtime", "deathtime"]
    stays = folder.whole(
        "admissions",
        ["subject_id", "hadm_id", *times[:2]],
        ["deathtime", "admission_type", "admission_location", "race", "hospital_expire_flag"],
        times,
    )
    archive.add(
        "stays",
        stays.select(
            _PATIENT,
            _STAY,
            ROW,
            admitted="admittime",
            discharged="dischtime",
            discharge=pl.when(pl.col("hospital_expire_flag") == "1", pl.col("deathtime").is_null()).then(
                pl.lit("dead")
            ),
            admission_urgency="admission_type",
            admission_source=pl.col("admission_location").replace("INFORMATION NOT AVAILABLE", None),
        ),
    )
    archive.add("deaths", stays.drop_nulls("deathtime").select(_PATIENT, ROW, died="deathtime"))
    # Race is recorded at each admission, and a later one must not change an earlier operation's row.
    race = pl.col("race").sort_by("admittime").first().str.replace(r"^(WHITE|BLACK|ASIAN|HISPANIC)\b.*", "$1")
    races = stays.group_by("subject_id").agg(
        race.replace(["UNABLE TO OBTAIN", "PATIENT DECLINED TO ANSWER"], None)
    )
    patients = folder.whole(
        "patients", ["subject_id", "gender", "anchor_age", "anchor_year", "dod"], times=["dod"]
    )
    year, age = (
        pl.col(name).cast(pl.Float64, strict=False).cast(pl.Int32, strict=False)
        for name in ("anchor_year", "anchor_age")
    )
    born = (year - age).cast(pl.String).str.to_date("%Y", strict=False)
    archive.add(
        "patients",
        patients.join(races, on="subject_id", how="left").select(
            _PATIENT, ROW, "race", born=born, sex="gender", died="dod"
        ),
    )


def _read_intensive_care(folder: Folder, archive: Archive) -> None:
    for rows in folder.batches("icustays", ["subject_id", "intime", "outtime"], times=["intime", "outtime"]):
        archive.add("icu", rows.select(_PATIENT, ROW, "stay_id", started="intime", ended="outtime"))


def _read_ventilation(folder: Folder, archive: Archive) -> None:
    times = ["starttime", "endtime"]
    values = archive.cleaner.lookups.values
    for rows in folder.batches("procedureevents", ["subject_id", "itemid", *times], times=times):
        care = per_value(lambda item: values.meaning("care", f"mimic:{item}"), pl.String(), rows["itemid"])
        periods = rows.filter(care == "ventilation")
        archive.add(
            "ventilation", periods.select(_PATIENT, ROW, "stay_id", started="starttime", ended="endtime")
        )
