"""What every way of fitting a model offers, so that one validation and one writer serve them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol

from periop.arrays import FloatArray
from periop.development.design.dataset import Dataset
from periop.development.design.preprocessing import ModelInputs, Preprocessor
from periop.development.resampling.scheme import Scheme
from periop.errors import InputError
from periop.messages import Setting
from periop.stats.fitting.optimism import BinomialCounts


class Refit(NamedTuple):
    """``log_odds`` takes samples, as counts of each pattern, to what each sample's model gives each pattern.

    ``columns`` is the width of the design on which it fits samples together, or None if it takes them singly.
    """

    log_odds: Callable[[BinomialCounts], FloatArray]
    columns: int | None


class Fit(Protocol):
    @property
    def preprocessors(self) -> Sequence[Preprocessor]: ...

    def log_odds(self, data: Dataset) -> FloatArray: ...

    def outcome_fields(self, inputs: ModelInputs) -> dict[str, object]: ...


class Method(ABC):
    """A whole procedure, from patients to a model. Validation repeats all of it.

    A subclass is a frozen dataclass, whose fields are its options and their defaults.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    default_validation: ClassVar[Scheme] = Scheme("cv", resamples=200)

    @property
    def unit(self) -> str | None:
        """The column whose values it leaves out in turn to tune itself, which `fit` finds as ``data.units``."""
        return None

    @abstractmethod
    def fit(self, data: Dataset, seed: int = 0) -> Fit: ...

    def parameters(self, data: Dataset) -> int | None:
        """How many coefficients it would consider, for a method that does not restrain them itself."""
        return None

    def condensed(self, data: Dataset, fit: Fit) -> Dataset:
        """As many patients in fewer patterns, on which the bootstrap finds the same optimism sooner."""
        return data

    def refit(self, data: Dataset) -> Refit | None:
        """A quicker way to repeat the procedure on bootstrap samples, where the design is the same in all."""
        return None


def check_size(count: int, most: int, *remedies: str) -> None:
    """``remedies`` are the options that would reduce the ``count`` of coefficients."""
    if count > most:
        raise InputError(
            "develop.too_many_coefficients",
            "These predictors need {count:,} coefficients, and the limit is {most:,}.",
            "Use fewer predictors, or reduce them with {options}.",
            count=count,
            most=most,
            options=list(map(Setting, remedies)),
        )
