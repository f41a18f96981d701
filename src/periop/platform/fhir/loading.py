"""Loading a hospital's past from FHIR files, as if it had been posted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from periop.ehr.bulk.folder import pulled_from
from periop.ehr.sources.fhir.files import fhir_files, resources_in
from periop.ehr.sources.fhir.markers import check_finished
from periop.errors import InputError, TableError, listed
from periop.platform.db.access import Caller
from periop.platform.db.database import Database
from periop.platform.fhir.bundles import is_a_bundle, read_bundle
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
        raise TableError("load.absent", "There is no file or folder {path}.", path=absent[0])
    files = [
        file
        for each in sources
        for file in (fhir_files(sorted(each.rglob("*"))) if each.is_dir() else [each])
    ]
    if not files:
        raise TableError(
            "load.no_files", "There are no .ndjson or .json files in {paths}.", paths=listed(sources)
        )
    check_finished(files)
    return files


def load(database: Database, files: Sequence[Path], caller: Caller) -> Counter[Fate]:
    """Files of NDJSON and Bundles. A run that is cut short can be repeated."""
    fates: Counter[Fate] = Counter()
    for file in files:
        fhir_base = pulled_from(file.parent)
        for first, is_bundle, bundle in _bundles(file):
            # Its place tells a Bundle that is loaded again from a later one that says the same.
            bundle = {
                **bundle,
                "type": "collection",
                "identifier": [bundle.get("identifier"), file.name, first],
            }
            try:
                fates.update(ingest(database, read_bundle(bundle), caller, fhir_base).fates)
            except InputError as error:
                index = int("".join(filter(str.isdigit, str(error.field))) or 0)
                place = (
                    f"Bundle {first:,}, entry {index + 1:,}" if is_bundle else f"resource {first + index:,}"
                )
                raise TableError(
                    error.code, "{file}: {place} {fault}", file=file, place=place, fault=error.fields["fault"]
                ) from None
    return fates


def _bundles(file: Path) -> Iterator[tuple[int, bool, dict[str, Any]]]:
    """Each Bundle in a file, and its loose resources in lots, with the number of the first."""
    first = 1
    for is_bundle, run in groupby(resources_in(file), is_a_bundle):
        while lot := list(islice(run, 1 if is_bundle else _RESOURCES_AT_ONCE)):
            yield first, is_bundle, lot[0] if is_bundle else collection(lot)
            first += len(lot)
