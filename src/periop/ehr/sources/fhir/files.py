"""FHIR files: bulk NDJSON and JSON Bundles, plain or gzipped, in any order and under any names."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from periop.ehr.sources.archive import Archive
from periop.ehr.sources.fhir.context import REFERRED_TO, REVISED
from periop.ehr.sources.fhir.resources import ResourceReader
from periop.ehr.sources.folder import Folder
from periop.errors import TableError
from periop.tables.grid import BATCH_ROWS

_FILE = re.compile(r"\.(?:ndjson|jsonl|json)(?:\.gz)?$", re.IGNORECASE)
# Most lines are plain results, which the first pass need not parse.
_MAY_GIVE_CONTEXT = re.compile(
    f'"(?:{"|".join((*REFERRED_TO, *REVISED, "Bundle"))})"|"versionId" *: *"(?!1")'.encode()
)
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def fhir_files(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if _FILE.search(path.name))


def read(folder: Folder, archive: Archive) -> bool:
    """Returns whether the patients are marked as made up."""
    files = fhir_files(folder.files)
    if not files:
        raise TableError(f"{folder.name} has no .ndjson or .json files. Is --format right?")
    folder.used.extend(files)
    reader = ResourceReader(archive.cleaner, folder.clock)
    for path in files:
        for resource in resources_in(path, _MAY_GIVE_CONTEXT.search):
            reader.learn(resource)
    for path in files:
        for resource in resources_in(path):
            reader.read(resource)
            if reader.waiting >= BATCH_ROWS:
                _hand_over(reader, archive)
    _hand_over(reader, archive)
    return reader.context.synthetic


def _hand_over(reader: ResourceReader, archive: Archive) -> None:
    for table, rows in reader.take():
        archive.add(table, rows)


def resources_in(path: Path, wanted: Callable[[bytes], object] = bytes.strip) -> Iterator[Any]:
    """A line that is not JSON stops the run: a file cut short would otherwise pass for patients with fewer records."""
    number, by_line = 0, not path.name.lower().endswith((".json", ".json.gz"))
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            for number, text in enumerate(file if by_line else [file.read()], start=1):  # noqa: B007
                if wanted(text):
                    found = from_json(text.removeprefix(_BYTE_ORDER_MARK))
                    yield from found if isinstance(found, list) else [found]
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    except ValueError as error:
        advice = (
            f"line {number} is not JSON"
            if by_line
            else "it is not JSON; one resource a line needs the name .ndjson"
        )
        raise TableError(f"Cannot read {path}: {advice} ({error}).") from error
