"""``unread_codes``: the codes in a hospital's records that were not understood."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from periop.ehr.job import Format, read_source
from periop.ehr.sources.archive import Progress
from periop.ehr.terminology.unread_codes import MIN_USES, tables_to_read, write_unread_codes
from periop.tables.options import DateOrder
from periop.tables.writing.files import FilePath
from periop.vocabulary.numbers import DecimalMark


def unread_codes(
    source: FilePath,
    format: Format | None = None,
    *,
    out: FilePath,
    excel: bool = False,
    min_uses: int = MIN_USES,
    tables: FilePath | None = None,
    snomed_maps: Sequence[FilePath] | None = None,
    vocabulary: FilePath | None = None,
    time_zone: str | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    progress: Progress | None = None,
) -> pl.DataFrame:
    """Write the codes that ``extract`` would not understand in the folder ``out``, as tables to fill in.

    Returns them, commonest first. What is already filled in there is used, unless ``tables`` names another folder,
    and no file is overwritten. A text with no code is listed only if ``min_uses`` records have it.
    """
    cleaner = read_source(
        source,
        format,
        progress=progress,
        tables=tables or tables_to_read(Path(out)),
        snomed_maps=snomed_maps,
        vocabulary=vocabulary,
        time_zone=time_zone or "UTC",  # any will do, since no time is used
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
    )
    return write_unread_codes(
        cleaner.quality.not_understood, cleaner.lookups, Path(out), excel=excel, min_uses=min_uses
    )
