"""``periop sample-size``."""

from typing import Any

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, command, group
from periop.cli.present import analyse

app = group("sample-size", "How many patients a study needs.")

_RATE = Option(
    "rate", float, "SHARE", "The share of patients who have the outcome, such as 0.02.", required=True
)
_AUROC = Option("auroc", float, "AREA", "The AUROC that the model is expected to have.")


@command(
    app,
    _RATE,
    Option("parameters", int, "N", "The candidate coefficients, without the intercept.", required=True),
    _AUROC,
    Option("r_squared", float, "SHARE", "The model's Cox-Snell R², in place of its AUROC."),
    Option("shrinkage", float, "SHARE", "The least shrinkage factor to accept.", default=0.9),
    *shared.OUTPUT,
)
def develop(**options: Any) -> None:
    """The patients needed to develop a model. For example:

    periop sample-size develop --rate 0.015 --parameters 20 --auroc 0.85
    """
    analyse(periop.sample_size.develop, **options)


@command(
    app,
    _RATE,
    _AUROC.but(required=True),
    Option("log_odds_mean", float, "NUMBER", "The mean of the model's log odds, if they are normal."),
    Option("log_odds_sd", float, "NUMBER", "The standard deviation of the model's log odds."),
    Option("observed_expected_width", float, "WIDTH", "The width of the 95% interval for O/E.", default=0.2),
    Option("slope_width", float, "WIDTH", "The width of the 95% interval for the slope.", default=0.2),
    Option("auroc_width", float, "WIDTH", "The width of the 95% interval for the AUROC.", default=0.1),
    *shared.OUTPUT,
)
def validate(**options: Any) -> None:
    """The patients needed to validate a model. For example:

    periop sample-size validate --rate 0.018 --auroc 0.8
    """
    analyse(periop.sample_size.validate, **options)
