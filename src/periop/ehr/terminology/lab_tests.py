"""Which codes are which laboratory tests, and how their units convert."""

import re
from dataclasses import dataclass, field

from periop.vocabulary.spelling import level_key, plain

NO_UNIT = "none"
_STANDARD_CODE = re.compile(r"\d+-\d|omop:\d+")


def unit_key(unit: str) -> str:
    """A unit without its case and UCUM's brackets: "µmol/l" is "umol/L", and "x10^9/L" is "10*9/L"."""
    text = re.sub(r"[][{}\s]", "", plain(unit.replace("⁹", "*9").replace("³", "*3"))).replace("μ", "u")
    return re.sub(r"^[x×]?10(?:\^|\*\*?|e)", "10*", text) or NO_UNIT


@dataclass(frozen=True)
class LabTest:
    """``low`` and ``high`` are the plausible limits in ``unit``, the standard one."""

    name: str
    unit: str
    low: float
    high: float


@dataclass(frozen=True)
class Assay:
    """A test as some codes report it. ``factors`` take each unit to the test's standard one."""

    test: LabTest
    factors: dict[str, float] = field(default_factory=dict)

    def factor(self, unit: str) -> float | None:
        return next(
            (factor for name, factor in self.factors.items() if unit_key(name) == unit_key(unit)), None
        )

    def fault(self, value: float, unit: str) -> str:
        """Why a value is implausible, with the unit in which it would not be."""
        test = self.test
        fitting = [name for name, factor in self.factors.items() if test.low <= value * factor <= test.high]
        hint = f"; labelled {unit}, but perhaps in {fitting[0]}" if fitting else ""
        return f"{test.name} outside {test.low:g} to {test.high:g} {test.unit}{hint}"


@dataclass(frozen=True)
class LabTests:
    tests: dict[str, LabTest]
    assays: dict[str, Assay]

    def assay(self, *codes: str) -> Assay | None:
        """The assay of the first of these codes or names that has one.

        Beside a LOINC code or an OMOP concept a bare name counts for nothing: "Creatinine" may be the urine's.
        """
        if any(map(_STANDARD_CODE.fullmatch, codes)):
            codes = tuple(code for code in codes if any(map(str.isdigit, code)))
        return next(filter(None, (self.assays.get(level_key(code)) for code in codes)), None)
