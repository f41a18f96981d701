"""Loading a hospital's past from FHIR files, as if it had been posted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from periop.ehr.sources.fhir.files import fhir_files, resources_in
from periop.errors import InputError, TableError, listed
from periop.platform.db.access import Caller
from periop.platform.db.database import Database
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.ingestion import Fate, ingest

_RESOURCES_AT_ONCE = 5000


def collection(resources: Sequence[Any]) -> dict[str, Any]:
    return {
        "resourceType": "Bundle",
        "type": "collection",
        "entry": [{"resource": each} for each in resources],
    }


def files_in(sources: Sequence[Path]) -> list[Path]:
    """These files, and the FHIR files in these folders."""
    if absent := [source for source in sources if not source.exists()]:
        raise TableError(f"There is no file or folder {absent[0]}.")
    files = [
        file
        for each in sources
        for file in (fhir_files(sorted(each.rglob("*"))) if each.is_dir() else [each])
    ]
    if not files:
        raise TableError(f"There are no .ndjson or .json files in {listed(sources)}.")
    return files


def load(database: Database, files: Sequence[Path], caller: Caller) -> Counter[Fate]:
    """Files of NDJSON and Bundles. A run that is cut short can be repeated."""
    fates: Counter[Fate] = Counter()
    for file in files:
        for first, resources in _batches(file):
            try:
                fates.update(ingest(database, read_bundle(collection(resources)), caller).fates)
            except InputError as error:
                place = str(error.field)
                number = first + int(place.removeprefix("Bundle.entry[").removesuffix("]"))
                raise TableError(f"{file}: resource {number:,}{str(error).removeprefix(place)}") from None
    return fates


def _batches(file: Path) -> Iterator[tuple[int, list[Any]]]:
    resources, first = resources_in(file), 1
    while batch := list(islice(resources, _RESOURCES_AT_ONCE)):
        yield first, batch
        first += len(batch)
