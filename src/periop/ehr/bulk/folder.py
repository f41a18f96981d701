"""The folder that is pulled into: its files, and a note of how far the last pull got.

A finished folder holds each resource once. Each pull's files begin with its number, and no other file is touched.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from periop.ehr.sources.fhir.elements import Resource
from periop.ehr.sources.fhir.files import fhir_files
from periop.ehr.sources.fhir.markers import CHANGES_ONLY, INCOMPLETE
from periop.errors import TableError, listed
from periop.tables.writing.files import replacing, write_file
from periop.tables.writing.folders import unusable

_NOTE = ".periop-pull"
_OWN = re.compile(r"(\d{4,})-([A-Za-z]+)-\d+\.ndjson")
_Key = tuple[str, str]


class ExportScope(BaseModel):
    fhir_base: str
    group: str | None
    types: list[str]

    def without(self, types: Collection[str]) -> "ExportScope":
        return self.model_copy(update={"types": [each for each in self.types if each not in types]})


class PullUnderWay(BaseModel):
    """``listing`` tells whether the server's manifest is still the one that the files came from."""

    since: datetime | None
    status: str
    listing: str | None = None


class PullNote(BaseModel):
    """``finished`` counts the pulls, and ``until`` is the server's time at the last."""

    scope: ExportScope
    finished: int = 0
    until: datetime | None = None
    under_way: PullUnderWay | None = None


def _note_in(folder: Path) -> PullNote | None:
    try:
        return PullNote.model_validate_json((folder / _NOTE).read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unusable(folder, error) from error
    except ValidationError:
        raise TableError(
            "pull.damaged_note", "{file} is damaged.", "Pull into a new folder.", file=folder / _NOTE
        ) from None


def pulled_from(folder: Path) -> str | None:
    """The FHIR server, if a pull filled this folder."""
    return note.scope.fhir_base if (note := _note_in(folder)) else None


class PullFolder:
    """``scope`` is that of this pull. It goes without any ``optional`` types that the folder was begun without."""

    def __init__(self, path: Path, scope: ExportScope, optional: Collection[str] = ()) -> None:
        self.path = path
        self.note = (earlier := _note_in(path)) or PullNote(scope=scope)
        self.scope = scope.without(set(optional) - set(self.note.scope.types))
        present = fhir_files(path.rglob("*"))
        own = {*self._files(), path / INCOMPLETE, path / CHANGES_ONLY} if earlier else set()
        if others := [each.name for each in present if each not in own]:
            raise TableError(
                "output.not_ours",
                "{folder} has FHIR files that were not pulled into it: {files}.",
                "Choose an empty folder.",
                folder=path,
                files=listed(others, 5),
            )
        if self.note.scope != self.scope and self.note.finished:
            raise TableError(
                "pull.other_export",
                "{folder} holds an export from another server, of another group or of other types.",
                "Choose an empty folder.",
                folder=path,
            )

    def save(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise unusable(self.path, error) from error
        write_file(self.path / _NOTE, self.note.model_dump_json(indent=2))

    def file_for(self, kind: str, position: int) -> Path:
        return self.path / f"{self.note.finished + 1:04}-{kind}-{position}.ndjson"

    def _files(self, kind: str | None = None, *, is_new: bool | None = None) -> list[Path]:
        named = ((each, _OWN.fullmatch(each.name)) for each in sorted(self.path.glob("*.ndjson")))
        return [
            path
            for path, parts in named
            if parts and kind in (None, parts[2]) and is_new in (None, int(parts[1]) > self.note.finished)
        ]

    def discard_new(self) -> None:
        for path in self._files(is_new=True):
            path.unlink()

    def new(self, kind: str | None = None) -> Iterator[Resource]:
        return _resources(self._files(kind, is_new=True))

    def mark(self, marker: str, reasons: Sequence[str]) -> None:
        issues = [{"severity": "warning", "code": "incomplete", "diagnostics": each} for each in reasons]
        outcome = {"resourceType": "OperationOutcome", "issue": issues}
        write_file(self.path / marker, json.dumps(outcome) + "\n")

    def newcomers(self) -> int:
        """The patients of this pull whom the earlier ones lacked."""
        known = {each.get("id") for each in _resources(self._files("Patient", is_new=False))}
        return len({_patient_of(each) for each in self.new()} - known - {None})

    def finish(self, until: datetime, since: datetime | None) -> tuple[Counter[str], Counter[str]]:
        """Put this pull in the place of what it supersedes. Counts, by type, what came and what was deleted.

        It can be cut short and done again, since the folder is marked as incomplete until the last step.
        """
        came, gone, keys = Counter[str](), Counter[str](), set[_Key]()
        for path in self._files(is_new=True):
            if path not in self._files("outcome"):
                for resource in _resources([path]):
                    deleted = list(_deleted_by(resource))
                    gone.update(kind for kind, _ in deleted)
                    came.update([] if deleted else [resource["resourceType"]])
                    keys.update((deleted or [_key(resource)]) if since else ())
        if not since:
            self.note.until = None  # nothing may be built on the old files once any has gone
            self.save()
        for path in self._files(is_new=False):
            _without(path, keys) if since else path.unlink()
        for path in self._files("deleted", is_new=True):
            _without(path, set())
        for path in self._files("outcome"):
            path.unlink()
        if since and not self.note.until:
            self.mark(CHANGES_ONLY, [f"This folder holds only what changed after {since.isoformat()}."])
        elif not since:
            (self.path / CHANGES_ONLY).unlink(missing_ok=True)
        self.note = PullNote(scope=self.note.scope, finished=self.note.finished + 1, until=until)
        self.save()
        (self.path / INCOMPLETE).unlink()
        return came, gone


def _resources(paths: Sequence[Path]) -> Iterator[Any]:
    for path in paths:
        with path.open("rb") as lines:
            yield from map(from_json, lines)


def _key(resource: Resource) -> _Key:
    return resource["resourceType"], str(resource.get("id"))


def _patient_of(resource: Resource) -> str | None:
    if resource["resourceType"] == "Patient":
        return str(resource.get("id"))
    subject = resource.get("subject")
    kind, name = _named(subject.get("reference", "") if isinstance(subject, dict) else "")
    return name if kind == "Patient" else None


def _named(reference: object) -> _Key:
    *_, kind, name = ["", *str(reference).partition("/_history/")[0].split("/")]
    return kind, name


def _deleted_by(resource: Resource) -> Iterator[_Key]:
    for entry in resource.get("entry", ()) if resource["resourceType"] == "Bundle" else ():
        if entry.get("request", {}).get("method") == "DELETE":
            yield _named(entry["request"].get("url"))


def _without(path: Path, superseded: set[_Key]) -> None:
    """Deletions are kept for the platform, which holds what they delete. It takes none of a patient."""
    with replacing(path) as kept, path.open("rb") as lines:
        for line in lines:
            if deleted := list(_deleted_by(resource := from_json(line))):
                entries = [
                    {"request": {"method": "DELETE", "url": "/".join(key)}}
                    for key in deleted
                    if key not in superseded and key[0] != "Patient"
                ]
                kept.write(json.dumps({**resource, "entry": entries}).encode() + b"\n" if entries else b"")
            elif _key(resource) not in superseded:
                kept.write(line)
    if not path.stat().st_size:
        path.unlink()
