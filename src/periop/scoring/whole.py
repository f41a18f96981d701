"""A whole table's responses and risks, worked out batch by batch so that only the answers take up memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from weakref import WeakValueDictionary

import numpy as np
import polars as pl

from periop.arrays import FloatArray, narrowed
from periop.models.evaluator import Risks
from periop.scoring.scorer import Scorer
from periop.vocabulary.answers import Choices, Numbers
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses, joined


def score_whole(
    scorer: Scorer, batches: Iterator[pl.DataFrame]
) -> list[tuple[Risks, Mapping[str, Responses]]]:
    """For each model, every row's risks and its responses by input."""
    read = map(scorer.responses, batches)
    first, *more = islice(read, 2)
    if not more:
        return list(zip(scorer.risks(first), first, strict=True))
    risks: list[list[Risks]] = [[] for _ in first]
    kept: list[dict[str, list[Responses]]] = [{name: [] for name in given} for given in first]
    for responses in chain([first], more, read):
        packed = {id(each): _packed(each) for given in responses for each in given.values()}
        for at, (found, given) in enumerate(zip(scorer.risks(responses), responses, strict=True)):
            risks[at].append(_packed_risks(found))
            for name, each in given.items():
                kept[at][name].append(packed[id(each)])
    in_use: WeakValueDictionary[tuple[int, ...], Responses] = WeakValueDictionary()
    return [(_joined_risks(risks.pop(0)), _PackedResponses(parts, in_use)) for parts in kept]


class _PackedResponses(Mapping[str, Responses]):
    """An input is unpacked for as long as it is in use. Models that share an input get the very same responses."""

    def __init__(
        self, parts: Mapping[str, list[Responses]], in_use: WeakValueDictionary[tuple[int, ...], Responses]
    ) -> None:
        self._parts, self._in_use = parts, in_use

    def __getitem__(self, name: str) -> Responses:
        key = tuple(map(id, self._parts[name]))
        return self._in_use.get(key) or self._in_use.setdefault(key, joined(self._parts[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def _packed(responses: Responses) -> Responses:
    """Too narrow to calculate with: only `joined` may be given it."""
    answers = responses.answers
    if isinstance(answers, Choices):
        answers = Choices(narrowed(answers.codes), answers.spans, narrowed(answers.missing))
    else:
        low = narrowed(answers.low)
        answers = Numbers(low, narrowed(answers.high) if answers.is_open else low, narrowed(answers.missing))
    return Responses(answers, responses.problems.packed(), responses.remarks.packed())


def _packed_risks(risks: Risks) -> Risks:
    same = partial(np.array_equal, risks.risk, equal_nan=True)
    low, high = (risks.risk if end is risks.risk or same(end) else end for end in (risks.low, risks.high))
    points = {name: narrowed(each) for name, each in risks.points.items()}
    return Risks(
        risks.risk, low, high, narrowed(risks.group), points, risks.notes.packed(), risks.reasons.packed()
    )


def _joined_risks(parts: Sequence[Risks]) -> Risks:
    risk = _floats(part.risk for part in parts)

    def end(of: Callable[[Risks], FloatArray]) -> FloatArray:
        return risk if all(of(part) is part.risk for part in parts) else _floats(map(of, parts))

    return Risks(
        risk,
        end(lambda part: part.low),
        end(lambda part: part.high),
        np.concatenate([part.group for part in parts]),
        {name: _floats(part.points[name] for part in parts) for name in parts[0].points},
        Notes.joined([part.notes for part in parts]),
        Notes.joined([part.reasons for part in parts]),
    )


def _floats(parts: Iterable[FloatArray]) -> FloatArray:
    return np.concatenate(list(parts), dtype=np.float64)
