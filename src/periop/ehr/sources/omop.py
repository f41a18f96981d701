"""The OMOP Common Data Model, versions 5.3 and 5.4."""

from collections.abc import Iterator, Sequence

import polars as pl

from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import EITHER
from periop.ehr.sources.folder import Folder
from periop.errors import TableError
from periop.tables.columns.distinct import per_value
from periop.tables.layout.header import ROW
from periop.vocabulary.spelling import name_key

_PATIENT = pl.col("person_id").alias("patient_id")
_STAY = pl.col("visit_occurrence_id").alias("stay_id")
_NOT_INPATIENT = [
    "9202",
    "9203",
    "5083",
    "581476",
    "42898160",
]  # clinic, emergency room, remote, home, long-term care
_DIAGNOSIS_VOCABULARIES = ["ICD9CM", "ICD10CM", "ICD10"]
_VOCABULARIES = [
    *_DIAGNOSIS_VOCABULARIES,
    "ICD9Proc",
    "ICD10PCS",
    "CPT4",
    "OPCS4",
    "SNOMED",
    "LOINC",
    "UCUM",
]
_DOMAINS = ["Condition", "Procedure", "Measurement", "Observation", "Unit", "Visit"]


def is_synthetic(folder: Folder) -> bool:
    described = folder.whole("cdm_source", [], ["cdm_source_name", "source_description"]).drop(ROW)
    return any(column.str.contains(r"(?i)\bsynthe(?:a|tic)").any() for column in described)


def read(folder: Folder, archive: Archive) -> None:
    folder.require("person", "visit_occurrence", "procedure_occurrence")
    if not folder.find("concept"):
        raise TableError(
            f"{folder.name} has no concept table. Without it, a concept's number says nothing of its code or name."
        )
    _Reader(folder, archive).read()


def _either(*spellings: pl.Expr | str) -> pl.Expr:
    return pl.concat_str(spellings, separator=EITHER, ignore_nulls=True)


def _concept(column: str) -> pl.Expr:
    return pl.when(pl.col(column) != "0").then(pl.lit("omop:") + pl.col(column))


def _respelled(names: pl.Series, known: Sequence[str]) -> pl.Series:
    """Each name as OMOP spells it, whatever its case and punctuation, or null if it is none of these."""
    by_key = {name_key(name): name for name in known}
    return per_value(lambda name: by_key.get(name_key(name)), pl.String(), names)


def _time(stem: str) -> pl.Expr:
    return pl.coalesce(f"{stem}_datetime", f"{stem}_date")


class _Reader:
    def __init__(self, folder: Folder, archive: Archive) -> None:
        self._folder, self._archive = folder, archive
        wanted = pl.col("vocabulary_id").is_not_null() & pl.col("domain_id").is_in(_DOMAINS)
        wanted |= (pl.col("domain_id") == "Drug") & pl.col("standard_concept").is_in(["S", "s"])
        columns = [
            "concept_id",
            "concept_name",
            "vocabulary_id",
            "concept_code",
            "domain_id",
            "standard_concept",
        ]
        kept = [
            rows.with_columns(
                _respelled(rows["vocabulary_id"], _VOCABULARIES),
                _respelled(rows["domain_id"], [*_DOMAINS, "Drug"]),
            )
            .filter(wanted)
            .select(id="concept_id", name="concept_name", system="vocabulary_id", code="concept_code")
            for rows in folder.batches("concept", columns[:5], columns[5:])
        ]
        empty = pl.DataFrame(schema=dict.fromkeys(["id", "name", "system", "code"], pl.String))
        self._concepts = pl.concat([empty, *kept]).unique("id", keep="first")

    def read(self) -> None:
        self._people()
        ends = self._visits()
        self._conditions(ends)
        self._coded_observations(ends)
        self._procedures()
        self._measurements()
        self._drugs()
        for rows in self._events(
            "visit_detail",
            "visit_detail_start",
            ["visit_detail_concept_id"],
            ["visit_detail_source_value"],
            "visit_detail_end",
        ):
            self._add_care(rows, _concept("visit_detail_concept_id"), "visit_detail_source_value")
        for rows in self._events("death", "death"):
            self._archive.add("deaths", rows.select(_PATIENT, ROW, died="started"))

    def _events(
        self,
        table: str,
        start: str,
        required: Sequence[str] = (),
        optional: Sequence[str] = (),
        end: str = "end",
    ) -> Iterator[pl.DataFrame]:
        """Rows with ``started`` and ``ended``, from the columns whose names begin with ``start`` and ``end``."""
        times = [f"{start}_date", f"{start}_datetime", f"{end}_date", f"{end}_datetime"]
        for rows in self._folder.batches(
            table, ["person_id", times[0], *required], [*times[1:], *optional], times
        ):
            yield rows.with_columns(started=_time(start), ended=_time(end))

    def _described(self, rows: pl.DataFrame, column: str, prefix: str = "") -> pl.DataFrame:
        """Add the ``name``, ``system`` and ``code`` of the concept in a column."""
        used = self._concepts.filter(pl.col("id").is_in(rows[column].unique().implode()))
        used = used.select(pl.col("id").alias(column), pl.exclude("id").name.prefix(prefix))
        return rows.join(used, on=column, how="left", maintain_order="left")

    def _meaning(self, field: str, rows: pl.DataFrame, *spellings: pl.Expr | str) -> pl.Series:
        values = self._archive.cleaner.lookups.values
        written = rows.select(_either(*spellings)).to_series()
        return per_value(lambda text: values.meaning(field, *text.split(EITHER)), pl.String(), written)

    def _add_care(self, rows: pl.DataFrame, *spellings: pl.Expr | str) -> pl.DataFrame:
        """Add the periods of intensive care and ventilation, and return the other rows."""
        care = self._meaning("care", rows, *spellings)
        for table in ("icu", "ventilation"):
            self._archive.add(table, rows.filter(care == table).select(_PATIENT, ROW, "started", "ended"))
        return rows.filter(care.is_null())

    def _people(self) -> None:
        zips = (
            self._folder.whole("location", ["location_id"], ["zip"])
            .select("location_id", "zip")
            .unique("location_id")
        )
        optional = ["month_of_birth", "day_of_birth", "race_concept_id", "race_source_value", "location_id"]
        for rows in self._folder.batches(
            "person", ["person_id", "gender_concept_id", "year_of_birth"], optional
        ):
            month = pl.col("month_of_birth")
            day = pl.col("day_of_birth").fill_null(
                pl.when(month.is_null()).then(pl.lit("1")).otherwise(pl.lit("15"))
            )
            born = pl.concat_str("year_of_birth", month.fill_null("7"), day, separator="-")
            self._archive.add(
                "patients",
                rows.join(zips, on="location_id", how="left").select(
                    _PATIENT,
                    ROW,
                    "zip",
                    born=born.str.to_date("%Y-%m-%d", strict=False),
                    sex=pl.col("gender_concept_id").replace(["0", "8551"], None),
                    race=_either("race_source_value", _concept("race_concept_id")),
                ),
            )

    def _visits(self) -> pl.DataFrame:
        """Add the stays, and return when each ended."""
        sources = ["admitted_from_source_value", "admitting_source_value"]
        concepts = ["admitted_from_concept_id", "admitting_source_concept_id"]
        ends = [pl.DataFrame(schema={"visit_occurrence_id": pl.String, "closed": pl.Datetime("us")})]
        for rows in self._events(
            "visit_occurrence",
            "visit_start",
            ["visit_occurrence_id", "visit_concept_id"],
            ["visit_source_value", *sources, *concepts],
            "visit_end",
        ):
            ends.append(rows.select("visit_occurrence_id", closed="ended"))
            self._add_care(rows, _concept("visit_concept_id"))
            # The source value is often an identifier, which is no fault to report.
            urgency = self._meaning(
                "admission_urgency", rows, "visit_source_value", _concept("visit_concept_id")
            )
            self._archive.add(
                "stays",
                rows.select(
                    _PATIENT,
                    _STAY,
                    ROW,
                    admitted="started",
                    discharged="ended",
                    inpatient=~pl.col("visit_concept_id").is_in(_NOT_INPATIENT),
                    admission_urgency=urgency,
                    admission_source=_either(*sources, *map(_concept, concepts)),
                ),
            )
        return pl.concat(ends).unique("visit_occurrence_id")

    def _conditions(self, ends: pl.DataFrame) -> None:
        status = ["condition_status_concept_id", "condition_status_source_value"]
        optional = ["visit_occurrence_id", "condition_source_concept_id", *status]
        for rows in self._events("condition_occurrence", "condition_start", optional=optional):
            rows = self._described(rows, "condition_source_concept_id")
            self._add_diagnoses(rows, ends, _either(status[1], _concept(status[0])))

    def _coded_observations(self, ends: pl.DataFrame) -> None:
        """OMOP files many ICD codes of history and status, such as a transplant's, as observations."""
        concept = "observation_source_concept_id"
        for rows in self._events("observation", "observation", optional=["visit_occurrence_id", concept]):
            coded = self._described(rows, concept).filter(pl.col("system").is_in(_DIAGNOSIS_VOCABULARIES))
            self._add_diagnoses(coded, ends, pl.lit(None, pl.String))

    def _add_diagnoses(self, rows: pl.DataFrame, ends: pl.DataFrame, on_admission: pl.Expr) -> None:
        """A visit's diagnoses are usually dated at its start, though they were coded after its end."""
        is_later = pl.col("closed").is_null() | (pl.col("started") > pl.col("closed"))
        self._archive.add(
            "diagnoses",
            rows.join(ends, on="visit_occurrence_id", how="left").select(
                _PATIENT,
                _STAY,
                ROW,
                "system",
                code=pl.coalesce("code", pl.lit("unmapped")),
                recorded=pl.when(is_later).then("started"),
                present_on_admission=on_admission,
            ),
        )

    def _procedures(self) -> None:
        optional = ["visit_occurrence_id", "provider_id", "procedure_source_concept_id"]
        for rows in self._events(
            "procedure_occurrence", "procedure", ["procedure_concept_id"], optional, "procedure_end"
        ):
            rows = self._described(
                self._described(rows, "procedure_source_concept_id"), "procedure_concept_id", "standard_"
            )
            rows = self._add_care(rows, _concept("procedure_concept_id"), "standard_code")
            coded = {name: pl.coalesce(name, f"standard_{name}") for name in ("system", "code", "name")}
            self._archive.add(
                "operations",
                rows.select(
                    _PATIENT,
                    _STAY,
                    ROW,
                    "started",
                    system=coded["system"],
                    code=coded["code"],
                    description=coded["name"],
                    surgeon=pl.col("provider_id").replace("0", None),
                ),
            )

    def _measurements(self) -> None:
        optional = ["unit_concept_id", "unit_source_value", "measurement_source_value", "value_source_value"]
        for rows in self._events(
            "measurement", "measurement", ["measurement_concept_id", "value_as_number"], optional
        ):
            rows = self._described(
                self._described(rows, "measurement_concept_id"), "unit_concept_id", "unit_"
            )
            self._archive.add(
                "labs",
                rows.select(
                    _PATIENT,
                    ROW,
                    test=_either("code", _concept("measurement_concept_id"), "measurement_source_value"),
                    value=pl.coalesce("value_as_number", "value_source_value"),
                    unit=_either("unit_code", "unit_source_value", _concept("unit_concept_id")),
                    taken="started",
                ),
            )

    def _drugs(self) -> None:
        for rows in self._events(
            "drug_exposure", "drug_exposure_start", ["drug_concept_id"], ["drug_source_value"]
        ):
            rows = self._described(rows, "drug_concept_id")
            drug = pl.coalesce("name", "drug_source_value")
            self._archive.add("medications", rows.select(_PATIENT, ROW, "started", drug=drug))
