"""Values that one task leaves on the cluster for later ones, so that they need not come here and go back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Answer = TypeVar("Answer")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Keeping(Generic[Answer, Value]):
    """What such a task returns. The ``answer`` comes back, and the ``values`` stay."""

    answer: Answer
    values: Mapping[int, Value]


@dataclass(frozen=True, eq=False)
class Kept(Generic[Value]):
    """Stands for some of those values. In a task that refers to it, it has them."""

    future: Any = None
    values: Sequence[Value] = ()


Shelf = Callable[[Sequence[Sequence[int]]], list[Kept[Value]]]
"""Gives, once, what one task kept under each group of keys."""
