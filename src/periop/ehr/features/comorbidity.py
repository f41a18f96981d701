"""Charlson and Elixhauser conditions from diagnosis codes.

The codes are those of Quan et al., Med Care 2005;43:1130, and the weights those of Charlson et al., J Chronic Dis
1987;40:373.
"""

import numpy as np
import polars as pl

from periop.ehr.terminology.code_lists import CodeList
from periop.tables.columns.distinct import per_value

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


def condition_masks(diagnoses: pl.DataFrame, cases: int, codes: CodeList) -> pl.Series:
    """A mask of conditions for each ``case``, numbered from 0; null if it has no diagnosis in the list's systems."""
    case = diagnoses["case"].to_numpy()
    bits = per_value(
        lambda system, code: codes.bits(system, code) if system in codes.systems else None,
        pl.UInt64(),
        *diagnoses["system", "code"],
    )
    is_coded, masks = np.zeros(cases, dtype=np.bool_), np.zeros(cases, dtype=np.uint64)
    is_coded[case[bits.is_not_null().to_numpy()] if bits.has_nulls() else case] = True
    # Most codes are in no list, which makes this much quicker than grouping every row.
    listed = (bits > 0).arg_true()
    np.bitwise_or.at(masks, case[listed.to_numpy()], bits.gather(listed).to_numpy())
    return pl.Series(masks).scatter(np.flatnonzero(~is_coded), None)


def charlson_columns(mask: pl.Expr, codes: CodeList, doubt: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """The ``index``, by the original weights and with no points for age, and then its conditions."""
    flags = conditions(mask, codes, doubt)
    points = (flag * CHARLSON_WEIGHTS[name] for name, flag in flags.items())
    return {"index": pl.sum_horizontal(points, ignore_nulls=False), **flags}


def conditions(mask: pl.Expr, codes: CodeList, doubt: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """Each condition as 1, 0 or null. Of a milder and a severer form, only the severer counts."""
    return {
        name: (answer(mask, doubt, codes, name) & ~answer(mask, doubt, codes, _SEVERER.get(name, ""))).cast(
            pl.Int8
        )
        for name in codes.names
    }


def answer(mask: pl.Expr, doubt: pl.Expr | None, codes: CodeList, name: str) -> pl.Expr:
    """Yes if a record says so, unknown if one that could not be read may, and otherwise no."""
    has = codes.has(mask, name)
    return has if doubt is None else pl.when(has | ~codes.has(doubt, name)).then(has)
