"""The tables. A change here needs a new file in ``migrations/versions``; a test holds that the two agree.

The posted resources, predictions, estimates, feedback, models and the access log are the record. What is marked
"derived" is worked out again whenever a patient's resources change. Whatever a model or a code list decides
(inputs, outcomes) is JSON, so that a new predictor needs no new column.
"""

import json
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)


class Instant(TypeDecorator[datetime]):
    """A time with a zone, kept in UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Json(TypeDecorator[Any]):
    """JSON as text, which both databases give back to the last digit."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"), allow_nan=False)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)


_SERIAL = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)


def _part_of(table: str, **options: Any) -> Column[str]:
    """Erasing a patient erases everything that hangs from them."""
    return Column(f"{table}_id", Text, ForeignKey(f"{table}s.id", ondelete="CASCADE"), **options)


settings = Table(
    "settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Json, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("expires_at", Instant, index=True),
)

# People who have signed in or launched periop. Only the browser's cookie opens ``sealed``.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("expires_at", Instant, nullable=False, index=True),
    Column("sealed", Text, nullable=False),
)

patients = Table(
    "patients",
    metadata,
    Column("id", Text, primary_key=True),
    # Changes with every write, so that work done on older records is thrown away.
    Column("revision", Text, nullable=False),
    Column("changed_at", Instant, nullable=False),
    Column("stale", Boolean, nullable=False),
    Column("due_at", Instant, index=True),
    # Derived: the record that survived any merges, and how pages name the patient (null with no Patient resource).
    Column("person_id", Text, nullable=False, index=True),
    Column("banner", Json),
    Column("tallies", Json),  # derived: how many records of each kind are held, and unread
    Column("last_read", Json),  # what the last launch read from the record system, and what it could not
)

resources = Table(
    "resources",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _part_of("patient", index=True),  # null for a drug or a ward
    Column("body", Text, nullable=False),
    Column("received_at", Instant, nullable=False),
    Column("server", Text),  # stands for the FHIR server that periop read it from; null if it was posted
)


def _numbers_of_resources(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("kind", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("value", Text, primary_key=True, index=True),
        ForeignKeyConstraint(["kind", "id"], ["resources.kind", "resources.id"], ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )


# Derived: the values of each resource's identifiers, and of those by which it names what has not arrived.
identifiers = _numbers_of_resources("identifiers")
awaited = _numbers_of_resources("awaited")

# The drugs, wards and merged records to which each patient's resources refer.
mentions = Table(
    "mentions",
    metadata,
    _part_of("patient", primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Index(None, "kind", "id"),
)

# Which Bundles have been applied to each patient. The empty id stands for drugs and wards.
receipts = Table(
    "receipts",
    metadata,
    Column("patient_id", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
)

models = Table(
    "models",
    metadata,
    Column("version", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("added_at", Instant, nullable=False),
    Column("origin", Text, nullable=False),
)

# The last row for each ``score``, and for none (the panel), is what is live.
# Undoing it repeats the row that ``undo_to`` names.
deployments = Table(
    "deployments",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("model_version", Text, ForeignKey("models.version"), nullable=False),
    Column("action", Text, nullable=False),
    Column("undo_to", BigInteger),
    Column("at", Instant, nullable=False),
    Column("actor", Text, nullable=False),
    Column("score", Text),
)

# One for each booking, derived but for its id. ``prediction_id`` is the prediction that now stands.
operations = Table(
    "operations",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("patient", nullable=False),
    Column("request_id", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("booked_for", Instant),
    Column("began_at", Instant),
    Column("details", Json, nullable=False),
    Column("prediction_id", Text),
    UniqueConstraint("patient_id", "request_id"),
    Index(None, "status", "booked_for"),
)

# A trigger refuses every update.
predictions = Table(
    "predictions",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("operation", nullable=False),
    Column("made_at", Instant, nullable=False),
    Column("model_version", Text, ForeignKey("models.version"), nullable=False),
    Column("risks", Json, nullable=False),
    Column("inputs", Json, nullable=False),
    Column("gaps", Json),
    Column("score", Text),  # null for the panel's
    Index(None, "operation_id", "made_at"),
)

# What clinicians have said to the scores' questions. The last for a booking stands.
confirmations = Table(
    "confirmations",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    _part_of("operation", nullable=False, index=True),
    Column("clinician", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("answers", Json, nullable=False),
)

# From a register. ``died`` is null where it gave no date that could be read.
deaths = Table(
    "deaths",
    metadata,
    _part_of("patient", primary_key=True),
    Column("died", Date),
)

# Derived: the rows that `ehr extract` would give.
cases = Table(
    "cases",
    metadata,
    _part_of("patient", primary_key=True),
    Column("stay_id", Text, primary_key=True),
    Column("began_at", Instant, nullable=False),
    Column("outcomes", Json, nullable=False),
    Column("features", Json, nullable=False),
)

estimates = Table(
    "estimates",
    metadata,
    _part_of("operation", primary_key=True),
    Column("clinician", Text, primary_key=True),
    _part_of("prediction", nullable=False, index=True),
    Column("at", Instant, nullable=False),
    Column("blind", Boolean, nullable=False),
    Column("risks", Json, nullable=False),
)

cards = Table(
    "cards",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("prediction", nullable=False, index=True),
    Column("clinician", Text, nullable=False),
)

feedback = Table(
    "feedback",
    metadata,
    _part_of("prediction", primary_key=True),
    Column("clinician", Text, primary_key=True),
    Column("at", Instant, primary_key=True),
    Column("source", Text, nullable=False),
    Column("verdict", Text),
    Column("comment", Json),
)

# It outlives the patient, whose id erasure replaces.
accesses = Table(
    "accesses",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("at", Instant, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("viewer", Text),
    Column("action", Text, nullable=False),
    Column("patient_id", Text, index=True),
    Column("operation_id", Text),
    Column("showed_risk", Boolean, nullable=False),
)
