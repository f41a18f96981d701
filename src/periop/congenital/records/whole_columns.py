"""Faults of a whole column, which no single record shows: a field that was not exported, or is in another unit.

One centre's part of a national extract may have the fault alone, so each centre is looked at too.
"""

from collections.abc import Iterator, Set
from contextlib import suppress

import numpy as np

from periop.arrays import BoolArray, IntArray
from periop.congenital.records.extract import Extract
from periop.congenital.records.fields import column_setting
from periop.congenital.records.timeline import Timeline
from periop.congenital.records.weights import times_usual
from periop.errors import TableError, counted
from periop.messages import Setting
from periop.monitoring.cautions import AS_GIVEN

_FEWEST_CODED, _FEWEST_WEIGHED = 30, 10
# Pounds make the median 2.2 times too heavy, and children with heart disease are light for their age.
_HEAVIEST, _LIGHTEST = 1.55, 0.5


def check_whole_columns(
    extract: Extract, operations: BoolArray, known_codes: Set[str], timeline: Timeline
) -> None:
    """``operations`` are the records of children's heart surgery."""
    _check_whole_years(extract, operations)
    coded = {
        name: codes.any_of(known_codes)
        for name, codes in extract.code_fields.items()
        if extract.columns[name] and name != "procedures"
    }
    day = np.arange(len(extract), dtype=np.float64)
    with suppress(TableError):  # scoring has no need of dates, and a job that has will refuse them
        day = day if timeline.when is None else timeline.when
    for scope, records in _scopes(extract, operations):
        _check_weights(extract, scope, records)
        for name, found in coded.items():
            if records.sum() >= _FEWEST_CODED and not found[records].any():
                _refuse_uncoded(extract, name, scope, np.flatnonzero(records))
        in_order = np.flatnonzero(records & ~np.isnan(day))
        in_order = in_order[np.argsort(day[in_order], kind="stable")]
        for name, found in coded.items():
            if len(gap := in_order[_unfilled(found[in_order])]):
                first = extract.data.row_numbers[gap[0]]
                _refuse_uncoded(extract, name, f"{scope} in the period that starts with row {first}", gap)


def _unfilled(filled: BoolArray) -> slice:
    """The longest stretch with nothing in it, if the rest of the column leads one to expect much."""
    edges = np.flatnonzero(np.concatenate([[True], filled, [True]]))
    at = int(np.argmax(np.diff(edges)))
    start, end = int(edges[at]), int(edges[at + 1]) - 1
    usual = filled.sum() / max(len(filled) - (end - start), 1)
    # If all the others are filled, the table may only have been sorted by this column.
    return slice(start, end) if usual < 1 and usual * (end - start) >= _FEWEST_CODED else slice(0)


def _scopes(extract: Extract, operations: BoolArray) -> Iterator[tuple[str, BoolArray]]:
    yield "", operations
    if (centres := extract.centres) and len(centres.labels) > 1:
        sizes = np.bincount(centres.codes[operations] + 1)[1:]
        for code in np.flatnonzero(sizes >= _FEWEST_WEIGHED):
            yield f' at "{centres.labels[int(code)]}"', operations & (centres.codes == code)


def _refuse_uncoded(extract: Extract, name: str, scope: str, records: IntArray) -> None:
    raise TableError(
        "congenital.no_codes",
        '{table}, column "{column}": none of the {operations}{scope} has a code that is in the tables. Risks worked '
        "out with no {name} would be wrong.",
        "If the codes are in another column, name it with {option}.",
        "If there truly are none, add {override}.",
        table=extract.data.table.name,
        column=extract.columns[name][0],
        operations=counted(len(records), "operation"),
        scope=scope,
        name=name,
        option=column_setting(name),
        override=AS_GIVEN,
    )


def _check_weights(extract: Extract, scope: str, records: BoolArray) -> None:
    ratios = times_usual(extract.age.values[records], extract.weight.values[records])
    ratios = ratios[~np.isnan(ratios)]
    if len(ratios) < _FEWEST_WEIGHED or _LIGHTEST <= (median := float(np.median(ratios))) <= _HEAVIEST:
        return
    if _is_declared(extract, "weight" if median > 1 else "age"):
        return
    name, unit = ("weight", "lb") if 1 < median < 3 else ("age", "days") if median < 1 else ("weight", "g")
    raise TableError(
        "congenital.weights_misfit_ages",
        "{table}: the children{scope} weigh {median:.2g} times what is usual for their ages, so the weights or the "
        "ages seem to be in another unit.",
        'Say which in a mapping file ({mapping}), such as   unit = "{unit}"   under [{name}].',
        "If both are right, add {override}.",
        table=extract.data.table.name,
        scope=scope,
        median=median,
        name=name,
        unit=unit,
        mapping=Setting("mapping"),
        override=AS_GIVEN,
    )


def _check_whole_years(extract: Extract, operations: BoolArray) -> None:
    """Risk falls steeply over the first year, so an age of 0 years does not say enough."""
    ages, in_years = extract.age.values, "day" not in " ".join(extract.columns.get("age", ["day"])).casefold()
    is_stated = in_years and not _is_declared(extract, "age") and not extract.has("birth_date")
    if is_stated and extract.age.is_rounded_to(0) and (ages[operations] == 0).any():
        raise TableError(
            "congenital.ages_in_whole_years",
            "{table}: the ages are in whole years, so every baby would be taken to be newborn. Give ages in days, or "
            "dates of birth.",
            "If those aged 0 were operated on the day of birth, add {override}.",
            table=extract.data.table.name,
            override=AS_GIVEN,
        )


def _is_declared(extract: Extract, field: str) -> bool:
    entry = extract.data.table.mapping.get(field)
    return entry is not None and entry.unit is not None
