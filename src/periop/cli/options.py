"""Options that mean the same in every command."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from periop.errors import InputError

_READING = "Reading the table"

TablePath = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A CSV, TSV, Excel, Parquet, Stata or SPSS file.", show_default=False
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model", metavar="M", help="A published model's name or a model file, with :OUTCOME if need be."
    ),
]
OutcomeColumn = Annotated[
    str, typer.Option("--outcome", metavar="COL", help="The outcome: 0/1, yes/no, true/false or dead/alive.")
]
Event = Annotated[
    str | None, typer.Option("--event", metavar="VALUE", help="The outcome's value for the event.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where", metavar="COL=VALUE", help="Keep only these rows; also !=, <, <=, >, >=. Repeatable."
    ),
]
AssumeNormal = Annotated[
    bool, typer.Option("--assume-normal", help="Take missing POSSUM blood results as normal, and note it.")
]


def _reading_options(
    mapping: Annotated[
        Path | None,
        typer.Option(
            "--map",
            metavar="FILE.toml",
            help="Each input's column, values and unit.",
            rich_help_panel=_READING,
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            "--column", metavar="INPUT=NAME", help="An input's column. Repeatable.", rich_help_panel=_READING
        ),
    ] = None,
    sheet: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A workbook's sheet, by name or number.", rich_help_panel=_READING),
    ] = None,
    header_row: Annotated[
        int | None,
        typer.Option(metavar="N", help="The row that names the columns, from 1.", rich_help_panel=_READING),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A text file's encoding, such as cp1250.", rich_help_panel=_READING
        ),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None,
        typer.Option(help="The decimal mark, where 1,200 is unclear.", rich_help_panel=_READING),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(help="The order, where 01/02/2024 is unclear.", rich_help_panel=_READING),
    ] = None,
) -> dict[str, Any]:
    pairs = assignments(column or (), "--column asa=NAME")
    if len(dict(pairs)) < len(pairs):
        raise InputError("--column names the same input twice.")
    return {
        "mapping": mapping,
        "columns": dict(pairs),
        "sheet": sheet,
        "header_row": header_row,
        "encoding": encoding,
        "decimal": decimal,
        "date_order": date_order,
    }


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a table. It receives them as ``options``, a ``TableOptions``."""
    shared = inspect.signature(_reading_options).parameters
    own = [
        parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"
    ]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        options = _reading_options(**{name: arguments.pop(name) for name in shared})
        command(**arguments, options=options)

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def assignments(texts: Sequence[str], example: str) -> list[tuple[str, str]]:
    """``name=value`` arguments as pairs."""
    for text in texts:
        if "=" not in text:
            raise InputError(
                f'"{text}" needs an equals sign, as in {example}. Quote a value that has spaces.'
            )
    return [(name.strip(), value) for name, _, value in (text.partition("=") for text in texts)]
