"""The rare levels of a category, pooled or put with their ancestors."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from periop.arrays import IntArray

MIN_RECORDS = 100


@dataclass(frozen=True, eq=False)
class Grouping:
    """Level j is in group ``home[j]``, which is settled without sight of the outcome.

    The last group serves rare and unseen levels. ``names`` has the others.
    """

    names: tuple[str, ...]
    home: IntArray

    @classmethod
    def flat(cls, levels: Sequence[str], records: IntArray, least: int = MIN_RECORDS) -> Self:
        """Common levels stand alone and the rest are pooled."""
        common = records >= least
        home = np.where(common, np.cumsum(common) - 1, common.sum())
        return cls(tuple(levels[i] for i in np.flatnonzero(common).tolist()), home)

    @classmethod
    def nested(
        cls,
        levels: Sequence[str],
        records: IntArray,
        lineage: Callable[[str], list[str]],
        least: int = MIN_RECORDS,
    ) -> Self:
        """Each code takes its first common ancestor in ``lineage(code)``, and failing that the last group.

        An ancestor's records include those of all its descendants.
        """
        lineages = [lineage(level) for level in levels]
        totals: Counter[str] = Counter()
        for ancestors, count in zip(lineages, records.tolist(), strict=True):
            for ancestor in ancestors:
                totals[ancestor] += count
        names = sorted(name for name, total in totals.items() if total >= least)
        number = {name: i for i, name in enumerate(names)}
        homes = [next((number[name] for name in each if name in number), len(names)) for each in lineages]
        return cls(tuple(names), np.array(homes, dtype=np.intp))
