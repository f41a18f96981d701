"""A variable with many levels as one number: how much commoner each level is among those with the event.

With n1 events and n0 non-events at a level, and N1 and N0 in all, the value is ln[(n1/N1) / (n0/N0)].
Bihorac and others, Ann Surg 2019;269:652.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray

MIN_RECORDS = 100


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which records stand behind each level's value. It is settled without sight of the outcome.

    Level ``level[i]`` counts towards group ``group[i]``, and level j takes the value of group ``home[j]``.
    The last group serves unseen levels. ``names`` has the others.
    """

    names: tuple[str, ...]
    level: IntArray
    group: IntArray
    home: IntArray

    @classmethod
    def flat(cls, levels: Sequence[str], records: IntArray, least: int = MIN_RECORDS) -> Self:
        """Common levels stand alone and the rest are pooled. A pool that is itself rare gets the value 0."""
        common = records >= least
        home = np.where(common, np.cumsum(common) - 1, common.sum())
        counted = np.flatnonzero(common | (records[~common].sum() >= least))
        return cls(tuple(levels[i] for i in np.flatnonzero(common).tolist()), counted, home[counted], home)

    @classmethod
    def nested(
        cls,
        levels: Sequence[str],
        records: IntArray,
        lineage: Callable[[str], list[str]],
        least: int = MIN_RECORDS,
    ) -> Self:
        """Each code takes its first common ancestor in ``lineage(code)``, and failing that the root, 0.

        An ancestor's records include those of all its descendants.
        """
        lineages = [lineage(level) for level in levels]
        totals: Counter[str] = Counter()
        for ancestors, count in zip(lineages, records.tolist(), strict=True):
            for ancestor in ancestors:
                totals[ancestor] += count
        names = sorted(name for name, total in totals.items() if total >= least)
        number = {name: i for i, name in enumerate(names)}
        common = [[number[name] for name in ancestors if name in number] for ancestors in lineages]
        return cls(
            tuple(names),
            np.repeat(np.arange(len(levels)), [len(groups) for groups in common]),
            np.array([group for groups in common for group in groups], dtype=np.intp),
            np.array([groups[0] if groups else len(names) for groups in common], dtype=np.intp),
        )

    def values(self, codes: IntArray, outcome: BoolArray) -> FloatArray:
        """The value of each group, from patients whose levels are ``codes``."""
        counts = np.bincount(2 * codes + outcome, minlength=2 * len(self.home))
        return self._values(counts.reshape(-1, 2))

    def out_of_fold(self, codes: IntArray, outcome: BoolArray, folds: IntArray) -> FloatArray:
        """Each patient's value, learnt from the other folds so that their own outcome plays no part."""
        shape = (int(folds.max()) + 1, len(self.home), 2)
        cells = (folds * len(self.home) + codes) * 2 + outcome
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        tables = np.array([self._values(others)[self.home] for others in counts.sum(axis=0) - counts])
        return np.asarray(tables[folds, codes])

    def _values(self, counts: IntArray) -> FloatArray:
        size = len(self.names) + 1
        grouped = np.array([np.bincount(self.group, column[self.level], size) for column in counts.T])
        survivors, events = np.log(np.maximum(grouped, 0.5) / np.maximum(counts.sum(axis=0), 0.5)[:, None])
        return np.where(grouped.any(axis=0), events - survivors, 0.0)
