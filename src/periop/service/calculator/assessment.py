"""Every chosen model's result for the answers so far."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from periop.errors import InputError
from periop.messages import Message
from periop.models.catalogue import Target
from periop.models.explanation import Driver
from periop.models.patient import PatientRisk, patient_panel
from periop.models.screening import Filling
from periop.reports.formats import capitalised, exact_percent, in_a_sentence, joined
from periop.reports.frequency import Frequency
from periop.reports.models import risk_percent
from periop.service.calculator.form import Form, Question
from periop.service.calculator.wording import against_marks, percentage
from periop.service.pages import short_title, unit_label
from periop.service.settings import Settings
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.numbers import parse_quantity

_Text = Annotated[str, Field(max_length=500)]
_MOST_DRIVERS = 6
_NEGLIGIBLE = 1.05
_WIDEST_FOR_A_PATIENT = 0.1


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
    record: _Text | None = None
    estimate_followed_risk: bool = False
    """The team's estimate was given or changed after a risk had been shown."""


@dataclass(frozen=True)
class Row:
    """One outcome of one model. It has a ``result`` that holds a range, or else an ``obstacle``."""

    target: Target
    marks: Sequence[float]
    result: PatientRisk | None = None
    obstacle: str = ""
    waiting: Sequence[Question] = ()
    """The unanswered questions, if the risk is still open."""
    notes: Sequence[str] = ()

    @property
    def title(self) -> str:
        return short_title(self.target.model)

    @property
    def ends(self) -> tuple[float, float]:
        assert self.result is not None
        assert self.result.risk_min is not None
        assert self.result.risk_max is not None
        return self.result.risk_min, self.result.risk_max

    @property
    def is_range(self) -> bool:
        return self.ends[0] < self.ends[1]

    @property
    def is_too_open(self) -> bool:
        """Whether it would only frighten a patient: with little answered, anybody's risk is "up to 86 in 100"."""
        return self.ends[1] - self.ends[0] > _WIDEST_FOR_A_PATIENT

    @property
    def figure(self) -> str:
        return percentage(*self.ends, self.target.outcome, self.marks)

    @property
    def frequency(self) -> Frequency:
        return Frequency.of(*self.ends)

    @property
    def standing(self) -> str:
        """Where it is against the marks, and against the model's own cut-off."""
        assert self.result is not None
        cut_off, is_high, own = self.target.outcome.cut_off, self.result.high_risk, ""
        if cut_off is not None and is_high is not None:
            own = f"{'high risk: at or above' if is_high else 'below'} the model's cut-off of {risk_percent(cut_off)}"
        return "; ".join(filter(None, [against_marks(*self.ends, self.marks), own]))

    @property
    def tone(self) -> str:
        """How the page colours it."""
        reached = sum(self.ends[0] >= mark for mark in self.marks)
        if reached and reached == len(self.marks):
            return "high"
        return "raised" if reached or (self.result and self.result.high_risk) else "plain"

    @property
    def facts(self) -> list[str]:
        """Its points, and its group with that group's interval."""
        assert self.result is not None
        scores, group = self.target.model.scores, self.result.group
        facts = [f"{scores[name].label}: {n:g}" for name, n in self.result.points.items() if n is not None]
        if group:
            facts.append(f"Group: {group.name}")
            if group.low is not None and group.high is not None:
                facts[-1] += f" (95% interval {percentage(group.low, group.high, self.target.outcome)})"
        return facts

    @property
    def drivers(self) -> list[Driver]:
        """The answers that move the risk most, either way. A tree's are the questions on the patient's path."""
        drivers = [
            each
            for each in (self.result.drivers if self.result else ())
            if each.answer != "missing" or each.odds_ratio
        ]
        if any(each.odds_ratio for each in drivers):
            strong = sorted((each for each in drivers if _strength(each) > _NEGLIGIBLE), key=_strength)
            return sorted(strong[-_MOST_DRIVERS:], key=lambda each: -(each.odds_ratio or 0))
        if self.result and self.result.points:
            return [each for each in drivers if each.points]
        return drivers[:_MOST_DRIVERS] if self.target.outcome.groups else []


def _strength(driver: Driver) -> float:
    ratio = driver.odds_ratio or 1
    return max(ratio, 1 / ratio)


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
            key: _with_unit(text.strip(), sheet.units.get(key, ""))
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
        """Risks of death first. There are none until something is known of the patient."""
        if self.awaited_estimate or not (self._texts or self.sheet.unknown):
            return []
        return sorted(map(self.row, self._targets), key=lambda row: not row.target.outcome.mortality)

    @cached_property
    def on_record(self) -> Row | None:
        """The clinician's choice, which is never made for them unless there is nothing to choose."""
        chosen = (
            self.rows if len(self.rows) == 1 else [r for r in self.rows if r.target.name == self.sheet.record]
        )
        return next((row for row in chosen if row.result), None)

    @property
    def shown(self) -> Row | None:
        """The row that is set out in full."""
        return self.on_record or next((row for row in self.rows if row.result), None)

    def other_outcomes(self, row: Row) -> list[Row]:
        model = row.target.model
        others = [each for each in model.reported if each.name != row.target.outcome.name]
        rows = (self.row(self.settings.target(f"{model.name}:{each.name}")) for each in others)
        return [row for row in rows if row.result]

    @property
    def disagreements(self) -> Iterator[str]:
        """One sentence for each division of the mortality models by a mark."""
        rows = [row for row in self.rows if row.result and row.marks]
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
        model, asked = target.model, self._form.asked[target.model.name]
        row = Row(target, self.settings.marks if _is_early_death(target) else ())
        if faulty := [in_a_sentence(each.input.label) for each in asked.values() if each.key in self.faults]:
            return replace(row, obstacle=f"Check {joined(faulty)}.")
        unasked = frozenset(name for name, question in asked.items() if self._is_open(question))
        try:
            result = self._result(target, unasked)
        except InputError as error:
            return replace(row, obstacle=capitalised(str(error)))
        if result.risk_min is None:
            return replace(row, obstacle=f"Does not apply: {result.note}.")
        behind = model.inputs_behind[target.outcome.name]
        waiting = [question for name, question in asked.items() if name in unasked & behind]
        return replace(
            row,
            result=result,
            waiting=waiting if result.risk is None else (),
            notes=list(self._notes(target, result, unasked)),
        )

    def _result(self, target: Target, unasked: frozenset[str]) -> PatientRisk:
        """A panel's outcomes are all worked out at the first request for any of them."""
        model, key = target.model, (target.model.name, target.outcome.name)
        if key not in self._results:
            outcomes, asked = (
                model.reported if model.panel else [target.outcome],
                self._form.asked[model.name],
            )
            given = [(name, self._texts.get(each.key)) for name, each in asked.items() if name not in unasked]
            results = patient_panel(model, outcomes, given, Filling())
            self._results |= {(model.name, result.outcome): result for result in results}
        return self._results[key]

    def _notes(self, target: Target, result: PatientRisk, unasked: frozenset[str]) -> Iterator[str]:
        """Cautions, and then what is not known, in the page's labels. A question merely unanswered has no note."""
        if target.model.retrospective:
            yield "The model uses diagnoses coded after discharge, so its risks do not hold before an operation."
        estimate = self._form.asked[target.model.name].get("judgement")
        if estimate and estimate.key in self._texts and self.sheet.estimate_followed_risk:
            yield "The team's estimate was made after a risk had been shown."
        questions, unknown = target.model.questions, []
        for note in result.notes:
            match note:
                case Message(
                    code="note.missing" | "note.unknown" | "note.filled", fields={"input": str(name)}
                ):
                    how = f": {note.fields['how']}" if note.code == "note.filled" else ""
                    if name not in unasked:
                        unknown.append(f"{capitalised(questions[name].label)} not known{how}.")
                case _:
                    yield f"{capitalised(note)}."
        yield from unknown

    def answers_behind(self, row: Row) -> list[tuple[Question, str]]:
        """The answers that a row rests on, in words."""
        asked = self._form.asked[row.target.model.name].values()
        return [(each, _in_words(each, self._texts[each.key])) for each in asked if each.key in self._texts]


def _is_early_death(target: Target) -> bool:
    """The marks are for death soon after the operation, so they say nothing of a panel's later horizons."""
    deaths = [each.name for each in target.model.reported if each.mortality]
    return target.outcome.name in (deaths[:1] if target.model.panel else deaths)


def _with_unit(text: str, unit: str) -> str:
    """The answer with the unit that its switch shows, unless one was typed."""
    with suppress(InputError):
        if unit and not parse_quantity(text, ".").unit:
            # "7 10^9/L" would read as two numbers.
            return f"{text} {'x' * unit[0].isdigit()}{unit}"
    return text


def _in_words(question: Question, text: str) -> str:
    if isinstance(question.input, CategoryInput):
        return next((each.label or each.name for each in question.input.levels if each.name == text), text)
    return unit_label(text.replace(" x10", " 10"))
