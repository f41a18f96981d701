"""Where an Encounter says that the patient was, and whether that is intensive care."""

import re
from collections.abc import Iterator
from functools import lru_cache

from periop.ehr.records import UNKNOWN_WARD
from periop.ehr.sources.concepts import EITHER, PART, Concept, concept_in
from periop.ehr.sources.fhir.cells import concept_of
from periop.ehr.sources.fhir.context import Context
from periop.ehr.sources.fhir.elements import Row
from periop.ehr.sources.fhir.shapes import CodeableConcept, Encounter, Location, Reference, TimePeriod, shaped
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology import names
from periop.ehr.terminology.translation import Translator

_DEEPEST = 8
_UNTIMED = "one of several wards, with no period"
_WITHIN_A_WARD = re.compile(r"(?i)\b(?:bed|room|bay|cot)\b|^[\W\d]*$")


class WardReader:
    def __init__(self, translator: Translator, context: Context, quality: Quality) -> None:
        self._translator, self._context, self._quality = translator, context, quality
        self._judged = lru_cache(maxsize=2**14)(self._judge)

    def rows(self, encounter: Encounter, person: str | None, setting: str) -> Iterator[Row]:
        """The encounter's own period, or those of its locations. A place that we cannot read may be such a unit."""
        places = list(self._places(encounter, setting))
        for cell, needed, own in places:
            is_intensive, unread = self._judged(cell, *needed)
            period = own or encounter.period
            if is_intensive and not own and any(self._is_other_ward(*each[:2]) for each in places[1:]):
                yield "unread", self._doubt(person, period, _UNTIMED)
            elif is_intensive:
                yield "icu", {"patient_id": person, "started": period.start, "ended": period.end}
            elif unread:
                self._quality.note("care", unread, 1)
                yield "unread", self._doubt(person, period, UNKNOWN_WARD) | unread.shown._asdict()

    def _doubt(self, person: str | None, period: TimePeriod, cause: str) -> dict[str, str | None]:
        """The unread row for a period that may have been in intensive care, which is counted here."""
        self._quality.skip("icu", cause)
        self._quality.unread["icu"] += 1
        return {
            "patient_id": person,
            "kind": "icu",
            "time": period.start,
            "until": period.end,
            "cause": cause,
        }

    def _is_other_ward(self, cell: str, needed: tuple[str, str]) -> bool:
        called = [each.display or each.code for each in concept_in(cell).codings]
        is_bed = bool(called) and all(map(_WITHIN_A_WARD.search, called))
        return not (is_bed or self._judged(cell, *needed)[0])

    def _places(
        self, encounter: Encounter, setting: str
    ) -> Iterator[tuple[str, tuple[str, str], TimePeriod | None]]:
        """All that is said of each place, the field and cell that must be understood, and the period."""
        kinds = [setting, concept_of(encounter.type), concept_of(encounter.service_type)]
        kinds += [each.system for each in encounter.identifier]
        needed = "encounter_class", setting if encounter.part_of else ""
        yield EITHER.join(filter(None, kinds)), needed, encounter.period
        for past in encounter.class_history:
            yield concept_of(CodeableConcept((past.setting,))), ("care", ""), past.period
        for place in encounter.location:
            if place.status in ("planned", "reserved"):
                continue
            kinds, called, lost = self._lineage(encounter, place.location)
            if lost and place.period and not kinds:
                kinds = [f"Location{PART}{lost}{PART}"]  # a move to a ward of which nothing has come
            cell = EITHER.join([*kinds, *(PART + PART + text for text in called)])
            yield (
                cell,
                ("care", kinds[0] if kinds else ""),
                place.period if place.period and (place.period.start or place.period.end) else None,
            )

    def _lineage(self, encounter: Encounter, place: Reference) -> tuple[list[str], list[str], str | None]:
        """The types and names of a place and all that it is part of, and the id of its ward if that is missing."""
        kinds: list[str] = []
        called: list[str] = []
        for _ in range(_DEEPEST):
            key = self._context.id_of(place, "Location")
            own = (shaped(each, Location) for each in encounter.contained if f"#{each.get('id')}" == key)
            found = next(own, None) or self._context.places.get(key)
            called += filter(None, (found.name if found else "", place.display))
            if found is None:
                return kinds, called, key if all(map(_WITHIN_A_WARD.search, called)) else None
            called += filter(names.may_be_intensive_care, found.alias)
            if names.may_be_intensive_care(found.description):
                called.append(f"{found.name} ({found.description})")
            kinds += filter(None, [concept_of(found.type)])
            place = found.part_of
        return kinds, called, None

    def _judge(self, cell: str, field: str, needed: str) -> tuple[bool, Concept | None]:
        """Whether it is intensive care, and if not, what is not understood. A name is enough only to cast doubt."""
        meaning, codings = self._translator.meaning, concept_in(cell).codings
        if meaning("care", codings) == "icu":
            return True, None
        if needed and not meaning(field, concept_in(needed).codings):
            return False, concept_in(needed)
        named = tuple(each for each in codings if names.may_be_intensive_care(each.display))
        return False, Concept(named) if named and not meaning("care", named) else None
