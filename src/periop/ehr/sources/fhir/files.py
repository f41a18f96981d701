"""FHIR files: bulk NDJSON and JSON Bundles, plain or gzipped, in any order and under any names."""

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.json import Decoder
from pydantic_core import from_json

from periop.ehr.sources.archive import Archive
from periop.ehr.sources.fhir.inventory import RECORDS, ResourceName, name_of
from periop.ehr.sources.fhir.markers import check_no_errors, check_whole_histories
from periop.ehr.sources.fhir.resources import ResourceReader
from periop.ehr.sources.fhir.revisions import ReissuedResults
from periop.ehr.sources.fhir.shapes import AnyResource, shape_named
from periop.ehr.sources.folder import Folder
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.formats.packed import unzipped
from periop.vocabulary.documents import json_fault

LARGEST_JSON_BYTES = 256 * 2**20
"""For a Bundle, or one line of NDJSON, since each is parsed whole."""

_FILE = re.compile(r"\.(?:ndjson|jsonl|json)(?:\.gz)?$", re.IGNORECASE)
_BLOCK_BYTES = 2**18
_WAITING_ROWS = 50_000
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


_TYPED, _NAMES = Decoder(AnyResource), Decoder(ResourceName)


def fhir_files(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if _FILE.search(path.name))


def read(folder: Folder, archive: Archive) -> bool:
    """Returns whether the patients are marked as made up."""
    files = fhir_files(folder.files)
    if not files:
        raise TableError(
            "records.no_fhir_files",
            "{source} has no .ndjson or .json files.",
            "Is {setting} right?",
            source=folder.name,
            setting=Setting("format"),
        )
    check_whole_histories(files)
    folder.used.extend(files)
    reader = ResourceReader(archive.cleaner, folder.clock)
    _learn(reader, files)
    archive.merged = reader.context.merged

    def hand_over_if_full() -> None:
        if reader.waiting >= _WAITING_ROWS:
            _hand_over(reader, archive, is_last=False)

    reader.read_lots(partial(_lots, files), hand_over_if_full)
    _hand_over(reader, archive)
    return reader.context.synthetic


def _learn(reader: ResourceReader, files: list[Path]) -> None:
    inventory = reader.inventory
    for path in files:
        for first, block in _blocks(path):
            if first <= 1 and b'"OperationOutcome"' in block and (b'"error"' in block or b'"fatal"' in block):
                check_no_errors(path, resources_in(path))
            if (names := _plain_records(first, block)) is None:
                lot = _lot(path, first, block)
                names = list(map(name_of, reader.learn(*lot)))
                if len(lot) == 1:
                    inventory.promise(path, lot[0])
            inventory.add(names)
    if repeated := inventory.close():
        reader.learn_repeats(partial(_lots, files), repeated)


def _plain_records(first: int, block: bytes) -> list[ResourceName] | None:
    """The names in a block that has nothing else to learn from. Most are such, and this is far quicker."""
    if any(status.encode() in block for status in ReissuedResults.RANKS):
        return None
    with suppress(ValueError, RecursionError):
        if first and _is_plain(_NAMES.decode(block[: block.find(b"\n") + 1]).resource_type):
            names: list[ResourceName] = _NAMES.decode_lines(block)
            return names if all(map(_is_plain, {each.resource_type for each in names})) else None
    return None


def _is_plain(kind: str) -> bool:
    return kind in RECORDS or (kind != "Bundle" and not shape_named(kind))


def _hand_over(reader: ResourceReader, archive: Archive, *, is_last: bool = True) -> None:
    for table, rows in reader.take(is_last=is_last):
        archive.add(table, rows)


def resources_in(path: Path) -> Iterator[Any]:
    """Each resource or Bundle, as JSON."""
    for first, block in _blocks(path):
        for number, text in _lines(first, block):
            yield from _parsed(path, number, text)


def _lots(paths: list[Path]) -> Iterator[list[Any]]:
    return (_lot(path, *block) for path in paths for block in _blocks(path))


def _lot(path: Path, first: int, block: bytes) -> list[Any]:
    """The resources, decoded as their types where they are sound, and otherwise as JSON."""
    if not first:
        return _parsed(path, first, block)
    try:
        return _TYPED.decode_lines(block)
    except (ValueError, RecursionError):
        return [each for line in _lines(first, block) for each in _decoded(path, *line)]


def _decoded(path: Path, number: int, text: bytes) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if (kind := _NAMES.decode(text).resource_type) != "Bundle":
            return [_TYPED.decode(text)] if shape_named(kind) else []
    return _parsed(path, number, text)


def _lines(first: int, block: bytes) -> list[tuple[int, bytes]]:
    if not first:
        return [(first, block)]
    return [(number, text) for number, text in enumerate(block.split(b"\n"), first) if text.strip()]


def _blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Whole lines of NDJSON with the number of the first, or all of a JSON file with 0."""
    first = int(not path.name.lower().endswith((".json", ".json.gz")))
    try:
        with path.open("rb") as packed:
            file, most = unzipped(packed, path), LARGEST_JSON_BYTES
            while block := file.read(_BLOCK_BYTES) + file.readline(most) if first else file.read(most + 1):
                if len(block) > most:
                    raise TableError(
                        "records.json_too_large",
                        "{file} has a Bundle or a line larger than the {megabytes} MB that one may be.",
                        "Export it as NDJSON, with one resource a line.",
                        file=path,
                        megabytes=most >> 20,
                    )
                yield first, block
                if not first:
                    return
                first += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    except (EOFError, zlib.error) as error:
        raise TableError(
            "records.damaged_file", "{file} is damaged or cut short: {cause}.", file=path, cause=str(error)
        ) from error
    except OSError as error:
        raise TableError(
            "records.cannot_read",
            "Cannot read {file}: {cause}.",
            file=path,
            cause=str(error.strerror or error),
        ) from error
    if not first:
        raise TableError("records.empty_file", "{file} is empty.", file=path)


def _parsed(path: Path, number: int, text: bytes) -> list[Any]:
    """A line that is not JSON stops the run: a file cut short would otherwise pass for patients with fewer records."""
    try:
        found = from_json(text.removeprefix(_BYTE_ORDER_MARK))
    except ValueError as error:
        raise TableError(
            "records.not_json",
            "Cannot read {file}: {place} {fault}.{advice}",
            file=path,
            place=f"line {number}" if number else "it",
            fault=json_fault(error),
            advice=_advice(text, by_line=bool(number)),
        ) from error
    return found if isinstance(found, list) else [found]


def _advice(text: bytes, *, by_line: bool) -> str:
    if b"\0" in text[:4] or text.decode(errors="ignore").encode() != text:
        return " FHIR files must be saved as UTF-8."
    if by_line:
        return " A resource that takes several lines needs the name .json." if len(text.strip()) == 1 else ""
    return " One resource a line needs the name .ndjson." if re.search(rb"}\s*\n{", text) else ""
