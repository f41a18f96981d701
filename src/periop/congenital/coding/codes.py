"""Cells that list diagnosis or procedure codes, such as ``120803. Some label;120101``."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from periop.arrays import BoolArray, IntArray
from periop.vocabulary.spelling import is_missing, level_key

_TOKEN = r"\d\d\.\d\d\.\d\d\b|[Qq]?\d+"
_CODE = r"^[Q0-9][0-9]{5}$"
# A spreadsheet takes 010109 for a number, and drops its zero.
_SHORT_OF_ITS_ZERO = r"(^|[;,|\n])[\s']*([1-9]\d{4})\b"
_NOTHING = frozenset({"none", "nil", "no", "0", "0.0"})


@dataclass(frozen=True)
class Codes:
    """The codes of one field, as the records that hold each. Order and repeats do not matter.

    ``unreadable`` marks the records with text that is not a code.
    """

    records: Mapping[str, IntArray]
    unreadable: BoolArray

    @classmethod
    def read(cls, columns: Sequence[pl.Series]) -> Self:
        """The codes in any of these columns: six digits, Q and five digits, or ``12.08.03``."""
        cells = pl.concat(
            column.cast(pl.String).to_frame("cell").with_row_index("record").drop_nulls()
            for column in columns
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
    tokens = cells.str.replace_all(_SHORT_OF_ITS_ZERO, "${1}0${2}").str.extract_all(_TOKEN)
    tokens = tokens.list.eval(pl.element().str.replace_all(".", "", literal=True).str.to_uppercase())
    codes = tokens.list.filter(pl.element().str.contains(_CODE))
    run_together = tokens.list.eval(pl.element().str.len_bytes() > 6).list.any()
    words = [
        cell
        for cell in cells.filter(codes.list.len() == 0)
        if not is_missing(cell) and level_key(cell) not in _NOTHING
    ]
    return pl.DataFrame({"cell": cells, "codes": codes, "unreadable": run_together | cells.is_in(words)})
