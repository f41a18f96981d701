"""A unit's rows are added up, so they must count different patients, as rolling three-year figures do not."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, permutations
from typing import get_args

import polars as pl
import polars.selectors as cs

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.load import Cohort
from periop.cohort.periods import parse_period
from periop.errors import InputError, TableError, listed
from periop.messages import Setting
from periop.tables.columns.categories import Categories
from periop.tables.layout.header import ROW
from periop.tables.options import DateOrder
from periop.vocabulary.inputs import CategoryInput
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.responses import read_choices
from periop.vocabulary.shared import shared_input_called
from periop.vocabulary.spelling import is_missing, plain

_Span = tuple[float, float]
_YEAR = 365
_MOST_PERIODS = 1000
_YEARS = re.compile(r"(?:fy ?)?(?P<first>(?:19|20)\d\d) ?(?:[-/]|to) ?(?P<last>(?:19|20)?\d\d)")
_MONTHS = re.compile(
    r"(?:q[1-4]:? )?(?P<first>[a-z]{3,9}) ?(?:[-/]|\bto\b) ?(?P<last>[a-z]{3,9})(?:[-, ]+'?(?P<year>(?:19|20)?\d\d))?"
)
_ENDING = re.compile(
    r"(?:rolling )?(?:(?P<n>\d+)[ -])?(?P<step>month|year)s? (?:to|ending|ended) (?P<end>.+)"
)
_RUNNING = re.compile(r"(?i)(?<![a-z])(?:ytd|year.to.date|cumulative|rolling|running total)(?![a-z])")
_MEASURE = re.compile(r"(?i)measure|indicator|metric|outcome|endpoint|version|horizon")
_FEWEST_UNITS = 3
_START, _END = (
    re.compile(rf"(?i)(?<![a-z])(?:{words})|(?:{words})$") for words in ("start|from|begin", r"end|to\b")
)
_OF_TIME = re.compile(r"(?i)year|period|date|month|quarter|time|window|\b(?:fy|yr|start|end|from|to)\b")
_PART_OF_YEAR = re.compile(
    r"(?:(?:fy ?)?\d{4}(?:[-/]\d\d)? )?(?:(?:q|quarter |h)[1-4]|w(?:eek |k)?\d\d?)(?: \d{4}(?:[-/]\d\d)?)?|fy ?\d+"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(?:[- ]\d\d)?"
)
_REMARK = re.compile(r" ?(?:[(\[][^)\]]*[)\]]|[*†‡]+)$")
_ONE_EACH = re.compile(
    r"(?i)^(?:hospital|site|cent(?:re|er)|facility|provider|trust|unit|ward|team|region|surgeon|consultant|physician"
    r"|operator)[ _]?(?:name|code|id)?$"
)
_CLASSIFYING = re.compile(
    r"(?i)^(?:procedure|operation|surgery|special+i?ty|admission|ethnic|deprivation|imd|urgency|priority)(?:ity)?"
    r"[ _]?(?:name|code|type|group|method|quintile|decile)?$"
)
_INCLUSIVE = {"all", "any", "both", "total", "overall", "combined", "including", "incl", "revised"}
_SCALES = ("sex", "urgency", "asa", "severity", "specialty")


def refuse_overlaps(
    cohort: Cohort, unit: str, units: Categories, counted: Mapping[str, FloatArray], several: BoolArray
) -> None:
    """``several`` are the rows that share a unit. ``counted`` has the cases and then the deaths, by heading."""
    if not several.any():
        return
    assert cohort.every_column is not None
    rows = cohort.every_column.filter(several).select(
        cs.string() | cs.temporal() - cs.duration() | cs.numeric()
    )
    # Two spellings of a unit's name do not show that its rows count different patients.
    rows = rows.with_columns(pl.lit("").alias(cohort.data.entry(unit).column or unit))
    others = rows.drop(ROW, *counted, strict=False).select(pl.all().cast(pl.String).fill_null(""))
    codes, counts = units.codes[several], {name: values[several] for name, values in counted.items()}
    for at, why in chain(
        _in_periods(others, codes), _by_labels(others, codes, counts), _by_counts(codes, counts)
    ):
        raise TableError(
            "funnel.overlapping_rows",
            '{table}, row {row}: {why}, so adding up the rows of "{unit}" would count patients twice.',
            "Choose one period or measure with {where}.",
            "If they count different patients, add {override}.",
            table=cohort.data.table.name,
            row=int(cohort.data.row_numbers[several][at]),
            why=why,
            unit=units.labels[codes[at]],
            where=Setting("where"),
            override=Setting("as_given", True),
        )
    apart = pl.DataFrame([pl.Series(ROW, codes), *_dividing(others)])
    if (alike := apart.is_duplicated()).any():
        first = int(alike.arg_true()[0])
        own = others.filter(alike & (apart[ROW] == codes[first]))
        differing = [cells.name for cells in own if cells.n_unique() > 1]
        raise TableError(
            "funnel.rows_may_overlap",
            '{table}, row {row}: "{unit}" has several rows, and nothing shows that they count different patients, as '
            "plain periods would.{differing}",
            "Choose one row for each unit and period with {where}.",
            "If they count different patients, add {override}.",
            table=cohort.data.table.name,
            row=int(cohort.data.row_numbers[several][first]),
            unit=units.labels[codes[first]],
            differing=f" They differ in: {listed(differing, 5)}." if differing else "",
            where=Setting("where"),
            override=Setting("as_given", True),
        )


def _dividing(others: pl.DataFrame) -> Iterator[pl.Series]:
    """The columns in which a patient has one value: period, place, surgeon, procedure, band, or a scale such as sex."""
    for cells in others:
        labels = cells.unique().to_list()
        valued = [label for label in labels if not is_missing(label)]
        is_few = len(labels) <= min(len(cells) / 2, _MOST_PERIODS)
        is_timed = _OF_TIME.search(cells.name) is not None
        if _ONE_EACH.search(cells.name) or (
            is_few and _CLASSIFYING.search(cells.name) and _are_plain(valued)
        ):
            yield cells
        elif is_timed or is_few:
            if periods := _as_periods(labels, is_timed=is_timed):
                yield cells.replace_strict(periods)
            elif _are_levels(valued) or _are_bands(valued):
                yield cells


def _as_periods(labels: Sequence[str], *, is_timed: bool) -> dict[str, str] | None:
    """The period that each label names, if all do. "2024 (revised)" is 2024 again."""
    for order in get_args(DateOrder):
        found = {}
        for label in labels:
            text = _REMARK.sub("", plain(label))
            is_part = _PART_OF_YEAR.fullmatch(text) or (is_timed and text.isdigit())
            if not (period := text if is_part else _span(text, order)):
                break
            found[label] = str(period)
        else:
            return found
    return None


def _are_plain(labels: Sequence[str]) -> bool:
    """Whether no label takes in another, as "PCI" or "All PCI" does "Emergency PCI". A total hip is no total."""
    words = [set(re.findall(r"(?!total \w+ \w)\b\w+", plain(label))) for label in labels]
    return not any(each & _INCLUSIVE for each in words) and not any(a <= b for a, b in permutations(words, 2))


def _are_levels(labels: Sequence[str]) -> bool:
    """Whether they are different levels of one of the scales that the models share."""
    for scale in map(shared_input_called, _SCALES):
        assert isinstance(scale, CategoryInput)
        found = read_choices(scale, labels)
        ranks = found.answers.as_ranks()
        if not found.problems and _are_apart(zip(ranks.low, ranks.high + 1, strict=True)):
            return not any(label.isdigit() for label in labels)
    return False


def _are_bands(labels: Sequence[str]) -> bool:
    """Whether they are ranges, such as of age, that do not overlap."""
    try:
        bands = [parse_quantity(label, ".") for label in labels]
    except InputError:
        return False
    return any(each.low < each.high for each in bands) and _are_apart((each.low, each.high) for each in bands)


def _are_apart(spans: Iterable[_Span]) -> bool:
    return all(one[1] <= other[0] for one, other in pairwise(sorted(spans)))


def _in_periods(others: pl.DataFrame, units: IntArray) -> Iterator[tuple[int, str]]:
    """Each of these three gives the position of a row that overlaps another, and why it seems to."""
    for labels in _periods(others):
        readings = (
            {label: _span(label, order) for label in labels.unique()} for order in get_args(DateOrder)
        )
        # Periods end on the 30th or 31st, which settles the order of day and month.
        spans = max(readings, key=lambda each: sum(map(bool, each.values())))
        found = sorted((units[at], span, at) for at, label in enumerate(labels) if (span := spans[label]))
        for (unit, span, at), (next_unit, next_span, next_at) in pairwise(found):
            if unit == next_unit and span != next_span and next_span[0] < span[1]:
                yield at, f'"{labels[at]}" overlaps "{labels[next_at]}"'
        # One unit alone has a period twice, as when a corrected return is added to the first.
        again = [at for one, (*other, at) in pairwise(found) if list(one[:2]) == other]
        kinds = others.select(name for name in others.columns if others[name].n_unique() <= len(others) / 2)
        if kinds.width and 0 < 10 * len(again) < len(found):
            twice = kinds.with_columns(pl.Series(ROW, units), labels.alias("")).is_duplicated()
            yield from ((at, f'"{labels[at]}" is there twice') for at in again if twice[at])


def _by_labels(
    others: pl.DataFrame, units: IntArray, counts: Mapping[str, FloatArray]
) -> Iterator[tuple[int, str]]:
    parting = [cells for cells in others if len(set(zip(units, cells, strict=True))) > len(set(units))]
    labels = [
        (at, cells[at])
        for cells in parting
        if cells.n_unique() <= len(cells) / 2
        for at in cells.arg_unique()
    ]
    for at, text in [*((0, name) for name in counts), *labels]:
        if _RUNNING.search(text):
            yield at, f'"{text}" takes in earlier rows'
    for cells in parting:
        if _MEASURE.search(cells.name) and cells.n_unique() <= len(cells) / 2:
            yield 0, f'the rows differ in "{cells.name}"'


def _by_counts(units: IntArray, counts: Mapping[str, FloatArray]) -> Iterator[tuple[int, str]]:
    counted = list(counts.values())
    table = pl.DataFrame({"unit": units, "cases": counted[0], "deaths": counted[-1]})
    cases, deaths = pl.col("cases"), pl.col("deaths")
    each = table.group_by("unit").agg(
        size=cases.first(),
        is_same=(cases.n_unique() == 1) & (cases.first() % 10 > 0),
        grows=(cases.diff() > 0).all()
        & (deaths.diff() >= 0).all()
        & (cases.last() > 0.7 * pl.len() * cases.first()),
        rows=pl.len(),
    )
    if each.filter("is_same")["size"].n_unique() >= max(_FEWEST_UNITS, each.height / 2):
        yield 0, "a unit has the same cases in all its rows"
    if each["grows"].all() and (each["rows"] - 2).sum() >= 2 * _FEWEST_UNITS:
        yield 0, "the counts grow as running totals do"


def _periods(others: pl.DataFrame) -> Iterator[pl.Series]:
    """Each column that may name periods, and the first and last days together if they have a column each."""
    few = [cells for cells in others if cells.n_unique() <= _MOST_PERIODS]
    yield from (cells for cells in few if _OF_TIME.search(cells.name) or cells.n_unique() <= len(cells) / 2)
    starts, ends = ([cells for cells in few if words.search(cells.name)] for words in (_START, _END))
    if starts and ends:
        yield starts[0] + " to " + ends[0]


def _span(label: str, order: DateOrder | None = None) -> _Span | None:
    """The first and last days. Two years running, as in 2023/24, are a financial year."""
    text = re.sub(r"(?<=\d) 00:00:00(?:\.0+)?", "", _REMARK.sub("", plain(label))).replace("–", "-")
    # 2008-11 may be a month.
    if (years := _YEARS.fullmatch(text)) and int(years["last"]) > 12:
        first = int(years["first"])
        if (more := (int(years["last"]) - first) % 100) == 1:
            return _between(f"{first}-04-01", f"{first + 1}-03-31")
        if 1 < more <= 10:
            return _between(f"{first}", f"{first + more}")
    if (ending := _ENDING.fullmatch(text)) and (end := _span(ending["end"], order)):
        return end[1] + 5 - int(ending["n"] or 1) * _YEAR / (12 if ending["step"] == "month" else 1), end[1]
    if months := _MONTHS.fullmatch(text):
        # The year is the last month's, as in Nov-Jan 2024. With none, any year shows whether two overlap.
        year = int(("20" + (months["year"] or "01"))[-4:])
        spans = (
            _between(f"{months['first']} {each}", f"{months['last']} {year}") for each in (year, year - 1)
        )
        return next(filter(None, spans), None)
    if whole := parse_period(text, order):
        return whole
    cuts = re.finditer(r" ?(?:-|\bto\b|\bthrough\b) ?", text[:60])
    return next(filter(None, (_between(text[: cut.start()], text[cut.end() :], order) for cut in cuts)), None)


def _between(first: str, last: str, order: DateOrder | None = None) -> _Span | None:
    if (start := _span(first, order)) and (end := _span(last, order)) and start[0] <= end[0]:
        return start[0], end[1]
    return None
