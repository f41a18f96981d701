"""From rows as a source writes them to rows of the record tables. What cannot be read is kept as unread."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import polars as pl

from periop.ehr.records import ANY_TIME, EVERYBODY, ITS_CODE, SCHEMAS, TIME, UNREAD, at_latest, nulls
from periop.ehr.sources.coded import CodeReader
from periop.ehr.sources.concepts import PART, Concept, answers_for, concept_in
from periop.ehr.sources.episodes import CONTINUES, as_admissions
from periop.ehr.sources.quality import Quality
from periop.ehr.sources.results import ResultReader
from periop.ehr.sources.tidying import FEW_ROWS, tidy_column
from periop.ehr.terminology.codings import IRRELEVANT, Coding
from periop.ehr.terminology.lookups import Lookups
from periop.tables.columns.distinct import per_value
from periop.vocabulary.spelling import is_missing, plain, state_of, yes_or_no
from periop.vocabulary.states import State

WRITTEN: dict[str, dict[str, pl.DataType]] = SCHEMAS | {
    "labs": SCHEMAS["labs"] | {"unit": pl.String()},
    "operations": SCHEMAS["operations"] | {"ended": TIME},
    "stays": {
        ("discharge" if name == "died_in_hospital" else name): kind for name, kind in SCHEMAS["stays"].items()
    },
}
"""The columns that a source may give. Times come as times, and anything else may be text."""
REQUIRED = {
    "patients": ("patient_id", "born"),
    "stays": ("patient_id", "stay_id", "admitted", "discharged"),
    "operations": ("patient_id", "started", "code"),
    "diagnoses": ("patient_id", "system", "code"),
    "labs": ("patient_id", "test", "value", "unit", "taken"),
    "medications": ("patient_id", "drug", "started"),
    "icu": ("patient_id", "started", "ended"),
    "ventilation": ("patient_id", "started", "ended"),
    "deaths": ("patient_id", "died"),
}
NO_PATIENT, NO_SUCH_PATIENT = NOBODYS = "no patient_id", "no such patient"
_PERIODS = {
    "stays": ("admitted", "discharged"),
    "diagnoses": ("recorded",),
    "labs": ("taken", "reported"),
    "medications": ("started",),
    **dict.fromkeys(("operations", "icu", "ventilation"), ("started", "ended")),
}
_KEYS = {"patients": ["patient_id"], "stays": ["patient_id", "stay_id"]}
_STRANGE = "\0"
# Only a diagnosis can take its time from its stay.
_DOUBTED_PERIOD = [
    pl.when(
        pl.col("time").is_not_null() | (pl.col("stay_id").is_not_null() & (pl.col("kind") == "diagnoses"))
    )
    .then("time")
    .otherwise(ANY_TIME),
    pl.when(pl.col("until") != ANY_TIME).then("until"),
]


def first_reason(rules: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(applies).then(pl.lit(reason)) for reason, applies in rules.items())


class Cleaner:
    """``clean`` each batch, and ``take_unread`` after it."""

    def __init__(self, lookups: Lookups) -> None:
        self.lookups = lookups
        self.quality = Quality()
        self._codes, self._results = CodeReader(lookups, self.quality), ResultReader(lookups, self.quality)
        self._unread: list[pl.DataFrame] = []

    def clean(self, table: str, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows with some of the columns in ``WRITTEN``, as rows of the record table."""
        self.quality.read[table] += rows.height
        tidy = [tidy_column(name, kind, rows) for name, kind in WRITTEN[table].items()]
        rows = pl.DataFrame([*tidy, *(each for each in rows if each.name not in WRITTEN[table])])
        if rows["patient_id"].has_nulls():
            rows = self.quality.keep(table, rows, {NO_PATIENT: pl.col("patient_id").is_null()})
        steps: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
            "patients": self._patients,
            "stays": self._stays,
            "operations": lambda rows: self._codes.booked(self._codes.read(table, rows, "description")),
            "diagnoses": self._diagnoses,
            "labs": self._results.read,
            "medications": lambda rows: self._codes.read(table, rows, "drug"),
            "deaths": lambda rows: self._without_faulty(table, rows, "died"),
        }
        rows = steps[table](rows) if table in steps else self._with_sound_ends(table, rows)
        if table in _PERIODS:
            rows = self._set_aside(table, rows, _faults(table))
        return rows[list(SCHEMAS[table])]

    def take_unread(self) -> list[pl.DataFrame]:
        found, self._unread = self._unread, []
        return found

    def link(self, tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """Leave out repeats, contradictions and orphans, given every row about some patients."""
        linked: dict[str, pl.DataFrame] = {}
        known = pl.Series(dtype=pl.String)
        for table in filter(tables.__contains__, SCHEMAS):
            rows = tables[table]
            if (alike := _may_repeat(rows)) is not None:
                rows = pl.concat([rows.filter(~alike), rows.filter(alike).unique()])
                self.quality.left_out[table, "repeats another row"] += tables[table].height - rows.height
            if table != "patients" and not _are_among(rows["patient_id"], known):
                orphaned = ~pl.col("patient_id").is_in(known.implode())
                rows = self.quality.keep(table, rows, {NO_SUCH_PATIENT: orphaned})
            if table == "diagnoses" and rows["recorded"].has_nulls():
                own, stays = (
                    each[_KEYS["stays"]].hash_rows() for each in (rows, linked.get("stays", rows.clear()))
                )
                lost = rows["recorded"].is_null() & ~own.is_in(stays.implode())
                rows = self._set_aside(
                    table,
                    rows,
                    {"no date, and in no known stay": pl.lit(lost)},
                    about=ITS_CODE,
                    recorded=ANY_TIME,
                )
            if table in _KEYS and _may_repeat(rows[_KEYS[table]]) is not None:
                repeated = pl.struct(_KEYS[table]).is_duplicated()
                rows = self._set_aside(
                    table, rows, {f"another row has the same {_KEYS[table][-1]}": repeated}
                )
            if table == "patients":
                known = rows["patient_id"]
            linked[table] = rows[list(SCHEMAS[table])]
        if pieces := [*([tables["unread"]] if "unread" in tables else []), *self.take_unread()]:
            linked["unread"] = unread = pl.concat(pieces)
            if not _are_among(unread["patient_id"], known):
                of_all = unread.filter(pl.col("patient_id") == EVERYBODY).drop("patient_id")
                own_rows = unread.filter(pl.col("patient_id").is_in(known.implode()))
                linked["unread"] = pl.concat(
                    [own_rows, known.to_frame("patient_id").join(of_all, how="cross")]
                )
        whole = as_admissions(linked)
        if whole is not linked:
            self.quality.left_out["stays", CONTINUES] += linked["stays"].height - whole["stays"].height
        return whole

    def doubt(self, table: str, rows: pl.DataFrame, **fixed: object) -> None:
        """Keep rows as unread. They have a table's columns or those of ``UNREAD``, and any more are ``fixed``."""
        if rows.is_empty():
            return
        given = {each.name: each for each in rows}
        for name, value in (fixed | {"kind": table}).items():
            given[name] = pl.Series([value]).new_from_index(0, rows.height)
        times = zip(_PERIODS.get(table, ()), ("time", "until"), strict=False)
        given |= {new: given[old] for old, new in times if old in given}
        unread = pl.DataFrame(
            [
                given[name].cast(kind).alias(name) if name in given else nulls(name, kind, rows.height)
                for name, kind in UNREAD.items()
            ]
        )
        self._unread.append(unread.with_columns(_DOUBTED_PERIOD))

    def _set_aside(
        self, table: str, rows: pl.DataFrame, faults: Mapping[str, pl.Expr], **fixed: object
    ) -> pl.DataFrame:
        """The rows that have no fault, and no ``cause`` already."""
        is_clear = "cause" not in rows or not rows["cause"].count()
        if is_clear and not any(each.any() for each in rows.select(**faults)):
            return rows
        rows = rows.with_columns(cause=pl.coalesce(*["cause"] * ("cause" in rows), first_reason(faults)))
        unread = rows.drop_nulls("cause")
        self.quality.unread[table] += unread.height
        self.doubt(table, unread.with_columns(about="test") if table == "labs" else unread, **fixed)
        if table == "stays":
            self.doubt("deaths", unread.filter("died_in_hospital").drop("about", strict=False))
        return self.quality.keep(table, rows, pl.col("cause"))

    def _without_faulty(
        self, table: str, rows: pl.DataFrame, name: str, faulty: pl.Expr | None = None
    ) -> pl.DataFrame:
        """A row with this time unknown still says something: that the patient exists, died or had the care."""
        if not rows[name].count() or (faulty is None and not (rows[name] == ANY_TIME).any()):
            return rows
        faulty = (pl.col(name) == ANY_TIME) | (False if faulty is None else faulty)
        if count := rows.filter(faulty).height:
            what = "not a date, or before the start" if name == "ended" else "not a date"
            self.quality.not_understood[f"{table} {name}", Coding("", what)] += count
            return rows.with_columns(pl.when(~faulty).then(name))
        return rows

    def _with_sound_ends(self, table: str, periods: pl.DataFrame) -> pl.DataFrame:
        return self._without_faulty(table, periods, "ended", at_latest(pl.col("ended")) < pl.col("started"))

    def _meaning(
        self,
        table: str,
        rows: pl.DataFrame,
        column: str,
        field: str | None = None,
        *,
        open_ended: bool = False,
    ) -> pl.Series:
        """What a field's spellings mean. In an open-ended field, one that is not listed stands for itself."""
        field = field or column
        if not rows[column].count():
            return rows[column]

        def meaning(text: str) -> tuple[Concept, str | None]:
            concept = concept_in(text)
            if field == "encounter_class" and PART not in text and (said := yes_or_no(text)) is not None:
                return concept, "inpatient" if said else "other"
            given = [each for each in concept.codings if not is_missing(each.code or each.display)]
            if not given:
                is_lost = any(state_of(each.code) == State.UNREADABLE for each in concept.codings) or (
                    text and field in ("encounter_class", "discharge")
                )
                return concept, _STRANGE if is_lost else None
            found = self.lookups.translator.meaning(field, given)
            own = plain(given[0].code or given[0].display) if open_ended else _STRANGE
            return concept, None if found == IRRELEVANT else found or own

        answers, at = answers_for(meaning, rows[column])
        meanings = pl.Series(column, [meant for _, meant in answers], pl.String)[at]
        if strange := {place: concept for place, (concept, meant) in enumerate(answers) if meant == _STRANGE}:
            self.quality.note_each(field, strange, at)
            if column not in ("race", "present_on_admission"):
                shown = pl.DataFrame([each.shown for each, _ in answers], list(Coding._fields), orient="row")
                unread = rows.with_columns(shown[at]).filter(meanings == _STRANGE)
                cause = f"the {field.replace('_', ' ')} is not understood"
                if field == "discharge":
                    table, unread = "deaths", unread.rename({"admitted": "time"})
                self.doubt(table, unread, about=column, cause=cause)
        return meanings

    def _patients(self, rows: pl.DataFrame) -> pl.DataFrame:
        deceased = pl.when(pl.col("died").is_not_null()).then(True)
        rows = rows.with_columns(
            _known(self._meaning("patients", rows, "sex")),
            _known(self._meaning("patients", rows, "race", open_ended=True)),
            deceased=deceased.otherwise(per_value(_may_be_dead, pl.Boolean(), rows["deceased"])),
        )
        return self._without_faulty("patients", self._without_faulty("patients", rows, "born"), "died")

    def _stays(self, rows: pl.DataFrame) -> pl.DataFrame:
        kind = self._meaning("stays", rows, "inpatient", "encounter_class")
        return rows.with_columns(
            _known(self._meaning("stays", rows, "admission_urgency")),
            _known(self._meaning("stays", rows, "admission_source", open_ended=True)),
            _known(kind.fill_null("inpatient")) != "other",
            died_in_hospital=self._meaning("stays", rows, "discharge").eq_missing("dead"),
        )

    def _diagnoses(self, rows: pl.DataFrame) -> pl.DataFrame:
        marks = self._meaning("diagnoses", rows, "present_on_admission")
        rows = self._codes.read("diagnoses", rows.with_columns(_known(marks) == "yes"))
        return rows.with_columns(cause=pl.coalesce("cause", "doubt")) if "doubt" in rows else rows


def _known(meanings: pl.Series) -> pl.Series:
    return meanings.set(strange, None) if (strange := meanings == _STRANGE).any() else meanings


def _may_repeat(rows: pl.DataFrame) -> pl.Series | None:
    """Which rows share a hash, if any do. Comparing only those is far quicker than comparing all."""
    if rows.height < 2:
        return None
    hashes = rows.hash_rows()
    ordered = np.sort(hashes.to_numpy())
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    return hashes.is_in(pl.Series(shared).implode()) if len(shared) else None


def _are_among(keys: pl.Series, known: pl.Series) -> bool:
    if len(keys) + len(known) <= FEW_ROWS:
        return set(keys.to_list()) <= set(known.to_list())
    return keys.is_in(known.implode()).all()


@cache
def _faults(table: str) -> dict[str, pl.Expr]:
    """What can be wrong with a row's place in time."""
    start, *_ = times = _PERIODS[table]
    faults = {f"{name} is not a date": pl.col(name) == ANY_TIME for name in times if name != "ended"}
    if table == "diagnoses":
        return faults | {"neither a date nor a stay": pl.col(start).is_null() & pl.col("stay_id").is_null()}
    faults[f"no {start}"] = pl.col(start).is_null()
    if table == "stays":
        faults["no stay_id"] = pl.col("stay_id").is_null()
        faults["discharged before admitted"] = at_latest(pl.col("discharged")) < pl.col("admitted")
    return faults


def _may_be_dead(text: str) -> bool | None:
    """Any word but one for "alive" counts, and with no date of death leaves mortality unknown."""
    return not (yes_or_no(text) is False or plain(text) in ("alive", "living")) if text else None
