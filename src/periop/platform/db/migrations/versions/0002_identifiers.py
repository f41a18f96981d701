"""Resources are found by their identifiers, a prediction says what it could not use, and scores run too."""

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
    _add_scores()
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


def _add_scores() -> None:
    for name in ("predictions", "deployments"):
        op.add_column(name, sa.Column("score", sa.Text))
    op.create_table(
        "confirmations",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False),
        *(sa.Column(column, sa.Text, nullable=False) for column in ("operation_id", "clinician")),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("answers", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_confirmations"),
        sa.ForeignKeyConstraint(
            ["operation_id"], ["operations.id"], "fk_confirmations_operation_id", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_confirmations_operation_id", "confirmations", ["operation_id"])
    op.create_table(
        "deaths",
        sa.Column("patient_id", sa.Text, nullable=False),
        sa.Column("died", sa.Date),
        sa.PrimaryKeyConstraint("patient_id", name="pk_deaths"),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], "fk_deaths_patient_id", ondelete="CASCADE"),
    )
