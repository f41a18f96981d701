"""Everything that says what a code means: our lists or a hospital's, its local codes, and the maps it downloaded."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from periop.ehr.columns import CODED_COMPLICATIONS
from periop.ehr.features.comorbidity import CHARLSON_WEIGHTS
from periop.ehr.terminology.athena import Athena
from periop.ehr.terminology.code_lists import CodeList
from periop.ehr.terminology.lab_tests import LabTests
from periop.ehr.terminology.list_files import (
    DEFAULTS,
    OMOP,
    Values,
    read_code_list,
    read_lab_tests,
    read_values,
)
from periop.ehr.terminology.local_codes import LocalCodes, kind_of_file, read_local_codes
from periop.ehr.terminology.local_meanings import LocalMeanings
from periop.ehr.terminology.snomed_maps import SnomedMaps, read_snomed_maps
from periop.ehr.terminology.translation import Translator
from periop.errors import TableError, did_you_mean, listed
from periop.messages import Message
from periop.tables.table import TABLE_SUFFIX
from periop.tables.writing.files import FilePath, write_file

# A hospital's values.csv may say nothing of these, and no record can be read without them.
_ESSENTIAL_FIELDS = ("code_system", "encounter_class", "discharge", "booking_category", "record")


@dataclass(frozen=True)
class Lookups:
    """``replaced`` are the hospital's files that stand in for ours."""

    operations: CodeList
    charlson: CodeList
    elixhauser: CodeList
    complications: CodeList
    kidney: CodeList
    drugs: CodeList
    laboratory: LabTests
    values: Values
    replaced: tuple[Path, ...] = ()
    local: LocalCodes = field(default_factory=LocalCodes)
    snomed_maps: SnomedMaps | None = None
    vocabulary: Athena | None = None

    @cached_property
    def translator(self) -> Translator:
        return Translator(
            self.values,
            self.laboratory,
            self.operations,
            self.drugs,
            self.local,
            self.snomed_maps,
            self.vocabulary,
        )

    @property
    def local_meanings(self) -> LocalMeanings:
        return LocalMeanings(self.values, self.laboratory, self.drugs)

    @property
    def files(self) -> tuple[Path, ...]:
        """All the hospital's own files, which no output may replace."""
        return (*self.replaced, *self.local.files, *self._downloads)

    @property
    def _downloads(self) -> list[Path]:
        return [path for each in (self.snomed_maps, self.vocabulary) if each for path in each.files]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any of the hospital's files. A download may be gigabytes, so its size and ends stand for it."""
        digest = hashlib.sha256()
        for path in (*sorted(self.replaced), *self.local.files):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        for path in self._downloads:
            with path.open("rb") as file:
                digest.update(file.read(2**20))
                file.seek(max(path.stat().st_size - 2**20, 0))
                digest.update(file.read() + str(file.tell()).encode())
        return digest.hexdigest()

    @property
    def notes(self) -> list[Message]:
        """How codes were read, for a report."""
        notes = [note for each in (self.snomed_maps, self.vocabulary) if each for note in each.notes]
        if self.local.files:
            notes.append(
                Message(
                    "lists.local_codes",
                    "The hospital gave a meaning to {count:,} of its own codes, in {files}.",
                    count=len(self.local.meanings),
                    files=listed(path.name for path in self.local.files),
                )
            )
        return notes


@cache
def default_lookups() -> Lookups:
    return _read({})


def load_lookups(
    tables: FilePath | None = None,
    *,
    snomed_maps: Sequence[FilePath] = (),
    vocabulary: FilePath | None = None,
) -> Lookups:
    """Our lists, with what the hospital has added.

    In the folder ``tables``, a list replaces ours of the same name, and a table of local codes adds to them.
    ``snomed_maps`` are RF2 map files, or folders that hold them. ``vocabulary`` is a folder from Athena.
    """
    lookups = default_lookups()
    if tables is not None:
        lists, local = _files_in(Path(tables))
        lookups = _read(lists) if lists else lookups
        lookups = replace(lookups, local=read_local_codes(local, lookups.local_meanings.checked))
    if snomed_maps:
        lookups = replace(lookups, snomed_maps=read_snomed_maps([Path(path) for path in snomed_maps]))
    if vocabulary is not None:
        lists_of_diagnoses = (lookups.charlson, lookups.elixhauser, lookups.kidney, lookups.complications)
        ancestors = {code for each in lists_of_diagnoses for code in each.codes_in(OMOP)}
        lookups = replace(lookups, vocabulary=Athena(Path(vocabulary), ancestors))
    return lookups


def write_defaults(folder: FilePath) -> list[Path]:
    """Copy the default tables into a folder, to be edited. Nothing is overwritten."""
    copies = {Path(folder, source.name): source for source in sorted(DEFAULTS.glob("*.csv"))}
    if existing := [copy for copy in copies if copy.exists()]:
        raise TableError(
            "lists.exists",
            "{path} already exists, and may have been edited.",
            "Choose another folder.",
            path=existing[0],
        )
    make_folder(Path(folder))
    for copy, source in copies.items():
        write_file(copy, source.read_bytes())
    return list(copies)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TableError(
            "lists.no_folder", "Cannot make the folder {folder}: {why}.", folder=folder, why=error.strerror
        ) from error


def _files_in(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """The replacement lists by name, and the tables of local codes."""
    names = sorted(path.name for path in DEFAULTS.glob("*.csv"))
    files: dict[str, Path] = {}
    local = []
    for path in sorted(folder.glob("[!.~]*")):
        name = TABLE_SUFFIX.sub(".csv", path.name).lower()
        if kind_of_file(path):
            local.append(path)
        # A stray .csv is probably misnamed, but a .txt may be someone's notes.
        elif (name in names or path.suffix.lower() == ".csv") and files.setdefault(name, path) != path:
            raise TableError(
                "lists.two_files",
                "{folder} has both {first} and {second}.",
                "Keep one.",
                folder=folder,
                first=files[name].name,
                second=path.name,
            )
    if strangers := sorted(files.keys() - set(names)):
        raise TableError(
            "lists.unknown_file",
            "{path} is not a table of local codes, nor one of the replaceable tables: {names}.{guess}",
            path=files[strangers[0]],
            names=listed(names),
            guess=did_you_mean(strangers[0], names),
        )
    if not files and not local:
        raise TableError(
            "lists.no_files",
            "{folder} holds no table of local codes, and none of {names}.",
            "Write them with periop ehr codes or periop ehr tables.",
            folder=folder,
            names=listed(names),
        )
    return files, local


def _read(files: dict[str, Path]) -> Lookups:
    def path(name: str) -> Path:
        return files.get(f"{name}.csv", DEFAULTS / f"{name}.csv")

    values = read_values(path("values"))
    if "values.csv" in files:
        ours = default_lookups().values.meanings
        values = Values(
            values.meanings | {name: ours[name] | values.meanings.get(name, {}) for name in _ESSENTIAL_FIELDS}
        )

    def codes(kind: str, names: Sequence[str] = ()) -> CodeList:
        return read_code_list(kind, path(kind), values, names)

    return Lookups(
        operations=codes("operations"),
        charlson=codes("charlson", tuple(CHARLSON_WEIGHTS)),
        elixhauser=codes("elixhauser"),
        complications=codes("complications", CODED_COMPLICATIONS),
        kidney=codes("kidney", ("chronic", "end_stage")),
        drugs=codes("drugs"),
        laboratory=read_lab_tests(path("laboratory")),
        values=values,
        replaced=tuple(files.values()),
    )
