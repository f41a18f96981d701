"""``periop plan``."""

from typing import Any

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, command
from periop.cli.present import analyse

app = typer.Typer()


@command(
    app,
    shared.DATE,
    shared.MODEL,
    shared.RISK,
    shared.RISK_PERCENT,
    shared.THRESHOLD.but("Such patients are admitted.", default="0.01, 0.025, 0.05, 0.1 and 0.2"),
    Option("stay", str, "DAYS|COL", "Days in critical care: a number, or a column."),
    Option("coverage", float, "SHARE", "The share of days on which the beds must be enough.", default=0.95),
    *shared.PERIOD,
    shared.WHERE,
    shared.DUPLICATES,
    shared.ASSUME_NORMAL,
    shared.PROCEDURES,
    shared.SKIP_UNKNOWN.but("They have no date, or a stay that is no number."),
    *shared.READING,
    *shared.OUTPUT,
)
def plan(table: shared.Table, **options: Any) -> None:
    """Work out the critical-care admissions and beds needed above each risk threshold.

    Name one model or one column of risks. For example:

    periop plan operations.csv --model sort --date date --stay 2 --report plan.html
    """
    analyse(periop.plan, table, **options)
