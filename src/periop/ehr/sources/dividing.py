"""Reading a source's tables, here or on a cluster whose workers can see its files.

A task reads one file, or cleans every so many batches of a large one. It meets the batches that a single reader
would, so it finds the same. A file that any task fails on is read here, which also words the error as it would be.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from periop.ehr.sources.archive import Archive, Pieces, Tally, sharding_mark
from periop.ehr.sources.folder import Folder, Stripe
from periop.errors import PeriopError, PeriopWarning, counted
from periop.parallel.keeping import Keeping, Shelf
from periop.parallel.overhearing import overheard
from periop.parallel.tasks import keeping_on
from periop.tables.formats.partitioned import file_stamp

TableReader = Callable[[Folder, Archive], None]
"""Adds one table's rows. It may look patients and stays up, but adds none."""

_LEAST_STRIPE_BYTES = 8 * 2**20
_MOST_STRIPES = 8  # each parses the whole file, so more gain little
_PACKED = (".gz", ".xlsx")  # each would unpack it too


class _File(NamedTuple):
    table: str
    path: Path


class _Task(NamedTuple):
    file: _File
    stripe: Stripe
    stamps: list[object]


@dataclass(frozen=True, eq=False)
class _Part:
    """What a task read. Its ``folder`` has what was noted of the file on the way."""

    tally: Tally
    folder: Folder
    warnings: list[PeriopWarning]


def read_tables(folder: Folder, archive: Archive, readers: Mapping[str, TableReader]) -> None:
    """Call once the patients and stays are in the archive."""
    files = [_File(table, path) for table in readers for path in folder.find(table)]
    done = _on_cluster(folder, archive, readers, files)
    for file in files:
        if file in done:
            parts = list(done[file])
            archive.absorb([part.tally for part in parts], list(done[file].values()))
            folder.used.append(file.path)
            for part in parts:
                folder.doubts.extend(part.folder.doubts)
                folder.clock.absorb(part.folder.clock)
            for warning in {str(each): each for part in parts for each in part.warnings}.values():
                warnings.warn(warning, stacklevel=2)
        else:
            readers[file.table](replace(folder, files=[file.path]), archive)


def _on_cluster(
    folder: Folder, archive: Archive, readers: Mapping[str, TableReader], files: Sequence[_File]
) -> dict[_File, dict[_Part, Shelf[Pieces]]]:
    """The files that the cluster read whole."""
    if not folder.cluster:
        return {}
    tasks = _tasks(files, archive, folder.cluster.threads)
    blank = replace(folder, root=folder.root.absolute(), files=[], used=[], doubts=[], cluster=None)
    work = partial(_read_part, blank, archive.branch(), readers)
    placed = [task._replace(file=task.file._replace(path=task.file.path.absolute())) for task in tasks]
    found: dict[_File, dict[_Part, Shelf[Pieces]]] = {}
    for done, (part, shelf) in enumerate(keeping_on(folder.cluster, work, placed)):
        if part:
            found.setdefault(tasks[done].file, {})[part] = shelf
        archive.progress(f"Reading on the cluster: {done + 1} of {counted(len(tasks), 'part')} done")
    return {
        file: parts for file, parts in found.items() if Stripe.cover([each.folder.stripe for each in parts])
    }


def _tasks(files: Sequence[_File], archive: Archive, threads: int) -> list[_Task]:
    """The longest first. Only a file that would keep the other workers waiting is divided."""
    sizes = {file: file_stamp(file.path)[0] for file in files}
    fair = max(sum(sizes.values()) / threads, _LEAST_STRIPE_BYTES)
    tasks = []
    for file, size in sizes.items():
        count = 1 if file.path.suffix.lower() in _PACKED else min(max(round(size / fair), 1), _MOST_STRIPES)
        stamps = _stamps(file.path, archive)
        tasks += [_Task(file, Stripe(number, count), stamps) for number in range(count)]
    return sorted(tasks, key=lambda task: -sizes[task.file] / task.stripe.of)


def _stamps(path: Path, archive: Archive) -> list[object]:
    """What differs on a machine that has other files of these names, or would share the patients out otherwise."""
    lookups = archive.cleaner.lookups
    downloads = [file for each in (lookups.snomed_maps, lookups.vocabulary) if each for file in each.files]
    return [sharding_mark(), *((file_stamp(each), each.stat().st_mtime_ns) for each in (path, *downloads))]


def _read_part(
    blank: Folder, known: Archive, readers: Mapping[str, TableReader], task: _Task
) -> Keeping[_Part | None, Pieces]:
    folder, archive = replace(deepcopy(blank), files=[task.file.path], stripe=task.stripe), known.branch()
    try:
        if _stamps(task.file.path, archive) != task.stamps:
            return Keeping(None, {})
        with overheard() as heard:
            readers[task.file.table](folder, archive)
    except (PeriopError, OSError):
        return Keeping(None, {})
    sealed = archive.sealed()
    return Keeping(_Part(sealed.answer, folder, heard), sealed.values)
