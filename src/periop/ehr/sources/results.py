"""Laboratory results as a source writes them, in standard units or with the cause of their being unread."""

import math
import re
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl

from periop.ehr.records import EVERYTHING
from periop.ehr.sources.concepts import (
    EITHER,
    LOST_SPECIMEN,
    OTHER_SPECIMEN,
    PART,
    Concept,
    answers_for,
    concept_in,
)
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology import names
from periop.ehr.terminology.codings import IRRELEVANT, Coding
from periop.ehr.terminology.lab_tests import Assay, Conversion
from periop.ehr.terminology.lookups import Lookups
from periop.ehr.terminology.translation import Translator
from periop.errors import InputError
from periop.tables.columns.distinct import per_value
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.spelling import is_missing, level_key

OTHER_TEST = "a test that is not in laboratory.csv"
NO_RESULT, UNKNOWN_TEST, NOT_A_NUMBER = "no result", "a test that is not understood", "no number"
_FLAG = r"(?:[(\[]? ?(?:hh?|ll?|hi|lo|high|low|a|aa|abnormal|n|normal|critical|crit|c) ?[)\]]?|[*!↑↓]+)"
_FLAGS = re.compile(rf"^(?:{_FLAG} )+|(?<=[\d ])(?: ?{_FLAG})+$", re.IGNORECASE)


class _Reading(NamedTuple):
    """What a test's codings and unit come to. ``test`` may be only what an unread result is called."""

    concept: Concept
    unit: str
    assay: Assay | None = None
    conversion: Conversion | None = None
    test: str | None = None
    cause: str | None = None


class ResultReader:
    def __init__(self, lookups: Lookups, quality: Quality) -> None:
        self._lookups, self._quality = lookups, quality
        self._reading = partial(_translated, lookups.translator)

    def read(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Without other tests and those never done. A row with a ``cause`` has the codes that it came with."""
        readings, at = answers_for(self._reading, rows["test"], rows["unit"])
        rows = rows.hstack([at.alias("at")])
        is_other = pl.Series([each.cause == OTHER_TEST for each in readings], dtype=pl.Boolean)[at]
        if is_other.any() or rows["value"].has_nulls():
            rows = self._quality.keep(
                "labs", rows, {OTHER_TEST: pl.lit(is_other), NO_RESULT: pl.col("value").is_null()}
            )
        at, written = rows["at"], rows["value"]
        found = pl.DataFrame(list(map(_columns, readings)), _COLUMNS, orient="row")[at]
        numbers = written.cast(pl.Float64, strict=False).fill_nan(None)
        values = numbers * found["factor"] + found["offset"]
        if numbers.has_nulls() and written.dtype == pl.String:
            worded = numbers.is_null().arg_true()
            texts = rows[worded].select("test", "unit", "value")
            values = values.scatter(worded, per_value(self._worded, pl.Float64(), *texts))
        values = values.round(9)
        rows = rows.with_columns(value=values, test=found["test"])
        is_read = (values >= found["low"]) & (values <= found["high"])
        if is_read.all(ignore_nulls=False):
            return rows
        unread = is_read.ne_missing(True).arg_true()
        has_number = written.cast(pl.String).str.contains(r"\d")
        self._note(readings, at.filter(values.is_null()), at.filter(values.is_null() & has_number))

        def cause(position: str, number: str, value: str, is_numeric: str) -> str:
            reading = readings[int(position)]
            if reading.assay and value:
                return reading.assay.fault(float(number or value), reading.unit)
            is_wordy = reading.assay and is_numeric != "true"
            return NOT_A_NUMBER if is_wordy else reading.cause or NOT_A_NUMBER

        causes = per_value(
            cause, pl.String(), *(each[unread].cast(pl.String) for each in (at, numbers, values, has_number))
        )
        shown = pl.DataFrame([each.concept.shown for each in readings], list(Coding._fields), orient="row")
        blank = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        return rows.with_columns(*shown[at], cause=blank.scatter(unread, causes), about="test")

    def _note(self, readings: list[_Reading], positions: pl.Series, numeric: pl.Series) -> None:
        unknown = {at: each.concept for at, each in enumerate(readings) if not each.assay}
        units = {
            at: Concept((Coding(each.assay.test.name, each.unit),))
            for at, each in enumerate(readings)
            if each.assay and not each.conversion
        }
        self._quality.note_each("test", unknown, positions)
        self._quality.note_each("unit", units, numeric)

    def _worded(self, codes: str, units: str, text: str) -> float | None:
        """A result such as "<5", "1.8 H" or "1.8 mg/dL". One beyond the assay's range takes its limit."""
        reading = self._reading(codes, units)
        if reading.assay is None:
            return None
        if not any(map(str.isdigit, text)):
            text = self._lookups.values.meaning("result", text) or text
        try:
            low, high, _, unit = parse_quantity(_FLAGS.sub("", text[:100]).strip())
        except InputError:
            return None
        conversion = self._lookups.translator.conversion(reading.assay, unit) if unit else reading.conversion
        limits = {limit for limit in (low, high) if math.isfinite(limit)}
        # "2+" is a strip's grade, not a concentration.
        is_plain = (
            len(limits) == 1 and "+" not in text and (not reading.unit or conversion == reading.conversion)
        )
        if not (conversion and is_plain):
            return None
        value = conversion.of(limits.pop())
        return (
            value
            if low == high or reading.assay.test.may_end_at(value, above=high > low > -math.inf)
            else None
        )


@lru_cache(maxsize=2**17)
def _translated(translator: Translator, codes: str, units: str) -> _Reading:
    """``units`` are spellings, best first, or with ``PART`` between them two that must agree."""
    concept, spellings = concept_in(codes), units.replace(PART, EITHER).split(EITHER)
    reading = _Reading(concept, next(filter(None, spellings), ""))
    assay = translator.test([*map(_sound, concept.codings)], concept.category)
    if (
        isinstance(assay, Assay)
        and len(concept.codings) > 1
        and not translator.local.of("test", concept.codings)
    ):
        assay, *rivals = _likeliest(translator, assay, concept, spellings)
        if rivals:
            return reading._replace(test=EVERYTHING, cause=UNKNOWN_TEST)
    is_of_urine = isinstance(assay, Assay) and assay.test.name.startswith("urine")
    if not is_of_urine and (
        OTHER_SPECIMEN in concept.category
        or (isinstance(assay, Assay) and _names_other_specimen(translator, concept))
    ):
        return reading._replace(cause=OTHER_TEST)
    if assay == IRRELEVANT:
        named = _test_behind_code(translator, concept, spellings)
        return reading._replace(test=named, cause=UNKNOWN_TEST if named else OTHER_TEST)
    if assay and LOST_SPECIMEN in concept.category:
        return _Reading(Concept(concept.codings), reading.unit, test=assay.test.name, cause=UNKNOWN_TEST)
    if assay is None and concept.codings and all(is_missing(c.code + c.display) for c in concept.codings):
        # Unlike a local code, a name that is lost may hide a later result of a test that was read.
        return reading._replace(test=EVERYTHING, cause=UNKNOWN_TEST)
    if assay is None:
        return reading._replace(test=_test_named(translator, concept), cause=UNKNOWN_TEST)
    if PART in units and len({translator.conversion(assay, each) for each in spellings} - {None}) > 1:
        spellings = [" or ".join(spellings)]
        reading = reading._replace(unit=spellings[0])
    name, conversion = assay.test.name, translator.conversion(assay, *spellings)
    fault = f'{name} in an unknown unit, "{reading.unit[:20]}"' if reading.unit else f"{name} with no unit"
    return reading._replace(
        assay=assay, conversion=conversion, test=name, cause=None if conversion else fault
    )


def _names_other_specimen(translator: Translator, concept: Concept) -> bool:
    """Laboratories often give a drain's creatinine the code of the blood's."""
    shown = (each.display for each in concept.codings if each.display)
    return any(
        names.is_surely_other_specimen(each) and not names.is_of_blood(each) for each in shown
    ) and not translator.local.of("test", concept.codings)


def _test_behind_code(translator: Translator, concept: Concept, units: list[str]) -> str | None:
    """The test that a result's name and unit point to, if its code is one that we cannot look up."""
    if not translator.is_unexplained(concept.codings) or not (named := _test_named(translator, concept)):
        return None
    if translator.local.of("test", concept.codings) or translator.local.covers("test", *concept):
        return None
    return named if translator.conversion(translator.laboratory.assays[level_key(named)], *units) else None


def _likeliest(translator: Translator, first: Assay, concept: Concept, units: list[str]) -> list[Assay]:
    """Of the tests that a result's codes name, those that fit its unit, and then its text."""
    found = {first.test.name: first}
    for coding in concept.codings:
        if re.search(r"\d", coding.code) and isinstance(assay := translator.test([coding]), Assay):
            found.setdefault(assay.test.name, assay)
    fitting = [each for each in found.values() if translator.conversion(each, *units)] or [*found.values()]
    named = _test_named(translator, Concept(tuple(each for each in concept.codings if not each.code)))
    return [each for each in fitting if each.test.name == named] or fitting


def _test_named(translator: Translator, concept: Concept) -> str | None:
    """A name is not enough to use a result, but it says which test is in doubt."""
    named = (names.blood_test_named(each.display or each.code) for each in concept.codings)
    assays = (translator.laboratory.assays.get(level_key(name)) for name in named if name)
    return next((assay.test.name for assay in assays if assay), None)


def _sound(coding: Coding) -> Coding:
    """A word where a standard system's code should be is not one of its codes, and must not pass for another test."""
    system, code = coding[:2] if coding.system or ":" not in coding.code else coding.code.split(":", 1)
    return coding._replace(code="") if system and is_missing(code) else coding


_COLUMNS = {"test": pl.String(), **dict.fromkeys(("factor", "offset", "low", "high"), pl.Float64())}


def _columns(reading: _Reading) -> tuple[object, ...]:
    limits = (reading.assay.test.low, reading.assay.test.high) if reading.assay else (None, None)
    return (reading.test, *(reading.conversion or (None, None)), *limits)
