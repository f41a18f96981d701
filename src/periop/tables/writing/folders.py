"""Folders that periop fills. A manifest lists what it wrote, and nothing else is ever replaced."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from periop.errors import TableError, listed
from periop.tables.writing.files import FilePath, check_output, write_file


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
