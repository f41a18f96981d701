"""Where a launch's patient is held, and the pages that only that launch opens."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request

from periop.ehr.sources.fhir.elements import Resource
from periop.platform.db.operations import BookedOperation
from periop.platform.fhir.prefetch import Prefetch
from periop.platform.scoring.rules import RecordRules
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.issuers import Right
from periop.platform.web.access.sessions import LAUNCH_COOKIE, Session, Sessions, Visit
from periop.platform.web.browser import Pages
from periop.platform.web.config import Config
from periop.platform.web.smart.record_system import RecordSystem
from periop.vocabulary.text import printable

_AGAIN = "Open periop again from the patient's chart."
_NOT_SAVED = "What you sent was not saved: go back to copy it."


class Charts(Pages):
    """A browser has one launch at a time, so a page that is left open from an earlier one is refused."""

    folder = "smart/"
    keeps: bool

    def __init__(self, config: Config, sessions: Sessions) -> None:
        super().__init__(config, [origin for each in config.launchers for origin in each.embedded_in])
        self.sessions = sessions

    @property
    @abstractmethod
    def rules(self) -> RecordRules: ...

    @property
    @abstractmethod
    def has_panel(self) -> bool: ...

    @property
    @abstractmethod
    def is_silent(self) -> bool: ...

    @abstractmethod
    def now(self) -> datetime: ...

    @abstractmethod
    def take(self, session: Session, visit: Visit, records: Prefetch) -> None:
        """Hold the patient's records, and set the visit's ``person``."""

    @abstractmethod
    def book(self, session: Session, visit: Visit, booking: Resource) -> None:
        """Hold a booking that a clinician has named or taken back."""

    @abstractmethod
    def planned(self, visit: Visit) -> list[BookedOperation]:
        """Soonest first."""

    @abstractmethod
    def is_theirs(self, visit: Visit, operation_id: str) -> bool: ...

    @abstractmethod
    def log_writing(self, session: Session, operation: BookedOperation) -> None: ...

    def note_written(self, session: Session, visit: Visit, operation: BookedOperation, mark: str) -> None:
        """The record system has taken this assessment."""
        visit.written.append(mark)

    @abstractmethod
    def operation_routes(self) -> Sequence[APIRouter]:
        """The patient's page, and its forms."""

    def launched(self, request: Request) -> tuple[Session, Visit, RecordSystem]:
        session = self.sessions.find(request.cookies.get(LAUNCH_COOKIE, ""))
        visit = session.visit if session else None
        system = next((each for each in self.config.launchers if visit and each.is_at(visit.fhir_base)), None)
        if session is None or visit is None or system is None:
            raise HTTPException(
                401, _refusal(request, "This session has ended, or the browser is blocking its cookie.")
            )
        return session, visit, system

    def save(self, request: Request, session: Session) -> None:
        self.sessions.change(request.cookies[LAUNCH_COOKIE], session)

    def admit(self, right: Right) -> Callable[[Request], Principal]:
        def admit(request: Request) -> Principal:
            session, visit, _ = self.launched(request)
            if (named := request.path_params.get("operation_id")) and not self.is_theirs(
                visit, printable(named)
            ):
                raise HTTPException(
                    403,
                    _refusal(request, "This page is not for the patient whom periop was last opened for."),
                )
            rights: frozenset[Right] = frozenset(["read", "write"])
            return Principal(session.caller, rights, is_person=True, is_system=False, name=session.name)

        return admit

    def form_token(self, request: Request, principal: Principal) -> str:
        return hashlib.sha256(b"form " + request.cookies[LAUNCH_COOKIE].encode()).hexdigest()

    def surroundings(self, request: Request, principal: Principal | None) -> dict[str, Any]:
        values = {"can_sign_out": principal, "has_menu": False, "keeps": self.keeps}
        if principal is None:
            return values
        session, visit, system = self.launched(request)
        return values | {
            "silent": self.is_silent,
            "visit": visit,
            "writes_back": system.write_back,
            "sees_everybody": self.keeps and "read" in session.rights,
        }


def _refusal(request: Request, reason: str) -> str:
    return " ".join([reason, *[_NOT_SAVED] * (request.method == "POST"), _AGAIN])
