"""Who is asking, and whether they may."""

import hmac
import re
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import jwt
from fastapi import HTTPException, Request

from periop.errors import InputError, RemoteError
from periop.platform.db.access import Caller
from periop.platform.db.database import Database
from periop.platform.db.queries import put_new, setting
from periop.platform.db.schema import settings
from periop.platform.db.tokens import is_token, remember_token
from periop.platform.fhir.references import referent
from periop.platform.web.access.issuers import CLOCKS_DIFFER_BY, Claims, Issuer, Right
from periop.platform.web.access.sessions import LAUNCH_COOKIE, SESSION, SESSION_COOKIE, StoredSessions
from periop.remote.calls import in_configuration
from periop.service.log import log
from periop.vocabulary.text import printable

_LAY_USER = re.compile(r"(?:^|/)\s*(?:Patient|RelatedPerson)[/?]", re.IGNORECASE)
_LONGEST_LIFE = 366 * 86_400  # seconds


@dataclass(frozen=True)
class Principal:
    """People use the pages, and systems post records. The single user's token does both."""

    caller: Caller
    rights: frozenset[Right]
    is_person: bool
    is_system: bool
    name: str | None = None

    @property
    def signature(self) -> str:
        """What stands beside their answers."""
        return self.name or self.caller.viewer or self.caller.actor


_OWNER = Principal(Caller("owner", "owner"), frozenset(["read", "write"]), is_person=True, is_system=True)


def unknown(reason: str) -> HTTPException:
    return HTTPException(401, reason, {"WWW-Authenticate": 'Bearer realm="periop"'})


def practitioner(reference: object) -> str | None:
    """``Practitioner/123``, the one name by which the sign-on and the record system can both know somebody."""
    kind, name = referent(reference) if isinstance(reference, str) else (None, None)
    return f"{kind}/{name}" if kind == "Practitioner" else None


def is_patient(reference: object) -> bool:
    """Whether a user is a patient, or stands in for one. They should hear of a risk from a clinician."""
    return bool(_LAY_USER.search(str(reference)))


def person_in(claims: Claims) -> Caller:
    """The user whom a verified token names."""
    _refuse_patients(claims)
    actor, known_as = f"{printable(claims['sub'])} ({claims['iss']})", practitioner(claims.get("fhirUser"))
    return Caller(actor, known_as or actor, known_to_ehr=known_as is not None)


def name_in(claims: Claims) -> str | None:
    return printable(name).strip() or None if isinstance(name := claims.get("name"), str) else None


def _refuse_patients(claims: Claims) -> None:
    """SMART's first version named the user in ``profile``."""
    if is_patient(claims.get("fhirUser") or claims.get("profile")):
        raise HTTPException(403, "periop is for clinicians, and this token is a patient's or a relative's.")


class Gate:
    """With any issuer configured, the generated token is not accepted."""

    def __init__(self, database: Database, issuers: Sequence[Issuer]) -> None:
        self._database, self._issuers = database, [each for each in issuers if each.audience]
        self.sessions = StoredSessions(database)
        self.is_single_user = not issuers
        with database.writing() as connection:
            put_new(connection, settings, name="form_key", value=secrets.token_hex(32))
            self._form_key = bytes.fromhex(setting(connection, "form_key"))

    def api(self, right: Right) -> Callable[[Request], Principal]:
        """A dependency for routes that programs call. A browser's session does not open them."""

        def admit(request: Request) -> Principal:
            return _with_right(self._identify(request), right)

        return admit

    def page(self, right: Right) -> Callable[[Request], Principal]:
        def admit(request: Request) -> Principal:
            session = request.cookies.get(SESSION_COOKIE)
            if self.is_single_user and session and is_token(self._database, "session", session):
                return _OWNER
            principal = self._signed_in(request) or self._identify(request)
            if not principal.is_person:
                raise HTTPException(403, "These pages are for people, and this token is a system's.")
            return _with_right(principal, right)

        return admit

    def _signed_in(self, request: Request) -> Principal | None:
        """A sign-on proxy's word comes first. A launch counts only if its user has rights over all patients."""
        if any(_token_in(request, each.header) for each in self._issuers):
            return None
        for token in filter(None, map(request.cookies.get, (SESSION_COOKIE, LAUNCH_COOKIE))):
            if (session := self.sessions.find(token)) and session.rights:
                return Principal(
                    session.caller, session.rights, is_person=True, is_system=False, name=session.name
                )
        return None

    def sign_in(self, token: str) -> str | None:
        """A new session, if the token is right."""
        if not self.is_single_user or not is_token(self._database, "owner", token.strip()):
            return None
        remember_token(self._database, "session", session := secrets.token_urlsafe(32), SESSION)
        return session

    def form_token(self, request: Request, principal: Principal) -> str:
        """What a form must send back. A page on another site cannot read it."""
        bound = f"{principal.caller.actor}\n{request.cookies.get(SESSION_COOKIE, '')}"
        return hmac.digest(self._form_key, bound.encode(errors="replace"), "sha256").hex()

    def _identify(self, request: Request) -> Principal:
        if self.is_single_user:
            token = _token_in(request, "Authorization")
            if token and is_token(self._database, "owner", token):
                return _OWNER
            raise unknown(
                "That is not the token." if token else "Send the header Authorization: Bearer TOKEN."
            )
        reason = "Send a JWT from one of the configured issuers."
        for issuer in self._issuers:
            if token := _token_in(request, issuer.header):
                try:
                    if jwt.decode(token, options={"verify_signature": False}).get("iss") == issuer.issuer:
                        return self._admit(issuer, token, request.scope["path"])
                except (jwt.PyJWTError, OverflowError, RecursionError) as error:
                    reason = f"The JWT was refused: {printable(error)}."
                except (InputError, RemoteError) as error:
                    log.error("%s", in_configuration(error) if isinstance(error, RemoteError) else error)
                    raise HTTPException(
                        503, "The issuer's keys cannot be read. The server's log says why."
                    ) from None
        raise unknown(reason)

    def _admit(self, issuer: Issuer, token: str, path: str) -> Principal:
        claims = issuer.claims(token, path)
        _refuse_patients(claims)
        if issuer.is_for_one_call(claims, path):
            if not claims.get("jti"):
                raise jwt.MissingRequiredClaimError("jti")
            life = timedelta(
                seconds=min(int(claims["exp"]) - int(time.time()), _LONGEST_LIFE) + 2 * CLOCKS_DIFFER_BY
            )
            if not remember_token(self._database, "used", f"{issuer.issuer} {claims['jti']}", life):
                raise jwt.InvalidTokenError("Its jti has been used before")
        rights = issuer.rights(claims)
        if issuer.kind == "user":
            return Principal(person_in(claims), rights, is_person=True, is_system=False, name=name_in(claims))
        actor = f"{printable(claims['sub'])} ({issuer.issuer})" if claims.get("sub") else issuer.issuer
        return Principal(Caller(actor), rights, is_person=False, is_system=True)


def _token_in(request: Request, header: str) -> str | None:
    scheme, _, token = request.headers.get(header, "").strip().rpartition(" ")
    is_allowed = scheme.strip().lower() == "bearer" or (not scheme and header.lower() != "authorization")
    return token if is_allowed else None


def _with_right(principal: Principal, right: Right) -> Principal:
    if right not in principal.rights:
        raise HTTPException(403, f"This needs the right to {right}, which you have not been given.")
    return principal
