"""The single user's token, browsers' sessions, and JWTs that have been used. Only their hashes are kept."""

import secrets
from datetime import timedelta
from typing import Literal

from sqlalchemy import bindparam, delete, select

from periop.platform.db.database import Database
from periop.platform.db.queries import put_new
from periop.platform.db.schema import sessions, tokens
from periop.platform.fhir.references import digest_of

TokenKind = Literal["owner", "session", "used"]
_IN_DATE = select(tokens.c.kind).where(
    tokens.c.kind == bindparam("kind"),
    tokens.c.digest == bindparam("digest"),
    tokens.c.expires_at.is_(None) | (tokens.c.expires_at > bindparam("now")),
)


def new_owner_token(database: Database, *, unless_there_is_one: bool = False) -> str | None:
    """The old token stops working, and every browser is signed out."""
    with database.writing() as connection:
        if unless_there_is_one and connection.scalar(select(tokens.c.kind).where(tokens.c.kind == "owner")):
            return None
        connection.execute(delete(tokens).where(tokens.c.kind.in_(["owner", "session"])))
        connection.execute(delete(sessions))
        token = f"periop_{secrets.token_urlsafe(32)}"
        put_new(connection, tokens, kind="owner", digest=digest_of(token))
    return token


def remember_token(database: Database, kind: TokenKind, token: str, lasting: timedelta) -> bool:
    """Returns whether it is new."""
    with database.writing(alone=False) as connection:
        return put_new(
            connection, tokens, kind=kind, digest=digest_of(token), expires_at=database.now() + lasting
        )


def is_token(database: Database, kind: TokenKind, token: str) -> bool:
    sought = {"kind": kind, "digest": digest_of(token), "now": database.now()}
    with database.reading() as connection:
        return connection.scalar(_IN_DATE, sought) is not None


def forget_session(database: Database, token: str) -> None:
    with database.writing(alone=False) as connection:
        connection.execute(
            delete(tokens).where(tokens.c.kind == "session", tokens.c.digest == digest_of(token))
        )


def forget_expired_tokens(database: Database) -> None:
    with database.writing(alone=False) as connection:
        for table in (tokens, sessions):
            connection.execute(delete(table).where(table.c.expires_at < database.now()))
