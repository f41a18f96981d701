"""FHIR's data types as cells of the record tables. Most recur endlessly, so each is worked out once."""

import calendar
from functools import lru_cache

from periop.ehr.sources.concepts import CATEGORY, EITHER, PART
from periop.ehr.sources.fhir.shapes import CodeableConcept, Concepts, Extension
from periop.ehr.terminology import names

_REMEMBERED = 2**14
_URINE_AND_FLUIDS = frozenset(  # SNOMED CT
    {"122575003", "276833005", "278020009", "258574006", "122565001"}
    | {"258450006", "309051001", "258455001", "418564007", "168139001"}
)


@lru_cache(maxsize=_REMEMBERED)
def concept_of(concepts: Concepts, category: Concepts = None, system: str = "") -> str:
    """Every coding of one CodeableConcept or several, and its text, as one cell. ``system`` is the default."""
    if isinstance(concepts, CodeableConcept):
        parts = [PART.join((each.system or system, each.code, each.display)) for each in concepts.coding]
        if concepts.text:
            parts.append(PART + PART + concepts.text)
    else:
        parts = [concept_of(each, None, system) for each in concepts or ()]
    cell = EITHER.join(filter(None, parts))
    return cell + CATEGORY + concept_of(category) if category else cell


@lru_cache(maxsize=_REMEMBERED)
def is_not_blood(specimen: CodeableConcept) -> bool:
    words = " ".join([specimen.text, *(f"{each.code} {each.display}" for each in specimen.coding)])
    return not _URINE_AND_FLUIDS.isdisjoint(specimen.codes) or (
        names.is_other_specimen(words) and not names.is_of_blood(words)
    )


def named(extensions: tuple[Extension, ...], *endings: str) -> list[Extension]:
    return [each for each in extensions if each.url.lower().endswith(endings)]


@lru_cache(maxsize=_REMEMBERED)
def admission_flag(extensions: tuple[Extension, ...]) -> str | None:
    """The value of a present-on-admission extension, such as QI-Core's."""
    for each in named(extensions, "presentonadmission", "present-on-admission", "onadmission"):
        coded = each.value_codeable_concept.codes if each.value_codeable_concept else ()
        written = (*coded, each.value_coding and each.value_coding.code, each.value_code, each.value_boolean)
        return next((str(value) for value in written if value is not None), None)
    return None


def middle_of(day: str | None) -> str | None:
    """A date of birth, which may be only a year or a month."""
    return day and day + {4: "-07-01", 7: "-15"}.get(len(day), "")


def end_of(day: str | None) -> str | None:
    """The last day that a partial date may stand for."""
    if not day or len(day) > len("2024-01"):
        return day
    year, month = int(day[:4]), int(day[5:] or 12)
    return f"{year:04}-{month:02}-{calendar.monthrange(year, month)[1]}"
