"""How a table was read, as a record and in the words of every summary and report."""

from collections.abc import Iterator

from periop.errors import counted, listed
from periop.messages import Message
from periop.results import TableReading
from periop.tables.table import SourceTable

_MOST_SHEETS = 5


def reading_of(table: SourceTable) -> TableReading:
    """Ask when the job has read its columns, since assumptions are made along the way."""
    found = table.how_read
    layout = [("header", found.header_rows), *found.layout.items()]
    return TableReading(
        file=found.file,
        sheet=found.sheet,
        other_sheets=found.other_sheets,
        header_row=found.header_row,
        file_rows=found.file_rows,
        data_rows=found.data_rows,
        layout={kind: rows for kind, rows in layout if rows},
        hidden_rows=found.hidden_rows,
        merged_cells=found.merged_cells,
        assumed=tuple(table.assumed),
    )


def where_read(reading: TableReading) -> Message:
    """Where the table was found, and what became of the file's other rows."""
    place = [
        reading.file or "the table",
        *([f'sheet "{reading.sheet}"'] if reading.sheet else []),
        *([f"with headings in row {reading.header_row}"] if reading.header_row else []),
    ]
    return Message(
        "reading.table",
        "Read {rows}{place}.",
        *_remarks(reading),
        rows="" if reading.data_rows is None else f"{counted(reading.data_rows, 'row')} from ",
        place=", ".join(place),
        layout=listed(
            counted(rows, f"{kind} row") for kind, rows in reading.layout.items() if kind != "header"
        ),
        hidden="some rows" if reading.hidden_rows is None else counted(reading.hidden_rows, "row"),
        merged=counted(reading.merged_cells, "cell"),
        sheets=listed((f'"{name}"' for name in reading.other_sheets), _MOST_SHEETS),
    )


def _remarks(reading: TableReading) -> Iterator[str]:
    if reading.layout.keys() - {"header"}:
        yield "Passed over: {layout}."
    if reading.hidden_rows != 0:
        yield "The sheet hides {hidden}, by a filter or by hand; hidden rows were read like the others."
    if reading.merged_cells:
        yield "Merged cells gave their value to {merged}."
    if reading.other_sheets:
        yield "Sheets not read: {sheets}."
