"""One set of a panel's risks as a picture, after Figure 2 of Bihorac and others."""

import textwrap
from collections.abc import Mapping

import numpy as np

from periop.models.model import Model, Outcome
from periop.reports import figures, formats
from periop.reports.document import Axes, Chart, Figure

KEY = (
    "Each wedge is a complication. Its area is the risk as a multiple of the cut-off, which is the dashed ring, "
    "up to four times. High risks are orange and hatched. The background is orange if the risk of death at the "
    "first horizon is high."
)
_RIM = 2.0
_LOW, _HIGH = figures.COLOURS[2], figures.COLOURS[1]


def wheel_chart(
    model: Model, patients: Mapping[str, Mapping[str, float | None]], caption: str = KEY
) -> Chart:
    """A wheel for each title in ``patients``, from the risk of each of the panel's outcomes by name."""

    def draw(figure: Figure) -> None:
        for position, (title, risks) in enumerate(patients.items(), 1):
            _wheel(figure.add_subplot(1, len(patients), position), model, title, risks)

    deaths = sum(outcome.mortality for outcome in model.reported)
    return Chart("risk-panel", caption, draw, height=3.5 + 0.15 * deaths, width=3.6 * len(patients))


def _is_high(outcome: Outcome, risk: float | None) -> bool | None:
    return None if risk is None or outcome.cut_off is None else risk >= outcome.cut_off


def _said(outcome: Outcome, risk: float | None) -> str:
    return (
        "not known" if risk is None else formats.percent(risk) + (", high" if _is_high(outcome, risk) else "")
    )


def _wheel(axes: Axes, model: Model, title: str, risks: Mapping[str, float | None]) -> None:
    from matplotlib.patches import Circle, Wedge

    complications = [outcome for outcome in model.reported if not outcome.mortality]
    deaths = [outcome for outcome in model.reported if outcome.mortality]
    grave = _is_high(deaths[0], risks.get(deaths[0].name)) if deaths else None
    axes.add_patch(
        Circle((0, 0), _RIM, color={None: figures.GREY, False: _LOW, True: _HIGH}[grave], alpha=0.13, lw=0)
    )
    width = 360 / max(len(complications), 1)
    for index, outcome in enumerate(complications):
        middle, risk = 90 - width * index, risks.get(outcome.name)
        high = _is_high(outcome, risk)
        if risk is not None and outcome.cut_off:
            radius = min(np.sqrt(risk / outcome.cut_off), _RIM)
            wedge = Wedge(
                (0, 0), radius, middle - width / 2, middle + width / 2, hatch="////" if high else None
            )
            wedge.set(facecolor=_HIGH if high else _LOW, edgecolor="white", linewidth=1, hatch_linewidth=0.4)
            axes.add_patch(wedge)
        x, y = np.cos(np.radians(middle)), np.sin(np.radians(middle))
        label = textwrap.fill(
            outcome.label, 15, max_lines=3 if len(complications) <= 10 else 1, placeholder="…"
        )
        axes.text(
            (_RIM + 0.12) * x,
            (_RIM + 0.12) * y,
            f"{label}\n{_said(outcome, risk)}",
            ha="center" if abs(x) < 0.2 else "left" if x > 0 else "right",
            va="center" if abs(y) < 0.2 else "bottom" if y > 0 else "top",
            fontsize=6.8,
        )
    axes.add_patch(Circle((0, 0), 1, fill=False, color=figures.INK, linewidth=0.8, linestyle=(0, (4, 3))))
    lines = [f"{figures.shortened(each.label)}: {_said(each, risks.get(each.name))}" for each in deaths]
    axes.text(0, -3.5, "\n".join(lines), ha="center", va="top", fontsize=7.5, linespacing=1.3)
    axes.set(xlim=(-4, 4), ylim=(-3.5 - 0.34 * len(lines), 4), aspect="equal")
    axes.text(0, 3.9, figures.shortened(title, 40), ha="center", va="top", fontsize=9.5, fontweight="bold")
    axes.set_axis_off()
