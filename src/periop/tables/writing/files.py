"""Writing files: whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from periop.errors import TableError

FilePath = str | os.PathLike[str]


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work is done, an output that is an input or cannot be written."""
    path = Path(path)
    if path.is_dir():
        raise TableError("output.is_folder", "Cannot write {path}: it is a folder.", path=path)
    if not path.absolute().parent.is_dir():
        raise TableError(
            "output.no_folder",
            "Cannot write {path}: there is no folder {parent}.",
            path=path,
            parent=path.parent,
        )
    if path.is_file() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise TableError(
            "output.is_input",
            "{path} is an input, so it will not be overwritten. Choose another name.",
            path=path,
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
        raise TableError(
            "output.unwritable", "Cannot write {path}: {cause}.", path=path, cause=error.strerror or error
        ) from error


def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    draft = target.with_name(f".{secrets.token_hex(6)}.periop-draft")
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
