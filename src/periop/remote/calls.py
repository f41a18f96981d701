"""HTTP calls that reach only the configured servers, within a time and a size."""

import ipaddress
import logging
import ssl
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from pydantic_core import from_json

from periop.errors import RemoteError
from periop.messages import Setting
from periop.vocabulary.text import printable

FHIR_JSON = "application/fhir+json"
LARGEST_ANSWER = 64 * 2**20
_LONGEST_SILENCE = 120  # seconds
_MOST_REDIRECTS = 5

# At INFO it logs each address, which may hold a patient's id or the signature that opens an export's file.
logging.getLogger("httpx2").setLevel(logging.WARNING)


def origin_of(address: str | httpx2.URL) -> str:
    """``https://ehr.example.org:8443``, as the library that makes the call reads it."""
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        return ""
    return f"{url.scheme}://{url.netloc.decode()}"


def safe_address(address: str) -> str:
    """For a schema. Tokens and records travel unencrypted only within this computer."""
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if not url.host or url.userinfo or url.fragment or url.scheme not in ("https", "http"):
        raise ValueError("must be an address like https://ehr.example.org/fhir")
    if url.scheme == "http" and not _is_loopback(url.host):
        raise ValueError("must start with https://, unless the server is on this computer")
    return address


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_allowed(address: str | httpx2.URL, servers: Collection[str]) -> None:
    if (origin := origin_of(address)) not in map(origin_of, servers):
        raise RemoteError(
            "remote.not_allowed",
            'The server pointed to "{origin}", which periop has not been allowed to call.',
            "If it is the hospital's, allow it with {option}.",
            origin=printable(origin),
            option=Setting("other_servers", printable(origin)),
        )


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def client_of(servers: Collection[str], seconds: float | None = None, **oauth: Any) -> OAuth2Client:
    """Every request that it makes, a redirect too, is checked against ``servers``.

    With ``seconds``, all its calls together must end within them, and an answer's size is limited.
    """
    deadline = seconds and time.monotonic() + seconds

    def before(request: httpx2.Request) -> None:
        check_allowed(request.url, servers)
        if deadline:
            request.extensions["timeout"] = httpx2.Timeout(_time_left(deadline, request)).as_dict()

    def after(response: httpx2.Response) -> None:
        if deadline:
            response.stream = _Limited(response, deadline)

    return OAuth2Client(
        event_hooks={"request": [before], "response": [after]},
        follow_redirects=True,
        max_redirects=_MOST_REDIRECTS,
        timeout=_LONGEST_SILENCE,
        verify=_certificates(),
        **oauth,
    )


def _time_left(deadline: float, request: httpx2.Request) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise httpx2.ReadTimeout("", request=request)
    return left


class _Limited(httpx2.SyncByteStream):
    """A timeout alone lets a server that drips its answer go on for ever."""

    def __init__(self, response: httpx2.Response, deadline: float) -> None:
        assert isinstance(response.stream, httpx2.SyncByteStream)
        self._stream, self._request, self._deadline = response.stream, response.request, deadline

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for part in self._stream:
            _time_left(self._deadline, self._request)
            if (size := size + len(part)) > LARGEST_ANSWER:
                raise malformed(self._request.url, f"an answer of over {LARGEST_ANSWER >> 20} MB")
            yield part

    def close(self) -> None:
        self._stream.close()


@contextmanager
def calling(address: str) -> Iterator[None]:
    """Turns a failed call into a `RemoteError`. It names only the server, since a path may name a patient."""
    server = printable(origin_of(address))
    try:
        yield
    except httpx2.TimeoutException:
        raise RemoteError("remote.slow", "{server} did not answer in time.", server=server) from None
    except httpx2.HTTPStatusError as error:
        raise RemoteError(
            "remote.refused",
            "{server} answered {status} {phrase}.",
            server=server,
            status=error.response.status_code,
            phrase=httpx2.codes.get_reason_phrase(error.response.status_code),
        ) from None
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        cause = (
            str(error) if isinstance(error, httpx2.ConnectError) else "its answer was broken off or garbled"
        )
        raise RemoteError(
            "remote.down",
            "Cannot reach {server}: {cause}.",
            server=server,
            cause=printable(cause).rstrip("."),
        ) from None
    except AuthlibBaseError as error:
        raise RemoteError(
            "remote.no_token",
            "{server} gave no access: {cause}.",
            "Check how periop is registered there.",
            server=server,
            cause=printable(error).rstrip(".: "),
        ) from None
    except (ValueError, TypeError, KeyError, AttributeError):
        raise malformed(address, "an answer that is not what the standard lays down") from None


def malformed(address: str | httpx2.URL, what: str) -> RemoteError:
    return RemoteError("remote.malformed", "{server} sent {what}.", server=origin_of(address), what=what)


def json_of(response: httpx2.Response) -> dict[str, Any]:
    """Use it within `calling`."""
    found = from_json(response.raise_for_status().content.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    if not isinstance(found, dict):
        raise TypeError
    return found


def get_json(client: OAuth2Client, address: str, accept: str = "application/json") -> dict[str, Any]:
    with calling(address):
        return json_of(client.request("GET", address, not client.token, headers={"accept": accept}))


def in_configuration(error: RemoteError) -> str:
    """Its words, for a server whose settings are in a file."""
    return error.message.worded(lambda setting: f"{setting.keyword} in periop's configuration")
