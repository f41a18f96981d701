"""Running an analysis and presenting it: a summary or JSON, a report, and its figures and tables as files.

Every command imports this, so whatever needs NumPy or Polars is imported only when it is used.
"""

import sys
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from periop.cli import terminal
from periop.cli.tuning import defer_numpy_tools
from periop.errors import InputError, counted
from periop.messages import flag, on_the_command_line, worded
from periop.reports.document import Caution, Document

if TYPE_CHECKING:
    from periop.monitoring.result import Monitoring
    from periop.results import Result

_Found = TypeVar("_Found", bound="Result")


def analyse(
    job: Callable[..., _Found],
    *arguments: object,
    inputs: Sequence[Path] = (),
    json: bool = False,
    report: Path | None = None,
    save: Path | None = None,
    **options: Any,
) -> _Found:
    """Call the job and present its result. What could not be written is refused before the work is done.

    The ``inputs``, which no output may replace, include any paths among the ``arguments``.
    """
    _check_distinct(out=options.get("out"), report=report, save=save)
    inputs = [*inputs, *(each for each in arguments if isinstance(each, Path))]
    if report:
        from periop.reports.rendering.output import check_report

        check_report(report, inputs)
    if save:
        from periop.tables.writing.folders import check_run_folder

        check_run_folder(save, inputs)
    defer_numpy_tools()
    result = job(*arguments, **options)
    present(result, json=json, report=report, save=save)
    return result


def fit(job: Callable[..., "Result"], table: Path, noun: str = "model", **options: Any) -> None:
    """`analyse`, for a job that shows its progress and may write a model."""

    def watched(*arguments: object, **keywords: object) -> "Result":
        with terminal.progress_bar("Validating", "Fitting") as progress:
            return job(*arguments, progress=progress, **keywords)

    analyse(watched, table, **options)
    say_where(noun, options.get("out"), f"{noun.upper()}.json")


def follow(
    job: Callable[..., "Monitoring"], table: Path, save_cases: Path | None = None, **options: Any
) -> None:
    """`analyse`, for a job that can list the cases behind its signals."""
    from periop.tables.writing.tables import check_table, write_table

    if save_cases:
        check_table(save_cases, [table])
        _check_distinct(save_cases=save_cases, report=options.get("report"), save=options.get("save"))
    result = analyse(job, table, **options)
    if save_cases:
        cases = result.cases()
        write_table(cases, save_cases, result.inputs)
        terminal.print_aside(f"Cases: {save_cases} ({counted(cases.height, 'row')}; it identifies patients)")


def say_where(noun: str, out: Path | None, example: str) -> None:
    unsaved = f"The {noun} was not saved. To keep it, add --out {example}."
    terminal.print_aside(f"{noun.capitalize()}: {out}" if out else unsaved)


def present(
    result: "Result", *, json: bool = False, report: Path | None = None, save: Path | None = None
) -> None:
    """Write the files that were asked for, then print the result. Warnings go to standard error."""
    written: list[str] = []
    warnings = [worded(warning, on_the_command_line) for warning in result.warnings]
    if report or save or not json:
        from periop.reports.builders import document_of

        document = document_of(result).worded(on_the_command_line)
        warnings += [
            block.text for block in document.blocks() if isinstance(block, Caution) and block.summary
        ]
        if report or save:
            written = _write(document, report, save, result.inputs)
        if not json:
            from periop.cli.summary import print_summary

            print_summary(document)
    if json:
        sys.stdout.writelines(result.json_pieces(on_the_command_line))
        sys.stdout.write("\n")
        sys.stdout.flush()
    terminal.print_warnings(warnings)
    for line in written:
        terminal.print_aside(line)


def _write(document: Document, report: Path | None, save: Path | None, inputs: Sequence[Path]) -> list[str]:
    from periop.reports.rendering.output import write_page, write_parts

    written = [f"Report: {write_page(document, report, inputs)}"] if report else []
    if save:
        written.append(f"Saved {counted(len(write_parts(document, save, inputs)), 'file')} in {save}")
    return written


def _check_distinct(**outputs: Path | None) -> None:
    places = [(flag(keyword), path.resolve()) for keyword, path in outputs.items() if path]
    for (one, here), (other, there) in combinations(places, 2):
        if here == there:
            raise InputError(
                "output.same_file", "{one} and {other} name the same file.", one=one, other=other
            )
