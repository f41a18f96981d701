"""Charlson and Elixhauser conditions from diagnosis codes.

The codes are those of Quan et al., Med Care 2005;43:1130, and the weights those of Charlson et al., J Chronic Dis
1987;40:373.
"""

from collections.abc import Mapping

import polars as pl

from periop.ehr.code_lists import CodeList
from periop.ehr.distinct import FEW_ROWS, per_value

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


def condition_masks(diagnoses: pl.DataFrame, by: str, lists: Mapping[str, CodeList]) -> pl.DataFrame:
    """For each ``by``, a mask of conditions from each list; null if no diagnosis is in one of that list's systems."""

    def masks(codes: CodeList) -> pl.Series:
        return per_value(
            lambda system, code: codes.bits(system, code) if system in codes.systems else None,
            pl.UInt64(),
            *diagnoses["system", "code"],
        )

    found = diagnoses.select(by, **{name: masks(codes) for name, codes in lists.items()})
    query = found.lazy().group_by(by).agg(pl.all().bitwise_or())
    return query.collect(engine="streaming" if found.height > FEW_ROWS else "in-memory")


def charlson(diagnoses: pl.DataFrame, codes: CodeList, by: str = "patient_id") -> pl.DataFrame:
    """The conditions and ``index`` of each ``by``, from a table of ``system`` and ``code``."""
    flags = conditions(pl.col("mask"), codes)
    found = condition_masks(diagnoses, by, {"mask": codes}).lazy().select(by, **flags)
    index = charlson_index({name: pl.col(name) for name in flags})
    return found.with_columns(index=index).collect(engine="streaming")


def conditions(mask: pl.Expr, codes: CodeList) -> dict[str, pl.Expr]:
    """Each condition as 1 or 0. Of a milder and a severer form, only the severer counts."""
    return {
        name: (codes.has(mask, name) & ~codes.has(mask, _SEVERER.get(name, ""))).cast(pl.Int8)
        for name in codes.names
    }


def charlson_index(flags: Mapping[str, pl.Expr]) -> pl.Expr:
    """The original weights, with no points for age."""
    return pl.sum_horizontal(
        (flag * CHARLSON_WEIGHTS[name] for name, flag in flags.items()), ignore_nulls=False
    )
