"""Resources are found by their identifiers, and a prediction says what it could not use."""

import json

import sqlalchemy as sa
from alembic import op

from periop.platform.fhir.references import identifiers_of

revision = "0002"
down_revision = "0001"

_AT_ONCE = 5000
_NEXT_RESOURCES = sa.text(
    "SELECT kind, id, body FROM resources WHERE (kind, id) > (:kind, :id) ORDER BY kind, id LIMIT :most"
)


def upgrade() -> None:
    identifiers = _numbers_of_resources("identifiers")
    _numbers_of_resources("awaited")
    op.add_column("predictions", sa.Column("gaps", sa.Text))
    op.add_column("patients", sa.Column("tallies", sa.Text))
    # Records are read by other rules than before, so that every patient is scored again.
    op.execute("DELETE FROM settings WHERE name = 'rules'")
    connection, kind, name = op.get_bind(), "", ""
    while held := connection.execute(_NEXT_RESOURCES, {"kind": kind, "id": name, "most": _AT_ONCE}).all():
        rows = [
            {"kind": each.kind, "id": each.id, "value": value}
            for each in held
            if '"identifier"' in each.body
            for value in {token.value for token in identifiers_of(json.loads(each.body))}
        ]
        if rows:
            connection.execute(identifiers.insert(), rows)
        kind, name, _ = held[-1]


def _numbers_of_resources(name: str) -> sa.Table:
    table = op.create_table(
        name,
        *(sa.Column(column, sa.Text, nullable=False) for column in ("kind", "id", "value")),
        sa.PrimaryKeyConstraint("kind", "id", "value", name=f"pk_{name}"),
        sa.ForeignKeyConstraint(
            ["kind", "id"], ["resources.kind", "resources.id"], f"fk_{name}_kind_id", ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.create_index(f"ix_{name}_value", name, ["value"])
    return table
