"""How people write names, categories and missing values."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from periop.vocabulary.states import State

UNCALCULATED = "#UNCALCULATED!"
"""Stands in a cell for a formula whose value the workbook does not hold."""

_ABSENT = frozenset({"", "null", "(null)", "<null>", "[null]", "(blank)", "(empty)", "\\n"})
DITTO_MARKS = frozenset(
    {'"', "''", "“", "”", "〃", "″", '-"-', '- " -', "-,,-", "-//-", "-do-", "- do -", "do."}
    | {"ditto", "-ditto-", "dito", "dto.", "idem", "as above", "same as above"}
)
"""In lower case. They stand for the cell above, which sorting or filtering may have changed."""
DITTO_MARKS_AMONG_NAMES = frozenset({"same", "as before", "see above", "^", "^^", "↑", ",,"})
"""Elsewhere these may be answers, as in "better, same, worse", but no hospital or surgeon is called so."""
_UNKNOWN = frozenset(
    {".", "-", "--", "---", "?", "??", "???", "na", "n/a", "n.a", "<na>", "nan", "nat", "nk", "n/k", "unk"}
    | {"unknown", "missing", "notknown", "notrecorded", "notspecified", "notstated", "notavailable"}
    | {"#null!"}  # what SPSS writes to a workbook for a missing value
    | {"notmeasured", "nottested", "nodata", "unrecorded", "n.k"}
)
# An error in any of Excel's languages or LibreOffice's, a column too narrow for its number, or a formula's text.
_FIGURES = re.compile(r"[0-9][0-9./:-]*")
_SPREADSHEET_FAULT = re.compile(
    r"#(?:#+|n/?[abdv]|[¡¿]?[^\W\d]+(?:/0)?[!?]|gettingdata)|err:\d{3}|=\$?[a-z.]+(?:\(|\$?\d).*"
)
_YES = frozenset({"yes", "y", "true", "t", "1", "1.0", *"✓✔✅"})
_NO = frozenset({"no", "n", "false", "f", "0", "0.0", *"✗✘❌"})
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufe0f\ufeff"))
"""For ``str.translate``: what comes with text that is copied from a web page."""
_SYMBOLS = str.maketrans({**dict.fromkeys("\u2010\u2011\u2012–—−", "-"), "≤": "<=", "≥": ">="}) | INVISIBLE
# A footnote's mark, which would otherwise become one more digit. Before a stroke it is a unit's power: 10⁹/L.
_FOOTNOTE = re.compile(r"(?<=[\d.,])(?=[⁰¹²³⁴-⁹₀-₉①-⑳]++(?! ?/))")
_WORDS_FOR_SIGNS = (
    (re.compile(r"^(?:less than|under|below) (?=\d)"), "<"),
    (re.compile(r"^(?:more than|greater than|over|above) (?=\d)"), ">"),
    (re.compile(r"(?<=[\d%]) to (?=\d)"), "-"),
    (re.compile(r"(?<=\d) (?:and|or) (?:over|older|above|more)$"), "+"),
)
_GRADES = ("i", "ii", "iii", "iv", "v", "vi")
_GRADE = r"(vi|iv|v|i{1,3}|[1-6])(?:[.,]0+)?(?: ?[-(]? ?e\)?)?"
_ASA = re.compile(
    rf"(?:asa[ _:-]*)?(?:ps[ _-]*)?(?:grade|class)? ?{_GRADE}"
    rf"(?: ?(?:-|/|or|to) ?(?:asa ?)?{_GRADE}| ?[-:.(] ?(?!.*\b(?:vi|iv|v|i+)\b)[a-z ,.()/-]{{4,}})?"
)


def plain(text: str) -> str:
    """Lower case, with one kind of space, dash and comparison sign."""
    text = " ".join(
        unicodedata.normalize("NFKC", text if text.isascii() else _FOOTNOTE.sub("^", text))
        .translate(_SYMBOLS)
        .casefold()
        .split()
    )
    # A spreadsheet's mark for "this is text", which our own CSV files carry.
    text = text.removeprefix("'").strip('"')
    for words, sign in _WORDS_FOR_SIGNS if " " in text else ():
        text = words.sub(sign, text)
    return text


@lru_cache(maxsize=65_536)
def name_key(text: str) -> str:
    """A column or input name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, plain(text)))


def name_stem(text: str) -> str:
    """The key of a column name without what is in brackets at its end: "Hb (g/L)" gives hb."""
    return name_key(re.split(r"[(\[]", text, maxsplit=1)[0])


@lru_cache(maxsize=4096)
def level_key(text: str) -> str:
    """A category without its case and spacing. Signs are kept: "<1" is not ">1", nor "A+" "A-"."""
    text = re.sub(r"(?<=[^\W\d])(?:-(?=[^\W\d])|\.$)|[ _%]", "", plain(text))
    return re.sub(r"(?<=\d),(?=\d)", ".", text)


def value_key(text: str) -> str:
    """``level_key``, with 3.0 the same as 3."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", level_key(text))


def state_of(text: str) -> State:
    """Whether a text holds a value, and if not, why not. "None" is a value."""
    if _FIGURES.fullmatch(text):
        return State.VALUE
    if text.strip().lower() in DITTO_MARKS:
        return State.UNREADABLE
    key = level_key(text)
    if key in _ABSENT:
        return State.ABSENT
    if key in _UNKNOWN:
        return State.UNKNOWN
    return State.UNREADABLE if _SPREADSHEET_FAULT.fullmatch(key) else State.VALUE


def is_missing(text: str) -> bool:
    """Whether a text holds no value, for whatever reason. That never means "no": for that, see `state_of`."""
    return state_of(text) is not State.VALUE


def is_initials(text: str) -> bool:
    return re.fullmatch(r"(?:[A-Z]\.?){2,3}", text) is not None


def mostly_initials(spellings: Iterable[str]) -> bool:
    """Whether a column with these different values holds initials, so that NA and NK may be people."""
    names = [text for text in spellings if not is_missing(text)]
    return 2 * sum(map(is_initials, names)) > len(names) > 1


def without_code(text: str) -> str:
    """The label of a value that is exported with its code, as in "2 - Urgent"."""
    return re.sub(r"^\s*\d\d?(?: ?[-.:=)] ?|, )(?=[A-Za-z]{2})", "", text)


def yes_or_no(text: str) -> bool | None:
    """True or False for the usual forms of yes and no, otherwise None."""
    key = level_key(without_code(text))
    return True if key in _YES else False if key in _NO else None


def asa_grades(text: str) -> list[str]:
    """The ASA grades, as Roman numerals, that the text allows: one for "ASA 3E", two for "II-III"."""
    match = _ASA.fullmatch(plain(text))
    if not match:
        return []
    ends = [int(end) - 1 if end.isdigit() else _GRADES.index(end) for end in match.groups() if end]
    return [grade.upper() for grade in _GRADES[min(ends) : max(ends) + 1]]
