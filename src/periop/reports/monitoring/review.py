"""The report of `periop.monitor`. It names no patient."""

from collections.abc import Iterator, Sequence
from functools import partial

from periop.cohort.calendar import day_label
from periop.cohort.ledger import Exclusion
from periop.errors import counted, listed
from periop.messages import Message, Setting
from periop.monitoring.comparison import ObservedAgainstPredicted
from periop.monitoring.result import Monitoring
from periop.monitoring.tracks import Cusum, Track
from periop.reports import formats
from periop.reports.builders import builder
from periop.reports.document import Block, Bullets, Chart, Document, Section, Table, Text
from periop.reports.flow import flow_table
from periop.reports.monitoring import charts, ranges
from periop.stats.estimate import Estimate

MOST_DRAWN = 20
MOST_SIGNALS = 200
_MOST_BARS = 36
_UNITS_PER_FIGURE = 5


@builder.register
def monitoring_document(result: Monitoring) -> Document:
    subject = result.subject
    return Document(
        f"{'Mortality' if subject.event == 'death' else 'Outcome'} review",
        f"{subject.table}: {counted(result.n, subject.case)}, {day_label(result.start)} to {day_label(result.end)}. "
        f"Risks are from {subject.predictor}.",
        [
            Section("What was found", _findings(result)),
            Section("Running total (VLAD)", _vlad(result)),
            Section("Signals (CUSUM)", _signals(result)),
            Section("Predicted ranges", _ranges(result)),
            Section("Each unit over time", _unit_tracks(result)),
            Section("Change over time", _drift(result)),
            Section("Case mix", _case_mix(result)),
            Section("Rows", [_rows(result)]),
            Section("Methods", _methods(result)),
        ],
    )


def _tracks(result: Monitoring) -> Sequence[Track]:
    return (result, *result.units) if result.has_units else result.units


def _whole_and_recent(result: Monitoring) -> list[tuple[str, ObservedAgainstPredicted]]:
    if result.recent is None or result.recent_start == result.start:
        return [("Whole period", result)]
    return [("Whole period", result), (f"From {day_label(result.recent_start)}", result.recent)]


def _table(
    result: Monitoring,
    name: str,
    caption: str,
    label: str,
    rows: Sequence[tuple[str, ObservedAgainstPredicted]],
    summary: bool,
) -> Table:
    heads = (label, result.subject.case, result.subject.event)
    return ranges.comparison_table(name, caption, heads, rows, summary=summary)


def _findings(result: Monitoring) -> Iterator[Block]:
    event, case = result.subject.event, result.subject.case
    found = list(ranges.unit_findings(result.units, result.subject.unit, event)) if result.has_units else []
    found += [
        f"{label}, {counted(each.n, case)}{' in all units' * result.has_units}: {ranges.verdict(each, event)}."
        for label, each in _whole_and_recent(result)
    ]
    found += _signal_findings(result)
    if result.trend.excludes(1):
        found.append(_trend(result))
    if result.has_units and result.position.endswith("998"):
        found.append(
            f"As {event}s are outside the range for all units together, the model may not fit these patients, and a "
            "unit may be outside its range or signal for that reason alone. The commands validate and recalibrate "
            "check the model and refit it."
        )
    found += [
        f"{formats.capitalised(name)}: {counted(mark.n, case)}, or {formats.rate(mark.rate)}."
        if mark.n
        else f"{formats.capitalised(name)}: none recorded."
        for name, mark in result.marks.items()
    ]
    if result.pending.n:
        found.append(
            f"Pending, as too recent to judge: {counted(result.pending.n, case)}, with "
            f"{counted(result.pending.events, event)} so far. They are in no chart or total."
        )
    yield Bullets(found, summary=True)
    yield ranges.brief_meaning()
    tracks = _tracks(result)
    yield from ranges.small_counts(
        [*tracks, *filter(None, (each.recent for each in tracks)), *result.periods]
    )
    caption = f"Observed and expected {event}s"
    yield _table(result, "overall", caption, "", _whole_and_recent(result), summary=True)


def _signal_findings(result: Monitoring) -> Iterator[str]:
    subject = result.subject
    for odds in result.cusums:
        lead = f"The CUSUM for {odds} odds of {subject.event}"
        signalled = [track for track in _tracks(result) if track.cusums[odds].signals]
        if not signalled:
            yield f"{lead} did not signal."
        elif not result.has_units:
            verb = "signalled" if len(result.cusums[odds].runs) == 1 else "gave"
            yield f"{lead} {verb} {_when(result.cusums[odds], subject.case)}."
        else:
            named = (
                f"{'all units together' if track is result else ranges.in_prose(track.unit, subject.unit)} "
                f"({_since(track.cusums[odds])})"
                for track in sorted(signalled, key=lambda track: -len(track.cusums[odds].signals))
            )
            yield f"{lead} signalled for {listed(named, 8)}."
    if result.has_units and (alarms := sum(len(unit.cusum.signals) for unit in result.units)):
        false_alarms = sum(unit.n / unit.cusum.run_length for unit in result.units)
        yield (
            f"The units had {counted(alarms, 'signal')} of doubled odds between them; chance alone would give "
            f"about {formats.significant(false_alarms, 2)}."
        )


def _when(chart: Cusum, case: str) -> str:
    first = f"at {case} {chart.signals[0]:,} on {day_label(chart.runs[0].end)}"
    return first if len(chart.runs) == 1 else f"{len(chart.runs):,} signals, the first {first}"


def _since(chart: Cusum) -> str:
    first = day_label(chart.runs[0].end)
    return first if len(chart.runs) == 1 else f"{len(chart.runs):,} times, from {first}"


def _vlad(result: Monitoring) -> Iterator[Block]:
    event, case = result.subject.event, result.subject.case
    yield Text(
        f"The line rises with each {case} that ends well, by its predicted risk, and falls with each {event}, by one "
        "less that risk. A level line is as predicted. It wanders by chance too, so it shows when to look, and the "
        "CUSUM says whether there is evidence of a change."
    )
    crowded = max([result.observed, *(mark.n for mark in result.marks.values())]) > charts.MOST_MARKS
    note = (
        f" Marks are left off a panel that would have more than {charts.MOST_MARKS} of them."
        if crowded
        else ""
    )
    if result.recent_start != result.start:
        note = f" The recent window is shaded, and starts again from zero on the right.{note}"
    caption = f"Variable life-adjusted display. It ends at {formats.number(result.vlad[-1], 1)}.{note}"
    yield Chart("vlad", caption, partial(charts.vlad, result))


def _signals(result: Monitoring) -> Iterator[Block]:
    event, case = result.subject.event, result.subject.case
    yield Text(
        f"One chart gathers evidence that the odds of {event} have doubled, and the other that they have halved. "
        "Reaching the limit is a signal to review the cases, and the chart then starts again. Any chart signals "
        "falsely in the end; the table of limits says how often."
    )
    yield Chart("cusum", f"Risk-adjusted CUSUMs of all {case}s.", partial(charts.cusum, result), height=3)
    rows = [
        {
            "Unit": track.unit,
            "Odds": odds,
            "From": day_label(run.start),
            "Signal": day_label(run.end),
            f"{case.capitalize()}s{' in all' * (case == event)}": formats.span(run.first, run.last),
            formats.capitalised(f"{event}s"): formats.count(run.observed),
            "Expected": formats.number(run.expected, 1),
        }
        for odds in ("doubled", "halved")
        for track in _tracks(result)
        for run in track.cusums[odds].runs
    ]
    note = Message(
        "monitor.about_runs",
        "{cut}A run is picked out for being extreme, so it overstates the change.",
        "{option} lists its patients, for a local review.",
        cut=f"These are the first {MOST_SIGNALS} of {len(rows):,}. " if len(rows) > MOST_SIGNALS else "",
        option=Setting("save_cases", "FILE"),
    )
    yield Table.of("signals", "The run behind each signal", rows[:MOST_SIGNALS], note=note, labels=4)
    limits: list[list[str] | str] = []
    for odds in result.cusums:
        limits.append(f"{odds.capitalize()} odds")
        limits += [[track.unit, *_limit_cells(track.cusums[odds])] for track in _tracks(result)]
    yield Table(
        "limits",
        f"Limits, and the average number of {case}s until a signal",
        ["Unit", "Limit", "If nothing has changed", "If the odds have changed"],
        limits,
    )


def _limit_cells(chart: Cusum) -> list[str]:
    lengths = (float(f"{length:.3g}") for length in (chart.run_length, chart.detection_length))
    return [formats.number(chart.limit), *(formats.number(length, 0) for length in lengths)]


def _ranges(result: Monitoring) -> Iterator[Block]:
    subject = result.subject
    units = [(unit.unit, unit) for unit in result.units] if result.has_units else []
    if len(units) > _MOST_BARS:
        caption = f"Each unit’s {subject.event}s over those expected, on its own predicted ranges."
        yield Chart("ranges", caption, partial(charts.many_units, result))
    else:
        rows = [*units, ("All", result)] if units else _whole_and_recent(result)
        caption = "What was observed, against the ranges predicted for the same patients. An edge is inside."
        if subject.event == "death":
            caption += " A dot to the left of its range means more deaths than predicted."
        yield Chart(
            "ranges", caption, partial(charts.predicted_ranges, result, rows), height=1.1 + 0.22 * len(rows)
        )
    if units:
        yield _table(result, "units", "Each unit against its own range", subject.unit, units, summary=True)
        if result.recent_start != result.start:
            recent = [(unit.unit, unit.recent) for unit in result.units if unit.recent]
            caption = f"The same, from {day_label(result.recent_start)}"
            yield _table(result, "units-recent", caption, subject.unit, recent, summary=False)
    yield from ranges.meaning(subject.event, adjusted=True)


def _unit_tracks(result: Monitoring) -> Iterator[Block]:
    if not result.has_units:
        return
    drawn = list(result.units)
    if len(drawn) > MOST_DRAWN:
        notable = [unit for unit in drawn if unit.cusum.signals or unit.position.endswith("998")]
        drawn = notable[:MOST_DRAWN]
        yield Text(
            Message(
                "monitor.units_drawn",
                "Of {units}, {notable:,} signalled doubled odds or fell outside the 99.8% range. {which} are drawn.",
                "To see any other, add {where}.",
                units=counted(len(result.units), "unit"),
                notable=len(notable),
                which=f"The first {MOST_DRAWN}" if len(notable) > MOST_DRAWN else "Only those",
                where=Setting("where", f"{result.subject.unit}=NAME"),
            )
        )
    yield from _charts_of(result, drawn)
    if any(mark.n for mark in result.marks.values()):
        yield Table(
            "reinterventions",
            f"{result.subject.case.capitalize()}s with a reintervention, and their share (95% CI)",
            [formats.capitalised(name) for name in (result.subject.unit, *result.marks)],
            [
                [unit.unit, *(_marked(mark.n, mark.rate) for mark in unit.marks.values())]
                for unit in result.units
            ],
        )


def _marked(n: int, rate: Estimate) -> str:
    return formats.composed("{}, or {share}", formats.count(n), share=formats.rate(rate))


def unit_charts(result: Monitoring) -> Section:
    """A chart of every unit, where the report would draw only those that stand out."""
    return Section("Every unit", _charts_of(result, result.units))


def _charts_of(result: Monitoring, drawn: Sequence[Track]) -> Iterator[Chart]:
    for start in range(0, len(drawn), _UNITS_PER_FIGURE):
        units = drawn[start : start + _UNITS_PER_FIGURE]
        caption = "Each unit’s VLAD, its recent window and its CUSUMs. The vertical scales differ."
        yield Chart(
            "units", caption, partial(charts.unit_tracks, result, units), height=0.5 + 1.6 * len(units)
        )


def _trend(result: Monitoring) -> str:
    trend = result.trend
    if trend.estimate is None:
        return f"A trend is {trend.note}."
    lead = f"Beyond what the risks predict, the odds of {result.subject.event} change by a factor of"
    if trend.excludes(1):
        reading = "Either results are changing or the model is drifting."
    else:
        reading = "That is no clear evidence of a steady drift."
    return f"{lead} {formats.estimate(trend)} a year. {reading}"


def _drift(result: Monitoring) -> Iterator[Block]:
    yield Text(_trend(result))
    if len(result.periods) > 1:
        caption = f"Observed over expected {result.subject.event}s, by period. The first and last may be incomplete."
        yield Chart("periods", caption, partial(charts.periods, result), height=2.8)
        rows = [(period.period, period) for period in result.periods]
        yield _table(result, "periods", "Each period against its own range", "period", rows, summary=False)


def _case_mix(result: Monitoring) -> Iterator[Block]:
    caption = "The spread of predicted risk. A line further to the right is a riskier case mix."
    yield Chart("case-mix", caption, partial(charts.case_mix, result), height=3.2)
    bands = ("Under 1%", "1% to under 4%", "4% to under 10%", "10% or more")
    rows = (
        {
            "Unit": track.unit,
            "Mean": formats.percent(track.expected / track.n),
            "Median (quartiles)": formats.quartiles(
                (mix.lower_quartile, mix.median, mix.upper_quartile), formats.percent
            ),
            **{band: formats.percent(n / track.n) for band, n in zip(bands, mix.bands, strict=True)},
        }
        for track, mix in ((each, each.case_mix) for each in _tracks(result))
    )
    caption = f"Predicted risk, and the share of {result.subject.case}s in each band"
    note = "Where a model misjudges high risks, it is least fair to the units that have most of them."
    yield Table.of("case-mix", caption, rows, note=note)


def _rows(result: Monitoring) -> Table:
    pending = [Exclusion("pending", result.pending.n, result.pending.events)] if result.pending.n else []
    return flow_table(
        result.rows, [*result.exclusions, *pending], (result.n, result.observed), result.subject.event
    )


def _methods(result: Monitoring) -> Iterator[str]:
    event, case = result.subject.event, result.subject.case
    yield " ".join(
        [
            f"Risks are from {result.subject.predictor}.",
            *result.subject.methods,
            "Operations on the same day are in the order of the table.",
        ]
    )
    yield (
        f"Predicted ranges are exact: they come from the distribution of the number of {event}s when each {case} has "
        "its own risk (Poisson-binomial), and take those risks as right. O/E has the exact Poisson interval. The trend "
        "is a logistic regression on time, with the predicted log odds as an offset."
    )
    limits = (
        "The limit was given."
        if result.target_run_length is None
        else f"Each chart’s limit is set so that a false alarm comes once in {result.target_run_length:,.0f} {case}s "
        "on average, or less often where a lower limit would let a single one signal."
    )
    yield (
        "The CUSUMs are those of Steiner and others (Biostatistics 2000;1:441), for odds ratios of 2 and 0.5. "
        f"{limits} Run lengths are calculated by a Markov chain on each chart’s own case mix. They apply to one chart, "
        "so false alarms are more frequent among several."
    )
