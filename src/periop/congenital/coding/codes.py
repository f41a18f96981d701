"""Cells that list diagnosis or procedure codes, such as ``120803. Some label;120101``."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from periop.arrays import BoolArray, IntArray
from periop.monitoring.reading import with_blanks
from periop.vocabulary.spelling import level_key, state_of
from periop.vocabulary.states import State

_TOKEN = r"\d\d\.\d\d\.\d\d\b|[Qq]?\d+"
_CODE = r"^[Q0-9][0-9]{5}$"
# A spreadsheet takes 010109 for a number, and drops its zero.
_SHORT_OF_ITS_ZERO = r"(^|,)[\s']*([1-9]\d{4})\b"
# A comma divides entries only straight after a code, since labels have commas of their own.
_COMMA_AFTER_CODE = r"(\d{5}|\d\d\.\d\d\.\d\d)\s*,\s*(\d|(?i:unk|nk\b|n/k|not |\?|#))"
_WRAPPED_LABEL = r"([A-Za-z,])[ \r]*\n *([a-tv-z(])"  # but not "unknown" on a line of its own
_NOTHING = frozenset({"none", "nil", "no", "0", "0.0", "nocomorbidity", "nocomorbidities", "nad"})


@dataclass(frozen=True)
class Codes:
    """The codes of one field, as the records that hold each. Order and repeats do not matter.

    ``unreadable`` marks the records with an entry that is not a code, such as "unknown": it may have been any.
    """

    records: Mapping[str, IntArray]
    unreadable: BoolArray

    @classmethod
    def read(cls, columns: Sequence[pl.Series]) -> Self:
        """The codes in any of these columns: six digits, Q and five digits, or ``12.08.03``."""
        cells = pl.concat(
            with_blanks(column).to_frame("cell").with_row_index("record").drop_nulls() for column in columns
        )
        parsed = _parsed(cells["cell"].unique())
        cells = cells.join(parsed, on="cell").drop("cell")
        unreadable = np.zeros(len(columns[0]), dtype=bool)
        unreadable[cells.filter("unreadable")["record"].to_numpy()] = True
        holders = cells.explode("codes", empty_as_null=False).group_by("codes").agg(pl.col("record").unique())
        pairs = zip(*holders.sort("codes"), strict=True)
        return cls({code: records.to_numpy().astype(np.intp) for code, records in pairs}, unreadable)

    def any_of(self, codes: Iterable[str]) -> BoolArray:
        """The records that hold at least one of ``codes``."""
        found = np.zeros(len(self.unreadable), dtype=bool)
        for code in self.records.keys() & codes:
            found[self.records[code]] = True
        return found

    @property
    def present(self) -> BoolArray:
        return self.any_of(self.records)

    def without(self, codes: Container[str]) -> "Codes":
        return Codes(
            {code: each for code, each in self.records.items() if code not in codes}, self.unreadable
        )

    def lowest(self, ranks: Mapping[str, int], default: int) -> IntArray:
        """The lowest rank among each record's codes."""
        lowest = np.full(len(self.unreadable), default, dtype=np.intp)
        for code in sorted(self.records.keys() & ranks.keys(), key=ranks.__getitem__, reverse=True):
            lowest[self.records[code]] = ranks[code]
        return lowest

    def digest(self) -> pl.Series:
        """A number for each record that is the same for the same set of codes."""
        digest = np.zeros(len(self.unreadable), dtype=np.uint64)
        keys = np.random.default_rng(0).integers(2**64, size=len(self.records), dtype=np.uint64)
        for key, records in zip(keys, self.records.values(), strict=True):
            digest[records] ^= key
        return pl.Series(digest)


def _parsed(cells: pl.Series) -> pl.DataFrame:
    """Each cell's codes, and whether any of its entries is something else."""
    entries = (
        cells.str.replace_all(_WRAPPED_LABEL, "${1} ${2}")
        .str.replace_all(_COMMA_AFTER_CODE, "${1};${2}")
        .str.replace_all(_COMMA_AFTER_CODE, "${1};${2}")
    )
    frame = pl.DataFrame({"cell": cells, "entry": entries.str.extract_all(r"[^;|\n]+")})
    frame = frame.explode("entry", empty_as_null=True).fill_null("")
    texts = frame["entry"].unique()
    tokens = texts.str.replace_all(_SHORT_OF_ITS_ZERO, "${1}0${2}").str.extract_all(_TOKEN)
    tokens = tokens.list.eval(pl.element().str.replace_all(".", "", literal=True).str.to_uppercase())
    codes = tokens.list.filter(pl.element().str.contains(_CODE))
    run_together = tokens.list.eval(pl.element().str.len_bytes() > 6).list.any()
    words = [text for text in texts.filter(codes.list.len() == 0) if not _says_none(text)]
    read = pl.DataFrame({"entry": texts, "codes": codes, "unreadable": run_together | texts.is_in(words)})
    return (
        frame.join(read, on="entry")
        .group_by("cell")
        .agg(pl.col("codes").explode(empty_as_null=False), pl.col("unreadable").any())
    )


def _says_none(text: str) -> bool:
    return state_of(text) is State.ABSENT or level_key(text) in _NOTHING
