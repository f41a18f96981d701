"""What tells one patient from another on a page."""

from typing import Any

from periop.ehr.sources.fhir.elements import Resource, codes
from periop.platform.fhir.references import NHS_NUMBER

# Social security, driving licence and passport.
_PRIVATE = {"http://hl7.org/fhir/sid/us-ssn", "SS", "DL", "PPN"}


def banner_of(patient: Resource) -> dict[str, Any]:
    return {
        "name": name_of(patient),
        "number": _record_number(patient),
        "born": patient.get("birthDate"),
        "sex": patient.get("gender"),
    }


def name_of(person: Resource) -> str | None:
    names = [each for each in person.get("name", ()) if each.get("use") not in ("old", "maiden")]
    name: Resource = min(names, key=lambda each: each.get("use") != "official", default={})
    return name.get("text") or " ".join([*name.get("given", ()), name.get("family", "")]).strip() or None


def _record_number(patient: Resource) -> str:
    """The hospital's own, else the NHS number, else any that is in use."""
    numbers = [each for each in patient.get("identifier", ()) if each.get("value") and _is_shown(each)]
    best: Resource = min(
        numbers,
        key=lambda each: ("MR" not in codes(each.get("type")), each.get("system") != NHS_NUMBER),
        default={},
    )
    return str(best.get("value", patient["id"]))


def _is_shown(identifier: Resource) -> bool:
    is_private = _PRIVATE.intersection([identifier.get("system"), *codes(identifier.get("type"))])
    return identifier.get("use") != "old" and not is_private
