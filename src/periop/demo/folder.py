"""The demo's folder. Its files have everyday names, so it replaces only those that are as it left them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from periop.errors import TableError, listed
from periop.tables.writing.files import write_file

_RECEIPT = ".periop-demo"


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """The folder, if it holds nothing of the user's. What is written to it is noted, even if the run is stopped."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        theirs = _not_ours(folder)
    except OSError as error:
        raise TableError(f"Cannot use the folder {folder}: {error.strerror}.") from error
    if theirs:
        raise TableError(
            f"{folder} has files of its own, which the demo did not write or which have changed since: "
            f"{listed(theirs, 5)}. Name a new folder with --out, or move them away."
        )
    try:
        yield folder
    finally:
        write_file(folder / _RECEIPT, "".join(f"{_line(folder, path)}\n" for path in _files(folder)))


def _not_ours(folder: Path) -> list[str]:
    receipt = folder / _RECEIPT
    if not receipt.exists():
        return sorted(path.name for path in folder.iterdir())
    ours = receipt.read_text(encoding="utf-8", errors="replace").splitlines()
    return [str(path.relative_to(folder)) for path in _files(folder) if _line(folder, path) not in ours]


def _files(folder: Path) -> list[Path]:
    """Hidden files, such as those of a file manager, are in no danger."""
    return sorted(path for path in folder.rglob("[!.]*") if path.is_symlink() or not path.is_dir())


def _line(folder: Path, path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.relative_to(folder).as_posix()}"
