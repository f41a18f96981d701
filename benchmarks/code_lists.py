"""How well the shipped code lists agree with public references.

python -m benchmarks.code_lists DATA [--cpt-flags FILE]

DATA holds record-codes/, mimic-iv-demo/ and sort-procedures/. FILE is your own copy of HCUP's Surgery Flags.
"""

import argparse
import re
from pathlib import Path

import polars as pl

from periop.ehr.terminology.codings import IRRELEVANT, Coding
from periop.ehr.terminology.lookups import default_lookups

_ALIASES = {"urea": "urea_nitrogen"}
_GROUPS = {
    "Cardiac": "cardiothoracic",
    "Thoracic": "cardiothoracic",
    "Vascular": "vascular",
    "Orthopaedic": "orthopaedic",
}


def _read(path):
    return pl.read_csv(path, infer_schema=False, encoding="utf8-lossy")


def _share(rows, holds, weight=None):
    """The share of rows for which something holds, and of how many."""
    weight = pl.repeat(1, pl.len()) if weight is None else pl.col(weight)
    return rows.select((weight * holds).sum() / weight.sum(), of=weight.sum()).row(0)


def _with_types(rows, system, code="code", description=None):
    matching = default_lookups().operations.matching
    names = rows[description] if description else [""] * rows.height
    found = [matching(system, *record) for record in zip(rows[code], names, strict=True)]
    types = pl.Series([each[0].name if each else None for each in found], dtype=pl.String)
    return rows.with_columns(type=types, counted=types.is_not_null())


def icd10pcs(data):
    rows = _with_types(_read(data / "record-codes/hcup-procedure-classes-v2022.2.csv.gz"), "icd10pcs")
    uses = _read(data / "mimic-iv-demo/hosp/procedures_icd.csv.gz").group_by(code="icd_code").len("uses")
    rows = rows.join(uses, on="code", how="left").with_columns(pl.col("uses").fill_null(0))
    major, minor = (rows.filter(pl.col("class").str.starts_with(word)) for word in ("Major", "Minor"))
    return {
        "ICD-10-PCS: major codes counted": _share(major, pl.col("counted")),
        "ICD-10-PCS: minor codes left out": _share(minor, ~pl.col("counted")),
        "ICD-10-PCS: major codes counted, by use": _share(major, pl.col("counted"), "uses"),
        "ICD-10-PCS: minor codes left out, by use": _share(minor, ~pl.col("counted"), "uses"),
    }


def opcs4(data):
    uses = _read(data / "record-codes/opcs4-usage-england-2023-24.csv.gz").select(
        code="opcs4_code", uses=pl.col("usage").cast(pl.Float64).cast(pl.Int64)
    )
    rows = _with_types(_read(data / "record-codes/opcs4-postopcovid.csv.gz").unique("code"), "opcs4")
    rows = rows.join(uses, on="code", how="left").with_columns(pl.col("uses").fill_null(0))
    major = rows.filter(pl.col("Major") == "1")
    typed = major.filter("counted", pl.col("Category").is_in(list(_GROUPS)), pl.col("type") != "transplant")
    # These chapters hold tests, methods and sites, and no operation.
    never = _with_types(uses.filter(pl.col("code").str.contains("^[UYZ]")), "opcs4")
    return {
        "OPCS-4: major codes counted": _share(major, pl.col("counted")),
        "OPCS-4: major codes counted, by use": _share(major, pl.col("counted"), "uses"),
        "OPCS-4: type of surgery agrees, by use": _share(
            typed, pl.col("type") == pl.col("Category").replace(_GROUPS), "uses"
        ),
        "OPCS-4: chapters U, Y and Z left out, by use": _share(never, ~pl.col("counted"), "uses"),
    }


def words(data):
    """SNOMED CT's own terms may not be copied, so other lists' names of operations stand in for them."""
    rows = _read(data / "sort-procedures/SNAP2_procedurelist_specialty_coded.csv")
    major = rows.filter(pl.col("SurgeryProcedureSeverity").is_in(["Maj", "Xma", "Com"]))
    named = _with_types(major, "snomed", "Code", "SurgeryProcedure")
    uses = _read(data / "record-codes/opcs4-usage-england-2023-24.csv.gz")
    tests = uses.filter(pl.col("opcs4_code").str.starts_with("U"))
    return {
        "Words: names of major operations counted": _share(named, pl.col("counted")),
        "Words: names of tests and rehabilitation left out": _share(
            _with_types(tests, "snomed", "opcs4_code", "description"), ~pl.col("counted")
        ),
    }


def blood_tests(data):
    lookups, figures = default_lookups(), {}
    for name, file, system in (("LOINC", "loinc", "loinc"), ("SNOMED CT", "uk-snomed", "snomed")):
        right = []
        for test, code in _read(data / f"record-codes/{file}.csv").select("test", "code").rows():
            found, wanted = lookups.translator.test([Coding(system, code)]), _ALIASES.get(test, test)
            if wanted in lookups.laboratory.tests:
                right.append(found not in (None, IRRELEVANT) and found.test.name == wanted)
            else:
                right.append(found == IRRELEVANT)
        figures[f"{name}: blood tests read rightly"] = sum(right) / len(right), len(right)
    return figures


def cpt(flags):
    ranges = re.findall(r"'(\d{5})-(\d{5})','([12])'", flags.read_text())
    codes = [(f"{code:05}", flag) for low, high, flag in ranges for code in range(int(low), int(high) + 1)]
    rows = _with_types(pl.DataFrame(codes, schema=["code", "flag"], orient="row"), "cpt")
    return {"CPT: narrow surgery counted": _share(rows.filter(pl.col("flag") == "2"), pl.col("counted"))}


def figures(data):
    return icd10pcs(data) | opcs4(data) | words(data) | blood_tests(data)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.code_lists", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cpt-flags", type=Path)
    asked = parser.parse_args()
    for name, (share, of) in (
        figures(asked.data) | (cpt(asked.cpt_flags) if asked.cpt_flags else {})
    ).items():
        print(f"| {name} | {share:.1%} | {of:,} |")


if __name__ == "__main__":
    main()
