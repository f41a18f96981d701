"""What a new model is called, and where it is written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from periop.errors import InputError
from periop.models.catalogue import published_names
from periop.models.files import model_json
from periop.models.model import Model
from periop.results import NOT_IN_JSON
from periop.tables.writing.files import FilePath, check_extension, check_output, write_file
from periop.vocabulary.spelling import name_key

_NAME = r"\w[\w .+-]{0,63}"


def model_name(name: str | None, out: FilePath | None, kind: str) -> str:
    """The name that was given, or else the file's, or else one that says what ``kind`` of model it is."""
    if name is None:
        stem = Path(out).stem if out else ""
        return stem if re.fullmatch(_NAME, stem) and not _is_published(stem) else f"local-{kind}"
    if not re.fullmatch(_NAME, name):
        raise InputError(
            "saving.bad_name",
            '"{name}" cannot name a model.',
            "Use up to 64 letters, digits, spaces, dots and hyphens.",
            name=name,
            field="name",
        )
    if _is_published(name):
        raise InputError(
            "saving.published_name",
            '"{name}" is a published model.',
            'A changed formula needs a name of its own, such as "local-{name}".',
            name=name,
            field="name",
        )
    return name


def _is_published(name: str) -> bool:
    return name_key(name) in map(name_key, published_names())


def check_model_file(out: FilePath | None, inputs: Iterable[FilePath]) -> None:
    """Refuse, before any fitting, a file that could not be written or would not open again."""
    if out is None:
        return
    check_extension(out, "a fitted model", [".json"])
    check_output(out, inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class Saveable:
    """A result that holds a new ``model``."""

    model: Model = field(metadata=NOT_IN_JSON, repr=False)
    inputs: tuple[Path, ...] = field(default=(), metadata=NOT_IN_JSON, repr=False)

    def save(self, path: FilePath) -> None:
        """Write the model file."""
        check_model_file(path, self.inputs)
        write_file(path, model_json(self.model))
