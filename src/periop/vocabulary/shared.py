"""The inputs that published models share, so that one name always has one meaning."""

import tomllib
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from periop.vocabulary.inputs import CategoryInput, Input, NumberInput
from periop.vocabulary.spelling import name_key

ORDERED_INPUTS = ("asa", "judgement", "urgency", "severity", "cancer")
"""Shared inputs whose levels run from the least risky to the most."""


@cache
def shared_definitions() -> dict[str, dict[str, Any]]:
    """Each shared input as written in ``shared_inputs.toml``."""
    text = Path(__file__).with_name("shared_inputs.toml").read_text(encoding="utf-8")
    return {name: complete({"name": name, **fields}) for name, fields in tomllib.loads(text).items()}


def complete(definition: dict[str, Any]) -> dict[str, Any]:
    """Fill in what a hand-written input may leave out: its kind, and the levels of a yes-or-no question."""
    if definition.get("spelling") == "yes_no":
        definition = {"levels": [{"name": "no"}, {"name": "yes"}], **definition}
    return {"kind": "category" if "levels" in definition else "number", **definition}


@cache
def shared_input(name: str) -> Input:
    """The shared input of this name."""
    definition = shared_definitions()[name]
    return (CategoryInput if definition["kind"] == "category" else NumberInput).model_validate(definition)


@lru_cache(maxsize=1024)
def shared_input_called(name: str) -> Input | None:
    """The shared input that has this name or synonym, whatever its case and punctuation."""
    for known, definition in shared_definitions().items():
        if name_key(name) in map(name_key, (known, *definition.get("synonyms", ()))):
            return shared_input(known)
    return None
