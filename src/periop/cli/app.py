"""The ``periop`` command."""

import gc
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from periop.cli import commands
from periop.cli.declaring import group
from periop.cli.interrupts import unwind_when_stopped
from periop.cli.terminal import print_aside
from periop.cli.tuning import tune_process
from periop.errors import PeriopError, PeriopWarning
from periop.messages import on_the_command_line
from periop.reports.document import DISCLAIMER

_ORDER = (
    "demo",
    "models",
    "risk",
    "score",
    "validate",
    "pool",
    "recalibrate",
    "develop",
    "sample_size",
    "monitor",
    "funnel",
    "plan",
)


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """The command line, with only the command that ``arguments`` name if they name one: it starts sooner."""
    app = group(
        "periop",
        "Score, validate, recalibrate and monitor surgical risk. New here? Try: periop demo",
        epilog=DISCLAIMER,
        add_completion=False,
        # A traceback's local variables would show patients' data.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    found = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    names = [*(name for name in _ORDER if name in found), *sorted(found - set(_ORDER))]
    for name in found.intersection(word.replace("-", "_") for word in arguments[:1]) or names:
        app.add_typer(import_module(f"{commands.__name__}.{name}").app)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"periop {version('periop')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A user's mistake is printed without a traceback."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", PeriopWarning)
        warnings.showwarning = lambda warning, *_, **__: print_aside(f"Warning: {_words(warning)}", "yellow")
        try:
            build_app(arguments)(list(arguments), prog_name="periop")
        except PeriopError as error:
            print_aside(f"Error: {_words(error)}", "red")
            return 2
        except OSError as error:  # such as a full disk behind standard output
            print_aside(f"Error: {error}", "red")
            return 2
        except KeyboardInterrupt:
            return 130
        except SystemExit as stop:
            return int(stop.code or 0)
    return 0


def _words(fault: object) -> str:
    if isinstance(fault, PeriopError | PeriopWarning):
        return fault.message.worded(on_the_command_line)
    return str(fault)


def main() -> NoReturn:
    tune_process()
    unwind_when_stopped()
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        if not status:
            print_aside(f"Error: {error}", "red")
            status = 2
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again on its way out
    gc.freeze()  # spares a last collection
    sys.exit(status)
