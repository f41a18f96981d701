"""A cohort's columns in words, for forms and explanations."""

from periop.ehr.terminology.lookups import default_lookups
from periop.vocabulary.inputs import Input

_WHOLE = {
    "egfr": {"label": "eGFR", "unit": "mL/min/1.73 m²"},
    "reference_creatinine": {"label": "Reference creatinine", "unit": "mg/dL"},
    "distance_km": {"label": "Distance from home", "unit": "km"},
    "days_before_operation": {"label": "Days in hospital before the operation"},
    "charlson_index": {"label": "Charlson index"},
    "history": {"label": "Earlier records"},
    "zip": {"label": "ZIP code"},
    "surgery_type": {"label": "Type of surgery"},
}
_BY_PREFIX = {
    "charlson": "Charlson: {}",
    "elixhauser": "Elixhauser: {}",
    "drug": "{} on admission",
    "neighbourhood": "Neighbourhood: {}",
}
_SUMMARIES = {"last": "latest", "min": "lowest", "max": "highest", "count": "number of results"}
_INITIALS = {"aids", "ace", "arb", "nsaid", "inr", "alt", "ast", "aptt", "crp", "nt"}


def labelled(question: Input) -> Input:
    """The input with a readable label, unless it has one already."""
    if question.label != question.name:
        return question
    prefix, _, rest = question.name.partition("_")
    test, _, summary = rest.rpartition("_")
    changes = {}
    if prefix == "lab" and summary in _SUMMARIES:
        label = f"{_words(test)}, {_SUMMARIES[summary]}"
        if summary != "count" and (known := default_lookups().laboratory.tests.get(test)):
            changes["help"] = f"In the unit of the extracted cohort, by default {known.unit}."
    elif question.name in _WHOLE:
        own = _WHOLE[question.name].items()
        return question.model_copy(update={key: text for key, text in own if hasattr(question, key)})
    else:
        label = _BY_PREFIX[prefix].format(_words(rest)) if prefix in _BY_PREFIX else _words(question.name)
    return question.model_copy(update={**changes, "label": label[:1].upper() + label[1:]})


def _words(name: str) -> str:
    return " ".join(word.upper() if word in _INITIALS else word for word in name.split("_"))
