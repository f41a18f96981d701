"""What is shown of a scored table."""

import polars as pl

from periop.errors import counted
from periop.messages import Message, Setting
from periop.reports.document import Document, Section, Table
from periop.reports.models import risk_percent
from periop.scoring.score import Coverage, Scoring
from periop.tables.reading import where_read

_PREVIEW_ROWS = 10


def coverage_sentence(coverage: Coverage) -> str:
    """``sort: a risk for 85,966 rows; only a range for 4,819.``"""
    parts = [f"a risk for {counted(coverage.scored, 'row')}"]
    parts += [f"only a range for {coverage.range_only:,}"] if coverage.range_only else []
    parts += [f"nothing for {coverage.unscored:,}"] if coverage.unscored else []
    return f"{coverage.model}: {'; '.join(parts)}." + (" The notes say why." if len(parts) > 1 else "")


def reading_lines(coverage: Coverage) -> list[str]:
    """How the table was read, in the words of every other job's summary."""
    reading = coverage.reading
    return [] if reading is None else [where_read(reading), *reading.assumed]


def preview_document(run: Scoring) -> Document:
    """The first rows, by their first column. The whole table is scored, so that its coverage is known."""
    batches = run.batches()
    first = next(batches)
    for _ in batches:
        pass
    names = [first.columns[0], *first.columns[len(run.table.columns) :]]
    return Document(
        f"The first rows of {run.table.name}",
        Message("scoring.preview", "", "Use {out} to save them all.", out=Setting("out", "FILE")),
        [Section("", [preview(first, names)])],
    )


def preview(scored: pl.DataFrame, names: list[str]) -> Table:
    rows = [
        [_cell(name, row[name]) for name in names] for row in scored.head(_PREVIEW_ROWS).iter_rows(named=True)
    ]
    return Table("scores", "", names, rows, labels=len(names), summary=True)


def _cell(column: str, value: object) -> str:
    if isinstance(value, float) and column.endswith(("_risk", "_risk_min", "_risk_max")):
        return risk_percent(value)
    return "" if value is None else str(value)
