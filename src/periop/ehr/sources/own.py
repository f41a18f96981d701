"""Records that are already in the record tables' own form."""

from periop.ehr.records import SCHEMAS, TIME
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import REQUIRED, WRITTEN
from periop.ehr.sources.folder import Folder
from periop.tables.options import TableSource


def read(folder: Folder, archive: Archive) -> None:
    folder.require("patients", "stays", "operations")
    for table in SCHEMAS:
        for path in folder.find(table):
            read_table(folder, archive, table, path)


def read_table(folder: Folder, archive: Archive, table: str, source: TableSource) -> None:
    optional = [name for name in WRITTEN[table] if name not in REQUIRED[table]]
    times = [name for name, kind in WRITTEN[table].items() if kind == TIME]
    for batch in folder.read(source, REQUIRED[table], optional, times):
        archive.add(table, batch)
