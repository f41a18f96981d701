"""``periop monitor``."""

from typing import Any

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, command, panel, switch
from periop.cli.present import follow

app = typer.Typer()


@command(
    app,
    shared.DATE,
    shared.OUTCOME.but("It may be left out with --death-date.", required=False),
    shared.MODEL,
    shared.RISK,
    shared.RISK_PERCENT,
    shared.UNIT.but("Each is followed too."),
    shared.EVENT,
    shared.EVENT_NAME.but("Only death cannot recur."),
    shared.WHERE,
    shared.DUPLICATES,
    shared.ASSUME_NORMAL,
    shared.PROCEDURES,
    shared.AS_GIVEN.but("That is a patient who dies twice, or many unknown outcomes."),
    *panel(
        "Episodes and follow-up",
        shared.PATIENT.but("Each patient's operations are formed into episodes."),
        Option("death_date", str, "COL", "Take the outcome from the date of death."),
        shared.FOLLOW_UP_END.but("It may be a column.", metavar="DATE|COL"),
        shared.HORIZON.but(default="the model's, or else 30"),
        switch("first_record", "Take an episode's outcome from its first row alone."),
        Option("reintervention", str, "COL", "A yes/no column to mark on the VLAD."),
    ),
    *shared.CHARTS,
    *shared.READING,
    *shared.OUTPUT,
    shared.SAVE_CASES,
)
def monitor(table: shared.Table, **options: Any) -> None:
    """Follow risk-adjusted outcomes over time: VLAD, CUSUM and predicted ranges.

    Name one model or one column of risks. For example:

    periop monitor operations.csv --outcome died --model sort --date date --unit hospital --report review.html
    """
    follow(periop.monitor, table, **options)
