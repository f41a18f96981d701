"""The files by which ``periop ehr pull`` marks a folder as less than all the records."""

from collections.abc import Sequence
from pathlib import Path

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
