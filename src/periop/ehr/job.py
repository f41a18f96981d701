"""``extract``: from a hospital's records to one row for each index operation."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from pydantic import Field, ValidationError

from periop.cohort.ledger import Exclusion
from periop.ehr import account, extraction
from periop.ehr.cohort import Assembled, assemble_archive
from periop.ehr.columns import PATIENT, roles
from periop.ehr.extraction import Extraction
from periop.ehr.neighbourhoods import read_neighbourhoods
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources import mimic, omop, own
from periop.ehr.sources.archive import Archive, Progress
from periop.ehr.sources.cleaning import Cleaner
from periop.ehr.sources.fhir import files as fhir
from periop.ehr.sources.folder import Folder, files_in, unpacked
from periop.ehr.sources.keys import Keys
from periop.ehr.sources.times import Clock
from periop.ehr.terminology.lookups import load_lookups
from periop.errors import InputError, TableError, listed
from periop.messages import Message, Setting
from periop.options import spelled_out
from periop.parallel.cluster import Cluster, ClusterSource
from periop.tables.options import DateOrder, TableOptions
from periop.tables.writing.files import FilePath
from periop.tables.writing.tables import check_table, write_table
from periop.vocabulary.documents import read_toml
from periop.vocabulary.numbers import DecimalMark
from periop.vocabulary.schema import Schema, faults_in

Format = Literal["periop", "mimic", "omop", "fhir"]
OPTIONS_FILE = "extract.toml"
_TELLING_TABLES: dict[Format, str] = {"periop": "stays", "mimic": "admissions", "omop": "visit_occurrence"}


class ExtractOptions(TypedDict, total=False):
    """See ``extract``."""

    tables: FilePath | None
    snomed_maps: Sequence[FilePath] | None
    vocabulary: FilePath | None
    deaths: FilePath | None
    deaths_until: date | str | None
    follow_up_days: int | None
    zip_tables: Sequence[FilePath] | None
    hospital_zip: str | None
    min_stay: float | None
    result_delay: float | None
    once_per_patient: bool | None
    retrospective: bool | None
    count_new_codes: bool | None
    all_tests: bool | None
    allow_unmatched: bool | None
    trust_codes: bool | None
    trust_operation_dates: bool | None
    synthetic: bool | None
    time_zone: str | None
    encoding: str | None
    decimal: DecimalMark | None
    date_order: DateOrder | None


class _Options(Schema):
    tables: Path | None = None
    snomed_maps: tuple[Path, ...] = ()
    vocabulary: Path | None = None
    deaths: Path | None = None
    deaths_until: date | None = None
    follow_up_days: int | None = Field(None, ge=0, le=36_500)
    zip_tables: tuple[Path, ...] = ()
    hospital_zip: str | None = None
    min_stay: float = Field(24, ge=0)
    result_delay: float = Field(2, ge=0, le=24 * 365)
    once_per_patient: bool = False
    retrospective: bool = False
    count_new_codes: bool = False
    all_tests: bool = False
    allow_unmatched: bool = False
    trust_codes: bool = False
    trust_operation_dates: bool = False
    synthetic: bool = False
    time_zone: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class _Source:
    """A source once it has been read."""

    format: Format
    archive: Archive
    settings: ExtractionSettings
    synthetic: bool
    inputs: tuple[Path, ...]
    doubts: tuple[Message, ...]


@spelled_out(ExtractOptions)
def extract(
    source: FilePath,
    format: Format | None = None,
    *,
    out: FilePath | None = None,
    cluster: ClusterSource | None = None,
    progress: Progress | None = None,
    **options: Unpack[ExtractOptions],
) -> Extraction:
    """The cohort in a folder or ZIP archive of records, written to ``out`` if that is given.

    ``format`` is found from the files' names if only one fits. ``tables`` is a folder of replacement code lists.
    ``deaths`` is a register, and mortality is known only as far as ``deaths_until``, or for ``follow_up_days`` after
    each discharge. ``min_stay`` and ``result_delay`` are in hours. An option that is not given is taken from the
    source's ``extract.toml``, if it has one. A source in which no stay qualifies is an error that says why.
    ``cluster``, a Dask scheduler's address or a client, builds the cohort, a share of the patients at a time. It
    also reads the source's tables, if its workers can see them.

    A test that the source never holds is unknown, unless ``all_tests`` says that it would be there had it been done.
    ``allow_unmatched``, ``trust_codes`` and ``trust_operation_dates`` go on past keys that seem broken, ICD-9 codes
    that seem to have lost their zeros, and operations that seem to be dated at discharge.
    """
    with nullcontext() if cluster is None else Cluster.reached(cluster).held() as reached:
        read = _read_all(Path(source), format, options, out, progress, reached)
        assembled = assemble_archive(read.archive, read.settings, synthetic=read.synthetic, cluster=reached)
    result = _result(assembled, read, str(source))
    if out is not None:
        write_table(result.cohort, out, read.inputs)
    return result


def read_source(
    source: FilePath,
    format: Format | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[ExtractOptions],
) -> Cleaner:
    """The ``quality`` of a source's rows and codes, without building a cohort or judging its keys."""
    lenient = options | ExtractOptions(allow_unmatched=True, trust_codes=True)
    return _read_all(Path(source), format, lenient, None, progress).archive.cleaner


def _read_all(
    source: Path,
    format: Format | None,
    options: ExtractOptions,
    out: FilePath | None,
    progress: Progress | None,
    cluster: Cluster | None = None,
) -> _Source:
    with unpacked(source) as root:
        chosen = _options(root, {name: value for name, value in options.items() if value is not None})
        reading = TableOptions(encoding=chosen.encoding, decimal=chosen.decimal, date_order=chosen.date_order)
        folder = Folder(str(source), root, files_in(root), Clock(chosen.time_zone), reading, cluster)
        format = _format_of(folder, format)
        settings = _settings(chosen, format)
        inputs = [source, *chosen.zip_tables, *settings.lookups.files, *filter(None, [chosen.deaths])]
        if out is not None:
            check_table(out, inputs)
        archive = Archive(Cleaner(settings.lookups), progress, Keys())
        synthetic = _read(folder, archive, format, trust_codes=chosen.trust_codes) or chosen.synthetic
        if chosen.deaths:
            own.read_register(folder, archive, chosen.deaths)
    folder.clock.check()
    archive.check_keys(allow_unmatched=chosen.allow_unmatched)
    if chosen.all_tests:
        archive.assume_all_tests()
    settings = replace(settings, trust_dates_of_death=bool(chosen.deaths) or archive.deaths_go_by_dates)
    return _Source(
        format, archive, settings, synthetic, (*inputs, *folder.used), tuple(dict.fromkeys(folder.doubts))
    )


def _options(source: Path, given: dict[str, Any]) -> _Options:
    saved: dict[str, Any] = {}
    if (path := source / OPTIONS_FILE).is_file():
        try:
            found = _Options.model_validate(read_toml(path, TableError))
        except ValidationError as error:
            raise TableError(
                "records.bad_options", "{file}: {faults}.", file=path, faults=faults_in(error)
            ) from error
        saved = found.model_dump(exclude_unset=True)
        saved |= {name: source / saved[name] for name in ("tables", "vocabulary", "deaths") if name in saved}
        saved |= {
            name: [source / each for each in getattr(found, name)] for name in ("zip_tables", "snomed_maps")
        }
    try:
        chosen = _Options.model_validate(saved | given)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        allowed = (
            "a date such as 2024-12-31"
            if name == "deaths_until"
            else fault["msg"].removeprefix("Input should be ")
        )
        raise InputError(
            "records.bad_option",
            '{setting} is "{value}", and must be {allowed}.',
            setting=Setting(name),
            value=str(fault["input"]),
            allowed=allowed,
            field=name,
        ) from error
    if chosen.deaths and chosen.deaths_until is None and chosen.follow_up_days is None:
        raise InputError(
            "records.register_without_end",
            "Say how far the register is complete, as in {setting}.",
            setting=Setting("deaths_until", "2024-12-31"),
            field="deaths_until",
        )
    return chosen


def _settings(chosen: _Options, format: Format) -> ExtractionSettings:
    follow_up = chosen.follow_up_days
    return ExtractionSettings(
        lookups=load_lookups(chosen.tables, snomed_maps=chosen.snomed_maps, vocabulary=chosen.vocabulary),
        neighbourhoods=read_neighbourhoods(chosen.zip_tables, chosen.hospital_zip),
        min_stay_hours=chosen.min_stay,
        result_delay_hours=chosen.result_delay,
        once_per_patient=chosen.once_per_patient,
        retrospective=chosen.retrospective,
        count_new_codes=chosen.count_new_codes,
        trust_operation_dates=chosen.trust_operation_dates,
        deaths_until=chosen.deaths_until,
        follow_up_days=mimic.FOLLOW_UP_DAYS if follow_up is None and format == "mimic" else follow_up,
    )


def _format_of(folder: Folder, named: Format | None) -> Format:
    if named is not None:
        if named not in (*_TELLING_TABLES, "fhir"):
            raise InputError(
                "records.unknown_format",
                '"{value}" is not one of periop, mimic, omop and fhir.',
                value=named,
                field="format",
            )
        return named
    fitting = [name for name, table in _TELLING_TABLES.items() if folder.find(table)]
    fitting += ["fhir"] if fhir.fhir_files(folder.files) else []
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise TableError(
            "records.ambiguous_format",
            "{source} could be any of {formats}.",
            "Say which with {setting}.",
            source=folder.name,
            formats=listed(fitting),
            setting=Setting("format"),
        )
    raise TableError(
        "records.not_records",
        "{source} does not look like hospital records.",
        "A source is a folder with stays.csv (periop), "
        "admissions.csv (mimic), visit_occurrence.csv (omop) or .ndjson files (fhir), and the tables that go with it.",
        source=folder.name,
    )


def _read(folder: Folder, archive: Archive, format: Format, *, trust_codes: bool) -> bool:
    """Returns whether the source says that its patients are made up."""
    if format == "fhir":
        return fhir.read(folder, archive)
    if format == "periop":
        own.read(folder, archive, trust_codes=trust_codes)
    else:
        {"mimic": mimic.read, "omop": omop.read}[format](folder, archive)
    return format == "omop" and omop.is_synthetic(folder)


def _result(assembled: Assembled, read: _Source, source: str) -> Extraction:
    archive, settings = read.archive, read.settings
    cohort, quality = assembled.cohort, archive.cleaner.quality
    tables = extraction.table_quality(quality, assembled.procedures)
    unrecognised = extraction.commonest_unrecognised(quality)
    if cohort.is_empty():
        raise account.no_cohort(source, assembled.stays, tables, unrecognised)
    because = account.unknown_because(cohort, archive.coverage, settings)
    warnings = account.warnings(cohort, tables, because, settings, archive.unread_for_everybody)
    # The other forms have many columns that we do not need.
    doubts = read.doubts if read.format == "periop" else ()
    return Extraction(
        cohort=cohort,
        source=source,
        format=read.format,
        stays=cohort.height + assembled.stays.total(),
        excluded=assembled.stays.total(),
        exclusions=tuple(Exclusion(reason, count) for reason, count in assembled.stays.items() if count),
        n=cohort.height,
        patients=cohort[PATIENT].n_unique(),
        outcomes=extraction.prevalences(cohort),
        unknown_because=because,
        surgery_types=extraction.surgery_types(cohort),
        predictors=len(roles(cohort.columns).predictors),
        completeness=extraction.completeness(cohort, settings.lookups.laboratory.tests.values()),
        flags=extraction.prevalences(cohort, extraction.flag_columns(cohort)),
        tables=tables,
        unrecognised=unrecognised,
        unknown_predictors=extraction.unknown_predictors(cohort),
        retrospective=settings.retrospective,
        rules=tuple(account.rules(settings)),
        warnings=(*warnings, *doubts),
        synthetic=read.synthetic,
        inputs=read.inputs,
    )
