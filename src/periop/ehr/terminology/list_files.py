"""Reading the tables that a hospital can replace: code lists, laboratory codes and spellings."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from periop.ehr.terminology.code_lists import CodeList, Rule, lacks_zeros
from periop.ehr.terminology.lab_tests import Assay, Conversion, LabTest, LabTests
from periop.errors import InputError, TableError, listed
from periop.tables.layout.header import ROW
from periop.tables.table import open_table
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import level_key, name_key

DEFAULTS = Path(__file__).with_name("defaults")
_NUMBERS = ("factor", "low", "high", "offset")
_SYSTEM_FIELDS = {"operations": "procedure_system", "drugs": "drug_system"}
OMOP = "omop"


@dataclass(frozen=True)
class Values:
    """What the spellings in each field mean."""

    meanings: dict[str, dict[str, str]]

    def meaning(self, field: str, *written: str) -> str | None:
        """The meaning of the first of these spellings that has one."""
        known = self.meanings.get(field, {})
        return next(filter(None, (known.get(name_key(text)) for text in written)), None)

    def allowed(self, field: str) -> list[str]:
        return list(dict.fromkeys(self.meanings.get(field, {}).values()))


def table_rows(
    path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, for a message, and its cells. The first column that is required may not be empty."""
    for place, cells in rows_of(path, required, optional):
        if not cells[required[0]]:
            raise TableError(
                "lists.empty_cell", '{place}: "{column}" is empty.', place=place, column=required[0]
            )
        yield place, cells


def rows_of(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), *, may_be_empty: bool = False
) -> Iterator[tuple[str, dict[str, str]]]:
    if path.parent == DEFAULTS:  # these have no layout to work out, which would take a tenth of a small run
        with path.open(encoding="utf-8", newline="") as file:
            for number, row in enumerate(csv.DictReader(file), start=2):
                yield f"{path}, row {number}", {name: row.get(name, "") for name in (*required, *optional)}
        return
    with open_table(path, [*required, *optional], {"keep_totals": True}) as table:
        columns = {name: table.require(name) for name in required} | {
            name: table.find(name) or "" for name in optional
        }
        for batch in table.grid.read(table.columns) if may_be_empty else table.batches():
            for row in batch.iter_rows(named=True):
                cells = {name: as_text(row.get(column)).strip() for name, column in columns.items()}
                if table.grid.separator == ";":  # as it is where the comma is the decimal mark
                    cells |= {name: cells[name].replace(",", ".") for name in _NUMBERS if name in cells}
                yield f"{path}, row {row[ROW]}", cells


def read_values(path: Path) -> Values:
    meanings: dict[str, dict[str, str]] = {}
    for place, row in table_rows(path, ["meaning", "field", "written"]):
        known = meanings.setdefault(row["field"], {})
        for text in (row["meaning"], *row["written"].split("|")):
            if (key := name_key(text)) and known.setdefault(key, row["meaning"]) != row["meaning"]:
                raise TableError(
                    "lists.two_meanings",
                    '{place}: "{text}" already means "{meaning}".',
                    place=place,
                    text=text,
                    meaning=known[key],
                )
    return Values(meanings)


def read_code_list(kind: str, path: Path, values: Values, names: Sequence[str] = ()) -> CodeList:
    """``names`` are the only ones allowed, if there are any."""
    field = _SYSTEM_FIELDS.get(kind, "diagnosis_system")
    # OMOP's concepts stand for their descendants, which only diagnoses are traced to.
    traced = () if kind in _SYSTEM_FIELDS else (OMOP,)
    rules = []
    for place, row in table_rows(path, ["name", "systems", "codes"], ["words", "group"]):
        if names and row["name"] not in names:
            raise TableError(
                "lists.unknown_name",
                '{place}: "{name}" must be one of {names}.',
                place=place,
                name=row["name"],
                names=listed(names),
            )
        systems = [
            system if system in traced else values.meaning(field, system) or ""
            for system in row["systems"].split()
        ]
        if not all(systems) or (row["codes"] and not systems):
            raise TableError(
                "lists.unknown_system",
                '{place}: "systems" is "{systems}", and must name some of {allowed}.',
                "A system of your own needs a {kind} row in values.csv.",
                place=place,
                systems=row["systems"],
                allowed=listed(values.allowed(field)),
                kind=field,
            )
        if any(lacks_zeros(row["codes"], system) for system in systems):
            raise TableError(
                "lists.lost_zero",
                "{place}: the code {written} seems to have lost a leading zero.",
                "Put it back, and keep the column as text.",
                "For all the codes that start with those digits, end it with a ?.",
                place=place,
                written=row["codes"],
            )
        codes, words = (tuple(re.findall(r"[^\s,;]+", row[column])) for column in ("codes", "words"))
        rules.append(Rule(row["name"], tuple(systems), codes, words, row["group"]))
    try:
        return CodeList(rules, words_need_system=kind == "operations")
    except InputError as error:
        raise TableError(error.code, "{path}: {fault}", path=path, fault=error.message) from error


def read_lab_tests(path: Path) -> LabTests:
    """A test's first row gives its standard unit and limits. A row without codes adds units to the one above."""
    found = LabTests({}, {})
    assay = None
    for place, row in table_rows(path, ["name", "codes", "units", "factor", "low", "high"], ["offset"]):
        name, units, codes = row["name"], row["units"].split(), row["codes"].split()
        if not units:
            raise TableError(
                "lists.no_unit",
                '{place}: "units" is empty.',
                "For a test that has no unit, write none.",
                place=place,
            )
        if name not in found.tests:
            found.tests[name] = LabTest(
                name, units[0], _number(place, row, "low"), _number(place, row, "high")
            )
            codes.append(name)
        if codes:
            assay = Assay(found.tests[name])
            found.assays.update(dict.fromkeys(map(level_key, codes), assay))
        if assay is None or assay.test.name != name:
            raise TableError(
                "lists.row_without_codes",
                "{place}: a row without codes must follow another row for {name}.",
                place=place,
                name=name,
            )
        offset = _number(place, row, "offset") if row["offset"] else 0
        assay.conversions.update(dict.fromkeys(units, Conversion(_number(place, row, "factor"), offset)))
    if "creatinine" in found.tests and name_key(found.tests["creatinine"].unit) != "mgdl":
        raise TableError(
            "lists.creatinine_unit",
            "{path}: creatinine's first row must be in mg/dL, which the kidney rules use.",
            path=path,
        )
    return found


def _number(place: str, row: dict[str, str], column: str) -> float:
    try:
        above, below = map(_plain_number, (*row[column].split("/", 1), "1")[:2])
        return above / below
    except (ValueError, ZeroDivisionError):
        raise TableError(
            "lists.not_a_number",
            '{place}: "{column}" is "{text}", not a number such as 0.1 or 1/88.4.',
            place=place,
            column=column,
            text=row[column],
        ) from None


def _plain_number(text: str) -> float:
    low, high, _, unit = parse_quantity(text)
    if low != high or unit:
        raise ValueError(text)
    return low
