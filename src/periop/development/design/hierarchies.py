"""How codes nest, so that a rare code can borrow the value of a common ancestor."""

import os
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from periop.errors import InputError, TableError
from periop.tables.columns.loaded import LoadedTable
from periop.tables.table import open_table
from periop.vocabulary.spelling import is_missing, level_key

CodeSystem = str | os.PathLike[str] | Mapping[str, str]
"""``prefix``, ``icd9``, or each code's group: a dictionary, or a table with the columns ``code`` and ``group``."""

_ICD9_CHAPTERS = (0, 1, 6, 8, 17, 18, 21, 30, 35, 40, 42, 55, 60, 65, 72, 76, 85, 87, 100)


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Codes that nest ``by_prefix`` of at least ``shortest`` characters, and above that by ``parents``."""

    by_prefix: bool = True
    shortest: int = 1
    parents: Mapping[str, str] = field(default_factory=dict)
    _known: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)

    def lineage(self, code: str) -> list[str]:
        """The code and then its ancestors, nearest first."""
        if code not in self._known:
            self._known[code] = self._trace(code)
        return self._known[code]

    def _trace(self, code: str) -> list[str]:
        lengths = range(len(code) - 1, self.shortest - 1, -1) if self.by_prefix else ()
        line = [code, *(code[:length] for length in lengths if not is_missing(code[:length]))]
        return [*line, self.parents[line[-1]]] if line[-1] in self.parents else line


def _icd9_chapter(section: int) -> str:
    chapter = bisect_right(_ICD9_CHAPTERS, section)
    return f"chapter {_ICD9_CHAPTERS[chapter - 1]:02} to {_ICD9_CHAPTERS[chapter] - 1:02}"


_NAMED = {
    "prefix": Hierarchy(),  # ICD-10-PCS and OPCS-4
    "icd9": Hierarchy(
        shortest=2, parents={f"{section:02}": _icd9_chapter(section) for section in range(100)}
    ),
}


def hierarchy_of(system: CodeSystem) -> Hierarchy:
    named = _NAMED.get(system) if isinstance(system, str) else None
    return replace(named) if named else Hierarchy(by_prefix=False, parents=_code_groups(system))


def code_files(codes: Mapping[str, CodeSystem]) -> list[Path]:
    """The tables of groups that were read, which no output may replace."""
    return [Path(each) for each in codes.values() if not isinstance(each, Mapping) and each not in _NAMED]


def _code_groups(system: CodeSystem) -> dict[str, str]:
    if isinstance(system, Mapping):
        pairs = [(str(code), str(group)) for code, group in system.items()]
    elif not os.path.isfile(system):  # noqa: PTH113 (pathlib raises on a name too long to be a file)
        raise InputError(
            "codes.unknown_system",
            'Codes nest by "prefix", "icd9" or a table of groups, and "{value}" is none of these.',
            value=system,
        )
    else:
        with open_table(system, ["code", "group"], {}) as table:
            loaded = LoadedTable(table, ["code", "group"])
        codes, groups = (
            np.array(texts)[rows].tolist() for texts, rows in map(loaded.texts, ("code", "group"))
        )
        pairs = list(zip(codes, groups, strict=True))
    parents: dict[str, str] = {}
    for code, group in pairs:
        if is_missing(code) or is_missing(group):
            continue
        parent = f"group {level_key(group)}"
        if parents.setdefault(level_key(code).upper(), parent) != parent:
            raise TableError("codes.two_groups", 'The code "{value}" is in two groups.', value=code)
    return parents
