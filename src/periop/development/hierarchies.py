"""How codes nest, so that a rare code can borrow the value of a common ancestor."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field

from periop.vocabulary.spelling import is_missing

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


NAMED = {
    "prefix": Hierarchy(),  # ICD-10-PCS and OPCS-4
    "icd9": Hierarchy(
        shortest=2, parents={f"{section:02}": _icd9_chapter(section) for section in range(100)}
    ),
}
