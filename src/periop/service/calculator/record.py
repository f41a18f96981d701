"""What leaves the page: a line for the notes, and the sentences of the patient's summary."""

from datetime import date

from periop.reports.formats import capitalised, in_a_sentence, joined
from periop.service.calculator.assessment import Assessment
from periop.service.calculator.rows import Row

AUDIT_ONLY = "For auditing a service, not for advising a patient or family."


def today() -> str:
    day = date.today()
    return f"{day.day} {day:%B %Y}"


def outcome_in_words(row: Row) -> str:
    """What follows "the chance of". A local model's label may be only a column's name, such as "died"."""
    outcome = row.target.outcome
    label = in_a_sentence(outcome.label)
    return f"death ({label})" if outcome.mortality and "death" not in label else label


def line_for_notes(assessment: Assessment, row: Row) -> str:
    """The model, its result and everything that the result rests on, so that a reader can work it out again."""
    target = row.target
    answers = [
        f"{'team estimate' if question.is_estimate else in_a_sentence(question.input.label)}: {answer}"
        for question, answer in assessment.answers_behind(row)
    ]
    operation = assessment.sheet.operation
    unanswered = [in_a_sentence(question.input.label) for question in row.waiting]
    parts = [
        f"{row.title}, {today()}: risk of {outcome_in_words(row)} {row.figure} ({row.frequency})"
        + (f", {row.standing}." if row.standing else "."),
        row.here.brief if row.here else "",
        *(f"{fact}." for fact in row.facts),
        f"Operation: {operation}." if operation else "",
        f"{capitalised('; '.join(answers))}." if answers else "",
        f"Not answered: {joined(unanswered)}." if unanswered else "",
        *row.notes,
        *(assessment.disagreements if row.marks else ()),
        AUDIT_ONLY if target.model.audit_only else "",
    ]
    return " ".join(" ".join(parts).split())


def what_happens(row: Row) -> tuple[str, str]:
    """How a sentence about people ends, for those who have the outcome and for the others."""
    outcome = row.target.outcome
    if not outcome.mortality:
        return "have this happen", "avoid it"
    when = (
        outcome.label.removeprefix("Death ") if outcome.label.startswith(("Death in", "Death within")) else ""
    )
    return f"die {when}".strip(), "survive"
