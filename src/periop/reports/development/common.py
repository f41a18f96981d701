"""What the reports of all fitted models share: patients, performance, coefficients and methods."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from periop.development.results import Coefficient, Fitted
from periop.errors import counted
from periop.reports import formats
from periop.reports.calibration_plot import CalibrationPanel, draw_calibration
from periop.reports.document import Block, Chart, Table, Text
from periop.reports.flow import flow_table
from periop.stats.estimate import Estimate
from periop.stats.performance.record import PerformanceWithCurve

_CORRECTED = {
    "bootstrap": "Corrected for optimism",
    "cv": "Cross-validated",
    "temporal": "On later patients",
    "split": "On held-out patients",
}
_MEASURES = (
    ("auroc", "AUROC", 3),
    ("calibration_slope", "Calibration slope", 2),
    ("observed_expected", "Observed / expected", 2),
    ("brier", "Brier score", formats.significant),
)
_OVERFITTED = 0.9


def lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]


def event_word(result: Fitted) -> str:
    return "death" if result.model.outcome().mortality else "event"


def interval(level: float) -> str:
    return f"{formats.exact_percent(level)} CI"


def subtitle(result: Fitted) -> str:
    rate = formats.percent(result.events / result.n)
    events = counted(result.events, event_word(result))
    return f"The model “{result.name}”, fitted to {counted(result.n, 'patient')} with {events} ({rate})."


def flow(result: Fitted) -> Iterator[Table]:
    yield flow_table(result.rows, result.exclusions, (result.n, result.events), event_word(result))


def predictors(result: Fitted) -> Iterator[Table]:
    if result.predictors:
        yield Table(
            "predictors",
            "How each column was read, and whether it is in the model.",
            ["Predictor", "Read as", "In the model", "Missing"],
            [
                [
                    each.name,
                    each.read_as,
                    f"no: {each.left_out}" if each.left_out else "yes",
                    formats.count(each.missing),
                ]
                for each in result.predictors
            ],
            note="If a column of numbers holds labels, name it with --categorical.",
            labels=3,
            summary=True,
        )


def stages(result: Fitted, before: PerformanceWithCurve | None = None) -> dict[str, PerformanceWithCurve]:
    """The performances to show, by their headings."""
    shown = (
        {"Before": before, "After, apparent": result.apparent} if before else {"Apparent": result.apparent}
    )
    if heading := _CORRECTED.get(result.validation.scheme.kind):
        shown[f"After, {lower_first(heading)}" if before else heading] = result.corrected
    return shown


def performance(result: Fitted, before: PerformanceWithCurve | None = None) -> Iterator[Block]:
    yield Text(_verdict(result), summary=True)
    shown = stages(result, before)
    # The bootstrap leaves this ratio alone, which needs no footnote.
    uncorrected = result.corrected.observed_expected if result.validation.scheme.kind == "bootstrap" else None
    rows, notes = [], []
    for name, label, style in _MEASURES:
        values: list[Estimate] = [getattr(each, name) for each in shown.values()]
        rows.append(
            [
                label,
                *(
                    formats.ABSENT if each is uncorrected else formats.estimate(each, style)
                    for each in values
                ),
            ]
        )
        notes += [(label, each.note) for each in values if each is not uncorrected]
    caption = f"Discrimination and calibration ({interval(result.level)})."
    yield Table("performance", caption, ["", *shown], rows, note=formats.notes(notes), summary=True)


def _verdict(result: Fitted) -> str:
    area, slope = result.corrected.auroc, result.corrected.calibration_slope.estimate
    apparent = formats.number(result.apparent.auroc.estimate, 3)
    if area.estimate is None:
        return (
            f"The AUROC of {apparent} is on the patients who were fitted, so it flatters the model. "
            f"The honest figure is {area.note}."
        )
    text = f"On new patients like these, expect an AUROC of {formats.estimate(area, 3)}"
    text += f", against {apparent} on those who were fitted."
    if area.low is not None and not area.is_above(0.5):
        return f"{text} That is no better than chance."
    if slope is not None and slope < _OVERFITTED:
        return (
            f"{text} A calibration slope of {formats.number(slope)} means that its risks will be too extreme."
        )
    return text


def calibration_chart(result: Fitted, before: PerformanceWithCurve | None = None) -> Chart:
    shown = {title: each for title, each in stages(result, before).items() if each.groups}
    caption = (
        "Calibration. Dots are groups of patients by risk, with exact intervals; a triangle is a group with no "
        f"{event_word(result)}s. The line is a smooth curve, and the dashes are perfect calibration."
    )
    if result.validation.scheme.kind == "bootstrap":
        caption += " The bootstrap corrects the curve, not the dots."
    height = 2.7 if len(shown) == 3 else 3.3
    panels = [
        CalibrationPanel(title.replace(", ", ",\n"), each.groups, each.curve, colour)
        for colour, (title, each) in enumerate(shown.items())
    ]
    return Chart("calibration", caption, partial(draw_calibration, panels), height=height)


def odds_ratio(value: Estimate | None) -> str:
    """Three figures, and more for the narrow interval of a ratio per unit."""
    if value is None:
        return formats.ABSENT
    width = (value.high or 2) / (value.low or 1) - 1
    digits = 3 if width > 0.1 else 4 if width > 0.005 else 6

    def write(ratio: float) -> str:
        if not 1e-3 <= ratio < 1e5:
            return "<0.001" if ratio < 1 else ">100,000"
        return formats.number(ratio, digits - 1) if 0.1 <= ratio < 10 else formats.significant(ratio, digits)

    return formats.estimate(value, write)


def coefficient(value: float | None) -> str:
    """Three decimals, and more for the small coefficient of a large number."""
    return formats.number(value, 3) if not value or abs(value) >= 0.1 else formats.significant(value, 3)


def term(label: str) -> str:
    """``judgement: >50%`` for ``judgement=>50%``."""
    return label.replace("=", ": ", 1)


def coefficient_table(coefficients: Mapping[str, Coefficient], level: float, *, firth: bool = False) -> Table:
    rows: list[Sequence[str]] = [
        [
            term(label),
            coefficient(each.estimate),
            coefficient(each.standard_error),
            odds_ratio(None if label == "intercept" else each.odds_ratio),
            formats.p_value(each.p),
        ]
        for label, each in coefficients.items()
    ]
    note = "Each level is compared with the one that is not listed, and a number's figures are per unit."
    return Table(
        "coefficients",
        "Coefficients, in log odds" + (", with Firth's correction." if firth else "."),
        ["Term", "Coefficient", "Standard error", f"Odds ratio ({interval(level)})", "p"],
        rows,
        note=note,
        summary=True,
    )


def methods(result: Fitted) -> Iterator[Text]:
    yield Text(_validation_methods(result))
    yield Text(
        "The saved model is fitted to all the patients. Internal validation says how it will do on patients like "
        "these. Before it is used in another hospital or period, check it there with periop validate."
    )


def _validation_methods(result: Fitted) -> str:
    found = result.validation
    scheme = found.scheme
    if scheme.kind == "none":
        return "There was no internal validation."
    tested = (
        f"{counted(found.test_n or 0, 'patient')} ({counted(found.test_events or 0, event_word(result))})"
    )
    how = {
        "bootstrap": f"on each of {found.fits:,} bootstrap samples. Optimism is the mean gap between a sample's model "
        "on that sample and on the original patients (Harrell, Lee and Mark, 1996); each apparent figure and its "
        "interval were moved by it",
        "cv": f"in each fold of {scheme.folds}-fold cross-validation. Figures and intervals come from the pooled "
        "held-out risks"
        + f", averaged over {scheme.repeats} repeats; the curve is the first's"
        * (scheme.repeats > 1),
        "temporal": f"on the patients before {found.test_from}, and tested on the {tested} from then on",
        "split": f"on a random part of the patients, and tested on the other {tested}",
    }[scheme.kind]
    text = f"The whole procedure, with any selection, encoding and tuning, was repeated {how}."
    if scheme.kind == "bootstrap" and found.fits < scheme.resamples:
        text += f" Another {counted(scheme.resamples - found.fits, 'sample')} could not be fitted."
    if scheme.kind != "temporal":
        text += f"{' Rows of one patient were kept together.' if found.by_patient else ''} The seed was {scheme.seed}."
    return text
