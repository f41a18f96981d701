"""The page's choices as the command line's mapping file, and back."""

from pathlib import Path
from typing import Any

import tomli_w

from periop.cohort.outcomes import outcome_meaning
from periop.errors import TableError
from periop.service.uploads.catalogue import OPERATION, OUTCOME, SCALE_UNITS, SCALES
from periop.service.uploads.orders import DID_NOT_HAPPEN, HAPPENED, Choice, Order
from periop.vocabulary.documents import read_toml

_WORDS = {HAPPENED: "yes", DID_NOT_HAPPEN: "no"}
_Sections = dict[str, dict[str, Any]]


def sections_of(order: Order) -> _Sections:
    """What the choices say of each input, and of the values in the job's own columns."""
    sections = {
        name: choice.entry for name, choice in order.inputs.items() if choice.source and not choice.listed
    }
    for name, choice in order.roles.items():
        entry = {key: value for key, value in choice.entry.items() if key != "unit" or name not in SCALES}
        if name == OPERATION.name:
            sections |= {name: entry} if entry else {}
        elif (column := entry.pop("column", None)) and entry:
            sections[column] = entry | sections.get(column, {})
    return sections


def as_mapping_file(order: Order) -> str:
    """With a section for each of the job's columns too, so that next month's page finds them."""
    roles = {name: choice for name, choice in order.roles.items() if choice.column}
    if outcome := roles.get(OUTCOME.name):
        values = {written: _WORDS.get(meant, meant) for written, meant in outcome.values.items()}
        roles[OUTCOME.name] = outcome.model_copy(update={"values": values})
    left_out = {name: {"constant": ""} for name, choice in order.inputs.items() if not choice.source}
    sections = sections_of(order.model_copy(update={"roles": roles})) | left_out
    for name, choice in roles.items():
        own = next((each for each in sections if each.casefold() == name), name)
        scale = {"unit": SCALE_UNITS[choice.unit]} if name in SCALES and choice.unit in SCALE_UNITS else {}
        sections[own] = {"column": choice.column} | sections.get(own, {}) | scale
    return tomli_w.dumps(sections)


def loaded_sections(order: Order) -> _Sections:
    """Those of the mapping file that the user loaded. They settle whatever has not been chosen on the page."""
    if not order.mapping:
        return {}
    (path := Path("mapping file")).write_bytes(order.mapping.encode(errors="replace"))
    return read_toml(path, TableError)


def as_outcome(choice: Choice) -> Choice:
    """With a mapping file's words for the outcome as the page's."""
    meanings: dict[object, str] = {True: HAPPENED, False: DID_NOT_HAPPEN, "": ""}
    values = {
        written: meant if meant in _WORDS else meanings.get(outcome_meaning(meant))
        for written, meant in choice.values.items()
    }
    return choice.model_copy(
        update={"values": {key: value for key, value in values.items() if value is not None}}
    )
