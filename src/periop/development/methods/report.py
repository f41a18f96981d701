"""What the methods' sections of a report have in common: words for events and intervals, and coefficients."""

from collections.abc import Mapping, Sequence

from periop.development.results import Coefficient, Fitted
from periop.reports import formats
from periop.reports.document import Table
from periop.stats.estimate import Estimate


def event_word(result: Fitted) -> str:
    return "death" if result.model.outcome().mortality else "event"


def interval(level: float) -> str:
    return f"{formats.exact_percent(level)} CI"


def odds_ratio(value: Estimate | None) -> str:
    """Three figures, and more for the narrow interval of a ratio per unit."""
    if value is None:
        return formats.ABSENT
    width = (value.high or 2) / (value.low or 1) - 1
    digits = 3 if width > 0.1 else 4 if width > 0.005 else 6

    def write(ratio: float) -> str:
        if not 1e-3 <= ratio < 1e5:
            return "<0.001" if ratio < 1 else ">100,000"
        return formats.number(ratio, digits - 1) if 0.1 <= ratio < 10 else formats.significant(ratio, digits)

    return formats.estimate(value, write)


def coefficient(value: float | None) -> str:
    """Three decimals, and more for the small coefficient of a large number."""
    return formats.number(value, 3) if not value or abs(value) >= 0.1 else formats.significant(value, 3)


def term(label: str) -> str:
    """``judgement: >50%`` for ``judgement=>50%``."""
    return label.replace("=", ": ", 1)


def coefficient_table(coefficients: Mapping[str, Coefficient], level: float, *, firth: bool = False) -> Table:
    rows: list[Sequence[str]] = [
        [
            term(label),
            coefficient(each.estimate),
            coefficient(each.standard_error),
            odds_ratio(None if label == "intercept" else each.odds_ratio),
            formats.p_value(each.p),
        ]
        for label, each in coefficients.items()
    ]
    note = "Each level is compared with the one that is not listed, and a number's figures are per unit."
    return Table(
        "coefficients",
        "Coefficients, in log odds" + (", with Firth's correction." if firth else "."),
        ["Term", "Coefficient", "Standard error", f"Odds ratio ({interval(level)})", "p"],
        rows,
        note=note,
        summary=True,
    )
