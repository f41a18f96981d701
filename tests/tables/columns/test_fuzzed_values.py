"""Our own parsers give back what an independent formatter wrote, and refuse anything else with one of our errors."""

import datetime as dt
import operator
import warnings
from contextlib import contextmanager, suppress
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from periop.cohort.outcomes import read_outcome
from periop.cohort.predictions import predict_from_column
from periop.cohort.where import Condition
from periop.congenital.coding.codes import Codes
from periop.ehr.neighbourhoods import zip_key
from periop.ehr.sources.times import ANY_TIME, Clock, TimeReader
from periop.ehr.terminology.code_lists import code_key
from periop.errors import PeriopError, PeriopWarning
from periop.tables.columns.loaded import LoadedTable
from periop.tables.table import open_table
from periop.vocabulary.inputs import CategoryInput, NumberInput
from periop.vocabulary.parsing import parse_levels, parse_number
from periop.vocabulary.shared import shared_definitions, shared_input
from periop.vocabulary.spelling import DITTO_MARKS


def column(cells, name="x", **options):
    with open_table(pl.DataFrame({name: cells}, schema={name: pl.String}), [name], options) as table:
        return LoadedTable(table, [name])


@contextmanager
def refusal_allowed():
    with suppress(PeriopError), warnings.catch_warnings():
        warnings.simplefilter("ignore", PeriopWarning)
        yield


def times(data):
    return TimeReader(data.table, "x", Clock()).read(data.frame)


SHARED = [shared_input(name) for name in shared_definitions()]
CATEGORIES = [each for each in SHARED if isinstance(each, CategoryInput)]
MEASURES = [each for each in SHARED if isinstance(each, NumberInput) and each.units]
retyped = st.sampled_from([str, str.upper, str.lower, str.title, " {} ".format, "{}\xa0".format])
amounts = st.decimals(-(10**7), 10**7, places=4) | st.integers(-5000, 10**7).map(Decimal)
days = st.dates(dt.date(1907, 1, 1), dt.date(2068, 12, 31))


@given(
    st.lists(amounts, min_size=1, max_size=5),
    st.sampled_from(".,"),
    st.sampled_from(["", " ", "\xa0", "'", None]),
)
def test_numbers_in_any_convention(numbers, mark, thousands):
    thousands = {".": ",", ",": "."}[mark] if thousands is None else thousands
    cells = [f"{number:,f}".translate({ord(","): thousands, ord("."): mark}) for number in numbers]
    expected = list(map(float, numbers))
    assert column(cells, decimal=mark).numbers("x").tolist() == expected
    # Undeclared, 1.200 alone has its usual meaning.
    if thousands != ".":
        with refusal_allowed():
            assert column(cells).numbers("x").tolist() == expected


@given(
    st.data(),
    st.sampled_from(MEASURES),
    st.floats(0.05, 0.95),
    st.sampled_from(["cell", "mapping", "header"]),
)
def test_a_unit_wherever_it_is_declared(data, question, share, where):
    unit = data.draw(st.sampled_from(list(question.units)))
    written = f"{(question.min + share * (question.max - question.min)) / question.units[unit]:.4f}"
    name = f"{question.name} ({unit})" if where == "header" else question.name
    mapping = {question.name: {"unit": unit}} if where == "mapping" else None
    frame = pl.DataFrame({name: [f"{written} {unit}" if where == "cell" else written]})
    with open_table(frame, [], {"mapping": mapping}) as table:
        (read,) = LoadedTable(table, [question.name]).numbers(question.name, question)
    assert read == pytest.approx(float(written) * question.units[unit])


@given(st.integers(1, 100), st.integers(1, 19), st.sampled_from(["{}-{}", "{} – {}", "{} to {} years"]))
def test_an_age_band_holds_its_completed_years_and_no_others(low, width, form):
    lowest, highest = parse_number(shared_input("age"), form.format(low, low + width))
    assert lowest == low
    assert low + width + 0.99 < highest < low + width + 1


@given(st.data(), st.sampled_from(CATEGORIES), retyped)
def test_every_spelling_of_a_level(data, question, retype):
    position = data.draw(st.integers(0, len(question.levels) - 1))
    level = question.levels[position]
    spelling = data.draw(st.sampled_from([level.name, *level.synonyms]))
    assert parse_levels(question, retype(spelling)) == (position,)


CLEAR_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y", "%A %d %B %Y"]
ORDERED_DATES = {"%d/%m/%Y": "dmy", "%d.%m.%Y": "dmy", "%m/%d/%Y": "mdy", "%m-%d-%Y": "mdy"}


@given(st.lists(days, min_size=1, max_size=4), st.sampled_from([*CLEAR_DATES, *ORDERED_DATES]), retyped)
def test_dates_in_any_form(dates, form, retype):
    cells = [retype(day.strftime(form)) for day in dates]
    assert column(cells, date_order=ORDERED_DATES.get(form)).dates("x").tolist() == dates
    with refusal_allowed():
        assert column(cells).dates("x").tolist() == dates


@given(
    st.lists(days, min_size=1, max_size=4), st.sampled_from(["%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y", None])
)
def test_a_birth_date_as_a_bare_number_is_right_or_refused(dates, form):
    cells = [str(int(day.strftime(form)) if form else (day - dt.date(1899, 12, 30)).days) for day in dates]
    with refusal_allowed():
        assert column(cells, "dob").dates("dob").tolist() == dates


@given(days, st.times(), st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d %b %Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S"]))
def test_times_of_day(day, time, form):
    moment = dt.datetime.combine(day, time).replace(microsecond=0)
    assert times(column([moment.strftime(form)])).to_list() == [moment]


@given(
    st.lists(st.booleans(), min_size=1),
    st.sampled_from(["0 1", "0.0 1.0", "no yes", "F T", "alive dead"]),
    retyped,
)
def test_outcomes(events, words, retype):
    happened, known = read_outcome(column([retype(words.split()[event]) for event in events]), "x")
    assert happened.tolist() == events
    assert known.all()


@given(st.integers(1, 999), st.from_regex("[0-9]?[1-9]", fullmatch=True), st.sampled_from(".,"))
def test_an_icd9_code_that_became_a_number(stem, rest, mark):
    assert code_key(f"{stem}{mark}{rest}", "icd9cm") == f"{stem:03}{rest}"


SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SIGNS |= {"=": operator.eq, "!=": operator.ne}
halves = st.integers(-6, 6).map(lambda number: number / 2)


@given(
    st.lists(st.none() | halves, min_size=1), st.sampled_from(list(SIGNS)), halves, st.sampled_from(["", " "])
)
def test_a_condition_agrees_with_python(numbers, sign, value, space):
    data = column([None if number is None else f"{number:g}" for number in numbers])
    meets, fails = Condition.parse(space.join(["x", sign, f"{value:.2f}"])).test(data)
    assert meets.tolist() == [number is not None and SIGNS[sign](number, value) for number in numbers]
    assert fails.tolist() == [number is not None and not SIGNS[sign](number, value) for number in numbers]


PIECES = [
    *"0123456789.,-+/:<>=%| eE'\"\0\n٣²½",
    "  ",
    "00",
    "12",
    "31",
    "2024",
    "99999999999",
    "e308",
    "inf",
    "nan",
]
PIECES += [
    "jan",
    "mon",
    "III",
    "asa",
    "to",
    "or",
    "years",
    "g/L",
    "pm",
    "z",
    "yes",
    "NA",
    "2024-02-29",
    "25:61",
]
junk = st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text(max_size=8)
READERS = {
    "numbers": lambda data, name: data.numbers(name),
    "dates": lambda data, name: data.dates(name),
    "times": lambda data, name: TimeReader(data.table, name, Clock()).read(data.frame),
    "categories": lambda data, name: data.categories(name),
    "identifiers": lambda data, name: data.identifiers(name),
    "outcomes": read_outcome,
    "risks": lambda data, name: predict_from_column(data, name, "risk_percent"),
    "markers": lambda data, name: predict_from_column(data, name, "marker"),
    "codes": lambda data, name: Codes.read([data.cells(name)]),
    "keys": lambda data, name: [(code_key(text, "icd9cm"), zip_key(text)) for text in data.texts(name)[0]],
}
names = st.sampled_from(["x", "age", "asa", "judgement", "dob"])


@pytest.mark.parametrize("reader", READERS)
@given(cells=st.lists(st.none() | junk, min_size=1, max_size=3), name=names)
def test_junk_is_read_or_refused_but_raises_nothing_else(reader, cells, name):
    with refusal_allowed():
        assert READERS[reader](column(cells, name), name) is not None


@given(st.lists(st.none() | junk, min_size=1, max_size=3), names, st.sampled_from(list(SIGNS)), junk)
def test_no_row_both_meets_and_fails_a_junk_condition(cells, name, sign, value):
    with refusal_allowed():
        meets, fails = Condition.parse(name + sign + value).test(column(cells, name))
        assert not (meets & fails).any()


@given(junk)
def test_a_number_is_read_alike_in_a_table_and_alone(text):
    """A table has a fast path, which must accept no more and no less."""
    assume(text.lower() not in DITTO_MARKS)  # these stop the whole table
    question = shared_input("haemoglobin")
    responses = column([text], decimal=".").responses("x", question)
    try:
        alone = parse_number(question, text, decimal=".")
    except PeriopError:
        assert responses.problems.present[0]
    else:
        answers = responses.answers
        assert not responses.problems.present[0]
        assert (None if answers.missing[0] else (answers.low[0], answers.high[0])) == alone


@given(days, st.integers(0, 99), st.integers(0, 99))
def test_an_impossible_time_of_day_is_not_carried_into_the_next_day(day, hour, minute):
    assume(hour > 24 or minute > 59 or (hour == 24 and minute))
    assert times(column([f"{day:%d %b %Y} {hour}:{minute:02}"])).to_list() == [ANY_TIME]
