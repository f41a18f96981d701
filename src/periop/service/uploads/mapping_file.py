"""The page's choices as the command line's mapping file, and back."""

from pathlib import Path
from typing import Any

import tomli_w

from periop.cohort.outcomes import outcome_meaning
from periop.errors import TableError
from periop.scoring.procedures import FILLED_INPUTS
from periop.service.uploads.catalogue import JOBS, OPERATION, OUTCOME, RISK, SCALES
from periop.service.uploads.orders import DID_NOT_HAPPEN, HAPPENED, Choice, Order
from periop.tables.columns.mapping import ColumnMapping, Entry
from periop.vocabulary.documents import read_toml
from periop.vocabulary.shared import shared_input_called

_WORDS = {HAPPENED: "yes", DID_NOT_HAPPEN: "no"}
_ROLES = {role.name for job in JOBS.values() for role in (*job.roles, *job.roles_alone, RISK, OPERATION)}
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
    sections = sections_of(order.model_copy(update={"roles": roles}))
    for name, choice in roles.items():
        own = next((each for each in sections if each.casefold() == name), name)
        sections[own] = {"column": choice.column} | sections.get(own, {})
    return tomli_w.dumps(sections)


def with_mapping_file(order: Order) -> Order:
    """The order, with the sections of its mapping file for whatever the user has not chosen."""
    if not order.mapping:
        return order
    (path := Path("mapping file")).write_bytes(order.mapping.encode(errors="replace"))
    sections = read_toml(path, TableError)
    mapping = ColumnMapping(sections)
    inputs = dict.fromkeys(FILLED_INPUTS, Choice(listed=True)) if mapping.get(OPERATION.name) else {}
    roles = {}
    for name in sections:
        entry = mapping.get(name) or Entry()
        if entry.constant is None and entry.born is None:
            entry = entry.over(mapping.get(entry.column or "")).model_copy(
                update={"column": entry.column or name}
            )
        choice, shared = Choice(**entry.model_dump()), shared_input_called(name)
        if name.casefold() in _ROLES:
            roles[name.casefold()] = _as_outcome(choice) if name.casefold() == OUTCOME.name else choice
        inputs[shared.name if shared else name] = choice
    return order.model_copy(update={"inputs": inputs | order.inputs, "roles": roles | order.roles})


def _as_outcome(choice: Choice) -> Choice:
    meanings: dict[object, str] = {True: HAPPENED, False: DID_NOT_HAPPEN, "": ""}
    values = {written: meanings.get(outcome_meaning(meant)) for written, meant in choice.values.items()}
    return choice.model_copy(
        update={"values": {key: value for key, value in values.items() if value is not None}}
    )
