"""Records that are already in the record tables' own form, and registers of deaths."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from periop.ehr.records import SCHEMAS, TIME
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import REQUIRED, WRITTEN
from periop.ehr.sources.dividing import read_tables
from periop.ehr.sources.folder import Folder
from periop.ehr.sources.keys import refuse_lost_zeros, tidied
from periop.errors import TableError

_WITHIN_STAYS = ("labs", "medications", "icu", "ventilation")
"""These need no stay_id, but one tells whose a row is if its patient_id does not."""


def read(folder: Folder, archive: Archive, *, trust_codes: bool = False) -> None:
    folder.require("patients", "stays", "operations")
    readers = {table: partial(_read_table, table, trust_codes) for table in SCHEMAS}
    for table in ("patients", "stays"):
        readers.pop(table)(folder, archive)
    read_tables(folder, archive, readers)


def _read_table(table: str, trust_codes: bool, folder: Folder, archive: Archive) -> None:
    for path in folder.find(table):
        for number, batch in enumerate(_batches(folder, table, path)):
            if table == "diagnoses" and not (number or folder.span.start or trust_codes):
                systems = batch["system"].drop_nulls().unique()
                meaning = archive.cleaner.lookups.values.meaning
                icd9 = [each for each in systems if meaning("diagnosis_system", each) == "icd9cm"]
                refuse_lost_zeros(batch.filter(pl.col("system").is_in(icd9))["code"])
            archive.add(table, batch)


def read_register(folder: Folder, archive: Archive, path: Path) -> None:
    """Call after the patients have been read. A national register is mostly of other people."""
    matched, ids = False, archive.patient_ids
    tidy_ids = pl.select(tidied(pl.lit(ids))).to_series()
    for batch in _batches(folder, "deaths", path):
        written = pl.col("patient_id").str.strip_chars()
        if archive.merged:
            batch = batch.with_columns(written.replace(archive.merged))
        # Those that nearly match are kept, for the check on keys.
        is_near = tidied(written).is_in(tidy_ids.implode()) | written.str.contains(r"^#\D")  # such as #REF!
        ours = batch.filter(written.is_in(ids.implode()) | is_near)
        archive.cleaner.quality.skip(
            "deaths", "in the register, but not in the records", batch.height - ours.height
        )
        archive.add("deaths", ours)
        matched |= bool(ours.height)
    if not matched and len(ids):
        raise TableError(
            "records.register_matches_nobody",
            "No patient_id in {file} is in the records, so everyone would seem to have lived.",
            "Check that both use the same identifiers.",
            file=path,
        )


def _batches(folder: Folder, table: str, path: Path) -> Iterator[pl.DataFrame]:
    optional = [name for name in WRITTEN[table] if name not in REQUIRED[table]]
    times = [name for name, kind in WRITTEN[table].items() if kind == TIME]
    return folder.read(path, REQUIRED[table], optional, times, ["stay_id"] * (table in _WITHIN_STAYS))
