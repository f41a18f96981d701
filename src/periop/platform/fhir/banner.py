"""What tells one patient from another on a page."""

from typing import Any

from periop.ehr.sources.fhir.elements import Resource, codes


def banner_of(patient: Resource) -> dict[str, Any]:
    return {
        "name": _name(patient),
        "number": _record_number(patient),
        "born": patient.get("birthDate"),
        "sex": patient.get("gender"),
    }


def _name(patient: Resource) -> str | None:
    names = [each for each in patient.get("name", ()) if each.get("use") not in ("old", "maiden")]
    name: Resource = min(names, key=lambda each: each.get("use") != "official", default={})
    return name.get("text") or " ".join([*name.get("given", ()), name.get("family", "")]).strip() or None


def _record_number(patient: Resource) -> str:
    numbers = (each.get("value") for each in patient.get("identifier", ()) if "MR" in codes(each.get("type")))
    return str(next(filter(None, numbers), patient["id"]))
