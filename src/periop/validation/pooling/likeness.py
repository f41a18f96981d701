"""Whether results may be pooled: each of different patients, and all of the same thing."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from math import isclose

from periop.cohort.outcomes import outcome_meaning
from periop.cohort.where import Condition
from periop.errors import InputError, listed
from periop.messages import Message, Setting
from periop.stats.performance.units import UnitPerformance
from periop.validation.pooling.received import ReceivedFigures, ReceivedPredictor, ReceivedResult, Submission
from periop.validation.pooling.sharing import HIDDEN_VALUE
from periop.vocabulary.spelling import plain, value_key

_PLACE = re.compile(
    r"^(?:hosp(?:ital)?|site|trust|cent(?:re|er)|provider|facility|institution|surgeon)(?:.?(?:id|code|name))?$"
)
_Described = Mapping[str, tuple[Hashable, str]]
"""For each result by name, what must be the same in all, and that in words."""


def match_predictors(received: Sequence[Submission], *, as_given: bool) -> list[dict[str, str]]:
    """For each predictor, what each result calls it. Models are known by their arithmetic, and columns by name."""
    keyed = {
        each.name: {
            _key(name, found, as_given=as_given and _columns(each.result) == 1): name
            for name, found in each.result.predictors.items()
        }
        for each in received
    }
    first, *others = received
    for other in others:
        ours, theirs = keyed[first.name], keyed[other.name]
        if ours.keys() == theirs.keys():
            continue
        _refuse_namesakes(first, other, [name for key, name in ours.items() if key not in theirs])
        are_columns = _columns(first.result) == _columns(other.result) == 1 and not as_given
        raise InputError(
            "pool.different_models",
            '"{one}" is of {ours}, but "{other}" is of {theirs}. Every hospital must validate the same predictors.',
            *["If only the name of a column differs, add {override}."] * are_columns,
            one=first.name,
            other=other.name,
            ours=", ".join(ours.values()),
            theirs=", ".join(theirs.values()),
            override=Setting("as_given", True),
        )
    return [{name: names[key] for name, names in keyed.items()} for key in keyed[first.name]]


def _refuse_namesakes(one: Submission, other: Submission, unmatched: Sequence[str]) -> None:
    """Two models of one name are refused in words that say how they differ."""
    for name in unmatched:
        ours, theirs = one.result.predictors[name], other.result.predictors.get(name)
        if theirs and ours.model_digest and theirs.model_digest:
            parts = "outcomes" if ours.model_digest == theirs.model_digest else "fits"
            raise InputError(
                f"pool.different_{parts}",
                '"{one}" and "{other}" are of different {parts} of {model}. Every hospital must use the same one.',
                one=one.name,
                other=other.name,
                parts=parts,
                model=name,
            )


def _columns(result: ReceivedResult) -> int:
    return sum(each.model_digest is None for each in result.predictors.values())


def _key(name: str, predictor: ReceivedPredictor, *, as_given: bool) -> Hashable:
    if predictor.model_digest:
        return predictor.model_digest, predictor.model_outcome
    return predictor.kind.removesuffix("_percent"), "" if as_given else plain(name)


def differences(
    received: Sequence[Submission], predictors: Sequence[Mapping[str, str]], *, as_given: bool
) -> Iterator[Message]:
    """Refuse results that are unlike in some way or, ``as_given``, say how they are."""
    shown = {each.name: each.result for each in received if isinstance(each.result, ReceivedFigures)}
    dividing = _dividing_columns(shown)

    def whether(holds: Callable[[ReceivedFigures], bool], yes: str, no: str) -> _Described:
        return {name: (True, yes) if holds(each) else (False, no) for name, each in shown.items()}

    aspects: list[tuple[str, _Described]] = [
        ("outcomes", {each.name: _outcome(each.result) for each in received}),
        ("data", whether(lambda each: each.synthetic, "is of synthetic patients", "is of real ones")),
        ("conditions", _conditions(shown, dividing)),
        (
            "assumptions",
            whether(lambda each: each.settings.assume_normal, "takes missing results as normal", "does not"),
        ),
        ("imputation", whether(lambda each: bool(each.imputation), "imputes missing answers", "does not")),
    ]
    for names in predictors:
        fitted = (True, f"is of the patients that {next(iter(names.values()))} was fitted to")
        origins = {
            name: fitted if each.predictors[names[name]].apparent else (False, "is of others")
            for name, each in shown.items()
        }
        aspects.append(("origins", origins))
    for aspect, described in aspects:
        if (how := _difference(described)) is None:
            continue
        if not as_given:
            raise InputError(
                f"pool.different_{aspect}",
                "These results are not alike: {how}.",
                "To pool them all the same, add {override}.",
                how=how,
                override=Setting("as_given", True),
            )
        yield Message(
            f"pool.different_{aspect}", "These results were pooled as given, though {how}.", how=how
        )
    if columns := sorted({each for names in dividing.values() for each in names if not _PLACE.search(each)}):
        yield Message(
            "pool.parts_of_one_table",
            "These results are parts of one table, divided by {columns}. Each part is pooled as if it were a hospital.",
            columns=listed(columns),
        )


def _difference(described: _Described) -> str | None:
    """Two results that differ, in words. One of which something holds comes first."""
    ordered = sorted(described.items(), key=lambda item: not item[1][0])
    one, (key, ours) = ordered[0]
    return next(
        (f'"{one}" {ours}, but "{other}" {theirs}' for other, (its, theirs) in ordered if its != key), None
    )


def _outcome(result: ReceivedResult) -> tuple[Hashable, str]:
    event = True if result.event is None else outcome_meaning(result.event)
    written = result.outcome if result.event is None else f"{result.outcome} = {result.event}"
    return (plain(result.outcome), event), f"has the outcome {written}"


def _dividing_columns(shown: Mapping[str, ReceivedFigures]) -> dict[str, set[str]]:
    """For each result, the columns whose conditions only choose its hospital, as hospital=A and hospital=B do.

    Every result from one table must choose other values. A table's only result must choose by a column of places.
    """
    tables = defaultdict(list)
    for name, each in shown.items():
        tables[each.table, each.rows].append(name)
    found: dict[str, set[str]] = {}
    for names in tables.values():
        conditions = (map(Condition.parse, shown[name].where) for name in names)
        chosen = [{plain(c.column): _values(c) for c in each if c.sign == "="} for each in conditions]
        columns = {
            column
            for column in chosen[0]
            if all(column in each for each in chosen)
            and not any(one[column] & other[column] for one, other in combinations(chosen, 2))
            and (len(names) > 1 or _PLACE.search(column))
        }
        found |= dict.fromkeys(names, columns)
    return found


def _conditions(shown: Mapping[str, ReceivedFigures], dividing: Mapping[str, set[str]]) -> _Described:
    parsed = {name: list(map(Condition.parse, each.where)) for name, each in shown.items()}
    hidden = {plain(c.column) for each in parsed.values() for c in each if c.value == HIDDEN_VALUE}
    described = {}
    for name, conditions in parsed.items():
        kept = [c for c in conditions if c.sign != "=" or plain(c.column) not in dividing[name]]
        key = frozenset(
            (plain(c.column), c.sign, None if c.sign == "!=" and plain(c.column) in hidden else _values(c))
            for c in kept
        )
        words = f"keeps only rows with {' and '.join(map(str, kept))}" if kept else "has no such condition"
        described[name] = (key, words)
    return described


def _values(condition: Condition) -> frozenset[str]:
    return frozenset(value_key(value) for value in condition.value.split("|"))


def refuse_repeated_files(received: Sequence[Submission]) -> None:
    seen: dict[object, Submission] = {}
    for each in received:
        if each.path and (earlier := seen.setdefault(each.path.resolve(), each)) is not each:
            raise _repeated(str(earlier.path), str(each.path))


def refuse_repeated_patients(
    units: Sequence[Mapping[str, UnitPerformance]], origins: Mapping[str, str], *, as_given: bool
) -> None:
    """``units`` has each predictor's figures, and ``origins`` the result that each unit came in."""
    first, by_counts = units[0], defaultdict(list)
    for name, each in first.items():
        by_counts[each.n, each.events].append(name)
    for one, other in (pair for names in by_counts.values() for pair in combinations(names, 2)):
        is_same = origins[one] != origins[other] and all(_same(each[one], each[other]) for each in units)
        # Two hospitals with no deaths may well agree in the little that can be compared.
        may_be_chance = not first[one].auroc.standard_error
        if is_same and not (may_be_chance and as_given):
            raise _repeated(one, other, may_be_chance=may_be_chance)
    whole = max(first, key=lambda name: first[name].n)
    parts = [each for name, each in first.items() if origins[name] != origins[whole]]
    totals = (sum(each.n for each in parts), sum(each.events for each in parts))
    expected = sum(each.expected or 0 for each in parts)
    if (
        len(parts) > 1
        and totals == (first[whole].n, first[whole].events)
        and isclose(expected, first[whole].expected or 0)
    ):
        raise InputError(
            "pool.repeated",
            '"{whole}" is the total of the other results, so every patient would count twice. Leave it out.',
            whole=whole,
        )


def _same(one: UnitPerformance, other: UnitPerformance) -> bool:
    pairs = ((one.expected, other.expected), (one.auroc.estimate, other.auroc.estimate))
    return all(isclose(a or 0, b or 0) for a, b in pairs)


def _repeated(one: str, other: str, *, may_be_chance: bool = False) -> InputError:
    return InputError(
        "pool.repeated",
        '"{one}" and "{other}" are the same result, so its patients would count twice. Leave one out.',
        *["If they are truly of different patients, add {override}."] * may_be_chance,
        one=one,
        other=other,
        override=Setting("as_given", True),
    )
