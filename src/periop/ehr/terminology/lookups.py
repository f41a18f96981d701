"""The tables that a hospital can replace: code lists, drug classes, laboratory codes and spellings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from periop.ehr.columns import CODED_COMPLICATIONS
from periop.ehr.features.comorbidity import CHARLSON_WEIGHTS
from periop.ehr.terminology.code_lists import CodeList, Rule, lacks_zeros
from periop.ehr.terminology.lab_tests import Assay, LabTest, LabTests
from periop.errors import InputError, TableError, did_you_mean, listed
from periop.tables.layout.header import ROW
from periop.tables.table import TABLE_SUFFIX, open_table
from periop.tables.writing.files import FilePath, write_file
from periop.vocabulary.numbers import parse_quantity
from periop.vocabulary.parsing import as_text
from periop.vocabulary.spelling import level_key, name_key

DEFAULTS = Path(__file__).with_name("defaults")
_SYSTEM_FIELDS = {"operations": "procedure_system", "drugs": "drug_system"}
_NUMBERS = ("factor", "low", "high")
_FIXED_NAMES = {
    "charlson": tuple(CHARLSON_WEIGHTS),
    "complications": CODED_COMPLICATIONS,
    "kidney": ("chronic", "end_stage"),
}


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


@dataclass(frozen=True)
class Lookups:
    """``replaced`` are the user's own files."""

    operations: CodeList
    charlson: CodeList
    elixhauser: CodeList
    complications: CodeList
    kidney: CodeList
    drugs: CodeList
    laboratory: LabTests
    values: Values
    replaced: tuple[Path, ...] = ()


@cache
def default_lookups() -> Lookups:
    return _read({})


def load_lookups(folder: FilePath | None = None) -> Lookups:
    """The tables in ``folder``, and the default for any that it lacks."""
    if folder is None:
        return default_lookups()
    names = sorted(path.name for path in DEFAULTS.glob("*.csv"))
    files: dict[str, Path] = {}
    for path in sorted(Path(folder).glob("[!.~]*")):
        name = TABLE_SUFFIX.sub(".csv", path.name).lower()
        # A stray .csv is probably misnamed, but a .txt may be someone's notes.
        if (name in names or path.suffix.lower() == ".csv") and files.setdefault(name, path) != path:
            raise TableError(f"{folder} has both {files[name].name} and {path.name}. Keep one.")
    if strangers := sorted(files.keys() - set(names)):
        raise TableError(
            f"{files[strangers[0]]} is not one of the replaceable tables: {listed(names)}."
            + did_you_mean(strangers[0], names)
        )
    if not files:
        raise TableError(
            f"{folder} holds none of {listed(names)}. Write them with: periop ehr tables {folder}"
        )
    return replace(_read(files), replaced=tuple(files.values()))


def write_defaults(folder: FilePath) -> list[Path]:
    """Copy the default tables into a folder, to be edited. Nothing is overwritten."""
    copies = {Path(folder, source.name): source for source in sorted(DEFAULTS.glob("*.csv"))}
    if existing := [copy for copy in copies if copy.exists()]:
        raise TableError(f"{existing[0]} already exists, and may have been edited. Choose another folder.")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TableError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    for copy, source in copies.items():
        write_file(copy, source.read_bytes())
    return list(copies)


def _read(files: dict[str, Path]) -> Lookups:
    def path(name: str) -> Path:
        return files.get(f"{name}.csv", DEFAULTS / f"{name}.csv")

    values = _values(path("values"))
    lists = {
        name: _code_list(name, path(name), values) for name in (*_SYSTEM_FIELDS, *_FIXED_NAMES, "elixhauser")
    }
    return Lookups(**lists, laboratory=_lab_tests(path("laboratory")), values=values, replaced=())


def table_rows(
    path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, for a message, and its cells."""
    with open_table(path, required, {}) as table:
        columns = {name: table.require(name) for name in required} | {
            name: table.find(name) or "" for name in optional
        }
        for batch in table.batches():
            for row in batch.iter_rows(named=True):
                cells = {name: as_text(row.get(column)).strip() for name, column in columns.items()}
                if table.grid.separator == ";":  # as it is where the comma is the decimal mark
                    cells |= {name: cells[name].replace(",", ".") for name in _NUMBERS if name in cells}
                if not cells[required[0]]:
                    raise TableError(f'{path}, row {row[ROW]}: "{required[0]}" is empty.')
                yield f"{path}, row {row[ROW]}", cells


def _values(path: Path) -> Values:
    meanings: dict[str, dict[str, str]] = {}
    for place, row in table_rows(path, ["meaning", "field", "written"]):
        known = meanings.setdefault(row["field"], {})
        for text in (row["meaning"], *row["written"].split("|")):
            if name_key(text) and known.setdefault(name_key(text), row["meaning"]) != row["meaning"]:
                raise TableError(f'{place}: "{text}" already means "{known[name_key(text)]}".')
    return Values(meanings)


def _code_list(kind: str, path: Path, values: Values) -> CodeList:
    field = _SYSTEM_FIELDS.get(kind, "diagnosis_system")
    rules = []
    for place, row in table_rows(path, ["name", "systems", "codes"], ["words", "group"]):
        if row["name"] not in (names := _FIXED_NAMES.get(kind, (row["name"],))):
            raise TableError(f'{place}: "{row["name"]}" must be one of {listed(names)}.')
        systems = [values.meaning(field, system) or "" for system in row["systems"].split()]
        if not all(systems) or (row["codes"] and not systems):
            raise TableError(
                f'{place}: "systems" is "{row["systems"]}", and must name some of {listed(values.allowed(field))}. '
                f"A system of your own needs a {field} row in values.csv."
            )
        if any(lacks_zeros(row["codes"], system) for system in systems):
            raise TableError(
                f"{place}: the code {row['codes']} seems to have lost a leading zero. Put it back, and keep the column "
                "as text. For all the codes that start with those digits, end it with a ?."
            )
        codes, words = (tuple(re.findall(r"[^\s,;]+", row[column])) for column in ("codes", "words"))
        rules.append(Rule(row["name"], tuple(systems), codes, words, row["group"]))
    try:
        return CodeList(rules, words_need_system=kind == "operations")
    except InputError as error:
        raise TableError(f"{path}: {error}.") from error


def _lab_tests(path: Path) -> LabTests:
    """A test's first row gives its standard unit and limits. A row without codes adds units to the one above."""
    found = LabTests({}, {})
    assay = None
    for place, row in table_rows(path, ["name", "codes", "units", *_NUMBERS]):
        name, units, codes = row["name"], row["units"].split(), row["codes"].split()
        if not units:
            raise TableError(f'{place}: "units" is empty. For a test that has no unit, write none.')
        if name not in found.tests:
            found.tests[name] = LabTest(
                name, units[0], _number(place, row, "low"), _number(place, row, "high")
            )
            codes.append(name)
        if codes:
            assay = Assay(found.tests[name])
            found.assays.update(dict.fromkeys(map(level_key, codes), assay))
        if assay is None or assay.test.name != name:
            raise TableError(f"{place}: a row without codes must follow another row for {name}.")
        assay.factors.update(dict.fromkeys(units, _number(place, row, "factor")))
    if "creatinine" in found.tests and name_key(found.tests["creatinine"].unit) != "mgdl":
        raise TableError(f"{path}: creatinine's first row must be in mg/dL, which the kidney rules use.")
    return found


def _number(place: str, row: dict[str, str], column: str) -> float:
    try:
        above, below = map(_plain_number, (*row[column].split("/", 1), "1")[:2])
        return above / below
    except (ValueError, ZeroDivisionError):
        raise TableError(
            f'{place}: "{column}" is "{row[column]}", not a number such as 0.1 or 1/88.4.'
        ) from None


def _plain_number(text: str) -> float:
    low, high, _, unit = parse_quantity(text)
    if low != high or unit:
        raise ValueError(text)
    return low
