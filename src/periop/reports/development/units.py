"""A new model in each unit that it was not fitted to, and its random intercepts."""

from collections.abc import Iterator

from periop.development.methods.report import event_word
from periop.development.results import Development
from periop.reports.document import Block, Text
from periop.reports.units.odds_ratios import ODDS_RATIO_METHOD, odds_ratio_blocks
from periop.reports.units.pooled import POOLING_METHOD, AcrossUnits, pooled_blocks


def blocks(result: Development) -> Iterator[Block]:
    if result.unit is None:
        return
    event = event_word(result)
    if result.pooled:
        yield Text(
            "Each unit was left out in turn, and its patients’ risks came from the whole procedure fitted to the "
            "others. That shows how the model may do in a unit that it has never seen.",
            summary=True,
        )
        yield from pooled_blocks(
            [AcrossUnits(f"“{result.name}”", result.units, result.pooled, result.unit, event, result.level)]
        )
    if result.between_units:
        yield Text(
            "The model has a random intercept for each unit. Its saved risks, and every figure of its performance, "
            "are those of the average unit, with no unit’s own intercept.",
            summary=True,
        )
        yield from odds_ratio_blocks(
            result.shrunken_odds_ratios,
            result.between_units,
            result.unit,
            event,
            "given the predictors",
            result.level,
        )


def methods(result: Development) -> Iterator[Text]:
    if result.between_units:
        kept = " The other coefficients were held at their shrunken or corrected values."
        is_kept = result.firth or result.settings["penalty"] != "none"
        yield Text(
            "Predictors were chosen without regard to units, and the model was then fitted again with a random "
            f"intercept.{kept * is_kept} {ODDS_RATIO_METHOD}"
        )
    if result.pooled:
        yield Text(f"Each unit was left out in turn (internal-external cross-validation). {POOLING_METHOD}")
