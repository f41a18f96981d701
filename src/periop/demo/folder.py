"""The demo's folder. Its files have everyday names, so it replaces only those that are as it left them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from periop.errors import TableError, listed
from periop.messages import Setting
from periop.tables.writing.folders import Manifest, unusable


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """The folder, if it holds nothing of the user's. What is written to it is noted, even if the run is stopped."""
    manifest = Manifest(folder, ".periop-demo")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        theirs = _not_ours(manifest)
    except OSError as error:
        raise unusable(folder, error) from error
    if theirs:
        raise TableError(
            "output.not_ours",
            "{folder} has files of its own, which the demo did not write or which have changed since: {files}.",
            "Name a new folder with {out}, or move them away.",
            folder=folder,
            files=listed(theirs, 5),
            out=Setting("out"),
        )
    try:
        yield folder
    finally:
        manifest.write(map(manifest.entry, _files(folder)))


def _not_ours(manifest: Manifest) -> list[str]:
    if not (manifest.folder / manifest.name).exists():
        return sorted(path.name for path in manifest.folder.iterdir())
    ours = manifest.read()
    return [entry[1] for entry in map(manifest.entry, _files(manifest.folder)) if entry not in ours]


def _files(folder: Path) -> list[Path]:
    """Hidden files, such as those of a file manager, are in no danger."""
    return sorted(path for path in folder.rglob("[!.]*") if path.is_symlink() or not path.is_dir())
