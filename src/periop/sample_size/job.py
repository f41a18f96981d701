"""`sample-size develop` and `sample-size validate`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from periop.errors import InputError
from periop.messages import Message, Setting
from periop.options import check_between
from periop.results import Result
from periop.stats.sample_size import LogOdds, cox_snell_r_squared, largest_r_squared, to_develop, to_validate


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleSize(Result):
    """``n`` is the largest of the ``criteria``, and ``events`` those expected among so many patients."""

    purpose: Literal["develop", "validate"]
    n: int
    events: int
    criteria: Mapping[str, int]
    assumed: Mapping[str, float]


def develop(
    *,
    rate: float,
    parameters: int,
    auroc: float | None = None,
    r_squared: float | None = None,
    shrinkage: float = 0.9,
) -> SampleSize:
    """The patients needed to develop a model, by the criteria of Riley and others, BMJ 2020;368:m441.

    ``rate`` is the share of patients with the outcome, and ``parameters`` counts every candidate coefficient but
    the intercept. Say how good the model should be with ``auroc``, or with its Cox-Snell ``r_squared``. With
    neither, it is taken to explain 15% of what a perfect model would.
    """
    _check_rate_and_auroc(rate, auroc)
    check_between("parameters", parameters, 1, 100_000)
    check_between("shrinkage", shrinkage, 0.8, 0.999)
    if auroc is not None and r_squared is not None:
        raise _one_or_both("Give {first} or {second}, not both.", "auroc", "r_squared")
    check_between("r_squared", r_squared, 1e-6, round(0.95 * largest_r_squared(rate), 6))
    unsaid = Message(
        "sample_size.strength_assumed",
        "The model is taken to explain 15% of what a perfect one would.",
        "If a like model has been published, give its {auroc}.",
        auroc=Setting("auroc"),
    )
    warnings = (unsaid,) if auroc is None and r_squared is None else ()
    r_squared = r_squared or cox_snell_r_squared(rate, auroc)
    assumed = {
        "rate": rate,
        "parameters": parameters,
        "auroc": auroc,
        "r_squared": r_squared,
        "shrinkage": shrinkage,
    }
    return _largest("develop", to_develop(rate, parameters, r_squared, shrinkage), assumed, warnings)


def validate(
    *,
    rate: float,
    auroc: float,
    log_odds_mean: float | None = None,
    log_odds_sd: float | None = None,
    observed_expected_width: float = 0.2,
    slope_width: float = 0.2,
    auroc_width: float = 0.1,
) -> SampleSize:
    """The patients needed to validate a model, by the criteria of Riley and others, Stat Med 2021;40:4230.

    Each width is that of a whole 95% interval. The slope's depends on how the model's log odds are spread: normally,
    with ``log_odds_mean`` and ``log_odds_sd``, or else as the ``rate`` and ``auroc`` imply.
    """
    _check_rate_and_auroc(rate, auroc)
    widths = {
        "observed_expected_width": observed_expected_width,
        "slope_width": slope_width,
        "auroc_width": auroc_width,
    }
    for name, width in widths.items():
        check_between(name, width, 0.005, 0.5 if name == "auroc_width" else 2.0)
    check_between("log_odds_mean", log_odds_mean, -20.0, 20.0)
    check_between("log_odds_sd", log_odds_sd, 0.01, 20.0)
    log_odds = None
    if log_odds_mean is not None and log_odds_sd is not None:
        log_odds = LogOdds.normal(log_odds_mean, log_odds_sd)
    elif log_odds_mean is not None or log_odds_sd is not None:
        raise _one_or_both("Give both {first} and {second}, or neither.", "log_odds_mean", "log_odds_sd")
    assumed = {
        "rate": rate,
        "auroc": auroc,
        "log_odds_mean": log_odds_mean,
        "log_odds_sd": log_odds_sd,
        **widths,
    }
    return _largest("validate", to_validate(rate, auroc, log_odds, **widths), assumed)


def events_among(patients: int, rate: float) -> int:
    return math.ceil(round(patients * rate, 6))


def _check_rate_and_auroc(rate: float, auroc: float | None) -> None:
    check_between("rate", rate, 0.00001, 0.99999)
    check_between("auroc", auroc, 0.51, 0.999)


def _one_or_both(template: str, first: str, second: str) -> InputError:
    return InputError("option.conflict", template, first=Setting(first), second=Setting(second), field=second)


def _largest(
    purpose: Literal["develop", "validate"],
    criteria: dict[str, int],
    assumed: Mapping[str, float | None],
    warnings: tuple[Message, ...] = (),
) -> SampleSize:
    given = {name: value for name, value in assumed.items() if value is not None}
    n = max(criteria.values())
    events = events_among(n, given["rate"])
    return SampleSize(
        purpose=purpose, n=n, events=events, criteria=criteria, assumed=given, warnings=warnings
    )
