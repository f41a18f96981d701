"""Data sets that another program imputed, stacked in one table as by mice's ``complete(action = "long")``."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.cohort.imputation.plan import MOST_DATASETS, ROW_IDENTIFIERS
from periop.cohort.ledger import Ledger
from periop.cohort.load import Cohort
from periop.errors import TableError
from periop.messages import Setting

OTHER_DATASETS = "the same patients in the other data sets"


@dataclass(frozen=True, eq=False)
class StackedCohorts:
    """A cohort for each completed data set, and for the ``original`` if the table has it as number 0.

    ``patients`` gives every row its patient: by the table's identifier, or failing that by its place in its data set.
    """

    completed: list[Cohort]
    original: Cohort | None
    patients: IntArray
    original_of: IntArray | None
    """Each patient's row in the original."""

    @classmethod
    def of(cls, cohort: Cohort, column: str) -> Self:
        data = cohort.data
        found = data.categories(column)
        if (unnumbered := found.codes < 0).any():
            raise TableError(
                "imputation.unnumbered",
                "{place}: every row needs the number of its data set. The original's is 0.",
                place=data.place(column, int(unnumbered.argmax())),
            )
        original = next((code for code, label in enumerate(found.labels) if label in ("0", "0.0")), None)
        sizes = np.bincount(found.codes)
        if not 2 <= (count := len(sizes) - (original is not None)) <= MOST_DATASETS:
            raise TableError(
                "imputation.dataset_count",
                '{option} needs from 2 to {most} imputed data sets, and "{column}" numbers {count:,}.',
                option=Setting("imputation"),
                most=MOST_DATASETS,
                column=column,
                count=count,
            )
        patients = _patients(cohort, found.codes)
        members = [found.codes == code for code in range(len(sizes))]
        if any(not np.array_equal(np.sort(patients[rows]), np.arange(sizes[0])) for rows in members):
            raise TableError(
                "imputation.unlike_datasets",
                'The data sets that "{column}" numbers do not each hold the same patients once. They have from '
                "{fewest:,} to {most:,} rows.",
                "Stack whole data sets, with the original as number 0 or not at all.",
                column=column,
                fewest=int(sizes.min()),
                most=int(sizes.max()),
            )
        # An outcome that the original lacks, or on which the data sets disagree, was imputed.
        events = np.bincount(patients, cohort.outcome)
        imputed = (np.bincount(patients, ~cohort.known) > 0) | (events % len(sizes) > 0)
        if imputed.any() and original is None and not _identifier(cohort):
            raise TableError(
                "imputation.outcomes_differ",
                "The data sets' outcomes differ, so they were imputed, or the patients are in another order in each.",
                'Add a column called ".id" that says which patient each row is.',
            )
        known = ~imputed[patients]
        cohort = replace(cohort, known=known, outcome=cohort.outcome & known)
        cohorts = [_alone(cohort, rows) for rows in members]
        first = None if original is None else cohorts.pop(original)
        given = None if original is None else np.flatnonzero(members[original])
        return cls(cohorts, first, patients, None if given is None else given[np.argsort(patients[given])])

    @property
    def together(self) -> Cohort:
        """The rows that any completed data set includes, so that a column can be read alike in all."""
        first = self.completed[0]
        included = np.any([each.included for each in self.completed], axis=0)
        return replace(first, ledger=Ledger.of(len(included))).without(
            ~included, OTHER_DATASETS, filtered=True
        )

    def in_every_dataset(self, usable: Cohort) -> tuple[Cohort, list[IntArray]]:
        """The first data set, less any patient who is not ``usable`` in all; and those patients' rows in each."""
        first = self.completed[0]
        for reason, left_out in usable.reasons.items():
            first = first if reason == OTHER_DATASETS else first.without(left_out, reason)
        everywhere = np.bincount(self.patients, usable.included)[self.patients] == len(self.completed)
        first = first.without(~everywhere, "left out of another data set")
        wanted, found = self.patients[first.included], []
        for each in self.completed:
            rows = np.flatnonzero(each.included & everywhere)
            found.append(rows[np.argsort(self.patients[rows])][np.argsort(np.argsort(wanted))])
        return first, found


def _identifier(cohort: Cohort) -> str | None:
    # Names are matched without their punctuation, and a plain "id" may be a patient's who has several operations.
    return next((name for name in ROW_IDENTIFIERS if name in cohort.data.table.columns), None)


def _patients(cohort: Cohort, datasets: IntArray) -> IntArray:
    if name := _identifier(cohort):
        return np.unique(cohort.data.identifiers(name).codes, return_inverse=True)[1]
    order, places = np.argsort(datasets, kind="stable"), np.empty_like(datasets)
    places[order] = np.arange(len(order)) - np.searchsorted(datasets[order], datasets[order])
    return places


def _alone(cohort: Cohort, rows: BoolArray) -> Cohort:
    """One data set, whose exclusions count its own rows only."""
    alone = replace(cohort, ledger=Ledger.of(len(rows))).without(~rows, OTHER_DATASETS, filtered=True)
    for exclusion, left_out in zip(cohort.exclusions, cohort.reasons.values(), strict=True):
        alone = alone.without(left_out, exclusion.reason, filtered=exclusion.filtered)
    return alone.without(~cohort.known, "outcome unknown")
