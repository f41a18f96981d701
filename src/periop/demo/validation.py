"""The demo's validations of the trust's first two years: as in Wong 2020, with imputation, and pooled."""

from collections.abc import Iterator
from functools import partial

from periop.demo.story import BASELINE, FIT_TO_BASELINE, OUR_PATIENTS, Story
from periop.reports import formats
from periop.reports.document import Chart, Table
from periop.reports.index import CARD_WIDTH, Card
from periop.reports.units.pooled import AcrossUnits, draw_forest
from periop.tables.writing.files import write_file
from periop.validation.job import validate
from periop.validation.pooling.job import pool
from periop.validation.result import Validation

_DATASETS = 5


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
    yield _imputed(story)
    yield _pooled(story)


def _imputed(story: Story) -> Card:
    """P-POSSUM needs blood results that many patients never had."""
    result = validate(
        story.table, "died", where=BASELINE, model="p-possum", auxiliary="asa", impute=_DATASETS
    )
    story.publish(result, "imputed.html")
    assert isinstance(result, Validation)
    complete = result.complete_case
    assert isinstance(complete, Validation)
    rows = [
        (heading, formats.count(each.n), formats.estimate(each.predictors["p-possum"].auroc))
        for heading, each in (("Complete cases", complete), ("With imputation", result))
    ]
    return Card(
        OUR_PATIENTS,
        "Impute",
        question="What about the patients who had no blood tests?",
        answer=f"Imputing their results brings {result.n - complete.n:,} more patients into the test of P-POSSUM.",
        detail=f"Each missing result was drawn {_DATASETS} times from what else is known of the patient, and the "
        "intervals allow for the doubt. For a paper, draw it 20 times or more.",
        command=f"periop validate {FIT_TO_BASELINE} --model p-possum --auxiliary asa --impute {_DATASETS}",
        page="imputed.html",
        picture=Table("imputed", "", ("", "Patients", "AUROC (95% CI)"), rows),
    )


def _pooled(story: Story) -> Card:
    """Each hospital validates SORT by itself, and shares only its results."""
    files = []
    for (hospital,), rows in sorted(story.operations.partition_by("hospital", as_dict=True).items()):
        files.append(story.folder / f"{str(hospital).lower().replace(' ', '-')}.json")
        write_file(files[-1], validate(rows, "died", where=BASELINE, model="sort", cut_off=()).to_json())
    result = pool(files)
    story.publish(result, "pooled.html")
    (sort,) = result.predictors.values()
    area, ratio = sort.pooled.auroc, sort.pooled.observed_expected
    found = AcrossUnits(sort.label, sort.units, sort.pooled, "hospital", "death", result.level)
    return Card(
        OUR_PATIENTS,
        "Pool",
        question="Does that hold from one hospital to the next?",
        answer=f"In another hospital like these, expect {sort.label} to have an AUROC of "
        f"{formats.number(area.prediction_low)} to {formats.number(area.prediction_high)}, and "
        f"{formats.number(ratio.prediction_low)} to {formats.number(ratio.prediction_high)} deaths for each one "
        "that it predicts.",
        detail=f"Each of the {len(files)} hospitals validated {sort.label} by itself and sent only its results, so no "
        "patient’s row left a hospital.",
        command=f"periop pool {' '.join(path.name for path in files)}",
        page="pooled.html",
        picture=Chart(
            "forest",
            "Each hospital, their average, and the range for another.",
            partial(draw_forest, found, ["auroc", "observed_expected"]),
            width=CARD_WIDTH,
            height=2.4,
        ),
    )
