"""Times and risks as the pages and cards write them."""

from datetime import datetime

from periop.ehr.columns import MORTALITY
from periop.models.explanation import Driver
from periop.models.model import SYNTHETIC_CAUTION, Outcome
from periop.platform.db.operations import BookedOperation, StoredPrediction
from periop.platform.scoring.clock import has_no_time
from periop.platform.scoring.gaps import KINDS, UnusedRecords
from periop.reports.formats import capitalised
from periop.service.calculator.wording import percentage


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
    return sorted(prediction.version.model.reported, key=lambda each: each.name not in MORTALITY)


def answer(driver: Driver, operation: BookedOperation) -> str:
    """An operation by its name, and not its code."""
    return str(operation.details["description"]) if driver.inputs == ("procedure",) else driver.answer


def risk_of(prediction: StoredPrediction, outcome: Outcome) -> str:
    risk = prediction.risks.get(outcome.name)
    return percentage(risk["low"], risk["high"], outcome) if risk else "no risk given"


def headline(prediction: StoredPrediction) -> str:
    """``High risk of 2 of 13 outcomes``, or the highest risk if the model has no cut-offs."""
    outcomes = [each for each in prediction.version.model.reported if each.name in prediction.risks]
    if all(each.cut_off is None for each in outcomes):
        highest = max(outcomes, key=lambda each: prediction.risks[each.name]["high"])
        return f"Highest risk {risk_of(prediction, highest)}"
    high, maybe = len(prediction.high_risks), len(prediction.maybe_high)
    if high:
        return f"High risk for {high} of {len(outcomes)} outcomes" + (
            f", possibly {high + maybe}" if maybe else ""
        )
    return (
        f"Possibly high risk for {maybe} of {len(outcomes)} outcomes"
        if maybe
        else "No risk reaches its cut-off"
    )


def cautions(prediction: StoredPrediction) -> list[str]:
    return [f"{capitalised(SYNTHETIC_CAUTION)}."] * prediction.version.model.synthetic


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
    banner = operation.banner or {}
    return banner.get("name") or f"Patient {banner.get('number', operation.person_id)}"


def patient_details(operation: BookedOperation) -> str:
    banner = operation.banner or {}
    number = banner.get("name") and f"No. {banner['number']}"
    born = banner.get("born") and f"born {banner['born']}"
    return " · ".join(map(str, filter(None, (number, banner.get("sex"), born))))
