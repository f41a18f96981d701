"""`funnel`: each unit's deaths against the range that chance would give it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack, get_args

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.cohort.load import load_cohort
from periop.cohort.options import CohortOptions
from periop.cohort.units import check_unit_count, units_among
from periop.errors import InputError, TableError, counted
from periop.messages import Message, Setting
from periop.monitoring.comparison import LEVELS, PredictedRange, UnitComparison, compare_counts
from periop.monitoring.funnel import patients
from periop.monitoring.funnel.counts import CountColumns, CountRows, read_rows
from periop.monitoring.funnel.result import Curve, Funnel, Overdispersion
from periop.monitoring.reading import PATIENT_COLUMNS, Sources, event_word, one_predictor, predictor_name
from periop.options import check_choice, spelled_out
from periop.stats.checks import as_thresholds
from periop.stats.funnel_limits import Adjustment, Counts, ExtraVariance, dispersion, spread_for
from periop.stats.proportions import observed_expected, proportion
from periop.tables.options import TableSource
from periop.tables.writing.files import FilePath
from periop.validation.naming import table_name


class _Compared(NamedTuple):
    units: tuple[UnitComparison, ...]
    counts: Counts
    rate: float | None
    overdispersion: Overdispersion


@spelled_out(CohortOptions)
def funnel(
    table: TableSource,
    *,
    unit: str,
    cases: str | None = None,
    deaths: str | None = None,
    expected: str | None = None,
    expected_percent: str | None = None,
    outcome: str | None = None,
    model: Sources = None,
    risk: Sources = None,
    risk_percent: Sources = None,
    event: object = None,
    assume_normal: bool = False,
    procedures: FilePath | None = None,
    target: float | None = None,
    overdispersion: Adjustment | None = None,
    event_name: str | None = None,
    where: str | Sequence[str] = (),
    as_given: bool = False,
    skip_unknown: bool = False,
    **options: Unpack[CohortOptions],
) -> Funnel:
    """Compare each unit's deaths with exact 95% and 99.8% limits.

    The limits are Poisson about the ``expected`` deaths, or about those that the rate ``expected_percent`` gives.
    Without either they are binomial about the ``target`` rate, which is by default that of all the units together.
    A unit's rows are added up, and rows of totals are left out. ``as_given`` accepts a column that seems to be on
    another scale, and ``skip_unknown`` leaves out rows with no name or a suppressed count even where that matters.

    For a table with a row for each patient, give the ``outcome`` in place of ``cases`` and ``deaths``, and for case
    mix a ``model`` or a column of risks. Each unit then has a ``shrunken_odds_ratio`` too.
    """
    risks = {"model": model, "risk": risk, "risk_percent": risk_percent}
    sources = {name: source for name, source in risks.items() if source is not None}
    counts = {"cases": cases, "deaths": deaths, "expected": expected, "expected_percent": expected_percent}
    _check(overdispersion, target, expected=expected, expected_percent=expected_percent, **sources)
    if outcome is not None:
        _refuse_options("a row for each patient", Setting("outcome"), **counts)
        predictors = [one_predictor(**risks)] if sources else []
        cohort = load_cohort(
            table,
            options,
            outcome=outcome,
            event=event,
            predictors=predictors,
            columns=[unit],
            optional_columns=PATIENT_COLUMNS,
            risks_alone=True,
            where=where,
            assume_normal=assume_normal,
            procedures=procedures,
        )
        word = event_word(event_name) or patients.event_of(cohort, outcome)
        rows = patients.read_patients(
            cohort, unit, word, counts_repeats=as_given or options.get("duplicates") == "keep"
        )
    elif cases is not None and deaths is not None:
        scoring = {"event": event, "assume_normal": assume_normal or None, "procedures": procedures}
        _refuse_options("counts for each unit", Setting("cases"), **sources, **scoring)
        columns = CountColumns(
            unit=unit, cases=cases, deaths=deaths, expected=expected or expected_percent, is_rate=not expected
        )
        cohort = load_cohort(
            table,
            {**options, "keep_totals": True},
            columns=[unit, *columns.numeric],
            every_column=True,
            identifiers=[unit],
            recurring=True,
            where=where,
        )
        word = event_word(event_name) or "death"
        rows = read_rows(
            cohort, columns, options.get("totals"), word, as_given=as_given, skip_unknown=skip_unknown
        )
    else:
        raise InputError(
            "funnel.no_counts",
            "Give {cases} and {deaths} for a table of counts, or {outcome} for a table with a row for each patient.",
            cases=Setting("cases"),
            deaths=Setting("deaths"),
            outcome=Setting("outcome"),
        )
    prediction = next(iter(cohort.predictions), None)
    names = (unit, prediction.name if prediction else expected or expected_percent)
    used = rows.cohort.included
    found = _compare(rows, used, rows.deaths, names, target, overdispersion)
    if rows.suppressed.any() and not skip_unknown:
        for bound in rows.bounds:
            _require_same(
                found, _compare(rows, used | rows.suppressed, bound, names, target, overdispersion), rows
            )
    n, observed, mean = (
        int(rows.cases[used].sum()),
        int(rows.deaths[used].sum()),
        float(found.counts.expected.sum()),
    )
    result = Funnel(
        n=n,
        observed=observed,
        expected=mean,
        observed_expected=observed_expected(observed, mean),
        rate=proportion(observed, n),
        target=found.rate,
        target_given=target is not None,
        units=found.units,
        overdispersion=found.overdispersion,
        between_units=None,
        predictor=predictor_name(prediction) if prediction else None,
        rows=len(used),
        excluded=int((~used).sum()),
        exclusions=rows.exclusions,
        table=table_name(cohort.data),
        unit=unit,
        event=word,
        curves=tuple(
            _curve(found.counts, found.rate, level, found.overdispersion.spread) for level in LEVELS
        ),
        synthetic=cohort.synthetic,
        inputs=tuple(cohort.files),
        reading=cohort.reading,
    )
    result = replace(result, warnings=(*rows.warnings, *_cautions(result, outcome)))
    return result if outcome is None else patients.with_odds_ratios(result, rows)


def _refuse_options(layout: str, reason: Setting, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(
            "funnel.other_layout",
            "{option} does not go with {reason}, which is for a table with {layout}.",
            option=Setting(given[0]),
            reason=reason,
            layout=layout,
            field=given[0],
        )


def _check(overdispersion: str | None, target: float | None, **standards: object) -> None:
    standards["target"] = target
    if target is not None:
        as_thresholds(target, "target")
    if len(given := [name for name, value in standards.items() if value is not None]) > 1:
        raise InputError(
            "funnel.two_standards",
            "Give either {options}: each says what to compare with.",
            options=list(map(Setting, given)),
            field=given[-1],
        )
    check_choice("overdispersion", overdispersion, get_args(Adjustment))


def _compare(
    rows: CountRows,
    used: BoolArray,
    deaths: FloatArray,
    names: tuple[str, str | None],
    target: float | None,
    method: Adjustment | None,
) -> _Compared:
    """``names`` are those of the units' column, and of what gives the expected deaths."""
    unit, expectation = names
    chosen = units_among(rows.units, used)
    codes, labels = chosen.codes, chosen.labels
    check_unit_count(len(labels), unit)

    def summed(values: FloatArray) -> FloatArray:
        return np.bincount(codes, values[used]).astype(np.float64)

    sizes, observed, rate = summed(rows.cases), summed(deaths), None
    if rows.expected is None:
        rate = target or float(observed.sum() / sizes.sum())
        counts = Counts(sizes * rate, sizes)
    elif not (counts := Counts(summed(rows.expected))).expected.all():
        label = labels[int(np.argmin(counts.expected))]
        raise TableError(
            "funnel.none_expected",
            '"{column}" is 0 for "{unit}", so it has no range.',
            "Leave it out with {where}.",
            column=expectation,
            unit=label,
            where=Setting("where", f"{unit}!={label}"),
        )
    spread = _overdispersion(observed, counts, method)
    inner, outer = (_ranges(counts, level, spread.spread) for level in LEVELS)
    units = tuple(
        UnitComparison(unit=label, **compare_counts(int(n), int(count), mean, *ranges))
        for label, n, count, mean, *ranges in zip(
            labels, sizes.tolist(), observed.tolist(), counts.expected.tolist(), inner, outer, strict=True
        )
    )
    return _Compared(units, counts, rate, spread)


def _require_same(found: _Compared, with_suppressed: _Compared, rows: CountRows) -> None:
    """Suppressed counts are the low ones, so leaving them out can put a unit outside its range, or inside it."""
    positions = {each.unit: each.position for each in with_suppressed.units}
    if moved := next((each.unit for each in found.units if each.position != positions[each.unit]), None):
        raise TableError(
            "funnel.suppressed_counts_matter",
            '{table}: whether "{unit}" is outside its range depends on deaths that are missing or suppressed (first: '
            "row {row}). Fill them in, or use figures for a longer period.",
            "To leave those rows out all the same, add {override}.",
            table=rows.cohort.data.table.name,
            unit=moved,
            row=int(rows.cohort.data.row_numbers[rows.suppressed][0]),
            override=Setting("skip_unknown", True),
        )


def _overdispersion(observed: FloatArray, counts: Counts, method: Adjustment | None) -> Overdispersion:
    phi = dispersion(observed, counts)
    spread = (
        spread_for(method, phi.estimate, counts) if method and phi.estimate is not None else ExtraVariance()
    )
    return Overdispersion(phi, method, spread != ExtraVariance(), spread)


def _ranges(counts: Counts, level: float, spread: ExtraVariance) -> list[PredictedRange]:
    low, high = counts.limits(level, spread)
    return [
        PredictedRange(int(least), int(most))
        for least, most in zip(np.ceil(low), np.floor(high), strict=True)
    ]


def _curve(counts: Counts, rate: float | None, level: float, spread: ExtraVariance) -> Curve:
    """Limits at every unit's own size, so that the picture agrees with the table, and on a grid between."""
    own = counts.expected if counts.cases is None else counts.cases
    grid = np.geomspace(0.6 * own.min(), 1.08 * own.max(), 200)
    size = np.union1d(own, grid if rate is None else np.ceil(grid))
    low, high = (Counts(size) if rate is None else Counts(size * rate, size)).limits(level, spread)
    return Curve(level, size, low / size, high / size)


def _cautions(result: Funnel, outcome: str | None) -> Iterator[Message]:
    spread, ratio = result.overdispersion, result.observed_expected
    if len(result.units) == 1 and result.target is not None and not result.target_given:
        yield Message(
            "funnel.one_unit",
            "There is only one unit, and it is compared with its own rate.",
            "Give {standards}.",
            standards=[Setting("target"), Setting("expected" if outcome is None else "model")],
        )
    if result.event == "death" and 2 * result.observed > result.n:
        yield Message(
            "funnel.most_died",
            "More than half of the patients died.",
            "Check that {deaths} does not name the survivors.",
            deaths=Setting("deaths" if outcome is None else "event"),
        )
    if (result.target is None or result.target_given) and (ratio.is_above(1.1) or ratio.is_below(0.9)):
        yield Message(
            "funnel.expectation_misfits",
            "The units together had {observed} against {expected:,.1f} expected. A unit may be outside its range "
            "because the expectation does not fit, not because it differs from the others.",
            observed=counted(result.observed, result.event),
            expected=result.expected,
        )
    if spread.method and spread.phi.estimate is None:
        yield Message(
            "funnel.not_adjusted",
            "The limits were not adjusted: overdispersion is {why}.",
            why=spread.phi.note,
        )
    if not spread.method and spread.phi.is_above(1):
        yield Message(
            "funnel.overdispersed",
            "The units vary more than chance explains, even without the most extreme, so many may fall outside these "
            "limits.",
            "{option} allows for that.",
            option=Setting("overdispersion", "additive"),
        )
