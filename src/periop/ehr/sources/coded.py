"""Diagnoses, procedures and drugs in the systems of our lists, or with the cause of their being unread."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import polars as pl

from periop.ehr.records import ITS_CODE, NOT_AN_OPERATION
from periop.ehr.sources.concepts import LOST_MEDICATION, Concept, answers_for, concept_in
from periop.ehr.sources.quality import Quality
from periop.ehr.terminology.code_lists import code_key
from periop.ehr.terminology.codings import UNREAD, Coding, Translation
from periop.ehr.terminology.lookups import Lookups
from periop.ehr.terminology.translation import Translator
from periop.vocabulary.spelling import is_missing, plain

UNKNOWN_CODE = "a code that is not understood"
NO_CODE = "no code or name"
NO_MEDICATION = "the Medication that it names is not in the records"
MARKED_IRRELEVANT = "marked as irrelevant"
AMBIGUOUS = "the map gives it more than one meaning"
_FIELDS = {"diagnoses": "diagnosis", "operations": "operation", "medications": "drug"}
_COLUMNS = dict.fromkeys(("system", "code", "display", "about", "cause"), pl.String())
_NAMES_ANYTHING = ("local", "snomed")

Meant = tuple[str | None, ...]


class CodeReader:
    def __init__(self, lookups: Lookups, quality: Quality) -> None:
        self._lookups, self._quality = lookups, quality
        self._meant = partial(_translated, lookups.translator)

    def read(self, table: str, rows: pl.DataFrame, display: str | None = None) -> pl.DataFrame:
        """A row for each coding that is used, or one with a ``cause``. ``display`` is the column of names."""
        written = rows["code", "system", *filter(None, [display])]
        answers, at = answers_for(partial(self._meant, table), *written)
        unread = {
            place: concept for place, (concept, meant) in enumerate(answers) if meant[0][-1] == UNKNOWN_CODE
        }
        self._quality.note_each(_FIELDS[table], unread, at)
        found = pl.DataFrame([each for _, meant in answers for each in meant], _COLUMNS, orient="row")
        if found.height > len(answers):
            places = pl.Series(
                "at", [place for place, (_, meant) in enumerate(answers) for _ in meant], pl.UInt32
            )
            rows = rows.drop("system", "code").with_columns(at=at)
            rows = rows.join(found.with_columns(places), on="at", maintain_order="left")
            self._quality.read[table] += rows.height - len(at)
        else:
            rows = rows.with_columns(found[at])
        if any(meant[0][-1] == MARKED_IRRELEVANT for _, meant in answers):
            reason = NOT_AN_OPERATION if table == "operations" else MARKED_IRRELEVANT
            rows = self._quality.keep(table, rows, {reason: pl.col("cause") == MARKED_IRRELEVANT})
        return rows.with_columns(rows["display"].alias(display)) if display else rows

    def booked(self, operations: pl.DataFrame) -> pl.DataFrame:
        """A booked code that is not understood stands for itself: a hospital may train on its own."""

        def booking(code: str, system: str) -> tuple[str | None, str | None]:
            concept = concept_in(code, system)
            own = next((each for each in concept.codings if each.code), None)
            if own is None or not own.system:
                return None, own and own.code
            known = self._lookups.translator.operation(*concept).codings
            return known[0][:2] if known else (self._system(own.system), own.code)

        if not operations["booked_code"].count():
            return operations
        answers, at = answers_for(booking, *operations["booked_code", "booked_system"])
        schema = dict.fromkeys(("booked_system", "booked_code"), pl.String())
        return operations.with_columns(pl.DataFrame(answers, schema, orient="row")[at])

    def _system(self, written: str) -> str:
        return self._lookups.values.meaning("procedure_system", written) or plain(written)


@lru_cache(maxsize=2**17)
def _translated(
    translator: Translator, table: str, code: str, system: str, display: str = ""
) -> tuple[Concept, list[Meant]]:
    concept = concept_in(code, system, display)
    translate: Callable[..., Translation] = getattr(translator, _FIELDS[table])
    sound = [
        each for each in map(partial(_sound, translator, table), concept.codings) if each.code or each.display
    ]
    translation = translate(sound, concept.category) if sound or concept.category else UNREAD
    if not translation.understood:
        lack = NO_MEDICATION if LOST_MEDICATION in concept.category else NO_CODE
        cause = UNKNOWN_CODE if concept.codings else lack
        return concept, [(*(part or None for part in concept.shown), None, cause)]
    return concept, list(_rows(table, translation)) or [(None, None, None, None, MARKED_IRRELEVANT)]


def _sound(translator: Translator, table: str, coding: Coding) -> Coding:
    """Without a word such as "unknown" where a code or a drug's name should be."""
    system, code, display = coding
    if code and not re.search(r"\d", code):
        field = {"diagnoses": "diagnosis_system", "operations": "procedure_system"}.get(table)
        ours = field and translator.values.meaning(field, system)
        is_pcs = ours == "icd10pcs" and re.fullmatch(r"[A-HJ-NP-Z]{7}", code)
        if is_missing(code) or (ours and ours not in _NAMES_ANYTHING and not is_pcs):
            code = ""
    return Coding(system, code, "" if table == "medications" and is_missing(display) else display)


def _rows(table: str, translation: Translation) -> Iterator[Meant]:
    for system, code, display in translation.codings[: 1 if table == "operations" else None]:
        key = code if table == "medications" else code_key(code, system)
        yield system or None, key or None, display or None, ITS_CODE, None
    for system, code, display in translation.possible:
        yield system, code_key(code, system), display or None, ITS_CODE, AMBIGUOUS
