"""The made-up patients as they are before surgery."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.ehr.features.kidney import egfr
from periop.link import expit
from periop.synthetic.hospital.paper import SURGEONS, SURGERIES, WITHOUT_END_STAGE_DISEASE

ZIP_AREAS = 300
PROCEDURES = [(name, code) for name, surgery in SURGERIES.items() for code in surgery.codes.split()]
# ICD-9-CM code, log odds in an average patient, and how that leans on frailty.
DISEASES = {
    "hypertension": ("401.9", -0.2, 0.6),
    "diabetes": ("250.00", -1.5, 0.6),
    "heart_failure": ("428.0", -2.6, 1.0),
    "infarction": ("412", -2.8, 0.8),
    "lung_disease": ("496", -1.9, 0.6),
    "vascular_disease": ("443.9", -2.6, 0.8),
    "stroke": ("438.20", -2.9, 0.7),
    "dementia": ("290.0", -4.2, 1.0),
    "cirrhosis": ("571.5", -3.2, 0.4),
    "cancer": ("153.9", -1.3, 0.3),
    "metastases": ("197.7", -3.0, 0.4),
    "obesity": ("278.00", -2.0, 0.0),
    "coagulopathy": ("286.9", -3.3, 0.6),
    "depression": ("311", -2.2, 0.0),
}
# Log odds of having it on the day of admission, and how that leans on frailty and on acute illness.
DRUGS = {
    "Metoprolol": (-1.2, 0.8, 0.0),
    "Furosemide": (-2.2, 0.8, 0.4),
    "Atorvastatin": (-1.5, 0.7, 0.0),
    "Lisinopril": (-1.7, 0.5, -0.2),
    "Aspirin": (-1.6, 0.6, 0.0),
    "Vancomycin": (-2.6, 0.1, 0.9),
    "Norepinephrine": (-4.2, 0.2, 1.3),
    "Morphine": (-1.0, 0.0, 0.6),
    "Paracetamol": (-0.5, 0.0, 0.0),
}
# LOINC code, unit, median, spread of the logarithm, leaning on frailty and on acute illness, decimals, share tested.
TESTS = {
    "creatinine": ("2160-0", "mg/dL", 0.9, 0.26, 0.45, 0.15, 2, 1.0),
    "haemoglobin": ("718-7", "g/dL", 12.6, 0.14, -0.35, -0.35, 1, 1.0),
    "white_cells": ("6690-2", "10*9/L", 8.4, 0.38, 0.05, 0.55, 1, 0.97),
    "platelets": ("777-3", "10*9/L", 235, 0.33, -0.15, -0.15, 0, 0.97),
    "sodium": ("2951-2", "mmol/L", 138.5, 0.025, -0.15, -0.25, 0, 0.95),
    "potassium": ("2823-3", "mmol/L", 4.1, 0.11, 0.2, 0.0, 1, 0.95),
    "glucose": ("2345-7", "mg/dL", 118, 0.28, 0.25, 0.35, 0, 0.9),
    "albumin": ("1751-7", "g/dL", 3.6, 0.16, -0.35, -0.45, 1, 0.6),
}


@dataclass(frozen=True, eq=False)
class CaseMix:
    """``diseases`` holds only what earlier stays recorded, and ``results`` the last before surgery, or NaN."""

    surgery: IntArray
    procedure: IntArray
    surgeon: IntArray
    area: IntArray
    age: IntArray
    female: BoolArray
    urgency: IntArray
    transferred: BoolArray
    seen_before: BoolArray
    chronic_kidney: BoolArray
    end_stage: BoolArray
    diseases: dict[str, BoolArray]
    drugs: dict[str, BoolArray]
    results: dict[str, FloatArray]
    creatinine: FloatArray
    egfr: FloatArray


@dataclass(frozen=True, eq=False)
class SettledTraits:
    """What is already settled about the patients. ``frailty`` and ``acute`` are standard normal."""

    surgery: IntArray
    frailty: FloatArray
    acute: FloatArray
    age: IntArray
    female: BoolArray


def draw_case_mix(size: int, random: np.random.Generator, known: SettledTraits | None = None) -> CaseMix:
    shares = np.array([each.patients for each in SURGERIES.values()], dtype=float)
    shares /= shares.sum()
    surgery = random.permutation(np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size))
    frailty, acute = random.standard_normal((2, size))
    if known:
        surgery, frailty, acute = known.surgery, known.frailty, known.acute

    def leaning(on_frailty: float, on_acute: float) -> FloatArray:
        own = np.sqrt(1 - on_frailty**2 - on_acute**2) * random.standard_normal(size)
        return np.asarray(np.clip(on_frailty * frailty + on_acute * acute + own, -3.5, 3.5))

    def chance(log_odds: FloatArray) -> BoolArray:
        return random.random(size) < expit(log_odds)

    age = np.interp(leaning(0.6, 0), [-3.5, -2, -1, 0, 1, 2, 3.5], [18, 21, 38, 57, 72, 84, 98]).astype(
        np.intp
    )
    female = (random.random(size) < 0.47) | (surgery == list(SURGERIES).index("gynaecological and obstetric"))
    if known:
        age, female = known.age, known.female
    true_results = {
        name: np.round(median * np.exp(spread * leaning(on_frailty, on_acute)), decimals)
        for name, (_, _, median, spread, on_frailty, on_acute, decimals, _) in TESTS.items()
    }
    end_stage = random.random(size) > WITHOUT_END_STAGE_DISEASE
    creatinine = (
        true_results["creatinine"] * np.where(female, 0.85, 1.1) * np.where(chance(frailty - 3.4), 1.9, 1)
    )
    creatinine = np.where(end_stage, 4 + 2 * creatinine, creatinine).round(2)
    true_results["creatinine"] = creatinine
    people = pl.DataFrame({"age": age, "sex": np.where(female, "female", "male"), "creatinine": creatinine})
    filtration = people.select(egfr(pl.col("creatinine"))).to_series().to_numpy()
    chronic_kidney = end_stage | (filtration < 42)
    seen_before = chronic_kidney | chance(0.7 + 0.6 * frailty)
    tested = (filtration < 75) | (random.random(size) < 0.92)
    return CaseMix(
        surgery=surgery,
        procedure=_within(surgery, [len(each.codes.split()) for each in SURGERIES.values()], 1.0, random),
        surgeon=_within(
            surgery, np.diff(np.rint(np.cumsum([0, *shares]) * SURGEONS)).astype(int).tolist(), 0.9, random
        ),
        area=_within(np.zeros(size, dtype=np.intp), [ZIP_AREAS], 0.8, random),
        age=age,
        female=female,
        urgency=np.searchsorted([0.1, 0.6], leaning(0, 0.7)),
        transferred=chance(acute - 2.3),
        seen_before=seen_before,
        chronic_kidney=chronic_kidney,
        end_stage=end_stage,
        diseases={
            name: seen_before & chance(base + lean * frailty) for name, (_, base, lean) in DISEASES.items()
        },
        drugs={
            name: chance(base + slow * frailty + fast * acute) for name, (base, slow, fast) in DRUGS.items()
        },
        results={
            name: np.where(tested & (random.random(size) < TESTS[name][-1]), values, np.nan)
            for name, values in true_results.items()
        },
        creatinine=creatinine,
        egfr=np.where(tested, filtration, np.nan),
    )


def _within(group: IntArray, members: list[int], skew: float, random: np.random.Generator) -> IntArray:
    """A member of each row's group, numbered across groups. A few members are common and many are rare."""
    chosen = np.zeros(len(group), dtype=np.intp)
    for position, count in enumerate(members):
        weights = np.arange(1, count + 1) ** -skew
        rows = group == position
        chosen[rows] = sum(members[:position]) + random.choice(count, rows.sum(), p=weights / weights.sum())
    return chosen
