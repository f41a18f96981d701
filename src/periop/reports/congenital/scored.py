"""What a terminal shows of a scored extract."""

from periop.congenital.scored import Scored
from periop.messages import Message, Setting
from periop.reports.document import Document, Section, Text
from periop.reports.scoring import preview


def preview_document(scored: Scored) -> Document:
    """The first records, by their first column."""
    columns = scored.frame.columns
    risk = next(name for name in reversed(columns) if name.endswith("_risk"))
    table = preview(scored.frame, [columns[0], "allocation", "primary_diagnosis", risk, columns[-1]])
    advice = Message(
        "congenital.save_scored", "Use {out} to save every row and column.", out=Setting("out", "FILE")
    )
    return Document("The first records", "", [Section("", [table, Text(advice, summary=True)])])
