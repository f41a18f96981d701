"""The model beside gradient boosting."""

from periop.development.methods.report import interval
from periop.development.results import Development
from periop.reports import formats
from periop.reports.document import Section, Table, Text

_TITLE = "Beside a black box"


def sections(result: Development) -> list[Section]:
    if (found := result.boosting) is None:
        return []
    if found.model is None or found.boosting is None:
        return [
            Section(_TITLE, [Text(f"There is no comparison with boosting: {found.cost.note}.", summary=True)])
        ]
    tested = (
        f"the same {found.scheme.folds} folds" if found.scheme.kind == "cv" else "the same held-out patients"
    )
    rows = [
        [
            name,
            formats.estimate(each.performance.auroc, 3),
            formats.estimate(each.performance.calibration_slope, 2),
            formats.significant(each.log_loss, 4),
        ]
        for name, each in (("This model", found.model), ("Gradient boosting", found.boosting))
    ]
    table = Table(
        "boosting",
        f"This model and gradient boosting, on {tested} ({interval(result.level)}).",
        ["Model", "AUROC", "Calibration slope", "Log loss"],
        rows,
        note="Lower log loss is better. The boosting is scikit-learn’s, with the same predictors, stopped when it no "
        "longer improved on part of its training patients. It was not otherwise tuned, and is not saved.",
        summary=True,
    )
    verdict = "These patients cannot tell the two apart"
    if (found.cost.low or 0) > 0:
        verdict = "Boosting is more accurate, which is the price of a model that can be read"
    elif (found.cost.high or 0) < 0:
        verdict = "This model is more accurate than boosting"
    gap = formats.estimate(found.cost, lambda value: formats.significant(value, 2))
    return [
        Section(
            _TITLE, [table, Text(f"{verdict}. The model’s log loss less boosting’s is {gap}.", summary=True)]
        )
    ]
