"""The demo's imputation: P-POSSUM needs blood results that many patients never had."""

from collections.abc import Iterator

from periop.demo.story import BASELINE, FIT_TO_BASELINE, OUR_PATIENTS, Story
from periop.reports import formats
from periop.reports.document import Table
from periop.reports.index import Card
from periop.validation.job import validate
from periop.validation.result import Validation

_DATASETS = 5


def cards(story: Story) -> Iterator[Card]:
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
    yield Card(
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
