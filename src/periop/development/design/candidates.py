"""The candidate predictors: which columns can be fitted, and to which of the cohort's patients."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from periop.arrays import IntArray
from periop.cohort.load import Cohort
from periop.development.design.columns import check_read_alike, is_imputable, read_predictor, restricted
from periop.development.design.dataset import MISSING, Category, Number, Predictor
from periop.development.design.hierarchies import CodeSystem
from periop.development.design.questions import plausible_range
from periop.errors import InputError, TableError, listed
from periop.messages import Setting
from periop.tables.columns.loaded import entry_for
from periop.vocabulary.spelling import name_key
from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS, unknown_rows

_MOST_UNKNOWN = 0.1  # of the patients, beyond which we lose the predictor and keep them


@dataclass(frozen=True)
class Candidates:
    """The columns to predict from. ``complete_cases`` leaves out the rows that lack any of them.

    When ``imputing``, a row keeps its place if an answer is a range or unreadable, and that answer counts as missing.
    """

    names: Sequence[str]
    categorical: Sequence[str] = ()
    codes: Mapping[str, CodeSystem] = field(default_factory=dict)
    complete_cases: bool = False
    max_missing: float | None = None
    imputing: bool = False

    def check(self, cohort: Cohort, *outcomes: str) -> None:
        keys = [name_key(name) for name in self.names]
        table = cohort.data.table
        sources = [entry_for(table, name).columns for name in outcomes]
        for name, key in zip(self.names, keys, strict=True):
            if keys.count(key) > 1:
                raise InputError("predictors.twice", 'The predictor "{column}" is given twice.', column=name)
            if key == "intercept":
                raise InputError(
                    "predictors.intercept", 'A predictor cannot be called "intercept".', "Rename the column."
                )
            if entry_for(table, name).columns in sources:
                raise InputError(
                    "predictors.outcome",
                    '"{column}" is an outcome, so it cannot be a predictor too.',
                    column=name,
                )

    def read(self, cohort: Cohort) -> tuple[Cohort, list[Predictor], dict[str, str]]:
        """The cohort that can be fitted, its predictors, and why each of the other columns was set aside."""
        categorical = matched(self.categorical, self.names, "categorical").values()
        codes = {name: self.codes[given] for given, name in matched(self.codes, self.names, "codes").items()}
        lists, list_of_row = _lists_of_unknowns(cohort)
        set_aside, usable = {}, []
        for name in self.names:
            predictor, ranges = read_predictor(
                cohort.data, name, categorical=name in categorical, codes=codes.get(name), spans=self.imputing
            )
            check_read_alike(cohort.data, predictor.question)
            unknown = predictor.missing & unknown_rows(lists, name)[list_of_row]
            if self.imputing and is_imputable(restricted(predictor, cohort.included)):
                ranges = unknown = np.zeros_like(unknown)
            missing = predictor.missing & ~ranges & ~unknown
            share = missing[cohort.included].mean()
            if (unknown_share := unknown[cohort.included].mean()) > _MOST_UNKNOWN:
                set_aside[name] = f"unknown for {unknown_share:.1%} of patients"
            elif share == 1 or (self.max_missing is not None and share > self.max_missing):
                set_aside[name] = f"missing for {share:.1%} of patients"
            else:
                usable.append((predictor, ranges, unknown, missing))
        plausible = []
        for predictor, ranges, unknown, missing in usable:
            cohort, limited = _plausible(cohort, predictor)
            plausible.append(limited)
            name = predictor.question.name
            cohort = cohort.without(unknown, f"{name} unknown")
            if ranges.any():
                cohort = cohort.without(ranges & cohort.data.states(name).unreadable, f"{name} unreadable")
                cohort = cohort.without(ranges, f"{name} given only as a range")
            if self.complete_cases:
                cohort = cohort.without(missing, f"{name} missing")
        predictors = []
        for predictor in (restricted(each, cohort.included) for each in plausible):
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
            raise TableError(
                "predictors.none_usable", "No predictor can be used: {reasons}.", reasons=reasons
            )
        return cohort, predictors, set_aside


def _lists_of_unknowns(cohort: Cohort) -> tuple[list[str], IntArray]:
    """Where an extracted cohort's records could not be read. That is not the same as never measured."""
    if cohort.data.table.find(UNKNOWN_PREDICTORS) is None:
        return [""], np.zeros(len(cohort.data), dtype=np.intp)
    return cohort.data.texts(UNKNOWN_PREDICTORS)


def _plausible(cohort: Cohort, predictor: Predictor) -> tuple[Cohort, Predictor]:
    """Without the rows whose value no person can have, such as an age of 999: one alone would bend a line.

    The predictor takes the same limits, so that scoring refuses another unit or a code.
    """
    if not isinstance(predictor, Number) or (limits := plausible_range(predictor.question)) is None:
        return cohort, predictor
    question, values, (low, high) = predictor.question, predictor.values, limits
    odd, span = (values < low) | (values > high), f"{low:g} to {high:g} {question.unit}"
    if 2 * odd[cohort.included].sum() > (~predictor.missing)[cohort.included].sum():
        raise TableError(
            "predictors.implausible",
            '"{column}" is mostly outside {span}, which is implausible.',
            "If it is in another unit, declare that in {mapping}.",
            column=question.name,
            span=span,
            mapping=Setting("mapping"),
        )
    limited = replace(predictor, question=question.model_copy(update={"min": low, "max": high}))
    return cohort.without(odd, f"{question.name} implausible (outside {span})"), limited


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


def matched(names: Collection[str], predictors: Sequence[str], option: str) -> dict[str, str]:
    """The predictor that each of an option's ``names`` stands for, whatever its case and punctuation."""
    by_key = {name_key(name): name for name in predictors}
    for name in names:
        if name_key(name) not in by_key:
            raise InputError(
                "predictors.not_among",
                '{option} names "{column}", which is not one of the predictors.',
                option=Setting(option),
                column=name,
                field=option,
            )
    return {name: by_key[name_key(name)] for name in names}
