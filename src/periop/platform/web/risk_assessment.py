"""A prediction as a FHIR R4 RiskAssessment."""

from decimal import Decimal
from typing import Any

from periop.models.model import Outcome
from periop.platform.db.operations import BookedOperation, Standing, StoredPrediction
from periop.platform.fhir.entries import canonical
from periop.platform.fhir.references import digest_of
from periop.platform.web.wording import cautions, confirmation, gaps, source
from periop.reports.document import DISCLAIMER, SYNTHETIC_LABEL
from periop.reports.models import risk_percent
from periop.service.calculator.wording import percentage

_UCUM = "http://unitsofmeasure.org"
_HL7 = "http://terminology.hl7.org/CodeSystem"
_STANDINGS: dict[Standing, tuple[str, list[str]]] = {
    "current": ("final", []),
    "superseded": ("final", ["Superseded: there is a later prediction for this booking."]),
    "retracted": ("cancelled", ["The records have changed, and now give no risk for this booking."]),
    "cancelled": ("cancelled", ["The operation is no longer planned."]),
    "withdrawn": ("entered-in-error", ["The booking was withdrawn."]),
}


def as_percent(risk: float) -> float:
    """FHIR's probabilities are percentages. The point is moved in decimal, so that 0.032 gives exactly 3.2."""
    return float(Decimal(repr(risk)).scaleb(2))


def to_be_written(operation: BookedOperation) -> list[StoredPrediction]:
    """For the patient's record: the scores that a clinician stands behind or, with no score, the panel's risks."""
    confirmed = [each for each in operation.shown if each.gaps.get("confirmed", {}).get("is_current")]
    return confirmed if operation.assessed else operation.shown


def mark_of(operation: BookedOperation, prediction: StoredPrediction) -> str:
    """The same for as long as a prediction says the same, whether or not it is stored."""
    said = [
        operation.person_id,
        operation.request_id,
        prediction.version.id,
        prediction.risks,
        prediction.gaps,
    ]
    return digest_of(canonical([prediction.id, *said]))


def risk_assessment(operation: BookedOperation) -> dict[str, Any]:
    prediction = operation.prediction
    assert prediction is not None
    model = prediction.version.model
    status, remarks = _STANDINGS[operation.standing]
    is_confirmed = prediction.gaps.get("confirmed", {}).get("is_current")
    notes = [
        *remarks,
        *cautions(prediction),
        *gaps(prediction),
        *(_answers(prediction, operation) if prediction.score else ()),
        DISCLAIMER,
        *[SYNTHETIC_LABEL] * operation.is_synthetic,
    ]
    made_up = {"meta": {"security": [{"system": f"{_HL7}/v3-ActReason", "code": "HTEST"}]}}
    return {
        "resourceType": "RiskAssessment",
        "id": prediction.id,
        **(made_up if operation.is_synthetic else {}),
        "basedOn": {"reference": f"ServiceRequest/{operation.request_id}"},
        "status": "preliminary" if status == "final" and prediction.score and not is_confirmed else status,
        "method": {
            "coding": [{"system": "urn:periop:model", "code": prediction.version.id, "display": model.name}],
            "text": prediction.version.label,
        },
        "subject": {"reference": f"Patient/{operation.patient_id}"},
        "occurrenceDateTime": prediction.made_at.isoformat(),
        "prediction": [
            _outcome(each, **prediction.risks[each.name], is_high=each.name in prediction.high_risks)
            for each in model.reported
            if each.name in prediction.risks
        ],
        "note": [{"text": text} for text in notes],
    }


def _answers(prediction: StoredPrediction, operation: BookedOperation) -> list[str]:
    questions = prediction.version.model.questions
    return [
        confirmation(prediction, operation),
        *(
            f"{questions[name].label}: {answer['text']} ({source(answer)})."
            for name, answer in prediction.gaps.get("sources", {}).items()
        ),
    ]


def _outcome(outcome: Outcome, low: float, high: float, *, is_high: bool) -> dict[str, Any]:
    found: dict[str, Any] = {
        "outcome": {"coding": [{"system": "urn:periop:outcome", "code": outcome.name}], "text": outcome.label}
    }
    if low == high:
        found["probabilityDecimal"] = as_percent(low)
    else:
        ends = {"low": low, "high": high}
        found["probabilityRange"] = {
            end: {"value": as_percent(risk), "unit": "%", "system": _UCUM, "code": "%"}
            for end, risk in ends.items()
        }
    # Receivers differ on the scale, so it is said in words too.
    rationale = f"The risk is {percentage(low, high, outcome)}."
    if outcome.cut_off is not None and (is_high or high < outcome.cut_off):
        level = {"system": f"{_HL7}/risk-probability", "code": "high" if is_high else "low"}
        found["qualitativeRisk"] = {"coding": [level]}
        rationale += f" The model's cut-off for high risk is {risk_percent(outcome.cut_off)}."
    return found | {"rationale": rationale}
