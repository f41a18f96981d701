"""OMOP's vocabulary, in the folder that a hospital downloads from Athena."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

import polars as pl

from periop.ehr.terminology.codings import UNREAD, Coding, Translation
from periop.ehr.terminology.downloads import identifier, rows_for, scanning
from periop.ehr.terminology.list_files import OMOP
from periop.errors import TableError, warn
from periop.messages import Message
from periop.tables.table import TABLE_SUFFIX

_COLUMNS = {
    "concept": (
        "concept_id",
        "concept_name",
        "domain_id",
        "vocabulary_id",
        "standard_concept",
        "concept_code",
    ),
    "concept_ancestor": ("ancestor_concept_id", "descendant_concept_id"),
    "concept_relationship": ("concept_id_1", "concept_id_2", "relationship_id", "invalid_reason"),
}
_MAY_LACK = 0.01
_NEVER_DIAGNOSES = ["Drug", "Device", "Unit"]


class Athena:
    """``ancestors`` are the concepts that our lists name. Each table is scanned when it is first needed."""

    def __init__(self, folder: Path, ancestors: Collection[str]) -> None:
        self.folder = folder
        self._ancestors = [int(each) for each in ancestors if each.isdecimal()]
        found = {
            TABLE_SUFFIX.sub("", path.name).lower(): path
            for path in sorted(folder.glob("*"))
            if TABLE_SUFFIX.search(path.name)
        }
        self._paths = {table: found[table] for table in _COLUMNS if table in found}
        if "concept" not in self._paths:
            raise TableError(
                "athena.no_concepts",
                "{folder} has no CONCEPT.csv.",
                "Give the folder into which Athena's download was unzipped.",
                folder=folder,
            )
        for table, path in self._paths.items():
            with scanning(path, _COLUMNS[table]):
                pass  # a wrong file is refused before any record is read

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self._paths.values())

    @property
    def notes(self) -> list[Message]:
        if "concept_ancestor" not in self._paths:
            return []
        return [
            Message(
                "athena.charlson",
                "A diagnosis with no ICD code takes its Charlson conditions from its ancestors in {folder}.",
                folder=self.folder.name,
            )
        ]

    def concepts(self, ids: Iterable[str]) -> pl.DataFrame:
        """The ``id``, ``name``, ``system`` (OMOP's vocabulary_id) and ``code`` of some concepts."""
        wanted = pl.col("concept_id").is_in(pl.Series(ids, dtype=pl.String).implode())
        with scanning(self._paths["concept"], ()) as rows:
            return (
                rows.filter(wanted)
                .select(id="concept_id", name="concept_name", system="vocabulary_id", code="concept_code")
                .collect(engine="streaming")
            )

    def diagnosis(self, coding: Coding) -> Translation:
        """A SNOMED CT code or an OMOP concept, as its standard concepts and their listed ancestors."""
        if "concept_ancestor" not in self._paths or not self._ancestors or self._descendants.is_empty():
            return UNREAD
        standard = rows_for(self._standard[coding.system], coding.code)["standard"].to_list()
        lineage = [rows_for(self._descendants, str(each))["ancestor"].to_list() for each in standard]
        ids = dict.fromkeys([*standard, *(ancestor for each in lineage for ancestor in each)])
        if not ids:
            return UNREAD
        # As SNOMED CT it is in no list, so whatever it may mean besides is unknown.
        possible = (coding._replace(system="snomed"),) if self._is_cut_short else ()
        return Translation(tuple(Coding(OMOP, str(each), coding.display) for each in ids), possible)

    @cached_property
    def _is_cut_short(self) -> bool:
        """Every standard concept is its own ancestor, so a whole table has that row for each disease."""
        ancestor, path = identifier("ancestor_concept_id"), self._paths["concept_ancestor"]
        with scanning(path, ()) as rows:
            own = rows.filter(ancestor == identifier("descendant_concept_id")).select(ancestor)
            listed = own.collect(engine="streaming").to_series()
        diseases = self._snomed.filter("is_standard", "is_disease")[OMOP]
        lacking = int((~diseases.is_in(listed.implode())).sum())
        # A hospital may have kept only the rows of the ancestors that we ask for.
        if listed.is_in(self._ancestors).all() or lacking <= _MAY_LACK * len(diseases):
            return False
        warn(
            "athena.cut_short",
            "{path} has no row for {lacking:,} of {diseases:,} diseases, so it seems to be cut short.",
            "A condition that it does not give is unknown. Download or unzip it again.",
            path=path,
            lacking=lacking,
            diseases=len(diseases),
        )
        return True

    @cached_property
    def _descendants(self) -> pl.DataFrame:
        path = self._paths["concept_ancestor"]
        with scanning(path, ()) as rows:
            found = (
                rows.select(
                    descendant=identifier("descendant_concept_id"), ancestor=identifier("ancestor_concept_id")
                )
                .filter(pl.col("ancestor").is_in(self._ancestors))
                .collect(engine="streaming")
            )
        if found.is_empty():
            warn(
                "athena.no_ancestors",
                "{path} has none of the Charlson conditions, so a diagnosis with no ICD code is unknown.",
                "Download the whole vocabulary from Athena, with SNOMED.",
                path=path,
            )
        return found.sort("descendant", "ancestor").rechunk()

    @cached_property
    def _snomed(self) -> pl.DataFrame:
        with scanning(self._paths["concept"], ()) as rows:
            return (
                rows.filter(pl.col("vocabulary_id") == "SNOMED", ~pl.col("domain_id").is_in(_NEVER_DIAGNOSES))
                .select(
                    omop=identifier("concept_id"),
                    snomed=identifier("concept_code"),
                    is_standard=pl.col("standard_concept").eq_missing("S"),
                    is_disease=pl.col("domain_id").eq_missing("Condition"),
                )
                .collect(engine="streaming")
            )

    @cached_property
    def _standard(self) -> dict[str, pl.DataFrame]:
        """The standard SNOMED CT concepts that each code stands for, by its system."""
        concepts = self._snomed
        standard = concepts.filter("is_standard").with_columns(standard="omop")
        pairs = [standard]
        if (path := self._paths.get("concept_relationship")) and standard.height < concepts.height:
            retired = concepts.filter(~pl.col("is_standard"))
            with scanning(path, ()) as rows:
                successors = (
                    rows.filter(
                        pl.col("relationship_id") == "Maps to",
                        pl.col("invalid_reason").fill_null("").is_in(["", "NULL", "NA"]),
                    )
                    .select(omop=identifier("concept_id_1"), standard=identifier("concept_id_2"))
                    .filter(pl.col("omop").is_in(retired["omop"].implode()))
                    .collect(engine="streaming")
                )
            traced = successors.filter(pl.col("standard").is_in(standard["omop"].implode()))
            pairs.append(retired.join(traced, on="omop"))
        return {
            system: pl.concat(pairs)
            .select(system, "standard")
            .drop_nulls()
            .sort(system, "standard")
            .rechunk()
            for system in (OMOP, "snomed")
        }
