"""What is remembered of a person between pages: who they are, and the patient whom they launched periop for."""

import base64
import hashlib
import secrets
import threading
from datetime import timedelta
from typing import Any, Protocol

from cryptography.fernet import Fernet
from pydantic import BaseModel, Field
from sqlalchemy import delete, insert, select, update

from periop.platform.db.access import Caller
from periop.platform.db.database import Database
from periop.platform.db.schema import sessions
from periop.platform.fhir.references import digest_of
from periop.platform.scores.answers import Confirmation
from periop.platform.web.access.issuers import Right

SESSION_COOKIE, LAUNCH_COOKIE = "periop_session", "periop_launch"
SESSION, VISIT = timedelta(hours=12), timedelta(hours=1)
_MOST_IN_MEMORY = 500


class Visit(BaseModel):
    """One launch. The patient is ``patient`` in the record system, and ``person`` here."""

    fhir_base: str
    token: dict[str, Any]
    patient: str
    person: str = ""
    banner: dict[str, Any] = {}
    gaps: dict[str, str] = {}
    """The types of resource that could not all be read, each with the cause."""
    bookings: list[str] = []
    """The ids of those that the record system has."""
    written: list[str] = []
    """The assessments that have been written back."""
    # Only with no database.
    salt: str = Field(default_factory=secrets.token_hex)
    records: list[dict[str, Any]] = []
    words: dict[str, Confirmation] = {}


class Session(BaseModel):
    """``rights`` are over all patients. ``name`` is the person's own, if their sign-on gives it."""

    caller: Caller
    name: str | None
    rights: frozenset[Right]
    visit: Visit | None = None


class Sessions(Protocol):
    """Each goes by the random token in its cookie."""

    def start(self, token: str, session: Session, lasting: timedelta) -> None: ...
    def find(self, token: str) -> Session | None: ...
    def change(self, token: str, session: Session) -> None: ...
    def end(self, token: str) -> None: ...


class StoredSessions:
    """They are sealed with their own tokens, so a copy of the database gives no access to the record system."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def start(self, token: str, session: Session, lasting: timedelta) -> None:
        row = {"digest": digest_of(token), "expires_at": self._database.now() + lasting}
        self._write(insert(sessions).values(**row, sealed=_sealed(token, session)))

    def find(self, token: str) -> Session | None:
        in_date = sessions.c.expires_at > self._database.now()
        with self._database.reading() as connection:
            sealed = connection.scalar(select(sessions.c.sealed).where(_is_of(token), in_date))
        return Session.model_validate_json(_seal(token).decrypt(sealed)) if sealed else None

    def change(self, token: str, session: Session) -> None:
        self._write(update(sessions).where(_is_of(token)).values(sealed=_sealed(token, session)))

    def end(self, token: str) -> None:
        self._write(delete(sessions).where(_is_of(token)))

    def _write(self, statement: Any) -> None:
        with self._database.writing(alone=False) as connection:
            connection.execute(statement)


def _is_of(token: str) -> Any:
    return sessions.c.digest == digest_of(token)


def _seal(token: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(b"seal " + token.encode()).digest()))


def _sealed(token: str, session: Session) -> str:
    return _seal(token).encrypt(session.model_dump_json().encode()).decode()


class MemorySessions:
    """With no database. Each is dropped when its time is up, whether or not anybody asks for it."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Session, threading.Timer]] = {}

    def start(self, token: str, session: Session, lasting: timedelta) -> None:
        for oldest in list(self._held)[: -_MOST_IN_MEMORY + 1]:
            self.end(oldest)
        timer = threading.Timer(lasting.total_seconds(), self.end, [token])
        timer.daemon = True
        self._held[token] = session, timer
        timer.start()

    def find(self, token: str) -> Session | None:
        held = self._held.get(token)
        return held[0] if held else None

    def change(self, token: str, session: Session) -> None:
        """What `find` gave is the very one that is held."""

    def end(self, token: str) -> None:
        if held := self._held.pop(token, None):
            held[1].cancel()
