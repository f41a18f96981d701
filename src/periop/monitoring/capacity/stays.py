"""Each patient's days in critical care, from one number or from a column."""

import re
from collections.abc import Iterator

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.errors import TableError, counted
from periop.messages import Message, Setting
from periop.monitoring.reading import require_unit, said_unknown
from periop.options import check_between
from periop.tables.columns.loaded import LoadedTable
from periop.tables.columns.mapping import missing_advice

LONGEST_STAY = 730
_NOT_DAYS = re.compile(r"(?i)hour|minute|(?:hrs|[\W_](?:h|hr|mins))\W*$")


def number_or_name(stay: float | str | None) -> float | str | None:
    try:
        days = None if stay is None else float(stay)
    except ValueError:
        return stay
    check_between("stay", days, 0.01, LONGEST_STAY)
    return days


def read_stays(
    data: LoadedTable, stay: float | str, rows: BoolArray, admissible: BoolArray, *, skip_unknown: bool
) -> tuple[FloatArray, BoolArray]:
    """Days, with NaN for a blank, and the ``admissible`` patients whose stay is written but is no number of days.

    Those are refused unless ``skip_unknown``: the mean would stand in for a stay that may well be longer.
    """
    if not isinstance(stay, str):
        return np.full(len(data), stay), np.zeros(len(data), dtype=bool)
    require_unit(data, stay, "days")
    column = data.entry(stay).column or stay
    if any(_NOT_DAYS.search(name) for name in (stay, column)):
        raise TableError(
            "plan.stay_not_in_days",
            'The column "{column}" seems to be in hours or minutes, but {option} takes days.',
            column=column,
            option=Setting("stay"),
        )
    written = data.number_ranges(stay)
    is_range = written.inexact & ~written.missing
    under_a_day = is_range & (written.high > 0) & (written.high <= 1)
    stays = np.select([under_a_day, written.inexact], [1, np.nan], written.low)
    if (wrong := rows & ((stays < 0) | (stays > LONGEST_STAY))).any():
        position = int(np.argmax(wrong))
        raise TableError(
            "plan.impossible_stay",
            "{place}: {value:g} is not a stay of 0 to {longest} days.",
            "{advice}",
            place=data.place(stay, position),
            value=stays[position],
            longest=LONGEST_STAY,
            advice=missing_advice(stay),
        )
    if np.isnan(stays[rows]).all():
        raise TableError(
            "plan.no_stays",
            'The column "{column}" has no length of stay for these patients.',
            "Give {option} a number of days.",
            column=stay,
            option=Setting("stay"),
        )
    illegible = admissible & np.isnan(stays) & (is_range | said_unknown(data.cells(stay), np.isnan(stays)))
    if illegible.any() and not skip_unknown:
        position = int(np.argmax(illegible))
        raise TableError(
            "plan.stay_unreadable",
            '{place}: "{value}" is not a number of days ({patients} who may be admitted, in all). Write the stay, or '
            "leave the cell empty to take the mean of the others.",
            "To leave these patients out, add {override}.",
            place=data.place(stay, position),
            value=data.cells(stay)[position],
            patients=counted(int(illegible.sum()), "patient"),
            override=Setting("skip_unknown", True),
        )
    return stays, illegible


def about_stays(stays: FloatArray, admissible: BoolArray) -> Iterator[Message]:
    if missing := int((np.isnan(stays) & admissible).sum()):
        yield Message(
            "plan.stay_imputed",
            "The stay is missing for {patients} who may be admitted. It was taken as the mean stay of the others "
            "admitted.",
            patients=counted(missing, "patient"),
        )
    if (none := int(((stays == 0) & admissible).sum())) > admissible.sum() / 5:
        yield Message(
            "plan.stay_zero",
            "The stay is 0 for {patients} who may be admitted, so they take no bed.",
            "If they were simply not admitted at the time, give {option} a number of days.",
            patients=counted(none, "patient"),
            option=Setting("stay"),
        )
