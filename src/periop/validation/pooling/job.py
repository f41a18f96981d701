"""`pool`: hospitals' own validations in, their pooled performance out. No patient's row is needed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from periop.errors import InputError, counted
from periop.messages import Message
from periop.results import Concise, Result
from periop.stats.estimate import check_level
from periop.stats.performance.units import PooledPerformance, UnitPerformance, pool_units
from periop.validation.pooling import likeness
from periop.validation.pooling.cautions import named, pooling_cautions
from periop.validation.pooling.received import ReceivedFigures, receive


@dataclass(frozen=True, kw_only=True)
class PooledPredictor(Concise):
    label: str
    kind: str
    model_digest: str | None
    units: Mapping[str, UnitPerformance]
    pooled: PooledPerformance


@dataclass(frozen=True)
class Contribution:
    """One result that was pooled. ``lost`` counts its eligible patients who could not be analysed."""

    name: str
    table: str
    n: int
    events: int
    lost: int | None
    where: tuple[str, ...]
    assumed: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pooling(Result):
    """The result of `periop.pool`. No figure covers the results that were ``withheld``."""

    n: int
    events: int
    outcome: str
    is_mortality: bool
    level: float
    predictors: Mapping[str, PooledPredictor]
    results: tuple[Contribution, ...]
    withheld: tuple[str, ...]


def pool(*results: object, level: float | None = None, as_given: bool = False) -> Pooling:
    """Pool the AUROC, O/E and calibration slope of several hospitals' validations, by random effects.

    Each result is a file written by ``periop validate --json``, which gives its hospital's name, or what `validate`
    returns. Give them one by one, as a list, or as a dictionary by name. The ``level`` is by default their own.
    ``as_given`` pools results that differ in their conditions, their assumptions or the names of their columns.
    """
    received = receive(results)
    likeness.refuse_repeated_files(received)
    shown = {each.name: each.result for each in received if isinstance(each.result, ReceivedFigures)}
    withheld = tuple(each.name for each in received if each.name not in shown)
    names = _unit_names(shown)
    if len(names) < 2:
        raise InputError(
            "pool.too_few",
            "Pooling needs figures from at least two hospitals, but there are {count}.{withheld}",
            count="those of only one" if names else "none",
            withheld=f" Withheld: {named(withheld)}." * bool(withheld),
        )
    matched = likeness.match_predictors(received, as_given=as_given)
    levels = {each.settings.level for each in shown.values()}
    level = check_level(level if level is not None else levels.pop() if len(levels) == 1 else 0.95)

    lead, first = next(iter(shown.items()))
    predictors = {}
    for called in matched:
        units = {
            names[name, part]: found
            for name, result in shown.items()
            for part, found in result.performance(called[name], level).items()
        }
        own = first.predictors[called[lead]]
        predictors[called[lead]] = PooledPredictor(
            label=own.label,
            kind=own.kind,
            model_digest=own.model_digest,
            units=units,
            pooled=pool_units(units, level),
        )
    origins = {unit: name for (name, _), unit in names.items()}
    likeness.refuse_repeated_patients(
        [each.units for each in predictors.values()], origins, as_given=as_given
    )
    unlike = list(likeness.differences(received, matched, as_given=as_given))
    of_death = any(each.is_mortality for each in shown.values())
    return Pooling(
        n=sum(each.n for each in shown.values()),
        events=sum(each.events for each in shown.values()),
        outcome=first.outcome,
        is_mortality=of_death,
        level=level,
        predictors=predictors,
        results=tuple(_contribution(name, each) for name, each in shown.items()),
        withheld=withheld,
        warnings=(
            *_cautions(withheld, shown, matched, of_death),
            *unlike,
            *pooling_cautions(
                [(each.label, each.units, each.pooled) for each in predictors.values()], of_death
            ),
        ),
        synthetic=any(each.synthetic for each in shown.values()),
        inputs=tuple(each.path for each in received if each.path),
    )


def _unit_names(shown: Mapping[str, ReceivedFigures]) -> dict[tuple[str, str], str]:
    """A result is one unit, unless it was itself made by unit."""
    parts = [
        (name, part)
        for name, each in shown.items()
        for part in next(iter(each.predictors.values())).units or [""]
    ]
    uses = Counter(part or name for name, part in parts)
    return {
        (name, part): f"{name}: {part}" if part and uses[part] > 1 else part or name for name, part in parts
    }


def _contribution(name: str, result: ReceivedFigures) -> Contribution:
    lost = None if result.eligible is None else result.eligible - result.n
    assumed = (
        *(result.reading.assumed if result.reading else ()),
        *["Missing answers were imputed."] * bool(result.imputation),
        *["Missing results were taken as normal, where a model defines normal."]
        * result.settings.assume_normal,
    )
    return Contribution(name, result.table, result.n, result.events, lost, result.where, assumed)


def _cautions(
    withheld: Sequence[str],
    shown: Mapping[str, ReceivedFigures],
    matched: Sequence[Mapping[str, str]],
    of_death: bool,
) -> Iterator[Message]:
    if withheld:
        yield Message(
            "pool.withheld",
            "Withheld, to hide small counts: {units}. The estimates cover only the rest ({rest}). A result is nearly "
            "always withheld for having few {event}s, so O/E in the rest may be higher than in all.",
            units=named(withheld),
            rest=counted(len(shown), "result"),
            event="death" if of_death else "event",
        )
    for called in matched:
        found = {name: each.predictors[called[name]] for name, each in shown.items()}
        first = next(iter(found.values()))
        if apparent := [name for name, each in found.items() if each.apparent]:
            yield Message(
                "pool.apparent",
                "{predictor} was fitted to the patients of {units}, so that is its apparent performance, which "
                "flatters it.",
                predictor=first.label,
                units=named(apparent),
            )
        if overlapping := [name for name, each in found.items() if each.may_overlap]:
            yield Message(
                "pool.partly_apparent",
                "{predictor} was fitted to part of the table of {units}. For any patients that it was fitted to, this "
                "is its apparent performance, which flatters it.",
                predictor=first.label,
                units=named(overlapping),
            )
        if first.other_outcome:
            yield Message(
                "pool.other_outcome",
                "{predictor} does not predict death, but: {outcome}. Its O/E and slope are not a fair test of it.",
                predictor=first.label,
                outcome=first.other_outcome,
            )
        if reversed_in := [name for name, each in found.items() if (each.auroc.high or 1) < 0.5]:
            yield Message(
                "pool.reversed",
                "{predictor} is lower, not higher, in the patients with the event in {units}. Check how the outcome "
                "is coded there.",
                predictor=first.label,
                units=named(reversed_in),
            )
