"""Asking a server for a Bulk Data export, waiting for it, and fetching its files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from time import sleep
from typing import IO, Any, TypeVar

import httpx2
from authlib.integrations.httpx_client import OAuth2Client
from pydantic import AwareDatetime, BaseModel, Field
from pydantic_core import from_json

from periop.ehr.sources.fhir.elements import Resource, words
from periop.ehr.sources.fhir.files import LARGEST_JSON_BYTES
from periop.errors import RemoteError, counted
from periop.messages import Setting
from periop.remote.calls import FHIR_JSON, calling, json_of, malformed, origin_of
from periop.vocabulary.text import printable

_ATTEMPTS = 6
_SHORTEST_WAIT, _LONGEST_BACKOFF, _LONGEST_WAIT = 0.2, 60, 3600  # seconds
_MOST_MANIFESTS = 10_000
_BUSY = (408, 429, 502, 503, 504)
_TRANSIENT = ("transient", "lock-error", "no-store", "timeout", "throttled")
_Answer = TypeVar("_Answer")


class ExportedFile(BaseModel):
    url: str
    type: str = Field("Resources", pattern="^[A-Za-z]{1,64}$")
    count: int | None = None


class _Link(BaseModel):
    relation: str
    url: str


class ExportManifest(BaseModel):
    """The list of faults is ``error`` up to the standard's third version, and ``outcome`` after it."""

    time: AwareDatetime = Field(alias="transactionTime")
    needs_token: bool = Field(True, alias="requiresAccessToken")
    output: list[ExportedFile] = []
    deleted: list[ExportedFile] | None = None
    error: list[ExportedFile] | None = None
    outcome: list[ExportedFile] | None = None
    link: list[_Link] | None = None

    def files(self) -> list[tuple[str, ExportedFile]]:
        """Each with what it holds: a type of resource, ``deleted`` or ``outcome``."""
        return [
            *(("outcome" if each.type == "OperationOutcome" else each.type, each) for each in self.output),
            *(("deleted", each) for each in self.deleted or ()),
            *(("outcome", each) for each in (*(self.error or ()), *(self.outcome or ()))),
        ]


def said_in(issue: Resource) -> str:
    """An OperationOutcome's issue in words."""
    return printable(
        issue.get("diagnostics") or words(issue.get("details")) or issue.get("code", "no reason")
    )


class _Busy(Exception):
    def __init__(self, response: httpx2.Response) -> None:
        self.response = response


class BulkServer:
    """Each call is tried again while the server is busy or out of reach."""

    def __init__(self, client: OAuth2Client, progress: Callable[[str], object]) -> None:
        self._client, self._progress = client, progress

    def start(self, address: str, types: Sequence[str], since: datetime | None) -> str:
        """Returns the address at which the export's status is told."""
        headers = {"accept": FHIR_JSON, "prefer": "respond-async"}
        changed = {"_since": since.isoformat()} if since else {}
        parameters = [{"name": "_type", "valueString": each} for each in types]
        parameters += [{"name": name, "valueInstant": value} for name, value in changed.items()]
        response = self._answer("GET", address, headers=headers, params={"_type": ",".join(types), **changed})
        if response.status_code in (404, 405, 501):
            # The standard's early versions ask with GET, and its latest with POST.
            body = {"resourceType": "Parameters", "parameter": parameters}
            response = self._answer("POST", address, headers=headers | {"content-type": FHIR_JSON}, json=body)
        if response.is_error:
            raise _refusal(
                "pull.not_started",
                response,
                "Some servers export only a {group}, or only some types, each named with {types}.",
            )
        if response.status_code != 202 or "content-location" not in response.headers:
            raise malformed(address, "an answer that does not start a Bulk Data export")
        return str(response.url.join(response.headers["content-location"]))

    def manifests(self, status: str) -> list[ExportManifest] | None:
        """Waits for the export. None if the server has forgotten it."""
        found: list[ExportManifest] = []
        address: str | None = status
        while address:
            response = self._when_ready(address)
            if response.status_code in (404, 410):
                return None
            if response.is_error:
                raise _refusal("pull.failed", response)
            with calling(address):
                if not (body := json_of(response)).keys() & {"output", "error", "outcome", "deleted"}:
                    raise ValueError
                found.append(ExportManifest.model_validate(body))
                links = (each.url for each in found[-1].link or () if each.relation == "next")
                address = next((str(response.url.join(each)) for each in links), None)
            if len(found) > _MOST_MANIFESTS:
                raise malformed(status, "a manifest whose pages have no end")
        return found

    def _when_ready(self, address: str) -> httpx2.Response:
        for attempt in count():
            response = self._answer("GET", address, headers={"accept": "application/json"})
            if response.status_code != 202:
                break
            said = printable(response.headers.get("x-progress", "in progress"))
            self._wait(f"The server is preparing the export ({said})", attempt, response)
        return response

    def download(self, file: ExportedFile, into: IO[bytes], *, needs_token: bool) -> None:
        """Every line must be a resource, and there must be as many as the manifest says."""

        def attempt() -> None:
            into.seek(0)
            into.truncate()
            headers = {"accept": "application/fhir+ndjson"}
            with self._asking("GET", file.url, needs_token=needs_token, headers=headers) as response:
                held, kinds = 0, set[str]()
                for line in filter(bytes.strip, _lines(response.raise_for_status())):
                    if (kind := from_json(line)["resourceType"]) == "OperationOutcome" != file.type:
                        raise malformed(file.url, f"an {kind} in a file of records")
                    into.write(line + b"\n")
                    held += 1
                    kinds.add(str(kind))
            if kinds and "type" in file.model_fields_set and kinds.isdisjoint((file.type, "Bundle")):
                raise malformed(file.url, f"a file with no {file.type}, which its manifest promised")
            if file.count is not None and held < file.count:
                what = f"a file of {counted(held, 'resource')}, where its manifest promised {file.count:,}"
                raise malformed(file.url, what)

        self._patiently(attempt)

    def release(self, status: str) -> None:
        """Let the server delete its copy."""
        with suppress(RemoteError), calling(status):
            self._client.request("DELETE", status, not self._client.client_id)

    def _answer(self, method: str, address: str, **request: Any) -> httpx2.Response:
        def attempt() -> httpx2.Response:
            with self._asking(method, address, **request) as response:
                response.read()
            return response

        return self._patiently(attempt)

    @contextmanager
    def _asking(
        self, method: str, address: str, *, needs_token: bool = True, **request: Any
    ) -> Iterator[httpx2.Response]:
        client = self._client
        has_token = bool(needs_token and client.client_id)
        # A token may be ended early, so a refused one is replaced once.
        for is_new in (not client.token, True):
            if has_token and (is_new or not client.token):
                with calling(client.metadata["token_endpoint"]):
                    client.fetch_token()
            with calling(address), client.stream(method, address, not has_token, **request) as response:
                if response.status_code == 401 and has_token and not is_new:
                    continue
                if response.is_error and (_is_transient(response) or response.status_code in _BUSY):
                    raise _Busy(response)
                yield response
                return

    def _patiently(self, call: Callable[[], _Answer]) -> _Answer:
        failures = 0
        while True:
            try:
                return call()
            except _Busy as busy:
                # A server that says when to come back has not failed, but it may not say so for ever.
                failures += 1 if "retry-after" in busy.response.headers else 10
                if failures >= 10 * _ATTEMPTS:
                    raise _refusal("pull.busy", busy.response, "Run the same command again later.") from None
                self._wait("The server is busy", failures // 10 - 1, busy.response)
            except RemoteError as error:
                if not error.is_passing or (failures := failures + 10) >= 10 * _ATTEMPTS:
                    raise
                self._wait(str(error).rstrip("."), failures // 10 - 1)

    def _wait(self, why: str, attempt: int, response: httpx2.Response | None = None) -> None:
        asked = _retry_after(response.headers.get("retry-after", "")) if response else None
        seconds = min(2.0 ** min(attempt, 10), _LONGEST_BACKOFF) if asked is None else asked
        if seconds > _LONGEST_WAIT:
            raise RemoteError(
                "pull.come_back",
                "The server asks for a wait of {hours:,.1f} hours.",
                "Run the same command again then.",
                hours=seconds / 3600,
            )
        self._progress(f"{why}. Asking again in {seconds:.0f} s")
        sleep(max(seconds, _SHORTEST_WAIT))


def _retry_after(text: str) -> float | None:
    """Seconds, or a date."""
    try:
        if text.strip().isdecimal():
            return float(text)
        return max((parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError):
        return None


def _lines(response: httpx2.Response) -> Iterator[bytes]:
    """Not ``iter_lines``, which also breaks at characters that JSON's strings may hold."""
    rest = bytearray()
    for part in response.iter_bytes(2**20):
        first, *others = part.split(b"\n")
        rest += first
        for line in others:
            yield bytes(rest).removeprefix(b"\xef\xbb\xbf")
            rest = bytearray(line)
        if len(rest) > LARGEST_JSON_BYTES:
            raise malformed(response.url, f"a line of over {LARGEST_JSON_BYTES >> 20} MB")
    yield bytes(rest).removeprefix(b"\xef\xbb\xbf")


def _issues(response: httpx2.Response) -> list[Resource]:
    try:
        return [each for each in from_json(response.read())["issue"] if isinstance(each, dict)]
    except (ValueError, TypeError, KeyError):
        return []


def _is_transient(response: httpx2.Response) -> bool:
    return any(each.get("code") in _TRANSIENT for each in _issues(response))


def _refusal(code: str, response: httpx2.Response, *advice: str) -> RemoteError:
    status = response.status_code
    if status in (401, 403):
        advice = ("Check the {client} and {key} that it was given, and what it lets that client read.",)
    return RemoteError(
        code,
        "{server} gave no export. It answered {status}{said}.",
        *advice,
        server=origin_of(response.url),
        status=status,
        said="".join(f": {said_in(each).rstrip('.')}" for each in _issues(response)[:3]),
        group=Setting("group"),
        types=Setting("types"),
        client=Setting("client_id"),
        key=Setting("key"),
    )
