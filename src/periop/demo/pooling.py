"""The demo's pooling: each hospital validates SORT by itself, and shares only its results."""

from collections.abc import Iterator
from functools import partial

from periop.demo.story import BASELINE, OUR_PATIENTS, Story
from periop.reports import formats
from periop.reports.document import Chart
from periop.reports.index import CARD_WIDTH, Card
from periop.reports.units.pooled import AcrossUnits, draw_forest
from periop.tables.writing.files import write_file
from periop.validation.job import validate
from periop.validation.pooling.job import pool


def cards(story: Story) -> Iterator[Card]:
    files = []
    for (hospital,), rows in story.operations.sort("hospital", maintain_order=True).group_by(
        "hospital", maintain_order=True
    ):
        files.append(story.folder / f"{str(hospital).lower().replace(' ', '-')}.json")
        write_file(files[-1], validate(rows, "died", where=BASELINE, model="sort", cut_off=()).to_json())
    result = pool(files)
    story.publish(result, "pooled.html")
    (sort,) = result.predictors.values()
    area, ratio = sort.pooled.auroc, sort.pooled.observed_expected
    found = AcrossUnits(sort.label, sort.units, sort.pooled, "hospital", "death", result.level)
    yield Card(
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
