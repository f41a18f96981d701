"""The questions that a model asks: a category with its levels, or a number with its unit."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from periop.errors import InputError, listed
from periop.vocabulary.schema import Many, Schema, require
from periop.vocabulary.spelling import level_key, name_key

_ABBREVIATIONS = {
    **{"y": "year", "yr": "year", "mo": "month", "mth": "month", "wk": "week", "d": "day", "hr": "hour"},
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

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        spellings = [self.key(text) for level in self.levels for text in (level.name, *level.synonyms)]
        require(len(set(spellings)) == len(spellings), f"two levels of {self.name} are spelt alike")
        named = {name for span in self.spans.values() for name in span}
        named |= {"yes_no": {"no", "yes"}}.get(self.spelling, set())
        named |= set() if self.unseen is None else {self.unseen}
        require(named <= set(self.level_names), f"{self.name} refers to a level that it does not have")
        require(all(self.spans.values()), f"{self.name} has a span with no levels")
        return self

    def key(self, text: str) -> str:
        """What is left of an answer once the differences that do not matter are removed."""
        key = level_key(text)
        return (key.replace(".", "") or key) if self.spelling == "code" else key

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


def _unit_key(unit: str) -> list[str]:
    unit = re.sub(r"(?i)(?:[x×] ?)?10[*^e]?(?=[39]\b|[39]/)", "10", unit)
    unit = re.sub(r"(?i)(?<=mm) (?=hg)", "", unit).replace(" per ", "/")
    words = re.sub(r" ?/ ?", "/", unit).replace("µ", "u").replace("μ", "u").replace("%", " percent").split()
    keys = (name_key(word).removesuffix("s") for word in words)
    return sorted(_ABBREVIATIONS.get(key, key) for key in keys)


Input = CategoryInput | NumberInput
TaggedInput = Annotated[Input, Field(discriminator="kind")]
