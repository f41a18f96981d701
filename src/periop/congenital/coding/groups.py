"""What a record's codes say: its procedure, its primary diagnosis and its flags."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.congenital.coding.allocation import NO_SPECIFIC_PROCEDURE, Allocations, allocate
from periop.congenital.coding.code_tables import (
    LAST_DIAGNOSIS_RANK,
    QUALIFYING_RANK,
    RISK_FACTORS,
    CodeTables,
)
from periop.congenital.coding.procedure_types import ProcedureType
from periop.congenital.records.extract import Extract
from periop.errors import TableError
from periop.tables.columns.categories import Categories

NO_DIAGNOSIS = "No usable diagnosis"
_UNRANKED = 33
_GROUP_WITHOUT_DIAGNOSIS = 5
_LUNG_TRANSPLANT = 3

_HYBRID_GROUP, _HYBRID_CODES, _DUCT_STENT, _BILATERAL_BANDS = (
    1,
    ("122020", "122021", "121004"),
    "121014",
    "121419",
)
_TRACHEAL_GROUP, _TRACHEAL_CODES = 14, ("126420", "126440")

# Pagel 2013's second scheme of diagnoses. UCL's tables lack its lists of codes, so these are the nearest ranks.
_LAST_CONGENITAL_RANK, _ACQUIRED_RANK = 24, 26
_OBSTRUCTION_RANKS = (1, 5, 12, 16, 18)  # hypoplastic left heart; interrupted or narrow arch; aortic stenoses
_OBSTRUCTION_STEPS = (1, 4, 39, 40, 46, 47)
_SINGLE_VENTRICLE_STEPS = (1, 16, 17)  # Norwood, Fontan, Glenn
_ANATOMIES = (
    "1 ventricle, obstructed",
    "1 ventricle, clear arch",
    "2 ventricles, obstructed",
    "2 ventricles, clear arch",
    "Acquired disease only",
    "Not classified",
)
_COMORBIDITIES = ("premature", "congenital_comorbidity", "acquired_comorbidity", "severity_of_illness")


@dataclass(frozen=True)
class Groups:
    """An entry per record in each array."""

    allocations: Allocations
    lung_transplant: BoolArray
    qualifies: BoolArray
    """It has a procedure code that PRAiS counts."""
    procedure_group: IntArray
    diagnosis_rank: IntArray
    diagnosis_group: IntArray
    primary_diagnosis: Categories
    flags: Mapping[str, BoolArray]
    """PRAiS 4's yes-or-no inputs."""
    single_ventricle: BoolArray
    """By the codes or, as in Pagel 2013, by an operation that only such a heart has."""
    anatomy: Categories

    @property
    def comorbidity(self) -> BoolArray:
        """Any comorbidity but Down syndrome."""
        return np.asarray(np.logical_or.reduce([self.flags[name] for name in _COMORBIDITIES]))

    @property
    def specific_procedure(self) -> Categories:
        labels = [answer.label for answer in self.allocations.answers]
        distinct = tuple(sorted(dict.fromkeys(labels), key=lambda label: label == NO_SPECIFIC_PROCEDURE))
        return Categories(np.array(list(map(distinct.index, labels)))[self.allocations.codes], distinct)


def classify(extract: Extract, tables: CodeTables) -> Groups:
    """The groups and flags of every record, as UCL's published R code derives them."""
    diagnoses, comorbidities, procedures = extract.diagnoses, extract.comorbidities, extract.procedures

    def diagnosed(codes: Iterable[str]) -> BoolArray:
        return diagnoses.any_of(codes) | comorbidities.any_of(codes)

    def anywhere(codes: Iterable[str]) -> BoolArray:
        return diagnosed(codes) | procedures.any_of(codes)

    allocations = allocate(extract.types, procedures, diagnoses)
    rank = np.minimum(
        diagnoses.lowest(tables.ranks, _UNRANKED), comorbidities.lowest(tables.ranks, _UNRANKED)
    )
    others = dict.fromkeys(np.unique(rank[rank > LAST_DIAGNOSIS_RANK]).tolist(), _GROUP_WITHOUT_DIAGNOSIS)
    flags = {
        "bypass": extract.types == ProcedureType.BYPASS,
        "univentricular": anywhere(tables.univentricular),
        **{flag: anywhere(tables.setting(flag)) for flag in RISK_FACTORS},
    }
    single = flags["univentricular"] | allocations.one_of(*_SINGLE_VENTRICLE_STEPS)
    obstructed = diagnosed(tables.ranked(*_OBSTRUCTION_RANKS)) | allocations.one_of(*_OBSTRUCTION_STEPS)
    double = rank <= _LAST_CONGENITAL_RANK
    acquired = diagnosed(tables.ranked(_ACQUIRED_RANK))
    kinds = [single & obstructed, single, double & obstructed, double, acquired]
    return Groups(
        allocations=allocations,
        lung_transplant=allocations.one_of(_LUNG_TRANSPLANT),
        qualifies=procedures.any_of(tables.ranked(QUALIFYING_RANK)),
        procedure_group=_procedure_group(extract, allocations, tables),
        diagnosis_rank=rank,
        diagnosis_group=_looked_up(rank, {**tables.diagnosis_groups, **others}, "diagnosis rank"),
        primary_diagnosis=_primary_diagnosis(rank, tables),
        flags=flags,
        single_ventricle=single,
        anatomy=Categories(np.select(kinds, list(range(len(kinds))), len(kinds)), _ANATOMIES),
    )


def _procedure_group(extract: Extract, allocations: Allocations, tables: CodeTables) -> IntArray:
    has = extract.procedures.any_of
    group = _looked_up(allocations.steps, tables.procedure_groups, "specific procedure")
    hybrid = has(_HYBRID_CODES) | (has([_DUCT_STENT]) & has([_BILATERAL_BANDS]))
    group[hybrid & (extract.types == ProcedureType.HYBRID)] = _HYBRID_GROUP
    group[has(_TRACHEAL_CODES)] = _TRACHEAL_GROUP
    return group


def _primary_diagnosis(rank: IntArray, tables: CodeTables) -> Categories:
    ranks = sorted(tables.diagnosis_labels)
    return Categories(
        np.searchsorted(ranks, rank), (*map(tables.diagnosis_labels.__getitem__, ranks), NO_DIAGNOSIS)
    )


def _looked_up(keys: IntArray, groups: Mapping[int, int], kind: str) -> IntArray:
    distinct, positions = np.unique(keys, return_inverse=True)
    if absent := [key for key in distinct.tolist() if key not in groups]:
        raise TableError(
            "congenital.no_group",
            "The code tables give no group for {kind} {key}. Use them as UCL publishes them.",
            kind=kind,
            key=absent[0],
        )
    return np.array([groups[key] for key in distinct.tolist()], dtype=np.intp)[positions]
