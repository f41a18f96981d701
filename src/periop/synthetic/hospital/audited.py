"""Raw records for patients who are already in a made-up audit table, so that the two tell one story."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy.special import ndtri

from periop.arrays import FloatArray
from periop.ehr.columns import COMPLICATIONS, MORTALITY
from periop.synthetic.hospital.case_mix import PROCEDURES, CaseMix, SettledTraits, draw_case_mix
from periop.synthetic.hospital.hospital import Hospital, hospital_of
from periop.synthetic.hospital.paper import SURGERIES
from periop.synthetic.hospital.paperwork import Paperwork, Register
from periop.synthetic.hospital.risks import true_risks

_SURGERY_OF = {
    **dict.fromkeys(("cardiac", "thoracic"), "cardiothoracic"),
    **dict.fromkeys(("colorectal", "upper GI", "hepatobiliary", "bariatric"), "general"),
    **dict.fromkeys(("neurosurgery", "spinal"), "neurological"),
    **{"vascular": "vascular", "urology": "urological", "orthopaedic": "orthopaedic"},
    **{"gynaecology": "gynaecological and obstetric", "ENT": "ear nose and throat"},
}
# Where a type of surgery holds several specialties, each keeps to its own operations.
_CODES_OF = {
    "colorectal": ("45.73", "45.76", "48.63"),
    "upper GI": ("43.7", "42.41"),
    "hepatobiliary": ("52.7", "50.22"),
    "bariatric": ("44.39",),
    "cardiac": ("36.12", "36.13", "35.22"),
    "thoracic": ("32.49", "32.29"),
    "neurosurgery": ("01.59", "01.51"),
    "spinal": ("03.09", "03.4"),
}
_URGENCY_OF = {"elective": 0, "expedited": 1, "urgent": 2, "immediate": 2}
_SHARED_TESTS = ("haemoglobin", "white_cells", "sodium", "potassium")
_COMMONNESS = 0.5  # the paper's hospital is a quaternary centre


def records_of(operations: pl.DataFrame, deaths_until: date) -> Hospital:
    """The records of these rows of a synthetic cohort, in which no death is sooner than ``SOONEST_DEATH``.

    They agree with the rows on identifier, date, age, sex, blood counts, electrolytes and death within 30 days.
    Their history, drugs, complications and later deaths are drawn to suit.
    """
    random, size = np.random.default_rng(0), operations.height
    mix = _case_mix(operations, random)
    risks, died = true_risks(mix, _COMMONNESS), operations["died"].to_numpy() == 1
    happened = {name: random.random(size) < risks[name] for name in COMPLICATIONS}
    fate, early, audited = random.random(size), risks["death_1m"], operations["true_risk"].to_numpy()
    for name in MORTALITY:
        if_survived = (risks[name] - early) / (1 - early)
        happened[name], risks[name] = died | (fate < if_survived), audited + (1 - audited) * if_survived
    days_to_death = (operations["date_of_death"] - operations["date"]).dt.total_days().cast(pl.Float64)
    register = Register(operations["patient_id"], operations["date"], days_to_death.to_numpy())
    hospital = hospital_of(mix, risks, happened, Paperwork(mix, happened, random, register))
    patients = hospital.tables["patients"].with_columns(pl.when(pl.col("died") <= deaths_until).then("died"))
    return replace(hospital, tables=hospital.tables | {"patients": patients}, deaths_until=deaths_until)


def _case_mix(operations: pl.DataFrame, random: np.random.Generator) -> CaseMix:
    urgency = operations["urgency"].replace_strict(_URGENCY_OF).to_numpy()
    surgery = operations["specialty"].replace_strict(_SURGERY_OF, default="other")
    known = SettledTraits(
        surgery=np.array([list(SURGERIES).index(name) for name in surgery]),
        frailty=_normal_scores(operations["true_risk"].to_numpy()),
        acute=_normal_scores(urgency + random.normal(0, 1, len(urgency))),
        age=operations["age"].to_numpy(),
        female=(operations["sex"] == "female").to_numpy(),
    )
    mix = draw_case_mix(operations.height, random, known)
    procedure, codes = mix.procedure.copy(), [code for _, code in PROCEDURES]
    for specialty, own in _CODES_OF.items():
        rows = (operations["specialty"] == specialty).to_numpy()
        procedure[rows] = random.choice([codes.index(code) for code in own], rows.sum())
    cancer = (operations["cancer"] == "yes").to_numpy() & mix.seen_before
    spread = cancer & (operations["malignancy"] == "distant").to_numpy()
    return replace(
        mix,
        procedure=procedure,
        urgency=urgency,
        diseases=mix.diseases | {"cancer": cancer, "metastases": spread},
        results=mix.results | {name: operations[name].cast(pl.Float64).to_numpy() for name in _SHARED_TESTS},
    )


def _normal_scores(values: FloatArray) -> FloatArray:
    return np.asarray(ndtri((values.argsort().argsort() + 0.5) / len(values)))
