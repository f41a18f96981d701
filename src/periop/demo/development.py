"""The demo's local models: SORT recalibrated and extended, and a new model by each method."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from periop.demo.story import BASELINE, FIT_TO_BASELINE, LOCAL_MODEL, LOCAL_NAME, OUR_PATIENTS, Story
from periop.development.job import develop
from periop.development.methods.tree.summary import TreeNode
from periop.development.methods.update.report import updated
from periop.development.recalibration import recalibrate
from periop.development.results import Development, Recalibration
from periop.reports import figures, formats
from periop.reports.document import Chart, Figure
from periop.reports.index import CARD_WIDTH, Card
from periop.stats.estimate import Estimate

_QUESTIONS = ("age", "asa", "urgency", "severity", "cancer")
_MEASUREMENTS = ("pulse", "systolic", "haemoglobin", "urea")


def cards(story: Story) -> Iterator[Card]:
    local, command = _recalibrate(story, LOCAL_NAME, LOCAL_MODEL, "recalibrated.html")
    before, after = (
        formats.number(each.observed_expected.estimate) for each in (local.before, local.apparent)
    )
    yield Card(
        OUR_PATIENTS,
        "Recalibrate",
        question="Can it be corrected?",
        answer=f"Once corrected, a SORT risk of 10% becomes {formats.percent(updated(local, 0.1))}.",
        detail=f"There were {before} deaths for each one predicted, and now there are {after}. The corrected model is "
        "a small file, which every other job takes in place of SORT.",
        command=command,
        page="recalibrated.html",
        picture=Chart(
            "corrected",
            "The patients were put into ten groups by risk. These are the highest four.",
            partial(_draw_deaths, local),
            height=2.5,
            width=CARD_WIDTH,
        ),
        leads=True,
    )
    yield _extension(story)
    yield _score(story, local.before.auroc)
    yield _tree(story)
    yield _gam(story, local.before.auroc)


def _draw_deaths(local: Recalibration, figure: Figure) -> None:
    axes, before, after = figure.subplots(), local.before.groups[-4:], local.apparent.groups[-4:]
    series: dict[str, tuple[list[float], str]] = {
        "SORT predicts": ([each.expected for each in before], figures.colour(4)),
        "Corrected": ([each.expected for each in after], figures.colour(0)),
        "Observed": ([each.events for each in before], figures.INK),
    }
    places = np.arange(len(before))
    for offset, (label, (deaths, colour)) in enumerate(series.items(), -1):
        axes.bar_label(axes.bar(places + 0.27 * offset, deaths, 0.25, color=colour, label=label), fmt="%.0f")
    axes.set_xticks(places, [formats.percent(each.mean_risk) for each in before])
    axes.set(xlabel="Average SORT risk in the group", ylabel="Deaths")
    axes.margins(y=0.1)
    axes.grid(axis="x", visible=False)
    axes.legend(loc="upper left")


def _extension(story: Story) -> Card:
    result, command = _recalibrate(story, "extended", "extended.json", "extended.html", "judgement")
    p = result.tests[0].p
    return Card(
        OUR_PATIENTS,
        "Add judgement",
        question="Does the team see something that SORT does not?",
        answer="Yes: the two together do better than SORT alone." if p < 0.05 else "Not clearly.",
        detail=f"The AUROC goes from {_area(result.before.auroc)} to {_area(result.corrected.auroc)} "
        f"({formats.p_clause(p)} for the fit).",
        command=command,
        page="extended.html",
    )


def _score(story: Story, sort: Estimate) -> Card:
    flags = "--cut age=65,80 --complete-cases --resamples 200"
    result, command = _develop(
        story, "logistic", _QUESTIONS, flags, cuts={"age": [65, 80]}, complete_cases=True, resamples=200
    )
    return Card(
        OUR_PATIENTS,
        "Develop a score",
        question="Would a score of our own do better?",
        answer=_against(result, sort),
        detail=f"Built by SORT’s method, it can be expected to reach an AUROC of {_area(result.corrected.auroc)} in "
        f"new patients, against SORT’s {_area(sort)}.",
        command=command,
        page="logistic.html",
    )


def _tree(story: Story) -> Card:
    flags = "--tune-by date --depth 3 --repeats 1"
    result, command = _develop(story, "tree", _QUESTIONS, flags, tune_by="date", depth=3, repeats=1)
    assert result.tree
    risks = sorted(group.risk.estimate or 0 for group in result.tree.groups)
    asked = _in_words(result, dict.fromkeys(_asked(result.tree.root)))
    return Card(
        OUR_PATIENTS,
        "Develop a tree",
        question="Could a few questions sort patients by risk?",
        answer=f"{formats.capitalised(asked)} give {len(risks)} groups, whose mortality runs from "
        f"{formats.percent(risks[0])} to {formats.percent(risks[-1])}.",
        detail=f"It needs no calculator, and its AUROC is {_area(result.corrected.auroc)}.",
        command=command,
        page="tree.html",
    )


def _gam(story: Story, sort: Estimate) -> Card:
    predictors = (*_QUESTIONS, "specialty", *_MEASUREMENTS)
    result, command = _develop(story, "gam", predictors, "--repeats 1", repeats=1)
    strongest = [term.name for term in result.terms[:3]]
    return Card(
        OUR_PATIENTS,
        "Develop a smooth model",
        question="Would observations and blood results do better?",
        answer=_against(result, sort),
        detail=f"Offered pulse, blood pressure, haemoglobin and urea as well, it reaches an AUROC of "
        f"{_area(result.corrected.auroc)}. What matters most is {_in_words(result, strongest)}.",
        command=command,
        page="gam.html",
    )


def _recalibrate(story: Story, name: str, file: str, page: str, *add: str) -> tuple[Recalibration, str]:
    """The result, and the command that gives it."""
    out = story.folder / file
    result = recalibrate(
        story.table, "died", "sort", where=BASELINE, add=add, resamples=200, name=name, out=out
    )
    story.publish(result, page)
    flags = [*(f"--add {each}" for each in add), "--resamples 200", f"--name {name}", f"--out {file}"]
    return result, f"periop recalibrate {FIT_TO_BASELINE} --model sort {' '.join(flags)}"


def _develop(
    story: Story, method: Any, predictors: Sequence[str], flags: str, **options: Any
) -> tuple[Development, str]:
    """The result, and the command that gives it. ``flags`` say what ``options`` do."""
    out = story.folder / f"{method}.json"
    result = develop(story.table, "died", predictors, where=BASELINE, method=method, out=out, **options)
    story.publish(result, f"{method}.html")
    named = " ".join(f"--predictor {name}" for name in predictors)
    return result, f"periop develop {FIT_TO_BASELINE} --method {method} {named} {flags} --out {out.name}"


def _against(result: Development, sort: Estimate) -> str:
    is_better = result.corrected.auroc.is_above(sort.estimate or 0)
    return "Yes: it ranks patients better than SORT." if is_better else "No: it does not beat SORT."


def _in_words(result: Development, inputs: Iterable[str]) -> str:
    return formats.joined(formats.in_a_sentence(result.model.questions[name].label) for name in inputs)


def _area(auroc: Estimate) -> str:
    return formats.number(auroc.estimate)


def _asked(node: TreeNode) -> Iterator[str]:
    for child in node.children:
        yield child.predictor
        yield from _asked(child)
