"""The OMOP Common Data Model, versions 5.3 and 5.4."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

import polars as pl

from periop.ehr.records import ANY_TIME, ITS_CODE, UNKNOWN_WARD, is_date_only
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.concepts import EITHER, PART, answers_for, concept_in
from periop.ehr.sources.dividing import TableReader, read_tables
from periop.ehr.sources.folder import Folder
from periop.ehr.terminology import names
from periop.ehr.terminology.athena import Athena
from periop.ehr.terminology.lab_tests import Assay
from periop.ehr.terminology.translation import DEATHS
from periop.errors import TableError
from periop.messages import Setting
from periop.tables.columns.distinct import per_value
from periop.tables.layout.header import ROW
from periop.vocabulary.spelling import name_key

_PATIENT = pl.col("person_id").alias("patient_id")
_STAY = pl.col("visit_occurrence_id").alias("stay_id")
_EMERGENCY_ROOM = ["9203", "8870"]  # without admission
_CARE = ["icu", "ventilation"]
_DIAGNOSIS_VOCABULARIES = ["ICD9CM", "ICD10CM", "ICD10"]
_PROCEDURE_VOCABULARIES = ["ICD9Proc", "ICD10PCS", "CPT4", "OPCS4"]
_VOCABULARIES = [*_DIAGNOSIS_VOCABULARIES, *_PROCEDURE_VOCABULARIES, "HCPCS", "SNOMED", "LOINC", "UCUM"]
_DRUG_VOCABULARIES = ["RxNorm", "ATC", "dm+d"]
_OPERATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}
_OPERATOR = pl.coalesce(
    pl.col("operator_concept_id").replace_strict(_OPERATORS, default=None),
    *(pl.when(pl.col("value_source_value").str.starts_with(sign)).then(pl.lit(sign)) for sign in "<>"),
    pl.lit(""),
)
_DISCHARGES = ["discharged_to_concept_id", "discharge_to_concept_id"]
_DISCHARGES += [name.replace("concept_id", "source_value") for name in _DISCHARGES]
_UNFOUNDED = r"(?i)\b(?:ruled?.?out|r/o|refuted|excluded|in.error|differential)\b"
_UNSURE = r"(?i)\b(?:provisional|unconfirmed|suspected)\b"
_PRELIMINARY = "32899"
_IS_ICD = pl.col("system").is_in(_DIAGNOSIS_VOCABULARIES).fill_null(value=False)
_UNITS = ["unit_concept_id", "unit_source_value"]
_DOMAINS = ["Condition", "Procedure", "Measurement", "Observation", "Unit", "Visit"]


def is_synthetic(folder: Folder) -> bool:
    described = folder.whole("cdm_source", [], ["cdm_source_name", "source_description"]).drop(ROW)
    return any(column.str.contains(r"(?i)\bsynthe(?:a|tic)").any() for column in described)


def read(folder: Folder, archive: Archive) -> None:
    folder.require("person", "visit_occurrence", "procedure_occurrence")
    if not folder.find("concept") and not archive.cleaner.lookups.vocabulary:
        raise TableError(
            "records.no_concepts",
            "{source} has no concept table. Without it, a concept's number says nothing of its code or name.",
            "Give the folder of an Athena vocabulary with {setting}.",
            source=folder.name,
            setting=Setting("vocabulary"),
        )
    sites = folder.whole("care_site", ["care_site_id"], ["care_site_name", "place_of_service_concept_id"])
    reader = partial(_Reader, _Concepts(folder), sites.drop(ROW).unique("care_site_id"))
    ends = reader(folder, archive).read_people()
    readers: dict[str, TableReader] = {
        "condition_occurrence": lambda *source: reader(*source)._conditions(ends),
        "observation": lambda *source: reader(*source)._coded_observations(ends),
        "procedure_occurrence": lambda *source: reader(*source)._procedures(ends),
        "measurement": lambda *source: reader(*source)._measurements(ends),
        "drug_exposure": lambda *source: reader(*source)._drugs(),
        "visit_detail": lambda *source: reader(*source)._wards(ends),
        "death": lambda *source: reader(*source)._deaths(),
    }
    read_tables(folder, archive, readers)


def _either(*spellings: pl.Expr | str) -> pl.Expr:
    return pl.concat_str(spellings, separator=EITHER, ignore_nulls=True)


def _concept(column: str) -> pl.Expr:
    return pl.when(pl.col(column) != "0").then(pl.lit("omop:") + pl.col(column))


def _coding(system: pl.Expr | str, code: pl.Expr | str, name: pl.Expr | None = None) -> pl.Expr:
    """Null if there is no code."""
    named = pl.lit("") if name is None else name.fill_null("")
    return pl.concat_str(system, code, named, separator=PART)


def _numbered(column: str, name: pl.Expr | None = None) -> pl.Expr:
    return _coding(pl.lit("omop"), pl.when(pl.col(column) != "0").then(column), name)


def _unit() -> pl.Expr:
    """A conversion that changes a value's unit leaves the old one as the source value."""
    return _either("unit_code", _concept(_UNITS[0]), _UNITS[1])


def _respelled(names: pl.Series, known: Sequence[str]) -> pl.Series:
    """Each name as OMOP spells it, whatever its case and punctuation, or null if it is none of these."""
    by_key = {name_key(name): name for name in known}
    return per_value(lambda name: by_key.get(name_key(name)), pl.String(), names)


def _time(stem: str) -> pl.Expr:
    """The date is the required column. Some conversions fill the other with a stand-in, such as 1970-01-01."""
    time, day = pl.col(f"{stem}_datetime"), pl.col(f"{stem}_date")
    is_stand_in = ((time - day).abs() >= timedelta(days=2)) & (time != ANY_TIME) & (day != ANY_TIME)
    return pl.when(is_stand_in).then(day).otherwise(pl.coalesce(time, day))


def _is_past_disease(name: str) -> bool:
    return name.lower().startswith(("history of", "h/o")) and names.may_be_disease(name)


class _Concepts:
    """Those of the source's own table, and any that have been sought in a vocabulary."""

    def __init__(self, folder: Folder) -> None:
        wanted = pl.col("vocabulary_id").is_not_null() & pl.col("domain_id").is_in(_DOMAINS)
        is_used = pl.col("standard_concept").is_in(["S", "s"]) | pl.col("vocabulary_id").is_not_null()
        wanted |= (pl.col("domain_id") == "Drug") & is_used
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
                _respelled(rows["vocabulary_id"], [*_VOCABULARIES, *_DRUG_VOCABULARIES]),
                _respelled(rows["domain_id"], [*_DOMAINS, "Drug"]),
            )
            .filter(wanted)
            .select(id="concept_id", name="concept_name", system="vocabulary_id", code="concept_code")
            for rows in folder.batches("concept", columns[:5], columns[5:])
        ]
        empty = pl.DataFrame(schema=dict.fromkeys(["id", "name", "system", "code"], pl.String))
        found = pl.concat([empty, *kept]).unique("id", keep="first")
        self._held = found, found["id"]  # as one, since a worker's threads share them

    def among(self, ids: pl.Series, vocabulary: Athena | None) -> pl.DataFrame:
        found, sought = self._held
        if vocabulary and len(new := ids.filter(~ids.is_in(sought.implode()))):
            found = pl.concat([found, vocabulary.concepts(new).unique("id")])
            self._held = found, pl.concat([sought, new.alias("id")])
        return found.filter(pl.col("id").is_in(ids.implode()))


class _Reader:
    def __init__(self, concepts: _Concepts, sites: pl.DataFrame, folder: Folder, archive: Archive) -> None:
        self._concepts, self._sites, self._folder, self._archive = concepts, sites, folder, archive

    def read_people(self) -> pl.DataFrame:
        """Add the patients and their stays, and return when each stay ended."""
        self._people()
        return self._visits()

    def _deaths(self) -> None:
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
        """Add the ``name``, ``system``, ``code`` and ``coding`` of the concept in a column."""
        ids = rows[column].unique().drop_nulls()
        used = self._concepts.among(ids, self._archive.cleaner.lookups.vocabulary)
        used = used.with_columns(coding=_coding("system", "code", pl.col("name")))
        used = used.select(pl.col("id").alias(column), pl.exclude("id").name.prefix(prefix))
        return rows.join(used, on=column, how="left", maintain_order="left")

    def _meaning(self, field: str, rows: pl.DataFrame, *spellings: pl.Expr | str) -> pl.Series:
        translator = self._archive.cleaner.lookups.translator
        written = rows.select(_either(*spellings)).to_series()
        return per_value(lambda text: translator.meaning(field, *concept_in(text)), pl.String(), written)

    def _add_care(self, rows: pl.DataFrame, *spellings: pl.Expr | str) -> pl.DataFrame:
        """Add the periods of intensive care and ventilation, and return the other rows with their ``care``."""
        rows = rows.with_columns(care=self._meaning("care", rows, *spellings))
        for table in _CARE:
            self._archive.add(
                table,
                rows.filter(pl.col("care") == table).select(_PATIENT, ROW, "stay_id", "started", "ended"),
            )
        return rows.filter(~pl.col("care").is_in(_CARE).fill_null(value=False))

    def _wards(self, ends: pl.DataFrame) -> None:
        concept, name = "visit_detail_concept_id", "visit_detail_source_value"
        source = "visit_detail_source_concept_id"
        optional = [name, source, "care_site_id", "visit_occurrence_id", *_DISCHARGES]
        for rows in self._events(
            "visit_detail", "visit_detail_start", [concept], optional, "visit_detail_end"
        ):
            is_intensive = self._meaning("care", rows, _concept(source)) == "icu"
            places = rows.with_columns(pl.when(is_intensive).then(source).otherwise(concept).alias(concept))
            self._add_places(places, concept, pl.col(name), must_be_known=True)
            # Some conversions copy the visit's ending to each of its parts.
            fatal = rows.filter(self._fate(rows) == "dead").join(ends, on="visit_occurrence_id", how="left")
            self._archive.add("deaths", fatal.select(_PATIENT, ROW, died=pl.coalesce("closed", "ended")))

    def _add_places(self, rows: pl.DataFrame, concept: str, name: pl.Expr, *, must_be_known: bool) -> None:
        """A place may have been intensive care if it is called so, or ``must_be_known`` and has no standard concept."""
        site = pl.col("care_site_name")
        rows = rows.join(self._sites, on="care_site_id", how="left", maintain_order="left")
        rows = self._add_care(rows, _concept(concept), name, _concept("place_of_service_concept_id"), site)
        rows = rows.filter(pl.col("care").is_null())
        is_site = per_value(names.may_be_intensive_care, pl.Boolean(), rows["care_site_name"])
        code = pl.coalesce(pl.when(is_site).then(site), name, _concept(concept), site)
        unread = rows.select(_PATIENT, "started", "ended", code=code).filter(is_site | must_be_known)
        concepts, at = answers_for(concept_in, unread["code"])
        self._archive.cleaner.quality.note_each("care", dict(enumerate(concepts)), at)
        self._archive.add_unread("icu", unread, UNKNOWN_WARD)

    def _fate(self, rows: pl.DataFrame) -> pl.Series:
        """Deaths have a table of their own, so a destination that means nothing to us casts no doubt."""
        return self._meaning("discharge", rows, *map(_concept, _DISCHARGES[:2]), *_DISCHARGES[2:])

    def _people(self) -> None:
        zips = (
            self._folder.whole("location", ["location_id"], ["zip"])
            .select("location_id", "zip")
            .unique("location_id")
        )
        optional = ["month_of_birth", "day_of_birth", "race_concept_id", "race_source_value", "location_id"]
        optional += ["birth_datetime", "gender_source_value"]
        required, times = ["person_id", "gender_concept_id", "year_of_birth"], ["death_datetime"]
        for rows in self._folder.batches("person", required, [*optional, *times], times):
            # Where only the year is known, the datetime is usually its first day.
            birthday = pl.col("birth_datetime").str.extract(r"^\d{4}-(\d\d-\d\d)").replace("01-01", None)
            month = pl.coalesce("month_of_birth", birthday.str.head(2))
            day = pl.coalesce("day_of_birth", birthday.str.tail(2)).fill_null(
                pl.when(month.is_null()).then(pl.lit("1")).otherwise(pl.lit("15"))
            )
            born = pl.concat_str("year_of_birth", month.fill_null("7"), day, separator="-")
            named = pl.col("gender_source_value").str.extract(r"(?i)^([mf]|(?:fe)?male)$")
            self._archive.add(
                "patients",
                rows.join(zips, on="location_id", how="left").select(
                    _PATIENT,
                    ROW,
                    "zip",
                    died="death_datetime",
                    born=born.str.to_date("%Y-%m-%d", strict=False),
                    sex=pl.col("gender_concept_id").replace(["0", "8551"], None).fill_null(named),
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
            ["visit_source_value", "care_site_id", *sources, *concepts, *_DISCHARGES],
            "visit_end",
        ):
            ends.append(rows.select("visit_occurrence_id", closed="ended"))
            self._add_places(rows, "visit_concept_id", pl.lit(None, pl.String), must_be_known=False)
            # The source value is often an identifier, which is no fault to report.
            urgency = self._meaning(
                "admission_urgency", rows, "visit_source_value", _concept("visit_concept_id")
            )
            fate = self._fate(rows)
            kind = _concept("visit_concept_id").fill_null(pl.col("visit_source_value")).fill_null("omop:0")
            self._archive.add(
                "stays",
                rows.select(
                    _PATIENT,
                    _STAY,
                    ROW,
                    admitted="started",
                    discharged="ended",
                    inpatient=pl.when(pl.col("visit_concept_id").is_in(_EMERGENCY_ROOM))
                    .then(pl.lit("no"))
                    .otherwise(kind),
                    discharge=pl.when(fate == "dead").then(fate),
                    admission_urgency=urgency,
                    admission_source=_either(*sources, *map(_concept, concepts)),
                ),
            )
        return pl.concat(ends).unique("visit_occurrence_id")

    def _conditions(self, ends: pl.DataFrame) -> None:
        status = ["condition_status_concept_id", "condition_status_source_value"]
        standard, source, written = (
            "condition_concept_id",
            "condition_source_concept_id",
            "condition_source_value",
        )
        optional = ["visit_occurrence_id", standard, source, written, *status]
        for rows in self._events("condition_occurrence", "condition_start", optional=optional):
            is_unfounded = rows[status[1]].str.contains(_UNFOUNDED).fill_null(value=False)
            self._archive.cleaner.quality.skip("diagnoses", "status not confirmed", int(is_unfounded.sum()))
            rows = self._described(rows.filter(~is_unfounded), source)
            if rows[status[0]].count() or rows[status[1]].count():
                fatal = rows.filter(
                    self._meaning("record", rows, _concept(status[0]), status[1]).is_in(DEATHS)
                )
                self._archive.add("deaths", fatal.select(_PATIENT, ROW))
                is_unsure = pl.col(status[1]).str.contains(_UNSURE) | (pl.col(status[0]) == _PRELIMINARY)
                rows = rows.with_columns(doubt=pl.when(is_unsure).then(pl.lit("not confirmed")))
            if not (is_icd := rows["system"].is_in(_DIAGNOSIS_VOCABULARIES).fill_null(value=False)).all():
                every = _either(
                    "coding", "standard_coding", _numbered(standard, pl.col("standard_name")), written
                )
                rows = self._described(rows, standard, "standard_")
                rows = rows.with_columns(coding=pl.when(is_icd).then("coding").otherwise(every))
            self._add_diagnoses(rows, ends, _either(status[1], _concept(status[0])))

    def _coded_observations(self, ends: pl.DataFrame) -> None:
        """OMOP files a patient's history, such as a transplant, as observations, and in version 6 their death."""
        source, standard, value = (
            "observation_source_concept_id",
            "observation_concept_id",
            "value_as_concept_id",
        )
        answers = [value, "value_as_string", "value_as_number"]
        optional = ["visit_occurrence_id", source, standard, *answers, *_UNITS]
        for rows in self._events("observation", "observation", optional=optional):
            rows = self._described(self._described(rows, source), standard, "standard_")
            kind = self._meaning("record", rows, _concept(standard), "standard_coding")
            rows = rows.with_columns(kind=kind)
            self._add_deaths(rows.filter(kind.is_in(DEATHS)), answers)
            self._add_misplaced_results(rows.drop_nulls("value_as_number"))
            has_value = (pl.col("kind") == "past diagnosis") & _concept(value).is_not_null()
            is_past = per_value(_is_past_disease, pl.Boolean(), rows["standard_name"])
            rows = self._described(rows.filter(_IS_ICD | has_value | is_past), value, "value_")
            coding = (
                pl.when(_IS_ICD)
                .then("coding")
                .when(has_value)
                .then(_either("value_coding", _numbered(value, pl.col("value_name"))))
                .otherwise(_either("standard_coding", _numbered(standard, pl.col("standard_name"))))
            )
            self._add_diagnoses(rows.with_columns(coding=coding), ends, pl.lit(None, pl.String))

    def _add_misplaced_results(self, observations: pl.DataFrame) -> None:
        translator = self._archive.cleaner.lookups.translator
        rows = observations.with_columns(test=_either("standard_coding", _concept("observation_concept_id")))
        is_ours = per_value(
            lambda cell: isinstance(translator.test(*concept_in(cell)), Assay), pl.Boolean(), rows["test"]
        )
        if is_ours.any():
            rows = self._described(rows.filter(is_ours), _UNITS[0], "unit_")
            results = rows.select(
                _PATIENT, ROW, "test", value="value_as_number", unit=_unit(), taken="started"
            )
            self._archive.add("labs", results)

    def _add_misplaced_diagnoses(self, rows: pl.DataFrame, ends: pl.DataFrame) -> None:
        """The vocabulary files some ICD codes elsewhere: metastases as measurements, and dialysis as a procedure."""
        if (coded := rows.filter(_IS_ICD)).height:
            self._add_diagnoses(coded, ends, pl.lit(None, pl.String))

    def _add_deaths(self, observations: pl.DataFrame, answers: list[str]) -> None:
        """A certificate may be written days later, and an answer may be "no", so neither dates a death."""
        is_plain = pl.all_horizontal(pl.col(answers).cast(pl.String).fill_null("0") == "0")
        died = pl.when(pl.col("kind") == "death", is_plain, pl.col(answers[-1]).is_null()).then("started")
        self._archive.add("deaths", observations.select(_PATIENT, ROW, died=died))

    def _add_diagnoses(self, rows: pl.DataFrame, ends: pl.DataFrame, on_admission: pl.Expr) -> None:
        """A visit's diagnoses are usually dated at its start, though they were coded after its end."""
        is_later = pl.col("closed").is_null() | (pl.col("started") > pl.col("closed"))
        self._archive.add(
            "diagnoses",
            rows.join(ends, on="visit_occurrence_id", how="left").select(
                _PATIENT,
                _STAY,
                ROW,
                code="coding",
                recorded=pl.when(is_later).then("started"),
                present_on_admission=on_admission,
                **({"doubt": "doubt"} if "doubt" in rows else {}),
            ),
        )

    def _procedures(self, ends: pl.DataFrame) -> None:
        optional = [
            "visit_occurrence_id",
            "provider_id",
            "procedure_source_concept_id",
            "procedure_source_value",
        ]
        for rows in self._events(
            "procedure_occurrence", "procedure", ["procedure_concept_id"], optional, "procedure_end"
        ):
            rows = self._described(
                self._described(rows, "procedure_source_concept_id"), "procedure_concept_id", "standard_"
            )
            self._add_misplaced_diagnoses(rows, ends)
            injected = rows.filter(
                pl.col("standard_system") == "HCPCS", pl.col("standard_code").str.starts_with("J")
            )
            if injected.height:
                drugs = injected.select(_PATIENT, "started", display="standard_name", about=pl.lit(ITS_CODE))
                self._archive.add_unread("medications", drugs, "only billed as a procedure")
            # The source's own code is the finer, where the lists cover its system.
            is_listed = pl.col("system").is_in(_PROCEDURE_VOCABULARIES)
            own = pl.when(pl.col("standard_coding").is_null()).then(
                _coding(pl.lit("source"), "procedure_source_value")
            )
            rows = rows.with_columns(
                code=pl.when(is_listed).then("coding").otherwise(_either("coding", "standard_coding", own))
            )
            rows = self._add_care(rows, _concept("procedure_concept_id"), "standard_code", "code")
            self._archive.add(
                "operations",
                rows.select(
                    _PATIENT,
                    _STAY,
                    ROW,
                    "started",
                    "ended",
                    "code",
                    surgeon=pl.col("provider_id").replace("0", None),
                ),
            )

    def _measurements(self, ends: pl.DataFrame) -> None:
        standard, source = "measurement_concept_id", "measurement_source_concept_id"
        optional = [*_UNITS, "measurement_source_value", "value_source_value", source, "visit_occurrence_id"]
        optional += ["measurement_time", "value_as_concept_id", "operator_concept_id"]
        # Before version 5.3 the time of day was only in a column of its own, and many conversions still put it there.
        clock = (
            pl.col("measurement_time")
            .str.extract(r"(?:^|[ T])(\d\d?:\d\d)(?::[\d.]+)?$")
            .str.to_time("%H:%M", strict=False)
        )
        day = pl.col("started")
        timed = pl.when(is_date_only(day) & (day != ANY_TIME)).then(day.dt.combine(clock)).fill_null(day)
        for rows in self._events(
            "measurement", "measurement", ["measurement_concept_id", "value_as_number"], optional
        ):
            if rows[source].count():
                is_unmapped = pl.col(standard).fill_null("0") == "0"
                odd = self._described(rows.filter(is_unmapped | pl.col("value_as_number").is_null()), source)
                self._add_misplaced_diagnoses(odd, ends)
                is_loinc = pl.col(source).is_in(odd.filter(system="LOINC")[source].implode())
                rows = rows.with_columns(
                    pl.when(is_unmapped & is_loinc).then(source).otherwise(standard).alias(standard)
                )
            rows = self._described(self._described(rows, standard), _UNITS[0], "unit_")
            number = pl.col("value_as_number")
            if rows["operator_concept_id"].count() or rows["value_source_value"].count():
                number = pl.concat_str(_OPERATOR, number)
            self._archive.add(
                "labs",
                rows.select(
                    _PATIENT,
                    ROW,
                    "stay_id",
                    test=_either("coding", _concept("measurement_concept_id"), "measurement_source_value"),
                    value=pl.coalesce(number, "value_source_value", _concept("value_as_concept_id")),
                    unit=_unit(),
                    taken=timed if rows["measurement_time"].count() else day,
                ),
            )

    def _drugs(self) -> None:
        for rows in self._events(
            "drug_exposure", "drug_exposure_start", ["drug_concept_id"], ["drug_source_value"]
        ):
            rows = self._described(rows, "drug_concept_id")
            drug = pl.coalesce("name", "drug_source_value")
            self._archive.add("medications", rows.select(_PATIENT, ROW, "stay_id", "started", drug=drug))
