"""``periop pool``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import argument, command
from periop.cli.present import analyse

app = typer.Typer()

_Results = Annotated[
    list[Path],
    argument("RESULT.json", "What validate --json printed at each hospital. Its name is the file's."),
]


@command(
    app,
    shared.LEVEL.but(default="that of the results"),
    shared.AS_GIVEN.but("That is results with different conditions, assumptions or names for a column."),
    *shared.OUTPUT,
)
def pool(results: _Results, **options: Any) -> None:
    """Pool hospitals' own validations, so that no patient's row leaves a hospital.

    Each runs validate with --json and sends the result. For example:

    periop pool north.json south.json west.json --report pooled.html
    """
    analyse(periop.pool, *results, **options)
