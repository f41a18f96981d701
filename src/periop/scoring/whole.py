"""A whole table's responses and risks, worked out batch by batch so that only the answers take up memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from weakref import WeakValueDictionary

import numpy as np

from periop.arrays import FloatArray, narrowed
from periop.models.evaluator import Risks
from periop.scoring.scorer import Scorer
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.answers import Choices, Numbers
from periop.vocabulary.notes import Notes
from periop.vocabulary.responses import Responses, joined


def score_whole(scorer: Scorer, data: LoadedTable) -> list[tuple[Risks, Mapping[str, Responses]]]:
    """For each model, every row's risks and its responses by input."""
    read = map(scorer.responses, data.batches(scorer.columns))
    first, *more = islice(read, 2)
    if not more:
        return list(zip(scorer.risks(first), first, strict=True))
    risks = [_GatheredRisks(len(data)) for _ in first]
    kept: list[dict[str, list[Responses]]] = [{name: [] for name in given} for given in first]
    for responses in chain([first], more, read):
        packed = {id(each): _packed(each) for given in responses for each in given.values()}
        for at, (found, given) in enumerate(zip(scorer.risks(responses), responses, strict=True)):
            risks[at].add(found)
            for name, each in given.items():
                kept[at][name].append(packed[id(each)])
    in_use: WeakValueDictionary[tuple[int, ...], Responses] = WeakValueDictionary()
    return [(risks.pop(0).whole(), _PackedResponses(parts, in_use)) for parts in kept]


def by_batch(responses: Mapping[str, Responses]) -> Iterator[Mapping[str, Responses]]:
    """A table's responses in stretches of rows, so that a long table's are never all unpacked at once."""
    if not isinstance(responses, _PackedResponses):
        return iter([responses])
    batches = zip(*responses.parts.values(), strict=True)
    return ({name: joined([each]) for name, each in zip(responses, batch, strict=True)} for batch in batches)


class _PackedResponses(Mapping[str, Responses]):
    """An input is unpacked for as long as it is in use. Models that share an input get the very same responses."""

    def __init__(
        self, parts: Mapping[str, list[Responses]], in_use: WeakValueDictionary[tuple[int, ...], Responses]
    ) -> None:
        self.parts, self._in_use = parts, in_use

    def __getitem__(self, name: str) -> Responses:
        key = tuple(map(id, self.parts[name]))
        return self._in_use.get(key) or self._in_use.setdefault(key, joined(self.parts[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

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


class _GatheredRisks:
    """The ends of a range are kept only for the rows that have no one risk."""

    def __init__(self, rows: int) -> None:
        self._risk, self._done = np.empty(rows), 0
        self._parts: list[Risks] = []

    def add(self, risks: Risks) -> None:
        start, self._done = self._done, self._done + len(risks.risk)
        self._risk[start : self._done] = risks.risk
        is_open = np.isnan(risks.risk)
        points = {name: narrowed(each) for name, each in risks.points.items()}
        notes = risks.notes.packed(), risks.reasons.packed()
        self._parts.append(
            Risks(self._risk, risks.low[is_open], risks.high[is_open], narrowed(risks.group), points, *notes)
        )

    def whole(self) -> Risks:
        return _WholeRisks(self._risk, self._parts)


class _WholeRisks(Risks):
    """Its ranges are spread over every row only for a job that asks for them."""

    def __init__(self, risk: FloatArray, parts: Sequence[Risks]) -> None:
        vars(self).update(
            risk=risk,
            group=narrowed(np.concatenate([part.group for part in parts])),
            points={name: _floats(part.points[name] for part in parts) for name in parts[0].points},
            notes=Notes.joined([part.notes for part in parts]),
            reasons=Notes.joined([part.reasons for part in parts]),
            ends={end: _floats(getattr(part, end) for part in parts) for end in ("low", "high")},
        )

    def __getattr__(self, name: str) -> FloatArray:
        if name not in vars(self).get("ends", ()):
            raise AttributeError(name)
        end = self.risk.copy()
        end[np.isnan(end)] = vars(self)["ends"][name]
        return end


def _floats(parts: Iterable[FloatArray]) -> FloatArray:
    return np.concatenate(list(parts), dtype=np.float64)
