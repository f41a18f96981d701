"""Folders that periop fills. Each is new, or has a manifest of what it wrote, and nothing else is ever replaced."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from periop.errors import TableError, listed
from periop.tables.writing.files import (
    FilePath,
    check_output,
    check_parent,
    draft_beside,
    unwritable,
    write_file,
)


@dataclass(frozen=True)
class Manifest:
    """A hidden file in ``folder``, in the form of ``sha256sum``."""

    folder: Path
    name: str = ".periop-manifest"

    def read(self) -> set[tuple[str, str]]:
        """The digest and name of each file that was written."""
        path = self.folder / self.name
        text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
        return {(digest, name) for digest, _, name in (line.partition("  ") for line in text.splitlines())}

    def write(self, entries: Iterable[tuple[str, str]]) -> None:
        write_file(
            self.folder / self.name, "".join(f"{digest}  {name}\n" for digest, name in sorted(entries))
        )

    def entry(self, path: Path) -> tuple[str, str]:
        """What the manifest would say of a file as it is now. A link is never ours."""
        digest = ""
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        return digest, path.relative_to(self.folder).as_posix()


def check_run_folder(folder: FilePath, inputs: Iterable[FilePath] = ()) -> list[Path]:
    """The files of the folder's last run. Refuses, before any work is done, if they could not be replaced."""
    folder, inputs = Path(folder), list(inputs)
    manifest = Manifest(folder)
    try:
        if not os.path.lexists(folder):
            return []
        written = manifest.read()
        names = {name for _, name in written}
        earlier = [path for path in sorted(folder.iterdir()) if path.name in names]
        changed = [path.name for path in earlier if manifest.entry(path) not in written]
    except OSError as error:
        raise unusable(folder, error) from error
    if changed:
        raise TableError(
            "output.changed_since",
            "A folder holds one run, and {folder} has files from the last one that have changed since: {files}. "
            "Move them away, or choose another folder.",
            folder=folder,
            files=listed(changed, 5),
        )
    for path in earlier:
        check_output(path, inputs)
    return earlier


def replace_run(folder: FilePath, files: Mapping[str, bytes], inputs: Iterable[FilePath] = ()) -> list[Path]:
    """Put these files in place of the folder's last run. The user's own files stay as they are."""
    folder, inputs = Path(folder), list(inputs)
    earlier, paths = check_run_folder(folder, inputs), [folder / name for name in files]
    if theirs := [path for path in paths if os.path.lexists(path) and path not in earlier]:
        for path in theirs:
            check_output(path, inputs)
        raise TableError(
            "output.not_ours",
            "{folder} has files that periop did not list as its own, and will not replace: {files}. "
            "Move them away, or choose another folder.",
            folder=folder,
            files=listed((path.name for path in theirs), 5),
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in earlier:
            path.unlink()
    except OSError as error:
        raise unusable(folder, error) from error
    # Listed before they are written, so that a run that is stopped can be replaced too.
    Manifest(folder).write((hashlib.sha256(content).hexdigest(), name) for name, content in files.items())
    for path, content in zip(paths, files.values(), strict=True):
        write_file(path, content)
    return paths


def unusable(folder: Path, error: OSError) -> TableError:
    return TableError(
        "output.unusable_folder",
        "Cannot use the folder {folder}: {cause}.",
        folder=folder,
        cause=error.strerror,
    )


def check_new_folder(path: Path, source: Path) -> None:
    """Refuse, before any work is done, a folder that would replace any file or become part of ``source``."""
    if path.resolve().is_relative_to(source.resolve()):
        raise TableError(
            "output.is_input",
            "Cannot write {path}: {source} is the input, and is left as it is. Choose another name.",
            path=path,
            source=source,
        )
    check_parent(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise TableError(
            "output.exists",
            "Cannot write {path}: it already exists. Remove it, or choose another name.",
            path=path,
        )
    if path.is_mount() or path.resolve() == Path.cwd():
        raise TableError(
            "output.irreplaceable",
            "Cannot write {path}: it cannot be replaced. Name a new folder in it: {path2}",
            path=path,
            path2=path / "scored",
        )


class DraftFolder:
    """Anyone may write in ``scratch``, but only what is kept becomes the output."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.kept = scratch, scratch / "kept"

    def keep(self, written: str, file: Path) -> None:
        (self.kept / file).parent.mkdir(parents=True, exist_ok=True)
        (self.scratch / written).rename(self.kept / file)


@contextmanager
def new_folder(path: Path) -> Iterator[DraftFolder]:
    """A folder that appears at ``path`` only once the block has finished."""
    target = path.resolve()
    draft = DraftFolder(draft_beside(target))
    try:
        draft.kept.mkdir(parents=True)
        if target.exists():
            shutil.copymode(target, draft.scratch)
            shutil.copymode(target, draft.kept)
        yield draft
        if target.exists():
            target.rmdir()
        draft.kept.rename(target)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        _remove(draft.scratch)


def _remove(scratch: Path) -> None:
    """It is renamed first, so that a task that is still running elsewhere can put nothing more in it."""
    gone = scratch.with_suffix(".periop-gone")
    try:
        scratch.rename(gone)
    except OSError:
        gone = scratch
    shutil.rmtree(gone, ignore_errors=True)
