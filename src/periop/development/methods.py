"""What every way of fitting a model offers, so that one validation and one writer serve them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol

from periop.arrays import FloatArray
from periop.development.data import Data
from periop.development.readings import Inputs, Reading
from periop.errors import InputError
from periop.stats.fitting.optimism import Grouped


class Refit(NamedTuple):
    """``log_odds`` takes samples, as counts of each pattern, to what each sample's model gives each pattern.

    ``columns`` is the width of the design on which it fits samples together, or None if it takes them singly.
    """

    log_odds: Callable[[Grouped], FloatArray]
    columns: int | None


class Fit(Protocol):
    @property
    def readings(self) -> Sequence[Reading]: ...

    def log_odds(self, data: Data) -> FloatArray: ...

    def outcome_fields(self, inputs: Inputs) -> dict[str, object]: ...


class Method(ABC):
    """A whole procedure, from patients to a model. Validation repeats all of it."""

    name: ClassVar[str]

    @abstractmethod
    def fit(self, data: Data, seed: int = 0) -> Fit: ...

    def parameters(self, data: Data) -> int | None:
        """How many coefficients it would consider, for a method that does not restrain them itself."""
        return None

    def refit(self, data: Data) -> Refit | None:
        """A quicker way to repeat the procedure on bootstrap samples, where the design is the same in all."""
        return None


def check_between(option: str, value: float | None, low: float, high: float) -> None:
    """Refuse a value outside these inclusive limits, and a fraction where the limits are whole numbers."""
    if value is None:
        return
    whole = isinstance(low, int) and isinstance(high, int)
    if not low <= value <= high or (whole and value % 1):
        hint = f" For {value:g}% write {value / 100:g}." if high <= 1 < value <= 100 else ""
        kind = "a whole number " if whole else ""
        raise InputError(
            f"{flag(option)} must be {kind}from {low:,.15g} to {high:,.15g}, not {value:g}.{hint}",
            field=option,
        )


def flag(option: str) -> str:
    """An option as it is typed on the command line."""
    singular = {"cuts": "cut", "interactions": "interaction", "shrink": "no-shrink"}
    return f"--{singular.get(option, option).replace('_', '-')}"
