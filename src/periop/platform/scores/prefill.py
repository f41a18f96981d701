"""What one patient's records say to a score's questions. What they do not settle is left unanswered."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cached_property

import polars as pl

from periop.ehr.features.selection import OLDEST_AGE
from periop.ehr.records import Records
from periop.ehr.sources.fhir.elements import Resource, codes, codings, start_of, words
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.ehr.terminology.code_lists import code_key
from periop.platform.fhir.bookings import codings_of
from periop.platform.fhir.histories import History, TrackedBooking
from periop.platform.scores.admission import ACUTE, Admission
from periop.platform.scores.answers import SourcedAnswer, fitted_to, is_within, with_unit
from periop.platform.scores.evidence import Evidence, Rows, modified
from periop.platform.scores.measurements import Measurements
from periop.platform.scores.sources import OF_THE_BOOKING, AnswerSource
from periop.platform.scoring.clock import latest
from periop.vocabulary.inputs import Input, NumberInput

_TABLES = ("patients", "stays", "operations", "diagnoses", "labs", "unread")
_CLOCKS_DIFFER_BY, _MAY_MOVE_BY = timedelta(minutes=10), timedelta(days=366)
_WITH_E = re.compile(r"(?:\d|\b[IV]+)\W*E\b|\bemergen", re.IGNORECASE)
_SEVERAL = re.compile(r"\band\b|[+&;]", re.IGNORECASE)
_UNREAD = "it could not be read"


def rows_by_patient(
    records: Records, among: Collection[str], tables: Sequence[str] = _TABLES
) -> dict[str, dict[str, Rows]]:
    found: dict[str, dict[str, Rows]] = defaultdict(lambda: defaultdict(list))
    for name in tables:
        table: pl.DataFrame = getattr(records, name)
        for row in table.filter(pl.col("patient_id").is_in(list(among))).to_dicts() if among else ():
            found[row["patient_id"]][name].append(row)
    return found


class Prefill:
    """``rows`` are the patient's own in each record table."""

    def __init__(self, history: History, plan: TrackedBooking, rows: Mapping[str, Rows]) -> None:
        self._history, self._plan, self._rows = history, plan, rows
        self._now = history.clock.local(history.now)
        self._admitted, measured = Admission(history, plan, rows), Measurements(history, rows)
        self._measured = measured
        self._readers: dict[str, Callable[[str, AnswerSource], Iterator[Evidence]]] = {
            **{"age": self._age, "sex": self._sex, "observation": measured.observed, "test": measured.tested},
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
            if fitted and _is_contradicted(question, fitted, evidence.wordings):
                fitted, fault = None, "its code and its words differ"
            if fitted and not fault and source.kind == "observation":
                observed = [each for each in self.sources_of(question) if each.kind == source.kind]
                if _is_contradicted(question, fitted, self._measured.listed_since(observed, evidence.time)):
                    fitted, fault = None, "the problem list has since said otherwise"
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
        if source.kind in OF_THE_BOOKING and (fault := modified(self._plan.booking.request)):
            return fault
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
        rules, details = self._history.rules, self._plan.booking.request.get("orderDetail") or ()
        is_added = any(rules.operations_named(words(each) or "") for each in details)
        return is_added or bool(is_several and not rules.operations_named(text))

    def _staleness(self, source: AnswerSource, time: datetime | None) -> str:
        days = source.lasts(is_acute=self._admitted.is_acute)
        if days is None or time is None or (self._now - latest(time)) / timedelta(days=1) <= days:
            return ""
        return f"it is over {days / 365.25:.0f} years old" if days > 700 else f"it is over {_days(days)} old"

    def _age(self, *_: object) -> Iterator[Evidence]:
        """A year or a month of birth gives the ages that it allows, and so does a day that is in doubt."""
        written = str((self._history.patient(self._plan.patient_id) or {}).get("birthDate", ""))[:10]
        if not any(row["born"] for row in self._rows["patients"]):
            return
        day = self._admitted.when.date()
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

    def _diagnosed(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        stays = {row["stay_id"]: row["admitted"] for row in self._rows["stays"]}
        for row in self._rows["diagnoses"]:
            if source.listed.matching(row["system"], row["code"]):
                time = row["recorded"] or stays.get(row["stay_id"])
                own = self._conditions.get(row["code"], [])
                ends = list(map(_ended, own))
                # An old illness is often written down anew, and is no more recent for that.
                if source.days and ends and all(ends):
                    time = min(filter(None, (time, *sorted(filter(None, ends))[-1:])))
                fault = modified(*own)
                if source.days and own and all(map(_has_undated_end, own)):
                    fault = "it is over, and its end has no date"
                yield Evidence(source.answer, f"Diagnosis {row['code']}", time, fault)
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

    @cached_property
    def _conditions(self) -> dict[str, list[Resource]]:
        """By their codes in the record tables."""
        found, translator = defaultdict(list), self._history.rules.settings.lookups.translator
        for entry in (each for each in self._history.of_kind("Condition") if not each.is_withdrawn):
            with suppress(*MALFORMED):
                for each in translator.diagnosis(codings_of(entry.resource.get("code"))).codings:
                    found[code_key(each.code, each.system)].append(entry.resource)
        return found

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

    @cached_property
    def _against_elective(self) -> str:
        has_e = any(
            _WITH_E.search(each.text) and not self._staleness(source, each.time)
            for source, each in self._evidence("asa")
        )
        return (
            self._admitted.sign_of_emergency
            or "the ASA grade has an E, for an emergency" * has_e
            or self._admitted.doubt
        )

    def _priority(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        booking = self._plan.booking
        if (priority := booking.request.get("priority")) in source.codes:
            # Many systems write "routine" unless they are told otherwise.
            fault = self._against_elective * (priority == "routine")
            time = self._history.time(booking.authored)
            yield Evidence(source.answer, f"Booked as {priority}", time, fault)

    def _admission(self, _: str, source: AnswerSource) -> Iterator[Evidence]:
        """It says nothing of a return to theatre."""
        if (stay := self._admitted.stay) is None or (
            urgency := stay["admission_urgency"]
        ) not in source.codes:
            return
        began = (row["started"] for row in self._rows["operations"] if row["started"])
        if not any(latest(time) >= stay["admitted"] for time in began):
            fault = self._against_elective if urgency not in ACUTE else self._admitted.sign_of_plan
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
    last = [pair for pair in last if not pair[0].caveat] or last
    source, evidence = max(last, key=lambda pair: bool(pair[1].fault))
    if not (evidence.fault or source.caveat) and len({each.text for _, each in last}) > 1:
        evidence = Evidence("", evidence.source, evidence.time, "two of the same time differ")
    yield source, evidence


def _is_contradicted(question: Input, answer: str, wordings: Sequence[str]) -> bool:
    others = filter(None, (fitted_to(question, each) for each in wordings))
    return any(not is_within(question, answer, each) for each in others)


def _ended(condition: Resource) -> datetime | None:
    """When it abated, or if it is over and does not say when, when it began. A year or a month counts by its end."""
    with suppress(*MALFORMED):
        stem = _end_element(condition)
        if written := start_of(condition, stem) or condition.get(f"{stem}Period", {}).get("end"):
            return datetime.fromisoformat(written[:10] + "-12-28"[len(written) - 4 :])
    return None


def _has_undated_end(condition: Resource) -> bool:
    """An age, a range of ages or words may stand for the date."""
    return any(_end_element(condition) + kind in condition for kind in ("Age", "Range", "String"))


def _end_element(condition: Resource) -> str:
    with suppress(*MALFORMED):
        is_over = not {"resolved", "inactive", "remission"}.isdisjoint(codes(condition.get("clinicalStatus")))
        if is_over and not any(key.startswith("abatement") for key in condition):
            return "onset"
    return "abatement"


def _dated(evidence: Evidence) -> SourcedAnswer:
    return (
        SourcedAnswer(date=evidence.time.isoformat(timespec="minutes")) if evidence.time else SourcedAnswer()
    )


def _day(time: datetime | None) -> str:
    return f"{time.day} {time:%b %Y}" if time else ""


def _days(days: float) -> str:
    return f"{days:g} day{'s' * (days != 1)}"
