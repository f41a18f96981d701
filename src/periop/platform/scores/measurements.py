"""A patient's test results and observations, as evidence for a score's questions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from periop.ehr.records import ANY_TIME, EVERYTHING
from periop.ehr.sources.fhir.context import id_in
from periop.ehr.sources.fhir.elements import Resource, codes, start_of, words
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.ehr.terminology.lab_tests import Assay, unit_key
from periop.platform.fhir.bookings import codings_of
from periop.platform.fhir.histories import History
from periop.platform.fhir.prefetch import NOT_LABORATORY
from periop.platform.scores.answers import with_unit
from periop.platform.scores.evidence import Evidence, Rows, modified
from periop.platform.scores.sources import AnswerSource
from periop.platform.scoring.clock import latest

_NO_RESULT = ("entered-in-error", "cancelled", "registered")
_PERSON = re.compile(r"\b(?:Patient|RelatedPerson)\b")
_SOME_MISSING = "later ones may be missing"


class Measurements:
    def __init__(self, history: History, rows: Mapping[str, Rows]) -> None:
        self._history, self._rows = history, rows

    def tested(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        unread = [row for row in self._rows["unread"] if row["kind"] == "labs"]
        fault = _SOME_MISSING * any(row["about"] == EVERYTHING for row in unread)
        tests = self._history.rules.settings.lookups.laboratory.tests
        for row in self._rows["labs"]:
            if row["test"] in source.codes:
                sign, own_fault = self._qualifiers.get((row["test"], row["taken"]), ("", ""))
                text = with_unit(f"{sign}{row['value']:.12g}", source.unit or tests[row["test"]].unit)
                yield Evidence(text, "Laboratory", row["taken"], fault or own_fault)
        for row in unread:
            if row["about"] in source.codes:
                yield Evidence(
                    "", "Laboratory", None if row["time"] == ANY_TIME else row["time"], row["cause"]
                )

    @cached_property
    def _qualifiers(self) -> dict[tuple[str, datetime | None], tuple[str, str]]:
        """By test and time, what the record tables do not keep: the sign of a result such as ">5.5", and a fault."""
        found, translator = {}, self._history.rules.settings.lookups.translator
        for observation, part, *_ in self._observations[0]:
            sign, fault = re.match("[<>]=?|[≤≥]", _value(part, ()).strip()), modified(observation, part)
            if sign or fault:
                assay = translator.test(codings_of(part.get("code")))
                if isinstance(assay, Assay):
                    found[assay.test.name, self._time_of(observation)] = (sign[0] if sign else "", fault)
        return found

    def _time_of(self, observation: Resource) -> datetime | None:
        return self._history.time(start_of(observation, "effective") or observation.get("issued"))

    def observed(self, name: str, source: AnswerSource) -> Iterator[Evidence]:
        sources = self._history.rules.answers[name]
        fixed = {code for each in sources if each.answer for code in each.codes}
        listed = {code for each in sources for code in each.codes}
        observations, fault = self._observations

        def is_it(part: Resource, named: set[str], valued: set[str]) -> bool:
            if source.answer:
                return not (named | valued).isdisjoint(source.codes)
            is_named = not named.isdisjoint(source.codes) or (
                named.isdisjoint(listed) and _is_called(part, source)
            )
            return is_named and fixed.isdisjoint(named | valued)

        found = [(whole, part) for whole, part, *coded in observations if is_it(part, *coded)]
        # A blood pressure answers by its systolic component. With none, it is a later record that cannot be read.
        by_component = {id(whole) for whole, part in found if part is not whole}
        for observation, part in found:
            if (
                part is observation
                and id(observation) in by_component
                and not any(key.startswith("value") for key in part)
            ):
                continue
            time = self._time_of(observation)
            text = source.answer or _value(part, source.unit.split())
            doubt = fault or modified(observation, part) or self._about_another(observation)
            doubt = doubt if time else "it has no date"
            yield Evidence(text, "Observation", time, doubt, tuple(_names(part, "valueCodeableConcept")))

    def _about_another(self, observation: Resource) -> str:
        """A donor's or a baby's is filed under the patient, and only its ``focus`` tells."""
        with suppress(*MALFORMED):
            if all(
                id_in(each) in self._history.ids
                for each in observation.get("focus") or ()
                if _PERSON.search(f"{each.get('type')} {each.get('reference')}")
            ):
                return ""
        return "it may be about somebody else"

    def listed_since(self, sources: Sequence[AnswerSource], since: datetime | None) -> list[str]:
        """The answers that have been put on the problem list, as a finding such as an ASA grade may be."""
        found = []
        for entry in (each for each in self._history.of_kind("Condition") if not each.is_withdrawn):
            with suppress(*MALFORMED):
                condition = entry.resource
                named = set(codes(condition.get("code")))
                if answers := [each.answer for each in sources if each.answer and named & {*each.codes}]:
                    time = self._history.time(start_of(condition, "onset") or condition.get("recordedDate"))
                    if not (time and since and latest(time) < since):
                        found += answers
        return found

    @cached_property
    def _observations(self) -> tuple[list[tuple[Resource, Resource, set[str], set[str]]], str]:
        """Each observation and each of its components, with the codes of its name and of its value; and why any
        of them may not be the latest."""
        found, is_whole = [], self._history.incomplete.keys().isdisjoint(("Observation", NOT_LABORATORY))
        for entry in self._history.of_kind("Observation"):
            whole = entry.resource
            try:
                is_result = str(whole.get("status")).casefold() not in _NO_RESULT
                for part in (whole, *(whole.get("component") or ())) * is_result:
                    named, valued = (set(codes(part.get(key))) for key in ("code", "valueCodeableConcept"))
                    _names(part), _names(part, "valueCodeableConcept"), start_of(whole, "effective")
                    found.append((whole, part, named, valued))
            except MALFORMED:
                is_whole = False
        return found, "" if is_whole else _SOME_MISSING


def _names(part: Resource, key: str = "code") -> list[str]:
    concept = part.get(key) or {}
    return [str(each) for each in (words(concept), concept.get("text")) if each]


def _is_called(part: Resource, source: AnswerSource) -> bool:
    """With a caveat it must be a number in the row's unit too, unlike "Pulse oximetry" or "Pulse rhythm"."""
    if not any(source.listed.matching("", "", each) for each in _names(part)):
        return False
    units = source.unit.split()
    number = re.fullmatch(r"[<>=]*\d[\d./]*(.*)", _value(part, units))
    return not source.caveat or bool(number and unit_key(number[1]) in map(unit_key, ["", *units]))


def _value(part: Resource, units: Sequence[str]) -> str:
    """``units`` are the spellings of one unit, of which the first is the score's."""
    try:
        if (quantity := part.get("valueQuantity")) is None:
            concept = part.get("valueCodeableConcept")
            written = (part.get("valueInteger"), part.get("valueString"), words(concept), *codes(concept))
            return str(next((each for each in written if each is not None), ""))
        number = f"{quantity.get('comparator', '')}{float(quantity['value']):.12g}"
        given = [str(quantity[key]) for key in ("code", "unit") if quantity.get(key)]
    except MALFORMED:
        return ""
    if units and not {*map(unit_key, given or [""])}.isdisjoint(map(unit_key, units)):
        return with_unit(number, "" if units[0] == "none" else units[0])
    return with_unit(number, re.sub(r"[][]|_av", "", given[0])) if given else ""
