"""Assessing together the calls that arrive together, since many patients cost little more than one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from periop.platform.fhir.entries import SHARED
from periop.platform.fhir.histories import History
from periop.platform.scoring.assessment import Assessor, Finding

_MOST_AT_ONCE = 64
_LONGEST_WAIT = 0.15  # seconds


@dataclass(eq=False)
class _Waiting:
    assessor: Assessor
    history: History
    finding: Finding | None = None


class Batcher:
    """Whoever has the turn waits a moment for the calls that are on their way, and assesses all who have come."""

    def __init__(self) -> None:
        self._turn, self._arrivals = threading.Lock(), threading.Condition()
        self._on_their_way: set[int] = set()
        self._waiting: list[_Waiting] = []

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Within it, this thread may come to `assess`."""
        self._on_their_way.add(threading.get_ident())
        try:
            yield
        finally:
            self._no_longer_expected()

    def _no_longer_expected(self) -> None:
        with self._arrivals:
            self._on_their_way.discard(threading.get_ident())
            self._arrivals.notify()

    def assess(self, assessor: Assessor, history: History) -> Finding:
        """Call it within `expecting`."""
        self._waiting.append(own := _Waiting(assessor, history))
        self._no_longer_expected()
        with self._turn:
            if own.finding is None:
                with self._arrivals:
                    self._arrivals.wait_for(lambda: not self._on_their_way, _LONGEST_WAIT)
                batch = _with_company(own, self._waiting[:_MOST_AT_ONCE])
                for each in set(batch).intersection(self._waiting):
                    self._waiting.remove(each)
                shared = {entry.key: entry for each in batch for entry in each.assessor.shared}
                findings = replace(assessor, shared=list(shared.values())).assess(
                    [each.history for each in batch]
                )
                for each, finding in zip(batch, findings, strict=True):
                    each.finding = finding
        # Its client may well call again at once.
        self._on_their_way.add(threading.get_ident())
        assert own.finding is not None
        return own.finding


def _with_company(first: _Waiting, others: list[_Waiting]) -> list[_Waiting]:
    """Those with the same models and rules, no two of whom have an id in common."""
    batch, names = [first], _names(first.history)
    for each in others:
        is_alike = replace(each.assessor, shared=()) == replace(first.assessor, shared=())
        if is_alike and names.isdisjoint(theirs := _names(each.history)):
            batch.append(each)
            names |= theirs
    return batch


def _names(history: History) -> set[tuple[str, str]]:
    own = {key for each in history.entries for key in (each.key, *each.mentions) if key[0] not in SHARED}
    return own | {("Patient", name) for name in history.ids}
