"""A made-up surgical cohort whose case mix resembles Table 1 of Wong et al., PLoS Med 2020;17:e1003253."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from periop.arrays import FloatArray
from periop.errors import InputError
from periop.link import expit, logit
from periop.scoring.score import score
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.shared import shared_input

FIRST_DAY, DAYS = date(2022, 1, 1), 1096

# Patients per level in the paper. It pools the specialties into seven groups; how they divide is made up.
_ASA = {"I": 4462, "II": 10192, "III": 6574, "IV": 1337, "V": 66}
_URGENCY = {"elective": 12061, "expedited": 3311, "urgent": 6617, "immediate": 642}
_SEVERITY = {"minor": 1951, "intermediate": 4523, "major": 7478, "xmajor": 5281, "complex": 3398}
_SPECIALTY = {
    **{"gynaecology": 1900, "urology": 2409, "breast": 700, "ENT": 1100, "plastic": 900, "other": 1463},
    **{"orthopaedic": 6772, "spinal": 650, "neurosurgery": 558, "cardiac": 600, "thoracic": 433},
    **{"bariatric": 172, "hepatobiliary": 900, "upper GI": 1000, "colorectal": 2400, "vascular": 674},
}
_AGE_AT_CENTILE = {0: 18, 0.1: 30, 0.25: 46, 0.5: 62, 0.75: 73, 0.9: 82, 0.99: 92, 1: 101}
_JUDGEMENT_SHARES = (62, 20, 9, 5, 3.2, 0.8)
_HOSPITALS = {"Hospital A": 30, "Hospital B": 24, "Hospital C": 19, "Hospital D": 15, "Hospital E": 12}
_BLOODS = ("haemoglobin", "white_cells", "urea", "sodium", "potassium")


class _Draws:
    """Made-up answers, each leaning by some amount on how ill the patient is."""

    def __init__(self, size: int, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.illness = self.random.standard_normal(size)

    def normal(self, lean: float) -> FloatArray:
        """Standard normal values whose correlation with illness is ``lean``."""
        return np.asarray(
            lean * self.illness + np.sqrt(1 - lean**2) * self.random.standard_normal(len(self.illness))
        )

    def level(self, shares: Mapping[str, float], lean: float) -> pl.Series:
        return _levels(shares, self.normal(lean))


def _levels(shares: Mapping[str, float], normal: FloatArray) -> pl.Series:
    cumulative = np.cumsum(list(shares.values())) / sum(shares.values())
    return pl.Series(list(shares)).gather(np.searchsorted(ndtri(cumulative[:-1]), normal))


def synthetic_cohort(size: int = 22_631, seed: int = 0) -> pl.DataFrame:
    """Three years of made-up operations, with the inputs of SORT, SRS and POSSUM and about 1.4% mortality.

    ``true_risk`` is the probability from which ``died`` was drawn. It follows SORT, which overstates it as in the
    paper, and a frailty that only the team's judgement sees.
    Some fit patients have no blood results, and a few no ASA grade.
    """
    if size < 1:
        raise InputError("option.out_of_range", "A cohort needs at least one patient.", field="size")
    draws = _Draws(size, seed)
    random = draws.random
    patients = pl.DataFrame(_case_mix(draws) | _possum_findings(draws))
    sort_log_odds = logit(score(patients, "sort")["sort_risk"].to_numpy())
    frailty = draws.normal(0.3)
    log_odds = -0.85 + sort_log_odds + 0.85 * frailty
    true_risk = expit(log_odds)
    died = random.random(size) < true_risk
    bands = shared_input("judgement")
    assert isinstance(bands, CategoryInput)
    impression = (log_odds + 6.1 + random.normal(0, 1.0, size)) / 2.15
    days = np.datetime64(FIRST_DAY) + np.sort(random.integers(0, DAYS, size))
    no_bloods = pl.lit(pl.Series(draws.normal(-0.5) > 1.0))
    return pl.select(
        pl.int_range(1, size + 1).cast(pl.String).str.zfill(8).alias("patient_id"),
        pl.Series("date", days),
        *patients,
        _levels(dict(zip(bands.level_names, _JUDGEMENT_SHARES, strict=True)), impression).alias("judgement"),
        pl.Series("length_of_stay", np.ceil(np.exp(0.9 + draws.normal(0.45))).astype(np.int64)),
        pl.Series("died", died.astype(np.int64)),
        pl.Series("date_of_death", np.where(died, days + random.integers(0, 31, size), np.datetime64("NaT"))),
        pl.Series("true_risk", true_risk),
        pl.lit("yes").alias("synthetic"),
    ).with_columns(
        *(pl.when(~no_bloods).then(name) for name in _BLOODS),
        pl.when(pl.Series(random.random(size) > 0.01)).then("asa"),
    )


def _case_mix(draws: _Draws) -> dict[str, pl.Series]:
    ages = np.interp(ndtr(draws.normal(0.5)), list(_AGE_AT_CENTILE), list(_AGE_AT_CENTILE.values()))
    malignancy = draws.level({"none": 86, "primary": 8, "nodal": 2.4, "distant": 3.6}, 0.15)
    return {
        "hospital": draws.level(_HOSPITALS, 0.08),
        "sex": draws.level({"female": 11960, "male": 10671}, 0.1),
        "age": pl.Series(np.rint(ages).astype(np.int64)),
        "asa": draws.level(_ASA, 0.8),
        "urgency": draws.level(_URGENCY, 0.15),
        "severity": draws.level(_SEVERITY, 0.1),
        "specialty": draws.level(_SPECIALTY, 0.1),
        "cancer": (malignancy != "none").replace_strict({True: "yes", False: "no"}),
        "malignancy": malignancy,
    }


def _possum_findings(draws: _Draws) -> dict[str, pl.Series]:
    def measured(
        mean: float, spread: float, lean: float, decimals: int, *, skewed: bool = False
    ) -> pl.Series:
        deviation = spread * np.clip(draws.normal(lean), -4, 4)
        values = np.round(mean * np.exp(deviation) if skewed else mean + deviation, decimals)
        return pl.Series(values if decimals > 0 else values.astype(np.int64))

    return {
        "cardiac": draws.level({"none": 66, "medication": 28, "oedema": 5, "raised JVP": 1}, 0.65),
        "respiratory": draws.level({"none": 78, "exertion": 15, "limiting": 5.5, "rest": 1.5}, 0.6),
        "systolic": measured(131, 18, -0.1, 0),
        "pulse": measured(76, 0.17, 0.3, 0, skewed=True),
        "gcs": draws.level({"15": 96, "14": 2.5, "10": 0.8, "6": 0.7}, 0.6).cast(pl.Int64),
        "haemoglobin": measured(13.2, 1.7, -0.45, 1),
        "white_cells": measured(8, 0.35, 0.3, 1, skewed=True),
        "urea": measured(5.3, 0.42, 0.5, 1, skewed=True),
        "sodium": measured(139, 3, -0.3, 0),
        "potassium": measured(4.3, 0.42, 0.1, 1),
        "ecg": draws.level({"normal": 84, "AF 60-90": 6, "other": 10}, 0.55),
        "procedures": draws.level({"1": 94, "2": 4.5, "3": 1.5}, 0.25).cast(pl.Int64),
        "blood_loss": measured(80, 1.1, 0.2, -1, skewed=True),
        "soiling": draws.level({"none": 92, "serous": 4, "local pus": 2, "free": 2}, 0.3),
    }
