"""A guess at what a local code means, from its name. It is only ever shown: the hospital must confirm it."""

import re

from periop.ehr.terminology import names
from periop.ehr.terminology.code_lists import any_of, words_of
from periop.ehr.terminology.codings import IRRELEVANT, Coding
from periop.ehr.terminology.lab_tests import unit_key
from periop.ehr.terminology.local_codes import AN_OPERATION
from periop.ehr.terminology.lookups import Lookups

_DOUBT = "no not without non family suspected possible query risk screening"
# For each kind, the first meaning that has one of its words in the name. An empty meaning makes no guess.
_BY_WORDS = {
    "encounter_class": {
        "icu": names.INTENSIVE_CARE,
        "other": """outpatient ambulatory telephone phone tele* office clinic appointment letter refill orders virtual
            video home day+case daycase documentation message history preadmit pre+admi*""",
        "inpatient": "inpatient admission admit* observation",
        "emergency": "emergency ed er accident",
    },
    "discharge": {
        "dead": "expired died dead death deceased mortuary morgue",
        "alive": "home transfer* nursing snf hospice rehab* advice ama residence facility alive",
    },
    "admission_urgency": {
        "": "non not",
        "emergency": "emergen* trauma",
        "urgent": "urgent",
        "elective": "elective planned routine booked waiting scheduled",
    },
    "admission_source": {
        "emergency department": "emergency ed er accident",
        "care home": "nursing care+home residential snf",
        "transfer": "transfer* hospital",
        "home or clinic": "home clinic residence gp physician",
    },
    "care": {
        "": "step+down stepdown outreach",
        "icu": names.INTENSIVE_CARE,
        IRRELEVANT: "ward clinic theatre* operating recovery pacu outpatient* emergency radiology floor unit",
    },
    "booking_category": {
        "surgery": "surg* operation theatre* case+request",
        "other": "lab* imaging radiology referral diet* nursing consult* therapy",
    },
    "category": {
        "": "lab* chemistry haematology hematology",
        IRRELEVANT: "vital* social imaging radiology microbiology survey flowsheet* smartdata assessment*",
    },
    "diagnosis": {
        "": _DOUBT,
        "icd10 I50.9": "heart+failure cardiac+failure chf ccf",
        "icd10 I21.9": "myocardial+infarction stemi nstemi",
        "icd10 J44.9": "copd chronic+obstructive",
        "icd10 J45.9": "asthma",
        "icd10 I48.9": "atrial+fibrillation",
        "icd10 I73.9": "peripheral+vascular+disease",
        "icd10 F03": "dementia",
        "icd10 K74.6": "cirrhosis",
        "icd10 M06.9": "rheumatoid+arthritis",
        "icd10 I10": "essential+hypertension",
    },
}
_PATTERNS = {
    kind: [(any_of(words.split()), meaning) for meaning, words in meanings.items()]
    for kind, meanings in _BY_WORDS.items()
}
_ICD10 = re.compile(r"\b[A-Z]\d\d\.\d[0-9A-Z]{0,3}\b")
_SHORTEST_ABBREVIATION = 4


def suggestion(kind: str, coding: Coding, lookups: Lookups) -> str:
    """Empty if the name gives no hint."""
    name = coding.display or coding.code
    if kind == "test":
        if (test := names.blood_test_named(name)) in lookups.local_meanings.choices(kind):
            return test or ""
        return IRRELEVANT if names.is_other_specimen(name) or names.is_other_test(name) else ""
    if kind == "unit":
        return _unit(coding, lookups)
    if kind == "drug":
        return _drug(name, lookups)
    if kind == "operation":
        return AN_OPERATION if lookups.operations.matching("snomed", "", name) else ""
    if kind == "diagnosis" and (code := _ICD10.search(f"{coding.code} {coding.display}")):
        return f"icd10 {code[0]}"
    words = words_of(name)
    return next((meaning for pattern, meaning in _PATTERNS.get(kind, ()) if pattern.search(words)), "")


def _unit(coding: Coding, lookups: Lookups) -> str:
    """A known unit with a remark after it: "g/L (calc)"."""
    written = unit_key(coding.code)
    fitting = [unit for unit in lookups.laboratory.units(coding.system) if written.startswith(unit_key(unit))]
    return max((unit for unit in fitting if "/" in unit or unit == "%"), key=len, default="")


def _drug(name: str, lookups: Lookups) -> str:
    """The drug that the first word is short for, if all that it could be are of one class."""
    first = next(iter(words_of(name).split()), "")
    found = {
        rule.name: word
        for rule in lookups.drugs.rules
        for word in reversed(rule.words)
        if len(first) >= _SHORTEST_ABBREVIATION and word.isalpha() and word.startswith(first)
    }
    return found.popitem()[1] if len(found) == 1 else ""
