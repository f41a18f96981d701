"""The patients that a panel is fitted to, with each of its outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.development.design.dataset import Dataset
from periop.errors import counted

FEWEST_EVENTS = 20


@dataclass(frozen=True, eq=False)
class Endpoint:
    """An outcome, with each row's answer. ``happened`` is False where it is not ``known``."""

    name: str
    label: str
    happened: BoolArray
    known: BoolArray
    mortality: bool = False
    horizon_days: int | None = None

    def take(self, rows: IntArray) -> "Endpoint":
        return replace(self, happened=self.happened[rows], known=self.known[rows])

    def obstacle(self, clusters: IntArray) -> str | None:
        """Why it cannot be fitted, if it cannot. A patient counts once."""
        if not self.known.any():
            return "it is not known for any patient"
        for rows, had in ((self.happened, "had it"), (self.known & ~self.happened, "did not have it")):
            if (patients := len(np.unique(clusters[rows]))) < FEWEST_EVENTS:
                return f"too few events: {counted(patients, 'patient')} {had}, and {FEWEST_EVENTS} are needed"
        return None


@dataclass(frozen=True, eq=False)
class Sample:
    """Patients with the outcomes that are fitted. ``data.outcome`` is the rarest, by which folds are dealt."""

    data: Dataset
    complications: Sequence[Endpoint]
    deaths: Sequence[Endpoint]

    @property
    def endpoints(self) -> list[Endpoint]:
        return [*self.complications, *self.deaths]

    def take(self, rows: IntArray) -> "Sample":
        complications, deaths = (
            [each.take(rows) for each in kind] for kind in (self.complications, self.deaths)
        )
        return Sample(self.data.take(rows), complications, deaths)
