"""What could not be used of one patient's records, for whoever is shown their risk."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from periop.ehr.records import ANY_TIME, Records


@dataclass(frozen=True)
class Unused:
    """``kind`` is the record table, such as ``labs``. A code that was not understood is as it was written."""

    kind: str
    time: datetime | None
    system: str | None
    code: str | None
    display: str | None
    cause: str


def unused_records(records: Records, patient_id: str) -> list[Unused]:
    """By kind, and then the latest first."""
    own = records.unread.filter(pl.col("patient_id") == patient_id).select(
        "kind",
        pl.when(pl.col("time") != ANY_TIME).then("time"),
        pl.col("system", "code", "display").replace("", None),
        "cause",
    )
    ordered = own.sort(own.columns, descending=[name == "time" for name in own.columns], nulls_last=True)
    return [Unused(*row) for row in ordered.iter_rows()]
