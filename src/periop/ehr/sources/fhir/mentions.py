"""What a resource says in passing: a death, or a diagnosis or drug that is not recorded as one."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from periop.ehr.records import ITS_CODE
from periop.ehr.sources.concepts import Concept, concept_in
from periop.ehr.sources.fhir.cells import concept_of
from periop.ehr.sources.fhir.elements import Row
from periop.ehr.sources.fhir.shapes import CodeableConcept, Concepts
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology import names
from periop.ehr.terminology.code_lists import code_key
from periop.ehr.terminology.lookups import Lookups
from periop.ehr.terminology.translation import DEATHS, SIGNS_OF_DEATH, SNOMED
from periop.vocabulary.spelling import is_missing, plain

A_REASON = "given only as the reason for a visit or procedure"
A_COMPLICATION = "given only as a procedure's complication"
VAGUE_DATE = "dated only by its year or month"
UNCONFIRMED = "not confirmed"
AN_ANSWER = "given only as an observation's value"
A_STATEMENT = "only stated to be taken, dispensed or billed"
_REMEMBERED = 2**14
_NOTHING = ("none", "nil", "no complication", "no complications")

Doubt = tuple[dict[str, str | None], Concept | None]
"""The columns of an unread row, and its concept if that was not understood."""


class MentionReader:
    """A mention is too little to say "yes", and too much to say "no", so it becomes an unread row."""

    def __init__(self, lookups: Lookups, quality: Quality) -> None:
        self._translator, self._quality = lookups.translator, quality
        self._lists = lookups.charlson, lookups.elixhauser, lookups.kidney, lookups.complications
        self._of_diagnosis = lru_cache(maxsize=_REMEMBERED)(self._diagnosis)
        self._of_drug = lru_cache(maxsize=_REMEMBERED)(self._drug)
        self.death_in = lru_cache(maxsize=_REMEMBERED)(self._death_in)

    def diagnoses(self, concepts: Concepts, cause: str, **columns: Any) -> Iterator[Row]:
        for each in (concepts,) if isinstance(concepts, CodeableConcept) else concepts or ():
            yield from self._rows("diagnoses", self._of_diagnosis(concept_of(each), cause), cause, columns)

    def ending(self, cell: str, **columns: Any) -> Iterator[Row]:
        """A discharge code that is not understood, from a part of a stay."""
        concept = concept_in(cell)
        self._quality.note("discharge", concept, 1)
        doubt = {"kind": "deaths", "about": "discharge", "cause": "the discharge is not understood"}
        yield "unread", doubt | concept.shown._asdict() | columns

    def drugs(self, cell: str, **columns: Any) -> Iterator[Row]:
        return self._rows("medications", self._of_drug(cell), A_STATEMENT, columns)

    def _rows(self, table: str, doubts: list[Doubt], cause: str, columns: dict[str, Any]) -> Iterator[Row]:
        for doubt, unread in doubts:
            self._quality.skip(table, cause)
            self._quality.unread[table] += 1
            if unread:
                self._quality.note("diagnosis" if table == "diagnoses" else "drug", unread, 1)
            yield "unread", {"kind": table, "cause": cause, **columns, **doubt}

    def _death_in(self, cell: str) -> str | None:
        kind = self._translator.meaning("record", concept_in(cell).codings)
        return kind if kind in DEATHS else None

    def _diagnosis(self, cell: str, cause: str) -> list[Doubt]:
        concept = concept_in(cell)
        found = self._translator.diagnosis(*concept)
        if found.understood:
            return [
                ({"about": ITS_CODE, "system": system, "code": code_key(code, system), "display": name}, None)
                for system, code, name in (*found.codings, *found.possible)
                if any(system not in each.systems or each.bits(system, code) for each in self._lists)
                or self._translator.kind_of(system, code) in SIGNS_OF_DEATH
            ]
        if cause == AN_ANSWER:  # most are not diagnoses at all
            return []
        said = concept.shown.display or concept.shown.code
        if cause == A_REASON:  # most are symptoms or kinds of visit, in a hospital's own words
            system = self._translator.values.meaning("code_system", concept.shown.system)
            matters = names.may_be_disease(said) or (system == SNOMED and not concept.shown.display)
        else:
            matters = not is_missing(said) and plain(said) not in _NOTHING
        return [(concept.shown._asdict(), concept)] if matters else []

    def _drug(self, cell: str) -> list[Doubt]:
        concept = concept_in(cell)
        found = self._translator.drug(*concept)
        if not found.understood:
            return [(concept.shown._asdict(), concept)]
        listed = (each for each in found.codings if self._translator.drugs.bits(*each))
        return [({"about": ITS_CODE, **each._asdict()}, None) for each in listed]
