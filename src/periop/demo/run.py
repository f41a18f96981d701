"""The demo: a synthetic hospital trust through every job, with an index page."""

import warnings
from collections.abc import Callable
from pathlib import Path

from periop.demo import congenital, development, ehr, monitoring, patient, validation
from periop.demo.folder import claimed
from periop.demo.spreadsheet import write_spreadsheet
from periop.demo.story import OUR_PATIENTS, OUTCOMES, PATIENT, Story
from periop.errors import PeriopWarning
from periop.reports import formats
from periop.reports.index import Card, render_index
from periop.synthetic.cohort import FIRST_DAY
from periop.synthetic.trust import LAST_DAY, trust_operations
from periop.tables.writing.files import FilePath, write_file
from periop.tables.writing.tables import write_table

# Later jobs use the model files of earlier ones.
_JOBS = (
    validation.cards,
    development.cards,
    patient.bedside,
    ehr.cards,
    patient.everybody,
    monitoring.cards,
    congenital.cards,
)


def run_demo(
    out: FilePath = "periop-demo", *, progress: Callable[[str], object] = lambda title: None
) -> Path:
    """Make a synthetic hospital trust in the folder ``out``, run every job on it, and return the index page's path.

    ``progress`` is called with the name of each job as it ends.
    """
    with claimed(Path(out)) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", PeriopWarning)  # the reports carry them
        story, cards = Story(folder, trust_operations()), []
        write_table(story.operations, story.table)
        write_spreadsheet(story)
        for card in (card for job in _JOBS for card in job(story)):
            cards.append(card)
            progress(card.job)
        index = folder / "index.html"
        write_file(index, _index(story, cards))
    return index


def _index(story: Story, cards: list[Card]) -> str:
    operations, deaths = story.operations.height, int(story.operations["died"].sum())
    return render_index(
        "Surgical risk at one hospital trust",
        "periop made up a trust and put three questions to its data. Each answer below came from one command, "
        "which runs the same way on your own files.",
        {
            "hospitals": str(story.operations["hospital"].n_unique()),
            f"operations, {FIRST_DAY.year} to {LAST_DAY.year}": formats.count(operations),
            "deaths within 30 days": formats.count(deaths),
            "mortality": formats.percent(deaths / operations),
        },
        (PATIENT, OUR_PATIENTS, OUTCOMES),
        cards,
    )
