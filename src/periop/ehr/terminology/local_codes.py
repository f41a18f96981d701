"""The tables in which a hospital says what its own codes mean."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from periop.ehr.terminology.codings import IRRELEVANT, Coding
from periop.ehr.terminology.lab_tests import unit_key
from periop.ehr.terminology.list_files import rows_of
from periop.errors import InputError, TableError
from periop.tables.table import TABLE_SUFFIX
from periop.vocabulary.spelling import name_key

TABLES = {
    "test": "local_tests",
    "unit": "local_units",
    "encounter_class": "local_encounter_classes",
    "discharge": "local_discharge_codes",
    "admission_urgency": "local_admission_methods",
    "admission_source": "local_admission_sources",
    "care": "local_locations",
    "operation": "local_operations",
    "drug": "local_drugs",
    "diagnosis": "local_diagnoses",
    "booking_category": "local_booking_categories",
    "category": "local_categories",
}
"""The name of each kind's file. A further file of the kind has more after it: ``local_tests_2.csv``."""
ACCEPT = "accept"
EVERY_CODE = "*"
AN_OPERATION = "operation"
"""The meaning of a local code that is an operation, and has no standard code."""
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?E\+\d+")
_NUMBER = re.compile(r"(\d+)(\.\d+)?")
_WITH_POINT = re.compile(r"(?<=\d{4})\.0$")  # as programs save a whole number

Key = tuple[str, str, str]
Understands = Callable[[str, Coding, str], str]
"""Given a kind, a code and what the hospital wrote for it, gives that in its standard spelling or refuses it."""


def key_of(kind: str, coding: Coding) -> Key:
    """A code keeps its case, since "Ca" and "CA" may be two tests. A record with no code is known by its text."""
    if kind == "unit":
        return kind, coding.system, unit_key(coding.code)
    return (
        kind,
        coding.system.strip(),
        _WITH_POINT.sub("", coding.code.strip()) or " ".join(["", *coding.display.casefold().split()]),
    )


@dataclass(frozen=True)
class LocalCodes:
    meanings: dict[Key, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()

    def of(self, kind: str, codings: Iterable[Coding]) -> list[str]:
        """The meaning of each of these codings that has one. A row with no system is for any."""
        if not self.meanings:
            return []
        keys = (key_of(kind, coding) for coding in codings)
        found = (self.meanings.get(key) or self.meanings.get((kind, "", key[2])) for key in keys)
        return list(filter(None, found))

    def covers(self, kind: str, codings: Iterable[Coding], category: Sequence[Coding] = ()) -> bool:
        """Whether a record's category, or the whole of its code system, has been marked as irrelevant."""
        codings = list(codings)
        # A spreadsheet may have turned the row for 0042 into 42, so that one is not among "all the others".
        shortened = (each._replace(code=code) for each in codings for code in _as_number(each.code))
        if set(self.of(kind, shortened)) - {IRRELEVANT}:
            return False
        return bool(self.of("category", category)) or any(
            (kind, coding.system.strip(), EVERY_CODE) in self.meanings for coding in codings
        )


def _as_number(code: str) -> set[str]:
    """How a spreadsheet may change a code: it drops zeros at either end, and keeps 15 digits."""
    if not (found := _NUMBER.fullmatch(code)):
        return set()
    whole, fraction = found[1].lstrip("0") or "0", (found[2] or "").rstrip("0").rstrip(".")
    return {whole + fraction, whole[:15].ljust(len(whole), "0") + fraction} - {code}


def kind_of_file(path: Path) -> str | None:
    if not TABLE_SUFFIX.search(path.name):
        return None
    return next(
        (kind for kind, stem in TABLES.items() if name_key(path.name).startswith(name_key(stem))), None
    )


def listed_codes(path: Path) -> Iterator[tuple[str, str, Coding, dict[str, str]]]:
    """Each row's place, kind, code and cells."""
    kind = kind_of_file(path) or ""
    system, code = ("test", "unit") if kind == "unit" else ("system", "code")
    for place, written in rows_of(
        path, [code, "meaning"], [system, "display", "suggestion"], may_be_empty=True
    ):
        # An apostrophe is what keeps a spreadsheet from changing a code.
        row = {name: text.removeprefix("'") for name, text in written.items()}
        yield place, kind, Coding(row[system], row[code], row["display"]), row


def read_local_codes(files: Sequence[Path], understands: Understands) -> LocalCodes:
    """Only the column ``meaning`` counts. A suggestion is used where that says "accept"."""
    meanings: dict[Key, str] = {}
    for place, kind, coding, row in (each for path in files for each in listed_codes(path)):
        if not row["meaning"]:
            continue
        try:
            meaning = understands(kind, coding, _confirmed(coding, row))
        except InputError as error:
            raise TableError(error.code, "{place}: {fault}", place=place, fault=error.message) from error
        if (other := meanings.setdefault(key_of(kind, coding), meaning)) != meaning:
            raise TableError(
                "local_codes.two_meanings",
                '{place}: "{text}" already means "{meaning}".',
                place=place,
                text=coding.code or coding.display,
                meaning=other,
            )
    return LocalCodes(meanings, tuple(files))


def _confirmed(coding: Coding, row: dict[str, str]) -> str:
    if not coding.code and not coding.display:
        raise InputError("local_codes.no_code", "there is a meaning, but no code.")
    if _SCIENTIFIC.fullmatch(coding.code):
        raise InputError(
            "local_codes.scientific",
            "a spreadsheet has turned the code into {written}, and its last digits are lost.",
            "Type it again, with an apostrophe before it.",
            written=coding.code,
        )
    if name_key(row["meaning"]) != ACCEPT:
        return row["meaning"]
    if not row["suggestion"]:
        raise InputError(
            "local_codes.no_suggestion", "there is no suggestion to accept.", "Write the meaning instead."
        )
    return row["suggestion"]
