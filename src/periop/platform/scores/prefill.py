"""What one patient's records say to a score's questions. What they do not settle is left unanswered."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from periop.ehr.features.selection import OLDEST_AGE
from periop.ehr.records import ANY_TIME, EVERYTHING, Records
from periop.ehr.sources.fhir.elements import Resource, codes, codings, start_of, words
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.ehr.terminology.code_lists import code_key
from periop.ehr.terminology.lab_tests import Assay, unit_key
from periop.platform.fhir.bookings import codings_of
from periop.platform.fhir.histories import History, TrackedBooking
from periop.platform.fhir.prefetch import NOT_LABORATORY
from periop.platform.scores.answers import SourcedAnswer, fitted_to, with_unit
from periop.platform.scores.sources import OF_THE_BOOKING, AnswerSource
from periop.platform.scoring.clock import latest
from periop.vocabulary.inputs import Input, NumberInput

Rows = list[dict[str, Any]]
_TABLES = ("patients", "stays", "operations", "diagnoses", "labs", "unread")
_NO_RESULT = ("entered-in-error", "cancelled", "registered")
_ACUTE, _EMERGENCY_DEPARTMENT = ("emergency", "urgent"), "emergency department"
# An admission that has no end after this long was never closed.
_LONGEST_STAY, _PLANNED_WITHIN = timedelta(days=120), timedelta(days=2)
_CLOCKS_DIFFER_BY, _MAY_MOVE_BY = timedelta(minutes=10), timedelta(days=366)
_FROM_DEPARTMENT_TO_WARD = timedelta(days=1)
_SEVERAL = re.compile(r"\band\b|[+&;]", re.IGNORECASE)
_UNREAD, _SOME_MISSING = "it could not be read", "later ones may be missing"


@dataclass(frozen=True)
class Evidence:
    """What one record says. With a ``fault`` it is not used, and nor is an older one in its place."""

    text: str
    source: str
    time: datetime | None = None
    fault: str = ""


def rows_by_patient(records: Records, among: Collection[str]) -> dict[str, dict[str, Rows]]:
    found: dict[str, dict[str, Rows]] = defaultdict(lambda: defaultdict(list))
    for name in _TABLES:
        table: pl.DataFrame = getattr(records, name)
        for row in table.filter(pl.col("patient_id").is_in(list(among))).to_dicts() if among else ():
            found[row["patient_id"]][name].append(row)
    return found


class Prefill:
    """``rows`` are the patient's own in each record table."""

    def __init__(self, history: History, plan: TrackedBooking, rows: Mapping[str, Rows]) -> None:
        self._history, self._plan, self._rows = history, plan, rows
        self._now = history.clock.local(history.now)
        self._when = max(plan.when or self._now, self._now)
        self._readers: dict[str, Callable[[str, AnswerSource], Iterator[Evidence]]] = {
            **{"age": self._age, "sex": self._sex, "observation": self._observed, "test": self._tested},
            **{"diagnosis": self._diagnosed, "no diagnosis": self._not_diagnosed, "list": self._listed},
            **{"priority": self._priority, "admission": self._admission, "operation": self._operation},
        }

    def answer(self, question: Input) -> SourcedAnswer:
        """That of the first source that settles anything."""
        found = SourcedAnswer()
        name = self._name_of(question)
        for source, evidence in self._evidence(name):
            text = evidence.text
            if source.kind == "age" and isinstance(question, NumberInput) and question.unit:
                text = with_unit(text, "years") if " " not in text else text
            fitted = fitted_to(question, text) if text else None
            fault = evidence.fault or self._doubt(source, evidence.time) or source.caveat
            if fitted and not fault:
                return SourcedAnswer(text=fitted, recorded=fitted, source=evidence.source) | _dated(evidence)
            about = ", ".join(filter(None, (evidence.source, fitted, _day(evidence.time))))
            found.setdefault("passed_over", f"{about}: {fault or _UNREAD}")
            if not fitted and source.kind not in OF_THE_BOOKING:
                found.setdefault("unread", " ".join(about.split()))
        return found

    def is_stale(self, question: Input, given: datetime) -> bool:
        """A clinician's answer lasts as long as a measurement would."""
        sources = self.sources_of(question)
        time = self._history.clock.local(given)
        return any(self._staleness(each, time) for each in sources if each.kind in ("observation", "test"))

    def sources_of(self, question: Input) -> list[AnswerSource]:
        return self._history.rules.answers.get(self._name_of(question), [])

    def _name_of(self, question: Input) -> str:
        """A local model's inputs are named after columns, in any case."""
        return question.name if question.name in self._history.rules.answers else question.name.casefold()

    def _evidence(self, name: str) -> Iterator[tuple[AnswerSource, Evidence]]:
        """In the table's order. Of measurements, there is only the latest."""
        sources = self._history.rules.answers.get(name, [])
        measured = [each for each in sources if each.kind in ("observation", "test")]
        for source in sources:
            if source not in measured:
                found = self._readers[source.kind](name, source)
                for evidence in sorted(found, key=lambda each: each.time or datetime.min, reverse=True)[:1]:
                    yield source, evidence
            elif source is measured[0]:
                yield from _latest([(s, e) for s in measured for e in self._readers[s.kind](name, s)])

    def _doubt(self, source: AnswerSource, time: datetime | None) -> str:
        if source.kind in OF_THE_BOOKING and self._plan.request_id in self._history.unverified:
            return "the booking could not be read again"
        if source.kind in ("list", "operation") and self._names_more_than_its_code:
            return "the booking names more than its code does"
        if source.kind in ("observation", "test") and time and time > self._now + _CLOCKS_DIFFER_BY:
            return "it is dated in the future"
        return self._staleness(source, time)

    @cached_property
    def _names_more_than_its_code(self) -> bool:
        concept = self._plan.booking.request.get("code") or {}
        text, displays = concept.get("text") or "", [each.get("display") or "" for each in codings(concept)]
        is_several = _SEVERAL.search(text) and not any(map(_SEVERAL.search, displays))
        return bool(is_several and not self._history.rules.operations_named(text))

    def _staleness(self, source: AnswerSource, time: datetime | None) -> str:
        days = source.lasts(is_acute=self._is_acute)
        if days is None or time is None or (self._now - latest(time)) / timedelta(days=1) <= days:
            return ""
        return f"it is over {days / 365.25:.0f} years old" if days > 700 else f"it is over {_days(days)} old"

    @cached_property
    def _stay(self) -> dict[str, Any] | None:
        """The admission, begun or planned, in which the operation is to be."""
        when = latest(self._when)

        def holds_it(stay: dict[str, Any]) -> bool:
            admitted, discharged = stay["admitted"], stay["discharged"]
            if not admitted or admitted > when or (discharged and latest(discharged) < self._when):
                return False
            return bool(when - admitted <= (_LONGEST_STAY if admitted <= self._now else _PLANNED_WITHIN))

        return max(filter(holds_it, self._rows["stays"]), key=lambda stay: stay["admitted"], default=None)

    @cached_property
    def _sign_of_emergency(self) -> str:
        """Why the admission, if there is one, cannot be taken for a planned one."""
        stay = self._stay or {}
        if stay.get("admission_urgency") in _ACUTE:
            return "the admission was an emergency"
        if stay.get("admission_urgency") is None:
            visits = (each.resource for each in self._history.of_kind("Encounter"))
            if stay.get("admission_source") == _EMERGENCY_DEPARTMENT or any(map(self._led_here, visits)):
                return "the patient came through the emergency department"
        for row in (row for row in self._rows["unread"] if row["kind"] == "stays"):
            is_this = row["stay_id"] == stay.get("stay_id") and row["about"] == "admission_urgency"
            if is_this or row["about"] == EVERYTHING or (row["about"] is None and self._may_be_now(row)):
                return "the admission could not be read"
        return ""

    def _led_here(self, visit: Resource) -> bool:
        """Whether it is a visit to the emergency department that this admission is, or that it followed."""
        written = codings_of({"coding": [visit["class"]]} if isinstance(visit.get("class"), dict) else None)
        if self._history.rules.settings.lookups.translator.meaning("encounter_class", written) != "emergency":
            return False
        period = visit["period"] if isinstance(visit.get("period"), dict) else {}
        last = self._history.time(period.get("end") or period.get("start"))
        admitted = self._stay["admitted"] if self._stay else self._when
        return last is not None and latest(last) >= admitted - _FROM_DEPARTMENT_TO_WARD

    def _may_be_now(self, unread: dict[str, Any]) -> bool:
        began, ended = (None if unread[key] == ANY_TIME else unread[key] for key in ("time", "until"))
        return bool(latest(ended) >= self._now if ended else not began or self._now - began <= _LONGEST_STAY)

    @cached_property
    def _is_acute(self) -> bool:
        return bool(self._sign_of_emergency) or self._plan.booking.request.get("priority") in (
            "urgent",
            "asap",
            "stat",
        )

    def _age(self, *_: object) -> Iterator[Evidence]:
        """A year or a month of birth gives the ages that it allows, and so does a day that is in doubt."""
        written = str((self._history.patient(self._plan.patient_id) or {}).get("birthDate", ""))[:10]
        if not any(row["born"] for row in self._rows["patients"]):
            return
        day = self._when.date()
        days = (
            (self._now.date(), day + _MAY_MOVE_BY) if self._history.may_have_moved(self._plan) else (day, day)
        )
        ends = (written + "-12-31"[len(written) - 4 :], written + "-01-01"[len(written) - 4 :])
        ages = [
            (int(f"{on:%Y%m%d}") - int(end.replace("-", ""))) // 10_000
            for on, end in zip(days, ends, strict=True)
        ]
        text = "-".join(map(str, dict.fromkeys(ages)))
        if ages[1] < 2 and len(written) == len("2024-01-31") and days[0] == days[1]:
            text = f"{(day - date.fromisoformat(written)).days} days"
        is_plausible = ages[0] >= 0 and ages[1] <= OLDEST_AGE
        yield Evidence(text, "Date of birth", fault="" if is_plausible else "it is not plausible")

    def _sex(self, *_: object) -> Iterator[Evidence]:
        yield from (Evidence(row["sex"], "Patient's record") for row in self._rows["patients"] if row["sex"])

    def _tested(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        unread = [row for row in self._rows["unread"] if row["kind"] == "labs"]
        fault = _SOME_MISSING * any(row["about"] == EVERYTHING for row in unread)
        tests = self._history.rules.settings.lookups.laboratory.tests
        for row in self._rows["labs"]:
            if row["test"] in source.codes:
                sign = self._comparators.get((row["test"], row["taken"]), "")
                text = with_unit(f"{sign}{row['value']:.12g}", source.unit or tests[row["test"]].unit)
                yield Evidence(text, "Laboratory", row["taken"], fault)
        for row in unread:
            if row["about"] in source.codes:
                yield Evidence(
                    "", "Laboratory", None if row["time"] == ANY_TIME else row["time"], row["cause"]
                )

    @cached_property
    def _comparators(self) -> dict[tuple[str, datetime | None], str]:
        """By test and time. The record tables keep only the limit of a result such as ">5.5"."""
        found, translator = {}, self._history.rules.settings.lookups.translator
        for observation, part, *_ in self._observations[0]:
            if sign := re.match("[<>]=?|[≤≥]", _value(part, ()).strip()):
                assay = translator.test(codings_of(part.get("code")))
                if isinstance(assay, Assay):
                    found[assay.test.name, self._time_of(observation)] = sign[0]
        return found

    def _time_of(self, observation: Resource) -> datetime | None:
        return self._history.time(start_of(observation, "effective") or observation.get("issued"))

    def _observed(self, name: str, source: AnswerSource) -> Iterator[Evidence]:
        sources = self._history.rules.answers[name]
        fixed = {code for each in sources if each.answer for code in each.codes}
        observations, fault = self._observations

        def is_it(part: Resource, named: set[str], valued: set[str]) -> bool:
            if source.answer:
                return not (named | valued).isdisjoint(source.codes)
            is_named = not named.isdisjoint(source.codes) or bool(source.listed.matching("", "", _name(part)))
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
            yield Evidence(text, "Observation", time, fault if time else "it has no date")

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
                    _name(part), start_of(whole, "effective")
                    found.append((whole, part, named, valued))
            except MALFORMED:
                is_whole = False
        return found, "" if is_whole else _SOME_MISSING

    def _diagnosed(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        stays = {row["stay_id"]: row["admitted"] for row in self._rows["stays"]}
        for row in self._rows["diagnoses"]:
            if source.listed.matching(row["system"], row["code"]):
                time = row["recorded"] or stays.get(row["stay_id"])
                yield Evidence(source.answer, f"Diagnosis {row['code']}", time)
        for row in (row for row in self._rows["unread"] if row["kind"] == "diagnoses" and row["display"]):
            if source.listed.matching("", "", row["display"]):
                yield Evidence("", f'Diagnosis "{row["display"][:80]}"', fault="its code is not understood")
        request, translator = self._plan.booking.request, self._history.rules.settings.lookups.translator
        try:
            reasons = [translator.diagnosis(codings_of(each)) for each in request.get("reasonCode", ())]
        except MALFORMED:
            return
        for coding in (coding for reason in reasons for coding in reason.codings):
            if source.listed.matching(coding.system, coding.code):
                time = self._history.time(self._plan.booking.authored)
                yield Evidence(source.answer, f"Reason for the booking, {coding.code}", time)

    def _not_diagnosed(self, name: str, source: AnswerSource) -> Iterator[Evidence]:
        """For a hospital that trusts its lists of diagnoses: some were read, all were, and none is of this."""
        listing = [each for each in self._history.rules.answers[name] if each.kind == "diagnosis"]
        covered = {system for each in listing for system in each.listed.systems}
        read = self._rows["diagnoses"]
        if (
            read
            and all(row["system"] in covered for row in read)
            and not any(row["kind"] == "diagnoses" for row in self._rows["unread"])
            and not any(True for each in listing for _ in self._diagnosed(name, each))
        ):
            time = max(filter(None, (row["recorded"] for row in read)), default=None)
            yield Evidence(source.answer, "Not among the diagnoses", time)

    def _priority(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        booking = self._plan.booking
        if (priority := booking.request.get("priority")) in source.codes:
            # Many systems write "routine" unless they are told otherwise.
            fault = self._sign_of_emergency * (priority == "routine")
            time = self._history.time(booking.authored)
            yield Evidence(source.answer, f"Booked as {priority}", time, fault)

    def _admission(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        """It says nothing of a return to theatre."""
        if (stay := self._stay) is None or (urgency := stay["admission_urgency"]) not in source.codes:
            return
        began = (row["started"] for row in self._rows["operations"] if row["started"])
        if not any(latest(time) >= stay["admitted"] for time in began):
            fault = self._sign_of_emergency * (urgency not in _ACUTE)
            yield Evidence(source.answer, f"{urgency.capitalize()} admission", stay["admitted"], fault)

    def _operation(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        booking = self._plan.booking
        system, code = booking.procedure[:2] if booking.procedure else ("", "")
        own = () if source.listed.systems else codes(booking.request.get("code"))
        if source.listed.matching(system, code, booking.description) or not {*map(code_key, own)}.isdisjoint(
            map(code_key, source.codes)
        ):
            yield Evidence(source.answer, "The booked operation", self._history.time(booking.authored))

    def _listed(self, name: str, _: AnswerSource) -> Iterator[Evidence]:
        booking, procedures = self._plan.booking, self._history.rules.procedures
        concept = booking.request.get("code") or {}
        names = [concept.get("text", ""), *(each.get("display", "") for each in codings(concept))]
        keys = [*codes(concept), *(booking.procedure[1:] if booking.procedure else ())]
        entries = next(filter(None, map(procedures.exactly, filter(None, keys))), None)
        entries = entries or [
            each for text in names if text for each in self._history.rules.operations_named(text)
        ]
        levels = [getattr(each, name, ()) for each in entries]
        if levels and all(levels):
            text = "/".join(dict.fromkeys(level for some in levels for level in some))
            called = "; ".join(list(dict.fromkeys(each.name for each in entries))[:3])
            yield Evidence(text, f"List of operations ({called})", self._history.time(booking.authored))


def _latest(found: Sequence[tuple[AnswerSource, Evidence]]) -> Iterator[tuple[AnswerSource, Evidence]]:
    """One that has no time may be the latest. Of several that may be, and disagree, none is used."""
    if not found:
        return
    newest = max(each.time or datetime.min for _, each in found)
    last = [pair for pair in found if pair[1].time is None or latest(pair[1].time) >= newest]
    source, evidence = max(last, key=lambda pair: bool(pair[1].fault))
    if not evidence.fault and len({each.text for _, each in last}) > 1:
        evidence = Evidence("", evidence.source, evidence.time, "two of the same time differ")
    yield source, evidence


def _name(part: Resource) -> str:
    return str(words(part.get("code")) or "")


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


def _dated(evidence: Evidence) -> SourcedAnswer:
    return (
        SourcedAnswer(date=evidence.time.isoformat(timespec="minutes")) if evidence.time else SourcedAnswer()
    )


def _day(time: datetime | None) -> str:
    return f"{time.day} {time:%b %Y}" if time else ""


def _days(days: float) -> str:
    return f"{days:g} day{'s' * (days != 1)}"
