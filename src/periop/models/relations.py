"""What a model file says of its answers among themselves: which follow from others, and which cannot all be true."""

from typing import Annotated

from pydantic import Field

from periop.models.terms import BandsTerm, LevelsTerm, NumberTerm
from periop.vocabulary.schema import Many, Schema

Factor = Annotated[LevelsTerm | BandsTerm | NumberTerm, Field(discriminator="kind")]


class Override(Schema):
    """With one of ``levels`` for ``input``, the derived answer is ``gives``, whatever the number."""

    input: str
    levels: Many[str] = Field(min_length=1)
    gives: str


class Derivation(Schema):
    """``input`` is the product of ``factors`` over that of ``divisors``. A category takes that number's band."""

    input: str
    factors: Many[Factor] = Field(min_length=1, max_length=16)
    divisors: Many[Factor] = Field((), max_length=16)
    unless: Override | None = None

    @property
    def numbers_from(self) -> tuple[str, ...]:
        """The inputs behind the number."""
        return tuple(dict.fromkeys(term.input for term in (*self.factors, *self.divisors)))

    @property
    def sources(self) -> tuple[str, ...]:
        return (*self.numbers_from, *([self.unless.input] if self.unless else []))


class Contradiction(Schema):
    """No patient can have, for every one of these inputs, one of the levels listed."""

    answers: dict[str, Annotated[Many[str], Field(min_length=1)]] = Field(min_length=2)
    note: str = Field(min_length=1)
