"""Finding the rows of a table of counts that are totals of other rows.

A row is a total if it says so and is large enough, or if it adds up other rows more exactly than chance explains.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.patients import joint_codes
from periop.tables.columns.categories import Categories
from periop.tables.layout.totals import says_total
from periop.vocabulary.spelling import plain

# The chance of so exact a sum among real units: below the first it is a total, and below the second in doubt.
_SURE, _POSSIBLE = 0.001, 0.01
_IN_DOUBT = (_SURE + _POSSIBLE) / 2
_MOST_CROSSED = 6
_AREA = re.compile(
    r"total|\b(?:all|overall|sum|combined|nation\w*|region\w*|state\w*|county|network|benchmark"
    r"|england|scotland|wales|ireland|uk|united kingdom|usa?|united states)\b"
)
_TOGETHER = re.compile(
    r"\b(?:all|overall|combined|(?:sub)?total)\b(?: (?:sites|hospitals|units|cent\w+|trusts)\b)?"
)
_AVERAGE = re.compile(r"\b(?:average|mean|median|target|benchmark)\W*$")
_COMPARISON = re.compile(
    r"\b(?:(?:last|previous|prev|prior|preceding|this|current)\W+(?:\w+ )?(?:year|yr|quarter|month|period|audit)s?"
    r"|year (?:before|ago|to date)|ytd|compar(?:ison|ators?)|baseline|peers?(?: group)?$)\b"
)
_YEAR = re.compile(r"(?:fy ?)?(?:19|20)\d\d(?:[-/]\d{2,4})?")
_INSTITUTION = re.compile(r"\b(?:hospital|cent(?:re|er)|infirmary|clinic|institute|trust|saints|unit)\b")


@dataclass(frozen=True)
class _Sum:
    """``rows`` add up ``parts``, as real units might with this ``chance``."""

    rows: IntArray
    parts: IntArray
    chance: float


@dataclass(frozen=True, eq=False)
class CountTable:
    """Counts are NaN where they are unknown. ``groupings`` are the table's other columns, such as year or region."""

    units: Categories
    cases: FloatArray
    deaths: FloatArray
    groupings: Sequence[Categories]

    def totals(self, rows: BoolArray, chosen: BoolArray) -> tuple[BoolArray, BoolArray]:
        """The rows that are totals, and those in doubt.

        They are sought among all the ``rows``. Totals that were ``chosen`` without their parts are the units.
        """
        sure, doubtful, spared = np.zeros((3, len(chosen)), dtype=bool)
        for found in self._sums(np.flatnonzero(rows)):
            kind = spared if not chosen[found.parts].any() else sure if found.chance < _SURE else doubtful
            kind[found.rows] = True
        if (spared & chosen).any():
            for found in self._sums(np.flatnonzero(chosen & ~sure)):
                (sure if found.chance < _SURE else doubtful)[found.rows] = True
        return sure & chosen, doubtful & ~sure & chosen

    def _sums(self, rows: IntArray) -> Iterator[_Sum]:
        """Totals, a layer at a time, and then what is in doubt among the rows that remain."""
        rules = (
            self._by_name,
            self._by_other_label,
            self._layers,
            self._groups,
            self._runs,
            self._namesakes,
            self._outweighing,
            self._comparisons,
        )
        while len(rows) > 1:
            doubts: list[_Sum] = []
            for rule in rules:
                found = [each for each in rule(rows) if each.chance < _POSSIBLE]
                if sure := [each for each in found if each.chance < _SURE]:
                    yield from sure
                    rows = np.setdiff1d(rows, np.concatenate([each.rows for each in sure]))
                    break
                doubts += found
            else:
                yield from doubts
                return

    @cached_property
    def _known(self) -> FloatArray:
        """Each row's cases and deaths as far as they are known, and 1 if its deaths are not."""
        return np.asarray(np.fmax(np.column_stack([self.cases, self.deaths, np.isnan(self.deaths)]), 0))

    @cached_property
    def _is_institution(self) -> BoolArray:
        return _rows_named(self.units, [bool(_INSTITUTION.search(plain(each))) for each in self.units.labels])

    @cached_property
    def _is_area(self) -> BoolArray:
        """Named as a total might be: like a country, or after a value in a column such as region."""
        areas = {
            plain(label) for grouping in self.groupings for label in grouping.labels if not label.isdigit()
        }
        names = map(plain, self.units.labels)
        named = _rows_named(self.units, [bool(_AREA.search(name)) or name in areas for name in names])
        return named & ~self._is_institution

    def _by_name(self, rows: IntArray) -> Iterator[_Sum]:
        """A gastrectomy may be "Total" too, so the row must hold its neighbours, or the two largest rows."""
        named = _rows_named(self.units, map(says_total, self.units.labels))[rows]
        averages = _rows_named(self.units, (bool(_AVERAGE.search(plain(each))) for each in self.units.labels))
        if averages[rows].any():
            yield _Sum(rows[averages[rows]], rows, 0)
        cases, stretch = self._known[rows, 0], np.cumsum(named)
        held, parts = (
            np.bincount(stretch, each * ~named, stretch[-1] + 1) for each in (cases, np.ones(len(rows)))
        )
        two_largest = np.sort(cases[~named])[-2:].sum()
        for at in np.flatnonzero(named):
            beside = slice(stretch[at] - 1, stretch[at] + 1)
            holds = np.where(parts[beside] > 1, cases[at] >= held[beside], cases[at] == held[beside])
            is_large = holds.any() or not self.cases[rows[at]] < two_largest
            yield _Sum(rows[at : at + 1], rows, 0 if is_large else _IN_DOUBT)

    def _by_other_label(self, rows: IntArray) -> Iterator[_Sum]:
        """A unit's row for "All" years, beside its rows for each."""
        for grouping in self.groupings:
            named = _rows_named(grouping, map(says_total, grouping.labels))
            if named[rows].any():
                for own in _split(rows, self.units.codes):
                    totals, parts = own[named[own]], own[~named[own]]
                    if len(totals) and len(parts):
                        excess = self._known[totals, 0].sum() - self._known[parts, 0].sum()
                        adds_up = excess == 0 or np.isnan(self.cases[own]).any()
                        yield _Sum(totals, parts, 0 if adds_up else _IN_DOUBT)

    def _layers(self, rows: IntArray) -> Iterator[_Sum]:
        """All of one unit's rows, or one level's, add up the rest; or half of it, if that has its own subtotals."""
        whole, grain = self._known[rows].sum(axis=0), self._grain(rows)
        for grouping in (self.units, *self.groupings):
            codes = grouping.codes[rows] + 1
            own, sizes = _summed(codes, self._known[rows]), np.bincount(codes)
            for layers in (1, 2):
                chance = _chance(own, (whole - own) / layers, grain) * layers * (1 + len(self.groupings))
                for code in np.flatnonzero(np.isfinite(chance) & (layers * sizes < len(rows) - sizes)):
                    totals = rows[codes == code]
                    # A real row is seldom even as large as several others together.
                    rarity = 2 ** -min(max((len(rows) - len(totals)) / len(totals) / layers - 2, 0), 3)
                    yield _Sum(totals, rows[codes != code], chance[code] * self._surprise(totals) * rarity)
        # Totals in a block of their own, above the units or below them.
        above = np.cumsum(self._known[rows], axis=0)
        for end in np.flatnonzero(2 * above[:, 0] == whole[0])[:1] + 1:
            totals, parts = sorted((rows[:end], rows[end:]), key=len)
            if len(totals) > 1 and 2 * len(totals) <= len(parts):
                total, summed = (self._known[each].sum(axis=0, keepdims=True) for each in (totals, parts))
                yield _Sum(totals, parts, float(_chance(total, summed, grain)[0]) * len(parts))

    def _groups(self, rows: IntArray) -> Iterator[_Sum]:
        """A row adds up the others of its year, region or unit, or those of its region in its year."""
        own, grain, columns = self._known[rows], self._grain(rows), [self.units, *self.groupings]
        for key in (*combinations(columns, 1), *combinations(columns[:_MOST_CROSSED], 2)):
            joint = joint_codes(key, len(self.cases))
            codes = joint[rows] + 1
            groups = dict(zip(np.unique(codes), _split(rows, joint), strict=True))
            chance = _chance(own, _summed(codes, own)[codes] - own, grain)
            tries = np.count_nonzero(np.bincount(codes) > 1) * (1 + len(self.groupings))
            found = [
                _Sum(rows[at : at + 1], groups[codes[at]][groups[codes[at]] != rows[at]], chance[at] * tries)
                for at in np.flatnonzero(chance < _POSSIBLE)
            ]
            yield from self._together(found, rows)

    def _runs(self, rows: IntArray) -> Iterator[_Sum]:
        """A row adds up those just above it or just below, or a unit the units there."""
        if not len(rows := rows[self._known[rows, 0] > 0]):
            return
        by_unit = sorted(_split(rows, self.units.codes), key=lambda own: own[0])
        if 1 < len(by_unit) < len(rows):
            yield from self._runs_of(np.concatenate(by_unit), np.array(list(map(len, by_unit))))
        yield from self._runs_of(rows, np.ones(len(rows), dtype=np.intp))

    def _runs_of(self, rows: IntArray, lengths: IntArray) -> Iterator[_Sum]:
        edges, here = np.append(0, np.cumsum(lengths)), np.arange(len(lengths))
        own = np.add.reduceat(self._known[rows], edges[:-1])
        running = np.vstack([np.zeros(3), np.cumsum(own, axis=0)])
        tries = 2 * (len(own) - np.searchsorted(np.sort(own[:, 0]), own[:, 0] / 2))
        for near, direction in ((here, -1), (here + 1, 1)):
            far = np.searchsorted(running[:, 0], running[near, 0] + direction * own[:, 0]).clip(max=len(own))
            chance = _chance(own, abs(running[far] - running[near]), self._grain(rows)) * abs(
                far - near
            ).clip(1)
            first, last = edges[np.minimum(near, far)], edges[np.maximum(near, far)]
            found = [
                _Sum(rows[edges[at] : edges[at + 1]], rows[first[at] : last[at]], chance[at] * tries[at])
                for at in np.flatnonzero(chance < _POSSIBLE)
            ]
            yield from self._together(found, rows)

    def _together(self, found: list[_Sum], rows: IntArray) -> Iterator[_Sum]:
        """Subtotals that divide most of the table between them support each other. Twins alone are no sum."""
        claimed, apart = np.zeros(len(self.cases), dtype=bool), []
        for each in sorted(
            found, key=lambda each: (-self._known[each.rows, 0].sum(), self._surprise(each.rows))
        ):
            if not claimed[members := np.append(each.rows, each.parts)].any():
                claimed[members] = True
                apart.append(each)
        several = [each for each in apart if len(each.parts) > len(each.rows)]
        chances = [each.chance * self._surprise(each.rows) for each in several]
        divide = len(several) > 1 and self._known[claimed, 0].sum() > 0.6 * self._known[rows, 0].sum()
        if divide and sum(map(math.log, chances)) - math.lgamma(len(several) + 1) < math.log(_SURE):
            yield from (_Sum(each.rows, each.parts, 0) for each in apart)
        else:
            yield from (
                _Sum(each.rows, each.parts, chance) for each, chance in zip(several, chances, strict=True)
            )

    def _namesakes(self, rows: IntArray) -> Iterator[_Sum]:
        """A row for "London" or "London (all)" adds up the units with London in their names, wherever they stand."""
        codes = self.units.codes[rows]
        sums, grain = _summed(codes + 1, self._known[rows])[1:], self._grain(rows)
        names = {int(code): plain(self.units.labels[code]) for code in np.unique(codes[codes >= 0])}
        having: defaultdict[str, set[int]] = defaultdict(set)
        for code, name in names.items():
            for word in re.findall(r"\w+", name):
                having[word].add(code)
        for code, name in names.items():
            words = re.findall(r"\w+", stem := _TOGETHER.sub("", name))
            sharing = sorted((having[word] for word in words), key=len) or [set()]
            if len(parts := list(set.intersection(*sharing) - {code})) > 1:
                own, summed = sums[[code]], sums[parts].sum(axis=0, keepdims=True)
                chance = float(_chance(own, summed, grain)[0])
                if stem != name and own[0, 0] >= 0.9 * summed[0, 0]:
                    chance = 0 if np.isfinite(chance) else _IN_DOUBT
                yield _Sum(rows[codes == code], rows[np.isin(codes, parts)], chance)

    def _outweighing(self, rows: IntArray) -> Iterator[_Sum]:
        """A total of counts that are suppressed, or not all listed, is larger than the rest together."""
        codes = self.units.codes[rows] + 1
        sizes = np.bincount(codes, self._known[rows, 0])
        largest, others = codes == np.argmax(sizes), np.sort(sizes[sizes > 0])[:-1]
        if (
            len(others) > 1
            and sizes.max() >= 0.98 * others.sum()
            and not self._is_institution[rows[largest][0]]
        ):
            suppressed = np.isnan(self.cases[rows[~largest]]).any() and len(others) > 2
            towers = len(others) > 5 and sizes.max() > 3 * others[-1]
            if suppressed or towers or self._is_area[rows[largest][0]]:
                yield _Sum(rows[largest], rows[~largest], _IN_DOUBT)

    def _comparisons(self, rows: IntArray) -> Iterator[_Sum]:
        """A row for "Last year" or "2022" among hospitals is there to compare them with."""
        names = list(map(plain, self.units.labels))
        are_numbered = any(re.search(r"\d\d", name) and not _YEAR.fullmatch(name) for name in names)
        found = [
            bool(_COMPARISON.search(name) or (_YEAR.fullmatch(name) and not are_numbered)) for name in names
        ]
        if 2 * sum(found) < len(found) and (named := _rows_named(self.units, found)[rows]).any():
            yield _Sum(rows[named], rows[~named], _IN_DOUBT)

    def _surprise(self, rows: IntArray) -> float:
        """A sum is less likely to be a coincidence under a name that suits a total, or under none."""
        return 0.02 if (self._is_area[rows] | (self.units.codes[rows] < 0)).all() else 1

    def _grain(self, rows: IntArray) -> int:
        """Round numbers add up to each other more often."""
        return max(int(np.gcd.reduce(self._known[rows, 0].astype(np.int64))), 1)


def _chance(total: FloatArray, parts: FloatArray, grain: int) -> FloatArray:
    """Roughly how often real counts would agree as well as these do; infinite where they do not agree."""
    unknown = (total[:, 2] > 0) | (parts[:, 2] > 0)
    deaths_agree = np.where(
        unknown, (total[:, 1] >= parts[:, 1]) | (total[:, 2] > 0), total[:, 1] == parts[:, 1]
    )
    # Two Poisson counts with a mean of d are equal once in the square root of 4 pi d.
    same_deaths = np.where(unknown, 0.5, 1 / np.sqrt(1 + 4 * np.pi * total[:, 1]))
    agree = (total[:, 0] == parts[:, 0]) & (total[:, 0] > 0) & deaths_agree
    return np.where(agree, grain / total[:, 0].clip(1) * same_deaths, np.inf)


def _rows_named(column: Categories, labels: Iterable[bool]) -> BoolArray:
    return np.array([*labels, False])[column.codes]


def _summed(codes: IntArray, counts: FloatArray) -> FloatArray:
    return np.column_stack([np.bincount(codes, column) for column in counts.T])


def _split(rows: IntArray, codes: IntArray) -> list[IntArray]:
    """The rows with each code, in the order of the codes."""
    ordered = rows[np.argsort(codes[rows], kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(codes[ordered])) + 1)
