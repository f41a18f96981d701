"""Scoring a folder of Parquet files into another, one task to a file."""

import secrets
import socket
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

import polars as pl

from periop.errors import InputError, TableError, counted
from periop.messages import Message, Setting
from periop.models.catalogue import ModelSource, Target
from periop.options import spelled_out
from periop.parallel.cluster import Cluster, ClusterSource
from periop.parallel.software import ClusterError
from periop.parallel.tasks import choose_workers, in_parallel
from periop.results import TableReading
from periop.scoring.procedures import Procedures, load_procedures, with_operations
from periop.scoring.score import Coverage, Scoring, check_some_scored, targets_of
from periop.scoring.scorer import check_mapping, warn_of
from periop.tables.columns.complaints.tally import ColumnTally
from periop.tables.columns.decimals import MARKS, decimal_mark
from periop.tables.columns.mapping import ColumnMapping
from periop.tables.formats.partitioned import (
    check_partition_columns,
    file_stamp,
    parquet_files,
    with_partition_columns,
)
from periop.tables.options import TableOptions
from periop.tables.reading import reading_of
from periop.tables.table import SourceTable, open_table
from periop.tables.writing.files import FilePath
from periop.tables.writing.folders import check_new_folder, new_folder
from periop.tables.writing.tables import write_table
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.numbers import TWO_READINGS, DecimalMark


def goes_by_parts(table: Path, out: Path | None, cluster: ClusterSource | None) -> bool:
    """Whether a command is for `score_folder`."""
    if cluster is None and not table.is_dir():
        return False
    if out is None or out.suffix.lower() in (".csv", ".tsv", ".gz", ".xlsx"):
        raise InputError(
            "scoring.folder_needs_folder",
            "A folder of Parquet files is scored into a new folder.",
            "For example: {example}.",
            "{cluster} is for such folders." if cluster is not None else "",
            example=Setting("out", f"{table.resolve().stem}-scored"),
            cluster=Setting("cluster"),
            field="out",
        )
    return True


@spelled_out(TableOptions)
def score_folder(
    folder: FilePath,
    model: ModelSource | Sequence[ModelSource],
    out: FilePath,
    *,
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    workers: int | None = None,
    cluster: ClusterSource | None = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Unpack[TableOptions],
) -> list[Coverage]:
    """Like ``score_to_file``, from a folder of Parquet files to a new one with the same layout.

    Folders named ``column=value`` give the rows under them that column. The files are shared between ``workers``
    cores, by default all; or between the workers of ``cluster``, a Dask scheduler's address or a client, which must
    see both folders at the same paths. ``progress`` is told how many files are done, and how many there are.
    """
    folder, out, targets = Path(folder), Path(out), targets_of(model)
    if folder.is_file():
        raise InputError(
            "scoring.not_a_folder",
            "{path} is one file.",
            "Only a folder of Parquet files can be shared between workers.",
            path=folder,
        )
    files = parquet_files(folder)
    check_new_folder(out, folder)
    operations = None if procedures is None else load_procedures(procedures)
    mapping = ColumnMapping(options.pop("mapping", None), options.pop("columns", None))
    order = _Order(folder, folder.absolute(), targets, mapping, options, assume_normal, operations)
    chosen = choose_workers(workers, cluster)
    tasks = [(file, file_stamp(folder / file) if isinstance(chosen, Cluster) else None) for file in files]

    parts = []
    with (
        new_folder(out) as draft,
        closing(in_parallel(partial(_score_file, order, draft.scratch), tasks, chosen)) as answers,
    ):
        for done, (file, part) in enumerate(zip(files, answers, strict=True), start=1):
            if part:
                draft.keep(part.written, file)
                parts.append(part)
            if progress:
                progress(done, len(files))
        if not parts:
            raise TableError("scoring.empty_folder", "{table} has no rows.", table=str(folder))
        _check_marks(parts)
        reading = _reading(folder, [part.reading for part in parts])
        coverage = [_total(each, reading) for each in zip(*(part.coverage for part in parts), strict=True)]
        complaints = _complaints(folder, parts)
        check_some_scored(str(folder), coverage, complaints or parts[0].first_notes)
    warn_of(complaints)
    return coverage


@dataclass(frozen=True)
class _Order:
    """How each file is to be scored. ``folder`` is as the user wrote it, and ``root`` as a worker can find it."""

    folder: Path
    root: Path
    targets: Sequence[Target]
    mapping: ColumnMapping
    options: TableOptions
    assume_normal: bool
    operations: Procedures | None

    @contextmanager
    def opened(self, file: Path) -> Iterator[tuple[SourceTable, set[str]]]:
        """The file, and those of its columns that are only in its path, where the output leaves them too."""
        with open_table(self.root / file, (), self.options) as table:
            grid = with_partition_columns(table.grid, file)
            in_path = set(grid.columns) - set(table.columns)
            yield replace(table, name=str(self.folder / file), grid=grid, mapping=self.mapping), in_path


class _ScoredFile(NamedTuple):
    name: str
    written: str
    coverage: list[Coverage]
    reading: TableReading
    first_notes: list[Message]
    tallies: list[ColumnTally]
    remarks: dict[str, Message]
    """Other warnings, by their subject."""
    marks: dict[str, DecimalMark]
    """The columns that have decimal commas, and those in which a number with two readings was given a point."""


def _score_file(
    order: _Order, scratch: Path, task: tuple[Path, tuple[int, int] | None]
) -> _ScoredFile | None:
    """None for a file with no rows. Each attempt writes under a name of its own, so a repeat does no harm."""
    file, stamp = task
    if stamp:
        _check_shared(order.root / file, stamp, scratch)
    with order.opened(file) as (table, in_path):
        if not sum(map(len, table.grid.read([]))):
            return None
        unused: list[Message] = []
        check_mapping(table, order.targets, ["operation"] if order.operations else [], unused.append)
        unlisted: list[Message] = []
        filled = with_operations(table, order.operations, unlisted.append) if order.operations else table
        run = Scoring(filled, order.targets, assume_normal=order.assume_normal)
        written = f"{secrets.token_hex(8)}.parquet"
        read = list(dict.fromkeys(run.scorer.columns))
        commas: set[str] = set()
        doubts: set[str] = set()

        def batches() -> Iterator[pl.DataFrame]:
            for batch in run.unchecked_batches():
                check_partition_columns(table.name, file, batch[read])
                for texts in _numbers_as_text(batch, run.scorer.tallies()):
                    for found, pattern in ((commas, r"[0-9],[0-9]"), (doubts, TWO_READINGS)):
                        found.update([texts.name] if texts.str.contains(pattern).any() else [])
                yield batch[[name for name in batch.columns if name not in in_path]]

        write_table(batches(), scratch / written)
        marks = {column: decimal_mark(table, column) for column in sorted(commas | doubts)}
        marks = {column: mark for column, mark in marks.items() if mark == "," or column in doubts}
        run.scorer.complaints()  # refuses a file that is in another unit, however many files are not
        remarks = {f"{each.code} {each.fields['name']}": each for each in (*unused, *run.scorer.absences())}
        if unlisted:
            remarks["operations"] = unlisted[0]
        reading, tallies = reading_of(table), run.scorer.tallies()
        return _ScoredFile(
            table.name, written, run.coverage, reading, run.first_notes, tallies, remarks, marks
        )


def _numbers_as_text(batch: pl.DataFrame, tallies: Sequence[ColumnTally]) -> list[pl.Series]:
    sources = (each.source for each in tallies if isinstance(each.source.question, NumberInput))
    numbers = (batch[source.entry.column] for source in sources if source.entry.column)
    return [cells.cast(pl.String) for cells in numbers if not cells.dtype.is_numeric()]


def _check_marks(parts: Sequence[_ScoredFile]) -> None:
    """On its own, a file's 1.200 is about one. Beside a file with 12,5 it may well be twelve hundred."""
    first: dict[tuple[str, DecimalMark], str] = {}
    for part in parts:
        for column, mark in part.marks.items():
            first.setdefault((column, mark), part.name)
            if (column, ".") in first and (column, ",") in first:
                raise TableError(
                    "columns.two_readings",
                    'Column "{column}" has decimal commas in {commas}, so some of its numbers in {points} have two '
                    "readings.",
                    "Say which is the decimal mark with {marks}.",
                    column=column,
                    commas=first[column, ","],
                    points=first[column, "."],
                    marks=MARKS,
                )


def _check_shared(path: Path, stamp: tuple[int, int], scratch: Path) -> None:
    if not path.exists():
        fault = f"cannot see {path}"
    elif file_stamp(path) != stamp:
        fault = f"has a different file at {path}"
    elif not scratch.is_dir():
        fault = f"cannot see this machine's {scratch.parent}"
    else:
        return
    raise ClusterError(
        "cluster.folder_not_shared",
        "A worker on {host} {fault}.",
        "To be scored on a cluster, the folder and its output must be on storage that every worker has at the "
        "same path.",
        host=socket.gethostname(),
        fault=fault,
    )


def _total(parts: Sequence[Coverage], reading: TableReading) -> Coverage:
    counts = zip(*((each.scored, each.range_only, each.unscored) for each in parts), strict=True)
    scored, range_only, unscored = map(sum, counts)
    return Coverage(parts[0].model, scored, range_only, unscored, reading)


def _reading(folder: Path, files: Sequence[TableReading]) -> TableReading:
    rows = sum(each.data_rows or 0 for each in files)
    assumed = tuple(dict.fromkeys(sentence for each in files for sentence in each.assumed))
    return replace(files[0], file=folder.resolve().name, file_rows=rows, data_rows=rows, assumed=assumed)


def _complaints(folder: Path, parts: Sequence[_ScoredFile]) -> list[Message]:
    """Each said once. A wrong unit is refused even if it is spread over files that are too short to show it."""
    tallies: dict[object, list[ColumnTally]] = defaultdict(list)
    remarks: dict[str, list[Message]] = defaultdict(list)
    for part in parts:
        for tally in part.tallies:
            tallies[tally.source.question.name, *tally.source.entry.columns].append(tally)
        for subject, remark in part.remarks.items():
            remarks[subject].append(remark)
    return [
        *filter(None, (ColumnTally.over(str(folder), each).complaint() for each in tallies.values())),
        *(_likewise(first, len(others)) for first, *others in remarks.values()),
    ]


def _likewise(first: Message, others: int) -> Message:
    if not others or first.code == "mapping.unused_section":
        return first
    return Message(
        first.code, "{first}", "Likewise in {files}.", first=first, files=counted(others, "other file")
    )
