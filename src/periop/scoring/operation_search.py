"""Ranking operations' names against what somebody typed: abbreviated, in any order, with extra words or a slip."""

import math
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, lru_cache
from itertools import takewhile
from os.path import commonprefix
from pathlib import Path

from periop.vocabulary.spelling import plain

_MOST_WORDS = 16
_SIDES = {"left": "right", "right": "left"}
_ENDINGS = {"ectomy": "removal", "plasty": "repair", "pexy": "repair", "rrhaphy": "repair"}

# How much each kind of likeness counts, against 1 for the same word in the name.
_IN_ALSO, _ALIKE, _BEGUN, _MISSPELT, _SAME_STEM, _INSIDE = 0.9, 0.85, 0.85, 0.8, 0.65, 0.55
_QUALIFIER, _REASON, _WORD_UNTYPED, _MARKED_UNTYPED, _OTHER_SIDE = 0.4, 0.5, 0.025, 0.1, 0.3
_COMMON, _SHARE_OF_BEST = 1.2, 0.5

_Scores = dict[int, float]


def words_in(text: str) -> list[str]:
    """Lower case, with British and American spellings, and plurals, made the same."""
    text = plain(text).replace("’", "'").replace("'", "").replace("#", " fracture ")
    for british, american in (("ae", "e"), ("oe", "e"), ("our", "or"), ("z", "s")):
        text = re.sub(rf"{british}(?!s?\b)|(?<=tum){british}", american, text)
    return [re.sub(r"(?<=\w{3})(?<![isu])s$", "", word) for word in re.findall(r"[^\W_]+", text)]


@dataclass(frozen=True)
class _Usage:
    """``operation_words.toml``."""

    ignored: frozenset[str]
    before_a_reason: frozenset[str]
    qualifiers: frozenset[str]
    marked: frozenset[str]
    routes: frozenset[str]
    alike: dict[tuple[str, ...], list[tuple[str, ...]]]
    reworded: dict[str, str]


@cache
def _usage() -> _Usage:
    lists = tomllib.loads(Path(__file__).with_name("operation_words.toml").read_text(encoding="utf-8"))
    groups = [[tuple(words_in(each)) for each in group.split(",")] for group in lists.pop("alike")]
    alike = {phrase: group for group in groups for phrase in group}
    rules = lists.pop("reworded")
    sets = {name: frozenset(words_in(text)) for name, text in lists.items()}
    return _Usage(**sets, alike=alike, reworded=rules)


@lru_cache(maxsize=4096)
def _meanings(text: str) -> frozenset[tuple[str, ...]]:
    """Each word or known phrase under the first of its group, without those that say nothing of the operation."""
    alike, phrases = _usage().alike, _phrases(words_in(text))
    return frozenset(alike.get(phrase, [phrase])[0] for phrase, weight in phrases if weight == 1)


def wordings(text: str) -> Iterator[str]:
    """A booking's operation without its reason: as it was written, and then as lists name it."""
    usage, written = _usage(), re.findall(r"[^\W_]+|#", re.sub("['’]", "", text))
    words = list(takewhile(lambda word: word.lower() not in usage.before_a_reason, written))
    # A repair "for a recurrent hernia" is another operation than a first one.
    words += [word for word in written[len(words) :] if _is_marked(_meanings(word))]
    yield " ".join(words)
    for said, listed in usage.reworded.items():
        if (replaced := _meanings(said)) <= _meanings(" ".join(words)):
            words = [word for word in words if not _meanings(word) & replaced] + listed.split()
    yield " ".join(words)


def surely_named(text: str, entries: Sequence[tuple[str, str]]) -> list[int]:
    """Of entries' names and other words, those that a booking's wording certainly stands for, if for any.

    Each has every word of the text, but for a side or an urgency, and the text has the head of its name or
    its abbreviation. One that names no route may be open. A revision or the like counts only if it is named.
    One whose name is the text in another order stands alone.
    """
    usage, typed, found = _usage(), _meanings(text), []
    needed = typed - {(word,) for word in (*_SIDES, "emergency", "elective", "urgent")}
    for position, (name, also) in enumerate(entries):
        own, other, head = map(_meanings, (name, also, name.partition(",")[0]))
        held = own | other
        if not any(each[0] in usage.routes for each in held):
            held |= {("open",)}
        is_other_side = any((side,) in typed and (_SIDES[side],) in own - typed for side in _SIDES)
        is_abbreviated = any(word.isupper() and word in text.split() for word in also.split())
        is_unasked = _is_marked(own - typed) and not _is_marked(own & typed)
        if (
            needed
            and needed <= held
            and (head <= typed or is_abbreviated)
            and not (is_other_side or is_unasked)
        ):
            found.append(
                (position, own in (typed, needed) and usage.before_a_reason.isdisjoint(words_in(name)))
            )
    return [at for at, is_same in found if is_same] or [at for at, _ in found]


def _is_marked(meanings: frozenset[tuple[str, ...]]) -> bool:
    return any(each[0] in _usage().marked for each in meanings)


class OperationIndex:
    """Each entry has a name, other words for it, and whether it is common. A rare word counts for more."""

    def __init__(self, entries: Sequence[tuple[str, str, bool]]) -> None:
        usage = _usage()
        self._names = [set(words_in(name)) - usage.ignored - usage.before_a_reason for name, *_ in entries]
        self._common = [_COMMON if is_common else 1 for *_, is_common in entries]
        self._holders: dict[str, _Scores] = {}
        for position, (name, also, _) in enumerate(entries):
            named = words_in(name)
            implied = [
                word for ending, word in _ENDINGS.items() if any(each.endswith(ending) for each in named)
            ]
            weights = dict.fromkeys([*words_in(also), *implied], _IN_ALSO) | dict.fromkeys(named, 1)
            for word, weight in weights.items():
                self._holders.setdefault(word, {})[position] = weight

    def ranked(self, text: str) -> list[int]:
        """The positions of the entries that could be meant, best first."""
        usage, scores, typed = _usage(), dict[int, float](), set[str]()
        qualified: _Scores = {}
        for phrase, weight in dict(_phrases(self._joined(words_in(text)[:_MOST_WORDS]))).items():
            found, words = self._found(phrase)
            typed |= words
            qualifies = usage.alike.get(phrase, [phrase])[0][0] in usage.qualifiers
            sure = sum(likeness >= _MISSPELT * _IN_ALSO for likeness in found.values()) or len(found) or 1
            weight *= math.log(1 + len(self._names) / sure) * (_QUALIFIER if qualifies else 1)
            total = qualified if qualifies else scores
            for position, likeness in found.items():
                total[position] = total.get(position, 0) + weight * likeness
        scores = scores or dict.fromkeys(qualified, 0)
        for position in scores:
            untyped = self._names[position] - typed
            doubt = _WORD_UNTYPED * len(untyped - {"first"}) + _MARKED_UNTYPED * bool(untyped & usage.marked)
            doubt += _OTHER_SIDE * any(_SIDES.get(word) in typed for word in untyped)
            scores[position] = (
                (scores[position] + qualified.get(position, 0)) * self._common[position] / (1 + doubt)
            )
        least = _SHARE_OF_BEST * max(scores.values(), default=0)
        return sorted((at for at in scores if scores[at] >= least), key=lambda at: (-scores[at], at))

    def _joined(self, words: list[str]) -> list[str]:
        """With "hemi colectomy" and the like as one word, where the list has them so."""
        joined: list[str] = []
        for word in words:
            if joined and min(len(joined[-1]), len(word)) > 2 and joined[-1] + word in self._holders:
                joined[-1] += word
            else:
                joined.append(word)
        return joined

    def _found(self, phrase: tuple[str, ...]) -> tuple[_Scores, set[str]]:
        """How well each entry has this word or phrase, and the entries' words that stand for it."""
        alike = _usage().alike.get(phrase)
        like = {} if len(phrase) > 1 or (alike and len(phrase[0]) < 4) else self._like(phrase[0])
        ways: dict[tuple[str, ...], float] = {(word,): likeness for word, likeness in like.items()}
        if alike:
            ways |= dict.fromkeys(alike, _ALIKE) | {phrase: 1}
            ways[alike[0]] = 1 if len("".join(phrase)) < 4 else ways[alike[0]]
        found: _Scores = {}
        for words, likeness in ways.items():
            first, *others = (self._holders.get(word, {}) for word in words)
            for position, weight in first.items():
                if all(position in other for other in others):
                    found[position] = max(found.get(position, 0), likeness * weight)
        return found, {word for words in ways for word in words}

    def _like(self, typed: str) -> dict[str, float]:
        """The list's words that a typed one may stand for."""
        like = {word: likeness for word in self._holders if (likeness := _likeness(typed, word))}
        if len(typed) > 3 and max(like.values(), default=0) < _BEGUN:
            near = get_close_matches(typed, self._holders, 2, 0.82)
            near += [word for word in self._holders if len(word) == len(typed) and _is_one_slip(typed, word)]
            like |= {word: _MISSPELT * (1 if word == near[0] else _BEGUN) for word in near}
        return like


def _phrases(words: list[str]) -> Iterator[tuple[tuple[str, ...], float]]:
    """The words that count, singly or as a known phrase, each with its weight."""
    usage, weight = _usage(), 1.0
    while words:
        length = next((n for n in (3, 2) if tuple(words[:n]) in usage.alike), 1)
        phrase, words = tuple(words[:length]), words[length:]
        if phrase[0] in usage.before_a_reason and words:
            weight = _REASON
        elif phrase[0] not in usage.ignored:
            yield phrase, weight


def _likeness(typed: str, word: str) -> float:
    if word == typed:
        return 1
    if len(typed) > 1 and word.startswith(typed):
        return _BEGUN
    if len(typed) > 4 and word[:5] == typed[:5]:
        shared = len(commonprefix([typed, word]))  # noqa: RUF071 (these are words, not paths)
        return _SAME_STEM if shared >= max(min(len(typed), len(word)) - 2, 5) else 0
    return _INSIDE if len(typed) > 4 and typed in word else 0


def _is_one_slip(typed: str, word: str) -> bool:
    """Two letters swapped or, in a word long enough to tell, one wrong."""
    differing = [(a, b) for a, b in zip(typed, word, strict=True) if a != b]
    return (
        len(word) > 4 if len(differing) == 1 else len(differing) == 2 and differing[0] == differing[1][::-1]
    )
