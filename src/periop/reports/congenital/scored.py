"""What a terminal shows of a scored extract."""

from periop.congenital.scored import Scored
from periop.messages import Message, Setting
from periop.reports.document import Document, Section, Table, Text
from periop.reports.models import risk_percent

_PREVIEW_ROWS = 10


def preview_document(scored: Scored) -> Document:
    """The first records, by their first column."""
    first = scored.frame.head(_PREVIEW_ROWS)
    risk = next(name for name in reversed(first.columns) if name.endswith("_risk"))
    names = [first.columns[0], "allocation", "primary_diagnosis", risk, first.columns[-1]]
    rows = [
        [
            "" if row[name] is None else risk_percent(row[name]) if name == risk else str(row[name])
            for name in names
        ]
        for row in first.iter_rows(named=True)
    ]
    table = Table("scores", "", names, rows, labels=len(names), summary=True)
    advice = Message(
        "congenital.save_scored", "Use {out} to save every row and column.", out=Setting("out", "FILE")
    )
    return Document("The first records", "", [Section("", [table, Text(advice, summary=True)])])
