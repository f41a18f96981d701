"""Drawing against time, whether it is dates or day numbers."""

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.reports.document import Axes
from periop.tables.columns.dates import DateArray

_STRETCHES = 500


def moments(dates: DateArray | IntArray, at: IntArray) -> FloatArray:
    """Where those ``at`` some positions of sorted days are on an axis, each day's operations being spread across it."""
    days = dates.view(np.int64)
    first, after = np.searchsorted(days, days[at]), np.searchsorted(days, days[at], side="right")
    return np.asarray(days[at] + (at - first) / (after - first))


def outline(values: FloatArray) -> IntArray:
    """The positions that are enough to draw a long series: its ends, and each short stretch's highest and lowest."""
    if len(values) <= 4 * _STRETCHES:
        return np.arange(len(values))
    length = -(-len(values) // _STRETCHES)
    whole = len(values) // length * length
    stretches, rest = values[:whole].reshape(-1, length), values[min(whole, len(values) - 1) :]
    starts, last = np.arange(0, whole, length), len(values) - len(rest)
    ends = [0, last + rest.argmin(), last + rest.argmax(), len(values) - 1]
    return np.unique(
        np.concatenate([starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1), ends])
    )


def time_axis(axes: Axes, first: float, last: float, *, dated: bool, ticks: int = 7) -> None:
    """Show the days from ``first`` to ``last``, both whole."""
    from matplotlib import dates, ticker

    margin = max(0.015 * (last - first), 0.5 if last - first > 3 else 2)
    axes.set_xlim(first - margin, last + 1 + margin)
    if not dated:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks - 1, integer=True))
        axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda day, _: f"day {day:.0f}"))
        return
    span = last - first + 2 * margin
    locator: ticker.Locator
    if span > 365 * ticks * 0.45:
        locator, form = dates.YearLocator(int(np.ceil(span / 365 / ticks))), "%Y"  # type: ignore[no-untyped-call]
    elif span > 70:
        step = next((months for months in (1, 2, 3, 6) if span / 30.4 / months <= ticks), 6)
        locator, form = dates.MonthLocator(range(1, 13, step)), "%b\n%Y"  # type: ignore[no-untyped-call]
    else:
        locator, form = ticker.MultipleLocator(np.ceil(span / ticks)), "%d %b\n%Y"
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.DateFormatter(form))  # type: ignore[no-untyped-call]
