"""A predictor as it is judged: its values for the analysed patients, and what to say of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from periop.arrays import FloatArray
from periop.cohort.load import Cohort
from periop.cohort.predictions import Prediction
from periop.errors import counted
from periop.models.formulas import Lookup
from periop.models.model import Group, Outcome
from periop.validation.digest import digest_of
from periop.validation.naming import predictor_label
from periop.validation.result import Rank
from periop.validation.settings import ValidationSettings

_MOST_RANKS = 40
_COLUMNS = {
    "risk": "risks from 0 to 1, {source}.",
    "risk_percent": "risks in per cent, {source}.",
    "judgement": "clinicians’ estimates, each taken at the midpoint of its band.",
    "marker": "a ranking {source}, higher being riskier.",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model is ``fitted`` to exactly these patients, and ``apparent`` if it was fitted to all of them.

    One that was fitted to some part of the same table ``may_overlap`` with them.
    """

    name: str
    label: str
    kind: str
    description: str
    values: FloatArray
    ranking: FloatArray
    """What its AUROC is of: the ``values`` themselves, or the points of a score that bands them."""
    is_risk: bool
    groups: tuple[Group, ...]
    ranks: tuple[Rank, ...]
    fitted: bool
    apparent: bool
    may_overlap: bool
    model_digest: str | None
    predicts: Outcome | None

    @property
    def model_outcome(self) -> str | None:
        return self.predicts.name if self.predicts else None


def points_of(prediction: Prediction) -> FloatArray | None:
    """The points of a score whose risks are only those of a few bands. The bands would understate how it ranks."""
    if prediction.target is None or prediction.risks is None:
        return None
    formula = prediction.target.outcome.formula
    if not isinstance(formula, Lookup) or len(formula.terms) > 1:
        return None
    (term,) = formula.terms
    return term.coefficient * prediction.risks.points[term.score] if term.kind == "score" else None


def with_every_ranking(cohort: Cohort) -> Cohort:
    """Keep the rows that every predictor can rank. A missing answer may settle a band and not the points."""
    cohort = cohort.with_every_prediction()
    for prediction in cohort.predictions:
        if (points := points_of(prediction)) is not None:
            named = f"{prediction.name}: " if len(cohort.predictions) > 1 else ""
            cohort = cohort.without(np.isnan(points), f"{named}points unknown, though their band is known")
    return cohort


def candidates_in(cohort: Cohort, settings: ValidationSettings) -> list[Candidate]:
    labels = [predictor_label(prediction) for prediction in cohort.predictions]
    return [
        _candidate(cohort, prediction, label if labels.count(label) == 1 else prediction.name, settings)
        for prediction, label in zip(cohort.predictions, labels, strict=True)
    ]


def _candidate(cohort: Cohort, prediction: Prediction, label: str, settings: ValidationSettings) -> Candidate:
    target, origin = prediction.target, cohort.origin(prediction)
    provenance = target.model.provenance if target else None
    used_whole_table = bool(provenance and provenance.rows_fingerprint == provenance.table_fingerprint)
    apparent = origin == "fitted" or (origin == "same table" and used_whole_table)
    values = prediction.values[cohort.included] if cohort.exclusions else prediction.values
    points = points_of(prediction)
    return Candidate(
        prediction.name,
        label,
        prediction.kind,
        " ".join([_description(cohort, prediction), *_beyond_population(cohort, prediction, settings)]),
        values,
        values if points is None else points[cohort.included],
        prediction.is_risk,
        target.outcome.groups if target else (),
        () if prediction.is_risk else _ranks(cohort, prediction),
        fitted=origin == "fitted",
        apparent=apparent,
        may_overlap=origin == "same table" and not apparent,
        model_digest=digest_of(target.model) if target else None,
        predicts=target.outcome if target else None,
    )


def _description(cohort: Cohort, prediction: Prediction) -> str:
    if prediction.target is None:
        source = "read from the table" if prediction.data is cohort.data else "supplied beside the table"
        return _COLUMNS[prediction.kind].format(source=source)
    model, outcome = prediction.target.model, prediction.target.outcome
    parts = (
        f"{model.title}, calculated from the table",
        f"Its outcome: {outcome.label}",
        f"Its population: {model.population}",
        "Its AUROC is that of its points, and its risks those of their bands"
        * (points_of(prediction) is not None),
        model.citation,
    )
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)


def _beyond_population(cohort: Cohort, prediction: Prediction, settings: ValidationSettings) -> Iterator[str]:
    if prediction.target and prediction.risks:
        notes = prediction.risks.notes
        for caution in prediction.target.model.cautions:
            has_it = np.array([caution.note in text for text in notes.texts])
            if count := int(has_it[notes.codes[cohort.included]].sum()):
                who = "some patients" if settings.suppresses else counted(count, "patient")
                yield f"A caution applies to {who}: {caution.note}."


def _ranks(cohort: Cohort, prediction: Prediction) -> tuple[Rank, ...]:
    """The levels of a marker that is written as words or ranges, so that cut-offs can be named."""
    assert prediction.data is not None
    cells = prediction.data.cells(prediction.name)
    if cells.dtype.is_numeric() or cells.n_unique() > _MOST_RANKS:
        return ()
    scores, first_rows = np.unique(prediction.values[cohort.included], return_index=True)
    found = prediction.data.categories(prediction.name)
    codes = found.codes[cohort.included][first_rows]
    ranks = (Rank(found.labels[code], score) for code, score in zip(codes, scores.tolist(), strict=True))
    return tuple(rank for rank in ranks if rank.level != f"{rank.score:g}")
