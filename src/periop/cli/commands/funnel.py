"""``periop funnel``."""

from typing import Any, Literal

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, command, panel
from periop.cli.present import analyse

app = typer.Typer()


@command(
    app,
    shared.UNIT.but(required=True),
    *panel(
        "A row for each unit",
        Option("cases", str, "COL", "The number of operations."),
        Option("deaths", str, "COL", "The number of deaths."),
        Option("expected", str, "COL", "The number of deaths that a risk model predicts."),
        Option("expected_percent", str, "COL", "The rate of death that a risk model predicts, in per cent."),
    ),
    *panel(
        "A row for each patient",
        shared.OUTCOME.but(required=False),
        shared.EVENT,
        shared.MODEL,
        shared.RISK,
        shared.RISK_PERCENT,
        shared.ASSUME_NORMAL,
        shared.PROCEDURES,
    ),
    Option(
        "target", float, "RISK", "The rate to compare with, such as 0.02.", default="that of all the units"
    ),
    Option(
        "overdispersion",
        Literal["additive", "multiplicative"],
        "WORD",
        "Widen the limits if units vary more than chance explains.",
    ),
    shared.EVENT_NAME.but(default="death, unless a patient's outcome seems to be something else"),
    shared.WHERE,
    shared.AS_GIVEN.but(
        "That is a count that looks like a rate, or the reverse, or a patient who dies twice."
    ),
    shared.SKIP_UNKNOWN.but("They have no unit's name, or a suppressed count."),
    shared.DUPLICATES,
    *shared.READING,
    *shared.OUTPUT,
)
def funnel(table: shared.Table, **options: Any) -> None:
    """Compare each unit's count of deaths with the range that chance would give it.

    The table has a row for each unit, or one for each patient. For example:

    periop funnel units.csv --unit hospital --cases operations --deaths deaths --report funnel.html

    periop funnel operations.csv --unit hospital --outcome died --model sort --report funnel.html
    """
    analyse(periop.funnel, table, **options)
