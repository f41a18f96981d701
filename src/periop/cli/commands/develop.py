"""``periop develop``."""

from pathlib import Path
from typing import Any, Literal

import typer

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, by_name, command, panel, switch
from periop.cli.present import fit, say_where

app = typer.Typer()


_LOGISTIC = panel(
    "Logistic",
    Option("screen", float, "P", "Enter only predictors with at most this p on their own."),
    Option("eliminate", float, "P", "Drop the weakest predictor while its p is above this."),
    switch("by_level", "Eliminate single levels, not whole predictors."),
    shared.CUTS,
    Option(
        "splines",
        list[str],
        "COL[=KNOTS]",
        "Fit a number with a restricted cubic spline.",
        "KNOTS is how many, 5 by default, or where they are, as in age=40,60,80.",
        parse=by_name(
            "--spline age=4", lambda knots: list(map(float, knots.split(","))) if knots else None, ""
        ),
    ),
    Option(
        "penalty",
        Literal["none", "uniform", "ridge", "lasso"],
        "WORD",
        "How to shrink the coefficients.",
        default="none",
    ),
    Option("penalty_strength", float, "X", "Fix the penalty, or the uniform factor.", default="it is tuned"),
    Option("points", Path, "MODEL.json", "Write the model here as a score of whole points."),
    Option("interactions", list[str], "A:B", "Add an interaction."),
    Option(
        "reference",
        list[str],
        "COL=LEVEL",
        "The level that the others are compared with.",
        parse=by_name("--reference urgency=elective"),
    ),
    Option(
        "pool",
        list[str],
        "COL=N",
        "Pool the levels that have fewer than N rows.",
        parse=by_name("--pool procedure=100", int),
    ),
)
_TREE = panel(
    "Tree",
    Option("tune_by", str, "COL", "Tune by leaving out each value in turn; a date by its year."),
    shared.SPECIFICITY.but("The tree is tuned for it.", default=0.95),
    Option("depth", int, "N", "The greatest depth.", default="it is tuned"),
    Option("min_leaf", int, "N", "The fewest patients in a leaf.", default="it is tuned"),
    shared.GROUPS.but(default="the best by the Bayesian information criterion"),
)
_GAM = panel(
    "GAM",
    Option("knots", int, "N", "Knots in each spline.", default="5 to 12, by the number of events"),
    shared.PAIRS,
    Option("vif", float, "F", "The highest variance inflation factor.", default=10),
    switch("shrink", "Penalise only curvature, as mgcv does.", parse=lambda _: False),
)


@command(
    app,
    shared.OUTCOME,
    shared.PREDICTORS.but(required=True),
    Option("method", Literal["logistic", "tree", "gam"], "WORD", "The kind of model.", default="logistic"),
    shared.MODEL_FILE,
    shared.NAME,
    shared.LABEL,
    shared.HORIZON.but("It is noted in the model."),
    shared.EVENT,
    shared.WHERE,
    shared.DUPLICATES,
    shared.CATEGORICAL,
    Option(
        "max_missing",
        float,
        "SHARE",
        "Drop a predictor that is missing for more than this share, such as 0.1.",
    ),
    shared.COMPLETE_CASES,
    switch("boosting", "Show what gradient boosting reaches on the same folds."),
    *panel(
        "Several hospitals",
        shared.UNIT.but("Each is left out in turn, and their results are pooled."),
        switch("random_intercept", "Give each unit its own intercept, in a logistic model."),
    ),
    *_LOGISTIC,
    *_TREE,
    *_GAM,
    *panel(
        "Predictors with many levels",
        shared.CODES,
        Option(
            "most_levels",
            int,
            "N",
            "With more levels, a predictor's rare ones are pooled.",
            default="50 (logistic), 20 (tree) or 5 (GAM)",
        ),
        shared.MIN_RECORDS.but(default="100, or 3 for a GAM"),
    ),
    *shared.IMPUTING,
    *shared.INTERNAL_VALIDATION,
    *shared.READING,
    *shared.OUTPUT,
)
def develop(table: shared.Table, **options: Any) -> None:
    """Fit a new model, and estimate how it will do on new patients.

    The result is a model file that every other command accepts. For example:

    periop develop operations.csv --outcome died --predictor age --predictor asa --out local.json
    """
    fit(periop.develop, table, **options)
    if points := options.get("points"):
        say_where("points score", points, "")
