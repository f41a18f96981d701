"""A saved model's record of how it was made."""

from collections.abc import Mapping
from importlib.metadata import version

import numpy as np

from periop.cohort.load import Cohort
from periop.models.catalogue import Target
from periop.models.model import Model, Provenance
from periop.results import to_plain
from periop.scoring.scorer import Scorer


def with_provenance(
    model: Model,
    method: str,
    *,
    patients: int,
    events: int,
    synthetic: bool,
    details: Mapping[str, object],
    fitted_to: Mapping[str, Cohort] | None = None,
    assume_normal: bool = False,
) -> Model:
    """``fitted_to`` has each outcome's patients. Their fingerprints let validation know the model's own table."""
    fingerprints = _fingerprints(model, fitted_to, assume_normal) if fitted_to else {}
    # Only a panel's file keeps them by outcome.
    rows, table = ("", "") if model.panel else fingerprints.pop(model.outcome().name, ("", ""))
    provenance = Provenance(
        method=method,
        patients=patients,
        events=events,
        periop_version=version("periop"),
        rows_fingerprint=rows,
        table_fingerprint=table,
        fingerprints=fingerprints,
        details=to_plain(details),
    )
    return model.model_copy(update={"provenance": provenance, "synthetic": model.synthetic or synthetic})


def _fingerprints(
    model: Model, cohorts: Mapping[str, Cohort], assume_normal: bool
) -> dict[str, tuple[str, str]]:
    data = next(iter(cohorts.values())).data
    targets = [Target(model, model.outcome(name), name) for name in cohorts]
    scorer = Scorer(data.table, targets, assume_normal=assume_normal)
    risks, done = np.empty((len(targets), len(data))), 0
    for batch in data.batches(scorer.columns):
        risks[:, done : done + batch.height] = [each.risk for each in scorer.risks(scorer.responses(batch))]
        done += batch.height
    return {
        name: cohort.fingerprints(risk) for (name, cohort), risk in zip(cohorts.items(), risks, strict=True)
    }
