"""The audit's types of procedure (its field 3.07)."""

import re
from enum import IntEnum

from periop.vocabulary.spelling import is_missing, name_key, plain


class ProcedureType(IntEnum):
    UNREADABLE = -1
    MISSING = 0
    BYPASS = 1
    NON_BYPASS = 2
    CATHETER = 3
    THORACIC = 4
    DIAGNOSTIC_CATHETER = 5
    SUPPORT = 6
    HYBRID = 7
    OTHER = 8
    EP_CATHETER = 10
    EP_SURGERY = 11


NO_TYPE = (ProcedureType.MISSING, ProcedureType.UNREADABLE)
HEART_SURGERY = (
    ProcedureType.BYPASS,
    ProcedureType.NON_BYPASS,
    ProcedureType.HYBRID,
    ProcedureType.EP_SURGERY,
)
REINTERVENTIONS = {
    "surgical": (*HEART_SURGERY, ProcedureType.THORACIC, ProcedureType.SUPPORT),
    "catheter": (ProcedureType.CATHETER, ProcedureType.EP_CATHETER),
}

_NUMBERS = {str(kind.value): kind for kind in ProcedureType} | {"9": ProcedureType.MISSING}
_WORDS = {name_key(kind.name): kind for kind in ProcedureType} | {
    "catheterintervention": ProcedureType.CATHETER,
    "diagnostic": ProcedureType.DIAGNOSTIC_CATHETER,
    "electrophysiologycatheter": ProcedureType.EP_CATHETER,
    "electrophysiologysurgery": ProcedureType.EP_SURGERY,
}


def parse_type(text: str) -> ProcedureType:
    """The type that a cell such as ``1. bypass`` gives: by its leading number, or else by its words."""
    if is_missing(text):
        return ProcedureType.MISSING
    if name_key(text) == "10hybrid":  # a known miscoding, which UCL's cleaning also corrects
        return ProcedureType.HYBRID
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?\D*", plain(text)):
        return _NUMBERS.get(number[1], ProcedureType.UNREADABLE)
    return _WORDS.get(name_key(text), ProcedureType.UNREADABLE)
