"""What goes to standard error: warnings, asides and progress."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import typer

_asides: set[str] = set()
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_warnings(warnings: Iterable[str]) -> None:
    """But for those that were printed while the job ran."""
    for warning in warnings:
        if (line := f"Warning: {warning}") not in _asides:
            print_aside(line, "yellow")
    _asides.clear()


def print_aside(text: str, style: str = "") -> None:
    """A line on standard error, where it stays out of piped results."""
    _asides.add(text)
    line = printable(text, sys.stderr.encoding or "utf-8")
    if sys.stderr.isatty():
        from rich.console import Console  # it keeps the line clear of a progress bar

        Console(stderr=True, highlight=False).print(
            line, style=style, markup=False, emoji=False, soft_wrap=True
        )
    else:
        typer.echo(line, err=True)


@contextmanager
def progress_bar(description: str, at_first: str) -> Iterator[Callable[[int, int], None]]:
    """A function to call with the steps done and in all. The bar shows only in a terminal, and leaves no trace."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(at_first, total=None)
        yield lambda done, total: bar.update(task, description=description, completed=done, total=total)


@contextmanager
def status_line(at_first: str) -> Iterator[Callable[[str], None]]:
    """A function to call with what is being done. Outside a terminal, as in a nightly job's log, each is a line."""
    from rich.console import Console
    from rich.markup import escape

    console = Console(stderr=True)
    with console.status(at_first) as status:
        yield (lambda text: status.update(escape(text))) if console.is_terminal else print_aside


def printable(text: str, encoding: str) -> str:
    """Text with no control codes, in characters that a stream can carry."""
    return _CONTROL.sub(" ", text.replace("−", "-")).encode(encoding, "replace").decode(encoding)
