"""A funnel from patients' rows: each row as a count of one, and each unit's shrunken odds ratio."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from periop.arrays import BoolArray
from periop.cohort.load import Cohort
from periop.cohort.units import units_among, without_unknown_unit
from periop.errors import counted, listed
from periop.link import logit
from periop.messages import Message
from periop.monitoring.funnel.counts import CountRows
from periop.monitoring.funnel.result import Funnel, ShrunkenUnit
from periop.monitoring.reading import refuse_dying_twice
from periop.stats.estimate import Estimate
from periop.stats.regression.logistic import FitError
from periop.stats.regression.random_intercept import BetweenUnits, fit_random_intercept
from periop.tables.columns.categories import Categories
from periop.validation.naming import is_mortality

# A risk of exactly 0 or 1 is taken at these log odds. The fit is then at its limit, and a death at 0 still counts.
_CERTAIN = 20
_NOTABLE_LOSS = 0.1


def event_of(cohort: Cohort, outcome: str) -> str:
    return "death" if is_mortality(cohort, outcome) else "event"


def read_patients(cohort: Cohort, unit: str, word: str, *, counts_repeats: bool) -> CountRows:
    """Unless it ``counts_repeats``, a table in which one patient dies twice is refused."""
    cohort, units, warnings = without_unknown_unit(cohort, unit)
    cohort = cohort.with_every_prediction()
    if word == "death" and not counts_repeats:
        refuse_dying_twice(cohort.data, cohort.outcome & cohort.included, word, "monitor")
    deaths = cohort.outcome.astype(np.float64)
    return CountRows(
        cohort,
        units,
        np.broadcast_to(1.0, len(deaths)),
        deaths,
        cohort.predictions[0].values if cohort.predictions else None,
        suppressed=np.zeros(len(deaths), dtype=bool),
        bounds=(deaths, deaths),
        warnings=(*warnings, *_about_losses(cohort, units, word), *_about_model(cohort, word)),
    )


def with_odds_ratios(result: Funnel, rows: CountRows) -> Funnel:
    used = rows.cohort.included
    offset = None if rows.expected is None else logit(rows.expected[used]).clip(-_CERTAIN, _CERTAIN)
    units = units_among(rows.units, used).codes
    try:
        fit = fit_random_intercept(
            np.broadcast_to(1.0, (len(units), 1)), rows.cohort.outcome[used], units, offset=offset
        )
    except FitError as error:
        reason = error.reason if result.observed else "no patient had the event"
        ratios = [Estimate.not_estimable(reason)] * len(result.units)
        said = Message(
            "funnel.no_odds_ratios", "There are no shrunken odds ratios, because {why}.", why=reason
        )
        result = replace(result, warnings=(*result.warnings, said))
    else:
        ratios, result = fit.odds_ratios(), replace(result, between_units=BetweenUnits.of(fit))
    pairs = zip(result.units, ratios, strict=True)
    return replace(
        result, units=tuple(ShrunkenUnit(**vars(each), shrunken_odds_ratio=ratio) for each, ratio in pairs)
    )


def _about_losses(cohort: Cohort, units: Categories, word: str) -> Iterator[Message]:
    """A unit that leaves its deaths unscored, or its outcomes unknown, looks better than it is."""
    wanted = ~cohort.ledger.filtered
    lost = wanted & ~cohort.included

    def by_unit(rows: BoolArray) -> list[int]:
        return list(np.bincount(units.codes[rows] + 1, minlength=len(units.labels) + 1).tolist())

    counts = map(by_unit, (wanted, lost, lost & cohort.outcome))
    losses = [
        (events, rows, f"{name} ({rows:,} of {counted(of, 'row')}, with {counted(events, f'known {word}')})")
        for name, of, rows, events in zip(("no unit", *units.labels), *counts, strict=True)
        if events or rows > _NOTABLE_LOSS * of
    ]
    if losses:
        yield Message(
            "funnel.patients_lost",
            "These figures cover only the patients who could be analysed. Left out: {units}.",
            units=listed((text for *_, text in sorted(losses, reverse=True)), 8),
        )


def _about_model(cohort: Cohort, word: str) -> Iterator[Message]:
    for prediction in cohort.predictions:
        target = prediction.target
        if target and word == "death" and not target.outcome.mortality and target.model.provenance is None:
            yield Message(
                "funnel.other_outcome",
                "{model} does not predict death, but: {outcome}. Its expected counts are not of deaths.",
                model=prediction.name,
                outcome=target.outcome.label,
            )
        if cohort.origin(prediction) != "external":
            yield Message(
                "funnel.fitted_here",
                "{model} was fitted to rows of this table, so the units are compared with each other, and not with "
                "an outside standard.",
                model=prediction.name,
            )
