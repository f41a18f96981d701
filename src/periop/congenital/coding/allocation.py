"""The audit's specific procedure for each record, by the rules in ``specific_procedures.json``.

The rules are John Stickley's, for NICOR, and are under the Apache License 2.0: see NOTICE.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.congenital.coding.codes import Codes
from periop.vocabulary.schema import Schema

NO_SPECIFIC_PROCEDURE = "No specific procedure"


class AllocationRule(Schema):
    """It fits a record of one of ``types`` that has a code from every list in ``needs``."""

    step: str
    name: str
    label: str
    types: tuple[int, ...]
    needs: tuple[frozenset[str], ...]
    blocked_by: frozenset[str] = frozenset()
    stop_if_blocked: bool = False
    """A blocked record is too complex for any later rule."""
    not_with_avsd: bool = False
    only_with: frozenset[str] | None = None
    """The only other counted codes that the record may have."""


class AllocationRules(Schema):
    algorithm: str
    version: str
    credit: str
    licence: str
    types_not_covered: tuple[int, ...]
    counted: frozenset[str]
    """The procedure codes that the rules see."""
    diagnostic: frozenset[str]
    """Codes that no rule sees, but that still qualify a record."""
    discarded: frozenset[str]
    avsd_diagnoses: frozenset[str]
    rules: tuple[AllocationRule, ...]


@dataclass(frozen=True)
class Allocation:
    """One of the audit's answers. ``step`` is the rule that gave it, or that stopped the record."""

    name: str | None
    step: int
    label: str = NO_SPECIFIC_PROCEDURE

    @property
    def is_specific(self) -> bool:
        return self.label != NO_SPECIFIC_PROCEDURE


@dataclass(frozen=True)
class Allocations:
    """Each record's position in ``answers``."""

    codes: IntArray
    answers: tuple[Allocation, ...]

    @property
    def steps(self) -> IntArray:
        return np.array([answer.step for answer in self.answers])[self.codes]

    def one_of(self, *steps: int) -> BoolArray:
        """The records allocated to one of these specific procedures."""
        return np.array([each.is_specific and each.step in steps for each in self.answers])[self.codes]


@cache
def audit_rules() -> AllocationRules:
    return AllocationRules.model_validate_json(
        Path(__file__).with_name("specific_procedures.json").read_bytes()
    )


def allocate(types: IntArray, procedures: Codes, diagnoses: Codes) -> Allocations:
    """The answer of the first rule that has one. Catheter procedures are not allocated, and so have no name."""
    table = audit_rules()
    answers: list[Allocation] = []
    codes = np.zeros(len(types), dtype=np.intp)
    waiting = np.ones(len(types), dtype=bool)

    def settle(records: BoolArray, answer: Allocation) -> None:
        settled = np.flatnonzero(records & waiting)
        codes[settled], waiting[settled] = len(answers), False
        answers.append(answer)

    of_types = cache(lambda kinds: np.isin(types, kinds))
    settle(of_types(table.types_not_covered), Allocation(None, 99))
    settle(~procedures.any_of(table.counted | table.diagnostic), Allocation("00:no_qualifying_codes", 0))
    has_avsd = diagnoses.any_of(table.avsd_diagnoses)
    for rule in table.rules:
        fits = np.logical_and.reduce([of_types(rule.types), *map(procedures.any_of, rule.needs)])
        blocked = procedures.any_of(rule.blocked_by)
        if rule.stop_if_blocked:
            settle(fits & blocked, Allocation(f"99:unallocated(SP{rule.step})", int(rule.step)))
        if rule.not_with_avsd:
            blocked |= has_avsd
        if rule.only_with is not None:
            blocked |= procedures.any_of(table.counted.difference(rule.only_with, *rule.needs))
        settle(fits & ~blocked, Allocation(f"{rule.step}:{rule.name}", int(rule.step), rule.label))
    settle(waiting, Allocation("99:unallocated", 99))
    return Allocations(codes, tuple(answers))
