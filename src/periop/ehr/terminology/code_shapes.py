"""What a code of each system looks like. Text of another shape is none of its codes, whatever it is labelled."""

import re

_ICD10 = r"[A-Z]\d[0-9A-Z][.,]?[0-9A-Z-]{0,4}[*†+!]?"
_SHAPES = {
    system: re.compile(shape, re.IGNORECASE)
    for system, shape in {
        "icd10": _ICD10,
        "icd10cm": _ICD10,
        "icd9cm": r"(?:\d{1,5}|V\d{2,4}|E\d{3,4})(?:\.\d*|,\d\d?)?",
        "icd9proc": r"\d{1,4}(?:\.\d*|,\d\d?)?",
        "icd10pcs": r"[0-9BCDFGHX][0-9A-Z]{2,6}",
        "opcs4": r"[A-Z]\d\d\.?[0-9X-]?",
        "cpt": r"\d{3,5}|\d{4}[A-Z]|[A-Z]\d{4}",
    }.items()
}
_BETWEEN = re.compile(r"[\s,;|/()\[\]:&+]+")
_CPT_MODIFIERS = re.compile(r"(?<=\d{4}\w)(?:[-. ]\w\w\b)+")
_SHORTEST = 3


def codes_in(text: str, system: str) -> list[str]:
    """The codes in a cell, which may list several or give a name after each. None, if it is not of that system."""
    if (shape := _SHAPES.get(system)) is None or shape.fullmatch(text):
        return [text]
    found, is_list = [], True
    for word in filter(None, _BETWEEN.split(_CPT_MODIFIERS.sub("", text) if system == "cpt" else text)):
        is_code = len(word) >= _SHORTEST and shape.fullmatch(word) and any(map(str.isdigit, word))
        # Among words, only a dot tells a code from B12 or a year.
        if is_code and (is_list or "." in word):
            found.append(word)
        is_list &= bool(is_code)
    # A space may stand for the dot.
    return [text] if len(found) <= 1 and re.fullmatch(r"\w{2,4} \d\d?", text) else found
