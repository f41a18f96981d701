"""The patients that a study needs, and the sentence for its protocol."""

from collections.abc import Mapping

from periop.errors import counted
from periop.reports import formats
from periop.reports.builders import builder
from periop.reports.document import Document, Section, Table, Text
from periop.sample_size.job import SampleSize, events_among

_CRITERIA = {
    "shrinkage": "Coefficients need shrinking to no less than {shrinkage:g} of their size",
    "optimism": "Nagelkerke’s R² is flattered by at most 0.05",
    "overall_risk": "The overall risk is known to within 5 percentage points",
    "observed_expected": "The interval for observed/expected is at most {observed_expected_width:g} wide",
    "calibration_slope": "The interval for the calibration slope is at most {slope_width:g} wide",
    "auroc": "The interval for the AUROC is at most {auroc_width:g} wide",
}


@builder.register
def sample_size_document(result: SampleSize) -> Document:
    rate = result.assumed["rate"]
    rows = (
        {
            "Criterion": _CRITERIA[name].format_map(result.assumed),
            "Patients": formats.count(n),
            "Events": formats.count(events_among(n, rate)),
        }
        for name, n in result.criteria.items()
    )
    table = Table.of("criteria", "Patients needed for each criterion.", rows, summary=True)
    basis = _to_develop(result) if result.purpose == "develop" else _to_validate(result.assumed)
    sentence = Text(f"With an event rate of {formats.exact_percent(rate)}, {basis}", summary=True)
    return Document(
        f"Sample size to {result.purpose} a model",
        f"At least {counted(result.n, 'patient')}, with about {counted(result.events, 'event')}",
        [Section("", [table, sentence])],
    )


def _to_develop(result: SampleSize) -> str:
    assumed = result.assumed
    source = f" (from an AUROC of {assumed['auroc']:g})" if "auroc" in assumed else ""
    return (
        f"{counted(int(assumed['parameters']), 'candidate parameter')} and a Cox-Snell R² of "
        f"{formats.significant(assumed['r_squared'])}{source}, the criteria of Riley and others (BMJ 2020;368:m441) "
        f"ask for {formats.number(result.events / assumed['parameters'], 1)} events for each parameter. "
        "That is a minimum: for a model with an AUROC above about 0.8, it is often too few to prevent overfitting."
    )


def _to_validate(assumed: Mapping[str, float]) -> str:
    spread = "normal log odds within events and within non-events"
    if "log_odds_sd" in assumed:
        spread = f"normal log odds (mean {assumed['log_odds_mean']:g}, SD {assumed['log_odds_sd']:g})"
    return (
        f"an AUROC of {assumed['auroc']:g} and {spread}, these are the criteria of Riley and others (Stat Med "
        "2021;40:4230) for 95% intervals around a model that is calibrated."
    )
