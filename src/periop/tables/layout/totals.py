"""The words by which a row says that it is a total, an average, a note or a rule.

The patterns are for lower-case text, and are read by both Polars and ``re``.
"""

import re
from collections.abc import Sequence

from periop.vocabulary.spelling import plain

_COUNTED = (
    "(?:patients|cases|operations|procedures|records|rows|deaths"
    "|units?|hospitals?|cent(?:re|er)s?|sites?|trusts?|providers?|surgeons?|teams?|wards?|years?)"
)
_SURELY = (
    rf"(?:grand|overall)[ -]?totals?|totals|totals? ?(?:{_COUNTED}|\(?(?:n ?= ?)?\d+(?: {_COUNTED})?\)?)"
)
_SUM = (
    rf"{_SURELY}|(?:sub[ -]?)?totals?|.+ (?:sub-?)?totals?|totals?(?: for| of|,| -) .+|sum|overall|combined"
    rf"|all|(?:.+[ (])?all {_COUNTED}(?: combined)?\)?|(?:state|nation)[ -]?wide|national"
)
_SPREAD = r"st(?:andar)?d?\.? ?dev(?:iation|\.)?|iqr"  # not a bare SD, which is someone's initials
_AVERAGE = rf"(?:average|mean|median)(?: ?\((?:sd|range|{_SPREAD})\))?"
_COUNT = "count|patients|cases|deaths|mortality(?: rate)?"

SUMMARY = rf"(?:{_SUM}|{_AVERAGE}|{_SPREAD}|{_COUNT}|min|max|minimum|maximum) ?[:*]?"
NOTE = (
    r"\(?\d+ (?:row|record)(?:s|\(s\))?(?: \w+)?\)?\.?|page \d+(?: of \d+)?|end of (?:report|file|data)"
    r"|(?:source|notes?|key|completion time) ?:.*|total(?: \w+)? ?: ?\d.*|(?:printed|exported|generated|elapsed)[ :].*"
)
SET_ASIDE = (
    r"[(*]*(?:[a-z0-9:.]+ (?:- )?){0,3}\(?(?:exclu(?:ded|sions?)|cancell?(?:ed|ations)|withdra(?:wn|wals)|removed"
    r"|deleted|postponed|ineligible|duplicates|examples?|not (?:to be )?(?:includ|eligible|count|use|operated)).*"
)
"""The heading of rows that their keeper does not count."""
EXAMPLE = (
    r"[(*]*(?:(?:e\.?g\.?|ex\.)(?:[ :].*)?|examples?(?:[^a-z].*)?|.*\(example\)|dd[-/]mm[-/]y+|zz+ ?test.*|sample"
    r"|(?:test|sample|dummy)[ _-]?(?:patient|row|entry|record|data).*)"
)
DUMMY = (
    r"(?:zz+|xx+)[ _-]?(?:test|dummy).*|(?:test|dummy)[ _-]?(?:pt|pat)?[ _-]?\d*"
    r"|(?:test|dummy)[ ,_-]*(?:test|dummy|patient|do not use).*|patient,? (?:test|dummy)"
)
"""The identifier or name of a patient who was made up to try a system out."""
NAMES_PATIENT = (
    r"(?:patient|pat|pt)?(?:(?:sur|last|family|full)?name|id|mrn)|patient"
    r"|(?:patient|hospital|hosp|nhs|case|record|study)(?:id|no|num|number)"
)
"""The key of a heading under which a dummy may stand."""
CUT_SHORT = (
    r"\b(?:results?|output|export|report|rows|records) (?:(?:was|were|is|are|has been|have been) )?truncated"
    r"|exceeded the (?:allowed volume|(?:row|export) limit|maximum number of rows)"
    r"|(?:row|export|record) limit\b.{0,20}\b(?:reached|exceeded)|only the first [\d,]+ (?:rows|records)"
)
"""How a program says, somewhere in a note, that it has not exported every row."""
FOOTNOTE = (
    r"[*†‡§]+ ?[a-z]{2}.*"
    r"|(?:data|figures|report|last|as at|as of|extracted|updated|published|accessed|copyright|©) .*"
)
"""How a footnote may open, though a unit's name might too."""
RULE = r"[-=_*~:+]*[-=_*~]{3}[-=_*~:+]*|--|```\w*|\x1a"


def says_total(text: str) -> bool:
    """Whether a label, such as "North total" or "All hospitals", could name a sum of other rows."""
    return re.fullmatch(rf"\W*(?:{_SUM})\W*", plain(text)) is not None


def says_summary(text: str) -> bool:
    """Whether it could name a sum, or another statistic such as a mean."""
    return re.fullmatch(SUMMARY, plain(text)) is not None


def is_unmistakable(label: str) -> bool:
    """Whether such a label could be no patient's. A gastrectomy may be "Total", but not "Grand total" or "Mean:"."""
    return re.fullmatch(f"{_SURELY}|.*:", plain(label)) is not None


def are_dummies_rare(cells: Sequence[str]) -> bool:
    """In a table that is made up throughout, or split into "train" and "test", such a row is like any other."""
    return 10 * sum(re.fullmatch(DUMMY, cell.lower()) is not None for cell in cells) < len(cells)


def is_prose(cells: Sequence[str]) -> bool:
    """Whether these untrimmed cells are one note, which was parted at its commas."""
    first, *others = cells
    is_sentence = sum(word.isalpha() and word.islower() for word in first.split()) > 2 and first[0].isupper()
    is_note = is_sentence or re.fullmatch(f"{NOTE}|{FOOTNOTE}", plain(first)) is not None
    figures = sum(not any(map(str.isalpha, cell)) for cell in others)
    return is_note and bool(others) and figures < 2 and all(cell.startswith(" ") for cell in others)


def is_footer(first_cell: str) -> bool:
    """Whether a line that starts so is a note, a total or a rule, however few fields it has."""
    return re.fullmatch(f"{RULE}|{SUMMARY}|{NOTE}|{FOOTNOTE}", plain(first_cell)) is not None
