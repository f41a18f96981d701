"""How a hospital's records are read. They must be the options that its panel's cohort was extracted with."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Self

import polars as pl
from pydantic import Field
from sqlalchemy import Connection

from periop.ehr.features.predictors import predictors
from periop.ehr.neighbourhoods import read_neighbourhoods
from periop.ehr.records import Records
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.times import Clock
from periop.ehr.terminology.lookups import load_lookups
from periop.platform.db.database import Database
from periop.platform.db.queries import set_setting, setting
from periop.platform.fhir.bookings import BookingTable, read_booking_table
from periop.platform.fhir.ingestion import mark_stale
from periop.platform.fhir.prefetch import ObservationCodes
from periop.platform.scores.sources import AnswerSources, read_answer_sources
from periop.scoring.procedures import COMMON, Operation, Procedures, load_procedures
from periop.vocabulary.schema import Schema

_ABOUT_OUTCOMES = {"deaths_until", "deaths_lag_days", "follow_up_days", "trust_operation_dates"}
_FILES = {"tables", "zip_tables", "bookings", "snomed_maps", "vocabulary", "answers", "procedures"}
_LOINC_OR_SNOMED = re.compile(r"\d+(-\d)?")


class RecordOptions(Schema):
    """Those of ``ehr extract``, a table of ``bookings``, and the days by which every death has been posted."""

    time_zone: str | None = None
    bookings: Path | None = None
    answers: Path | None = None
    """The hospital's own rows on which record answers which of a score's questions."""
    procedures: Path | None = None
    tables: Path | None = None
    snomed_maps: tuple[Path, ...] = ()
    vocabulary: Path | None = None
    zip_tables: tuple[Path, ...] = ()
    hospital_zip: str | None = None
    min_stay: float = Field(24, ge=0)
    result_delay: float = Field(2, ge=0, le=24 * 365)
    count_new_codes: bool = False
    trust_operation_dates: bool = False
    synthetic: bool = False
    feed_has_drugs: bool = False
    """With their times. Otherwise a patient's drugs are unknown until one is seen for somebody."""
    feed_has_tests: bool = False
    """Every one. Otherwise a test is unknown until a result of it is seen for somebody."""
    deaths_until: date | None = None
    deaths_lag_days: int | None = Field(None, ge=0, le=36_500)
    follow_up_days: int | None = Field(None, ge=0, le=36_500)

    def within(self, folder: Path) -> Self:
        """With its paths taken from ``folder``."""
        folder = folder.absolute()
        given = {name: getattr(self, name) for name in _FILES}
        paths = {
            name: tuple(folder / path for path in each) if isinstance(each, tuple) else each and folder / each
            for name, each in given.items()
        }
        return self.model_copy(update=paths)

    @property
    def declared(self) -> list[str]:
        """What the feed is said to carry, in the words of `SourceCoverage.names`."""
        return ["medications", "medication_times"] * self.feed_has_drugs + [
            "labs",
            "test:*",
        ] * self.feed_has_tests

    def deaths_known_until(self, today: date) -> date | None:
        rolling = None if self.deaths_lag_days is None else today - timedelta(days=self.deaths_lag_days)
        return max(filter(None, (self.deaths_until, rolling)), default=None)


@dataclass(frozen=True, eq=False)
class RecordRules:
    options: RecordOptions
    settings: ExtractionSettings
    bookings: BookingTable
    answers: AnswerSources
    procedures: Procedures

    @classmethod
    def load(cls, options: RecordOptions) -> Self:
        Clock(options.time_zone)
        settings = ExtractionSettings(
            lookups=load_lookups(
                options.tables, snomed_maps=options.snomed_maps, vocabulary=options.vocabulary
            ),
            neighbourhoods=read_neighbourhoods(options.zip_tables, options.hospital_zip),
            min_stay_hours=options.min_stay,
            result_delay_hours=options.result_delay,
            count_new_codes=options.count_new_codes,
            # Follow-up moves on every day, so a case is stored with the days to its discharge, and judged when read.
            follow_up_days=0,
        )
        bookings = read_booking_table(options.bookings, settings.lookups) if options.bookings else {}
        answers = read_answer_sources(options.answers, settings.lookups)
        return cls(options, settings, bookings, answers, load_procedures(options.procedures or COMMON))

    @cached_property
    def operations_named(self) -> Callable[[str], list[Operation]]:
        """A hospital books the same few hundred operations again and again."""
        return lru_cache(maxsize=4096)(self.procedures.named)

    @cached_property
    def observation_codes(self) -> ObservationCodes:
        rows = (row for rows in self.answers.values() for row in rows if row.kind == "observation")
        lookups = self.settings.lookups
        assays = lookups.laboratory.assays
        # The list has names and other databases' ids too. A local result with no code is keyed by " its text".
        standard = (each for each in assays if _LOINC_OR_SNOMED.fullmatch(each))
        local = (
            code
            for (kind, _, code), meaning in lookups.local.meanings.items()
            if kind == "test" and meaning in assays and not code.startswith(" ")
        )
        return ObservationCodes(
            tests=frozenset([*standard, *local]), others=frozenset(code for row in rows for code in row.codes)
        )

    @cached_property
    def features(self) -> pl.Schema:
        nothing = Records.of({})
        return predictors(nothing, nothing.operations, self.settings).schema

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that could change a feature, this release included."""
        options = self.options
        digest = hashlib.sha256(version("periop").encode())
        digest.update(options.model_dump_json(exclude=_ABOUT_OUTCOMES | _FILES).encode())
        digest.update(self.settings.lookups.fingerprint.encode())
        for path in (*options.zip_tables, options.bookings, options.answers, options.procedures):
            digest.update(hashlib.sha256(path.read_bytes() if path else b"").digest())
        return digest.hexdigest()


def options_in(connection: Connection) -> RecordOptions:
    return RecordOptions.model_validate(setting(connection, "record_options", {}))


def deaths_complete_until(connection: Connection, options: RecordOptions, today: date) -> date | None:
    """By the options, or by the last register of deaths."""
    registered = setting(connection, "register_until")
    days = (options.deaths_known_until(today), registered and date.fromisoformat(registered))
    return max(filter(None, days), default=None)


def kept_rules(database: Database) -> RecordRules:
    """Those that the database was last given."""
    with database.reading() as connection:
        return RecordRules.load(options_in(connection))


def adopt(database: Database, rules: RecordRules) -> None:
    """Keep the options for later commands. If they read records differently, every patient is looked at again."""
    with database.writing() as connection:
        set_setting(
            connection, "record_options", rules.options.model_dump(mode="json", exclude_defaults=True)
        )
        if setting(connection, "rules") != rules.fingerprint:
            set_setting(connection, "rules", rules.fingerprint)
            mark_stale(connection, database.now())
