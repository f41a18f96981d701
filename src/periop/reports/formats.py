"""Numbers and lists as every report writes them. The text of a number still carries it, for frames and CSV."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from itertools import pairwise
from typing import Concatenate, ParamSpec, TypeVar

from periop.stats.estimate import Estimate

NOT_ESTIMABLE = "not estimable"
ABSENT = "–"
Style = int | Callable[[float], str]
_Value = TypeVar("_Value", bound=float | None)
_Options = ParamSpec("_Options")


class Shown(str):
    """Numbers as a report writes them. ``numbers`` has each by the name of its part; the main one's is empty."""

    numbers: Mapping[str, float | None]


def showing(text: str, value: float | None, /, **parts: float | None) -> str:
    """``text``, as the wording of a value and perhaps of further parts, such as ``low`` and ``high``."""
    shown = Shown(text)
    shown.numbers = {"": value, **parts}
    return shown


def composed(template: str, main: str, /, **parts: str) -> str:
    """One cell from several: ``composed("{} ({share})", count(3), share=percent(0.3))``."""
    numbers: dict[str, float | None] = {}
    for name, part in (("", main), *parts.items()):
        numbers |= {f"{name} {key}".strip(): each for key, each in getattr(part, "numbers", {}).items()}
    text = template.format(main, **parts)
    return showing(text, numbers.pop("", None), **numbers) if numbers else text


def keeps_number(
    write: Callable[Concatenate[_Value, _Options], str],
) -> Callable[Concatenate[_Value, _Options], str]:
    """For a function that words the number which it is given first."""

    @wraps(write)
    def shown(value: _Value, /, *arguments: _Options.args, **options: _Options.kwargs) -> str:
        return showing(write(value, *arguments, **options), value)

    return shown


@keeps_number
def count(value: int | None) -> str:
    """``12,345``."""
    return ABSENT if value is None else f"{value:,}"


def count_or_withheld(value: int | None) -> str:
    return "withheld" if value is None else count(value)


@keeps_number
def number(value: float | None, decimals: int = 2) -> str:
    """``−1,234.50``, with a true minus sign, which no spreadsheet takes for a formula."""
    if value is None or not math.isfinite(value):
        return ABSENT
    return f"{value:z,.{decimals}f}".replace("-", "−")


@keeps_number
def significant(value: float | None, figures: int = 3) -> str:
    """``0.00508``, ``12.3``, ``1,234``: at least so many significant figures, and never an exponent."""
    if not value or not math.isfinite(value):
        return number(value, 0)
    exponent = int(f"{value:.{figures - 1}e}".partition("e")[2])
    return number(value, min(max(figures - 1 - exponent, 0), 10))


@keeps_number
def trimmed(value: float, figures: int = 6) -> str:
    """A value as it would be typed, without trailing zeros: ``2.5``, ``80``."""
    text = significant(value, figures)
    return text.rstrip("0").rstrip(".") if "." in text else text


@keeps_number
def percent(share: float | None) -> str:
    """``12.3%``, ``0.54%``, ``99.96%``: one decimal, or more so that it is not rounded to 0% or 100%."""
    if share is None or not math.isfinite(share):
        return ABSENT
    distance = 100 * min(abs(share), abs(1 - share))
    if distance == 0:
        return f"{share:z.0%}"
    if 0 < share < 1 and distance < 0.001:
        return "<0.001%" if share < 0.5 else ">99.999%"
    decimals = 1 if distance >= 0.995 else 2 if distance >= 0.0995 else 3
    return f"{number(100 * share, decimals)}%"


@keeps_number
def exact_percent(share: float) -> str:
    """A threshold or confidence level as it was given: ``5%``, ``99.8%``."""
    return f"{trimmed(100 * share)}%"


def interval(level: float) -> str:
    """``95% CI``."""
    return f"{exact_percent(level)} CI"


@keeps_number
def p_value(p: float | None) -> str:
    """``0.119``, ``<0.001``."""
    if p is None:
        return ABSENT
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    """``p = 0.119``, ``p < 0.001``."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def estimate(value: Estimate, style: Style = 2) -> str:
    """``0.90 (0.88 to 0.91)``. ``style`` is the number of decimals, or a function such as ``percent``."""

    def write(each: float) -> str:
        return number(each, style) if isinstance(style, int) else style(each)

    if value.estimate is None:
        return NOT_ESTIMABLE
    limits = "no interval"
    if value.low is not None and value.high is not None:
        limits = f"{write(value.low)} to {write(value.high)}"
    return showing(f"{write(value.estimate)} ({limits})", value.estimate, low=value.low, high=value.high)


def rate(value: Estimate) -> str:
    """``1.4% (1.2% to 1.6%)``."""
    return estimate(value, percent)


def bands(edges: Sequence[str]) -> list[str]:
    """``under 65``, ``65 to under 80``, ``80 or more``."""
    between = (f"{low} to under {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *between, f"{edges[-1]} or more"]


def count_and_share(n: int, share: float | None) -> str:
    """``33 (0.40%)``."""
    return composed("{} ({share})", count(n), share=percent(share))


def span(low: int, high: int) -> str:
    """``301 to 368``."""
    shown = Shown(f"{low:,} to {high:,}")
    shown.numbers = {"low": low, "high": high}
    return shown


def quartiles(
    values: Iterable[float], write: Callable[[float], str] = lambda value: trimmed(value, 3)
) -> str:
    """``62 (46 to 73)``, from the three in rising order."""
    lower, median, upper = map(write, values)
    return composed("{} ({p25} to {p75})", median, p25=lower, p75=upper)


def notes(labelled: Iterable[tuple[str, str | None]]) -> str:
    """A footnote from the notes of labelled estimates. Labels with the same note share a sentence."""
    labels_by_note: dict[str, dict[str, None]] = {}
    for label, note in labelled:
        if note:
            labels_by_note.setdefault(note, {})[label] = None
    said: dict[str, list[str]] = {}
    for note, labels in labels_by_note.items():
        said.setdefault(capitalised(joined(labels)), []).append(note)
    return " ".join(f"{subject}: {'; '.join(each)}." for subject, each in said.items())


def joined(items: Iterable[str], word: str = "and") -> str:
    """``a, b and c``."""
    *rest, last = list(items) or [""]
    return f"{', '.join(rest)} {word} {last}" if rest else last


def capitalised(text: str) -> str:
    """With a capital first letter, unless it starts like eGFR or pH, and the rest untouched."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]


def in_a_sentence(label: str) -> str:
    """A label without its first capital, unless it starts with an abbreviation."""
    return label if label[1:2].isupper() else label[:1].lower() + label[1:]


MEASURES: dict[str, tuple[str, Style]] = {
    "auroc": ("AUROC", 3),
    "observed_expected": ("Observed/expected", 2),
    "calibration_slope": ("Calibration slope", 2),
    "brier": ("Brier score", significant),
}
"""The label and style of each measure of performance, by its field."""
CLASSIFICATION = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "positive_predictive_value": "Positive predictive value",
    "negative_predictive_value": "Negative predictive value",
    "accuracy": "Accuracy",
}
