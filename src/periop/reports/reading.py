"""What every summary and report says about how its table was read."""

from periop.reports.document import Block, Bullets, Text
from periop.results import TableReading
from periop.tables.reading import where_read


def reading_blocks(reading: TableReading | None, *, summary: bool = True) -> list[Block]:
    if reading is None:
        return []
    assumed = [Bullets(reading.assumed, summary=summary)] if reading.assumed else []
    return [Text(where_read(reading), summary=summary), *assumed]
