"""The maps from SNOMED CT to ICD-10, ICD-10-CM and OPCS-4, in the RF2 files that a licensee downloads."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from periop.ehr.terminology.codings import UNREAD, Coding, Translation
from periop.ehr.terminology.downloads import identifier, rows_for, scanning
from periop.errors import TableError, listed
from periop.messages import Message
from periop.tables.formats.packed import check_inflation

# Of the maps that hold a concept, the first is used.
_REFSETS = {
    6011000124106: "icd10cm",  # US
    999002271000000101: "icd10",  # UK
    447562003: "icd10",  # International
    1891651000000103: "opcs4",  # UK, 4.11
    1382401000000109: "opcs4",  # 4.10
    1126441000000105: "opcs4",  # 4.9
}
_COLUMNS = "id effectiveTime active refsetId referencedComponentId mapGroup mapPriority mapRule mapTarget"
_MAP_FILE = re.compile(r"(?:ExtendedMap|HumanReadableMap).*\.(?:txt|tsv)(?:\.gz)?$", re.IGNORECASE)
_RANDOM_UUID = r"(?i)^([0-9a-f]{8})-[0-9a-f]{4}-[345]"
_FEWEST_TO_TELL, _BY_CHANCE = 100, 1e-9
_GROUP = ("concept", "refset", "group")


@dataclass(frozen=True, eq=False)
class SnomedMaps:
    """Each table has a row for each target of each concept, which is ``chosen`` if it is its group's default.

    A concept's map ``is_partial`` if one of its groups is missing or gives no code.
    """

    diagnoses: pl.DataFrame
    operations: pl.DataFrame
    files: tuple[Path, ...]
    notes: tuple[Message, ...]

    def diagnosis(self, coding: Coding) -> Translation:
        return _translation(self.diagnoses, coding)

    def operation(self, coding: Coding) -> Translation:
        return _translation(self.operations, coding)


def _translation(targets: pl.DataFrame, coding: Coding) -> Translation:
    rows = rows_for(targets, coding.code).select("system", "target", "chosen", "is_partial").rows()
    certain = {Coding(system, code, coding.display): None for system, code, chosen, _ in rows if chosen}
    every = {Coding(system, code, coding.display): None for system, code, *_ in rows}
    if not certain:
        return UNREAD
    # The concept itself is in no list, so whatever it may mean besides is unknown.
    possible = [*(each for each in every if each not in certain), *[coding] * rows[0][-1]]
    return Translation(tuple(certain), tuple(possible))


def read_snomed_maps(paths: Sequence[Path]) -> SnomedMaps:
    files = tuple(dict.fromkeys(file for path in paths for file in _map_files(path)))
    rows = _current(
        pl.concat(_zipped(each) if each.suffix.lower() == ".zip" else _members(each) for each in files)
    )
    is_uk = pl.col("block").is_not_null()
    # The UK's default is the highest priority of block 1. Elsewhere it is the first rule that always holds.
    eligible = pl.when(is_uk).then(pl.col("block") == 1).otherwise("always")
    rank = pl.when(eligible).then(pl.when(is_uk).then(-pl.col("priority")).otherwise("priority"))
    rows = rows.with_columns(
        chosen=(rank == rank.min().over(_GROUP)).fill_null(value=False),
        reachable=is_uk | (pl.col("priority") <= rank.min().over(_GROUP)).fill_null(value=True),
    )
    contested = rows.filter(is_uk, "chosen", pl.col("priority") > 1)["concept"].n_unique()
    is_operation = pl.col("system") == "opcs4"
    is_code = pl.col("target").str.contains(r"^[A-Z]\d").fill_null(value=False)
    # A later group may rightly be empty by default, where its rules add a code for some patients.
    answers = is_code & pl.when(pl.col("group") == 1).then("chosen").otherwise("reachable")
    rows = rows.with_columns(answers=answers & pl.col("chosen").any().over(_GROUP))
    answered = pl.col("group").filter("answers").n_unique()
    targets = (
        rows.with_columns(is_partial=~is_uk & (answered < pl.col("group").max()).over("concept", "refset"))
        .filter("reachable", is_code)
        .filter(pl.col("refset") == pl.col("refset").min().over("concept", is_operation))
        .sort("concept", "group", "block", "priority")
        .select("concept", "system", "target", "chosen", "is_partial")
    )
    diagnoses, operations = (targets.filter(kind).rechunk() for kind in (~is_operation, is_operation))
    notes = [
        Message(
            "snomed.maps",
            "SNOMED CT was read through {files}: {diagnoses:,} concepts to ICD-10 and {operations:,} to OPCS-4.",
            files=listed(path.name for path in files),
            diagnoses=diagnoses["concept"].n_unique(),
            operations=operations["concept"].n_unique(),
        )
    ]
    if contested:
        notes.append(
            Message(
                "snomed.uk_default",
                "In the UK map, the highest priority of block 1 is taken as the default.",
                "Priority 1 would give another code for {concepts:,} concepts.",
                concepts=contested,
            )
        )
    return SnomedMaps(diagnoses, operations, files, tuple(notes))


def _map_files(path: Path) -> list[Path]:
    """A file itself, or the maps in a release's folder. A Delta alone is only part of a map."""
    return _whole(path, _maps_among(path.rglob("*")) if path.is_dir() else [path])


def _maps_among(paths: Iterable[Path]) -> list[Path]:
    found = sorted(each for each in paths if _MAP_FILE.search(each.name) and not each.name.startswith("."))
    return [each for each in found if "snapshot" in each.name.lower()] or found


def _zipped(path: Path) -> pl.DataFrame:
    """Only the maps are unpacked, since a release is gigabytes."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            with zipfile.ZipFile(path) as packed:
                members = {Path(each.filename): each for each in packed.infolist()}
                maps = [members[each] for each in _whole(path, _maps_among(members))]
                check_inflation(path, path.stat().st_size, sum(each.file_size for each in maps))
                files = [Path(packed.extract(each, folder)) for each in maps]
        except (zipfile.BadZipFile, zlib.error, OSError, RuntimeError, EOFError) as error:
            raise TableError(
                "download.unreadable", "Cannot read {path}: {why}.", path=path, why=str(error)
            ) from error
        return pl.concat(map(_members, files))


def _whole(path: Path, found: list[Path]) -> list[Path]:
    if all("delta" in each.name.lower() for each in found):
        raise TableError(
            "snomed.no_map",
            "{path} holds no whole map from SNOMED CT.",
            "Give the file whose name has ExtendedMap and Snapshot in it.",
            path=path,
        )
    return found


def _members(path: Path) -> pl.DataFrame:
    with scanning(path, _COLUMNS.split()) as rows:
        is_uk = "mapblock" in rows.collect_schema()
        refset, rule = identifier("refsetid"), pl.col("maprule").fill_null("").str.strip_chars()
        target = pl.col("maptarget").str.strip_chars().str.strip_chars_end("?")
        if is_uk:
            # G35X is G35, and a last A or D marks an asterisk or dagger code.
            target = target.str.replace(r"^([A-Z]\d\d)(?:X[AD]?|(\d+)[AD])$", "${1}${2}")
        members = (
            rows.filter(refset.is_in(list(_REFSETS)))
            .select(
                member=pl.col("id").hash(),
                opening=pl.col("id").str.extract(_RANDOM_UUID).str.to_integer(base=16, dtype=pl.UInt32),
                time=pl.col("effectivetime").cast(pl.Int32, strict=False),
                active=pl.col("active").cast(pl.Int8) == 1,
                refset=refset.replace_strict(list(_REFSETS), range(len(_REFSETS)), default=None).cast(
                    pl.Int8
                ),
                system=refset.replace_strict(_REFSETS, default=None).cast(
                    pl.Enum(["icd10cm", "icd10", "opcs4"])
                ),
                concept=pl.col("referencedcomponentid").cast(pl.Int64),
                group=pl.col("mapgroup").cast(pl.Int16),
                priority=pl.col("mappriority").cast(pl.Int16),
                block=(pl.col("mapblock") if is_uk else pl.lit(None)).cast(pl.Int16),
                always=rule.str.to_uppercase().is_in(["", "TRUE", "OTHERWISE TRUE"]),
                target=target,
            )
            .collect(engine="streaming")
        )
    if members.is_empty():
        raise TableError(
            "snomed.unknown_refset",
            "{path} has no row of a map to ICD-10, ICD-10-CM or OPCS-4, whose refsetId is one of {refsets}.",
            "If it has been through a spreadsheet, download it again.",
            path=path,
            refsets=listed(_REFSETS),
        )
    _refuse_missing_end(path, members["opening"].drop_nulls().unique())
    return members.drop("opening")


def _refuse_missing_end(path: Path, openings: pl.Series) -> None:
    """Rows' identifiers are random and the file is often in their order, so a whole one reaches nearly to ffffffff."""
    if len(openings) >= _FEWEST_TO_TELL and (openings.to_numpy().max() / 2**32) ** len(openings) < _BY_CHANCE:
        raise TableError(
            "download.last_rows_missing",
            "{path} lacks its last rows: its identifiers stop at {last}.",
            "Download or unzip it again.",
            path=path,
            last=f"{openings.to_numpy().max():08x}",
        )


def _current(members: pl.DataFrame) -> pl.DataFrame:
    """A Full file has every version of a row. The latest stands, unless it is inactive."""
    if members["member"].n_unique() < members.height:
        members = members.sort("time").unique(["member", "refset"], keep="last")
    return members.filter("active").drop("member", "time", "active")
