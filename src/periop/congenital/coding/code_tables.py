"""UCL's tables of codes for PRAiS, read as they are published. Their licence keeps them out of periop."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from periop.errors import InputError, TableError, listed
from periop.messages import Message, Setting
from periop.tables.table import open_table
from periop.tables.writing.files import FilePath
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import name_key

LAST_DIAGNOSIS_RANK = 26
QUALIFYING_RANK = 27
RISK_FACTORS = {
    "additional_cardiac_risk": "Additional Cardiac Risk Factors",
    "acquired_comorbidity": "Acquired Comorbidity",
    "congenital_comorbidity": "Congenital Comorbidity",
    "severity_of_illness": "Severity of illness",
    "premature": "Premature",
}
_DOWN_SYNDROME = "Downs Syndrome (not used in PRAiS)"
_DEEPEST_FOLDER = 3


class Layout(NamedTuple):
    file: str
    columns: tuple[str, ...]


RANKING = Layout("PRAIS_all_codes_ranking.txt", ("code", "NewCodeGroupRank", "fUVHflag"))
FACTORS = Layout("PRAIS_additional_risk_factors.txt", ("code", "AdditionalRiskFactorGroup_PRAIS3"))
DIAGNOSIS_GROUPS = Layout(
    "PRAiS_broad_diagnosis_groups.txt",
    ("NewDiagnosisGroupRank", "NewAllcodesGroup", "Broad diagnosis grouping used in PRAiS2"),
)
PROCEDURE_GROUPS = Layout(
    "PRAiS_broad_procedure_groups.txt", ("NumSpecProc_8_05", "Specific Procedure Grouping")
)
_LAYOUTS = (RANKING, FACTORS, DIAGNOSIS_GROUPS, PROCEDURE_GROUPS)

_WHERE_TO_GET_THEM = Message(
    "congenital.where_to_get_tables",
    "UCL publishes them for non-commercial use (CC BY-NC-SA 4.0), so they are not part of periop. Download "
    "https://github.com/UCL-CORU/CHD-research-code (doi:10.5281/zenodo.14039422) and pass its folder as {option}.",
    option=Setting("tables"),
)

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class CodeTables:
    ranks: Mapping[str, int]
    """Ranks 1 to 26 are diagnoses, the gravest first, and 27 the procedures that qualify a record."""
    univentricular: frozenset[str]
    risk_factors: Mapping[str, str | None]
    """The flag that each code sets. Down syndrome sets none."""
    diagnosis_labels: Mapping[int, str]
    diagnosis_groups: Mapping[int, int]
    procedure_groups: Mapping[int, int]
    """By the step of the allocation."""
    files: tuple[Path, ...]
    synthetic: bool

    def ranked(self, *ranks: int) -> list[str]:
        return [code for code, rank in self.ranks.items() if rank in ranks]

    def setting(self, flag: str) -> list[str]:
        return [code for code, factor in self.risk_factors.items() if factor == flag]


def read_code_tables(folder: FilePath | None) -> CodeTables:
    """The four tables, from anywhere in the first few levels of ``folder``."""
    paths = _locate(folder)
    ranking, factors, diagnoses, procedures = sheets = [_CodeFile(paths[each], each) for each in _LAYOUTS]
    steps = procedures.lookup(_step, 1, _group)
    return CodeTables(
        ranks=ranking.lookup(_code, 1, int),
        univentricular=frozenset(code for code, flag in ranking.lookup(_code, 2, int).items() if flag),
        risk_factors=factors.lookup(_code, 1, _risk_factor),
        diagnosis_labels=diagnoses.lookup(int, 1, _label),
        diagnosis_groups=diagnoses.lookup(int, 2, int),
        procedure_groups={step: group for step, group in steps.items() if step is not None},
        files=tuple(paths.values()),
        synthetic=any(sheet.synthetic for sheet in sheets),
    )


def _locate(folder: FilePath | None) -> dict[Layout, Path]:
    if folder is None:
        raise _lacking("This needs PRAiS's code tables: {names}.", None, [layout.file for layout in _LAYOUTS])
    if not Path(folder).is_dir():
        raise _lacking("{folder} is not a folder of code tables.", folder, [])
    found: dict[str, Path] = {}
    for depth in range(_DEEPEST_FOLDER + 1):
        for path in sorted(Path(folder).glob("*/" * depth + "*.[tT][xX][tT]")):
            found.setdefault(path.name.casefold(), path)
        if not (absent := [layout.file for layout in _LAYOUTS if layout.file.casefold() not in found]):
            return {layout: found[layout.file.casefold()] for layout in _LAYOUTS}
    raise _lacking("{folder} lacks the code tables {names}.", folder, absent)


def _lacking(sentence: str, folder: FilePath | None, names: list[str]) -> InputError:
    return InputError(
        "congenital.no_tables",
        sentence,
        "\n{where}",
        folder=folder,
        names=listed(names),
        where=_WHERE_TO_GET_THEM,
        field="tables",
    )


class _CodeFile:
    """One table, whose first column is its key."""

    def __init__(self, path: Path, layout: Layout) -> None:
        with open_table(path, layout.columns, {}) as self._table:
            self._columns = [self._table.require(column) for column in layout.columns]
            self._rows = pl.concat(self._table.batches(self._columns))
            self.synthetic = self._table.find("synthetic") is not None

    def lookup(
        self, key: Callable[[str], _Key], column: int, value: Callable[[str], _Value]
    ) -> dict[_Key, _Value]:
        found: dict[_Key, _Value] = {}
        for row, (name, entry) in enumerate(
            zip(self._parse(0, key), self._parse(column, value), strict=True)
        ):
            if found.setdefault(name, entry) != entry:
                place = self._table.place(self._columns[0], self._rows, row)
                raise TableError(
                    "congenital.code_listed_twice",
                    "{place}: {name} is listed twice, with different answers.",
                    place=place,
                    name=name,
                )
        return found

    def _parse(self, column: int, parse: Callable[[str], _Value]) -> list[_Value]:
        name, values = self._columns[column], []
        for row, text in enumerate(self._rows[name].fill_null("")):
            try:
                values.append(parse(text.strip()))
            except (ValueError, KeyError) as error:
                raise TableError(
                    "congenital.altered_table",
                    "{place}: {value} is not what UCL's table holds there. Use the file as it is published.",
                    place=self._table.place(name, self._rows, row),
                    value=quoted(text),
                ) from error
        return values


def _code(text: str) -> str:
    if not re.fullmatch(r"[Q0-9]?[0-9]{5}", text):
        raise ValueError(text)
    return text.zfill(6)


def _step(text: str) -> int | None:
    """The number in ``01:norwood``. The row for hybrid procedures has none."""
    return None if text.startswith("hybrid") else int(text.partition(":")[0])


def _group(text: str) -> int:
    return int(text.rpartition(" ")[2])


def _label(text: str) -> str:
    return " ".join(text.split())


def _risk_factor(text: str) -> str | None:
    flags = {name_key(label): flag for flag, label in RISK_FACTORS.items()}
    return None if name_key(text) == name_key(_DOWN_SYNDROME) else flags[name_key(text)]
