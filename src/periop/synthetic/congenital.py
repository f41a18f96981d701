"""A made-up audit extract of children's heart surgery, and small made-up code tables to go with it.

The procedure codes are the audit's, so that its rules allocate them. The diagnosis and comorbidity codes, which all
start with 9, are invented, and the tables say that they are synthetic, so that no real extract is scored with them.
"""

from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.congenital.coding import code_tables
from periop.congenital.records.extract import DAYS_IN_YEAR
from periop.errors import InputError
from periop.link import expit, logit
from periop.scoring.score import score
from periop.tables.writing.files import FilePath, write_file

FIRST_DAY, LAST_DAY = date(2019, 4, 1), date(2025, 3, 31)
CENTRES = ("Centre A", "Centre B", "Centre C", "Centre D")
TROUBLE_FROM = date(2023, 10, 1)
"""From this day the odds of death at the last centre are three times what PRAiS 4 says."""


class _Case(NamedTuple):
    share: float
    diagnosis: str
    rank: int
    diagnosis_group: int
    procedures: str
    step: int
    procedure_group: int
    bypass: bool
    typical_days: int


_CASES = (
    _Case(4, "Hypoplastic left heart", 1, 1, "121000", 1, 1, True, 6),
    _Case(2, "Single ventricle", 2, 2, "123103", 45, 3, False, 14),
    _Case(5, "Single ventricle", 2, 2, "123111", 17, 10, True, 190),
    _Case(5, "Single ventricle", 2, 2, "123054", 16, 12, True, 1600),
    _Case(1, "Common arterial trunk", 3, 1, "121100", 5, 2, True, 22),
    _Case(2, "Transposition with VSD", 4, 3, "122921;120801", 12, 4, True, 14),
    _Case(0.7, "Interrupted arch", 5, 3, "122100", 46, 2, True, 9),
    _Case(5, "Transposition, intact septum", 6, 9, "122921", 13, 6, True, 10),
    _Case(3, "Pulmonary atresia with VSD", 8, 2, "123103", 45, 3, False, 18),
    _Case(6, "Atrioventricular septal defect", 10, 7, "120501", 20, 11, True, 150),
    _Case(3, "Atrioventricular septal defect", 10, 7, "121402", 44, 4, False, 40),
    _Case(9, "Fallot", 11, 7, "122601", 36, 14, True, 210),
    _Case(0.6, "Aortic valve stenosis", 12, 8, "121630", 25, 13, True, 3000),
    _Case(2, "Anomalous pulmonary veins", 15, 5, "120000", 15, 4, True, 20),
    _Case(8, "Arch obstruction", 16, 10, "121801", 47, 6, False, 20),
    _Case(11, "Ventricular septal defect", 20, 11, "120803", 51, 15, True, 170),
    _Case(6, "Atrial septal defect", 21, 11, "120103", 54, 15, True, 1500),
    _Case(6, "Patent arterial duct", 22, 4, "122420", 55, 5, False, 35),
    _Case(1, "Acquired heart disease", 26, 6, "123701", 2, 8, True, 2200),
    _Case(4, "Acquired heart disease", 26, 6, "120100", 99, 20, True, 500),
    _Case(3, "Hypoplastic left heart", 1, 1, "120100", 99, 20, True, 45),
    _Case(3, "Single ventricle", 2, 2, "120100", 99, 20, False, 45),
)
_FIRST_STAGES, _GLENN = (1, 45), next(row for row, case in enumerate(_CASES) if case.step == 17)
_FLAG_SHARES = dict(zip(code_tables.RISK_FACTORS, (0.06, 0.08, 0.12, 0.12, 0.1), strict=True))
_FLAG_CODES = {flag: f"91000{number}" for number, flag in enumerate(_FLAG_SHARES, start=1)}
_UNKNOWN_CODE, _REOPERATION, _CATHETER = "999999", "123103", "121305"
_SINGLE_VENTRICLE_RANKS = (1, 2)
_GROWTH = np.array(
    [(0, 3.2), (0.1, 3.6), (0.5, 6.2), (1, 8.5), (3, 13.5), (6, 20), (10, 31), (15, 53), (18, 62)]
)
_TYPES = pl.Series(["2. non-bypass", "1. bypass"])


def synthetic_extract(children: int = 12_000, seed: int = 0) -> pl.DataFrame:
    """Six years at four centres, under the audit's headers, with the faults that real extracts have.

    Deaths follow PRAiS 4, and ``true_risk`` is the chance of death at each episode's first operation. Some
    children have a second stage, a reoperation or a catheter procedure. A few records are copied, or have a wrong
    weight or an unknown code.
    """
    if children < 1:
        raise InputError("option.out_of_range", "An extract needs at least one child.", field="children")
    random = np.random.default_rng(seed)
    first = _operations(_children(children, random), random)
    staged = first.filter(pl.col("_step").is_in(_FIRST_STAGES) & pl.col("_death").is_null())
    ready = pl.col("_discharge") + random.integers(100, 200, len(staged))
    second = staged.select("patient_id", "centre", "_born", _day=ready, _case=pl.lit(_GLENN))
    first = pl.concat([first, _operations(second, random)]) if len(second) else first
    after = first["_death"].fill_null(10**6).to_numpy() - first["_day"].to_numpy()
    further = [
        _further(first, random, np.minimum(after, 28), share, kind, code)
        for share, kind, code in ((0.045, "1. bypass", _REOPERATION), (0.018, "3. catheter", _CATHETER))
    ]
    records = pl.concat([_with_faults(first, random), *further])
    copies = records.filter(random.random(len(records)) < 0.002)
    corrected = copies.gather_every(5).with_columns(pl.col("_weight").round(0) + 0.5)
    records = pl.concat([records, copies, corrected])
    last = _days(LAST_DAY)

    def known(column: str) -> pl.Expr:
        return pl.when(pl.col(column) <= last).then(column).cast(pl.Date)

    return (
        records.filter(pl.col("_day") <= last)
        .sort("_day", maintain_order=True)
        .select(
            "patient_id",
            "centre",
            pl.col("_born").cast(pl.Date).alias("date_of_birth"),
            pl.col("_diagnoses").alias("2.01 Diagnosis"),
            pl.col("_weight").alias("2.03 Weight"),
            pl.col("_comorbidities").alias("2.07 Comorbid conditions"),
            known("_day").alias("3.01 Date of procedure"),
            pl.col("_type").alias("3.07 Type of procedure"),
            pl.col("_procedures").alias("3.09 Operation performed"),
            known("_discharge").alias("4.01 Date of discharge"),
            known("_death").alias("date_of_death"),
            "true_risk",
            synthetic=pl.lit("yes"),
        )
    )


def write_synthetic_tables(folder: FilePath) -> None:
    """Code tables in the layout of UCL's, for the codes of `synthetic_extract` alone."""
    diagnoses = sorted({(case.rank, case.diagnosis, case.diagnosis_group) for case in _CASES})
    operations = sorted({code for case in _CASES for code in case.procedures.split(";")})
    steps = sorted({(0, 14), *((case.step, case.procedure_group) for case in _CASES)})
    rows: dict[code_tables.Layout, list[tuple[object, ...]]] = {
        code_tables.RANKING: [
            *(
                (_diagnosis_code(rank), rank, int(rank in _SINGLE_VENTRICLE_RANKS))
                for rank, _, _ in diagnoses
            ),
            *((code, code_tables.QUALIFYING_RANK, 0) for code in operations),
        ],
        code_tables.FACTORS: [(code, code_tables.RISK_FACTORS[flag]) for flag, code in _FLAG_CODES.items()],
        code_tables.DIAGNOSIS_GROUPS: [*diagnoses],
        code_tables.PROCEDURE_GROUPS: [(f"{step:02}:made_up", f"Group {group:02}") for step, group in steps],
    }
    Path(folder).mkdir(exist_ok=True)
    for layout, entries in rows.items():
        table = pl.DataFrame(entries, schema=layout.columns, orient="row").with_columns(
            synthetic=pl.lit("yes")
        )
        write_file(Path(folder) / layout.file, table.write_csv(separator="\t"))


def _children(count: int, random: np.random.Generator) -> pl.DataFrame:
    """Who each child is, and the kind and day of their first operation."""
    shares, typical_days = np.array([(case.share, case.typical_days) for case in _CASES]).T
    case = random.choice(len(_CASES), count, p=shares / shares.sum())
    day = np.sort(random.integers(_days(FIRST_DAY), _days(LAST_DAY) + 1, count))
    age = np.minimum(np.rint(typical_days[case] * random.lognormal(0, 0.55, count)), 6400).astype(np.intp)
    return pl.select(
        patient_id=pl.format("C{}", pl.int_range(1, count + 1).cast(pl.String).str.zfill(7)),
        centre=pl.Series(CENTRES).gather(random.choice(len(CENTRES), count, p=(0.32, 0.26, 0.2, 0.22))),
        _born=day - age,
        _day=day,
        _case=case,
    )


def _operations(booked: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """The record of each booked operation, and how it turned out."""
    kinds = pl.DataFrame(_CASES, schema_overrides={"share": pl.Float64})
    children, day = len(booked), booked["_day"].to_numpy()
    # One operation serves several diagnoses, which is why the model needs both.
    heart = np.where(
        random.random(children) < 0.12, random.integers(len(kinds), size=children), booked["_case"]
    )
    cases = kinds[booked["_case"]].with_columns(kinds[heart]["diagnosis", "rank", "diagnosis_group"])
    age = day - booked["_born"].to_numpy()
    flags = {flag: random.random(children) < share for flag, share in _FLAG_SHARES.items()}
    smallness = np.where(flags["premature"] & (age < 180), 0.7, 1) * random.lognormal(0, 0.13, children)
    weight = np.round(np.interp(age / DAYS_IN_YEAR, *_GROWTH.T) * smallness, 2)
    inputs = cases.select(
        "diagnosis_group",
        "procedure_group",
        "bypass",
        univentricular=pl.col("rank").is_in(_SINGLE_VENTRICLE_RANKS),
        age=age / DAYS_IN_YEAR,
        weight=weight,
        **flags,
    )
    trouble = (booked["centre"] == CENTRES[-1]).to_numpy() & (day >= _days(TROUBLE_FROM))
    risk = expit(logit(score(inputs, "prais4")["prais4_risk"].to_numpy()) + np.log(3) * trouble)
    discharge, death = _stays(day, risk, random)
    listed = [pl.when(pl.Series(flags[flag])).then(pl.lit(code)) for flag, code in _FLAG_CODES.items()]
    return cases.select(
        *booked.drop("_case"),
        _step="step",
        _discharge=discharge,
        _death=pl.Series(death, nan_to_null=True).cast(pl.Int64),
        _weight=weight,
        _diagnoses=pl.format("9000{}. {}", pl.col("rank").cast(pl.String).str.zfill(2), "diagnosis"),
        _comorbidities=pl.concat_str(listed, separator=";", ignore_nulls=True),
        _type=_TYPES.gather(cases["bypass"].cast(pl.Int8)),
        _procedures="procedures",
        true_risk=risk,
    )


def _stays(day: IntArray, risk: FloatArray, random: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """The day of discharge, and that of death or NaN. A few children die after day 30."""
    draw, size = random.random(len(day)), len(day)
    days_to_death = np.select(
        [draw < risk, draw < 1.4 * risk],
        [random.integers(0, 31, size), random.integers(31, 200, size)],
        np.nan,
    )
    stay = np.ceil(random.lognormal(2, 0.6, size) * (1 + 8 * risk))
    return day + np.fmin(stay, days_to_death).astype(np.intp), day + days_to_death


def _further(
    first: pl.DataFrame, random: np.random.Generator, latest: IntArray, share: float, kind: str, code: str
) -> pl.DataFrame:
    """Another procedure within 30 days, for a ``share`` of the children and more of the riskier ones."""
    risk = first["true_risk"].to_numpy()
    chosen: BoolArray = (random.random(len(first)) < share * (0.7 + 0.3 * risk / risk.mean())) & (latest > 0)
    day = first["_day"] + np.ceil(random.random(len(first)) * latest).astype(np.intp)
    return first.with_columns(
        _day=day,
        _discharge=pl.max_horizontal("_discharge", day),
        _type=pl.lit(kind),
        _procedures=pl.lit(code),
        true_risk=pl.lit(None, pl.Float64),
    ).filter(chosen)


def _with_faults(first: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    fault = pl.lit(pl.Series(random.random(len(first))))
    weight, diagnoses = pl.col("_weight"), pl.col("_diagnoses")
    slipped = (fault < 0.001) & (weight < 20)
    return first.with_columns(
        pl.when(slipped).then((weight * 10).round(1)).when(fault > 0.003).then(weight).alias("_weight"),
        pl.when(fault > 0.997).then(diagnoses + f";{_UNKNOWN_CODE}").when(fault < 0.993).then(diagnoses),
    )


def _diagnosis_code(rank: int) -> str:
    return f"9000{rank:02}"


def _days(day: date) -> int:
    return (day - date(1970, 1, 1)).days
