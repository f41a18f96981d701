"""Numbers and lists as every report writes them. The text of a number still carries it, for frames and CSV."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from periop.stats.estimate import Estimate

NOT_ESTIMABLE = "not estimable"
ABSENT = "–"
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


@keeps_number
def p_value(p: float | None) -> str:
    """``0.119``, ``<0.001``."""
    if p is None:
        return ABSENT
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    """``p = 0.119``, ``p < 0.001``."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def estimate(value: Estimate, style: int | Callable[[float], str] = 2) -> str:
    """``0.90 (0.88 to 0.91)``. ``style`` is the number of decimals, or a function such as ``percent``."""

    def write(each: float) -> str:
        return number(each, style) if isinstance(style, int) else style(each)

    if value.estimate is None:
        return NOT_ESTIMABLE
    interval = "no interval"
    if value.low is not None and value.high is not None:
        interval = f"{write(value.low)} to {write(value.high)}"
    return showing(f"{write(value.estimate)} ({interval})", value.estimate, low=value.low, high=value.high)


def count_and_share(n: int, share: float | None) -> str:
    """``33 (0.40%)``."""
    return composed("{} ({share})", count(n), share=percent(share))


def span(low: int, high: int) -> str:
    """``301 to 368``."""
    shown = Shown(f"{low:,} to {high:,}")
    shown.numbers = {"low": low, "high": high}
    return shown


def quartiles(lower: float, median: float, upper: float, write: Callable[[float], str]) -> str:
    """``62 (46 to 73)``."""
    return composed("{} ({p25} to {p75})", write(median), p25=write(lower), p75=write(upper))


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
