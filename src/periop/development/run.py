"""The steps that developing and recalibrating share, from a fit to the finished result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.cohort.load import Cohort
from periop.development.cautions import sample_needed
from periop.development.design.dataset import Category, Dataset, Predictor
from periop.development.export.model_file import with_provenance
from periop.development.methods.base import Fit, Method
from periop.development.resampling.columns import in_table_order
from periop.development.resampling.scheme import Progress, Scheme
from periop.development.resampling.validation import validate_internally
from periop.development.results import Development, InternalValidation, PredictorUse
from periop.errors import counted
from periop.link import expit
from periop.messages import Message
from periop.models.model import Model
from periop.stats.fitting.optimism import Optimism
from periop.stats.performance.clustering import widened_for_clusters
from periop.stats.performance.net_benefit import THRESHOLDS, NetBenefit, decision_curve, treat_all
from periop.stats.performance.record import PerformanceWithCurve


class MethodSummary(NamedTuple):
    """What a method says of its fit. ``result`` makes its result, given the fields that all methods have."""

    result: Callable[..., Development]
    left_out: dict[str, str]
    remarks: list[Message]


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


def _net_benefit(
    outcome: BoolArray, risk: FloatArray, optimism: Optimism | None, level: float
) -> Sequence[NetBenefit]:
    curve = decision_curve(outcome, risk, level=level)
    if optimism is None or not len(optimism.auroc):
        return curve
    gaps = optimism.net_benefit(np.array(THRESHOLDS))
    return [
        NetBenefit(**vars(at.shifted(-gap)), threshold=at.threshold)
        for at, gap in zip(curve, gaps, strict=True)
    ]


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
    inputs_in_table: bool = True

    def unused_by(self, fit: Fit) -> list[str]:
        used = {each.question.name for each in fit.preprocessors}
        return [name for name in self.data.predictors if name not in used]

    def finish(self, fit: Fit, model: Model, method: str, details: Mapping[str, object]) -> dict[str, Any]:
        """Validate the method, and return the fields of `Fitted` that do not depend on which it is."""
        cohort, data = self.cohort, self.data
        risk = expit(fit.log_odds(data))
        apparent = PerformanceWithCurve.of(data.outcome, risk, self.level)
        validated = validate_internally(
            self.method, data, apparent, self.scheme, self.level, self.progress, fit
        )
        held_out, corrected = validated.held_out, validated.performance
        judged = risk if held_out is None else held_out
        known = ~np.isnan(judged)
        if data.is_clustered:
            apparent = widened_for_clusters(apparent, data.outcome, risk, data.clusters)
            corrected = widened_for_clusters(
                corrected, data.outcome[known], judged[known], data.clusters[known]
            )
        patients, with_event = data.people
        test_part: tuple[Any, ...] = ()
        if held_out is not None and self.scheme.kind != "cv":
            test_part = (int(known.sum()), int(data.outcome[known].sum()), self.test_from)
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
            "patients": patients,
            "patients_with_event": with_event,
            "sample_size": sample_needed(self.method, data),
            "excluded": len(cohort.included) - len(data),
            "exclusions": cohort.exclusions,
            "apparent": apparent,
            "corrected": corrected,
            "instability": validated.instability,
            "net_benefit": _net_benefit(data.outcome[known], judged[known], validated.optimism, self.level),
            "treat_all": treat_all(data.outcome[known], level=self.level),
            "validation": InternalValidation(self.scheme, validated.fits, data.is_clustered, *test_part),
            "model": with_provenance(
                model,
                method,
                patients=patients,
                events=with_event,
                synthetic=cohort.synthetic,
                details=details,
                fitted_to={model.outcome().name: cohort} if self.inputs_in_table else None,
                assume_normal=self.assume_normal,
            ),
            "risk": in_table_order(risk, data, cohort),
            "held_out": None if held_out is None else in_table_order(held_out, data, cohort),
        }
