"""A model's risks for a table as one array, as `Model.predict` gives them."""

from typing import Any

import polars as pl

from periop.arrays import FloatArray
from periop.models.catalogue import Target, choose
from periop.models.model import Model
from periop.scoring.score import column_prefix, score
from periop.tables.options import TableSource


def predict(model: Model, table: TableSource, outcome: str | None, **options: Any) -> FloatArray:
    chosen = choose(model).outcome if outcome is None else model.outcome(outcome)
    # Under a name of its own, so that a table which has been scored already is not refused.
    target = Target(model, chosen, f"predicted by {model.name}")
    scored = score(table, target, **options)
    scored = scored.collect() if isinstance(scored, pl.LazyFrame) else scored
    risks: FloatArray = scored[f"{column_prefix(target)}_risk"].to_numpy().copy()
    return risks
