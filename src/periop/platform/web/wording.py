"""Times and risks as the pages and cards write them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from periop.ehr.columns import MORTALITY
from periop.errors import counted
from periop.models.explanation import Driver
from periop.models.model import SYNTHETIC_CAUTION, Outcome
from periop.platform.db.models import Version
from periop.platform.db.operations import BookedOperation, StoredPrediction
from periop.platform.fhir.prefetch import DRUGS, NOT_LABORATORY
from periop.platform.scores.answers import levels_in
from periop.platform.scoring.clock import has_no_time
from periop.platform.scoring.gaps import KINDS, UnusedRecords
from periop.reports.formats import capitalised, in_a_sentence, joined
from periop.reports.frequency import Frequency
from periop.service.calculator.record import AUDIT_ONLY
from periop.service.calculator.wording import percentage, rounded
from periop.service.pages import short_title, unit_label
from periop.service.settings import MARKS
from periop.vocabulary.inputs import CategoryInput, Input

_AHEAD = (
    "This is from what is known before admission. It is worked out again on the day, with that day's drugs."
)
_SLIGHT = 1.1
_RECORDS = {
    NOT_LABORATORY: "Vital signs and assessments",
    **{
        "ServiceRequest": "Bookings",
        "Appointment": "Appointments",
        "Encounter": "Stays",
        "Condition": "Diagnoses",
    },
    **{
        "Procedure": "Procedures",
        "Observation": "Test results and observations",
        **dict.fromkeys(DRUGS, "Drugs"),
    },
}


def day(moment: datetime) -> str:
    return f"{moment:%a} {moment.day} {moment:%b %Y}"


def moment(time: datetime) -> str:
    """With its offset from UTC, if it has one."""
    return f"{day(time)}, {time:%H:%M %Z}".rstrip()


def booked(operation: BookedOperation) -> str:
    when = operation.when
    return (
        "no date yet" if when is None else day(when) if has_no_time(when) else moment(when) + _zone(operation)
    )


def _zone(operation: BookedOperation) -> str:
    return f" {zone}" if (zone := operation.details.get("zone")) else ""


def outcomes_of(prediction: StoredPrediction) -> list[Outcome]:
    """Death first."""
    return sorted(
        prediction.version.model.reported, key=lambda each: not (each.mortality or each.name in MORTALITY)
    )


def answer(driver: Driver, operation: BookedOperation) -> str:
    """An operation by its name, and not its code."""
    return str(operation.details["description"]) if driver.inputs == ("procedure",) else driver.answer


def percent(low: float, high: float, outcome: Outcome) -> str:
    """``2.9%`` or ``12% to 30%``, as the calculator rounds them."""
    written = percentage(low, high, outcome, MARKS if outcome.mortality else (), rounded)
    return written.replace("under 0.1% to ", "up to ")


def risk_of(prediction: StoredPrediction, outcome: Outcome) -> str:
    risk = prediction.risks.get(outcome.name)
    return percent(risk["low"], risk["high"], outcome) if risk else "no risk given"


def in_people(prediction: StoredPrediction, outcome: Outcome) -> str:
    return str(Frequency.of(**prediction.risks[outcome.name]))


def leading(prediction: StoredPrediction) -> Outcome:
    """The earliest death that it gives a risk of, or else its first outcome."""
    return next(each for each in outcomes_of(prediction) if each.name in prediction.risks)


def title(version: Version) -> str:
    return short_title(version.model)


def headline(prediction: StoredPrediction) -> str:
    """``Death within 30 days 2.9%``, after the name of a score."""
    outcome = leading(prediction)
    if not prediction.score:
        return f"{outcome.label} {risk_of(prediction, outcome)}"
    label = in_a_sentence(outcome.label.partition(" (")[0])
    return f"{title(prediction.version)}: {label} {risk_of(prediction, outcome)}"


def is_high(prediction: StoredPrediction) -> bool:
    """Whether its leading risk is at the model's cut-off or, for an early death with none, at the lowest mark."""
    outcome = leading(prediction)
    if outcome.cut_off is not None:
        return outcome.name in prediction.high_risks
    return outcome.mortality and prediction.risks[outcome.name]["low"] >= MARKS[0]


def confirmation(prediction: StoredPrediction, operation: BookedOperation) -> str:
    """Whether a clinician stands behind a score's answers."""
    if (word := prediction.gaps.get("confirmed")) is None:
        return "Filled in from the records, and not yet confirmed by a clinician."
    by = f"Confirmed by {word['by']} on {moment(operation.local(datetime.fromisoformat(word['at'])))}"
    return f"{by}." if word["is_current"] else f"{by}, but the records have changed since."


def progress(operation: BookedOperation) -> str:
    """How far the scores' form has got. It gives away no risk."""
    if operation.awaits_estimate:
        return "Give the team's estimate"
    if unsettled := {name for each in operation.assessed for name in each.gaps.get("open", ())}:
        return f"{counted(len(unsettled), 'question')} to answer"
    is_confirmed = all(each.gaps.get("confirmed", {}).get("is_current") for each in operation.assessed)
    return "Confirmed" if is_confirmed else "To confirm"


def in_words(question: Input, text: str) -> str:
    if isinstance(question, CategoryInput) and (names := levels_in(question, text)):
        return joined((each.label or each.name for each in question.levels if each.name in names), "or")
    return unit_label(text.replace(" x10", " 10"))


def times(odds_ratio: float) -> str:
    """``2.4 times the odds``."""
    return (
        "slightly higher odds" if odds_ratio < _SLIGHT else f"{float(f'{odds_ratio:.2g}'):g} times the odds"
    )


def source(answer: Mapping[str, Any]) -> str:
    """``Laboratory, 3 Mar 2024, 09:10``."""
    time = datetime.fromisoformat(answer["date"]) if "date" in answer else None
    when = f"{time.day} {time:%b %Y}" + f", {time:%H:%M}" * (not has_no_time(time)) if time else ""
    return ", ".join(filter(None, (answer.get("source"), when)))


def cautions(prediction: StoredPrediction) -> list[str]:
    model = prediction.version.model
    said = [*[f"{capitalised(SYNTHETIC_CAUTION)}."] * model.synthetic, *prediction.gaps.get("cautions", ())]
    said += [_AHEAD] * prediction.gaps.get("ahead", False)
    return list(dict.fromkeys([*said, *[AUDIT_ONLY] * model.audit_only]))


def gaps(prediction: StoredPrediction) -> list[str]:
    """What it lacked, in sentences."""
    found, said = prediction.gaps, []
    if unknown := found.get("unknown"):
        is_range = any(each["low"] < each["high"] for each in prediction.risks.values())
        said.append(f"Not known{', so the risks are ranges' * is_range}: {'; '.join(unknown)}.")
    if waiting := found.get("waiting"):
        said.append(f"Waiting, since the latest result is too new to count: {'; '.join(waiting)}.")
    return said + [f"Could not be used: {unused(each)}." for each in found.get("unused", ())]


def unused(records: UnusedRecords) -> str:
    """``diagnoses (1), the code is not understood [84114007 Heart failure]``."""
    count = f" ({records['n']:,})" if records["examples"] or records["n"] > 1 else ""
    examples = f" [{'; '.join(records['examples'])}]" if records["examples"] else ""
    return f"{KINDS.get(records['kind'], records['kind'])}{count}, {records['cause']}{examples}"


def flag(prediction: StoredPrediction, outcome: Outcome) -> str:
    return (
        "High"
        if outcome.name in prediction.high_risks
        else "May be high" * (outcome.name in prediction.maybe_high)
    )


def time_of_day(operation: BookedOperation) -> str:
    when = operation.when
    return "" if when is None or has_no_time(when) else f"{when:%H:%M}{_zone(operation)}"


def patient_name(operation: BookedOperation) -> str:
    return name_on(operation.banner or {"number": operation.person_id})


def patient_details(operation: BookedOperation) -> str:
    return details_on(operation.banner or {})


def name_on(banner: Mapping[str, Any]) -> str:
    return banner.get("name") or f"Patient {banner['number']}"


def details_on(banner: Mapping[str, Any]) -> str:
    number = banner.get("name") and f"No. {banner['number']}"
    born = banner.get("born") and f"born {banner['born']}"
    return " · ".join(map(str, filter(None, (number, banner.get("sex"), born))))


def not_read(gaps: Mapping[str, str], *, with_drugs: bool) -> list[str]:
    """``Diagnoses: the record system could not fetch them``. Only a panel asks for drugs."""
    said = (
        f"{_RECORDS.get(kind, kind)}: {cause}"
        for kind, cause in gaps.items()
        if with_drugs or kind not in DRUGS
    )
    return list(dict.fromkeys(said))


def read_on(operation: BookedOperation) -> str:
    """When the records were read, for a patient of whom the feed has sent nothing."""
    at = operation.details.get("read_at")
    return moment(operation.local(datetime.fromisoformat(at))) if at else ""
