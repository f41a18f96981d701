"""The methods of this analysis, ready to adapt for a manuscript, and the reporting items that it covers."""

from collections.abc import Iterator

from periop.reports import formats, imputation
from periop.reports.builders import reading_blocks
from periop.reports.document import Block, Bullets, Text
from periop.reports.tripod import checklist
from periop.reports.units.pooled import POOLING_METHOD
from periop.reports.validation.words import risks
from periop.validation.result import Validation

_SMOOTHERS = {
    "spline": "a logistic regression on a restricted cubic spline of the predicted log odds (four knots from 100 "
    "events, three from 30, and otherwise a straight line)",
    "lowess": "lowess, with a span of two thirds",
}


def blocks(result: Validation) -> list[Block]:
    return [
        Bullets([f"{each.label}: {each.description}" for each in result.predictors.values()]),
        *reading_blocks(result.reading, summary=False),
        Text(" ".join(_patients(result))),
        Text(" ".join(_discrimination(result))),
        *([Text(_calibration(result))] if risks(result) else []),
        Text(" ".join(_usefulness(result))),
        *([Text(POOLING_METHOD)] if result.unit else []),
        *checklist(_items(result), evaluation=True),
    ]


def _patients(result: Validation) -> Iterator[str]:
    settings = result.settings
    yield f'The outcome was read from the column "{result.outcome}".'
    once = ", once missing answers had been imputed" if result.imputation else ""
    yield f"Patients were analysed if their outcome was known and every predictor could score them{once}."
    if settings.assume_normal:
        yield "Missing results were taken as normal, where a model defines normal."
    yield f"Confidence intervals (CI) are {formats.exact_percent(settings.level)} and tests are two-sided,"
    if result.patients:
        yield (
            "with no allowance for multiple testing. The intervals of the event rate, the main table of performance "
            "and the paired differences were widened by their design effects, to allow for patients with several "
            "operations. The others take operations as independent."
        )
    else:
        yield "with patients taken as independent and no allowance for multiple testing."
    yield "Intervals for proportions are exact (Clopper-Pearson)."
    if result.sample_size:
        widths = "0.2 for observed/expected and the calibration slope, and " * (len(result.sample_size) > 1)
        yield (
            f"At the observed event rate and AUROC, 95% intervals no wider than {widths}0.1 for the AUROC need "
            f"{max(result.sample_size.values()):,} patients (Riley and others, Stat Med 2021;40:4230)."
        )
    if settings.suppresses:
        yield (
            f"Levels and groups of risk were combined until no count from 1 to {settings.min_cell - 1} was shown or "
            "followed by subtraction. The Hosmer-Lemeshow test and the curves use the combined groups."
        )


def _discrimination(result: Validation) -> Iterator[str]:
    yield "Discrimination was measured by the AUROC, with ties counted as a half and DeLong’s interval."
    if result.comparisons:
        yield "Predictors were compared by DeLong’s paired test (Biometrics 1988;44:837)."
    if len(risks(result)) > 1:
        yield "Differences in Brier score and net benefit were tested on each patient’s own difference."
        yield "Net reclassification follows Pencina and others (Stat Med 2008;27:157 and 2011;30:11)."
    if result.subgroups:
        yield "Subgroups were compared by DeLong’s unpaired test."
    if result.subgroups and risks(result):
        yield "A score test asked whether they share one calibration intercept and slope."


def _calibration(result: Validation) -> str:
    fitted = ", or two fewer for a model fitted to these patients" * any(
        each.apparent for each in risks(result)
    )
    return (
        "Observed/expected has an exact Poisson interval. Calibration-in-the-large is the intercept of a logistic "
        "regression with the predicted log odds as an offset, and the slope is their coefficient in a second "
        f"regression; both have Wald intervals. The calibration curve is {_SMOOTHERS[result.settings.smoother]}. "
        "ICI, E50 and E90 summarise its distance from the predicted risks (Austin and Steyerberg, Stat Med "
        "2019;38:4051), with intervals by simulation from the fit. The Hosmer-Lemeshow test used up to "
        f"{result.settings.groups} quantiles of risk without splitting ties, and as many degrees of freedom as "
        f"groups{fitted}."
    )


def _usefulness(result: Validation) -> Iterator[str]:
    yield "A patient at or above a cut-off was classed as high risk. Relative risks have Katz’s log interval."
    if risks(result):
        yield "Decision curves follow Vickers and Elkin (Med Decis Making 2006;26:565), with score-based intervals."
    if result.settings.cut_off_rules:
        yield f"Chosen cut-offs were chosen again in 500 bootstrap samples (seed {result.settings.seed})."


def _items(result: Validation) -> dict[str, str]:
    items = dict.fromkeys(("7", "10", "11", "12e", "12g"), "Methods")
    items |= {"11": imputation.TITLE} if result.imputation else {}
    items |= {"20a": "Patients", "20b": "Characteristics", "21": "Patients"}
    items |= {"12d": "Methods", "23b": "Units"} if result.unit else {}
    items["23a"] = "What was found, and the sections after it"
    return items | dict.fromkeys(("14",) if result.subgroups else (), "Subgroups")
