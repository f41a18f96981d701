"""Every chosen model's result for the answers so far."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from periop.errors import InputError
from periop.messages import Message
from periop.models.catalogue import Target
from periop.models.patient import PatientRisk, patient_panel
from periop.reports.formats import capitalised, exact_percent, in_a_sentence, joined
from periop.service.calculator.form import Form, Question
from periop.service.calculator.rows import Row
from periop.service.settings import Settings
from periop.vocabulary.parsing import with_unit

_Text = Annotated[str, Field(max_length=500)]


class Sheet(BaseModel):
    """The state of the page. Answers and units go by the questions' keys."""

    model_config = ConfigDict(extra="forbid")

    edition: _Text | None = None
    """That of the form which the page was showing."""
    models: list[_Text] = []
    answers: dict[str, _Text] = {}
    units: dict[str, _Text] = {}
    unknown: set[_Text] = set()
    operation: _Text = ""
    listed: _Text = ""
    """The entry on the list of operations that was chosen, which ``operation`` may add words to."""
    lead: _Text | None = None
    """The model that this user starts from, if it is not the hospital's."""
    record: _Text | None = None
    """The outcome that was chosen for this patient, if one was."""
    estimate_followed_risk: bool = False
    """The team's estimate was given or changed after a risk had been shown."""


class Assessment:
    """What the page shows for one sheet of answers."""

    def __init__(self, settings: Settings, form: Form, sheet: Sheet) -> None:
        self.settings, self.sheet = settings, sheet
        self._form = form
        self._results: dict[tuple[str, str], PatientRisk] = {}
        self._targets = [target for target in settings.targets if target.model.name in sheet.models]
        self._questions = {
            question.key: question
            for target in self._targets
            for question in form.asked[target.model.name].values()
        }
        self._texts = {
            key: with_unit(text.strip(), sheet.units.get(key, ""))
            for key, text in sheet.answers.items()
            if key in self._questions and text.strip()
        }
        self.faults = {
            key: fault for key, text in self._texts.items() if (fault := self._questions[key].fault_in(text))
        }

    def _is_open(self, question: Question) -> bool:
        return question.key not in self._texts and question.key not in self.sheet.unknown

    @property
    def awaited_estimate(self) -> Question | None:
        """While there is one, no risk is shown: any of them would anchor it."""
        return next(
            (each for each in self._questions.values() if each.is_estimate and self._is_open(each)), None
        )

    @cached_property
    def rows(self) -> list[Row]:
        """The lead model first, and then risks of death. There are none until something is known of the patient."""
        if self.awaited_estimate or not (self._texts or self.sheet.unknown):
            return []
        lead = self.sheet.lead or self.settings.lead
        return sorted(
            map(self.row, self._targets),
            key=lambda row: (row.target.model.name != lead, not row.target.outcome.mortality),
        )

    @cached_property
    def shown(self) -> Row | None:
        """The one risk that is set out, copied and printed.

        It is the clinician's choice, else the lead model's. Another takes the lead's place only if the lead does
        not apply, or if its own questions are being answered while the lead's are left.
        """
        usable = [row for row in self.rows if row.result]
        if chosen := [row for row in usable if row.target.name == self.sheet.record]:
            return chosen[0]
        if not usable:
            return None
        lead, *others = usable
        rivals = [
            row
            for row in others
            if self._answered(row) - self._answered(lead)
            and any(each not in row.waiting for each in lead.waiting)
        ]
        return min([lead, *rivals], key=lambda row: len(row.waiting) / len(self._asked(row.target)))

    @property
    def unfinished_lead(self) -> Row | None:
        """The lead model's row, if another is shown in its place only because its questions were left."""
        lead = next((row for row in self.rows if row.result), None)
        is_passed_over = self.shown and self.shown is not lead and self.shown.target.name != self.sheet.record
        return lead if is_passed_over else None

    def _asked(self, target: Target) -> dict[str, Question]:
        return self._form.asked[target.model.name]

    def _answered(self, row: Row) -> set[str]:
        asked, behind = self._asked(row.target), row.target.model.inputs_behind[row.target.outcome.name]
        return {asked[name].key for name in behind if not self._is_open(asked[name])}

    @cached_property
    def doubts(self) -> list[tuple[set[str], str]]:
        """Answers that cannot all be right: the questions' keys, and a sentence."""
        doubts = list(self._departures())
        for target in self._targets:
            with suppress(InputError):
                for note in self._result(target).notes:
                    match note:
                        case Message(code="note.answers_disagree", fields={"inputs": tuple(names)}):
                            keys = {self._asked(target)[name].key for name in names}
                            doubts.append((keys, f"{capitalised(note)}."))
        return list({sentence: (keys, sentence) for keys, sentence in doubts}.values())

    def _departures(self) -> Iterator[tuple[set[str], str]]:
        entries = self.settings.procedures.exactly(self.sheet.listed)
        for key, text in self._texts.items():
            question = self._questions[key]
            allowed = [
                getattr(each, question.input.name) for each in entries if question.comes_from_operation
            ]
            if allowed and all(allowed) and not any(text in levels for levels in allowed):
                listed = joined(dict.fromkeys(map(question.in_words, allowed[0])), "or")
                yield (
                    {key},
                    (
                        f"{capitalised(question.input.name)} is answered {question.in_words(text)}, but the list has "
                        f"{listed} for “{entries[0].name}”."
                    ),
                )

    @property
    def hints(self) -> dict[str, str]:
        """What to say under a question: the band that its number fell in, or was worked out to be."""
        hints = {
            key: f"Taken as {band}."
            for key, text in self._texts.items()
            if key not in self.faults and (band := self._questions[key].band_of(text))
        }
        for row in self.rows:
            hints |= {each.key: f"Worked out: {answer}." for each, answer in self._worked_out(row)}
        return hints

    def _worked_out(self, row: Row) -> list[tuple[Question, str]]:
        derived, asked = {each.input for each in row.target.model.derivations}, self._asked(row.target)
        return [
            (asked[name], driver.answer)
            for driver in (row.result.drivers if row.result else ())
            for name in derived
            if driver.inputs == (name,) and self._is_open(asked[name]) and driver.answer != "missing"
        ]

    def other_outcomes(self, row: Row) -> list[Row]:
        model = row.target.model
        others = [each for each in model.reported if each.name != row.target.outcome.name]
        rows = (self.row(self.settings.target(f"{model.name}:{each.name}")) for each in others)
        return [row for row in rows if row.result]

    @property
    def disagreements(self) -> Iterator[str]:
        """One sentence for each division of the mortality models by a mark, unless the answers are to blame."""
        rows = [row for row in self.rows if row.result and row.marks and not self.doubts]
        splits: dict[str, list[str]] = {}
        for mark in self.settings.marks:
            above = [row.title for row in rows if row.ends[0] >= mark]
            below = [row.title for row in rows if row.ends[1] < mark]
            if above and below:
                sides = f"At or above: {joined(above)}. Below: {joined(below)}."
                splits.setdefault(sides, []).append(exact_percent(mark))
        for sides, marks in splits.items():
            yield f"The models disagree across the {joined(marks)} mark{'s' * (len(marks) > 1)}. {sides}"

    def row(self, target: Target) -> Row:
        asked, marks = self._asked(target), self.settings.marks if _is_early_death(target) else ()
        row = Row(target, marks, self.settings.performance.get(target.name))
        if faulty := [
            in_a_sentence(each.input.label) for key, each in self._questions.items() if key in self.faults
        ]:
            return replace(row, obstacle=f"Check {joined(faulty)}.")
        try:
            row = replace(row, result=(result := self._result(target)))
        except InputError as error:
            return replace(row, obstacle=capitalised(str(error)))
        if result.risk_min is None:
            return replace(row, result=None, obstacle=f"Does not apply: {result.note}.")
        behind = target.model.inputs_behind[target.outcome.name]
        settled = {question.key for question, _ in self._worked_out(row)}
        waiting = [
            question
            for name, question in asked.items()
            if name in behind and self._is_open(question) and question.key not in settled
        ]
        cautions, unknowns = self._notes(target, result)
        return replace(
            row, waiting=waiting if result.risk is None else (), cautions=cautions, unknowns=unknowns
        )

    def _result(self, target: Target) -> PatientRisk:
        """A panel's outcomes are all worked out at the first request for any of them."""
        model, key = target.model, (target.model.name, target.outcome.name)
        if key not in self._results:
            asked = self._asked(target).items()
            given = [(name, self._texts.get(each.key)) for name, each in asked if not self._is_open(each)]
            results = patient_panel(model, model.reported if model.panel else [target.outcome], given)
            self._results |= {(model.name, result.outcome): result for result in results}
        return self._results[key]

    def _notes(self, target: Target, result: PatientRisk) -> tuple[list[str], list[str]]:
        """Cautions, and what is not known, in the page's labels. A question merely unanswered has no note."""
        asked = self._asked(target)
        used = {asked[name].key for name in target.model.inputs_behind[target.outcome.name]}
        cautions, unknowns = [sentence for keys, sentence in self.doubts if keys & used], []
        if target.model.retrospective:
            cautions.append(
                "The model uses diagnoses coded after discharge, so its risks do not hold before an operation."
            )
        estimate = asked.get("judgement")
        if estimate and estimate.key in self._texts and self.sheet.estimate_followed_risk:
            cautions.append("The team's estimate was made after a risk had been shown.")
        for note in result.notes:
            match note:
                case Message(code="note.missing" | "note.unknown" | "note.filled" | "note.ambiguous"):
                    question = asked[str(note.fields["input"])]
                    how = f": {note.fields['how']}" if note.code == "note.filled" else ""
                    gap = (
                        "could be more than one answer"
                        if note.code == "note.ambiguous"
                        else f"not known{how}"
                    )
                    if not self._is_open(question):
                        unknowns.append(f"{capitalised(question.input.label)} {gap}.")
                case Message(code="note.source_missing"):
                    source, derived = (
                        asked[str(note.fields[part])].input.label for part in ("source", "input")
                    )
                    unknowns.append(f"To work out {in_a_sentence(derived)}, answer “{source}”.")
                case Message(code="note.answers_disagree"):
                    pass  # it is among the doubts, which other models share
                case _:
                    cautions.append(f"{capitalised(note)}.")
        return cautions, unknowns

    def answers_behind(self, row: Row) -> list[tuple[Question, str]]:
        """The answers that a row rests on, in words."""
        given = [each for each in self._asked(row.target).values() if each.key in self._texts]
        return [(each, each.in_words(self._texts[each.key])) for each in given] + self._worked_out(row)


def _is_early_death(target: Target) -> bool:
    """The marks are for death soon after the operation, so they say nothing of a panel's later horizons."""
    deaths = [each.name for each in target.model.reported if each.mortality]
    return target.outcome.name in (deaths[:1] if target.model.panel else deaths)
