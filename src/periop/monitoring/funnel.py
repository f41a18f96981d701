"""`funnel`: counts per unit, each against the range that chance would give it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack, get_args

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.cohort.ledger import Exclusion
from periop.cohort.load import Cohort, load_cohort
from periop.errors import InputError, TableError, counted, listed
from periop.monitoring.comparison import LEVELS, Range, UnitComparison, compare_counts
from periop.monitoring.operations import MOST_UNITS
from periop.monitoring.reading import event_word, read_counts, read_units
from periop.monitoring.totals import find_subtotals, find_totals
from periop.options import check_choice
from periop.results import NOT_IN_JSON, Result
from periop.stats.checks import as_thresholds
from periop.stats.estimate import Estimate
from periop.stats.funnel_limits import Adjustment, Counts, Spread, dispersion, spread_for
from periop.stats.proportions import observed_expected, proportion
from periop.tables.columns.loaded import Categories
from periop.tables.options import TableOptions, TableSource
from periop.validation.naming import table_name

_LARGEST_COUNT = 1e10


@dataclass(frozen=True)
class Overdispersion:
    """``phi`` is 1 or a little less if units vary only by chance. ``applied`` is whether any limit was widened."""

    phi: Estimate
    method: Adjustment | None
    applied: bool
    spread: Spread


@dataclass(frozen=True, eq=False)
class Curve:
    """Limits along the funnel: rates against cases, or with expected counts, O/E against those."""

    level: float
    size: FloatArray
    low: FloatArray
    high: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Funnel(Result):
    """Units are in the order of their names, never of their results."""

    n: int
    observed: int
    expected: float
    observed_expected: Estimate
    rate: Estimate
    target: float | None
    """The rate that every unit is compared with; None if each has its own expected count."""
    target_given: bool
    units: tuple[UnitComparison, ...]
    overdispersion: Overdispersion
    rows: int
    excluded: int
    exclusions: tuple[Exclusion, ...]
    table: str
    unit: str
    event: str
    curves: tuple[Curve, ...] = field(metadata=NOT_IN_JSON, repr=False)


def funnel(
    table: TableSource,
    *,
    unit: str,
    cases: str,
    deaths: str,
    expected: str | None = None,
    target: float | None = None,
    overdispersion: Adjustment | None = None,
    event_name: str = "death",
    where: str | Sequence[str] = (),
    **options: Unpack[TableOptions],
) -> Funnel:
    """Compare each unit's deaths with exact 95% and 99.8% limits.

    The limits are Poisson about the ``expected`` deaths, or without those, binomial about the ``target`` rate, which
    is by default that of all the units together. A unit's rows are added up, and rows of totals are left out.
    """
    _check(expected, target, overdispersion)
    names = [cases, deaths, *filter(None, [expected])]
    cohort = load_cohort(table, {**options, "keep_totals": True}, columns=[unit, *names], where=where)
    units, warnings = read_units(cohort.data, unit)
    columns = [read_counts(cohort.data, name) for name in (cases, deaths)]
    columns += map(cohort.data.numbers, names[2:])
    totals, doubtful = find_totals(units, columns[0], columns[1])
    subtotals, perhaps = find_subtotals(units, columns[0], columns[1], cohort.included & ~totals)
    totals, doubtful = totals | subtotals, doubtful | perhaps
    cohort = cohort.without(units.codes < 0, f"{unit} missing").without(totals, "a total of other rows")
    for name, values in zip(names, columns, strict=True):
        cohort = cohort.without(np.isnan(values), f"{name} missing, or only a range")
    _check_counts(cohort, names, columns)
    cohort = cohort.without(columns[0] == 0, "no cases")
    present, codes = np.unique(units.codes[cohort.included], return_inverse=True)
    if len(present) > MOST_UNITS:
        raise InputError(
            f'"{unit}" has {len(present):,} values, but a funnel holds at most {MOST_UNITS:,} units.'
        )
    sizes, observed, *given = (
        np.bincount(codes, values[cohort.included]).astype(np.float64) for values in columns
    )
    rate = None if given else target or float(observed.sum() / sizes.sum())
    counts = Counts(given[0]) if rate is None else Counts(sizes * rate, sizes)
    if not counts.expected.all() and given:
        label = units.labels[present[np.argmin(counts.expected)]]
        raise TableError(f'"{expected}" is 0 for "{label}", so it has no range. Leave it out with --where.')
    spread = _overdispersion(observed, counts, overdispersion)
    inner, outer = (_ranges(counts, level, spread.spread) for level in LEVELS)
    compared = zip(sizes.tolist(), observed.tolist(), counts.expected.tolist(), inner, outer, strict=True)
    result = Funnel(
        n=int(sizes.sum()),
        observed=int(observed.sum()),
        expected=float(counts.expected.sum()),
        observed_expected=observed_expected(int(observed.sum()), float(counts.expected.sum())),
        rate=proportion(int(observed.sum()), int(sizes.sum())),
        target=rate,
        target_given=target is not None,
        units=tuple(
            UnitComparison(unit=units.labels[code], **compare_counts(int(n), int(count), mean, *ranges))
            for code, (n, count, mean, *ranges) in zip(present, compared, strict=True)
        ),
        overdispersion=spread,
        rows=len(cohort.data),
        excluded=int((~cohort.included).sum()),
        exclusions=_with_deaths(cohort, np.where(totals, 0, columns[1])),
        table=table_name(cohort.data),
        unit=unit,
        event=event_word(event_name) or "death",
        curves=tuple(_curve(counts, rate, level, spread.spread) for level in LEVELS),
        synthetic=cohort.synthetic,
        inputs=tuple(cohort.files),
    )
    warnings += _about_rows(cohort, unit, units, columns, totals, doubtful)
    return replace(result, warnings=(*warnings, *_cautions(result)))


def _check(expected: str | None, target: float | None, overdispersion: str | None) -> None:
    if target is not None:
        as_thresholds(target, "target")
        if expected:
            raise InputError(
                "Give either --expected or --target: each says what to compare with.", field="target"
            )
    check_choice("overdispersion", overdispersion, get_args(Adjustment))


def _check_counts(cohort: Cohort, names: Sequence[str], columns: Sequence[FloatArray]) -> None:
    data = cohort.data
    for index, (name, values) in enumerate(zip(names, columns, strict=True)):
        faults = {
            "is negative": values < 0,
            "is too large for a count": values > _LARGEST_COUNT,
            "is not a whole number. The column must hold counts, not rates": (index < 2)
            & (values != np.rint(values)),
            f'is more than the row\'s "{names[0]}". Check that each option names the right column': values
            > columns[0],
        }
        for fault, rows in faults.items():
            if (wrong := rows & cohort.included).any():
                position = int(np.argmax(wrong))
                raise TableError(f"{data.place(name, position)}: {data.cells(name)[position]} {fault}.")


def _with_deaths(cohort: Cohort, deaths: FloatArray) -> tuple[Exclusion, ...]:
    return tuple(
        replace(left, events=int(np.nansum(deaths[cohort.ledger.left_out == index])))
        for index, left in enumerate(cohort.exclusions)
    )


def _overdispersion(observed: FloatArray, counts: Counts, method: Adjustment | None) -> Overdispersion:
    phi = dispersion(observed, counts)
    spread = spread_for(method, phi.estimate, counts) if method and phi.estimate is not None else Spread()
    return Overdispersion(phi, method, spread != Spread(), spread)


def _ranges(counts: Counts, level: float, spread: Spread) -> list[Range]:
    low, high = counts.limits(level, spread)
    return [Range(int(least), int(most)) for least, most in zip(np.ceil(low), np.floor(high), strict=True)]


def _curve(counts: Counts, rate: float | None, level: float, spread: Spread) -> Curve:
    """Limits at every unit's own size, so that the picture agrees with the table, and on a grid between."""
    own = counts.expected if counts.cases is None else counts.cases
    grid = np.geomspace(0.6 * own.min(), 1.08 * own.max(), 200)
    size = np.union1d(own, grid if rate is None else np.ceil(grid))
    low, high = (Counts(size) if rate is None else Counts(size * rate, size)).limits(level, spread)
    return Curve(level, size, low / size, high / size)


def _about_rows(
    cohort: Cohort,
    unit: str,
    units: Categories,
    columns: Sequence[FloatArray],
    totals: BoolArray,
    doubtful: BoolArray,
) -> Iterator[str]:
    def named(rows: BoolArray) -> str:
        return listed((f'"{units.labels[code]}"' for code in np.unique(units.codes[rows])), 5)

    used = cohort.included
    wanted = used | np.isin(
        cohort.ledger.left_out, [i for i, left in enumerate(cohort.exclusions) if not left.filtered]
    )
    if (totals & wanted).any():
        count = counted(int((totals & wanted).sum()), "row")
        yield f"Left out as a total of other rows: {count}, under {named(totals & wanted)}."
    if nameless := int((wanted & (units.codes < 0) & (columns[0] > 0)).sum()):
        yield f'Left out for having no "{unit}": {counted(nameless, "row")} with counts. Name any that is not a total.'
    if (doubtful & used).any():
        yield (
            f"Kept as a unit, though it may be a total: {named(doubtful & used)}. If it is, leave it out with "
            f'--where "{unit}!=NAME".'
        )
    missing = np.isnan(columns)
    if (gaps := wanted & ~totals & (units.codes >= 0) & missing.any(axis=0) & ~missing.all(axis=0)).any():
        yield (
            f"Rows with a missing or suppressed count were left out, for {named(gaps)}. Suppressed counts are the low "
            "ones, so the rates that remain may be too high."
        )
    if (
        repeats := used & (np.bincount(units.codes[used], minlength=len(units.labels)) > 1)[units.codes]
    ).any():
        rows = np.column_stack([units.codes, *columns])[used]
        same = len(rows) - len(np.unique(rows, axis=0))
        check = (
            f" Check for duplicates: the counts of {counted(same, 'row')} repeat another's." if same else ""
        )
        yield f"Several rows were added up for {named(repeats)}.{check}"


def _cautions(result: Funnel) -> Iterator[str]:
    spread, ratio = result.overdispersion, result.observed_expected
    if len(result.units) == 1 and result.target is not None and not result.target_given:
        yield "There is only one unit, and it is compared with its own rate. Give --target or --expected."
    if result.event == "death" and 2 * result.observed > result.n:
        yield "More than half of the patients died. Check that --deaths does not name the survivors."
    if (result.target is None or result.target_given) and (ratio.is_above(1.1) or ratio.is_below(0.9)):
        yield (
            f"The units together had {counted(result.observed, result.event)} against {result.expected:,.1f} "
            "expected. A unit may be outside its range because the expectation does not fit, not because it differs "
            "from the others."
        )
    if spread.method and spread.phi.estimate is None:
        yield f"The limits were not adjusted: overdispersion is {spread.phi.note}."
    if not spread.method and spread.phi.is_above(1):
        yield (
            "The units vary more than chance explains, even without the most extreme, so many may fall outside these "
            "limits. --overdispersion additive allows for that."
        )
