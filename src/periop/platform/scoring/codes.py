"""The codes in the platform's database that were not understood."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from periop.ehr.terminology.unread_codes import MIN_USES, tables_to_read, write_unread_codes
from periop.platform.db.database import Database
from periop.platform.scoring.reading import read_store
from periop.platform.scoring.rules import RecordRules, options_in
from periop.tables.writing.files import FilePath


def stored_unread_codes(
    database: str,
    *,
    out: FilePath,
    excel: bool = False,
    min_uses: int = MIN_USES,
    tables: FilePath | None = None,
    snomed_maps: Sequence[FilePath] = (),
    vocabulary: FilePath | None = None,
) -> pl.DataFrame:
    """As ``periop.unread_codes``, by the server's own settings where no others are given. They are not changed."""
    with Database(database) as store:
        with store.reading() as connection:
            kept = options_in(connection)
        given = {
            "tables": tables or kept.tables or tables_to_read(Path(out)),
            "snomed_maps": snomed_maps or kept.snomed_maps,
            "vocabulary": vocabulary or kept.vocabulary,
        }
        rules = RecordRules.load(kept.model_validate(kept.model_dump() | given))
        unread = read_store(store, rules).not_understood
    return write_unread_codes(unread, rules.settings.lookups, Path(out), excel=excel, min_uses=min_uses)
