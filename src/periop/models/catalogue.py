"""Finding a model by its published name or its file."""

import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

from periop.errors import ModelError, did_you_mean, listed
from periop.models.files import model_from, read_model
from periop.models.model import Model, Outcome

_PUBLISHED = Path(__file__).with_name("published")


@dataclass(frozen=True)
class Target:
    """One outcome of one model, under the name that results give it."""

    model: Model
    outcome: Outcome
    name: str
    path: Path | None = None


class HasModel(Protocol):
    """The result of a fit."""

    @property
    def model(self) -> Model: ...


ModelSource = str | os.PathLike[str] | Model | HasModel
"""A published name or the path of a model file, with ``:outcome`` if need be; a loaded model; or a fit's result."""


@cache
def published_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _PUBLISHED.glob("*.toml")))


def list_models() -> list[Model]:
    """Every published model."""
    return [_published(name) for name in published_names()]


def published_input_names() -> set[str]:
    return {name for model in list_models() for name in model.questions}


def load_model(source: ModelSource) -> Model:
    """The published model of this name, the model in this file, or the one that `develop` or its like fitted."""
    if not isinstance(source, str | os.PathLike):
        if isinstance(model := getattr(source, "model", source), Model):
            return model
        raise ModelError(
            "model.not_a_model",
            "A model is a published name, a model file, a Model or the result of a fit, not a {kind}.",
            kind=type(source).__name__,
        )
    if isinstance(source, str) and _as_published(source) in published_names():
        return _published(_as_published(source))
    if not _is_file(source):
        raise ModelError(
            "model.not_found",
            '"{source}" is neither a published model nor a file.{hint} The published models are: '
            "{published_names}.",
            source=source,
            hint=did_you_mean(str(source), published_names()),
            published_names=listed(published_names()),
        )
    model = read_model(Path(source), _published)
    if _as_published(model.name) in published_names() and model != _published(_as_published(model.name)):
        raise ModelError(
            "model.name_taken",
            "{source} is not the published {model}, so it needs a name of its own.",
            source=source,
            model=model.name,
        )
    return model


def choose_all(source: ModelSource) -> list[Target]:
    """The outcome named after a colon, else every outcome of a panel, else the model's first."""
    if isinstance(source, Target):
        return [source]
    wanted = None
    if isinstance(source, str) and not _is_file(source):
        head, colon, tail = source.rpartition(":")
        # A colon also follows the drive in a Windows path.
        if colon and len(head) > 1:
            source, wanted = head, tail
    model = load_model(source)
    path = Path(source) if isinstance(source, str | os.PathLike) and _is_file(source) else None
    if wanted is None and not model.panel:
        return [Target(model, model.outcome(), model.name, path)]
    outcomes = model.reported if wanted is None else (model.outcome(wanted),)
    return [Target(model, outcome, f"{model.name}:{outcome.name}", path) for outcome in outcomes]


def choose(source: ModelSource) -> Target:
    """The single outcome that ``source`` stands for."""
    first, *others = choose_all(source)
    if others:
        names = listed(outcome.name for outcome in first.model.reported)
        raise ModelError(
            "model.outcome_needed",
            "{model} is a panel: add :OUTCOME to choose one of {names}.",
            model=first.model.name,
            names=names,
        )
    return first


def _is_file(source: str | os.PathLike[str]) -> bool:
    return os.path.isfile(source)  # noqa: PTH113 (pathlib raises on a name too long to be a file)


def _as_published(name: str) -> str:
    return name.strip().casefold().replace("_", "-")


@cache
def _published(name: str) -> Model:
    if name not in published_names():
        raise ModelError("model.no_base", 'There is no published model "{name}" to extend.', name=name)
    path = _PUBLISHED / f"{name}.toml"
    return model_from(tomllib.loads(path.read_text(encoding="utf-8")), path, _published)
