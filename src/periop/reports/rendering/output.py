"""Writing a report, and its figures and tables as files of their own."""

import io
import re
from collections.abc import Container, Sequence
from itertools import count
from pathlib import Path

import polars as pl

from periop.reports import figures
from periop.reports.builders import document_of
from periop.reports.document import SYNTHETIC_LABEL, Chart, Document, Table
from periop.reports.rendering.frames import frames_of
from periop.reports.rendering.page import render_page
from periop.results import Result
from periop.tables.writing.files import FilePath, check_extension, check_output, write_file
from periop.tables.writing.folders import check_run_folder, replace_run
from periop.tables.writing.tables import write_csv

_CONTENTS = "contents.csv"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"  # without it, Excel misreads UTF-8


def report(result: Result, path: FilePath | None = None, *, save: FilePath | None = None) -> list[Path]:
    """Write the result's report to ``path``, as one HTML or Word (.docx) file, and return the paths written.

    ``save`` is a folder for each figure, as SVG and PNG, and each table, as a CSV of numbers. It holds one run:
    the files of the last are removed, and the user's own are never replaced.
    """
    if path is None and save is None:
        raise TypeError("report() needs a path, or a folder to save in")
    document = document_of(result)
    written = [] if path is None else [write_page(document, path, result.inputs)]
    return written + ([] if save is None else write_parts(document, save, result.inputs))


def check_report(path: FilePath, inputs: Sequence[FilePath] = ()) -> None:
    """Refuse a report that could not be written."""
    check_output(path, inputs)
    check_extension(path, "a report", [".html", ".htm", ".docx"])


def write_page(document: Document, path: FilePath, inputs: Sequence[FilePath] = ()) -> Path:
    check_report(path, inputs)
    if Path(path).suffix.lower() == ".docx":
        from periop.reports.rendering.word import render_word

        write_file(path, render_word(document), inputs)
    else:
        write_file(path, render_page(document), inputs)
    return Path(path)


def write_parts(document: Document, folder: FilePath, inputs: Sequence[FilePath] = ()) -> list[Path]:
    """Each figure and table as a file, in place of the folder's last run, with their captions in ``contents.csv``."""
    check_run_folder(folder, inputs)
    frames, stamp = frames_of(document), SYNTHETIC_LABEL if document.synthetic else ""
    marks = {"synthetic": pl.lit("yes")} if document.synthetic else {}
    files, contents = {_CONTENTS: b""}, []
    for block in document.blocks():
        if isinstance(block, Chart):
            for kind in ("svg", "png"):
                files[name := _free_name(block.name, kind, files)] = figures.render(block, kind, stamp)
                contents.append((name, block.caption, ""))
        elif isinstance(block, Table) and (frame := frames.pop(block.name, None)) is not None and len(frame):
            files[name := _free_name(block.name, "csv", files)] = _as_csv(frame.with_columns(**marks))
            contents.append((name, block.caption, block.note))
    listing = pl.DataFrame(contents, dict.fromkeys(("file", "caption", "note"), pl.String), orient="row")
    files[_CONTENTS] = _as_csv(listing.with_columns(**marks))
    return replace_run(folder, files, inputs)


def _free_name(name: str, extension: str, taken: Container[str]) -> str:
    """A name that is safe on any system, though it may come from the user's columns."""
    stem = re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:60] or "part"
    names = (f"{stem}{f'_{copy}' if copy > 1 else ''}.{extension}" for copy in count(1))
    return next(each for each in names if each not in taken)


def _as_csv(frame: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    write_csv(iter([frame]), file)
    return _BYTE_ORDER_MARK + file.getvalue()
