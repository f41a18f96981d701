"""One series of operations followed through time: its VLAD, its CUSUMs and its case mix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.monitoring.comparison import ObservedAgainstPredicted, UnitComparison, compare_patients
from periop.monitoring.operations import ChartSettings, Operations
from periop.results import NOT_IN_JSON
from periop.stats.cusum import cusum
from periop.stats.estimate import Estimate
from periop.stats.proportions import proportion
from periop.stats.run_length import BandedRisks, CusumDesign, design_cusums
from periop.stats.tally import quantiles, running_total
from periop.tables.columns.dates import DateArray

_ODDS_RATIOS = (2.0, 0.5)
RISK_BANDS = (0.01, 0.04, 0.1)
CENTILES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Run:
    """The operations over which a CUSUM climbed from zero to its limit, numbered from 1 within their track."""

    first: int
    last: int
    start: date | int
    end: date | int
    observed: int
    expected: float


@dataclass(frozen=True, eq=False)
class Cusum(CusumDesign):
    """``values`` are never negative, and start again from zero after each signal."""

    values: FloatArray
    signals: tuple[int, ...]
    """The operations at which it reached its limit, numbered from 1."""
    runs: tuple[Run, ...]


@dataclass(frozen=True, eq=False)
class RiskSpread:
    """``bands`` counts the risks under 1%, from 1%, from 4% and from 10%."""

    median: float
    lower_quartile: float
    upper_quartile: float
    bands: tuple[int, ...]
    centiles: FloatArray = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, eq=False)
class Mark:
    """How many operations have a mark, such as a reintervention."""

    n: int
    rate: Estimate
    marked: BoolArray = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Track(UnitComparison):
    """Arrays have an entry per operation, in order of date."""

    recent: ObservedAgainstPredicted | None
    """None if there was no operation in the recent window."""
    case_mix: RiskSpread
    marks: dict[str, Mark]
    dates: DateArray | IntArray = field(repr=False)
    vlad: FloatArray = field(repr=False)
    """The running total of expected minus observed events."""
    cusum: Cusum = field(repr=False)
    cusum_lower: Cusum = field(repr=False)
    outcome: BoolArray = field(metadata=NOT_IN_JSON, repr=False)
    positions: IntArray = field(metadata=NOT_IN_JSON, repr=False)
    """Where each operation is among all the records."""

    @property
    def days(self) -> IntArray:
        """The ``dates`` as the calendar counts them."""
        return self.dates.view(np.intp)

    @property
    def cusums(self) -> dict[str, Cusum]:
        return {"doubled": self.cusum, "halved": self.cusum_lower}


class CaseSeries(NamedTuple):
    """Operations in order of date, with their ``positions`` among all the records."""

    positions: IntArray
    dates: DateArray | IntArray
    outcome: BoolArray
    risk: FloatArray
    marks: dict[str, BoolArray]

    @classmethod
    def of(cls, operations: Operations, positions: IntArray) -> Self:
        dates = operations.calendar.shown(operations.day[positions])
        marks = {name: marked[positions] for name, marked in operations.marks.items()}
        return cls(positions, dates, operations.outcome[positions], operations.risk[positions], marks)

    @property
    def days(self) -> IntArray:
        return self.dates.view(np.intp)

    def part(self, rows: BoolArray | slice) -> "CaseSeries":
        return self._each(lambda values: values[rows])

    def divided(self, codes: IntArray) -> list["CaseSeries"]:
        """The operations with each code that occurs. One pass deals them out far faster than each can be picked."""
        places = np.empty(len(codes), dtype=np.intp)
        places[np.argsort(codes, kind="stable")] = np.arange(len(codes))

        def dealt(values: NDArray[Any]) -> NDArray[Any]:
            (together := np.empty_like(values))[places] = values
            return together

        edges = np.unique(running_total(np.bincount(codes)))
        grouped = self._each(dealt)
        return [grouped.part(slice(*ends)) for ends in pairwise(edges.tolist())]

    def _each(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "CaseSeries":
        marks = {name: change(marked) for name, marked in self.marks.items()}
        positions, dates, outcome, risk = map(change, (self.positions, self.dates, self.outcome, self.risk))
        return CaseSeries(positions, dates, outcome, risk, marks)


def follow(
    units: Mapping[str, CaseSeries], recent_start: float, settings: ChartSettings
) -> tuple[Track, ...]:
    """The track of each unit."""
    mixes = (BandedRisks.of(series.risk) for series in units.values())
    charts = [(mix, odds_ratio) for mix in mixes for odds_ratio in _ODDS_RATIOS]
    designs = design_cusums(charts, settings.wanted_run_length, settings.limit)
    return tuple(map(partial(_track, recent_start), units, units.values(), designs[::2], designs[1::2]))


def _track(
    recent_start: float, unit: str, series: CaseSeries, doubled: CusumDesign, halved: CusumDesign
) -> Track:
    positions, dates, outcome, risk, marks = series
    recent = slice(int(np.searchsorted(series.days, int(recent_start))), None)
    return Track(
        unit=unit,
        **compare_patients(outcome, risk),
        recent=ObservedAgainstPredicted(**compare_patients(outcome[recent], risk[recent]))
        if len(risk[recent])
        else None,
        case_mix=_case_mix(risk),
        marks={
            name: Mark(int(marked.sum()), proportion(int(marked.sum()), len(marked)), marked)
            for name, marked in marks.items()
        },
        dates=dates,
        vlad=np.cumsum(risk - outcome),
        cusum=_chart(dates, outcome, risk, doubled),
        cusum_lower=_chart(dates, outcome, risk, halved),
        outcome=outcome,
        positions=positions,
    )


def _case_mix(risk: FloatArray) -> RiskSpread:
    ordered = np.sort(risk)
    centiles = quantiles(ordered, None, CENTILES)
    bands = np.diff([0, *np.searchsorted(ordered, RISK_BANDS), len(risk)])
    return RiskSpread(centiles[100], centiles[50], centiles[150], tuple(bands.tolist()), centiles)


def _chart(dates: DateArray | IntArray, outcome: BoolArray, risk: FloatArray, design: CusumDesign) -> Cusum:
    values, signals = cusum(outcome, risk, design.odds_ratio, design.limit)
    fresh = np.flatnonzero(np.append(True, (values == 0) | (values >= design.limit)))
    firsts = fresh[fresh.searchsorted(signals, side="right") - 1]
    runs = tuple(
        Run(
            first + 1,
            last + 1,
            dates[first].item(),
            dates[last].item(),
            int(outcome[first : last + 1].sum()),
            float(risk[first : last + 1].sum()),
        )
        for first, last in zip(firsts.tolist(), signals.tolist(), strict=True)
    )
    return Cusum(**vars(design), values=values, signals=tuple(run.last for run in runs), runs=runs)
