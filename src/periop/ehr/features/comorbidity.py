"""Charlson and Elixhauser conditions from diagnosis codes.

The codes are those of Quan et al., Med Care 2005;43:1130, and the weights those of Charlson et al., J Chronic Dis
1987;40:373.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from periop.arrays import IntArray
from periop.ehr.features.findings import (
    ALL_NAMES,
    MAYBE,
    YES,
    Answers,
    ListFindings,
    among,
    by_case,
    flags_of,
)
from periop.ehr.sources.concepts import answers_for
from periop.ehr.terminology.code_lists import CodeList

CHARLSON_WEIGHTS = {
    **dict.fromkeys(("myocardial_infarction", "heart_failure", "peripheral_vascular", "cerebrovascular"), 1),
    **dict.fromkeys(
        ("dementia", "chronic_pulmonary", "rheumatic", "peptic_ulcer", "mild_liver", "diabetes"), 1
    ),
    **dict.fromkeys(("complicated_diabetes", "paraplegia", "renal", "cancer"), 2),
    **{"severe_liver": 3, "metastatic_cancer": 6, "aids": 6},
}
_SEVERER = {
    "mild_liver": "severe_liver",
    "diabetes": "complicated_diabetes",
    "cancer": "metastatic_cancer",
    "solid_tumour": "metastatic_cancer",
    "hypertension": "complicated_hypertension",
}


def conditions_in(diagnoses: pl.DataFrame, cases: int, lists: Sequence[CodeList]) -> list[ListFindings]:
    """For each ``case``, numbered from 0. A diagnosis in a system that a list lacks may be any of its conditions."""
    records, positions = answers_for(lambda *record: record, *diagnoses["system", "code"])
    case, at = diagnoses["case"].to_numpy(), positions.to_numpy()
    found = []
    for codes in lists:
        masks = np.array([codes.bits(*each) for each in records], dtype=np.uint64)
        is_covered = np.array([system in codes.systems for system, _ in records], dtype=np.bool_)
        covered, others = (
            (case, case[:0]) if is_covered.all() else (case[is_covered[at]], case[~is_covered[at]])
        )
        doubt = among(cases, others) * np.uint64(ALL_NAMES)
        found.append(ListFindings(codes, by_case(cases, case, masks[at]), doubt, among(cases, covered)))
    return found


def condition_columns(found: ListFindings, prefix: str = "") -> list[pl.Series]:
    return flags_of([prefix + name for name in found.codes.names], _severest(found))


def charlson_columns(found: ListFindings, prefix: str = "") -> list[pl.Series]:
    """The ``index``, by the original weights and with no points for age, and then its conditions."""
    answers = _severest(found)
    index = pl.Series(prefix + "index", _points(answers, found.codes), pl.Int64)
    if (is_open := (answers == MAYBE).any(axis=0)).any():
        index = index.scatter(np.flatnonzero(is_open), None)
    return [index, *flags_of([prefix + name for name in found.codes.names], answers)]


def charlson_bounds(found: ListFindings) -> list[IntArray]:
    """The index of the conditions that are known, and that with all that are in doubt."""
    none = np.zeros_like(found.doubt)
    ends = (replace(found, certain=each, doubt=none) for each in (found.certain, found.certain | found.doubt))
    return [_points(_severest(each), found.codes) for each in ends]


def _points(answers: Answers, codes: CodeList) -> IntArray:
    weights = np.array([CHARLSON_WEIGHTS[name] for name in codes.names], dtype=np.uint8)
    points: IntArray = ((answers == YES) * weights[:, None]).sum(axis=0, dtype=np.int8)
    return points


def _severest(found: ListFindings) -> Answers:
    """Of a milder and a severer form, only the severer counts."""
    answers, names = found.answers(), found.codes.names
    for milder, severer in _SEVERER.items():
        if milder in names and severer in names:
            row = answers[names.index(milder)]
            np.minimum(row, YES - answers[names.index(severer)], out=row)
    return answers
