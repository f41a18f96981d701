"""The demo's validation: the comparison of Wong 2020, on the trust's first two years."""

from collections.abc import Iterator

from periop.demo.story import BASELINE, FIT_TO_BASELINE, OUR_PATIENTS, Story
from periop.reports import formats
from periop.reports.document import Table
from periop.reports.index import Card
from periop.validation.job import validate
from periop.validation.result import Validation


def cards(story: Story) -> Iterator[Card]:
    result = validate(
        story.table,
        outcome="died",
        where=BASELINE,
        model=["sort", "p-possum", "srs"],
        judgement="judgement",
        assume_normal=True,
        by="hospital",
        describe="sex",
    )
    assert isinstance(result, Validation)
    story.publish(result, "validation.html")
    tools = sorted(result.predictors.values(), key=lambda each: -(each.auroc.estimate or 0))
    best = next(each for each in tools if each.kind == "model")
    excess = (best.expected or 0) / result.events - 1
    yield Card(
        OUR_PATIENTS,
        "Validate",
        question="Which score predicts death best here?",
        answer=f"{best.label} is the best of the scores at telling who will die, but it predicts {abs(excess):.0%} "
        f"too {'many' if excess > 0 else 'few'} deaths.",
        detail=f"It expected {formats.number(best.expected, 0)} among {result.n:,} patients, and there were "
        f"{result.events:,}. These made-up deaths were modelled on SORT, so yours may differ.",
        command=f"periop validate {FIT_TO_BASELINE} --model sort --model p-possum --model srs "
        "--judgement judgement --assume-normal --by hospital --describe sex",
        page="validation.html",
        picture=Table(
            "tools",
            "",
            ("", "AUROC (95% CI)", "Deaths predicted"),
            [
                (
                    formats.capitalised(each.label),
                    formats.estimate(each.auroc),
                    formats.number(each.expected, 0),
                )
                for each in tools
            ],
            note="AUROC is the chance that a patient who died was given a higher risk than one who lived. "
            "0.5 is a coin toss.",
        ),
        leads=True,
    )
