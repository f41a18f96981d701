"""Which internal validation to do, and the options that ask for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from periop.cohort.options import CohortOptions
from periop.development.resampling.columns import ResamplingColumns
from periop.errors import InputError
from periop.messages import Setting
from periop.options import belongs_elsewhere, check_between, check_choice, several
from periop.parallel.cluster import ClusterSource
from periop.parallel.tasks import EVERY_CORE, Workers, choose_workers
from periop.results import NOT_IN_JSON

Kind = Literal["bootstrap", "cv", "temporal", "split", "none"]
Progress = Callable[[int, int], object]
"""Told how many fits are done, and how many there are in all."""


@dataclass(frozen=True)
class Scheme:
    """How to validate. ``workers`` changes the time taken and nothing else."""

    kind: Kind
    resamples: int = 1000
    folds: int = 5
    repeats: int = 2
    test_share: float = 0.3
    seed: int = 0
    workers: Workers = field(default=EVERY_CORE, metadata=NOT_IN_JSON, compare=False)

    def __post_init__(self) -> None:
        check_choice("validation", self.kind, get_args(Kind))
        check_between("resamples", self.resamples, 10, 100_000)
        check_between("folds", self.folds, 2, 100)
        check_between("repeats", self.repeats, 1, 1000)
        check_between("test_share", self.test_share, 0.05, 0.95)
        check_between("seed", self.seed, 0, 2**63)

    def random(self, task: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, task])


class ValidationOptions(TypedDict, total=False):
    """How a new model is validated. See ``docs/reference/jobs/develop.md``."""

    validation: Kind | None
    resamples: int | None
    folds: int | None
    repeats: int | None
    test_share: float | None
    date: str | None
    test_from: object
    patient: str | Sequence[str] | None
    stratify: str | Sequence[str] | None
    seed: int | None
    workers: int | None
    cluster: ClusterSource | None


class FittingOptions(ValidationOptions, CohortOptions, total=False):
    """The keyword arguments that `develop` and `recalibrate` have in common."""


# The kinds of validation that each option belongs to. Giving it chooses the first.
_BELONGS_TO: dict[str, tuple[Kind, ...]] = {
    "date": ("temporal",),
    "test_from": ("temporal",),
    "resamples": ("bootstrap",),
    "folds": ("cv",),
    "repeats": ("cv",),
    "test_share": ("split", "temporal"),
}


def split_options(
    options: Mapping[str, Any], default: Scheme, unit: str | None = None
) -> tuple[Scheme, ResamplingColumns, Any]:
    """The validation that the options ask for, the columns that it needs, and the other options, for reading."""
    given = {name: value for name, value in options.items() if name in ValidationOptions.__annotations__}
    specific = [name for name in _BELONGS_TO if name in given]
    kind = given.get("validation") or (_BELONGS_TO[specific[0]][0] if specific else default.kind)
    numbers = {name: value for name, value in given.items() if name in Scheme.__annotations__}
    scheme = replace(default, kind=kind, **numbers)
    for name in specific:
        if kind not in _BELONGS_TO[name]:
            raise belongs_elsewhere("resampling.other_kind", name, "validation", kind, _BELONGS_TO[name])
    if kind == "temporal" and "date" not in given:
        raise InputError(
            "resampling.no_date",
            "A temporal split needs {option}, the column that puts operations in order.",
            option=Setting("date"),
            field="date",
        )
    if "test_from" in given and "test_share" in given:
        raise InputError(
            "resampling.two_splits",
            "Give either {options}, since each sets the other.",
            options=[Setting("test_from"), Setting("test_share")],
            field="test_from",
        )
    test_from = str(given["test_from"]) if "test_from" in given else None
    columns = ResamplingColumns(
        given.get("patient"), several(given.get("stratify")), unit, given.get("date"), test_from
    )
    workers = choose_workers(given.get("workers"), given.get("cluster"))
    reading = {name: value for name, value in options.items() if name not in given}
    return replace(scheme, workers=workers), columns, reading
