"""Pulling a hospital's records from its FHIR server."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from authlib.integrations.httpx_client import OAuth2Client
from pydantic import ValidationError

from periop.ehr.bulk.folder import ExportScope, PullFolder, PullUnderWay
from periop.ehr.bulk.protocol import BulkServer, ExportManifest, said_in
from periop.ehr.sources.fhir.elements import Resource, codes
from periop.ehr.sources.fhir.markers import INCOMPLETE
from periop.ehr.sources.fhir.resources import MALFORMED
from periop.ehr.sources.fhir.searches import EPIC_HARMLESS
from periop.ehr.sources.fhir.shapes import TYPES_READ
from periop.errors import InputError, RemoteError, counted, listed, warn
from periop.messages import Setting
from periop.remote.calls import client_of
from periop.remote.discovery import Endpoints, smart_endpoints
from periop.remote.registration import Address, OAuthRegistration
from periop.results import Concise
from periop.tables.writing.files import FilePath, replacing
from periop.vocabulary.schema import faults_in

_SELDOM_OFFERED = ("MedicationDispense", "MedicationStatement", "Specimen")


@dataclass(frozen=True)
class BulkExport(Concise):
    """What a pull brought: the ``resources``, and those ``deleted`` at the server, by type.

    The folder is as the server stood at ``until``.
    """

    folder: Path
    until: datetime
    resources: Mapping[str, int]
    deleted: Mapping[str, int]


class _Source(OAuthRegistration):
    fhir_base: Address
    token_url: Address | None = None


def pull(
    fhir_base: str,
    out: FilePath,
    *,
    client_id: str | None = None,
    key: FilePath | None = None,
    key_id: str | None = None,
    token_url: str | None = None,
    scope: str | None = None,
    other_servers: Sequence[str] = (),
    group: str | None = None,
    types: Sequence[str] = (),
    since: str | date | None = None,
    restart: bool = False,
    accept_errors: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> BulkExport:
    """Fetch a FHIR Bulk Data export into the folder ``out``, which `extract` then reads.

    periop signs in as the backend service ``client_id``, with the private ``key``. It calls only the server at
    ``fhir_base``, that of any ``token_url``, and the ``other_servers``. Without a ``group``, it asks for all patients,
    and without ``types``, for every type of resource that it reads.

    ``since`` is a date or a time, in UTC unless it says otherwise, or ``"last"`` for the time of the folder's last
    pull. What has changed since then takes the place of the older versions in the folder.

    A pull that is cut short goes on where it stopped when it is run again, unless ``restart`` is set. Until it is
    finished the folder is marked as incomplete, and cannot be read. So it stays if the server reports errors, unless
    ``accept_errors`` is set.
    """
    source = _source(
        fhir_base=fhir_base.rstrip("/"),
        token_url=token_url,
        other_servers=[*other_servers, *filter(None, [token_url])],
        **{"client_id": client_id, "key": key, "key_id": key_id},
    )
    wanted = ExportScope(fhir_base=source.fhir_base, group=_group(group), types=_types(types or TYPES_READ))
    optional = () if types else _SELDOM_OFFERED
    folder = PullFolder(Path(out), wanted, optional)
    changed_after = _changed_after(since, folder)
    earlier = folder.note.under_way
    if restart or folder.note.scope != folder.scope or (earlier and earlier.since != changed_after):
        folder.note.scope, folder.note.under_way = folder.scope, None
    while True:
        with _client(source, scope, folder.note.scope.types) as client:
            server = BulkServer(client, progress)
            try:
                under_way, manifests = _exported(server, folder, changed_after)
            except RemoteError as error:
                if folder.note.finished or not (refused := _refused(error, optional, folder.note.scope)):
                    raise
                folder.note.scope, folder.note.under_way = folder.note.scope.without(refused), None
                continue
            _download(server, folder, under_way, manifests, progress)
            skipped = _check_whole(folder, manifests, changed_after, optional, accept_errors=accept_errors)
            came, gone = folder.finish(manifests[0].time, changed_after)
            server.release(under_way.status)
            break
    if lacking := sorted({*wanted.types} - {*folder.note.scope.types} | skipped):
        warn(
            "pull.types_left_out",
            "The folder has no {types}, which the server did not give when it was asked or the first pull left out.",
            types=listed(lacking),
        )
    if gone["Patient"]:
        warn(
            "pull.patients_deleted",
            "The server has deleted {patients}, who are no longer in the folder. The platform keeps them until erased.",
            patients=counted(gone["Patient"], "patient"),
        )
    return BulkExport(folder.path, manifests[0].time, dict(came), dict(gone))


def _refused(error: RemoteError, optional: Sequence[str], scope: ExportScope) -> list[str]:
    """The optional types that a refusal names, or all of them if any might be its cause."""
    asked, said = [each for each in optional if each in scope.types], str(error)
    is_of_request = error.code == "pull.not_started" and error.fields["status"] in (400, 403, 422)
    return [each for each in asked if each in said] or asked * (is_of_request or "invalid_scope" in said)


def _source(**given: object) -> _Source:
    try:
        source = _Source.model_validate(given).within(Path())
    except ValidationError as error:
        raise InputError("pull.bad_option", "{faults}.", faults=faults_in(error)) from None
    if source.client_id and not source.key:
        raise InputError(
            "pull.no_key", "A backend service proves who it is with a private {key}.", key=Setting("key")
        )
    return source


def _group(group: str | None) -> str | None:
    if group is not None and not re.fullmatch(r"(Group/)?\w[\w.-]*", group):
        raise InputError("pull.bad_group", '"{group}" is not the id of a Group.', group=group, field="group")
    return group and group.removeprefix("Group/")


def _types(types: Sequence[str]) -> list[str]:
    known = {each.casefold(): each for each in TYPES_READ}
    named = re.findall(r"[^,\s]+", types if isinstance(types, str) else ",".join(types))
    if strange := [each for each in named if each.casefold() not in known]:
        raise InputError(
            "pull.bad_type",
            "periop reads {known}, and not {strange}.",
            known=listed(TYPES_READ),
            strange=listed(strange),
        )
    # Without the stays, a "routine" booking during an emergency admission would be taken for elective.
    return sorted({"Patient", "Encounter", *(known[each.casefold()] for each in named)})


def _changed_after(since: str | date | None, folder: PullFolder) -> datetime | None:
    """The first pull of ``"last"`` takes everything, so that one command serves every night."""
    until = folder.note.until
    if since is None or str(since).casefold() == "last":
        return None if since is None else until
    try:
        time = datetime.fromisoformat(str(since))
    except ValueError:
        raise InputError(
            "pull.bad_since",
            '"{since}" is not like 2024-01-31, 2024-01-31T09:00:00+01:00 or last.',
            since=since,
            field="since",
        ) from None
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    if until and time > until:
        raise InputError(
            "pull.leaves_a_gap",
            "The folder was last pulled at {until}, so what changed between then and {since} would be missing.",
            "Use {last}.",
            until=until.isoformat(),
            since=time.isoformat(),
            last=Setting("since", "last"),
        )
    return time


def _client(source: _Source, scope: str | None, types: Sequence[str]) -> OAuth2Client:
    servers = [source.fhir_base, *source.other_servers]
    if not source.client_id:
        return client_of(servers)
    endpoints = (
        Endpoints(token_endpoint=source.token_url)
        if source.token_url
        else smart_endpoints(source.fhir_base, servers)
    )
    scope = scope or " ".join(endpoints.reading("system", each) for each in types)
    return source.client(
        source.fhir_base, endpoints, None, grant_type="client_credentials", scope=scope, leeway=15
    )


def _exported(
    server: BulkServer, folder: PullFolder, since: datetime | None
) -> tuple[PullUnderWay, list[ExportManifest]]:
    """The export that was under way, if the server still has it, or else a new one."""
    scope = folder.note.scope
    try:
        if (under_way := folder.note.under_way) and (manifests := server.manifests(under_way.status)):
            return under_way, manifests
        level = f"Group/{scope.group}" if scope.group else "Patient"
        status = server.start(f"{scope.fhir_base}/{level}/$export", scope.types, since)
        under_way = folder.note.under_way = PullUnderWay(since=since, status=status)
        folder.save()
        if manifests := server.manifests(status):
            return under_way, manifests
        raise RemoteError("pull.failed", "The server has lost the export that it had just begun.", status=404)
    except RemoteError as error:
        if error.code == "pull.failed" and error.fields["status"] not in (401, 403):
            folder.note.under_way = None
            folder.save()
        raise


def _download(
    server: BulkServer,
    folder: PullFolder,
    under_way: PullUnderWay,
    manifests: Sequence[ExportManifest],
    progress: Callable[[str], object],
) -> None:
    files = [each for manifest in manifests for each in manifest.files()]
    # Not their addresses, which a server may sign afresh each time.
    described = repr([manifests[0].time, *((kind, file.count) for kind, file in files)])
    folder.mark(INCOMPLETE, ["The export has not all been fetched. Run the same command again."])
    if under_way.listing != (listing := hashlib.sha256(described.encode()).hexdigest()):
        folder.discard_new()
        under_way.listing = listing
        folder.save()
    for position, (kind, file) in enumerate(files, start=1):
        if not (path := folder.file_for(kind, position)).exists():
            progress(f"Fetching file {position:,} of {len(files):,} ({kind})")
            wanted = file.model_copy(update={"type": "OperationOutcome"}) if kind == "outcome" else file
            with replacing(path) as written:
                server.download(wanted, written, needs_token=manifests[0].needs_token)


def _check_whole(
    folder: PullFolder,
    manifests: Sequence[ExportManifest],
    since: datetime | None,
    optional: Sequence[str],
    *,
    accept_errors: bool,
) -> set[str]:
    """Returns the ``optional`` types that the server says it does not support."""
    outcomes = list(folder.new("outcome"))
    faults, skipped = [], set[str]()
    for code, said in (loss for each in outcomes for loss in _losses(each)):
        named = set(re.findall(r"\w+", said)).intersection(TYPES_READ)
        if code == "not-supported" and named and named.issubset(optional):
            skipped |= named
        else:
            faults.append(said)
    if not outcomes and any(each.error and any(file.count != 0 for file in each.error) for each in manifests):
        faults.append("The manifest lists a file of errors, which is empty.")
    if since and folder.note.finished and folder.note.scope.group and (newcomers := folder.newcomers()):
        faults.append(
            f"The group has {counted(newcomers, 'new patient')}, whose older records were not asked for."
        )
    if not since and folder.note.finished and next(folder.new("Patient"), None) is None:
        faults.append("The export has no patients, and would take the place of all that the folder holds.")
    if not faults:
        return skipped
    said = listed((f'"{each}"' for each in dict.fromkeys(faults)), 3)
    if accept_errors:
        warn(
            "pull.errors_accepted",
            "The export was accepted with {faults}: {said}",
            faults=counted(len(faults), "fault"),
            said=said,
        )
        return skipped
    folder.mark(INCOMPLETE, faults)
    raise RemoteError(
        "pull.incomplete",
        "The export is incomplete, with {faults}: {said} All are in {marker}.",
        "Once they are put right, ask for a new export with {restart}. If they do not matter, add {accept}.",
        faults=counted(len(faults), "fault"),
        said=said,
        marker=folder.path / INCOMPLETE,
        restart=Setting("restart", True),
        accept=Setting("accept_errors", True),
    )


def _losses(outcome: Resource) -> Iterator[tuple[str | None, str]]:
    """Each with its code. A warning counts too: servers use one to say that they skipped records."""
    try:
        for issue in outcome["issue"]:
            if issue.get("severity") != "information" and EPIC_HARMLESS.isdisjoint(
                codes(issue.get("details"))
            ):
                yield issue.get("code"), said_in(issue)
    except MALFORMED:
        yield None, "An error that cannot be read."
