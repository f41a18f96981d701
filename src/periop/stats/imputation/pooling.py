"""One result from the same analysis of several imputed data sets, whatever records it is made of."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from math import inf
from statistics import median
from typing import Any, TypeVar

import numpy as np

from periop.arrays import FloatArray
from periop.link import expit, logit
from periop.results import Result
from periop.stats.estimate import Difference, Estimate, normal_quantile
from periop.stats.imputation.rubin import pool_chi_squared, pool_estimates, rubins_rules
from periop.stats.performance.calibration_curve import CalibrationCurve
from periop.stats.performance.curves import RiskProfile
from periop.stats.performance.groups import RiskGroup

_Part = TypeVar("_Part")
_NAMING = ("threshold", "cut_off", "level", "name", "label", "reason")
_OF_AN_ESTIMATE = {each.name for each in fields(Difference)}
_NEAR_CERTAIN = 1e-9


@dataclass(frozen=True)
class ImputationPooling:
    """Estimates and curves by Rubin's rules, tests by D2, and other numbers by their mean, rounded if they count.

    An item of a list is kept only if every data set has it. Where small cells are ``suppressed``, each data set has
    divided its patients by risk in its own safe way, so the running totals and groups are those of the first;
    and a record that might hold a small mean is None.
    """

    level: float
    complete_df: float = inf
    suppressed: bool = False

    def __call__(self, parts: Sequence[_Part]) -> _Part:
        pooled: _Part = self._pool(parts)
        return pooled

    def _pool(self, parts: Sequence[Any]) -> Any:
        first = parts[0]
        if all(each is first for each in parts):
            return first
        if any(each is None for each in parts):
            return None
        match first:
            case bool() | str():
                return Counter(parts).most_common(1)[0][0]
            case int() | float() | np.number() | np.ndarray():
                return _mean(parts)
            case Mapping():
                return {
                    key: self._pool([each[key] for each in parts])
                    for key in first
                    if all(key in each for each in parts)
                }
            case tuple() | list():
                return self._items(parts)
            case CalibrationCurve():
                return self._curve(parts)
            case RiskProfile():
                return first if self.suppressed else _profile(parts)
        return self._record(parts) if is_dataclass(first) else first

    def _record(self, parts: Sequence[Any]) -> Any:
        first = parts[0]
        names = [each.name for each in fields(first)]
        if (
            self.suppressed
            and not isinstance(first, Result)
            and any(_sometimes_empty(parts, name) for name in names)
        ):
            return None
        if isinstance(first, Estimate):
            first = pool_estimates(parts, self.level, self.complete_df)
            names = [name for name in names if name not in _OF_AN_ESTIMATE]
        pooled = {name: self._pool([getattr(each, name) for each in parts]) for name in names}
        if pooled.get("p") is not None:
            pooled["p"] = median(each.p for each in parts)
            if (
                pooled.get("statistic") is not None
                and pooled.get("df")
                and len({each.statistic for each in parts}) > 1
            ):
                pooled["statistic"], pooled["p"] = pool_chi_squared(
                    [each.statistic for each in parts], pooled["df"]
                )
        return replace(first, **pooled)

    def _items(self, parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
        named = [dict(zip(map(_name, each), each, strict=True)) for each in parts]
        if all(
            None not in names and len(names) == len(each) for names, each in zip(named, parts, strict=True)
        ):
            return tuple(item for item in self._pool(named).values() if item is not None)
        if self.suppressed and any(isinstance(item, RiskGroup) for item in parts[0]):
            return parts[0]
        # Ties can leave a data set with a group of risk fewer, and then its groups match no others.
        usual = Counter(map(len, parts)).most_common(1)[0][0]
        return tuple(map(self._pool, zip(*(each for each in parts if len(each) == usual), strict=True)))

    def _curve(self, curves: Sequence[CalibrationCurve]) -> CalibrationCurve | None:
        """On the logit scale, over the risks that every data set has."""
        first = curves[0]
        if all(np.array_equal(each.observed, first.observed) for each in curves):
            return first
        low, high = max(each.risk[0] for each in curves), min(each.risk[-1] for each in curves)
        if low >= high:
            return None
        risk = np.unique(first.risk.clip(low, high))
        observed, below, above = (
            np.array(
                [np.interp(_logit(risk), _logit(each.risk), _logit(getattr(each, line))) for each in curves]
            )
            for line in ("observed", "low", "high")
        )
        # A lowess band that reaches 0 or 1 has no width on this scale, so its other side is taken.
        errors = np.minimum(observed - below, above - observed) / normal_quantile(self.level)
        found = rubins_rules(observed, errors, self.complete_df)
        lines = expit([found.estimate, *found.limits(self.level)])
        return replace(first, risk=risk, observed=lines[0], low=lines[1], high=lines[2])


def _sometimes_empty(parts: Sequence[Any], name: str) -> bool:
    """Whether a count is 0 in some data sets only, so that its mean may be small though none of them is."""
    counts = [getattr(each, name) for each in parts]
    if any(type(each) is not int and getattr(each, "dtype", None) != np.intp for each in counts):
        return False
    return len({np.equal(each, 0).tobytes() for each in counts}) > 1


def _logit(shares: FloatArray) -> Any:
    return logit(shares.clip(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN))


def _name(item: object) -> object:
    """What tells an item from the others of its list."""
    found = (getattr(item, name, None) for name in _NAMING)
    return next((each for each in found if isinstance(each, str | float)), None)


def _mean(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if (
        len({getattr(each, "shape", ()) for each in parts}) > 1
        or ((values := np.array(parts)) == first).all()
    ):
        return first
    mean = values.mean(axis=0)
    if values.dtype.kind in "iu":
        # A half goes towards the first data set, so that a count and its complement still add up.
        mean = np.rint(mean + 1e-6 * np.sign(first - mean)).astype(np.intp)
    return mean if isinstance(first, np.ndarray) else mean.item()


def _profile(profiles: Sequence[RiskProfile]) -> RiskProfile:
    """The mean of the running totals at the same shares of the patients. Within a tie they rise in a straight line."""
    first = profiles[0]
    places = [first.patients * (each.patients[-1] / first.patients[-1]) for each in profiles]

    def total(name: str) -> Any:
        pairs = zip(places, profiles, strict=True)
        return np.mean([np.interp(at, each.patients, getattr(each, name)) for at, each in pairs], axis=0)

    cut_offs = [
        each.cut_offs[np.searchsorted(each.patients, at.round(), side="right") - 1]
        for at, each in zip(places, profiles, strict=True)
    ]
    patients, events = (np.rint(total(name)).astype(np.intp) for name in ("patients", "events"))
    return RiskProfile(
        np.mean(cut_offs, axis=0), patients, events, None if first.expected is None else total("expected")
    )
