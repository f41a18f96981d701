"""The report's aids for the bedside: the nomogram and the points score."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from periop.development.design.dataset import MISSING
from periop.development.design.description import heading
from periop.development.methods import report as common
from periop.development.methods.logistic import charts
from periop.development.methods.logistic.summary import LogisticDevelopment
from periop.errors import listed
from periop.messages import Message, Setting
from periop.models.model import Model
from periop.models.terms import BandsTerm, LevelsTerm, MissingTerm
from periop.reports import formats
from periop.reports.document import Block, Chart, Table, Text

_MOST_SCALES = 20


def blocks(result: LogisticDevelopment) -> Iterator[Block]:
    if (points := result.points) is None:
        if result.profiles:
            yield Text(
                "A nomogram and a points score need effects that simply add, so they are not given here."
            )
        return
    if len(result.profiles) <= _MOST_SCALES and any(np.ptp(each.log_odds) for each in result.profiles):
        yield Chart(
            "nomogram",
            "Nomogram. Read each answer's points off the top scale, add them, and read the risk under the total.",
            partial(charts.draw_nomogram, result.profiles),
            height=0.52 * (len(result.profiles) + 3.5),
        )
    yield Text(
        Message(
            "logistic.points",
            "Rounded to the whole points below, the model has an apparent AUROC of {auroc}, a change of {change}, "
            "and a Brier score of {brier} against {full}. Those figures are not corrected for optimism.",
            "To save the score as a model, use {option}.",
            auroc=formats.number(points.apparent.auroc.estimate, 3),
            change=formats.estimate(points.auroc_change, 3),
            brier=formats.significant(points.apparent.brier.estimate),
            full=formats.significant(result.apparent.brier.estimate),
            option=Setting("points"),
        )
    )
    yield Table("points", "The points score.", ["Answer", "Points"], list(_items(points.model)))
    events = f"{common.event_word(result).capitalize()}s"
    totals = (
        {
            "Total": formats.count(each.total),
            "Risk": formats.percent(each.risk),
            "Rows": formats.count(each.n),
            events: formats.count_and_share(each.events, each.events / each.n),
        }
        for each in points.totals
    )
    yield Table.of("points-risks", "The risk at each total of points.", totals)


def _items(model: Model) -> Iterator[Sequence[str] | str]:
    for question in model.inputs:
        yield heading(question)
        filled = 0.0
        for term in model.terms_on[question.name]:
            answers: list[tuple[str, float]] = []
            if isinstance(term, LevelsTerm):
                for points in sorted(set(term.values.values())):
                    answers.append(
                        (listed((name for name, own in term.values.items() if own == points), 30), points)
                    )
            elif isinstance(term, BandsTerm):
                edges = [formats.trimmed(edge, 10) for edge in term.edges]
                answers += zip(formats.bands(edges) if edges else ["recorded"], term.values, strict=True)
                filled = float(term.at(np.array([model.fills[question.name].value]))[0])
            elif isinstance(term, MissingTerm):
                answers.append((MISSING, filled + term.coefficient))
            yield from ([answer, formats.number(points, 0)] for answer, points in answers)
