"""An extract with all that follows from it: groups, exclusions, duplicates and a model's risks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from periop.arrays import BoolArray
from periop.cohort.load import load_cohort
from periop.cohort.predictions import Predictor
from periop.cohort.where import Condition
from periop.congenital.coding.allocation import audit_rules
from periop.congenital.coding.code_tables import CodeTables, read_code_tables
from periop.congenital.coding.codes import Codes
from periop.congenital.coding.groups import Groups, classify
from periop.congenital.coding.procedure_types import HEART_SURGERY, NO_TYPE, ProcedureType
from periop.congenital.records.duplicates import RepeatedRecords, find_duplicates, refuse_split_records
from periop.congenital.records.extract import Extract, read_extract
from periop.congenital.records.timeline import Timeline
from periop.congenital.records.weights import implausible_for_age
from periop.congenital.records.whole_columns import check_whole_columns
from periop.errors import InputError, ModelError, listed
from periop.models.catalogue import Target
from periop.models.evaluator import Risks
from periop.options import several
from periop.scoring.scorer import warn_of
from periop.tables.layout.header import ROW
from periop.tables.options import TableOptions, TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import table_name

ADULT_AGE = 18
ODD_WEIGHT = "weight implausible for age"
DUPLICATE = "an exact copy of an earlier record"


@dataclass(frozen=True)
class Audit:
    """Each array has an entry per record of the extract."""

    extract: Extract
    tables: CodeTables
    groups: Groups
    timeline: Timeline
    conditions: tuple[Condition, ...] = ()
    any_weight: bool = False
    """The user vouches for the weights that are implausible for the child's age."""

    def __len__(self) -> int:
        return len(self.extract)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that were read, which no output may replace."""
        return (*self.extract.data.table.files, *self.tables.files)

    @property
    def name(self) -> str:
        return table_name(self.extract.data)

    @cached_property
    def duplicates(self) -> RepeatedRecords:
        return find_duplicates(self.extract, self.groups, self.timeline)

    @cached_property
    def odd_weight(self) -> BoolArray:
        return implausible_for_age(self.extract.age.values, self.extract.weight.values)

    @cached_property
    def unknown_codes(self) -> dict[str, Codes]:
        """For each field, the codes that neither the tables nor the allocation rules have."""
        known = _known_codes(self.tables)
        return {name: codes.without(known) for name, codes in self.extract.code_fields.items()}

    @cached_property
    def illegible_codes(self) -> BoolArray:
        """Any of the three fields can set a flag, so an entry that is not a code leaves the risk unknown."""
        return self.any_of({name: codes.unreadable for name, codes in self.extract.code_fields.items()})

    @cached_property
    def illegible_type(self) -> BoolArray:
        types = self.extract.types
        return np.isin(types, [ProcedureType.UNREADABLE]) | self.extract.said_unknown(
            "procedure_type", np.isin(types, NO_TYPE)
        )

    @cached_property
    def may_qualify(self) -> BoolArray:
        """The records that lack nothing that an episode needs, unless it is in a cell that could not be read."""
        extract = self.extract
        return (
            (~np.isin(extract.types, NO_TYPE) | self.illegible_type)
            & (self.groups.qualifies | extract.procedures.unreadable)
            & (~np.isnan(extract.age.values) | extract.age.illegible)
        )

    def out_of_scope(self, adult_age: float) -> dict[str, BoolArray]:
        """The records that are not children's heart surgery, by reason."""
        types = self.extract.types
        return {
            f"age {adult_age:g} or over": self.extract.age.values >= adult_age,
            "the procedure type is not heart surgery": ~np.isin(types, (*HEART_SURGERY, *NO_TYPE)),
            "lung transplant": self.groups.lung_transplant,
        }

    def miscoded(self) -> dict[str, BoolArray]:
        """The records that may be heart surgery, but whose type or codes do not show it."""
        return {
            "procedure type missing or not understood": np.isin(self.extract.types, NO_TYPE),
            "no qualifying procedure code": ~self.groups.qualifies & ~self.extract.procedures.unreadable,
        }

    def unmeasured(self, *names: str) -> dict[str, BoolArray]:
        """The records without a usable age or weight."""
        measures = {"age": self.extract.age, "weight": self.extract.weight}
        return {f"{name} missing or unusable": np.isnan(measures[name].values) for name in names}

    def unweighed(self) -> dict[str, BoolArray]:
        """The records with no risk because of their weight. A slipped decimal point can change a risk thirtyfold."""
        return self.unmeasured("weight") | {ODD_WEIGHT: self.odd_weight & (not self.any_weight)}

    def any_of(self, left_out: Mapping[str, BoolArray]) -> BoolArray:
        """The records to which any of these reasons applies."""
        return np.asarray(np.logical_or.reduce([np.zeros(len(self), dtype=bool), *left_out.values()]))

    def filtered(self) -> dict[str, BoolArray]:
        """The records that the user's conditions leave out."""
        left_out = (condition.left_out(self.extract.data) for condition in self.conditions)
        return {reason: rows for each in left_out for reason, rows in each.items()}

    def inputs(self, names: Sequence[str]) -> pl.DataFrame:
        """What a model may ask of each record: PRAiS 4's inputs, and those of a model from `develop`."""
        extract, groups = self.extract, self.groups
        procedure, diagnosis = groups.specific_procedure, groups.primary_diagnosis
        columns = {
            "age": lambda: pl.Series(extract.age.values, nan_to_null=True),
            "weight": lambda: pl.Series(extract.weight.values, nan_to_null=True),
            "procedure_group": lambda: pl.Series(groups.procedure_group),
            "diagnosis_group": lambda: pl.Series(groups.diagnosis_group),
            "specific_procedure": lambda: procedure.texts(procedure.codes),
            "primary_diagnosis": lambda: diagnosis.texts(diagnosis.codes),
            "operation_year": lambda: pl.Series(self.timeline.years, nan_to_null=True),
        }
        flags = {
            **groups.flags,
            "single_ventricle": groups.single_ventricle,
            "comorbidity": groups.comorbidity,
        }
        if absent := [name for name in names if name not in columns and name not in flags]:
            raise ModelError(
                "congenital.other_model",
                "An audit extract cannot tell a model {inputs}. Use prais4, a recalibration of it, or a model "
                "developed from an audit extract.",
                inputs=listed(absent),
            )
        found = {
            name: pl.Series(flags[name]).cast(pl.Int8) if name in flags else columns[name]() for name in names
        }
        for name, unknown in self._unknown_inputs(flags).items():
            if name in found and unknown.any():
                found[name] = found[name].set(pl.Series(unknown), None)
        return pl.DataFrame({**found, ROW: extract.data.row_numbers})

    def _unknown_inputs(self, flags: Mapping[str, BoolArray]) -> dict[str, BoolArray]:
        """An unread code may set any flag, outrank the diagnosis or change the procedure. It unsets no flag."""
        diagnoses, comorbidities, procedures = (
            codes.unreadable for codes in self.extract.code_fields.values()
        )
        return {
            **{name: self.illegible_codes & ~values for name, values in flags.items() if name != "bypass"},
            **dict.fromkeys(("diagnosis_group", "primary_diagnosis"), diagnoses | comorbidities),
            **dict.fromkeys(("procedure_group", "specific_procedure"), diagnoses | procedures),
        }

    def risks(self, target: Target) -> Risks:
        """The model's formula applied to every record, whether or not it is in scope."""
        inputs = self.inputs(list(target.model.questions))
        (prediction,) = load_cohort(
            inputs, {"duplicates": "keep"}, predictors=[Predictor("model", target)]
        ).predictions
        assert prediction.risks is not None
        risks = prediction.risks
        # A fitted model fills in a blank, which an unread code is not.
        filled = self.illegible_codes & ~np.isnan(risks.risk)
        risk, low, high = (np.where(filled, np.nan, each) for each in (risks.risk, risks.low, risks.high))
        return replace(risks, risk=risk, low=low, high=high)


def open_audit(
    source: TableSource,
    tables: FilePath | None,
    options: TableOptions,
    where: str | Sequence[str] = (),
    *,
    whole: bool = False,
    as_given: bool = False,
    any_weight: bool = False,
) -> Audit:
    code_tables = read_code_tables(tables)
    conditions = tuple(map(Condition.parse, several(where)))
    known = _known_codes(code_tables)
    extract = read_extract(
        source, options, known, [condition.column for condition in conditions], whole=whole
    )
    if code_tables.synthetic and not extract.synthetic:
        raise InputError(
            "congenital.made_up_tables",
            "The code tables in {folder} are made up for the demo, and would give real patients wrong risks. Pass "
            "the folder of UCL's own, from https://github.com/UCL-CORU/CHD-research-code.",
            folder=tables,
            field="tables",
        )
    timeline = Timeline(extract)
    if not as_given:
        check_whole_columns(
            extract,
            np.isin(extract.types, HEART_SURGERY) & ~(extract.age.values >= ADULT_AGE),
            known,
            timeline,
        )
    audit = Audit(extract, code_tables, classify(extract, code_tables), timeline, conditions, any_weight)
    if not as_given:
        refuse_split_records(extract, audit.duplicates)
    warn_of(extract.complaints)
    return audit


def _known_codes(tables: CodeTables) -> frozenset[str]:
    rules = audit_rules()
    return rules.counted.union(
        rules.diagnostic, rules.discarded, rules.avsd_diagnoses, tables.ranks, tables.risk_factors
    )


def age_limit(target: Target) -> float:
    """The age from which a patient is an adult to this model."""
    return min(
        [ADULT_AGE, *(limit.below for limit in target.model.limits if limit.input == "age" and limit.below)]
    )
