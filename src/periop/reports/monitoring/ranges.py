"""Tables and wording for counts against their predicted ranges, which `monitor` and `funnel` share."""

from collections.abc import Iterable, Iterator, Sequence

from periop.errors import counted, listed
from periop.monitoring.comparison import ObservedAgainstPredicted, Position, PredictedRange, UnitComparison
from periop.reports import formats
from periop.reports.document import Block, Bullets, Heading, Table, Text
from periop.validation.disclosure import USUAL_MIN_CELL

MOST_IN_TERMINAL = 40
_MANY_UNITS = 20
POSITIONS: dict[Position, str] = {
    "above_998": "above 99.8%",
    "above_95": "above 95%",
    "within": "within",
    "below_95": "below 95%",
    "below_998": "below 99.8%",
}
_PHRASES: dict[Position, str] = {
    "above_998": "above the 99.8% range",
    "above_95": "above the 95% range, but inside the 99.8% range",
    "within": "within the 95% range",
    "below_95": "below the 95% range, but inside the 99.8% range",
    "below_998": "below the 99.8% range",
}


def span(counts: PredictedRange) -> str:
    return formats.span(counts.low, counts.high)


def verdict(found: ObservedAgainstPredicted, event: str) -> str:
    """``12 deaths against 8.1 expected, which is within the 95% range (3 to 14)``."""
    passed = found.range_998 if found.position.endswith("998") else found.range_95
    phrase, comma, rest = _PHRASES[found.position].partition(",")
    return (
        f"{counted(found.observed, event)} against {formats.number(found.expected, 1)} expected, which is "
        f"{phrase} ({span(passed)}){comma}{rest}"
    )


def comparison_table(
    name: str,
    caption: str,
    heads: tuple[str, str, str],
    rows: Sequence[tuple[str, ObservedAgainstPredicted]],
    *,
    summary: bool = False,
) -> Table:
    """``heads`` are the words for what a row is, for a case and for an event."""
    label, case, event = map(formats.capitalised, heads)
    cells = (
        {
            "": text,
            f"{case}s{' in all' * (case == event)}": formats.count(found.n),
            f"{event}s": formats.count(found.observed),
            "Expected": formats.number(found.expected, 1),
            "95% range": span(found.range_95),
            "99.8% range": span(found.range_998),
            "O/E (95% CI)": formats.estimate(found.observed_expected),
            f"{event}s are": POSITIONS[found.position],
        }
        for text, found in rows
    )
    return Table.of(name, caption, cells, label, summary=summary and len(rows) <= MOST_IN_TERMINAL)


def in_prose(unit: str, kind: str) -> str:
    """A unit's name in a sentence: ``surgeon 2``, not a bare ``2``."""
    return f"{kind} {unit}" if unit.isdigit() or len(unit) <= 2 else unit


def unit_findings(units: Sequence[UnitComparison], kind: str, event: str) -> Iterator[str]:
    outside = [unit for unit in units if unit.position != "within"]
    if not outside:
        yield f"No unit is outside its 95% range for {event}s."
        return
    for position, phrase in _PHRASES.items():
        if names := [in_prose(unit.unit, kind) for unit in outside if unit.position == position]:
            yield f"{formats.capitalised(event)}s are {phrase}{',' if ',' in phrase else ''} for {listed(names, 15)}."
    if len(units) < _MANY_UNITS:
        odds_95, odds_998 = (formats.trimmed(100 * (1 - level ** len(units)), 2) for level in (0.95, 0.998))
        yield (
            f"Among {counted(len(units), 'unit')}, chance alone would put one or more outside the 95% range up to "
            f"{odds_95}% of the time, and outside the 99.8% range up to {odds_998}%."
        )
        return
    yield (
        f"Of {counted(len(units), 'unit')}, chance alone would put up to {formats.trimmed(0.05 * len(units), 2)} "
        f"outside the 95% range on average, and {formats.trimmed(0.002 * len(units), 2)} outside the 99.8% range."
    )


def meaning(event: str, *, adjusted: bool) -> list[Block]:
    """What falling outside a range can and cannot mean."""
    case_mix = (
        "patients who differ in ways that the risk model does not see, or a model that is out of date"
        if adjusted
        else "sicker or fitter patients, for which these figures make no allowance at all"
    )
    return [
        Heading("What falling outside can and cannot mean"),
        Bullets(
            [
                f"Each unit is compared with its own range: the numbers of {event}s that chance alone would give it. "
                "Units are not ranked, and two units inside their ranges cannot be told apart by these figures.",
                "A unit that is doing exactly as predicted falls outside its 95% range up to 1 time in 20, and outside "
                "its 99.8% range up to 1 time in 500.",
                f"Falling outside can mean errors in the data; {case_mix}; chance; or a real difference in care. "
                "Check them in that order.",
                "It cannot show that care was poor or good, or that anyone is at fault. Nor does being inside show "
                "that all is well: a small unit’s range is wide enough to hide a real problem.",
            ]
        ),
    ]


def small_counts(rows: Iterable[ObservedAgainstPredicted]) -> Iterator[Text]:
    """A review cannot combine or withhold them, as a validation can, since each unit answers for its own."""
    if any(0 < count < USUAL_MIN_CELL for row in rows for count in (row.observed, row.n - row.observed)):
        yield Text(
            f"This report has counts of 1 to {USUAL_MIN_CELL - 1} patients, from which somebody might be recognised. "
            "Before sharing it, check your rules on small numbers."
        )


def brief_meaning() -> Text:
    return Text(
        "Falling outside a range is a reason to check the data and the case mix. It is not a verdict on care.",
        summary=True,
    )
