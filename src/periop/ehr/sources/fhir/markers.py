"""The files by which ``periop ehr pull``, or a server, marks a folder as less than all the records."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from periop.errors import TableError
from periop.messages import Command, Setting

INCOMPLETE = "INCOMPLETE.ndjson"
CHANGES_ONLY = "CHANGES-ONLY.ndjson"


def check_finished(files: Sequence[Path]) -> None:
    if marker := next((each for each in files if each.name == INCOMPLETE), None):
        raise TableError(
            "records.incomplete_export",
            "The export in {folder} is incomplete, as {marker} says, and missing records would pass for good health.",
            "Run {pull} again to finish it. If the server's errors do not matter, give it {accept}.",
            folder=marker.parent,
            marker=INCOMPLETE,
            pull=Command("ehr pull"),
            accept=Setting("accept_errors", True),
        )


def check_no_errors(path: Path, resources: Iterable[Any]) -> None:
    """A server's own errors, as in a Bulk Data export that was fetched by hand, or a failed search that was saved."""
    for each in resources:
        match each:
            case {"resourceType": "OperationOutcome", "issue": [*issues]} if any(
                isinstance(issue, dict) and issue.get("severity") in ("error", "fatal") for issue in issues
            ):
                raise TableError(
                    "records.server_errors",
                    "{file} holds errors from the server, so records may be missing and would pass for good health.",
                    "Export them again, or if the errors do not matter, take them out of the folder.",
                    file=path,
                )


def check_whole_histories(files: Sequence[Path]) -> None:
    check_finished(files)
    if marker := next((each for each in files if each.name == CHANGES_ONLY), None):
        raise TableError(
            "records.only_changes",
            "{folder} holds only what changed after some date, so its patients' histories are not whole.",
            "Pull everything once, and add each later pull to that folder with {since}.",
            "If nothing was recorded before that date, delete {marker}.",
            folder=marker.parent,
            since=Setting("since", "last"),
            marker=CHANGES_ONLY,
        )
