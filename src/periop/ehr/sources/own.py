"""Records that are already in the record tables' own form, and registers of deaths."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from periop.ehr.records import SCHEMAS, TIME
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import REQUIRED, WRITTEN
from periop.ehr.sources.folder import Folder
from periop.errors import TableError


def read(folder: Folder, archive: Archive) -> None:
    folder.require("patients", "stays", "operations")
    for table in SCHEMAS:
        for path in folder.find(table):
            for batch in _batches(folder, table, path):
                archive.add(table, batch)


def read_register(folder: Folder, archive: Archive, path: Path) -> None:
    """Call after the patients have been read."""
    matched = False
    for batch in _batches(folder, "deaths", path):
        ours = batch.filter(pl.col("patient_id").str.strip_chars().is_in(archive.patient_ids.implode()))
        archive.cleaner.quality.skip(
            "deaths", "in the register, but not in the records", batch.height - ours.height
        )
        archive.add("deaths", ours)
        matched |= bool(ours.height)
    if not matched and len(archive.patient_ids):
        raise TableError(
            f"No patient_id in {path} is in the records, so everyone would seem to have lived. "
            "Check that both use the same identifiers, with the same leading zeros."
        )


def _batches(folder: Folder, table: str, path: Path) -> Iterator[pl.DataFrame]:
    optional = [name for name in WRITTEN[table] if name not in REQUIRED[table]]
    times = [name for name, kind in WRITTEN[table].items() if kind == TIME]
    return folder.read(path, REQUIRED[table], optional, times)
