"""Which codes are which laboratory tests, and how their units convert."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from periop.vocabulary.spelling import plain

NO_UNIT = "none"
_SUPERSCRIPTS = str.maketrans({"⁹": "*9", "³": "*3"})
_RESPELLINGS = tuple(
    (re.compile(written), ucum)
    for written, ucum in (
        (r"\bper\b(?!\s*cent)", "/"),
        (r"[][{}\s]|\.$", ""),
        (r"μ|micro|mc(?=[glm])", "u"),
        (r"milli", "m"),
        (r"deci", "d"),
        (r"lit(?:re|er)s?", "l"),
        (r"moles?|mols", "mol"),
        (r"grams?|gms?(?=/)", "g"),
        (r"(?<=/)(?:cumm|cu\.mm|cmm|mm[*^]3)$", "mm3"),
        (r"cells?(?=/)", ""),
        (r"^[x×*]?10(?:\^|\*\*?|e\+?|~|exp)?\(?([39])\)?(?=/)", r"10*\1"),
        (r"^[x×*]?10(?:\^|\*\*?|e)", "10*"),
        (r"^x?(?:thousands?|thous?|th|1,?000)(?=/)", "10*3"),
        (r"^units?(?=/)", "u"),
    )
)


@lru_cache(maxsize=4096)
def unit_key(unit: str) -> str:
    """A unit without its case and UCUM's brackets: "micromol/l" is "umol/L", and "x10^9/L" is "10*9/L"."""
    text = plain(unit.translate(_SUPERSCRIPTS))
    for written, ucum in _RESPELLINGS:
        text = written.sub(ucum, text)
    return text or NO_UNIT


class Conversion(NamedTuple):
    """To a test's standard unit. HbA1c in mmol/mol needs the offset."""

    factor: float
    offset: float = 0

    def of(self, value: float) -> float:
        return value * self.factor + self.offset


@dataclass(frozen=True)
class LabTest:
    """``low`` and ``high`` are the plausible limits in ``unit``, the standard one."""

    name: str
    unit: str
    low: float
    high: float

    def may_end_at(self, limit: float, *, above: bool) -> bool:
        """Whether an analyser's range may end here. If not, "above" or "below" it could be nearly any result."""
        span = self.high - self.low
        # Kidney injury turns on small changes, so creatinine's bounds must be extreme.
        floor, ceiling = (
            (0.5, 10) if self.name == "creatinine" else (self.low + span / 4, self.low + span / 20)
        )
        return limit >= ceiling if above else limit <= floor


@dataclass(frozen=True)
class Assay:
    """A test as some codes report it: urea and urea nitrogen are two assays of one test."""

    test: LabTest
    conversions: dict[str, Conversion] = field(default_factory=dict)

    def conversion(self, unit: str) -> Conversion | None:
        known = {unit_key(name): each for name, each in self.conversions.items()}
        # In UCUM, what is in braces is a comment: 10*3{cells}/uL.
        bare = re.sub(r"\{[^}]*\}", "", unit) or unit
        return known.get(unit_key(unit)) or known.get(unit_key(bare))

    def fault(self, value: float, unit: str) -> str:
        """Why a value is implausible, with the unit in which it would not be."""
        test = self.test
        fitting = [name for name, each in self.conversions.items() if test.low <= each.of(value) <= test.high]
        hint = f"; labelled {unit}, but perhaps in {fitting[0]}" if fitting else ""
        return f"{test.name} outside {test.low:g} to {test.high:g} {test.unit}{hint}"


@dataclass(frozen=True)
class LabTests:
    tests: dict[str, LabTest]
    assays: dict[str, Assay]

    def units(self, test: str) -> list[str]:
        assays = (each for each in self.assays.values() if each.test.name == test)
        return list(dict.fromkeys(unit for each in assays for unit in each.conversions))
