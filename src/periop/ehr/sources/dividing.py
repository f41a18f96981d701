"""Reading a source's tables, here or on a cluster whose workers can see its files.

A task reads one file, or a span of a large one. It parses from the start, so it meets the batches that a single reader
would, and finds the same. A file that any task fails on is read here, which also words an error as it would be.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from periop.ehr.sources.archive import Archive, Pieces, RowsCounted, sharding_mark
from periop.ehr.sources.folder import Folder, Span
from periop.errors import PeriopError, PeriopWarning, counted
from periop.parallel.keeping import Keeping, Shelf
from periop.parallel.overhearing import overheard
from periop.parallel.tasks import keeping_on
from periop.tables.formats.delimited import WHOLE_FILE_BYTES
from periop.tables.formats.grid import BATCH_ROWS
from periop.tables.formats.partitioned import file_stamp
from periop.tables.table import open_table

TableReader = Callable[[Folder, Archive], None]
"""Adds one table's rows. It may look patients and stays up, but adds none."""

MOST_SPANS = 8
"""The last parses the whole file, so more gain little."""
_LEAST_SPAN_BYTES = 8 * 2**20
_SAMPLE_BYTES = 2**20
_PARSING = 0.15  # of the time that a row takes to read and clean


class _File(NamedTuple):
    table: str
    path: Path


class _Task(NamedTuple):
    file: _File
    span: Span
    stamps: list[object]


@dataclass(frozen=True, eq=False)
class _Part:
    """What a task read. Its ``folder`` has what was noted of the file on the way."""

    tally: RowsCounted
    folder: Folder
    warnings: list[PeriopWarning]


def read_tables(folder: Folder, archive: Archive, readers: Mapping[str, TableReader]) -> None:
    """Call once the patients and stays are in the archive."""
    files = [_File(table, path) for table in readers for path in folder.find(table)]
    done = _on_cluster(folder, archive, readers, files)
    for file in files:
        if parts := done.get(file):
            folder.used.append(file.path)
            for part, shelf in parts.items():
                archive.absorb(part.tally, shelf)
                folder.doubts.extend(part.folder.doubts)
                folder.clock.absorb(part.folder.clock)
            for warning in {str(each): each for part in parts for each in part.warnings}.values():
                warnings.warn(warning, stacklevel=2)
        else:
            readers[file.table](replace(folder, files=[file.path]), archive)


def _on_cluster(
    folder: Folder, archive: Archive, readers: Mapping[str, TableReader], files: Sequence[_File]
) -> dict[_File, dict[_Part, Shelf[Pieces]]]:
    """The files that the cluster read whole, each with its parts in order."""
    if not folder.cluster:
        return {}
    tasks = _tasks(files, archive, folder.cluster.threads)
    blank = replace(folder, root=folder.root.absolute(), files=[], cluster=None, used=[], doubts=[])
    answers = keeping_on(
        folder.cluster,
        partial(_read_part, blank, archive.branch(), readers),
        [task._replace(file=task.file._replace(path=task.file.path.absolute())) for task in tasks],
    )
    found: dict[_File, dict[_Part, Shelf[Pieces]]] = {}
    for done, (part, shelf) in enumerate(answers):
        if part:
            found.setdefault(tasks[done].file, {})[part] = shelf
        archive.progress(f"Reading on the cluster: {done + 1} of {counted(len(tasks), 'part')} done")
    return {file: parts for file, parts in found.items() if Span.cover([each.folder.span for each in parts])}


def _tasks(files: Sequence[_File], archive: Archive, threads: int) -> list[_Task]:
    """The longest first. Only a file that would keep the other workers waiting is divided."""
    sizes = {file: file_stamp(file.path)[0] for file in files}
    fair = max(sum(sizes.values()) / threads, _LEAST_SPAN_BYTES)
    spans = {file: _spans(file.path, min(round(size / fair), MOST_SPANS)) for file, size in sizes.items()}
    stamps = {file: _stamps(file.path, archive) for file in files}
    tasks = [_Task(file, span, stamps[file]) for file in files for span in spans[file]]
    return sorted(tasks, key=lambda task: -sizes[task.file] / len(spans[task.file]))


def _spans(path: Path, count: int) -> list[Span]:
    batches = _rows_in(path) / BATCH_ROWS if count > 1 else 0
    # Later spans are shorter, by the time that they spend in parsing the rows before them.
    ends = [1 - (1 - _PARSING) ** part for part in range(1, count + 1)]
    cuts = {round(batches * end / ends[-1]) for end in ends[:-1]} - {0}
    return [Span(start or 0, stop) for start, stop in pairwise([0, *sorted(cuts), None])]


def _rows_in(path: Path) -> float:
    """Roughly. It is 0 for a file that is not worth dividing, since every task would unpack or parse it all."""
    if (suffix := path.suffix.lower()) in (".gz", ".xlsx"):
        return 0
    if suffix in (".parquet", ".pq"):
        with open_table(path, (), {}) as table:
            return table.how_read.data_rows
    if (size := path.stat().st_size) <= WHOLE_FILE_BYTES:
        return 0
    with path.open("rb") as file:
        file.seek(size // 2)
        sample = file.read(_SAMPLE_BYTES)
    return size * sample.count(b"\n") / len(sample)


def _stamps(path: Path, archive: Archive) -> list[object]:
    """What differs on a machine that has other files of these names, or would share the patients out otherwise."""
    lookups = archive.cleaner.lookups
    downloads = [file for each in (lookups.snomed_maps, lookups.vocabulary) if each for file in each.files]
    return [sharding_mark(), *((file_stamp(each), each.stat().st_mtime_ns) for each in (path, *downloads))]


def _read_part(
    blank: Folder, known: Archive, readers: Mapping[str, TableReader], task: _Task
) -> Keeping[_Part | None, Pieces]:
    folder, archive = replace(deepcopy(blank), files=[task.file.path], span=task.span), known.branch()
    with suppress(PeriopError, OSError), overheard() as heard:
        if _stamps(task.file.path, archive) == task.stamps:
            readers[task.file.table](folder, archive)
            sealed = archive.sealed()
            return Keeping(_Part(sealed.answer, folder, heard), sealed.values)
    return Keeping(None, {})
