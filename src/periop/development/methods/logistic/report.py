"""A logistic model's tables: coefficients, each predictor alone, and the steps of elimination."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from periop.development.methods import report as common
from periop.development.methods.logistic import by_hand, charts, thinning
from periop.development.methods.logistic.summary import LogisticDevelopment
from periop.reports import figures, formats
from periop.reports.document import Block, Chart, Code, Row, Section, Table, Text

_MOST_DRAWN = 45
_EFFECTS_TOGETHER = 9
_PENALTIES = {
    "uniform": "The coefficients were shrunk by one factor, by default (χ² − df)/χ² (van Houwelingen and le Cessie, "
    "Stat Med 1990;9:1303).",
    "ridge": "A ridge penalty was applied as in R's rms, by default with the best corrected AIC.",
    "lasso": "The lasso was applied to standardised columns as in R's glmnet, by default with the best corrected AIC.",
}


def sections(result: LogisticDevelopment) -> list[Section]:
    return [
        Section("The model", [*_penalty(result), *_model(result), _tests(result), *_effects(result)]),
        Section("The equation", [Code(result.equation)]),
        Section("Working out a risk by hand", by_hand.blocks(result)),
        Section("Each predictor alone", [_univariable(result)]),
    ]


def _penalty(result: LogisticDevelopment) -> Iterator[Text]:
    if (found := result.shrinkage) is None:
        return
    strength, df = formats.significant(found.strength), formats.trimmed(found.df, 3)
    yield Text(
        {
            "uniform": f"The coefficients were multiplied by {strength}, and the intercept refitted.",
            "ridge": f"A ridge penalty of {strength} leaves {df} effective parameters. The intervals and tests are "
            "approximate, since shrunken coefficients are biased on purpose.",
            "lasso": f"The lasso, with a penalty of {strength}, keeps {df} of the coefficients. It gives no intervals.",
        }[found.kind],
        summary=True,
    )


def _tests(result: LogisticDevelopment) -> Table:
    rows = (
        {"Predictor": label, **common.chi_squared_cells(test.statistic, test.df, test.p)}
        for name, whole in result.tests.items()
        for label, test in ((name, whole), (f"{name}, non-linear part", whole.nonlinear))
        if test
    )
    knots = "; ".join(f"{name} at {', '.join(map(formats.trimmed, at))}" for name, at in result.knots.items())
    caption = "Wald tests of each whole predictor, with any interactions."
    return Table.of("joint-tests", caption, rows, note=knots and f"Knots: {knots}.", summary=bool(knots))


def _effects(result: LogisticDevelopment) -> Iterator[Chart]:
    numbers = [each for each in result.profiles if len(each.x) and each.x[0] < each.x[-1]]
    for start in range(0, min(len(numbers), _MOST_DRAWN), _EFFECTS_TOGETHER):
        shown = numbers[start : start + _EFFECTS_TOGETHER]
        yield Chart(
            "effects",
            "Risk against each number, from its 1st to its 99th centile, with the other predictors at their median "
            "or commonest level" + f" ({formats.interval(result.level)})" * bool(result.tests) + ".",
            partial(charts.draw_effects, shown, result.level),
            height=0.5 + 2.2 * figures.grid_shape(len(shown))[0],
        )


def _model(result: LogisticDevelopment) -> Iterator[Block]:
    curved = {
        label
        for label in result.coefficients
        if any(part.rstrip("'") in result.knots for part in label.split(":"))
    }
    shown = {
        label: replace(each, odds_ratio=None) if label in curved else each
        for label, each in result.coefficients.items()
    }
    yield common.coefficient_table(shown, result.level, firth=result.firth)
    ratios = {
        common.term(label): each.odds_ratio for label, each in list(shown.items())[1:] if each.odds_ratio
    }
    if 0 < len(ratios) <= _MOST_DRAWN:
        caption = f"Odds ratios, each adjusted for the other terms ({formats.interval(result.level)})."
        yield Chart(
            "odds-ratios", caption, partial(charts.draw_ratios, ratios), height=0.8 + 0.19 * len(ratios)
        )
    steps = ({"Dropped": name, "p": formats.p_value(p)} for name, p in result.eliminated.items())
    note = "The intervals and p-values of the terms that remain take no account of this selection."
    yield Table.of("elimination", "Backward elimination, in order.", steps, note=note)


def _univariable(result: LogisticDevelopment) -> Table:
    rows, notes = list[Row | str](), []
    events = f"{common.event_word(result).capitalize()}s"
    ratio = f"Odds ratio ({formats.interval(result.level)})"
    for variable in result.univariable:
        rows.append(f"{variable.name} ({formats.p_clause(variable.p)})")
        rows += (
            {
                "": row.label,
                "Patients": formats.count(row.n),
                events: formats.count_and_share(row.events or 0, (row.events or 0) / row.n)
                if row.n
                else formats.ABSENT,
                ratio: common.odds_ratio(row.odds_ratio) if row.odds_ratio else "reference",
            }
            for row in variable.rows
        )
        notes += [
            (f"odds ratios of {variable.name}", row.odds_ratio.note)
            for row in variable.rows
            if row.odds_ratio
        ]
    note = f"p is from the chi-squared (score) test of the whole predictor. {formats.notes(notes)}"
    return Table.of("univariable", "Univariable analysis.", rows, note=note.strip())


def methods(result: LogisticDevelopment) -> str:
    settings = result.settings
    text = "Logistic regression, after Protopapa and others (Br J Surg 2014;101:1774), with Wald intervals."
    if result.knots:
        text += " Curves are restricted cubic splines (Harrell, Regression Modeling Strategies, 2015)."
    if result.shrinkage:
        text += f" {_PENALTIES[result.shrinkage.kind]}"
    if result.firth:
        text += " Firth's correction was used, and the intercept refitted (Puhr and others, Stat Med 2017;36:2302)."
    if result.validation.by_patient:
        text += " Standard errors are robust to each patient's repeated rows."
    if result.instability and result.n >= thinning.LARGE:
        text += (
            " For the bootstrap alone, survivors with little leverage may be grouped with others of like risk, "
            "which saves time in a large cohort."
        )
    if settings["screen"] is not None:
        text += f" Only predictors with p at most {settings['screen']} on their own were entered."
    if settings["eliminate"] is not None:
        unit = "level" if settings["by_level"] else "predictor"
        text += f" The {unit} with the largest Wald p was dropped, and the model refitted, "
        text += f"until none was above {settings['eliminate']}."
    if any(each.missing for each in result.predictors) and not result.imputation:
        text += " A missing answer is a level of its own; a missing number takes the mean, with a term that marks it."
    return text
