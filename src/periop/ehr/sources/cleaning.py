"""From rows as a source writes them to rows of the record tables, counting what cannot be used."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from periop.ehr.records import SCHEMAS, TIME, at_latest
from periop.ehr.sources.times import UNREADABLE
from periop.ehr.terminology.code_lists import code_key
from periop.ehr.terminology.lookups import Lookups
from periop.errors import InputError, PeriopWarning
from periop.tables.columns.distinct import per_value
from periop.tables.layout.header import ROW
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.spelling import is_missing, name_key, plain, yes_or_no

EITHER = "\x1e"
"""Separates a source's several spellings of one value, best first."""
OTHER_TEST = "a test that is not in laboratory.csv"
WRITTEN: dict[str, dict[str, pl.DataType]] = SCHEMAS | {"labs": SCHEMAS["labs"] | {"unit": pl.String()}}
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
_MAY_BE_BLANK = frozenset({"born", "discharged", "ended", "died", "unit", "drug", "value", "system"})
_KEYS = {"patients": ["patient_id"], "stays": ["patient_id", "stay_id"]}
_OPEN_ENDED_YEAR = 2900  # databases write 2999 or 9999 for "not yet"
_EARLIEST = datetime(1900, 1, 1)  # and this, or earlier, for "none"
_MOST_SPELLINGS = 200
_CODES_THAT_TELL = 60
"""About one ICD-9 diagnosis in five ends in 0, so among this many one almost surely does."""


@dataclass
class Quality:
    """Rows read and left out, by table and reason, and the spellings that meant nothing, by field."""

    read: Counter[str] = field(default_factory=Counter)
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)
    first_row: dict[tuple[str, str], int] = field(default_factory=dict)
    unrecognised: dict[str, Counter[str]] = field(default_factory=dict)

    def skip(self, table: str, reason: str, rows: int = 1) -> None:
        """Count rows that never reach ``Cleaner.clean``."""
        if rows:
            self.read[table] += rows
            self.left_out[table, reason] += rows

    def keep(self, table: str, rows: pl.DataFrame, reason: pl.Expr) -> pl.DataFrame:
        """The rows that have no reason to be left out."""
        reasons = rows.with_columns(reason.alias("reason"))["reason"]
        if not reasons.count():
            return rows
        numbers = rows[ROW] if ROW in rows else pl.repeat(0, rows.height, eager=True)
        found = pl.DataFrame({"reason": reasons, "row": numbers}).drop_nulls("reason")
        for text, count, first in found.group_by("reason").agg(pl.len(), pl.col("row").min()).iter_rows():
            self.left_out[table, text] += count
            if first:
                self.first_row.setdefault((table, text), first)
        return rows.filter(reasons.is_null())

    def note(self, name: str, spellings: pl.Series) -> None:
        counts = self.unrecognised.setdefault(name, Counter())
        for text, count in spellings.value_counts(sort=True).head(_MOST_SPELLINGS).iter_rows():
            counts[text.split(EITHER)[0][:80]] += count


def first_reason(rules: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(applies).then(pl.lit(reason)) for reason, applies in rules.items())


class Cleaner:
    def __init__(self, lookups: Lookups) -> None:
        self.lookups = lookups
        self.quality = Quality()
        self._diagnoses_seen = False

    def clean(self, table: str, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows with some of the columns in ``WRITTEN``, as rows of the record table."""
        self.quality.read[table] += rows.height
        rows = rows.with_columns(_tidied(rows, name, kind) for name, kind in WRITTEN[table].items())
        times = [name for name, kind in SCHEMAS[table].items() if kind == TIME]
        rules = {
            f"no {name}": pl.col(name).is_null() for name in REQUIRED[table] if name not in _MAY_BE_BLANK
        }
        if "ended" in times:
            rows = self._with_sound_ends(table, rows)
        for name in times:
            if name in ("born", "died"):
                # The person stays, with an unknown age or date of death.
                if name == "died" and table == "patients":
                    rows = rows.with_columns(
                        deceased=pl.when(pl.col(name).is_not_null()).then(pl.lit("yes")).otherwise("deceased")
                    )
                if count := int((rows[name] == UNREADABLE).sum()):
                    self.quality.note(f"{table} {name}", pl.repeat("not a date", count, eager=True))
                rows = rows.with_columns(pl.when(pl.col(name) != UNREADABLE).then(name))
            else:
                rules[f"{name} is not a date"] = pl.col(name) == UNREADABLE
        if table == "stays":
            rules["discharged before admitted"] = at_latest(pl.col("discharged")) < pl.col("admitted")
        rows = self.quality.keep(table, rows, first_reason(rules))
        steps: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
            "patients": self._patients,
            "stays": self._stays,
            "operations": self._operations,
            "diagnoses": self._diagnoses,
            "labs": self._labs,
            "medications": self._medications,
        }
        return (steps[table](rows) if table in steps else rows).select(*SCHEMAS[table])

    def link(self, tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        """Leave out repeats, contradictions and orphans, given every row about some patients."""
        linked: dict[str, pl.DataFrame] = {}
        for table in filter(tables.__contains__, SCHEMAS):
            rows = tables[table].unique()
            if repeats := tables[table].height - rows.height:
                self.quality.left_out[table, "repeats another row"] += repeats
            rules = {}
            if table != "patients":
                known = (
                    linked["patients"]["patient_id"] if "patients" in linked else pl.Series(dtype=pl.String)
                )
                rules["no such patient"] = ~pl.col("patient_id").is_in(known.implode())
            if table == "diagnoses":
                stays = linked.get("stays", rows.clear()).select(pl.struct(_KEYS["stays"])).to_series()
                in_a_stay = pl.struct(_KEYS["stays"]).is_in(stays.implode())
                rules["no date, and in no known stay"] = pl.col("recorded").is_null() & ~in_a_stay
            if table in _KEYS:
                rules[f"another row has the same {_KEYS[table][-1]}"] = pl.struct(
                    _KEYS[table]
                ).is_duplicated()
            linked[table] = self.quality.keep(table, rows, first_reason(rules))
        return linked

    def _with_sound_ends(self, table: str, periods: pl.DataFrame) -> pl.DataFrame:
        """A period with a faulty end is kept with none. Left out, it would pass for care that was never given."""
        faulty = (pl.col("ended") == UNREADABLE) | (at_latest(pl.col("ended")) < pl.col("started"))
        if count := periods.filter(faulty).height:
            self.quality.note(
                f"{table} ended", pl.repeat("not a date, or before the start", count, eager=True)
            )
        return periods.with_columns(pl.when(~faulty).then("ended"))

    def _meaning(self, name: str, written: pl.Series, *, open_ended: bool = False) -> pl.Series:
        """What a field's spellings mean. In an open-ended field, one that is not listed stands for itself."""

        def meaning(text: str) -> str | None:
            spellings = [each for each in text.split(EITHER) if not is_missing(each)]
            if not spellings:
                return None
            return self.lookups.values.meaning(name, *spellings) or (
                plain(spellings[0]) if open_ended else ""
            )

        meanings = per_value(meaning, pl.String(), written)
        if (strange := meanings == "").any():
            self.quality.note(name, written.filter(strange))
            return meanings.set(strange.fill_null(value=False), None)
        return meanings

    def _patients(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(
            self._meaning("sex", rows["sex"]),
            self._meaning("race", rows["race"], open_ended=True),
            per_value(_says_dead, pl.Boolean(), rows["deceased"]),
        )

    def _stays(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(
            self._meaning("admission_urgency", rows["admission_urgency"]),
            self._meaning("admission_source", rows["admission_source"], open_ended=True),
            per_value(_may_be_inpatient, pl.Boolean(), rows["inpatient"]),
        )

    def _operations(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(
            self._meaning("procedure_system", rows["system"].fill_null("local")),
            self._meaning("procedure_system", rows["booked_system"], open_ended=True),
        )
        rules = {"unknown code system": pl.col("system").is_null()}
        return _with_plain_codes(self.quality.keep("operations", rows, first_reason(rules)))

    def _diagnoses(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(
            self._meaning("diagnosis_system", rows["system"]),
            self._meaning("present_on_admission", rows["present_on_admission"]) == "yes",
        )
        rules = {
            "not an ICD code": pl.col("system").is_null(),
            "neither a date nor a stay": pl.col("recorded").is_null() & pl.col("stay_id").is_null(),
        }
        if not self._diagnoses_seen:
            self._diagnoses_seen = True
            _warn_of_lost_zeros(rows)
        return _with_plain_codes(self.quality.keep("diagnoses", rows, first_reason(rules)))

    def _medications(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(self._meaning("drug_system", rows["system"], open_ended=True))
        rules = {"no drug name or ATC code": pl.col("drug").is_null() & pl.col("system").ne_missing("atc")}
        return self.quality.keep("medications", rows, first_reason(rules))

    def _labs(self, rows: pl.DataFrame) -> pl.DataFrame:
        found = per_value(self._conversion, _CONVERSION, rows["test"], rows["unit"]).struct.unnest()
        if found["name"].has_nulls():
            self.quality.note("laboratory test", rows["test"].filter(found["name"].is_null()))
        rows = self.quality.keep("labs", rows.hstack(found), pl.col("fault"))
        rows = rows.with_columns(number=self._numbers(rows["value"]))
        rows = rows.with_columns(value=(pl.col("number") * pl.col("factor")).round(9))
        implausible = ~rows.select(pl.col("value").is_between("low", "high")).to_series().fill_null(
            value=True
        )
        faults = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        if implausible.any():
            wrong = rows.filter(implausible).select("test", "unit", pl.col("number").cast(pl.String))
            faults.scatter(implausible.arg_true(), per_value(self._fault, pl.String(), *wrong))
        reason = pl.when(pl.col("value").is_null()).then(pl.lit("no number")).otherwise(faults)
        return self.quality.keep("labs", rows, reason).with_columns(test="name")

    def _conversion(self, codes: str, units: str) -> dict[str, object]:
        assay = self.lookups.laboratory.assay(*codes.split(EITHER))
        if assay is None:
            return {"fault": OTHER_TEST}
        spellings = [
            self.lookups.values.meaning("unit", unit) or unit for unit in units.split(EITHER) if unit
        ]
        test, factor = assay.test, next(filter(None, map(assay.factor, spellings or [""])), None)
        fault = None
        if factor is None:
            fault = (
                f'{test.name} in an unknown unit, "{spellings[0][:20]}"'
                if spellings
                else f"{test.name} with no unit"
            )
        return {"name": test.name, "factor": factor, "low": test.low, "high": test.high, "fault": fault}

    def _fault(self, codes: str, units: str, number: str) -> str:
        assay = self.lookups.laboratory.assay(*codes.split(EITHER))
        assert assay is not None
        return assay.fault(float(number), units.split(EITHER)[0])

    def _numbers(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_numeric():
            return values.cast(pl.Float64).fill_nan(None)
        numbers = values.cast(pl.Float64, strict=False).fill_nan(None)
        worded = numbers.is_null() & values.is_not_null()
        if not worded.any():
            return numbers
        return numbers.scatter(
            worded.arg_true(), per_value(self._number, pl.Float64(), values.filter(worded))
        )

    def _number(self, text: str) -> float | None:
        """A result beyond the assay's range, such as "<5", takes its limit."""
        try:
            low, high, _, unit = parse_quantity(text)
        except InputError:
            grade = None if any(map(str.isdigit, text)) else self.lookups.values.meaning("result", text)
            return self._number(grade) if grade and any(map(str.isdigit, grade)) else None
        limits = {limit for limit in (low, high) if math.isfinite(limit)}
        # "2+" is a strip's grade, not a concentration.
        return limits.pop() if len(limits) == 1 and not unit and not text.endswith("+") else None


_CONVERSION = pl.Struct(
    {"name": pl.String, "factor": pl.Float64, "low": pl.Float64, "high": pl.Float64, "fault": pl.String}
)


def _says_dead(text: str) -> bool:
    return not (is_missing(text) or yes_or_no(text) is False or plain(text) in ("alive", "living"))


def _may_be_inpatient(text: str) -> bool:
    return yes_or_no(text) is not False and name_key(text) not in ("outpatient", "daycase", "ambulatory")


def _warn_of_lost_zeros(diagnoses: pl.DataFrame) -> None:
    if diagnoses.height < _CODES_THAT_TELL:
        return
    codes = diagnoses.filter(pl.col("system") == "icd9cm")["code"].unique()
    decimals = codes.filter(codes.str.contains(r"^\d+[.,]\d+$"))
    if len(decimals) >= _CODES_THAT_TELL and not decimals.str.ends_with("0").any():
        warnings.warn(
            "No ICD-9 diagnosis ends in 0, so a spreadsheet has probably turned 428.0 into 428, and some conditions "
            "will be missed. Export the codes again as text.",
            PeriopWarning,
            stacklevel=2,
        )


def _with_plain_codes(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(per_value(code_key, pl.String(), rows["code"], rows["system"]))


def blanks_in(column: str) -> list[str]:
    """How exports write an empty cell. As the name of a test, NA is sodium, and a surgeon may be N.A."""
    if column == "surgeon":
        return ["", "NULL", "null", "\\N"]
    return [""] if column in ("test", "measurement_source_value") else ["", "NA", "NULL", "null", "\\N"]


def _tidied(rows: pl.DataFrame, name: str, kind: pl.DataType) -> pl.Expr:
    """A time, a number, or trimmed text; null if it is blank or the column is absent."""
    column = pl.col(name)
    if name not in rows:
        return pl.lit(None, TIME if kind == TIME else pl.String).alias(name)
    if kind == TIME:
        time = column.cast(TIME)
        return pl.when(
            (time.dt.year() < _OPEN_ENDED_YEAR) & ((time > _EARLIEST) | (time == UNREADABLE))
        ).then(time)
    if kind == pl.Float64 and rows[name].dtype.is_numeric():
        return column.cast(pl.String).cast(pl.Float64) if rows[name].dtype == pl.Float32 else column
    text = column.cast(pl.String).str.strip_chars()
    return pl.when(~text.is_in(blanks_in(name))).then(text)
