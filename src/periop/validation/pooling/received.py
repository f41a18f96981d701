"""Reading hospitals' own results. They come from elsewhere, so each is checked as any input is."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator
from pydantic_core import from_json

from periop.errors import InputError, TableError
from periop.messages import Setting
from periop.results import Result
from periop.stats.estimate import Estimate, PoolingScale, normal_quantile
from periop.stats.meta_analysis import can_be_pooled, interval_about
from periop.stats.performance.units import POOLED_MEASURES, UnitPerformance
from periop.vocabulary.text import decode

_LARGEST_FILE = 200 * 2**20
_SCALES: dict[str, PoolingScale] = dict(zip(POOLED_MEASURES, ("logit", "log", "identity"), strict=True))
_Moderate = Annotated[float, Field(gt=-1e12, lt=1e12)]


class _Checked(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())


class _Figure(_Checked):
    estimate: _Moderate | None
    low: _Moderate | None
    high: _Moderate | None
    note: str | None
    standard_error: Annotated[float, Field(ge=0, lt=1e12)] | None
    scale: PoolingScale


class _Figures(_Checked):
    expected: Annotated[float, Field(ge=0, lt=1e12)] | None
    auroc: _Figure
    observed_expected: _Figure
    calibration_slope: _Figure

    @model_validator(mode="after")
    def _on_their_scales(self) -> Self:
        for name, scale in _SCALES.items():
            figure = getattr(self, name)
            if figure.estimate is not None and figure.standard_error:
                within = {"logit": 0 < figure.estimate < 1, "log": figure.estimate > 0, "identity": True}
                if figure.scale != scale or not within[scale] or figure.standard_error < 1e-12:
                    raise ValueError(f"{name} is impossible")
        return self


class _Counts(_Checked):
    n: Annotated[int, Field(gt=0, lt=10**12)]
    events: NonNegativeInt

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.events > self.n:
            raise ValueError("there are more events than patients")
        return self


class _Unit(_Counts, _Figures):
    pass


class ReceivedPredictor(_Checked):
    label: str
    kind: str
    model_digest: str | None
    model_outcome: str | None


class _Measured(ReceivedPredictor, _Figures):
    apparent: bool
    may_overlap: bool
    other_outcome: str | None
    units: dict[str, _Unit]


class _Settings(_Checked):
    level: Annotated[float, Field(ge=0.5, lt=1)]
    assume_normal: bool


class _Assumptions(_Checked):
    assumed: tuple[str, ...]


class ReceivedResult(_Checked):
    """What even a withheld result has."""

    table: str
    outcome: str
    event: str | None
    is_mortality: bool
    synthetic: bool
    settings: _Settings
    predictors: Annotated[Mapping[str, ReceivedPredictor], Field(min_length=1)]


class ReceivedFigures(ReceivedResult, _Counts):
    predictors: Annotated[Mapping[str, _Measured], Field(min_length=1)]
    rows: int | None
    eligible: int | None
    where: tuple[str, ...]
    reading: _Assumptions | None
    imputation: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _same_units(self) -> Self:
        if len({tuple(each.units) for each in self.predictors.values()}) > 1:
            raise ValueError("its predictors have different units")
        return self

    def performance(self, predictor: str, level: float) -> dict[str, UnitPerformance]:
        """By the name of each unit within it, or under an empty name if it is all one."""
        found = self.predictors[predictor]
        parts: dict[str, tuple[_Counts, _Figures]] = {
            name: (each, each) for name, each in found.units.items()
        }
        return {
            name: UnitPerformance(
                n=counts.n,
                events=counts.events,
                expected=figures.expected,
                **{measure: self._estimate(getattr(figures, measure), level) for measure in POOLED_MEASURES},
            )
            for name, (counts, figures) in (parts or {"": (self, found)}).items()
        }

    def _estimate(self, figure: _Figure, level: float) -> Estimate:
        found = Estimate(**figure.model_dump())
        if level == self.settings.level:
            return found
        if not can_be_pooled(found):
            return replace(found, low=None, high=None)
        margin = normal_quantile(level) * (found.standard_error or 0)
        low, high = interval_about(found.estimate or 0, margin, found.scale)
        return replace(found, low=low, high=high)


@dataclass(frozen=True, eq=False)
class Submission:
    """One result, under the name by which the report calls it."""

    name: str
    result: ReceivedResult
    path: Path | None


def receive(results: Sequence[object]) -> list[Submission]:
    """Each is a file, a result, its dictionary, a list of those, or a dictionary of them by name."""
    found = [
        _submission(name, source, number) for number, (name, source) in enumerate(_flat(results), start=1)
    ]
    # Hospitals that each send a result.json are told apart by their folders, and failing that by their order.
    in_folders = [
        f"{each.path.resolve().parent.name}/{each.path.name}" if each.path else each.name for each in found
    ]
    found = _renaming_clashes(found, in_folders)
    return _renaming_clashes(found, [f"{each.name} ({number})" for number, each in enumerate(found, start=1)])


def _renaming_clashes(found: Sequence[Submission], names: Sequence[str]) -> list[Submission]:
    uses = Counter(each.name for each in found)
    return [
        replace(each, name=name) if uses[each.name] > 1 else each
        for each, name in zip(found, names, strict=True)
    ]


def _flat(results: Sequence[object]) -> Iterator[tuple[str | None, object]]:
    for given in results:
        if isinstance(given, Mapping) and "predictors" not in given:
            yield from ((str(name), source) for name, source in given.items())
        elif isinstance(given, list | tuple | Iterator):
            yield from _flat(list(given))
        else:
            yield None, given


def _submission(name: str | None, source: object, number: int) -> Submission:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    plain = _read(path) if path else source.to_dict() if isinstance(source, Result) else source
    called = str(path or name or f"Result {number}")
    if not (isinstance(plain, Mapping) and {"predictors", "is_mortality", "table"} <= plain.keys()):
        raise _not_a_result(called)
    if "where" not in plain and "withheld" not in plain:
        raise TableError(
            "pool.earlier_version",
            "{file} is from an earlier version of periop, and has no standard errors. Validate again with this one.",
            file=called,
        )
    try:
        result = (ReceivedResult if plain.get("withheld") else ReceivedFigures).model_validate(plain)
    except ValidationError as error:
        first = error.errors()[0]
        raise TableError(
            "pool.damaged",
            "{file} is not as periop wrote it ({place}: {fault}). Ask for it again.",
            file=called,
            place=".".join(map(str, first["loc"])) or "as a whole",
            fault=first["msg"].removeprefix("Value error, "),
        ) from None
    return Submission(name or (path.stem if path else f"Result {number}"), result, path)


def _read(path: Path) -> object:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1) if os.fstat(file.fileno()).st_size <= _LARGEST_FILE else b""
    except OSError as error:
        raise TableError(
            "pool.unreadable", "Cannot read {file}: {why}.", file=path, why=error.strerror
        ) from error
    try:
        return from_json(decode(path, data, TableError))
    except ValueError:
        raise _not_a_result(str(path)) from None


def _not_a_result(name: str) -> InputError:
    return InputError(
        "pool.not_a_result",
        "{file} is not a whole result of `periop validate`.",
        "Each hospital validates with {json}, and sends what that prints.",
        file=name,
        json=Setting("json", True),
    )
