"""What a hospital may write beside one of its own codes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from periop.ehr.terminology import names
from periop.ehr.terminology.code_lists import CodeList
from periop.ehr.terminology.codings import IRRELEVANT, Coding
from periop.ehr.terminology.lab_tests import LabTests, unit_key
from periop.ehr.terminology.list_files import Values
from periop.ehr.terminology.local_codes import AN_OPERATION, EVERY_CODE
from periop.errors import InputError, did_you_mean, listed
from periop.vocabulary.spelling import level_key, name_key

_SHAPES = {
    "icd9cm": r"[VE]?\d{2,5}",
    "icd10cm": r"[A-Z]\d[0-9A-Z]{1,5}",
    "icd10": r"[A-Z]\d\d[0-9A-Z]{0,3}",
    "icd9proc": r"\d{2,4}",
    "icd10pcs": r"[0-9A-Z]{7}",
    "opcs4": r"[A-Z]\d{2,3}",
    "cpt": r"\d{4}[0-9A-Z]",
    "atc": r"[A-Z]\d\d(?:[A-Z]{1,2}\d{0,2})?",
}


@dataclass(frozen=True, eq=False)
class LocalMeanings:
    values: Values
    laboratory: LabTests
    drugs: CodeList

    def checked(self, kind: str, coding: Coding, meaning: str) -> str:
        """What a hospital wrote beside one of its codes, in its standard spelling."""
        if name_key(meaning) == IRRELEVANT and kind != "unit":
            return IRRELEVANT
        if coding.code == EVERY_CODE:
            return _one_of(meaning, [IRRELEVANT])
        match kind:
            case "test":
                key = level_key(meaning)
                return key if key in self.laboratory.assays else _one_of(meaning, self.choices(kind))
            case "unit":
                units = self.laboratory.units(_one_of(coding.system, list(self.laboratory.tests)))
                known = (unit for unit in units if unit_key(unit) == unit_key(meaning))
                return next(known, None) or _refuse(meaning, units)
            case "diagnosis" | "operation" | "drug":
                return ";".join(self._code_meant(kind, part) for part in _parts(kind, meaning))
        return _one_of(self.values.meaning(kind, meaning) or meaning, self.choices(kind))

    def choices(self, kind: str) -> list[str]:
        """The words that may stand in a table's column ``meaning``."""
        words = {
            "test": [*self.laboratory.tests, *(["urea"] if "urea" in self.laboratory.assays else [])],
            "operation": [AN_OPERATION, "ventilation"],
            "drug": list(self.drugs.names),
            "encounter_class": [*self.values.allowed(kind), "icu"],
        }
        return [*words.get(kind, self.values.allowed(kind)), IRRELEVANT]

    def _code_meant(self, kind: str, meaning: str) -> str:
        """A code as ``system|code``, a drug's name as ``||name``, or one of ``choices``."""
        field = {"operation": "procedure_system"}.get(kind, f"{kind}_system")
        written, _, code = re.sub(r"\s*[:|]\s*(?=[\w.]+$)", " ", meaning).rpartition(" ")
        system = self.values.meaning(field, written)
        if system in _SHAPES and re.fullmatch(_SHAPES[system], code.upper().replace(".", "")):
            return f"{system}|{code}"
        if kind == "drug":
            if coding := self._member_of(meaning):
                return "|".join(coding)
            if self.drugs.matching("", "", meaning) or names.is_other_drug(meaning):
                return f"||{meaning.replace('|', ' ')}"
            return _one_of(meaning, self.choices(kind))
        if kind == "operation" and name_key(meaning) in self.choices(kind):
            return name_key(meaning)
        raise InputError(
            "local_codes.not_a_code",
            '"{meaning}" is not a system and one of its codes, such as {example}, nor one of {choices}.',
            meaning=meaning,
            example="opcs4 H07.1" if kind == "operation" else "icd10 I50.9",
            choices=listed(self.choices(kind)),
        )

    def _member_of(self, name: str) -> Coding | None:
        """A drug that is in the class of this name, and no other."""
        for rule in (rule for rule in self.drugs.rules if name_key(rule.name) == name_key(name)):
            members = [Coding(system, code) for system in rule.systems for code in rule.codes]
            members += [Coding("", "", word.replace("*", "")) for word in rule.words]
            for member in members:
                if {each.name for each in self.drugs.matching(*member)} == {rule.name}:
                    return member
        return None


def _parts(kind: str, meaning: str) -> Iterator[str]:
    """Each of several meanings. A bare code is in the system of the one before it. A drug's name may hold a comma."""
    system = ""
    for part in map(str.strip, re.split(";" if kind == "drug" else "[;,]", meaning.strip("; "))):
        if system and re.fullmatch(r"[\w.]*\d[\w.]*", part):
            yield f"{system} {part}"
        else:
            system = "" if kind == "drug" else re.sub(r"[\s:|]*[\w.]+$", "", part)
            yield part


def _one_of(meaning: str, choices: Sequence[str]) -> str:
    found = (choice for choice in choices if name_key(choice) == name_key(meaning))
    return next(found, None) or _refuse(meaning, choices)


def _refuse(meaning: str, choices: Sequence[str]) -> NoReturn:
    raise InputError(
        "local_codes.unknown_meaning",
        '"{meaning}" is not one of {choices}.{guess}',
        meaning=meaning,
        choices=listed(choices, 40),
        guess=did_you_mean(meaning, choices),
    )
