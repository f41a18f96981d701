"""Named lists of codes and words, such as the Charlson conditions or the drug classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from periop.errors import InputError
from periop.tables.columns.distinct import per_value

MOST_NAMES = 64
_RANGE = re.compile(r"([A-Z]*)(\d{1,7})-\1(\d{1,7})")
_WIDEST_RANGE = 10_000
_OPENING = 3
_WILD = re.compile(r"\?|\[[0-9A-Z]+\]")
_compiled = cache(re.compile)
"""A hospital uses few of the systems, so a pattern is compiled when it is first needed."""
_STEM_DIGITS = {"icd9cm": 3, "icd9proc": 2}


def lacks_zeros(code: str, system: str) -> bool:
    """Whether a number is too short to be an ICD-9 code, as 42 is once a spreadsheet has had 042."""
    match = re.fullmatch(r"(\d+)(?:\.\d+)?", code)
    return match is not None and len(match[1]) < _STEM_DIGITS.get(system, 0)


def code_key(code: str, system: str = "") -> str:
    """A code without its dots, spaces and case.

    Leading zeros are part of it. Those that a spreadsheet took from ICD-9 are put back: 38.9 is 038.9, not 389.
    Its dot may also have become a decimal comma.
    """
    stem, _, rest = "".join(code.split()).upper().partition(".")
    if not rest and system in _STEM_DIGITS and re.fullmatch(r"\d+,\d\d?", stem):
        stem, _, rest = stem.partition(",")
    if stem.isdigit():
        stem = stem.zfill(_STEM_DIGITS.get(system, 0))
    return stem + rest.replace(".", "")


@dataclass(frozen=True)
class Rule:
    """One row of a list.

    ``codes`` are prefixes, in which ``?`` is any character, ``[048]`` any of those, and ``C00-C26`` a range. An OMOP
    concept is never a prefix. ``words`` are looked for in a description: ``*`` is any letters, and ``+`` joins words
    that follow each other. In either, ``!`` marks an exception.
    """

    name: str
    systems: tuple[str, ...]
    codes: tuple[str, ...]
    words: tuple[str, ...] = ()
    group: str = ""


class CodeList:
    """With ``words_need_system``, a rule's words apply only to records in one of its systems."""

    def __init__(self, rules: Sequence[Rule], *, words_need_system: bool = False) -> None:
        self.rules = tuple(rules)
        self.names = tuple(dict.fromkeys(rule.name for rule in rules))
        self.systems = frozenset(system for rule in rules for system in rule.systems)
        if len(self.names) > MOST_NAMES:
            raise InputError(
                "lists.too_many_names",
                "it has {count} different names, and at most {most} are allowed.",
                count=len(self.names),
                most=MOST_NAMES,
            )
        self._words_need_system = words_need_system
        self._prefixes: dict[tuple[str, str], list[tuple[int, bool]]] = defaultdict(list)
        self._wildcards: dict[str, list[tuple[str, int, bool]]] = defaultdict(list)
        self._words: list[tuple[tuple[str, ...], int, bool]] = []
        for position, rule in enumerate(rules):
            self._learn(position, rule)
        # Most codes are in no list, and their first characters say so.
        self._openings = {prefix[:_OPENING] for _, prefix in self._prefixes}
        self._openings_decide = not self._wildcards and all(len(each) == _OPENING for each in self._openings)

    def _learn(self, position: int, rule: Rule) -> None:
        for wanted in (True, False):
            codes = [code_key(code).lstrip("!") for code in rule.codes if code.startswith("!") != wanted]
            wild = [code for code in codes if _WILD.search(code)]
            words = [word.lstrip("!") for word in rule.words if word.startswith("!") != wanted]
            for system in rule.systems:
                for prefix in (prefix for code in codes if code not in wild for prefix in _expanded(code)):
                    self._prefixes[system, prefix].append((position, wanted))
                if wild:
                    self._wildcards[system].append(("|".join(map(_form, wild)), position, wanted))
            if words:
                self._words.append((tuple(words), position, wanted))

    def codes_in(self, system: str) -> set[str]:
        return {code for each, code in self._prefixes if each == system}

    def matching(self, system: str, code: str, description: str = "") -> list[Rule]:
        """The rules that a record meets, in the list's order."""
        key = code_key(code, system)
        if not description and key[:_OPENING] not in self._openings and self._openings_decide:
            return []
        prefixes = [key] if system == "omop" else [key[: end + 1] for end in range(len(key))]
        hits = [hit for prefix in prefixes for hit in self._prefixes.get((system, prefix), ())]
        hits += [
            (at, wanted) for form, at, wanted in self._wildcards.get(system, ()) if _compiled(form).match(key)
        ]
        if description:
            words = words_of(description)
            hits += [
                (at, wanted)
                for form, at, wanted in self._words
                if (not self._words_need_system or system in self.rules[at].systems)
                and word_finder(form)(words)
            ]
        return [self.rules[at] for at, wanted in sorted(set(hits)) if wanted and (at, False) not in hits]

    def bits(self, *record: str) -> int:
        """The names that a record has, as one bit each."""
        found = self.matching(*record)
        return sum({self.bit(rule.name) for rule in found}) if found else 0

    def bit(self, name: str) -> int:
        return 1 << self.names.index(name) if name in self.names else 0

    def masks(self, system: pl.Series, code: pl.Series, *description: pl.Series) -> pl.Series:
        """``bits`` for each row."""
        return per_value(self.bits, pl.UInt64(), system, code, *description)

    def has(self, mask: pl.Expr, name: str) -> pl.Expr:
        return (mask & pl.lit(self.bit(name), pl.UInt64)) != 0


def words_of(text: str) -> str:
    """The words of a name in lower case and without accents, with a space on each side of each."""
    return " ".join(["", *re.findall(r"[^\W\d_]+", _unaccented(text).lower()), ""])


def _unaccented(text: str) -> str:
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    """Searches ``words_of`` a name for any of a rule's words."""
    forms = (re.escape(_unaccented(word).lower()) for word in words)
    return re.compile(
        " (?:{}) ".format("|".join(re.sub(r"\\[*?+]|\\\[(\w+)\\\]", _sign, form) for form in forms))
    )


@cache
def word_finder(words: tuple[str, ...]) -> Callable[[str], bool]:
    """As `any_of`. Most words are plain, and a set finds those without the cost of compiling them."""
    whole = frozenset(_unaccented(word).lower() for word in words if word.isalpha())
    wild = [word for word in words if not word.isalpha()]
    pattern = any_of(wild) if wild else None
    return lambda text: not whole.isdisjoint(text.split()) or bool(pattern and pattern.search(text))


def _sign(found: re.Match[str]) -> str:
    return f"[{found[1]}]" if found[1] else {"*": r"\S*", "?": r"\S", "+": " "}[found[0][1]]


def _form(code: str) -> str:
    return re.sub(r"\\\?|\\\[(\w+)\\\]", _sign, re.escape(code))


def _expanded(code: str) -> Iterator[str]:
    if "-" not in code:
        yield code
        return
    match = _RANGE.fullmatch(code)
    if not match or len(match[2]) != len(match[3]) or not 0 <= int(match[3]) - int(match[2]) <= _WIDEST_RANGE:
        raise InputError(
            "lists.bad_range",
            '"{written}" is not a range.',
            "Its ends must rise, and have the same letters and length, as in C00-C26.",
            written=code,
        )
    for number in range(int(match[2]), int(match[3]) + 1):
        yield f"{match[1]}{number:0{len(match[2])}d}"
