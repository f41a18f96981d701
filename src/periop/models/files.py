"""Reading model files: TOML as people write them, JSON as they are saved. Nothing in either is ever run."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from periop.errors import ModelError
from periop.models.model import FORMAT, Model
from periop.vocabulary.documents import read_json, read_toml
from periop.vocabulary.schema import faults_in
from periop.vocabulary.shared import complete, shared_definitions

LARGEST_MODEL_BYTES = 64 * 2**20
_INHERITED = ("population", "audit_only", "retrospective", "optional", "limits", "cautions", "normal")


def read_model(path: Path, published: Callable[[str], Model]) -> Model:
    """The model in this file. ``published`` supplies the one that it ``extends``, if any."""
    is_toml = path.suffix.lower() == ".toml"
    fields = read_toml(path, ModelError) if is_toml else read_json(path, LARGEST_MODEL_BYTES, ModelError)
    return model_from(fields, path, published)


def model_from(fields: object, path: Path, published: Callable[[str], Model]) -> Model:
    """The model that the parsed file ``path`` describes."""
    if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
        raise ModelError(
            "model.not_a_model", '{path} is not a model file: it has no "format" number.', path=path
        )
    if fields["format"] > FORMAT:
        raise ModelError(
            "model.newer_format",
            "{path} has format {format}, which needs a newer periop than this one.",
            path=path,
            format=fields["format"],
        )
    try:
        return Model.model_validate(_expanded(fields, published))
    except ValidationError as error:
        raise ModelError(
            "model.invalid", "{path} is not a valid model: {cause}.", path=path, cause=faults_in(error)
        ) from error


def _expanded(fields: dict[str, Any], published: Callable[[str], Model]) -> dict[str, Any]:
    """Write out the two shorthands: a shared input given by its name, and ``extends``."""
    if isinstance(fields.get("inputs"), list):
        fields["inputs"] = [
            shared_definitions().get(entry, entry) if isinstance(entry, str) else complete(entry)
            for entry in fields["inputs"]
            if _is_input(entry)
        ]
    if "extends" in fields:
        return extend(published(str(fields.pop("extends"))), fields)
    return fields


def _is_input(entry: object) -> bool:
    if isinstance(entry, dict) or (isinstance(entry, str) and entry in shared_definitions()):
        return True
    raise ModelError(
        "model.unknown_input",
        "The model's input {entry!r} is neither a definition nor the name of a shared input.",
        entry=entry,
    )


def extend(base: Model, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a model that builds on ``base``.

    It has the base's inputs, scores, fills, derivations and contradictions,
    and its restrictions unless it states its own. The base's outcomes
    become internal, so that a ``RiskTerm`` can use them; the new outcomes need other names.
    """
    inherited = {key: getattr(base, key) for key in _INHERITED}
    internal = [outcome.model_copy(update={"internal": True}) for outcome in base.outcomes]
    try:
        merged = {
            "inputs": [*base.inputs, *fields.get("inputs", ())],
            "outcomes": [*internal, *fields.get("outcomes", ())],
            "derivations": [*base.derivations, *fields.get("derivations", ())],
            "contradictions": [*base.contradictions, *fields.get("contradictions", ())],
            "scores": {**base.scores, **fields.get("scores", {})},
            "fills": {**base.fills, **fields.get("fills", {})},
        }
    except TypeError as error:
        raise ModelError(
            "model.invalid", "A model's inputs and outcomes must be lists, and its scores and fills tables."
        ) from error
    return inherited | fields | merged


def model_json(model: Model) -> str:
    """The text of a saved model. It is complete in itself, whatever later happens to the models it built on."""
    text = model.model_dump_json(indent=1, exclude_none=True)
    # A list of numbers goes on one line. A line break cannot be inside a JSON string, so no text is touched.
    return re.sub(r"\[\n[-+.,\de\s]*\]", lambda numbers: "".join(numbers[0].split()), text) + "\n"
