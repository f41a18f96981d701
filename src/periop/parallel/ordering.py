"""Answers in the order of their tasks, with only a few held at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Future = TypeVar("_Future")
_Answer = TypeVar("_Answer")
_AHEAD_PER_THREAD, _FEWEST_AHEAD = 4, 16  # tasks handed out beyond the one that is awaited


def in_order(
    futures: Iterable[_Future], wait_for: Callable[[_Future], _Answer], threads: int
) -> Iterator[_Answer]:
    """``futures`` starts a task each time that it is read. `Executor.map` would start them all at once."""
    started: deque[_Future] = deque()
    for future in futures:
        started.append(future)
        if len(started) >= max(_AHEAD_PER_THREAD * threads, _FEWEST_AHEAD):
            yield wait_for(started.popleft())
    while started:
        yield wait_for(started.popleft())
