"""The steps that developing and recalibrating share, from choosing a validation to the finished result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from periop.cohort.load import Cohort
from periop.cohort.options import CohortOptions
from periop.development.design.candidates import ResamplingColumns, in_table_order
from periop.development.design.dataset import Category, Dataset, Predictor
from periop.development.export.provenance import with_provenance
from periop.development.methods.base import Fit, Method
from periop.development.resampling.validation import Kind, Progress, Scheme, validate_internally
from periop.development.results import InternalValidation, PredictorUse
from periop.errors import InputError, counted, listed
from periop.link import expit
from periop.messages import flag
from periop.models.model import Model
from periop.options import several
from periop.parallel.cluster import ClusterSource
from periop.parallel.tasks import choose_workers
from periop.stats.performance.record import PerformanceWithCurve


class ValidationOptions(TypedDict, total=False):
    """How a new model is validated. See ``docs/develop.md``."""

    validation: Kind | None
    resamples: int | None
    folds: int | None
    repeats: int | None
    test_share: float | None
    date: str | None
    test_from: object
    patient: str | Sequence[str] | None
    stratify: str | Sequence[str] | None
    seed: int | None
    workers: int | None
    cluster: ClusterSource | None


class FittingOptions(ValidationOptions, CohortOptions, total=False):
    """The keyword arguments that `develop` and `recalibrate` have in common."""


# The kinds of validation that each option belongs to. Giving it chooses the first.
_BELONGS_TO: dict[str, tuple[Kind, ...]] = {
    "date": ("temporal",),
    "test_from": ("temporal",),
    "resamples": ("bootstrap",),
    "folds": ("cv",),
    "repeats": ("cv",),
    "test_share": ("split", "temporal"),
}


def split_options(
    options: Mapping[str, Any], default: Kind, tune_by: str | None = None, resamples: int = 1000
) -> tuple[Scheme, ResamplingColumns, CohortOptions]:
    """The validation that the options ask for, the columns that it needs, and the options for reading."""
    given = {
        name: options[name] for name in ValidationOptions.__annotations__ if options.get(name) is not None
    }
    specific = [name for name in _BELONGS_TO if name in given]
    kind = given.get("validation") or (_BELONGS_TO[specific[0]][0] if specific else default)
    numbers = {name: value for name, value in given.items() if name in Scheme.__annotations__}
    scheme = Scheme(kind, **{"resamples": resamples, **numbers})
    for name in specific:
        if kind not in _BELONGS_TO[name]:
            raise InputError(
                f"{flag(name)} belongs to --validation {listed(_BELONGS_TO[name])}, not {kind}.", field=name
            )
    if kind == "temporal" and "date" not in given:
        raise InputError(
            "A temporal split needs --date, the column that puts operations in order.", field="date"
        )
    if "test_from" in given and "test_share" in given:
        raise InputError(
            "Give either --test-from or --test-share, since each sets the other.", field="test_from"
        )
    test_from = str(given["test_from"]) if "test_from" in given else None
    structure = ResamplingColumns(
        given.get("patient"), several(given.get("stratify")), tune_by, given.get("date"), test_from
    )
    reading: Any = {
        name: value for name, value in options.items() if name not in ValidationOptions.__annotations__
    }
    workers = choose_workers(given.get("workers"), given.get("cluster"))
    return replace(scheme, workers=workers), structure, reading


def predictor_uses(
    names: Sequence[str], predictors: Mapping[str, Predictor], left_out: Mapping[str, str]
) -> list[PredictorUse]:
    uses = []
    for name in names:
        predictor = predictors.get(name)
        if isinstance(predictor, Category):
            read_as = counted(predictor.size, "code" if predictor.hierarchy else "level")
        else:
            read_as = "number" if predictor else ""
        missing = int(np.count_nonzero(predictor.missing)) if predictor else None
        uses.append(PredictorUse(name, read_as, missing, left_out.get(name)))
    return uses


@dataclass(frozen=True, eq=False)
class FittingRun:
    """A method with the patients that it is applied to."""

    method: Method
    cohort: Cohort
    data: Dataset
    scheme: Scheme
    level: float
    test_from: str | None
    progress: Progress | None
    assume_normal: bool = False

    def finish(self, fit: Fit, model: Model, method: str, details: Mapping[str, object]) -> dict[str, Any]:
        """Validate the method, and return the fields of `Fitted` that do not depend on which it is."""
        cohort, data = self.cohort, self.data
        risk = expit(fit.log_odds(data))
        apparent = PerformanceWithCurve.of(data.outcome, risk, self.level)
        validated = validate_internally(self.method, data, apparent, self.scheme, self.level, self.progress)
        held_out = validated.held_out
        test_part: tuple[Any, ...] = ()
        if held_out is not None and self.scheme.kind != "cv":
            tested = data.outcome[~np.isnan(held_out)]
            test_part = (len(tested), int(tested.sum()), self.test_from)
        details = {
            **details,
            "validation": self.scheme.kind,
            "apparent_auroc": apparent.auroc.estimate,
            "corrected_auroc": validated.performance.auroc.estimate,
        }
        return {
            "name": model.name,
            "method": method,
            "level": self.level,
            "synthetic": cohort.synthetic,
            "rows": len(cohort.included),
            "n": len(data),
            "events": data.events,
            "excluded": len(cohort.included) - len(data),
            "exclusions": cohort.exclusions,
            "apparent": apparent,
            "corrected": validated.performance,
            "validation": InternalValidation(self.scheme, validated.fits, data.is_clustered, *test_part),
            "model": with_provenance(
                model,
                method,
                patients=len(data),
                events=data.events,
                synthetic=cohort.synthetic,
                details=details,
                fitted_to={model.outcome().name: cohort},
                assume_normal=self.assume_normal,
            ),
            "risk": in_table_order(risk, data, cohort),
            "held_out": None if held_out is None else in_table_order(held_out, data, cohort),
        }
