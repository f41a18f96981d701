"""Writing a table as a hospital might, damaging it, and running any job on the file."""

import csv
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter
from hypothesis import Phase, settings
from properties.jobs import JOBS

from periop.errors import PeriopError, PeriopWarning
from periop.monitoring.funnel.result import Funnel

FORMATS = ("csv", "xlsx")
NOT_MEASURED = "unknown"
FORMULA = "=Z1+1"  # written without a value, as by any program but a spreadsheet
DAMAGES = ("#REF!", "see notes", NOT_MEASURED, "#N/A", "#DIV/0!", "#SPILL!", FORMULA, "12 furlongs")
# In a column of names or codes, a word is just another name.
_FREE_TEXT = {"hospital", "id", "patient_id"}
# Each example runs whole jobs, so there are few and none is shrunk. PERIOP_TEST_EXAMPLES asks for more, drawn afresh.
_ASKED = int(os.environ.get("PERIOP_TEST_EXAMPLES", "0"))
FEW_EXAMPLES = settings(max_examples=_ASKED or 2, derandomize=not _ASKED, phases=[Phase.generate])
_WORDS = ("see notes", "12 furlongs")


def damages_for(column, form):
    is_text = column in _FREE_TEXT
    return [each for each in DAMAGES if not (is_text and each in (*_WORDS, *[FORMULA] * (form == "csv")))]


def rows_of(table):
    return [list(table.columns), *map(list, table.iter_rows())]


@dataclass(frozen=True)
class Bench:
    """A folder to write in, and the congenital code tables."""

    folder: Path
    tables: Path

    def run(self, name, rows, form):
        """The job's result on a file of these rows, or the error with which it refused."""
        path = self.folder / f"table.{form}"
        if form == "csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        else:
            with xlsxwriter.Workbook(path, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
                sheet = book.add_worksheet("Data")
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
                    if FORMULA in row:
                        sheet.write_formula(number, row.index(FORMULA), FORMULA, value="")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PeriopWarning)
            try:
                return JOBS[name].run(path, self.tables)
            except PeriopError as error:
                return error


def with_cell(rows, row, column, value):
    changed = list(map(list, rows))
    changed[row + 1][rows[0].index(column)] = value
    return changed


def risks_in(scored):
    """Each row's risk and the ends of its range, with NaN for none."""
    (stem,) = (name for name in scored.columns if f"{name}_min" in scored.columns)
    return scored.select(pl.col(stem, f"{stem}_min", f"{stem}_max").cast(pl.Float64)).to_numpy()


def same(one, other):
    return len(one) == len(other) and np.allclose(one, other, rtol=1e-7, equal_nan=True)


def rows_accounted_for(result):
    """Those that were used, those excluded for a reason, and any that are too recent to judge."""
    pending = result.pending.n if hasattr(result, "pending") else 0
    of_counts = isinstance(result, Funnel) and not hasattr(result.units[0], "shrunken_odds_ratio")
    used = len(result.units) if of_counts else result.n
    return used + pending + sum(each.n for each in result.exclusions)
