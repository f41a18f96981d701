"""How a model did in this hospital, from the JSON that ``periop validate --json`` prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from periop.errors import InputError, listed
from periop.models.catalogue import Target
from periop.reports import formats
from periop.reports.document import SYNTHETIC_LABEL
from periop.stats.estimate import Estimate
from periop.tables.writing.files import FilePath
from periop.validation.cautions import ENOUGH_EVENTS
from periop.validation.digest import digest_of
from periop.vocabulary.documents import read_text
from periop.vocabulary.schema import faults_in

_LARGEST_BYTES = 64 * 2**20


class _Predictor(BaseModel):
    kind: str
    apparent: bool
    model_digest: str | None = None
    auroc: Estimate
    observed_expected: Estimate


class _Exclusion(BaseModel):
    reason: str
    filtered: bool


class _Validation(BaseModel):
    n: int
    events: int
    outcome: str
    is_mortality: bool
    synthetic: bool
    exclusions: list[_Exclusion] = []
    predictors: dict[str, _Predictor]


@dataclass(frozen=True)
class LocalPerformance:
    """``verdict`` says whether the risks were right on the whole, and ``cautions`` why it may mislead."""

    brief: str
    """The verdict in few enough words to stand beside a risk."""
    verdict: str
    figures: str
    cautions: tuple[str, ...]
    bias: str
    """Whether its risks were shown to be "too high" or "too low". Otherwise it is empty."""


def read_performance(paths: Sequence[FilePath], targets: Sequence[Target]) -> dict[str, LocalPerformance]:
    """What these results say of each model on offer, by the target's name."""
    found: dict[str, LocalPerformance] = {}
    for path in map(Path, paths):
        result = _read(path)
        matches = [
            (target, predictor)
            for target in targets
            for name, predictor in result.predictors.items()
            if predictor.kind == "model" and name in _names(target)
        ]
        if not matches:
            raise InputError(
                "performance.other_models",
                "{path} validates {predictors}, and none of these is a model on offer here ({targets}).",
                path=path,
                predictors=listed(result.predictors),
                targets=listed(target.name for target in targets),
                field="performance",
            )
        for target, predictor in matches:
            if target.name in found:
                raise InputError(
                    "performance.given_twice",
                    "Two results validate {target}; give only one.",
                    target=target.name,
                    field="performance",
                )
            if predictor.model_digest not in (None, digest_of(target.model)):
                raise InputError(
                    "performance.other_fit",
                    "{path} validates another model called {model}, such as an earlier fit. Run periop validate "
                    "again on this one.",
                    path=path,
                    model=target.model.name,
                    field="performance",
                )
            found[target.name] = _in_words(result, predictor, target)
    return found


def _names(target: Target) -> list[str]:
    model = target.model
    is_default = not model.panel and target.outcome.name == model.outcome().name
    return [f"{model.name}:{target.outcome.name}", *([model.name] if is_default else [])]


def _read(path: Path) -> _Validation:
    try:
        return _Validation.model_validate_json(read_text(path, _LARGEST_BYTES))
    except ValidationError as error:
        raise InputError(
            "performance.not_a_validation",
            "{path} is not what periop validate --json prints: {cause}.",
            path=path,
            cause=faults_in(error),
            field="performance",
        ) from error


def _in_words(result: _Validation, predictor: _Predictor, target: Target) -> LocalPerformance:
    events, ratio = "deaths" if result.is_mortality else "events", predictor.observed_expected
    if ratio.low is None:
        gist, verdict = "", "Whether its risks were right here could not be estimated."
    elif ratio.is_above(1):
        gist, verdict = "too low", f"It underestimated risk here: there were more {events} than it predicted."
    elif ratio.is_below(1):
        gist, verdict = (
            "too high",
            f"It overestimated risk here: there were fewer {events} than it predicted.",
        )
    else:
        gist, verdict = (
            "in line with outcomes",
            f"The number of {events} here was consistent with what it predicted.",
        )
    left_out = [each.reason for each in result.exclusions if each.filtered]
    cautions = {
        f"Only some patients were studied. Left out: {'; '.join(left_out)}.": bool(left_out),
        "The result does not say which fit of the model it was for, so validate it again.": (
            predictor.model_digest is None and target.model.provenance is not None
        ),
        SYNTHETIC_LABEL: result.synthetic,
        "The model was fitted to these same patients, so this flatters it.": predictor.apparent,
        f"With fewer than {ENOUGH_EVENTS} {events}, this is imprecise.": result.events < ENOUGH_EVENTS,
        "That outcome may not be the one that this model predicts.": (
            result.is_mortality != target.outcome.mortality
        ),
    }
    figures = (
        f"{formats.count(result.n)} patients, {formats.count(result.events)} {events} "
        f'(column "{result.outcome}"). Observed / expected {formats.estimate(ratio)}; '
        f"AUROC {formats.estimate(predictor.auroc)}."
    )
    doubts = tuple(text for text, applies in cautions.items() if applies)
    brief = f"In this hospital its risks were {gist}: observed / expected {formats.number(ratio.estimate)}"
    brief += ", from a check with cautions." if doubts else "."
    return LocalPerformance(
        brief if gist else verdict, verdict, figures, doubts, gist if gist.startswith("too") else ""
    )
