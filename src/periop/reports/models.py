"""The list of models, one model's card, and one patient's result."""

from collections.abc import Iterator, Sequence

from periop.models.explanation import Driver
from periop.models.model import Group, Model
from periop.models.patient import PatientRisk
from periop.reports import formats
from periop.reports.document import DISCLAIMER, Block, Bullets, Document, Heading, Section, Table, Text
from periop.vocabulary.inputs import CategoryInput, Input

_MOST_LEVELS_SHOWN = 30
_MOST_DRIVERS_SHOWN = 20


def catalogue_document(models: Sequence[Model]) -> Document:
    rows = [(model.name, model.title, model.outcome().label) for model in models]
    table = Table("models", "", ("Name", "Model", "Outcome"), rows, labels=3, summary=True)
    return Document(
        "Published models", "For one model's inputs and limits: periop models NAME", [Section("", [table])]
    )


def library_document(models: Sequence[Model]) -> Document:
    """Every model's card on one page."""
    cards = [Section(model.title, _card_blocks(model)) for model in models]
    return Document("Published models", "What each predicts, for whom, and how well it is confirmed.", cards)


def model_card(model: Model) -> Document:
    """Everything that a user should know before using a model. It also makes the model's page in the manual."""
    return Document(model.title, f"Name: {model.name}", [Section("", _card_blocks(model))])


def _card_blocks(model: Model) -> Iterator[Block]:
    outcomes = [
        each.label if len(model.reported) == 1 else f"{each.label} ({model.name}:{each.name})"
        for each in model.reported
    ]
    facts = [f"Predicts: {'; '.join(outcomes)}.", f"Population: {model.population}"]
    facts += _restrictions_on_use(model)
    facts += [f"Source: {model.citation}"] if model.citation else []
    facts += [f"How well confirmed: {model.confirmation}"] if model.confirmation else []
    if made := model.provenance:
        facts.append(
            f"Fitted locally ({made.method}) to {made.patients:,} patients with {made.events:,} events."
        )
    yield Bullets(facts, summary=True)
    inputs = [
        (question.name, _meaning(model, question), allowed_answers(model, question))
        for question in model.inputs
    ]
    yield Table("inputs", "Columns", ("Name", "Meaning", "Answers"), inputs, labels=3, summary=True)
    for outcome in model.reported:
        if outcome.groups:
            rows = [(group.name, _rate(group)) for group in outcome.groups]
            yield Table(
                f"groups-{outcome.name}", f"{outcome.label}, by group", ("Group", "Rate"), rows, summary=True
            )
    restrictions = [f"No result is given: {limit.note}." for limit in model.limits]
    restrictions += [
        f"A caution is given{f' ({formats.joined(rule.levels)})' if rule.levels else ''}: {rule.note}."
        for rule in model.cautions
    ]
    restrictions += [f"The answers are said to disagree: {rule.note}." for rule in model.contradictions]
    for title, items in (("Limits", restrictions), ("Notes", model.remarks), ("Errata", model.errata)):
        if items:
            yield Heading(title, summary=True)
            yield Bullets(items, summary=True)


def _meaning(model: Model, question: Input) -> str:
    extras = [question.help, "Optional." if model.is_optional(question.name) else ""]
    extras += [
        f"It can be worked out from {formats.joined(each.sources)}."
        for each in model.derivations
        if each.input == question.name
    ]
    return " ".join(filter(None, [f"{question.label}.", *extras]))


def allowed_answers(model: Model, question: Input) -> str:
    if isinstance(question, CategoryInput):
        rest = len(question.levels) - _MOST_LEVELS_SHOWN
        levels = ", ".join(question.level_names[:_MOST_LEVELS_SHOWN]) + f" and {rest:,} more" * (rest > 0)
        if number := question.measurement:
            return f"{levels}; or the {formats.in_a_sentence(number.label)}, {allowed_answers(model, number)}"
        return levels
    bounded = max(abs(question.min), abs(question.max)) < 1e15
    span = f"{formats.trimmed(question.min)} to {formats.trimmed(question.max)}" if bounded else "a number"
    units = f" (or {formats.joined(question.units, 'or')}, if declared)" if question.units else ""
    normal = f"; normal is {model.normal[question.name]:g}" if question.name in model.normal else ""
    return f"{span} {question.unit}".strip() + units + normal


def _rate(group: Group) -> str:
    interval = (
        ""
        if group.low is None
        else f" (95% interval {risk_percent(group.low)} to {risk_percent(group.high)})"
    )
    # A group's rate this small, with no interval, rests on a handful of events.
    return "under 0.1%" if group.risk < 0.001 and not interval else risk_percent(group.risk) + interval


def risk_percent(risk: float | None) -> str:
    """Two decimals, as published examples have, or more where that would hide a small risk."""
    return formats.percent(risk) if risk is None or not 0.001 <= risk <= 0.999 else f"{risk:.2%}"


def patient_document(model: Model, results: Sequence[PatientRisk]) -> Document:
    blocks = _patient_blocks(model, results[0]) if len(results) == 1 else _panel_blocks(model, results)
    closing = Text(" ".join([*_restrictions_on_use(model), DISCLAIMER]), summary=True)
    return Document(model.title, model.population, [Section("", [*blocks, closing])])


def _restrictions_on_use(model: Model) -> Iterator[str]:
    if model.audit_only:
        yield "This model is for auditing a service, not for advising a patient or family."
    if model.retrospective:
        yield "This model uses diagnoses coded after discharge, so its risks do not hold before an operation."


def _figure(result: PatientRisk) -> str:
    if result.group:
        figure = f"{_rate(result.group)}, in the {result.group.name} group"
    elif result.risk is None:
        figure = f"between {risk_percent(result.risk_min)} and {risk_percent(result.risk_max)}"
    else:
        figure = risk_percent(result.risk)
    return f"{figure} (high)" if result.high_risk else figure


def _panel_blocks(model: Model, results: Sequence[PatientRisk]) -> Iterator[Block]:
    rows = [
        (
            model.outcome(result.outcome).label,
            _figure(result),
            "; ".join(f"{d.label} ({d.answer})" for d in result.drivers[:3] if (d.odds_ratio or 2) > 1),
        )
        for result in results
    ]
    note = f"Note: {results[0].note}." if results[0].note else ""
    yield Table("risks", "", ("Outcome", "Risk", "Raised most by"), rows, labels=3, note=note, summary=True)


def _patient_blocks(model: Model, result: PatientRisk) -> Iterator[Block]:
    yield Heading(f"{model.outcome(result.outcome).label}: {_figure(result)}", summary=True)
    facts = [
        f"{model.scores[name].label}: {points:g}"
        for name, points in result.points.items()
        if points is not None
    ]
    facts += [f"Note: {result.note}."] if result.note else []
    if facts:
        yield Bullets(facts, summary=True)
    if result.drivers:
        yield _drivers_table(result.drivers[:_MOST_DRIVERS_SHOWN])


def _drivers_table(drivers: Sequence[Driver]) -> Table:
    columns = {"Input": [driver.label for driver in drivers], "Answer": [driver.answer for driver in drivers]}
    if any(driver.points is not None for driver in drivers):
        columns["Points"] = [formats.ABSENT if d.points is None else f"{d.points:g}" for d in drivers]
    note = ""
    if any(driver.odds_ratio is not None for driver in drivers):
        columns["Odds ×"] = [formats.number(driver.odds_ratio) for driver in drivers]
        note = "Each answer multiplies the odds, against the lowest-risk answer or, in a fitted model, a typical one."
    rows = list(zip(*columns.values(), strict=True))
    return Table("drivers", "What drives it", list(columns), rows, labels=2, note=note, summary=True)
