"""The one style of figure, and helpers for drawing in it. Matplotlib is imported only to draw."""

import io
import math
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from periop.reports import formats
from periop.reports.document import Axes, Chart, Figure
from periop.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axis import Axis

# Okabe and Ito's colours, which stay distinct with colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b")
INK, GREY, PALE = "#1c2733", "#66727f", "#e6eaee"
REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3)), "zorder": 1}
_DASHES = ("-", (0, (5, 1.2)), (0, (4, 1, 1, 1)), (0, (1, 1)))

_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": INK,
    "text.parse_math": False,  # a column named "$ cost $" is not a formula
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # or every tick is measured again to place the title
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": PALE,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "periop",  # the same figure gives the same file
}
_STYLE_LOCK = threading.Lock()  # Matplotlib's settings are global
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def render(chart: Chart, kind: Literal["svg", "png"], stamp: str = "") -> bytes:
    """The chart as the bytes of a file, with ``stamp`` above it. PNG is at 300 dots to the inch."""
    file = io.BytesIO()
    with _house_style():
        figure = _drawn(chart, stamp)
        figure.savefig(file, format=kind, dpi=300, metadata={"Date": None} if kind == "svg" else None)
    return _NOT_IN_XML.sub(b"", file.getvalue()) if kind == "svg" else file.getvalue()


def figure_of(chart: Chart, stamp: str = "") -> Figure:
    """The chart as a figure that a notebook shows, whether or not pyplot has been set up."""
    with _house_style():
        figure = _drawn(chart, stamp)
    figure.set_dpi(120)

    def as_png() -> bytes:
        figure.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()

    figure._repr_png_ = as_png  # type: ignore[attr-defined]
    return figure


@contextmanager
def _house_style() -> Iterator[None]:
    import matplotlib as mpl
    from cycler import cycler

    with _STYLE_LOCK, mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # browsers use their own fonts
        mpl.rcdefaults()
        mpl.rcParams.update({**_STYLE, "axes.prop_cycle": cycler(color=COLOURS)})
        yield


def _drawn(chart: Chart, stamp: str) -> Figure:
    import matplotlib.figure
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    figure = matplotlib.figure.Figure(figsize=(chart.width, chart.height), dpi=72)
    FigureCanvasSVG(figure)
    chart.draw(figure)
    if stamp:
        figure.suptitle(stamp, x=0.995, ha="right", color=GREY, fontsize=7)
    _lay_out(figure)
    return figure


def _lay_out(figure: Figure) -> None:
    """Once, here: a figure with a layout engine of its own is drawn twice when it is saved."""
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if not axis.get_label_text():
            axis.set_label_coords(0, 0)  # or every tick is measured to place an empty label
    ConstrainedLayoutEngine().execute(figure)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the nth line, so that lines differ in black and white too."""
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)]}


def shortened(label: str, most: int = 32) -> str:
    """A label on one line and short enough for a figure. The middle goes, as the ends tell labels apart."""
    label = " ".join(label.split())
    return label if len(label) <= most else f"{label[: most - most // 3 - 1]}…{label[-(most // 3) :]}"


def grid_shape(panels: int, most_across: int = 3) -> tuple[int, int]:
    """The rows and columns that hold so many panels most evenly."""
    rows = math.ceil(panels / most_across)
    return rows, math.ceil(panels / rows)


def panels(figure: Figure, count: int, most_across: int = 3) -> list[Axes]:
    """``count`` axes, laid out as ``grid_shape`` says."""
    grid = figure.add_gridspec(*grid_shape(count, most_across))
    return [figure.add_subplot(grid[index]) for index in range(count)]


def name_rows(axes: Axes, labels: Sequence[str], **style: Any) -> None:
    """Label the rows 0, 1, 2 and so on, from the top down."""
    axes.set_yticks(range(len(labels)), labels, **style)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(False, axis="y")


def percent_axis(*axes: "Axis") -> None:
    """Label axes of shares in per cent. Call it after setting the scale and limits."""
    for axis in axes:
        _label_ticks(axis, formats.exact_percent)


def number_axis(axis: "Axis") -> None:
    """Label an axis with plain numbers, as a log scale needs. Call it after setting the scale and limits."""
    _label_ticks(axis, formats.trimmed)


def ratio_axis(axis: "Axis") -> None:
    """A `number_axis` for ratios on a log scale, with 1 among its ticks however little it spans."""
    number_axis(axis)
    low, high = sorted(axis.get_view_interval())
    if high / low < 5:
        wanted = (
            (0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 4)
            if high / low > 1.8
            else (0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5)
        )
        axis.set_ticks([each for each in wanted if low <= each <= high])


def legend_below(figure: Figure, axes: Axes, columns: int = 6) -> None:
    """One legend under the whole figure, for what is labelled in ``axes``."""
    # Matplotlib's own search would skip a user's label that starts with an underscore.
    artists: list[Any] = [*axes.lines, *axes.collections, *axes.patches, *axes.containers]
    named = [
        each for each in artists if not re.match(r"$|_child|_container|_nolegend", str(each.get_label()))
    ]
    labels = [str(each.get_label()) for each in named]
    across = max(1, min(columns, int(13 * figure.get_figwidth()) // (max(map(len, labels), default=0) + 6)))
    legend = figure.legend(named, labels, loc="outside lower center", ncols=across)
    for line in legend.get_lines():
        line.set_markersize(max(line.get_markersize(), 4))  # crowded marks are too small to tell apart


def intervals(axes: Axes, rows: Sequence[float], estimates: Sequence[Estimate], **style: Any) -> None:
    """Estimates as dots on horizontal lines, as in a forest plot. What is not estimable leaves a gap."""
    x, low, high = (
        [math.nan if value is None else value for value in values]
        for values in zip(*((each.estimate, each.low, each.high) for each in estimates), strict=True)
    )
    (dots,) = axes.plot(x, rows, **{"marker": "o", "linestyle": "none", **style})
    axes.hlines(rows, low, high, color=dots.get_color(), linewidth=1.2)


def _label_ticks(axis: "Axis", write: Any) -> None:
    from matplotlib import ticker

    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        decades = math.log10(high / low)
        if decades < 0.7:
            axis.set_major_locator(ticker.MaxNLocator(4))
        else:
            steps = (1, 2, 5) if decades < 1.7 else (1, 3) if decades < 2.6 else (1,)
            axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=None if decades > 5 else 9))
        axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: write(round(value, 12))))
