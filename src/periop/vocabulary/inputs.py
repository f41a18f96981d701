"""The questions that a model asks: a category with its levels, or a number with its unit."""

import math
import re
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from periop.arrays import BoolArray, FloatArray
from periop.errors import InputError, listed
from periop.vocabulary.schema import Many, Schema, require
from periop.vocabulary.spelling import level_key, name_key

_MOST_BANDED_LEVELS = 60
_ABBREVIATIONS = {
    **{"y": "year", "yr": "year", "mo": "month", "mth": "month", "wk": "week", "d": "day", "hr": "hour"},
    **{"yo": "year"},
    **{"kul": "103ul", "micromoll": "umoll", "mcmoll": "umoll", "gmdl": "gdl", "pound": "lb"},
    **{"beatsmin": "bpm", "beatmin": "bpm", "1min": "bpm", "cellsul": "ul", "mm3": "ul", "103mm3": "103ul"},
}


class Level(Schema):
    """One answer to a categorical input. ``risk`` is the risk that it states, as a judgement band does."""

    name: str
    label: str = ""
    help: str = ""
    synonyms: Many[str] = ()
    risk: float | None = Field(None, ge=0, le=1)


class _Question(Schema):
    name: str = Field(min_length=1)
    label: str
    help: str = ""
    synonyms: Many[str] = ()
    """Other names that its column may have."""


class NumberInput(_Question):
    """An input answered by a number in ``unit``. Values outside ``min`` to ``max`` are implausible."""

    kind: Literal["number"] = "number"
    unit: str = ""
    units: dict[str, Annotated[float, Field(gt=0)]] = {}
    """Other units, each with the factor that converts it to ``unit``."""
    min: float = -1e15
    max: float = 1e15
    whole: bool = False
    """Only whole numbers are possible, as for a count."""
    completed: bool = False
    """Ranges count completed units, as for age: "65-79" includes 79.9, and ">89" starts at 90."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        require(self.min < self.max, f"the min of {self.name} must be below its max")
        return self

    def factor(self, unit: str) -> float:
        """What a value in ``unit`` is multiplied by to be in this input's own unit."""
        factors = {self.unit: 1.0, **self.units}
        for known, factor in factors.items():
            if _unit_key(known) == _unit_key(unit):
                return factor
        if allowed := listed(filter(None, factors)):
            raise InputError(
                "value.unknown_unit", "is not in a unit of {name} ({units})", name=self.name, units=allowed
            )
        raise InputError("value.has_a_unit", "is not a plain number")


class MeasuredBand(Schema):
    """The level for numbers ``up_to`` and including a limit, or ``below`` one. The last band has neither."""

    level: str
    up_to: float | None = None
    below: float | None = None

    @property
    def highest(self) -> float:
        if self.below is not None:
            return math.nextafter(self.below, -math.inf)
        return math.inf if self.up_to is None else self.up_to


class Measurement(NumberInput):
    """A number that answers a category, through the band that it falls in."""

    bands: Many[MeasuredBand] = Field(min_length=2)
    mistaken_for: str = ""
    """What else a bare number could be. One is then refused, unless its column is named for this measurement."""

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        limits = [band.highest for band in self.bands]
        require(all(None in (band.up_to, band.below) for band in self.bands), "a band has one limit")
        require(limits == sorted(set(limits)), f"the bands of {self.name} must rise")
        require(limits[-1] == math.inf, f"the last band of {self.name} has no limit")
        return self

    def is_called(self, written: str) -> bool:
        return name_key(written) in map(name_key, (self.name, *self.synonyms))


class CategoryInput(_Question):
    """An input answered by one of its levels."""

    kind: Literal["category"] = "category"
    levels: Many[Level] = Field(min_length=1)
    spans: dict[str, tuple[str, ...]] = {}
    """Answers that could mean any of several levels, such as "general surgery"."""
    spelling: Literal["plain", "yes_no", "asa", "code"] = "plain"
    """``code`` ignores dots and takes the level that is the answer's longest prefix."""
    unseen: str | None = None
    """The level for an answer that is none of the others. Without it such an answer is refused."""
    measurement: Measurement | None = None

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        spellings = [self.key(text) for level in self.levels for text in (level.name, *level.synonyms)]
        require(len(set(spellings)) == len(spellings), f"two levels of {self.name} are spelt alike")
        named = {name for span in self.spans.values() for name in span}
        named |= {"yes_no": {"no", "yes"}}.get(self.spelling, set())
        named |= set() if self.unseen is None else {self.unseen}
        if self.measurement:
            named |= {band.level for band in self.measurement.bands}
            require(len(self.levels) <= _MOST_BANDED_LEVELS, f"{self.name} has too many levels for bands")
        require(named <= set(self.level_names), f"{self.name} refers to a level that it does not have")
        require(all(self.spans.values()), f"{self.name} has a span with no levels")
        return self

    def key(self, text: str) -> str:
        """What is left of an answer once the differences that do not matter are removed."""
        key = level_key(text)
        return (key.replace(".", "") or key) if self.spelling == "code" else key

    def levels_between(self, low: FloatArray, high: FloatArray) -> BoolArray:
        """For each range of the measurement, whether it reaches into each level."""
        assert self.measurement
        reached, floor = np.zeros((len(low), len(self.levels)), dtype=bool), -math.inf
        for band in self.measurement.bands:
            reached[:, self.level_names.index(band.level)] |= (high > floor) & (low <= band.highest)
            floor = band.highest
        return reached

    @cached_property
    def level_names(self) -> tuple[str, ...]:
        return tuple(level.name for level in self.levels)

    @cached_property
    def meanings(self) -> dict[str, tuple[int, ...]]:
        """The positions of the levels that each known spelling allows."""
        position = {name: index for index, name in enumerate(self.level_names)}
        known: dict[str, tuple[int, ...]]
        known = {self.key(level.label): (position[level.name],) for level in self.levels if level.label}
        known |= {self.key(text): tuple(position[name] for name in span) for text, span in self.spans.items()}
        for index, level in enumerate(self.levels):
            known |= {self.key(text): (index,) for text in (level.name, *level.synonyms)}
        return known


def _unit_key(unit: str) -> list[str]:
    unit = re.sub(r"(?i)(?:[x×] ?)?10[*^e]?(?=[39]\b|[39]/)", "10", unit)
    unit = re.sub(r"(?i)(?<=mm) (?=hg)", "", unit).replace(" per ", "/").removesuffix(" old")
    words = re.sub(r" ?/ ?", "/", unit).replace("µ", "u").replace("μ", "u").replace("%", " percent").split()
    keys = (name_key(word).removesuffix("s") for word in words)
    return sorted(_ABBREVIATIONS.get(key, key) for key in keys)


Input = CategoryInput | NumberInput
TaggedInput = Annotated[Input, Field(discriminator="kind")]


def number_in(question: Input) -> NumberInput | None:
    """The number that answers this question, if one can."""
    return question if isinstance(question, NumberInput) else question.measurement
