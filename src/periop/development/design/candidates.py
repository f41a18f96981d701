"""From a table's cohort to the patients that are fitted: who is in, and how they are to be held out."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray
from periop.cohort.load import Cohort
from periop.cohort.patients import patient_codes
from periop.development.design.columns import (
    check_read_alike,
    periods,
    read_predictor,
    restricted,
)
from periop.development.design.dataset import MISSING, Category, Dataset, Predictor
from periop.development.design.hierarchies import CodeSystem
from periop.errors import InputError, TableError, counted, listed
from periop.options import several
from periop.stats.performance.discrimination import one_sided
from periop.tables.columns.loaded import entry_for
from periop.vocabulary.spelling import name_key

_MOST_BLOCKS = 50


@dataclass(frozen=True)
class Candidates:
    """The columns to predict from. ``complete_cases`` leaves out the rows that lack any of them."""

    names: Sequence[str]
    categorical: Sequence[str] = ()
    codes: Mapping[str, CodeSystem] = field(default_factory=dict)
    complete_cases: bool = False
    max_missing: float | None = None

    def check(self, cohort: Cohort, outcome: str) -> None:
        keys = [name_key(name) for name in self.names]
        table = cohort.data.table
        for name, key in zip(self.names, keys, strict=True):
            if keys.count(key) > 1:
                raise InputError(f'The predictor "{name}" is given twice.')
            if key == "intercept":
                raise InputError('A predictor cannot be called "intercept". Rename the column.')
            if entry_for(table, name).columns == entry_for(table, outcome).columns:
                raise InputError(f'"{name}" is the outcome, so it cannot be a predictor too.')

    def read(self, cohort: Cohort) -> tuple[Cohort, list[Predictor], dict[str, str]]:
        """The cohort that can be fitted, its predictors, and why each of the other columns was set aside."""
        categorical = matched(self.categorical, self.names, "--categorical").values()
        codes = {name: self.codes[given] for given, name in matched(self.codes, self.names, "--code").items()}
        set_aside, usable = {}, []
        for name in self.names:
            predictor, ranges = read_predictor(
                cohort.data, name, categorical=name in categorical, codes=codes.get(name)
            )
            check_read_alike(cohort.data, predictor.question)
            missing = predictor.missing & ~ranges
            share = missing[cohort.included].mean()
            if share == 1 or (self.max_missing is not None and share > self.max_missing):
                set_aside[name] = f"missing for {share:.1%} of patients"
            else:
                usable.append((predictor, ranges, missing))
        for predictor, ranges, missing in usable:
            cohort = cohort.without(ranges, f"{predictor.question.name} given only as a range")
            if self.complete_cases:
                cohort = cohort.without(missing, f"{predictor.question.name} missing")
        predictors = []
        for predictor in (restricted(each, cohort.included) for each, _, _ in usable):
            if predictor.missing.all() or (predictor.values == predictor.values[0]).all():
                set_aside[predictor.question.name] = "the same for every patient"
            else:
                predictors.append(predictor)
        set_aside |= _repeated_gaps(predictors)
        return cohort, [each for each in predictors if each.question.name not in set_aside], set_aside

    def read_some(self, cohort: Cohort) -> tuple[Cohort, list[Predictor], dict[str, str]]:
        """`read`, for a model that has no other predictors."""
        cohort, predictors, set_aside = self.read(cohort)
        if not predictors:
            reasons = listed(f"{name} is {why}" for name, why in set_aside.items())
            raise TableError(f"No predictor can be used: {reasons}.")
        return cohort, predictors, set_aside


def _repeated_gaps(predictors: Sequence[Predictor]) -> dict[str, str]:
    """Columns of only no and blanks, whose blanks are another's too, such as a disease that nobody had.

    They add nothing, and a model that asked for one could give no risk to a patient who has the disease.
    """

    def only_no(predictor: Predictor) -> bool:
        return isinstance(predictor, Category) and predictor.question.level_names == ("no", MISSING)

    owners: dict[bytes, str] = {}
    repeated = {}
    for predictor in sorted(predictors, key=only_no) if any(map(only_no, predictors)) else ():
        name = predictor.question.name
        owner = owners.setdefault(np.packbits(predictor.missing).tobytes(), name)
        if owner != name and only_no(predictor):
            repeated[name] = f"never yes, and missing only where {owner} is"
    return repeated


@dataclass(frozen=True)
class ResamplingColumns:
    """The columns that say how patients are related, which resampling has to respect."""

    patient: str | Sequence[str] | None = None
    stratify: Sequence[str] = ()
    tune_by: str | None = None
    date: str | None = None
    test_from: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (*several(self.patient), *self.stratify, self.tune_by, self.date) if name]

    def with_dates(self, cohort: Cohort) -> Cohort:
        """The cohort without the rows that a temporal split could not place."""
        if self.date is None:
            return cohort
        return cohort.without(np.isnan(self._times(cohort, self.date)), f"{self.date} unknown")

    def split_in_time(self, cohort: Cohort, test_share: float) -> tuple[BoolArray | None, str | None]:
        """The included rows to test on, and the date or number at which they start."""
        if self.date is None:
            return None, None
        times = self._times(cohort, self.date)[cohort.included]
        if self.test_from is None:
            rising = np.sort(times)
            after_first = min(rising.searchsorted(rising[0], "right"), len(rising) - 1)
            start = rising[max(int(len(rising) * (1 - test_share)), after_first)]
        else:
            try:
                start = (
                    np.datetime64(self.test_from, "D") if times.dtype.kind == "M" else float(self.test_from)
                )
            except ValueError as error:
                example = "a date like 2024-03-31" if times.dtype.kind == "M" else "a number"
                raise InputError(
                    f'--test-from must be {example}, not "{self.test_from}".', field="test_from"
                ) from error
        later, written = times >= start, f"{start:.15g}" if isinstance(start, float) else str(start)
        if later.all() or not later.any():
            side = "before" if later.all() else "at or after"
            raise InputError(f"No patient's {self.date} is {side} {written}. Choose another --test-from.")
        return later, written

    def _times(self, cohort: Cohort, name: str) -> NDArray[Any]:
        """Dates, or plain numbers such as years and day numbers."""
        as_dates = cohort.data.kind(name, as_time=True) == "date" or re.fullmatch(
            r"\d{4}-\d\d-\d\d", self.test_from or ""
        )
        return cohort.data.dates(name) if as_dates else cohort.data.numbers(name)

    def arrange(
        self, cohort: Cohort, predictors: Sequence[Predictor], later: BoolArray | None = None
    ) -> Dataset:
        """The included rows as `Dataset`. ``predictors`` must hold just those rows."""
        table, rows = cohort.data, cohort.included
        outcome = cohort.outcome[rows]
        if obstacle := one_sided(int(outcome.sum()), int((~outcome).sum())):
            raise TableError(
                f"A model cannot be fitted to {counted(len(outcome), 'row')} in which {obstacle}."
            )
        strata = None
        if self.stratify:
            groups = np.column_stack([periods(table, name)[rows] for name in self.stratify])
            strata = np.unique(groups, axis=0, return_inverse=True)[1]
        units = periods(table, self.tune_by)[rows] if self.tune_by else None
        if units is not None and not 2 <= (count := len(np.unique(units))) <= _MOST_BLOCKS:
            raise InputError(
                f'--tune-by leaves out one value of "{self.tune_by}" at a time, so it needs from 2 to '
                f"{_MOST_BLOCKS} of them, not {count:,}.",
                field="tune_by",
            )
        patients = patient_codes(table, several(self.patient))[rows] if self.patient else None
        return Dataset.of(predictors, outcome, patients=patients, units=units, strata=strata, later=later)


def matched(names: Collection[str], predictors: Sequence[str], option: str) -> dict[str, str]:
    """The predictor that each of an option's ``names`` stands for, whatever its case and punctuation."""
    by_key = {name_key(name): name for name in predictors}
    for name in names:
        if name_key(name) not in by_key:
            raise InputError(f'{option} names "{name}", which is not one of the predictors.')
    return {name: by_key[name_key(name)] for name in names}


def in_table_order(values: FloatArray, data: Dataset, cohort: Cohort) -> FloatArray:
    """A value for each row of the table, from one for each row of ``data``. Excluded rows get NaN."""
    spread = np.full(len(cohort.included), np.nan)
    spread[np.flatnonzero(cohort.included)[data.rows]] = values
    return spread
