"""The access log and the list of models."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from periop.messages import Message, Setting
from periop.platform.db.database import AnyRow
from periop.platform.db.models import RETIRED
from periop.reports.document import Document, Section, Table

_ACCESS_COLUMNS = ("time_utc", "signed_in_as", "shown_to", "action", "patient", "risk_shown")


def _utc(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def access_table(lines: Sequence[AnyRow]) -> pl.DataFrame:
    rows = [
        (
            _utc(each.at),
            each.actor,
            each.viewer,
            each.action,
            each.patient_id,
            "yes" if each.showed_risk else "no",
        )
        for each in lines
    ]
    return pl.DataFrame(rows, dict.fromkeys(_ACCESS_COLUMNS, pl.String), orient="row")


def access_document(database: str, lines: Sequence[AnyRow], *, is_cut: bool) -> Document:
    columns = ["Time (UTC)", "Signed in as", "Shown to", "Action", "Patient", "Risk shown"]
    note = (
        Message(
            "log.cut_short",
            "There are earlier lines.",
            "{option} writes them all.",
            option=Setting("out", "FILE"),
        )
        if is_cut
        else ""
        if lines
        else "No line matches."
    )
    rows = access_table(lines).fill_null("").rows()
    table = Table("log", "", columns, rows, note=note, labels=len(columns), summary=True)
    return Document("Access log", database, [Section("Lines", [table])])


def models_document(database: str, models: Sequence[AnyRow], deployments: Sequence[AnyRow]) -> Document:
    last = {each.score: each for each in deployments}
    live = {each.model_version for each in last.values() if each.action != RETIRED}
    stored = [
        [each.version, each.name, each.origin, _utc(each.added_at), "live" * (each.version in live)]
        for each in models
    ]
    changes = [[_utc(each.at), each.action, each.model_version, each.actor] for each in deployments]
    tables = [
        Table(
            "models", "Stored", ["Version", "Name", "From", "Added (UTC)", ""], stored, labels=5, summary=True
        ),
        Table(
            "changes", "Changes", ["Time (UTC)", "Change", "Version", "By"], changes, labels=4, summary=True
        ),
    ]
    return Document("Models", database, [Section("Models", tables)])
