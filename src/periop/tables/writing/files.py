"""Writing files: whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from periop.errors import TableError, listed

FilePath = str | os.PathLike[str]


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work is done, an output that is an input or cannot be written."""
    path = Path(path)
    if path.is_dir():
        raise TableError("output.is_folder", "Cannot write {path}: it is a folder.", path=path)
    check_parent(path)
    if path.is_file() and _is_among(path, inputs):
        raise TableError(
            "output.is_input",
            "{path} is an input, so it will not be overwritten. Choose another name.",
            path=path,
        )


def check_parent(path: Path) -> None:
    if not path.absolute().parent.is_dir():
        raise TableError(
            "output.no_folder",
            "Cannot write {path}: there is no folder {parent}.",
            path=path,
            parent=path.parent,
        )


def _is_among(path: Path, inputs: Iterable[FilePath]) -> bool:
    """Standard input, descriptor 0, always counts: the shell may have opened a file as that."""
    for source in (0, *inputs):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.stat(source)):  # noqa: PTH116 (pathlib takes no descriptor)
                return True
    return False


def check_extension(path: FilePath, kind: str, extensions: Collection[str]) -> None:
    """Refuse a name that belongs to another kind of file, which may well be one of the user's."""
    if Path(path).suffix and not Path(path).name.lower().endswith(tuple(extensions)):
        raise TableError(
            "output.wrong_extension",
            "Cannot write {path}: the name of {kind} must end in {choice}{extensions}.",
            path=path,
            kind=kind,
            choice="one of " * (len(extensions) > 1),
            extensions=listed(extensions),
        )


@contextmanager
def replacing(path: FilePath, inputs: Iterable[FilePath] = ()) -> Iterator[IO[bytes]]:
    """A file to write that takes the place of ``path`` only once the block has finished."""
    check_output(path, inputs)
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # A pipe or a device cannot be swapped for a file.
            with target.open("wb") as device:
                yield device
        else:
            yield from _draft_of(target.resolve())
    except OSError as error:
        raise unwritable(path, error) from error


def unwritable(path: FilePath, error: OSError) -> TableError:
    return TableError(
        "output.unwritable", "Cannot write {path}: {cause}.", path=path, cause=error.strerror or error
    )


def draft_beside(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}.periop-draft")


def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    draft = draft_beside(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: FilePath, content: str | bytes, inputs: Iterable[FilePath] = ()) -> None:
    """Write text, as UTF-8, or bytes."""
    with replacing(path, inputs) as file:
        file.write(content.encode() if isinstance(content, str) else content)
