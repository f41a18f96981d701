"""The sections on how the panel did in cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from periop.ehr.panel.results import PanelOutcome, PerformanceAtCutOff, Training
from periop.errors import counted
from periop.reports import formats
from periop.reports.document import Block, Chart, Section, Table, Text
from periop.reports.ehr.panel import charts
from periop.reports.ehr.panel.charts import Tested
from periop.stats.estimate import Estimate

_Cell = Estimate | str
_Row = tuple[str, Sequence[_Cell]] | str
_COMMON = 0.1  # the paper draws complications on each side of about this prevalence apart


def _tested(result: Training) -> list[Tested]:
    return [(outcome, outcome.validated) for outcome in result.outcomes.values() if outcome.validated]


def _table(
    name: str,
    caption: str,
    columns: Mapping[str, formats.Style],
    rows: Sequence[_Row],
    *,
    first: str = "Outcome",
    summary: bool = False,
) -> Table:
    """Estimates in each column's style, with their notes beneath."""
    written: list[Sequence[str] | str] = []
    notes = []
    for row in rows:
        if isinstance(row, str):
            written.append(row)
            continue
        cells = list(zip(row[1], columns.values(), strict=True))
        written.append(
            [
                row[0],
                *(cell if isinstance(cell, str) else formats.estimate(cell, style) for cell, style in cells),
            ]
        )
        notes += [(row[0], cell.note) for cell in row[1] if isinstance(cell, Estimate)]
    return Table(name, caption, [first, *columns], written, note=formats.notes(notes), summary=summary)


def _intervals(result: Training) -> str:
    return f"with {formats.exact_percent(result.level)} intervals"


def sections(result: Training) -> list[Section]:
    """Those that only a validated panel has."""
    if not (tested := _tested(result)):
        return []
    return [
        Section("Discrimination", _discrimination(result, tested)),
        Section("High and low risk", _risk_groups(result, tested)),
        Section("Calibration", _calibration(result, tested)),
        Section("Subgroups", _subgroups(result, tested)),
    ]


def findings(result: Training) -> Iterator[Block]:
    if not (tested := _tested(result)):
        yield Text("The panel was not validated, so nothing here says how good it is.", summary=True)
        counts: list[_Row] = [
            (each.label, [formats.count(each.events), each.cut_off]) for each in result.outcomes.values()
        ]
        yield _table(
            "outcomes", "The outcomes.", {"Events": 0, "Cut-off": formats.percent}, counts, summary=True
        )
        return
    is_several = sum(not outcome.mortality for outcome, _ in tested) > 1
    spans = [
        f"{_span([each.performance.auroc for outcome, each in tested if outcome.mortality == kind])} for {words}"
        for kind, words in ((False, "complications" if is_several else tested[0][0].label), (True, "death"))
        if any(outcome.mortality == kind for outcome, _ in tested)
    ]
    yield Text(
        f"In {counted(result.repeats, 'repeat')} of {result.folds}-fold cross-validation, the AUROC was "
        f"{formats.joined(spans)}. That is for patients like these, from the same years; check it on later ones.",
        summary=True,
    )
    rows: list[_Row] = [
        (
            outcome.label,
            [
                formats.count(outcome.events),
                each.performance.auroc,
                each.performance.calibration_slope,
                formats.percent(outcome.cut_off.estimate),
            ],
        )
        for outcome, each in tested
    ]
    columns = {"Events": 0, "AUROC": 3, "Calibration slope": 2, "Cut-off": 0}
    yield _table(
        "summary", f"Cross-validated performance, {_intervals(result)}.", columns, rows, summary=True
    )


def _span(areas: Sequence[Estimate]) -> str:
    values = [area.estimate or 0.0 for area in areas]
    return " to ".join(dict.fromkeys(formats.number(value) for value in (min(values), max(values))))


def _discrimination(result: Training, tested: Sequence[Tested]) -> Iterator[Block]:
    groups = _figure_groups(tested)
    yield Chart(
        "roc",
        f"ROC curves, and their areas {_intervals(result)}. Each dot marks Youden’s cut-off.",
        partial(charts.roc, groups),
        height=2.8 + charts.roc_legend_height(groups),
    )
    yield _classification(
        "classification",
        f"Classification at Youden’s cut-off, {_intervals(result)}.",
        [(outcome, outcome.cut_off, each.performance) for outcome, each in tested],
    )
    if accurate := [
        (outcome, outcome.most_accurate_cut_off, each.at_most_accurate)
        for outcome, each in tested
        if outcome.most_accurate_cut_off and each.at_most_accurate
    ]:
        caption = (
            "Death at the most accurate cut-off instead, which misses far more deaths when they are rare."
        )
        yield _classification("most-accurate", caption, accurate)
    if spread := [(outcome, each.over_folds) for outcome, each in tested if each.over_folds]:
        yield _table(
            "over-folds",
            f"As in the paper: the mean over the {result.folds * result.repeats} folds, and the range of the middle "
            f"{formats.exact_percent(result.level)} of them. Each fold is small, so these ranges are wide.",
            {"AUROC": 3, **dict.fromkeys(formats.CLASSIFICATION.values(), 2)},
            [
                (outcome.label, [getattr(found, name) for name in ("auroc", *formats.CLASSIFICATION)])
                for outcome, found in spread
            ],
        )


def _figure_groups(tested: Sequence[Tested]) -> dict[str, list[Tested]]:
    def title(outcome: PanelOutcome) -> str:
        if outcome.mortality:
            return "Death"
        if sum(not each.mortality for each, _ in tested) <= 4:
            return "Complications"
        return "Commoner complications" if outcome.events >= _COMMON * outcome.n else "Rarer complications"

    groups: dict[str, list[Tested]] = {}
    for outcome, validated in tested:
        groups.setdefault(title(outcome), []).append((outcome, validated))
    return groups


def _classification(
    name: str, caption: str, found: Sequence[tuple[PanelOutcome, Estimate, PerformanceAtCutOff]]
) -> Table:
    rows = [
        (
            outcome.label,
            [
                formats.percent(cut_off.estimate) if cut_off.estimate else cut_off,
                *(getattr(each, key) for key in formats.CLASSIFICATION),
            ],
        )
        for outcome, cut_off, each in found
    ]
    return _table(name, caption, {"Cut-off": 0, **dict.fromkeys(formats.CLASSIFICATION.values(), 2)}, rows)


def _risk_groups(result: Training, tested: Sequence[Tested]) -> Iterator[Block]:
    shown = ("high_risk_share", "low_group_risk", "positive_predictive_value", "relative_risk")
    shares = ("Called high risk", "Rate in the low-risk group", "Rate in the high-risk group")
    yield _table(
        "risk-groups",
        f"Absolute and relative risk on each side of the cut-off, {_intervals(result)}.",
        {**dict.fromkeys(shares, formats.percent), "Relative risk": 1},
        [(outcome.label, [getattr(each.performance, name) for name in shown]) for outcome, each in tested],
    )
    yield Chart(
        "predictiveness",
        "Predictiveness curves. Along the bottom, patients are ranked from the lowest risk to the highest. "
        "Sensitivity and 1 − specificity are what would follow from calling everyone to the right high risk.",
        partial(charts.predictiveness, tested),
        height=charts.grid_height(len(tested)),
    )


def _calibration(result: Training, tested: Sequence[Tested]) -> Iterator[Block]:
    def cells(found: PerformanceAtCutOff, p: float | None) -> list[_Cell]:
        return [found.observed_expected, found.calibration_slope, found.brier, formats.p_value(p)]

    yield _table(
        "calibration",
        f"Calibration, {_intervals(result)}. A slope below 1 means that risks are too extreme. With many patients, "
        "the Hosmer-Lemeshow test detects errors too small to matter, so read the curves too.",
        {"Observed / expected": 2, "Slope": 2, "Brier score": formats.significant, "Hosmer-Lemeshow p": 0},
        [(outcome.label, cells(each.performance, each.hosmer_lemeshow.p)) for outcome, each in tested],
    )
    yield Chart(
        "calibration",
        f"Observed against predicted risk, in tenths of risk and as a smooth curve, {_intervals(result)}.",
        partial(charts.calibration, tested),
        height=charts.grid_height(len(tested)),
    )


def _subgroups(result: Training, tested: Sequence[Tested]) -> Iterator[Block]:
    for number, column in enumerate(tested[0][1].subgroups, 1):
        rows: list[_Row] = []
        for outcome, each in tested:
            rows += [outcome.label]
            rows += [
                (group.level, [group.auroc, group.observed_expected]) for group in each.subgroups[column]
            ]
        caption = f"Performance by {column}, {_intervals(result)}. Above 1, the panel understates that group’s risk."
        yield _table(
            f"subgroups-{number}", caption, {"AUROC": 3, "Observed / expected": 2}, rows, first=column
        )
