"""One model's result, as the page words and colours it."""

from collections.abc import Sequence
from dataclasses import dataclass

from periop.models.catalogue import Target
from periop.models.explanation import Driver
from periop.models.patient import PatientRisk
from periop.reports.frequency import Frequency
from periop.service.calculator.form import Question
from periop.service.calculator.wording import against_marks, percentage, rounded
from periop.service.pages import short_title
from periop.service.performance import LocalPerformance

_MOST_DRIVERS = 6
_NEGLIGIBLE = 1.05
_WIDEST_FOR_A_PATIENT = 0.1
_EVENS = 0.5


@dataclass(frozen=True)
class Row:
    """One outcome of one model. It has a ``result`` that holds a range, or else an ``obstacle``."""

    target: Target
    marks: Sequence[float]
    here: LocalPerformance | None = None
    result: PatientRisk | None = None
    obstacle: str = ""
    waiting: Sequence[Question] = ()
    """The unanswered questions, if the risk is still open."""
    cautions: Sequence[str] = ()
    """Why the risk may be wrong."""
    unknowns: Sequence[str] = ()
    """What was said to be not known, and what the model made of it."""

    @property
    def notes(self) -> list[str]:
        return [*self.cautions, *self.unknowns]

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
        outcome = self.target.outcome
        return percentage(*self.ends, outcome, [*self.marks, *filter(None, [outcome.cut_off])], rounded)

    @property
    def unrounded(self) -> str:
        """For checking against a paper or another calculator."""
        return percentage(*self.ends, self.target.outcome)

    @property
    def frequency(self) -> Frequency:
        return Frequency.of(*self.ends)

    @property
    def standing(self) -> str:
        """Where it is against the marks, and against the model's own cut-off."""
        assert self.result is not None
        cut_off, is_high, own = self.target.outcome.cut_off, self.result.high_risk, ""
        if cut_off is not None and is_high is not None:
            own = f"{'high risk: at or above' if is_high else 'below'} the model's cut-off of {rounded(cut_off)}"
        likely = "more likely than not" if self.ends[0] > _EVENS and not self.marks else ""
        return "; ".join(filter(None, [likely, against_marks(*self.ends, self.marks), own]))

    @property
    def tone(self) -> str:
        """How the page colours it. Only a risk that is known to be under the marks looks calm."""
        (low, high), reached = self.ends, sum(self.ends[0] >= mark for mark in self.marks)
        if low > _EVENS or (reached and reached == len(self.marks)):
            return "high"
        if reached or (self.result and self.result.high_risk):
            return "raised"
        return "plain" if self.marks and high < self.marks[0] else "ungraded"

    @property
    def facts(self) -> list[str]:
        """Its points, and its group with that group's interval."""
        assert self.result is not None
        scores, group = self.target.model.scores, self.result.group
        facts = [f"{scores[name].label}: {n:g}" for name, n in self.result.points.items() if n is not None]
        if group:
            facts.append(f"Group: {group.name}")
            if group.low is not None and group.high is not None:
                facts[-1] += (
                    f" (95% interval {percentage(group.low, group.high, self.target.outcome, (), rounded)})"
                )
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
