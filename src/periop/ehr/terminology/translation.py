"""From a record's codings, as its source wrote them, to the terms of our lists.

A record is understood if one of its codings is in a system that the lists cover, whether or not its code is listed,
or if the hospital has said what it means. Anything else is unread, and never taken for "no".
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from periop.ehr.terminology import names
from periop.ehr.terminology.athena import Athena
from periop.ehr.terminology.code_lists import CodeList, words_of
from periop.ehr.terminology.code_shapes import codes_in
from periop.ehr.terminology.codings import IRRELEVANT, UNREAD, Coding, Irrelevant, Translation
from periop.ehr.terminology.lab_tests import NO_UNIT, Assay, Conversion, LabTests
from periop.ehr.terminology.list_files import OMOP, Values
from periop.ehr.terminology.local_codes import AN_OPERATION, LocalCodes
from periop.ehr.terminology.snomed_maps import SnomedMaps
from periop.vocabulary.spelling import level_key

SNOMED, LOCAL = "snomed", "local"
DEATHS = ("death", "death certificate")
SIGNS_OF_DEATH = (*DEATHS, "sign of death")
_CARE = ("icu", "ventilation")
_TEST_SYSTEMS = frozenset({"loinc", SNOMED, OMOP, "mimic"})
_FIRST_LOCAL_CONCEPT = 2_000_000_000  # OMOP leaves the numbers from here to each site
_NEVER_BLOOD_TESTS = frozenset(
    Coding("observation_category", code)
    for code in ("vital-signs", "social-history", "imaging", "survey", "exam", "therapy", "activity")
)
_FLUID = re.compile(r"(?i)(?:D\d+ ?)?(?:W|SW|LR|(?:1/[24] ?)?NS)$")  # dextrose, water, Ringer's and saline


@dataclass(frozen=True, eq=False)
class Translator:
    """Give each method every coding of a record, and call it once for each distinct record."""

    values: Values
    laboratory: LabTests
    operations: CodeList
    drugs: CodeList
    local: LocalCodes
    maps: SnomedMaps | None
    vocabulary: Athena | None

    def diagnosis(self, codings: Sequence[Coding], category: Sequence[Coding] = ()) -> Translation:
        if given := self.local.of("diagnosis", codings):
            return Translation(_coded(given))
        direct = self._in("diagnosis_system", codings)
        if len(codings) > len(direct) and self._hides_diagnosis(direct, codings):
            direct = []
        if not direct and self.meaning("record", codings) == "no diagnosis":
            return Translation()
        concepts = [each for each in map(self._standard, codings) if each.system in (SNOMED, OMOP)]
        snomed = [each for each in concepts if each.system == SNOMED]
        found = [self.maps.diagnosis(each) for each in snomed] if self.maps else []
        if self.vocabulary and not direct and not any(each.understood for each in found):
            found = [self.vocabulary.diagnosis(each) for each in concepts]
        if certain := _distinct([*direct, *(coding for each in found for coding in each.codings)]):
            # A coder's own ICD code has settled what the map leaves open.
            return Translation(
                certain, () if direct else _distinct(c for each in found for c in each.possible)
            )
        return self._unless_irrelevant("diagnosis", codings, category)

    def _hides_diagnosis(self, direct: Sequence[Coding], codings: Sequence[Coding]) -> bool:
        """A term that has no ICD code is often given that of "illness, unspecified"."""
        return {self.kind_of(*each[:2]) for each in direct} == {"any illness"} and any(
            self._standard(each).system == SNOMED or names.may_be_disease(each.display) for each in codings
        )

    def kind_of(self, system: str, code: str) -> str | None:
        """What a code in one of our own systems says of its record."""
        return self.values.meaning("record", f"{system}:{code}")

    def operation(self, codings: Sequence[Coding], category: Sequence[Coding] = ()) -> Translation:
        """The best coding comes first: that of the first system in values.csv, and an operation before the rest."""
        display = next(filter(None, (each.display for each in codings)), "")
        if given := self.local.of("operation", codings):
            if AN_OPERATION in given:
                own = next(each for each in codings if AN_OPERATION in self.local.of("operation", [each]))
                return Translation((Coding(LOCAL, own.code or own.display, display),))
            return Translation(_coded((each for each in given if each not in _CARE), display))
        coded = [each._replace(system=each.system or LOCAL) for each in codings]
        found = [
            each._replace(display=each.display or display) for each in self._in("procedure_system", coded)
        ]
        if self.maps:
            found += [c for each in found if each.system == SNOMED for c in self.maps.operation(each).codings]
        # Without a map, SNOMED CT is read by its words.
        found = [
            each for each in found if each.system != SNOMED or each.display or self.operations.matching(*each)
        ]
        # MIMIC's items are what is done at the bedside in intensive care.
        is_marked = self.local.covers("operation", codings, category) or any(
            self._standard(each).system == "mimic" or _is_supply_or_service(each) for each in codings
        )
        if not found or (is_marked and all(each.system == LOCAL for each in found)):
            return Translation() if is_marked else UNREAD
        order = self.values.allowed("procedure_system")
        found.sort(key=lambda each: (order.index(each.system), not self.operations.matching(*each)))
        return Translation(_distinct(found))

    def drug(self, codings: Sequence[Coding], category: Sequence[Coding] = ()) -> Translation:
        """Each coding's display is all the drug's names together, since an exception may be in any of them.

        A name is trusted, unless it is in another script or comes only with a local code: then we must know it.
        """
        if given := self.local.of("drug", codings):
            return Translation(_coded(given))
        name = " ".join(dict.fromkeys(filter(None, (each.display for each in codings))))
        standard = self._in("drug_system", codings)
        # Some systems use the name as the code.
        name = name or " ".join(each.code for each in standard if not re.search(r"\d", each.code))
        if classed := [each._replace(display=name) for each in standard if each.system in self.drugs.systems]:
            return Translation(_distinct(classed))
        is_local = not standard and any(
            each.system and each.code and not self._standard(each).system for each in codings
        )
        is_other = names.is_other_drug(name) or _FLUID.match(name)
        is_name = not is_local and re.search("[a-z]{3}", words_of(name)) and not names.hides_drug(name)
        if self.drugs.matching("", "", name) or ((is_other or is_name) and not self._near_drugs.are_in(name)):
            return Translation((Coding("", "", name),))
        return self._unless_irrelevant("drug", codings, category)

    @cached_property
    def _near_drugs(self) -> names.NearNames:
        return names.NearNames(word for rule in self.drugs.rules for word in rule.words)

    def test(self, codings: Sequence[Coding], category: Sequence[Coding] = ()) -> Assay | Irrelevant | None:
        """None for a result that may be one of our tests, but cannot be told."""
        assays = self.laboratory.assays
        if given := self.local.of("test", codings):
            return next(filter(None, map(assays.get, given)), IRRELEVANT)
        standard = [each for each in map(self._standard, codings) if each.system in _TEST_SYSTEMS]
        keys = [f"{each.system}:{each.code}" for each in standard]
        is_other = any(names.is_other_specimen(each.display) for each in codings)
        # Beside a standard code, or a word such as urine, a bare name counts for nothing.
        keys += [each.code for each in codings if not (standard or is_other) or re.search(r"\d", each.code)]
        if assay := next(filter(None, (assays.get(level_key(key)) for key in keys)), None):
            return assay
        if self.local.covers("test", codings, category):
            return IRRELEVANT
        if standard:
            return None if not is_other and any(map(self._may_be_ours, standard)) else IRRELEVANT
        if any(
            self._standard(each) in _NEVER_BLOOD_TESTS for each in (c._replace(display="") for c in category)
        ):
            return IRRELEVANT
        named = [each.code or each.display for each in codings if not each.system]
        return IRRELEVANT if any(map(names.is_other_test, named)) else None

    def _may_be_ours(self, coding: Coding) -> bool:
        """A standard code that we do not list, whose name is that of a test that we do."""
        is_blood = coding.system == SNOMED or (coding.system == "loinc" and names.is_of_blood(coding.display))
        return is_blood and level_key(names.blood_test_named(coding.display) or "") in self.laboratory.assays

    def is_unexplained(self, codings: Sequence[Coding]) -> bool:
        """Whether a result has LOINC codes, and nothing to say what they are."""
        standard = [each for each in map(self._standard, codings) if each.system in _TEST_SYSTEMS]
        return bool(standard) and all(
            each.system == "loinc" and not (each.display or self.kind_of(*each[:2])) for each in standard
        )

    def is_known_only_by_name(self, codings: Sequence[Coding]) -> bool:
        """Whether a result is one of our tests by a name, which does not say that it is of blood."""
        numbered = [each for each in codings if re.search(r"\d", each.code)]
        return (
            isinstance(self.test(codings), Assay)
            and not (self.test(numbered) or self.local.of("test", codings))
            and not any(names.is_of_blood(each.display) for each in codings)
        )

    def conversion(self, assay: Assay, *units: str) -> Conversion | None:
        """By the first of a result's spellings of its unit that is known."""
        for unit in list(filter(None, units)) or [NO_UNIT]:
            given = self.local.of("unit", [Coding(assay.test.name, unit)])
            # As it is written comes first: without its punctuation, /uL would pass for U/L.
            spellings = given[:1] or [unit, self.values.meaning("unit", unit) or unit]
            if found := next(filter(None, map(assay.conversion, spellings)), None):
                return found
        return None

    def meaning(self, field: str, codings: Sequence[Coding], category: Sequence[Coding] = ()) -> str | None:
        """What a record's codings mean in a field of values.csv, or ``IRRELEVANT``, or None if that is not known."""
        given = self.local.of(field, codings)
        if field == "care":
            others = (*self.local.of("operation", codings), *self.local.of("encounter_class", codings))
            given += [each if each in _CARE else IRRELEVANT for each in others]
        if field == "encounter_class":
            given = [
                "inpatient" if each == "icu" else "other" if each == IRRELEVANT else each for each in given
            ]
        if meant := [each for each in given if each != IRRELEVANT]:
            return meant[0]
        standard = [each for each in map(self._standard, codings) if each.system]
        written = [f"{each.system}:{each.code}" for each in standard]
        written += [_spelling(each) for each in codings]
        if not given and (meaning := self.values.meaning(field, *written)):
            return meaning
        if field == "discharge" and not given and any(names.says_dead(c.display or c.code) for c in codings):
            return "dead"
        if given or self.local.covers(field, codings, category):
            return "other" if field == "encounter_class" else IRRELEVANT
        if field != "care" or any(names.may_be_intensive_care(each.display or each.code) for each in codings):
            return None
        return IRRELEVANT if standard else None

    def _in(self, field: str, codings: Iterable[Coding]) -> list[Coding]:
        """The codings that are in one of a field's systems, under our name for it."""
        found = (each._replace(system=self.values.meaning(field, each.system) or "") for each in codings)
        return [
            each._replace(code=code)
            for each in found
            if each.system and each.code
            for code in codes_in(each.code, each.system)
        ]

    def _standard(self, coding: Coding) -> Coding:
        """Under our name for its system, or with none if that is local. A table's cell may say it: ``omop:8840``."""
        system, code = coding.system, coding.code.strip()
        if not system:
            prefix, _, rest = code.partition(":")
            system, code = (prefix, rest) if rest else ("loinc" if _is_loinc(code) else "", code)
        system = self.values.meaning("code_system", system) or ""
        if not code or not _IS_CODE.get(system, bool)(code):
            system = ""
        return Coding(system, code, coding.display)

    def _unless_irrelevant(
        self, kind: str, codings: Sequence[Coding], category: Sequence[Coding]
    ) -> Translation:
        return Translation() if self.local.covers(kind, codings, category) else UNREAD


def _spelling(coding: Coding) -> str:
    """A hospital's own initial may stand for any word: R for "Resuscitation", and not for "routine"."""
    is_own_initial = len(coding.code) == 1 and coding.code.isalpha() and "hl7.org" not in coding.system
    return (is_own_initial and coding.display) or coding.code or coding.display


def _is_supply_or_service(coding: Coding) -> bool:
    """A code of HCPCS Level II, outside the ranges that hold some operations."""
    return bool(
        re.search(r"(?i)hcpcs|2\.16\.840\.1\.113883\.6\.(?:285|14)$", coding.system)
        and re.fullmatch(r"(?!S2|G0276|G034[1-3]|G041[2-5]|G0448)[ABE-V]\d{4}", coding.code)
    )


def _is_loinc(code: str) -> bool:
    """By its shape and its check digit, which is Luhn's."""
    if not re.fullmatch(r"[0-9]{1,7}-[0-9]", code):
        return False
    digits = map(int, reversed(code.replace("-", "")))
    return sum(sum(divmod(digit * (1 + at % 2), 10)) for at, digit in enumerate(digits)) % 10 == 0


_IS_CODE: dict[str, Callable[[str], object]] = {
    "loinc": _is_loinc,
    SNOMED: str.isdecimal,
    OMOP: lambda code: code.isdecimal() and 0 < int(code) < _FIRST_LOCAL_CONCEPT,
}
"""Anything else under these systems is a hospital's own code, and must not pass for one that we do not list."""


def _coded(meanings: Iterable[str], display: str = "") -> tuple[Coding, ...]:
    parts = (part for meaning in meanings if meaning != IRRELEVANT for part in meaning.split(";"))
    return _distinct(Coding(*(*part.split("|"), display)[:3]) for part in parts if "|" in part)


def _distinct(codings: Iterable[Coding]) -> tuple[Coding, ...]:
    return tuple(dict.fromkeys(codings))
