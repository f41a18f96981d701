"""What the methods' sections of a report have in common: the word for an event, and coefficients."""

from collections.abc import Mapping

from periop.development.results import Coefficient, Fitted
from periop.reports import formats
from periop.reports.document import Row, Table
from periop.stats.estimate import Estimate


def event_word(result: Fitted) -> str:
    return "death" if result.model.outcome().mortality else "event"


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


def chi_squared_cells(statistic: float, df: int, p: float) -> Row:
    return {"χ²": formats.number(statistic, 1), "df": formats.count(df), "p": formats.p_value(p)}


def coefficient_table(coefficients: Mapping[str, Coefficient], level: float, *, firth: bool = False) -> Table:
    rows = (
        {
            "Term": term(label),
            "Coefficient": coefficient(each.estimate),
            "Standard error": coefficient(each.standard_error),
            f"Odds ratio ({formats.interval(level)})": odds_ratio(
                None if label == "intercept" else each.odds_ratio
            ),
            "p": formats.p_value(each.p),
        }
        for label, each in coefficients.items()
    )
    caption = "Coefficients, in log odds" + (", with Firth's correction." if firth else ".")
    note = "Each level is compared with the one that is not listed, and a number's figures are per unit."
    return Table.of("coefficients", caption, rows, note=note, summary=True)
