"""The hospitals, teams or surgeons that are compared, however their names are spelt."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from periop.arrays import BoolArray
from periop.cohort.load import Cohort
from periop.errors import InputError, TableError, listed
from periop.messages import Message, Setting
from periop.tables.columns.categories import Categories
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.spelling import DITTO_MARKS_AMONG_NAMES, plain

MOST_UNITS = 5000
_PUNCTUATION = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|['’\u2018`]|(?<=[^\W\d]) ?- ?(?=[^\W\d])")
_FOOTNOTE = re.compile(r"(?i)(?<=\S)\s*(?:[*†‡§¹²³⁴-⁹]+|\(cont(?:inued|'?d)?\.?\))$")
_BRACKETED_MARK = re.compile(
    r"(?<=\S)\s*(?:\([a-e1]\)|\[(?:[a-z]|(?:[Nn]ote ?)?\d\d?)]|\([Nn]ote ?\d\d?\)"
    r"|(?i:[(\[](?:revised|amended|corrected|updated|resubmitted|provisional)[)\]]))$"
)
_LONG_WORD = re.compile(r"[^\W\d]{5,30}")
_TITLE = re.compile(r"^(?:(?:mr|mrs|ms|miss|mx|dr|doctor|prof|professor|sir|dame)\b\.? *)+(?=\w)")
_LONGEST_NAME = 100


def check_unit_count(count: int, name: str) -> None:
    if count > MOST_UNITS:
        raise InputError(
            "units.too_many",
            '"{column}" has {count:,} different values, but at most {most:,} units can be compared.',
            column=name,
            count=count,
            most=MOST_UNITS,
            field="unit",
        )


def read_units(data: LoadedTable, name: str) -> tuple[Categories, list[Message]]:
    """Units, and warnings. Names that differ only in case, spacing, punctuation or a footnote's mark are one unit.

    Names that are a slip of the keyboard apart stay separate, and are pointed out.
    """
    data.require_written_out(name, DITTO_MARKS_AMONG_NAMES)
    found = data.categories(name)
    if not found.labels:
        raise TableError(
            "units.empty",
            '{table}, column "{column}": no row names a unit.',
            "Name another column with {option}.",
            table=data.table.name,
            column=name,
            option=Setting("unit"),
        )
    sizes = np.bincount(found.codes + 1, minlength=len(found.labels) + 1)[1:]
    spellings: dict[str, list[int]] = defaultdict(list)
    # "Leeds (a)" beside "Leeds" has a footnote, but "Ward (a)" beside "Ward (b)" has none.
    stems = [_BRACKETED_MARK.sub("", label) for label in found.labels]
    uses, names = Counter(stems), set(found.labels)
    for code, (label, stem) in enumerate(zip(found.labels, stems, strict=True)):
        bare = stem if uses[stem] == 2 and stem in names else label
        key = _PUNCTUATION.sub("", plain(_FOOTNOTE.sub("", bare)))
        spellings[key.replace("&", "and").replace(" ", "")].append(code)
    merged = np.full(len(found.labels) + 1, -1)
    for position, codes in enumerate(spellings.values()):
        merged[codes] = position
    labels = tuple(found.labels[max(codes, key=sizes.__getitem__)] for codes in spellings.values())
    warnings = []
    if joined := [
        _quoted([found.labels[c] for c in codes]) for codes in spellings.values() if len(codes) > 1
    ]:
        warnings.append(Message("units.joined", "Taken as one unit: {names}.", names=listed(joined, 5)))
    if alike := list(dict.fromkeys(map(_quoted, look_alikes(labels)))):
        warnings.append(
            Message(
                "units.alike",
                "Kept as separate units, though their names are nearly the same: {names}.",
                'To join them, put   values = {{ "..." = "..." }}   under [{column}] in a mapping file ({mapping}).',
                names=listed(alike, 5),
                column=name,
                mapping=Setting("mapping"),
            )
        )
    return Categories(merged[found.codes], labels), warnings


def units_among(units: Categories, rows: BoolArray) -> Categories:
    """The units of these rows, each of which has one, numbered afresh."""
    codes = units.codes[rows]
    present = np.bincount(codes, minlength=len(units.labels)) > 0
    return Categories((np.cumsum(present) - 1)[codes], tuple(compress(units.labels, present)))


def without_unknown_unit(cohort: Cohort, name: str) -> tuple[Cohort, Categories, list[Message]]:
    """The cohort less its rows that name no unit, and what `read_units` gives."""
    units, warnings = read_units(cohort.data, name)
    cohort = cohort.without(units.codes < 0, f"{name} missing")
    check_unit_count(len(units_among(units, cohort.included).labels), name)
    return cohort, units, warnings


def units_lost(cohort: Cohort, name: str) -> tuple[str, ...]:
    """The units that were asked for, and none of whose rows is still in, as when one never records an input."""
    units = read_units(cohort.data, name)[0]
    kept = set(units_among(units, cohort.included).labels)
    wanted = units_among(units, ~cohort.ledger.filtered & (units.codes >= 0))
    return tuple(label for label in wanted.labels if label not in kept)


def _quoted(labels: Sequence[str]) -> str:
    return " and ".join(f'"{label}"' for label in labels)


def look_alikes(labels: Sequence[str]) -> Iterator[list[str]]:
    """Groups that agree without a title, leading zeros, or one letter of a long word. "A" is not like "B"."""
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for label in labels:
        text = re.sub(r"(?<![\d.])0+(?=\d)", "", _TITLE.sub("", plain(label)))
        groups[text][label] = None
        for word in _LONG_WORD.finditer(text[:_LONGEST_NAME]):
            # A last letter often tells units apart, as in "WardA".
            for position in range(word.start(), word.end() - 1):
                groups[text[:position] + text[position + 1 :]][label] = None
    return (list(group) for group in groups.values() if len(group) > 1)
