"""The terms of a formula. Each gives a number per patient; a formula adds them or splits on them."""

import math
from abc import abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyval
from pydantic import Field, model_validator

from periop.arrays import FloatArray
from periop.link import expit, logit
from periop.vocabulary.schema import Many, Schema, require

_SMALLEST = np.finfo(np.float64).tiny
_CERTAIN = {"logit": 1.0, "logit_percent": 100.0}


def require_rising(values: tuple[float, ...], what: str) -> None:
    require(all(a < b for a, b in pairwise(values)), f"{what} must rise")


class _Term(Schema):
    label: str = ""
    """Shown in explanations; by default the input's label."""
    typical: float | None = None
    """The value that explanations measure from, such as the training mean. By default the lowest of a table."""


class LevelsTerm(_Term):
    """A value for each level of a category. Levels that are not listed give 0."""

    kind: Literal["levels"] = "levels"
    input: str
    values: dict[str, float]

    @cached_property
    def _tables(self) -> dict[tuple[str, ...], FloatArray]:
        return {}

    def table(self, levels: tuple[str, ...]) -> FloatArray:
        """The value at each of the input's levels."""
        if levels not in self._tables:
            self._tables[levels] = np.array([self.values.get(name, 0.0) for name in levels])
        return self._tables[levels]


class _NumericTerm(_Term):
    input: str

    @abstractmethod
    def at(self, numbers: FloatArray) -> FloatArray:
        """The term's value at each number."""

    @abstractmethod
    def _turning_points(self) -> list[float]:
        """Every number, other than the ends of a range, at which the term can be lowest or highest."""

    @cached_property
    def turning_points(self) -> FloatArray:
        return np.array(self._turning_points(), dtype=np.float64)

    def between(self, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The term's lowest and highest value over each range of numbers."""
        tried = np.vstack([low, high, np.clip(self.turning_points[:, None], low, high)])
        values = self.at(tried.ravel()).reshape(tried.shape)
        return values.min(axis=0), values.max(axis=0)


class BandsTerm(_NumericTerm):
    """A value for each band of a number. A number on an edge belongs to the band above it."""

    kind: Literal["bands"] = "bands"
    edges: Many[float]
    values: Many[float]
    above: Many[float] = ()
    """Edges that a number must exceed, not just reach."""
    decimals: int | None = Field(None, ge=0, le=9)
    """Round half up to this many places first, which closes the gaps between printed bands."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.values) == len(self.edges) + 1, "bands need one value more than edges")
        require(set(self.above) <= set(self.edges), "above may only list edges")
        require(not self.above or self.decimals is None, "bands cannot have both above and decimals")
        require_rising(self.edges, "edges")
        return self

    def starts(self) -> list[float]:
        """The smallest number in each band after the first."""
        if self.decimals is not None:
            return [round(edge - 0.5 * 10**-self.decimals, 12) for edge in self.edges]
        return [math.nextafter(edge, math.inf) if edge in self.above else edge for edge in self.edges]

    @cached_property
    def _table(self) -> tuple[FloatArray, FloatArray]:
        return np.array(self.starts()), np.array(self.values)

    def at(self, numbers: FloatArray) -> FloatArray:
        starts, values = self._table
        return values[starts.searchsorted(numbers, "right")]

    def _turning_points(self) -> list[float]:
        return [point for start in self.starts() for point in (math.nextafter(start, -math.inf), start)]


class NumberTerm(_NumericTerm):
    """``coefficients[0] x + coefficients[1] x^2 + ...``, where x is transformed, then clamped, then centred."""

    kind: Literal["number"] = "number"
    coefficients: Many[float] = Field((1.0,), min_length=1, max_length=6)
    transform: Literal["none", "log", "sqrt", "logit", "logit_percent"] = "none"
    min: float | None = None
    max: float | None = None
    centre: float = 0.0

    def at(self, numbers: FloatArray) -> FloatArray:
        if top := _CERTAIN.get(self.transform):
            numbers = logit(np.clip(numbers / top, _SMALLEST, 1 - 1e-16))
        elif self.transform != "none":
            numbers = (np.log if self.transform == "log" else np.sqrt)(np.maximum(numbers, _SMALLEST))
        return np.asarray(
            polyval(np.clip(numbers, self.min, self.max) - self.centre, (0.0, *self.coefficients))
        )

    def _turning_points(self) -> list[float]:
        points = _stationary((0.0, *self.coefficients)) + self.centre
        points = np.append(points, [limit for limit in (self.min, self.max) if limit is not None])
        if top := _CERTAIN.get(self.transform):
            points = top * expit(points)
        elif self.transform != "none":
            points = np.exp(np.minimum(points, 700)) if self.transform == "log" else points**2
        return [float(point) for point in points]


class SplineTerm(_NumericTerm):
    """A cubic between each pair of knots, and level beyond the outer ones.

    Piece ``i`` is ``a + b d + c d^2 + e d^3``, where d is the distance above ``knots[i]``.
    """

    kind: Literal["spline"] = "spline"
    knots: Many[float] = Field(min_length=2, max_length=200)
    pieces: Many[tuple[float, float, float, float]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.pieces) == len(self.knots) - 1, "a spline needs one piece fewer than knots")
        require_rising(self.knots, "knots")
        return self

    @classmethod
    def joining(cls, name: str, knots: FloatArray, values: FloatArray, typical: float | None = None) -> Self:
        """Straight lines from each knot's value to the next."""
        slopes = np.diff(values) / np.diff(knots)
        pieces = tuple((a, b, 0.0, 0.0) for a, b in zip(values.tolist(), slopes.tolist(), strict=False))
        return cls(input=name, knots=tuple(knots.tolist()), pieces=pieces, typical=typical)

    @cached_property
    def is_joined_lines(self) -> bool:
        """Whether it is straight between knots, with no jump at them."""
        knots, (starts, slopes, *bends) = self._table
        ends = starts + slopes * np.diff(knots)
        return not np.any(bends) and np.allclose(ends[:-1], starts[1:], rtol=0, atol=1e-12)

    @cached_property
    def _table(self) -> tuple[FloatArray, FloatArray]:
        return np.array(self.knots), np.array(self.pieces).T

    def at(self, numbers: FloatArray) -> FloatArray:
        knots, pieces = self._table
        numbers = numbers.clip(knots[0], knots[-1])
        piece = knots[1:-1].searchsorted(numbers, "right")
        return np.asarray(polyval(numbers - knots[piece], pieces[:, piece], tensor=False))

    def _turning_points(self) -> list[float]:
        if self.is_joined_lines:
            return list(self.knots)
        inner = (
            start + float(distance)
            for (start, end), piece in zip(pairwise(self.knots), self.pieces, strict=True)
            for distance in _stationary(piece)
            if 0 < distance < end - start
        )
        return [*self.knots, *inner]


def _stationary(coefficients: tuple[float, ...]) -> FloatArray:
    return np.asarray(Polynomial(coefficients).deriv().roots().real, dtype=np.float64)


class MissingTerm(_Term):
    """``coefficient`` where the input was missing and the model's own fill was used."""

    kind: Literal["missing"] = "missing"
    input: str
    coefficient: float = 1.0


NumericTerm = BandsTerm | NumberTerm | SplineTerm
InputTerm = LevelsTerm | NumericTerm | MissingTerm


class ProductTerm(_Term):
    """An interaction: the product of terms on different inputs."""

    kind: Literal["product"] = "product"
    factors: Many[Annotated[InputTerm, Field(discriminator="kind")]] = Field(min_length=2, max_length=6)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            len({factor.input for factor in self.factors}) == len(self.factors),
            "factors must differ in input",
        )
        return self


class PairAxis(Schema):
    """One side of a pair's table: a category's ``levels``, or a number's ``knots`` and then perhaps ``missing``."""

    input: str
    levels: Many[str] = ()
    knots: Many[float] = Field((), max_length=200)
    missing: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_number = len(self.knots) > 1 and not self.levels
        is_category = bool(self.levels) and not (self.knots or self.missing)
        require(is_number or is_category, "a side of a pair needs either levels, or two knots or more")
        require(len(set(self.levels)) == len(self.levels), "a side of a pair lists a level twice")
        require_rising(self.knots, "knots")
        return self

    @property
    def size(self) -> int:
        return len(self.levels) + len(self.knots) + self.missing

    @cached_property
    def position(self) -> LevelsTerm | SplineTerm:
        """A term whose value is an answer's place along this side."""
        if self.levels:
            return LevelsTerm(input=self.input, values={name: at for at, name in enumerate(self.levels)})
        return SplineTerm.joining(self.input, np.array(self.knots), np.arange(float(len(self.knots))))


class PairTerm(_Term):
    """A table of ``values`` over two inputs, read along straight lines between knots, and level beyond them."""

    kind: Literal["pair"] = "pair"
    rows: PairAxis
    columns: PairAxis
    values: Many[Many[float]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.rows.input != self.columns.input, "the sides of a pair must differ in input")
        fits = [len(row) for row in self.values] == [self.columns.size] * self.rows.size
        require(fits, "a pair needs a value for each of its rows and columns")
        return self

    @cached_property
    def factors(self) -> tuple[InputTerm, ...]:
        """Terms that tell apart the same answers as it does."""
        sides = (self.rows, self.columns)
        gaps = (MissingTerm(input=side.input) for side in sides if side.missing)
        return (*(side.position for side in sides), *gaps)

    @cached_property
    def _table(self) -> FloatArray:
        return np.pad(np.array(self.values), (0, 1), mode="edge")

    def at(self, rows: FloatArray, columns: FloatArray) -> FloatArray:
        """The value at these places along its two sides."""
        table, row, column = self._table, rows.astype(np.intp), columns.astype(np.intp)
        across = columns - column
        upper, lower = (
            table[each, column] + across * (table[each, column + 1] - table[each, column])
            for each in (row, row + 1)
        )
        return np.asarray(upper + (rows - row) * (lower - upper))


class ScoreTerm(_Term):
    """A multiple of one of the model's scores."""

    kind: Literal["score"] = "score"
    score: str
    coefficient: float = 1.0


class RiskTerm(_Term):
    """A multiple of the risk of an earlier outcome in the same file. This is how one model builds on another."""

    kind: Literal["risk"] = "risk"
    outcome: str
    scale: Literal["logit", "probability", "percent"]
    coefficient: float = 1.0


Term = InputTerm | ProductTerm | PairTerm | ScoreTerm | RiskTerm
TaggedTerm = Annotated[Term, Field(discriminator="kind")]
TaggedItem = Annotated[InputTerm | ProductTerm, Field(discriminator="kind")]
