"""The sections on what the panel holds, and what it was fitted to."""

from collections.abc import Iterator

from periop.ehr.panel.results import Training
from periop.errors import counted
from periop.reports import formats
from periop.reports.document import Block, Table, Text
from periop.reports.ehr.panel.wheel import KEY, wheel_chart

_FEATURES = 5


def panel(result: Training) -> Iterator[Block]:
    if result.examples:
        first = next((each for each in result.outcomes.values() if each.mortality), None)
        first = first or next(iter(result.outcomes.values()))
        shown = {f"Typical of {'high' if each.high else 'low'} risk": each.risks for each in result.examples}
        caption = f"The median risks of patients at low and at high risk of “{first.label}”. {KEY}"
        yield wheel_chart(result.model, shown, caption)
    leading = {each.label: each.features[:_FEATURES] for each in result.outcomes.values()}
    asked = result.model.questions
    note = "These are associations, not causes."
    if any(each.name == "surgeon" for features in leading.values() for each in features):
        note += " A surgeon’s value reflects their patients as well as their care."
    yield Table(
        "features",
        "The predictors that move each risk most, with the standard deviation of what each adds to the log odds.",
        ["Outcome", "Predictors"],
        [
            [
                label,
                "; ".join(f"{asked[each.name].label} {formats.number(each.spread)}" for each in features)
                or "none",
            ]
            for label, features in leading.items()
        ],
        note=note,
        labels=2,
    )


def patients(result: Training) -> Iterator[Block]:
    left_out = "; ".join(f"{each.reason}: {each.n:,}" for each in result.exclusions)
    yield Text(
        f"Of {counted(result.rows, 'row')}, {result.n:,} were used, from {counted(result.patients, 'patient')}."
        + (f" Left out: {left_out}." if left_out else ""),
        summary=bool(left_out),
    )
    fitted = (
        {
            "Outcome": each.label,
            "Name in the panel": name,
            "Known": formats.count(each.n),
            "Events": formats.count(each.events),
            "Prevalence": formats.rate(each.prevalence),
        }
        for name, each in result.outcomes.items()
    )
    caption = "The outcomes. Each is fitted and tested on the rows in which it is known."
    yield Table.of("prevalence", caption, fitted, labels=2)
    reasons = (
        {"Outcome": each.label, "Why": formats.capitalised(each.reason)}
        for each in result.not_fitted.values()
    )
    yield Table.of("not-fitted", "Outcomes that are not in the panel.", reasons, labels=2)
    by_reason: dict[str, list[str]] = {}
    for predictor in sorted(result.predictors, key=lambda each: bool(each.left_out)):
        by_reason.setdefault(predictor.left_out or "used", []).append(predictor.name)
    yield Table(
        "predictors",
        "The predictors. The panel asks only for those that are used.",
        ["Predictors", "Names"],
        [
            [f"{formats.capitalised(why)} ({len(names)})", ", ".join(names)]
            for why, names in by_reason.items()
        ],
        labels=2,
    )
