"""From a table to the rows of counts that a funnel uses, with an account of the others."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import polars.selectors as cs

from periop.arrays import BoolArray, FloatArray
from periop.cohort.ledger import Exclusion
from periop.cohort.load import Cohort
from periop.cohort.units import read_units
from periop.errors import TableError, counted, listed
from periop.messages import Message, Setting
from periop.monitoring.funnel import scale
from periop.monitoring.funnel.overlap import refuse_overlaps
from periop.monitoring.funnel.totals import CountTable
from periop.tables.columns.categories import Categories
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.tables.layout.header import ROW
from periop.vocabulary.answers import Numbers
from periop.vocabulary.numbers import DecimalMark

TOTAL = "a total of other rows"
PART = "a part of another row"
_SUPPRESSED = r"(?i)^(?:[*†‡~^]+|\.\.+|[\[(]?[csx][\])]?|supp(?:ressed)?\.?|redacted|masked|too few.*)$"
_WITH_SHARE = r"^(\d[\d,]*)\s*\([<>]?[\d.,]+ ?%\)$"
_OF_WHICH = re.compile(r"(?i)\bof (?:which|whom)\b|^\W*(?:including|thereof)\b")
_LARGEST_COUNT = 1e10
_NINES = (99, 999, 9999, 99_999, 999_999)
_FAR = 3  # times


@dataclass(frozen=True, kw_only=True)
class CountColumns:
    """The columns, as the user names them."""

    unit: str
    cases: str
    deaths: str
    expected: str | None
    is_rate: bool
    """Whether ``expected`` is a rate, and not a number of deaths."""

    @property
    def numeric(self) -> list[str]:
        return [self.cases, self.deaths, *filter(None, [self.expected])]


@dataclass(frozen=True, eq=False)
class CountRows:
    """Each array has an entry for every row of the table, with NaN for a count that is not known."""

    cohort: Cohort
    units: Categories
    cases: FloatArray
    deaths: FloatArray
    expected: FloatArray | None
    suppressed: BoolArray
    """The rows that were left out only because their deaths are not known."""
    bounds: tuple[FloatArray, FloatArray]
    """The fewest deaths that each row allows, and the most if it says so, as "<5" does."""
    warnings: tuple[Message, ...]

    @property
    def exclusions(self) -> tuple[Exclusion, ...]:
        """With the deaths in each, but for totals and parts, whose deaths are counted elsewhere."""
        rows = self.cohort.reasons
        return tuple(
            replace(
                each,
                events=0 if each.reason in (TOTAL, PART) else int(np.nansum(self.deaths[rows[each.reason]])),
            )
            for each in self.cohort.exclusions
        )


def read_rows(
    cohort: Cohort,
    columns: CountColumns,
    totals: str | None,
    event: str,
    *,
    as_given: bool,
    skip_unknown: bool,
) -> CountRows:
    """``totals`` settles the rows that may be totals."""
    data, chosen = cohort.data, cohort.included
    units, warnings = read_units(data, columns.unit)
    for name in columns.numeric[: 2 if columns.is_rate else 3]:
        data.table.refuse_merged(data.entry(name).column)
    ranges = [_read_counts(data, name, as_given=as_given) for name in (columns.cases, columns.deaths)]
    cases, deaths = counts = [np.where(each.inexact, np.nan, each.low) for each in ranges]
    if columns.expected:
        counts.append(scale.read_expected(data, columns.expected, cases, is_rate=columns.is_rate))
    groupings = _groupings(cohort, columns)
    is_part = _parts([units, *groupings], chosen)
    cohort = cohort.without(is_part & chosen, PART)
    is_total = _totals(cohort, columns.unit, CountTable(units, cases, deaths, groupings), totals, is_part)
    _check_counts(data, columns.numeric, counts[:2], chosen & ~is_total)
    nameless = (units.codes < 0) & chosen & ~is_total & ((cases > 0) | (deaths > 0))
    if not skip_unknown:
        _refuse_blank_names(data, columns.unit, nameless)
    cohort = cohort.without(is_total, TOTAL).without(units.codes < 0, f"{columns.unit} missing")
    named = cohort.included
    for name, values in zip(columns.numeric, counts, strict=True):
        cohort = cohort.without(np.isnan(values), f"{name} missing, or only a range")
    is_heading = data.states(columns.cases).absent & data.states(columns.deaths).absent
    unknown = named & ~cohort.included & (cases != 0) & ~is_heading
    cohort = cohort.without(cases == 0, "no cases")
    is_stacked = "repeated header" in cohort.reading.layout or (is_heading & named).any()
    _refuse_stacked(
        data, columns.unit, units, cohort.included & (is_stacked and not groupings and not as_given)
    )
    if columns.expected:
        if not as_given:
            scale.check_expected(
                data, columns.expected, tuple(counts), cohort.included, is_rate=columns.is_rate
            )
        _check_counts(data, columns.numeric, counts, cohort.included)
    if not as_given:
        _refuse_codes(data, columns, cases, deaths, cohort.included)
        counted_in = {
            str(data.entry(columns.cases).column): cases,
            str(data.entry(columns.deaths).column): deaths,
        }
        refuse_overlaps(cohort, columns.unit, units, counted_in, _on_several_rows(units, cohort.included))
        scale.require_deaths(
            data, columns.deaths, deaths[cohort.included].sum() / cases[cohort.included].sum(), event
        )
    fewest = ranges[1].low.clip(0)
    return CountRows(
        cohort,
        units,
        cases,
        deaths,
        counts[2] if columns.expected else None,
        suppressed=unknown & np.isnan(deaths) & ~np.isnan([cases, *counts[2:]]).any(axis=0),
        bounds=(np.ceil(fewest), np.where(ranges[1].high < cases, np.floor(ranges[1].high), np.ceil(fewest))),
        warnings=(*warnings, *_about_rows(columns.unit, units, cohort.included, is_total, nameless, unknown)),
    )


def _read_counts(data: LoadedTable, name: str, *, as_given: bool) -> Numbers:
    """Numbers that must be whole, so that the mark in 6,579 can only separate thousands. 6,000 alone is in doubt."""
    texts = data.cells(name).cast(pl.String).str.strip_chars()
    if not as_given and not texts.str.contains(_WITH_SHARE).any():
        scale.require_counts(data, name)
    readings: tuple[tuple[str, DecimalMark], ...] = ((",", "."), (".", ","))
    data = copy(data)
    counts = texts.str.replace(_WITH_SHARE, "$1").str.replace(_SUPPRESSED, "unknown")
    if (column := data.entry(name).column) and not counts.equals(texts):
        data.frame = data.frame.with_columns((texts := counts).alias(column))
    for thousands, decimal in () if data.table.options.get("decimal") else readings:
        marked = texts.filter(texts.str.contains(r"\d[.,]\d"))
        grouped = marked.str.contains(rf"^[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+$")
        # Where the point is the usual decimal mark, 2.345 is more likely a rate given by mistake.
        plausible = thousands == "," or data.table.grid.separator == ";"
        if plausible and grouped.all() and not texts.drop_nulls().str.contains("[.,]000$").all():
            data.table = replace(data.table, options={**data.table.options, "decimal": decimal})
    return data.number_ranges(name)


def _groupings(cohort: Cohort, columns: CountColumns) -> list[Categories]:
    """The other columns whose values recur, as years and regions do."""
    data, whole = cohort.data, cohort.every_column
    assert whole is not None
    used = {ROW, *(data.entry(name).column for name in (columns.unit, *columns.numeric))}
    found = (
        distinct(column)
        for column in whole.select(~cs.nested() & ~cs.object() & ~cs.binary() & ~cs.duration())
        if column.name not in used
    )
    return [
        Categories(codes, tuple(str(value or "") for value in values))
        for values, codes in found
        if 1 < len(np.unique(codes)) <= len(data) / 2
    ]


def _parts(labelled: Sequence[Categories], chosen: BoolArray) -> BoolArray:
    """The rows that say "of which", unless they alone were chosen."""
    found = np.zeros(len(chosen), dtype=bool)
    for column in labelled:
        found |= np.array([*(bool(_OF_WHICH.search(label)) for label in column.labels), False])[column.codes]
    return found & (chosen & ~found).any()


def _refuse_stacked(data: LoadedTable, unit: str, units: Categories, used: BoolArray) -> None:
    """A second table under its own heading may be of another year, or of some of the same patients."""
    if (several := _on_several_rows(units, used)).any():
        raise TableError(
            "funnel.stacked_tables",
            "{table} holds several tables, one under another, and {units} would be added up across them. Keep one, "
            'or add a column beside "{column}" that tells them apart.',
            "If they count different patients, add {override}.",
            table=data.table.name,
            units=_named(units, several),
            column=unit,
            override=Setting("as_given", True),
        )


def _on_several_rows(units: Categories, used: BoolArray) -> BoolArray:
    return used & (np.bincount(units.codes[used], minlength=len(units.labels)) > 1)[units.codes]


def _totals(
    cohort: Cohort, unit: str, table: CountTable, settled: str | None, is_part: BoolArray
) -> BoolArray:
    data = cohort.data
    sure, doubtful = table.totals(~cohort.duplicates & ~is_part, cohort.included)
    if settled is None and doubtful.any():
        position = int(np.argmax(doubtful))
        raise TableError(
            "funnel.perhaps_total",
            "{place}: {units} may be a total of other rows, whose deaths would then count twice.",
            "If so, leave it out with {drop}; if not, add {keep}.",
            place=data.place(unit, position),
            row=int(data.row_numbers[position]),
            units=_named(table.units, doubtful),
            drop=Setting("totals", "drop"),
            keep=Setting("totals", "keep"),
        )
    return sure | doubtful if settled == "drop" else sure


def _refuse_blank_names(data: LoadedTable, unit: str, nameless: BoolArray) -> None:
    """A name that is written once above several rows would otherwise keep only the first.

    So too a failed look-up's #N/A may take one year from a unit, and leave it to be judged on the others.
    """
    states = data.states(unit)
    if (blank := nameless & (states.absent | states.unreadable)).any():
        raise TableError(
            "funnel.unit_blank",
            "{place}: there are counts but no name ({rows} in all). They may belong to the unit above, so write "
            "the name on every row.",
            "To leave such rows out, add {override}.",
            place=data.place(unit, int(np.argmax(blank))),
            row=int(data.row_numbers[blank][0]),
            rows=counted(int(blank.sum()), "row"),
            override=Setting("skip_unknown", True),
        )


def _check_counts(
    data: LoadedTable, names: Sequence[str], counts: Sequence[FloatArray], rows: BoolArray
) -> None:
    for index, (name, values) in enumerate(zip(names, counts, strict=False)):
        faults = {
            "negative": ("is negative", values < 0),
            "too_large": ("is too large for a count", values > _LARGEST_COUNT),
            "not_whole": (
                "is not a whole number. The column must hold counts, not rates",
                (index < 2) & (values % 1 > 0),
            ),
            "above_cases": (
                f'is more than the row\'s "{names[0]}" allows. Check that each option names the right column',
                values > counts[0],
            ),
        }
        for code, (fault, wrong) in faults.items():
            if (wrong & rows).any():
                position = int(np.argmax(wrong & rows))
                raise TableError(
                    f"funnel.{code}",
                    "{place}: {value} {fault}.",
                    place=data.place(name, position),
                    row=int(data.row_numbers[position]),
                    column=name,
                    value=data.cells(name)[position],
                    fault=fault,
                )


def _refuse_codes(
    data: LoadedTable, columns: CountColumns, cases: FloatArray, deaths: FloatArray, used: BoolArray
) -> None:
    """A count of 999 may be true of a large unit, but not if its rate too is far from all the others'."""
    for name, values in ((columns.cases, cases), (columns.deaths, deaths)):
        is_code = used & (values == values[used].max(initial=0)) & np.isin(values, _NINES)
        others = used & ~is_code
        if not is_code.any() or not deaths[others].any():
            continue
        position, rates = int(np.argmax(is_code)), deaths[others] / cases[others]
        rate = deaths[position] / cases[position]
        is_odd = rate > _FAR * rates.max() or _FAR * rate < np.median(rates)
        if is_odd and values[position] >= _FAR * values[others].max():
            raise TableError(
                "funnel.missing_code",
                '{place}: {value:.0f} looks like a code for "unknown", as the count and the rate are both far from '
                "the other rows'. If it is one, empty the cell.",
                "If it is a real count, add {override}.",
                place=data.place(name, position),
                row=int(data.row_numbers[position]),
                column=name,
                value=float(values[position]),
                override=Setting("as_given", True),
            )


def _named(units: Categories, rows: BoolArray) -> str:
    codes = np.unique(units.codes[rows])
    return listed((f'"{units.labels[code]}"' if code >= 0 else "a row with no name" for code in codes), 5)


def _about_rows(
    unit: str, units: Categories, used: BoolArray, totals: BoolArray, nameless: BoolArray, unknown: BoolArray
) -> Iterator[Message]:
    said = {
        "totals_left_out": (totals, "Left out as a total of other rows: {rows}, under {units}."),
        "unit_unknown": (nameless, 'Left out for having no "{column}": {rows} with counts.'),
        "count_unknown": (
            unknown,
            "Left out for a missing or suppressed count: {rows}, under {units}. Suppressed counts are the low "
            "ones, so the rates of the rows that remain are higher than those of the whole table.",
        ),
        "rows_added_up": (_on_several_rows(units, used), "Several rows were added up for {units}."),
    }
    for code, (rows, sentence) in said.items():
        if rows.any():
            count = counted(int(rows.sum()), "row")
            yield Message(f"funnel.{code}", sentence, rows=count, units=_named(units, rows), column=unit)
