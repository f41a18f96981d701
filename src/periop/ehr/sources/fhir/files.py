"""FHIR files: bulk NDJSON and JSON Bundles, plain or gzipped, in any order and under any names."""

import re
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from periop.ehr.sources.archive import Archive
from periop.ehr.sources.fhir.context import REFERRED_TO
from periop.ehr.sources.fhir.resources import ResourceReader
from periop.ehr.sources.fhir.revisions import REVISED
from periop.ehr.sources.folder import Folder
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.formats.packed import unzipped
from periop.vocabulary.documents import json_fault

LARGEST_JSON_BYTES = 256 * 2**20
"""For a Bundle, or one line of NDJSON, since each is parsed whole."""

_FILE = re.compile(r"\.(?:ndjson|jsonl|json)(?:\.gz)?$", re.IGNORECASE)
# Most lines are plain results, which the first pass need not parse.
_MAY_GIVE_CONTEXT = re.compile(
    f'"(?:{"|".join((*REFERRED_TO, *REVISED, "Bundle"))})"|"versionId" *: *"(?!1")'.encode()
)
_ID = re.compile(rb'"id" *: *"([^"]*)"')
_WAITING_ROWS = 50_000
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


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
    folder.used.extend(files)
    reader = ResourceReader(archive.cleaner, folder.clock)
    _learn(reader, files)
    archive.merged = reader.context.merged
    for path in files:
        for resource in resources_in(path):
            reader.read(resource)
            if reader.waiting >= _WAITING_ROWS:
                _hand_over(reader, archive)
    _hand_over(reader, archive)
    return reader.context.synthetic


def _learn(reader: ResourceReader, files: list[Path]) -> None:
    """Only a hash of each id is kept, to find the few that come twice."""
    hashes = array("q")

    def may_give_context(text: bytes) -> object:
        hashes.extend(map(hash, _ID.findall(text)))
        return _MAY_GIVE_CONTEXT.search(text)

    for path in files:
        for resource in resources_in(path, may_give_context):
            reader.learn(resource)
    ids = np.asarray(hashes)
    ids.sort()
    repeated = set(ids[1:][ids[1:] == ids[:-1]].tolist())
    for path in files if repeated else ():
        for resource in resources_in(
            path, lambda text: not repeated.isdisjoint(map(hash, _ID.findall(text)))
        ):
            reader.learn_repeats(resource, lambda name: hash(name.encode()) in repeated)


def _hand_over(reader: ResourceReader, archive: Archive) -> None:
    for table, rows in reader.take():
        archive.add(table, rows)


def resources_in(path: Path, wanted: Callable[[bytes], object] = bytes.strip) -> Iterator[Any]:
    """A line that is not JSON stops the run: a file cut short would otherwise pass for patients with fewer records."""
    number, by_line = 0, not path.name.lower().endswith((".json", ".json.gz"))
    try:
        with path.open("rb") as packed:
            file = unzipped(packed, path)
            texts = iter(partial(file.readline if by_line else file.read, LARGEST_JSON_BYTES + 1), b"")
            for number, text in enumerate(texts, start=1):  # noqa: B007
                if len(text) > LARGEST_JSON_BYTES:
                    raise TableError(
                        "records.json_too_large",
                        "{file} has a Bundle or a line larger than the {megabytes} MB that one may be.",
                        "Export it as NDJSON, with one resource a line.",
                        file=path,
                        megabytes=LARGEST_JSON_BYTES >> 20,
                    )
                if wanted(text):
                    found = from_json(text.removeprefix(_BYTE_ORDER_MARK))
                    yield from found if isinstance(found, list) else [found]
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
    except ValueError as error:
        place = f"line {number}" if by_line else "it"
        raise TableError(
            "records.not_json",
            "Cannot read {file}: {place} {fault}.{advice}",
            file=path,
            place=place,
            fault=json_fault(error),
            advice=_advice(text, by_line=by_line),
        ) from error
    if not number and not by_line:
        raise TableError("records.empty_file", "{file} is empty.", file=path)


def _advice(text: bytes, *, by_line: bool) -> str:
    if b"\0" in text[:4] or text.decode(errors="ignore").encode() != text:
        return " FHIR files must be saved as UTF-8."
    if by_line:
        return " A resource that takes several lines needs the name .json." if len(text.strip()) == 1 else ""
    return " One resource a line needs the name .ndjson." if re.search(rb"}\s*\n{", text) else ""
