"""Writing a report, and its figures and tables as files of their own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from periop.errors import TableError
from periop.reports import figures
from periop.reports.builders import document_of
from periop.reports.document import SYNTHETIC_LABEL, Chart, Document, Table
from periop.reports.page import render_page
from periop.results import Result
from periop.tables.writing.files import FilePath, check_output, replacing, write_file
from periop.tables.writing.tables import write_csv

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"  # without it, Excel misreads UTF-8


def report(result: Result, path: FilePath | None = None, *, save: FilePath | None = None) -> list[Path]:
    """Write the result's report to ``path``, as one HTML file, and return the paths written.

    ``save`` is a folder for each figure, as SVG and PNG, and each table, as CSV.
    """
    if path is None and save is None:
        raise TypeError("report() needs a path, or a folder to save in")
    document = document_of(result)
    written = [] if path is None else [write_page(document, path, result.inputs)]
    return written + ([] if save is None else write_parts(document, save, result.inputs))


def check_report(path: FilePath, inputs: Sequence[FilePath] = ()) -> None:
    """Refuse a report that could not be written, or that a browser would not open."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise TableError(
            f"Cannot write {path}: a report is a web page, so its name must end in .html. "
            "For a PDF, print it from a browser."
        )


def write_page(document: Document, path: FilePath, inputs: Sequence[FilePath] = ()) -> Path:
    check_report(path, inputs)
    write_file(path, render_page(document), inputs)
    return Path(path)


def write_parts(document: Document, folder: FilePath, inputs: Sequence[FilePath] = ()) -> list[Path]:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TableError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    parts = [(Path(folder, name), block) for name, block in _file_names(document)]
    for path, _ in parts:
        check_output(path, inputs)
    stamp = SYNTHETIC_LABEL if document.synthetic else ""
    for path, block in parts:
        if isinstance(block, Chart):
            write_file(path, figures.render(block, "svg" if path.suffix == ".svg" else "png", stamp))
        else:
            with replacing(path) as file:
                file.write(_BYTE_ORDER_MARK)
                write_csv(iter([_frame(block, stamp)]), file)
    return [path for path, _ in parts]


def _file_names(document: Document) -> Iterator[tuple[str, Chart | Table]]:
    """Distinct names that are safe on any system, though they may come from the user's columns."""
    used: Counter[tuple[str, str]] = Counter()
    for block in document.blocks():
        if isinstance(block, Chart | Table):
            stem = re.sub(r"[\W_]+", "-", block.name.lower()).strip("-")[:60] or "part"
            for kind in ("svg", "png") if isinstance(block, Chart) else ("csv",):
                used[stem, kind] += 1
                yield f"{stem}{f'_{used[stem, kind]}' if used[stem, kind] > 1 else ''}.{kind}", block


def _frame(table: Table, stamp: str) -> pl.DataFrame:
    """The table as it is shown, with its caption and note in the last rows."""
    names: list[str] = []
    for name in table.columns:
        while name in names:  # Polars wants distinct names
            name += " "
        names.append(name)
    rows = [*table.rows, *filter(None, (table.caption, table.note, stamp))]
    cells = [[row, *[None] * (len(names) - 1)] if isinstance(row, str) else list(row) for row in rows]
    return pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String), orient="row")
