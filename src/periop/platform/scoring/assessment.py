"""From resources to predictions and cases, by the code that training uses. Nothing here touches the database."""

import logging
import math
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from periop.ehr.columns import COMPLICATIONS, DATE, DAYS_TO_DEATH, FOLLOW_UP_DAYS, PATIENT, STAY, UNKNOWN
from periop.ehr.features.outcomes import deaths_of, outcomes_of
from periop.ehr.features.predictors import cases_of, known_before, predictors
from periop.ehr.features.selection import ADULT_AGE, OLDEST_AGE, index_operations
from periop.ehr.features.unused import unused_records
from periop.ehr.records import SCHEMAS, TIME, UNREAD, Records, SourceCoverage
from periop.models.evaluator import Evaluation, Risks, evaluate
from periop.models.model import Model
from periop.models.screening import screen_all
from periop.platform.db.models import Version
from periop.platform.fhir.entries import KeptResource
from periop.platform.fhir.histories import History, ScoreRisks, TrackedBooking
from periop.platform.performance.cohort import DAYS_TO_DISCHARGE, IF_DEATHS_ARE_DATED
from periop.platform.scores.admission import Admission
from periop.platform.scores.assessing import assess_scores, scores_for
from periop.platform.scores.prefill import rows_by_patient
from periop.platform.scores.questions import Scores
from periop.platform.scoring.clock import latest
from periop.platform.scoring.fulfilment import close_overtaken
from periop.platform.scoring.gaps import Gaps, gaps_of
from periop.platform.scoring.reading import Tallies, read_histories, tallies_of
from periop.platform.scoring.rules import RecordRules
from periop.vocabulary.inputs import Input, NumberInput
from periop.vocabulary.notes import Notes
from periop.vocabulary.parsing import as_text
from periop.vocabulary.responses import Responses, read_choices, read_numbers
from periop.vocabulary.unknowns import is_listed, with_unknowns

UNMAPPED = "The booking's code is not mapped to a procedure that the model knows."
_NO_PATIENT = "The patient's own record has not arrived."
_MAY_HAVE_MOVED = "The booking or its time could not be read from the record system."
_OPERATIONS = {
    name: SCHEMAS["operations"][name] for name in (PATIENT, "system", "code", "description", "surgeon")
}
_OPERATIONS |= {"started": TIME, "as_of": TIME}


@dataclass(frozen=True)
class Case:
    """A row of the cohort."""

    patient_id: str
    stay_id: str
    began_at: datetime
    features: dict[str, Any]
    outcomes: dict[str, Any]


@dataclass
class Finding:
    history: History
    plans: list[TrackedBooking]
    cases: list[Case] = field(default_factory=list)
    tallies: Tallies | None = None


@dataclass
class Assessor:
    """``coverage`` is what the hospital's feed is known to carry. It grows with what is read."""

    rules: RecordRules
    version: Version | None
    shared: Sequence[KeptResource]
    coverage: SourceCoverage
    scores: Scores = field(default_factory=dict)
    with_cases: bool = True

    def assess(self, histories: Sequence[History]) -> list[Finding]:
        """What was read from the record system for one patient says nothing of what the feed carries for others."""
        findings: dict[History, Finding] = {}
        for carried in {each.carried for each in histories}:
            own = (
                self
                if carried is None
                else replace(self, coverage=self.coverage | SourceCoverage.of_names(carried))
            )
            alike = [each for each in histories if each.carried == carried]
            findings |= dict(zip(alike, own._together(alike), strict=True))
        return [findings[each] for each in histories]

    def _together(self, histories: Sequence[History]) -> list[Finding]:
        """That costs little more than one. Records that cannot be read harm nobody else's."""
        try:
            findings = [self._begin(history) for history in histories]
            self._complete(findings)
        except Exception as error:
            if len(histories) == 1:
                return [self._unscored(histories[0], _failure(error))]
            half = len(histories) // 2
            return [*self._together(histories[:half]), *self._together(histories[half:])]
        return findings

    def _unscored(self, history: History, problem: str) -> Finding:
        """The bookings alone, whose shape was checked when they were posted."""
        finding = self._begin(history)
        for plan in finding.plans:
            plan.problem = problem
            if plan.status == "planned":
                plan.scores = dict.fromkeys(self.scores, ScoreRisks(problem=problem))
        return finding

    def _begin(self, history: History) -> Finding:
        return Finding(history, history.plans(self.version.code_systems if self.version else ()))

    def _complete(self, findings: list[Finding]) -> None:
        booked = [(each.history, each.plans) for each in findings]
        records, _ = read_histories(booked, self.shared, self.rules)
        self.coverage |= records.coverage
        records = replace(records, coverage=self.coverage)
        for finding, tallies in zip(findings, tallies_of(booked, records), strict=True):
            finding.tallies = tallies
        if any(finding.plans for finding in findings):
            close_overtaken(booked, records, self.rules)
            if self.scores:
                self._assess_scores(findings, records)
            if self.version or not self.scores:
                self._predict(findings, records)
        if self.with_cases and not records.operations.is_empty():
            _add_cases(findings, records, self.rules)

    def _assess_scores(self, findings: list[Finding], records: Records) -> None:
        booked = [
            (each.history, plan)
            for each in findings
            for plan in each.plans
            if plan.status == "planned" or (plan.fate and self.with_cases)
        ]
        rows = rows_by_patient(records, {history.person(plan.patient_id) for history, plan in booked})
        for history, plan in booked:
            own = rows[history.person(plan.patient_id)]
            if plan.fate:
                plan.fate["scores"] = scores_for(history, plan, own, self.scores)
            elif history.patient(plan.patient_id) is None:
                plan.scores = dict.fromkeys(self.scores, ScoreRisks(problem=_NO_PATIENT))
            else:
                assess_scores(history, plan, own, self.scores)

    def _obstacle(self, history: History, plan: TrackedBooking) -> str | None:
        """Why the panel can give no risk."""
        if plan.booking.procedure is None:
            return UNMAPPED
        if history.patient(plan.patient_id) is None:
            return _NO_PATIENT
        if self.version is None:
            return "No model is live."
        return _MAY_HAVE_MOVED if history.may_have_moved(plan) else None

    def _predict(self, findings: list[Finding], records: Records) -> None:
        plans, operations, histories = [], [], []
        for history, plan in ((each.history, plan) for each in findings for plan in each.plans):
            if plan.status != "planned":
                continue
            plan.problem = self._obstacle(history, plan)
            if not plan.problem and (procedure := plan.booking.procedure):
                now = history.clock.local(history.now)
                plans.append(plan)
                histories.append(history)
                operations.append(
                    {
                        "system": procedure.system,
                        "code": procedure.code,
                        "description": procedure.display or None,
                    }
                    | {PATIENT: history.person(plan.patient_id), "surgeon": plan.surgeon}
                    | {"started": latest(plan.when or now), "as_of": now}
                )
        if not plans or self.version is None:
            return
        fresh = _fresh_results(records, operations, self.rules)
        in_doubt = replace(records, unread=pl.concat([records.unread, fresh])) if fresh.height else records
        features = predictors(in_doubt, pl.DataFrame(operations, _OPERATIONS), self.rules.settings)
        features = _with_booked_urgency(
            features, list(zip(histories, plans, strict=True)), records, self.rules
        )
        is_ahead = [bool(self.version.ahead) and each for each in _not_admitted(features, operations)]
        forms = {each: self.version.form_of({"ahead": each}).model for each in set(is_ahead)}
        by_form = {each: risks_of(model, features) for each, model in forms.items()}
        waiting = fresh[PATIENT, "about"].rows()
        doubted = set(records.unread["patient_id"])
        for row, (plan, inputs) in enumerate(
            zip(plans, _known(features.drop(PATIENT, STAY, DATE)), strict=True)
        ):
            plan.inputs, plan.problem = inputs, _outside_cohort(inputs.get("age"))
            risks = by_form[is_ahead[row]]
            ranges = {name: (float(each.low[row]), float(each.high[row])) for name, each in risks.items()}
            if all(math.isnan(low) for low, _ in ranges.values()):
                plan.problem = (
                    plan.problem or f"The model gives no risk: {next(iter(risks.values())).notes[row]}."
                )
            if not plan.problem:
                plan.risks = {
                    name: {"low": low, "high": high}
                    for name, (low, high) in ranges.items()
                    if not math.isnan(low)
                }
                person = str(operations[row][PATIENT])
                unused = unused_records(records, person) if person in doubted else ()
                plan.gaps = gaps_of(
                    forms[is_ahead[row]], inputs, unused, (test for own, test in waiting if own == person)
                )
                plan.gaps |= Gaps(ahead=True) if is_ahead[row] else Gaps()


def _with_booked_urgency(
    features: pl.DataFrame,
    booked: Sequence[tuple[History, TrackedBooking]],
    records: Records,
    rules: RecordRules,
) -> pl.DataFrame:
    """Where no admission gives the urgency, the booking's priority may, unless something casts doubt on it."""
    name = "admission_urgency"
    meant = {
        code: row.answer
        for row in rules.answers.get(name, ())
        if row.kind == "priority"
        for code in row.codes
    }
    answers = [
        None if given or is_listed(unknown, name) else meant.get(str(plan.booking.request.get("priority")))
        for (_, plan), (given, unknown) in zip(booked, features[name, UNKNOWN].rows(), strict=True)
    ]
    asked = {at: history.person(plan.patient_id) for at, (history, plan) in enumerate(booked) if answers[at]}
    rows = rows_by_patient(records, set(asked.values()), ("stays", "unread"))
    for at, person in asked.items():
        admission = Admission(*booked[at], rows[person])
        if answers[at] == "elective" and (admission.sign_of_emergency or admission.doubt):
            answers[at] = None
    return (
        features.with_columns(features[name].fill_null(pl.Series(answers, dtype=pl.String)))
        if any(answers)
        else features
    )


def _not_admitted(features: pl.DataFrame, operations: list[dict[str, Any]]) -> list[bool]:
    """Whether each patient's day of admission is still to come."""
    return [
        days is not None and each["as_of"].date() < each["started"].date() - timedelta(days=days)
        for each, days in zip(operations, features["days_before_operation"], strict=True)
    ]


def _fresh_results(records: Records, operations: list[dict[str, Any]], rules: RecordRules) -> pl.DataFrame:
    """Those that do not say when they were reported, and so count only after the delay that training assumed.

    They are given as unread records, so that meanwhile their tests are unknown and not "not measured".
    """
    now = {each[PATIENT]: each["as_of"] for each in operations}
    delay = timedelta(hours=rules.settings.result_delay_hours)
    recent = records.labs.filter(
        pl.col("reported").is_null(), pl.col("taken") > min(now.values()) - delay - timedelta(days=1)
    )
    fresh = [
        {PATIENT: person, "kind": "labs", "about": test, "time": taken, "until": taken}
        for person, test, taken in recent[PATIENT, "test", "taken"].iter_rows()
        if person in now and taken <= now[person] <= latest(taken) + delay
    ]
    return pl.DataFrame(fresh, UNREAD) if fresh else Records.of({}).unread


def risks_of(model: Model, features: pl.DataFrame) -> dict[str, Risks]:
    """Each outcome's risks, as ``periop score`` gives them."""
    responses = {name: _responses(question, features) for name, question in model.questions.items()}
    if UNKNOWN in features and features[UNKNOWN].count():
        lists = features[UNKNOWN].to_list()
        responses = {
            name: with_unknowns(each, name, lists, np.arange(len(lists))) for name, each in responses.items()
        }
    if not model.panel:
        return {each.name: evaluate(model, responses, each) for each in model.reported}
    evaluation = Evaluation(model, screen_all(model, model.outcome().name, responses))
    return {each.name: evaluation.risks(each) for each in model.reported}


def _responses(question: Input, features: pl.DataFrame) -> Responses:
    """Features are already tidy, and reading them as a user's table would cost more than working them out."""
    column = features.get_column(question.name, default=None)
    values = [None] * features.height if column is None else column.to_list()
    if isinstance(question, NumberInput):
        return read_numbers(question, np.array(values, dtype=float), {})
    spellings = Notes.of(list(map(as_text, values)))
    return read_choices(question, spellings.texts).take(spellings.codes)


def _known(rows: pl.DataFrame) -> list[dict[str, Any]]:
    return [{name: value for name, value in row.items() if value is not None} for row in rows.to_dicts()]


def _outside_cohort(age: int | None) -> str | None:
    if age is None or not 0 <= age <= OLDEST_AGE:
        return "The patient has no plausible date of birth."
    return f"The model is for adults, and the patient is under {ADULT_AGE}." if age < ADULT_AGE else None


def _failure(error: Exception) -> str:
    # Only where it happened: the message may quote a patient's values.
    places = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("periop.platform").error(
        "Reading a patient's records raised %s:\n%s", type(error).__name__, places
    )
    return "The records could not be read. The server's log says where."


def _add_cases(findings: list[Finding], records: Records, rules: RecordRules) -> None:
    operations = index_operations(records, rules.settings).operations
    if operations.is_empty():
        return
    cases = cases_of(records, operations)
    before = known_before(cases, records, rules.settings)
    features, outcomes = before.predictors, outcomes_of(cases, before, records, rules.settings)
    outcomes = outcomes.select(*COMPLICATIONS, DAYS_TO_DEATH, pl.col(FOLLOW_UP_DAYS).alias(DAYS_TO_DISCHARGE))
    if outcomes[DAYS_TO_DISCHARGE].has_nulls():
        # Whether deaths go by their dates depends on the whole store, so that is judged when the cases are read.
        trusting = deaths_of(cases, records, replace(rules.settings, trust_dates_of_death=True))
        outcomes = outcomes.with_columns(trusting[FOLLOW_UP_DAYS].alias(IF_DEATHS_ARE_DATED))
    finding_of = {name: finding for finding in findings for name in finding.history.ids}
    for (person, stay, began), known, happened in zip(
        cases.select(PATIENT, STAY, "started").iter_rows(),
        _known(features.drop(PATIENT, STAY).with_columns(pl.col(DATE).cast(pl.String))),
        _known(outcomes),
        strict=True,
    ):
        finding = finding_of[person]
        finding.cases.append(Case(person, stay, finding.history.clock.instant(began), known, happened))
