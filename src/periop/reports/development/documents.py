"""The reports of ``develop`` and ``recalibrate``. Each method gives the sections that are its own."""

from collections.abc import Iterator
from functools import partial

from periop.development.methods.report import event_word
from periop.development.methods.update import report as update
from periop.development.results import Development, Fitted, Recalibration
from periop.errors import counted
from periop.messages import Message, Setting
from periop.reports import formats, imputation
from periop.reports.builders import builder
from periop.reports.calibration_plot import CalibrationPanel, draw_calibration
from periop.reports.development import missing, patients, units, usefulness
from periop.reports.document import Block, Chart, Document, Section, Table, Text
from periop.reports.tripod import checklist
from periop.stats.estimate import Estimate
from periop.stats.performance.record import PerformanceWithCurve

_CORRECTED = {
    "bootstrap": "Corrected for optimism",
    "cv": "Cross-validated",
    "temporal": "On later patients",
    "split": "On held-out patients",
}
_OVERFITTED = 0.9


@builder.register
def development_document(result: Development) -> Document:
    from periop.development.methods.registry import METHODS  # which a recalibration does without

    method = METHODS[result.method]
    described: list[Block] = [
        patients.flow(result),
        patients.sample_size(result),
        *patients.cohort(result),
        predictors(result),
        patients.fills(result.model),
    ]
    sections = [
        Section(
            "Performance", [*performance(result), *missing.first_page(result), calibration_chart(result)]
        ),
        missing.section(result),
        Section("Units", units.blocks(result)),
        Section("Beside a black box", usefulness.beside_boosting(result)),
        *method.sections(result),
        Section("Net benefit", usefulness.decision_curve(result)),
        Section("Stability of individual risks", usefulness.instability(result)),
        Section("Patients and predictors", described),
        Section(
            "Methods",
            [Text(method.describe(result)), *units.methods(result), *methods(result), *_checklist(result)],
        ),
    ]
    main = "coefficients" if result.coefficients else ""
    return Document(result.model.title, subtitle(result), sections, main=main)


@builder.register
def recalibration_document(result: Recalibration) -> Document:
    compared = [
        *performance(result, result.before),
        *missing.first_page(result),
        *_same_ranking(result),
        calibration_chart(result, result.before),
    ]
    sections = [
        update.changes(result),
        Section("Before and after", [*compared, *update.curves_against_old(result)]),
        missing.section(result),
        Section("Patients", [patients.flow(result), predictors(result), patients.fills(result.model)]),
        Section("Methods", [Text(update.methods(result)), *methods(result), *_checklist(result)]),
    ]
    done = "extended" if result.method == "extension" else "recalibrated"
    return Document(f"{result.base_label} {done}", subtitle(result), sections, main="coefficients")


def _checklist(result: Fitted) -> list[Block]:
    """A recalibration evaluates one model and updates it."""
    items = dict.fromkeys(("12a", "12b", "12c", "12e"), "Methods")
    if isinstance(result, Recalibration):
        items |= {"12f": "Methods", "22": "What changed", "23a": "Before and after", "24": "What changed"}
        return checklist(items | dict.fromkeys(("20a", "21"), "Patients"), development=True, evaluation=True)
    items |= dict.fromkeys(("10", "11", "20a", "20b", "21", "27a"), "Patients and predictors")
    items |= {"23a": "Performance", "22": "The equation" if result.coefficients else "The saved model file"}
    items |= {"12d": "Methods", "23b": "Units"} if isinstance(result, Development) and result.pooled else {}
    items |= {"11": imputation.TITLE} if result.imputation else {}
    return checklist(items, development=True)


def _same_ranking(result: Recalibration) -> list[Text]:
    """Or the corrected AUROC would seem to say that the update does harm."""
    before, apparent, corrected = (
        formats.number(each.auroc.estimate, 3) for each in (result.before, result.apparent, result.corrected)
    )
    is_resampled = result.validation.scheme.kind == "bootstrap" and result.chosen_by_test
    if not is_resampled or result.method == "refit" or not before == apparent != corrected:
        return []
    return [
        Text(
            "This update does not change how patients are ranked. The corrected AUROC differs only because the "
            "test chose to refit every coefficient in some of the bootstrap samples."
        )
    ]


def subtitle(result: Fitted) -> str:
    return f"The model “{result.name}”, fitted to {patients.fitted_to(result)}{imputation.label(result.imputation)}."


def predictors(result: Fitted) -> Table:
    rows = (
        {
            "Predictor": each.name,
            "Read as": each.read_as,
            "In the model": f"no: {each.left_out}" if each.left_out else "yes",
            "Missing": formats.count(each.missing),
        }
        for each in result.predictors
    )
    caption = "How each column was read, and whether it is in the model."
    advice = "If a column of numbers holds labels, name it with {option}."
    note = Message("develop.labels", advice, option=Setting("categorical"))
    return Table.of("predictors", caption, rows, note=note, labels=3, summary=True)


def stages(result: Fitted, before: PerformanceWithCurve | None = None) -> dict[str, PerformanceWithCurve]:
    """The performances to show, by their headings."""
    shown = (
        {"Before": before, "After, apparent": result.apparent} if before else {"Apparent": result.apparent}
    )
    if heading := _CORRECTED.get(result.validation.scheme.kind):
        shown[f"After, {formats.in_a_sentence(heading)}" if before else heading] = result.corrected
    return shown


def performance(result: Fitted, before: PerformanceWithCurve | None = None) -> Iterator[Block]:
    yield Text(_verdict(result), summary=True)
    shown = stages(result, before)
    # The bootstrap leaves this ratio alone, which needs no footnote.
    uncorrected = result.corrected.observed_expected if result.validation.scheme.kind == "bootstrap" else None
    rows, notes = [], []
    for name, (label, style) in formats.MEASURES.items():
        values: list[Estimate] = [getattr(each, name) for each in shown.values()]
        cells = (formats.ABSENT if each is uncorrected else formats.estimate(each, style) for each in values)
        rows.append([label, *cells])
        notes += [(label, each.note) for each in values if each is not uncorrected]
    caption = f"Discrimination and calibration ({formats.interval(result.level)})."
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


def methods(result: Fitted) -> Iterator[Text]:
    yield Text(_validation_methods(result))
    yield Text(
        "The saved model is fitted to all the patients. Internal validation says how it will do on patients like "
        "these. Before it is used in another hospital or period, validate it there."
    )


def _validation_methods(result: Fitted) -> str:
    found = result.validation
    scheme = found.scheme
    if scheme.kind == "none":
        return "There was no internal validation."
    noun = "operation" if found.by_patient else "patient"
    tested = f"{counted(found.test_n or 0, noun)} ({counted(found.test_events or 0, event_word(result))})"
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
    text = f"The whole procedure, with any selection and tuning, was repeated {how}."
    if scheme.kind == "bootstrap" and found.fits < scheme.resamples:
        text += f" Another {counted(scheme.resamples - found.fits, 'sample')} could not be fitted."
    if scheme.kind != "temporal":
        text += f"{' Rows of one patient were kept together.' if found.by_patient else ''} The seed was {scheme.seed}."
    if found.by_patient:
        text += " The intervals of the measures of performance allow for patients with several rows."
    return text
