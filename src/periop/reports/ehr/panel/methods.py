"""How the panel was fitted and validated, in words that could go in a paper."""

from collections.abc import Iterator

from periop.development.methods.gam import report as gam_report
from periop.ehr.panel.results import ForestSummary, Training
from periop.errors import counted
from periop.reports import formats
from periop.reports.document import Block, Table, Text
from periop.stats.fitting.out_of_fold import RESAMPLES


def blocks(result: Training) -> Iterator[Block]:
    yield Text(
        "The method follows MySurgeryRisk (Bihorac and others, Ann Surg 2019;269:652); the weights and every "
        "figure here are from this table. Each complication has a logistic generalised additive model. "
        f"{gam_report.procedure(result.settings)} A risk at or above the cut-off is high; the cut-off "
        "maximises Youden’s index on out-of-sample risks."
    )
    if result.forest:
        yield from _forest(result.forest)
    elif any(each.mortality for each in result.outcomes.values()):
        yield Text(
            "Each interval between horizons has such a model for dying in it, fitted to the patients who were alive "
            "at its start and followed to its end. Its log odds are combined with those of the complications and of "
            "the previous horizon, with weights that are not negative and were learnt out of sample. The risk of "
            "death accumulates over the intervals, so it cannot fall as the horizon lengthens. The paper used the "
            "complications’ risks alone."
        )
    if result.repeats:
        yield Text(
            f"Validation was by {counted(result.repeats, 'repeat')} of {result.folds}-fold cross-validation "
            f"(seed {result.seed}), with each patient’s rows in one fold. Knots, fills, screening, pairs, "
            f"penalties{', the forest' if result.forest else ''} and cut-offs were all learnt again in each fold. Each "
            f"figure is the mean over the repeats, with a percentile interval from {RESAMPLES:,} bootstrap samples of "
            "patients and their out-of-fold risks. Curves, the Hosmer-Lemeshow test and subgroups are from the first "
            "repeat, and treat rows as independent. The saved panel is fitted to every row."
        )


def _forest(forest: ForestSummary) -> Iterator[Block]:
    explained = min(summary.explained for summary in forest.summaries.values())
    yield Text(
        f"Death is predicted by one random forest of {forest.trees} trees from the complications’ out-of-sample risks "
        "(each tenth of patients left out in turn). Each leaf holds a life table, so risk cannot fall as the horizon "
        "lengthens, and a patient with short follow-up counts only in the intervals that they completed. The "
        "forest’s shape was tuned on out-of-bag log loss, once on all the patients and not in each fold. The top "
        "features behind a risk of death come from a weighted sum of the complications’ log odds, which explains at "
        f"least {formats.percent(explained)} of the variance in the forest’s."
    )
    yield Table(
        "forest-tuning",
        "The shapes of forest that were tried.",
        ["Smallest leaf, as a share of a tree’s patients", "Risks offered to each split", "Log loss"],
        [
            [
                f"1/{round(1 / trial.leaf_share)}" + (" (chosen)" if trial == forest.chosen else ""),
                formats.count(trial.features),
                formats.significant(trial.log_loss, 4),
            ]
            for trial in forest.trials
        ],
    )
