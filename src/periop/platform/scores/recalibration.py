"""Recalibrating a live score on the operations that the platform has followed."""

from pathlib import Path

import polars as pl

from periop.development.recalibration import recalibrate
from periop.development.results import Recalibration
from periop.errors import InputError, listed
from periop.models.catalogue import Target
from periop.platform.db.database import Database
from periop.platform.db.models import Version, version_of
from periop.platform.scores.review import DIED, exact, followed_outcome, review_scores
from periop.platform.scoring.rules import RecordRules


def followed_operations(database: Database, rules: RecordRules, name: str) -> tuple[Version, pl.DataFrame]:
    """The score's live version, or else its last, and the operations that any of its versions assessed."""
    reviews = review_scores(database, rules)
    with database.reading() as connection:
        versions = [(each.score, version_of(connection, each.version)) for each in reviews.values()]
    score = next((score for score, version in versions if name in (score, version.model.name)), None)
    if score is None:
        raise InputError(
            "platform.unknown_score",
            '"{name}" is not one of the platform\'s scores: {scores}.',
            name=name,
            scores=listed(dict.fromkeys(score for score, _ in versions)) or "none",
        )
    rows = pl.concat([each.rows for each in reviews.values() if each.score == score], how="diagonal")
    return next(version for own, version in versions if own == score), rows.sort("date", "patient_id")


def recalibrate_score(
    database: Database,
    rules: RecordRules,
    score: str,
    *,
    name: str | None = None,
    method: str = "auto",
    out: Path | None = None,
) -> Recalibration:
    """As `periop.recalibrate`, on those with one risk and a known outcome. The new model is not stored."""
    version, rows = followed_operations(database, rules, score)
    if (known := exact(rows)).is_empty():
        raise InputError("review.no_outcomes", "No operation has both a risk and its outcome yet.")
    table = known.drop("risk_min", "risk_max", "confirmed")
    target = Target(version.model, followed_outcome(version), version.model.name)
    name = name or (None if out else f"{score[:40]}-{database.now():%Y-%m-%d-%H%M%S}")
    return recalibrate(table, DIED, target, name=name, method=method, out=out, duplicates="keep")
