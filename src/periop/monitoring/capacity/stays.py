"""Each patient's days in critical care, from one number or from a column."""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray
from periop.errors import InputError, TableError, counted
from periop.messages import Message, Setting
from periop.monitoring.reading import said_unknown
from periop.options import check_between
from periop.tables.columns.complaints.spread import ColumnSpread
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.answers import Numbers
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.parsing import convert
from periop.vocabulary.spelling import plain

LONGEST_STAY = 730
_FEWEST_FOR_A_MEDIAN, _LONGEST_MEDIAN = 30, 20
_LONGEST_TENTH = 60
_FEWEST_MULTIPLES = 3
_IN_DAYS = {"nights": 1, "weeks": 7, "hours": 1 / 24, "h": 1 / 24, "minutes": 1 / 1440, "min": 1 / 1440}
_STAY = NumberInput(name="stay", label="stay", unit="days", units=_IN_DAYS)
_PART = r"(\d+(?:\.\d+)?) ?([a-z]+)(?:,| and)? ?"
_DURATION = re.compile(
    rf"(?P<parts>(?:{_PART})*)(?:(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::[0-5]\d(?:\.\d+)?)?)?"
)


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
    written = _in_days(data, stay)
    is_range = written.inexact & ~written.missing
    under_a_day = is_range & (written.high > 0) & (written.high <= 1)
    stays = np.select([under_a_day, written.inexact], [1, np.nan], written.low)
    if (wrong := rows & ((stays < 0) | (stays > LONGEST_STAY))).any():
        position = int(np.argmax(wrong))
        raise TableError(
            "plan.impossible_stay",
            "{place}: {value:g} is not a stay of 0 to {longest} days.",
            'If it stands for "unknown", put   missing = [{value:g}]   under [{column}] in a mapping file ({mapping}).',
            place=data.place(stay, position),
            value=stays[position],
            longest=LONGEST_STAY,
            column=stay,
            mapping=Setting("mapping"),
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


def _in_days(data: LoadedTable, name: str) -> Numbers:
    """The unit is the cell's own, or else that of a column of units, the mapping or the heading, or else days."""
    cells, column = data.cells(name), data.entry(name).column
    if column and not cells.dtype.is_numeric():
        data = copy(data)
        texts, codes = distinct(
            cells.dt.total_minutes().cast(pl.String) + " min" if cells.dtype == pl.Duration else cells
        )
        data.frame = data.frame.with_columns(
            pl.Series(column, [*map(_as_one_number, texts)], pl.String)[codes]
        )
    # Only a unit at the end of a heading is found for us, and not that of "hours_in_icu".
    said = re.search(r"(?i)^(?!.*day).*?(hour|minute|hrs)", column or "")
    unit = said[1].lower() if said else "days"
    size = _STAY.factor(unit)
    units = {each: factor / size for each, factor in (_IN_DAYS | {"days": 1}).items()}
    found = data.number_ranges(name, NumberInput(name=name, label=name, unit=unit, units=units))
    is_stated = (
        said or data.entry(name).unit or data.entry(name).unit_column or "day" in (column or "").lower()
    )
    stays = found.low[~found.inexact & (found.low > 0)]
    is_judged = not is_stated and len(stays) >= _FEWEST_FOR_A_MEDIAN
    # One site or one year may be in hours, and the rest in days.
    if is_judged and (np.quantile(stays, [0.5, 0.9]) > (_LONGEST_MEDIAN, _LONGEST_TENTH)).any():
        raise TableError(
            "plan.stay_not_in_days",
            'Half of the stays in "{column}" are {median:g} or more, and a tenth are {tenth:g} or more, which is more '
            "like hours than days. If only some are in hours, convert those.",
            'Under [{column}] in a mapping file ({mapping}), write   unit = "hours"   or   unit = "days"',
            column=name,
            median=float(np.median(stays)),
            tenth=float(np.quantile(stays, 0.9)),
            mapping=Setting("mapping"),
        )
    if is_judged and _has_some_in_hours(stays):
        raise TableError(
            "plan.stay_in_two_units",
            'The longest stays in "{column}" look like hours, and the others like days. Convert them to one unit.',
            'If all are days, write   unit = "days"   under [{column}] in a mapping file ({mapping}).',
            column=name,
            mapping=Setting("mapping"),
        )
    return Numbers(convert(found.low, size), convert(found.high, size), found.missing)


def _has_some_in_hours(stays: FloatArray) -> bool:
    """Whether the long stays form a group about 24 times the others, or are all multiples of 24."""
    spread, long = ColumnSpread(), np.unique(stays[stays >= 24])
    spread.add(np.ceil(stays))
    return spread.has_two_scales([24]) or (len(long) >= _FEWEST_MULTIPLES and not (long % 24).any())


def _as_one_number(text: str | None) -> str | None:
    """A duration in parts, such as "1d 4h" or "28:00", in days. Any other text is left as it is."""
    if text and (found := _DURATION.fullmatch(plain(text))):
        parts = re.findall(_PART, found["parts"])
        parts += [(found["hours"], "h"), (found["minutes"], "min")] if found["hours"] else []
        with suppress(InputError):
            if len(parts) > 1:
                units = ((float(number), "min" if unit == "m" else unit) for number, unit in parts)
                return f"{sum(number * _STAY.factor(unit) for number, unit in units):.6f} days"
    return text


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
