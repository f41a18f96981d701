"""What a cluster's workers must have in common with the machine that sends them work."""

import hashlib
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from periop.errors import PeriopError, listed

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "polars", "pydantic")
_ADVICE = "Install the same versions on every worker, and restart them."


class ClusterError(PeriopError):
    """A cluster that cannot be reached, or cannot do the work."""


@cache
def installed() -> dict[str, str]:
    """Each version that could change an answer, or how work is pickled."""
    from importlib.metadata import version

    return {
        "periop": f"{version('periop')} (code {_digest()})",
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: version(name) for name in _LIBRARIES},
    }


def _digest() -> str:
    """Two installs from git can have one version number and different code."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("[!.]*.py")):
        digest.update((root / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def check_same(worker: str, theirs: Mapping[str, str], ours: Mapping[str, str]) -> None:
    """``worker`` is words that can open a sentence."""
    if different := [name for name in ours if theirs.get(name) != ours[name]]:
        there, here = (listed(f"{name} {each.get(name)}" for name in different) for each in (theirs, ours))
        raise ClusterError(
            "cluster.other_software",
            "{worker} has {there}, where this machine has {here}, so its answers could differ.",
            _ADVICE,
            worker=worker,
            there=there,
            here=here,
        )


def without_periop(worker: str, error: BaseException) -> ClusterError:
    return ClusterError(
        "cluster.no_periop",
        "{worker} cannot load periop {version}: {cause}.",
        _ADVICE,
        worker=worker,
        version=installed()["periop"],
        cause=str(error),
    )
