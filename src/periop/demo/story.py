"""What the demo's jobs share: the three questions, the trust's patients, and the folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from periop.messages import on_the_command_line
from periop.reports.builders import document_of
from periop.reports.document import Chart, Document
from periop.reports.index import CARD_WIDTH, Part
from periop.reports.rendering.output import write_page
from periop.results import Result
from periop.synthetic.cohort import FIRST_DAY
from periop.synthetic.trust import WORSE_FROM, WORSE_HOSPITAL, WORSE_ODDS

OPERATIONS, LOCAL_MODEL, PANEL = "operations.csv", "local.json", "panel.json"
LOCAL_NAME = "trust-model"
BASELINE = f"date<{WORSE_FROM}"
"""Models are tested and fitted on these years, so that they can judge the last one."""
BASELINE_YEARS = f"{FIRST_DAY.year} and {WORSE_FROM.year - 1}"
FIT_TO_BASELINE = f'{OPERATIONS} --outcome died --where "{BASELINE}"'
OLDER = 60
HAS_RECORDS = (pl.col("age") >= OLDER) & pl.col("severity").is_in(["xmajor", "complex"])

PATIENT = Part(
    "What is this patient’s risk?",
    "One patient in the pre-assessment clinic, then next week’s list, then everybody.",
)
OUR_PATIENTS = Part(
    "Is that number right for our patients?",
    f"The published scores are tested on the trust’s operations of {BASELINE_YEARS}, corrected, and set against "
    "models of its own.",
)
OUTCOMES = Part(
    "Are our outcomes what they should be?",
    f"The corrected model keeps watch. To give it something to find, the odds of death at {WORSE_HOSPITAL} were "
    f"multiplied by {WORSE_ODDS} from {WORSE_FROM:%B %Y}. No analysis was told which hospital.",
)


@dataclass(frozen=True, eq=False)
class Story:
    folder: Path
    operations: pl.DataFrame

    @property
    def table(self) -> Path:
        return self.folder / OPERATIONS

    @property
    def planned(self) -> pl.DataFrame:
        """The elective operations that have raw records."""
        return self.operations.filter(HAS_RECORDS, urgency="elective")

    @property
    def patient(self) -> dict[str, Any]:
        """The one who is followed from the clinic to the list."""
        alike = self.planned.filter(pl.col("age") >= 80, specialty="colorectal", cancer="yes", asa="III")
        return alike.row(-1, named=True)

    def publish(self, result: Result, page: str) -> Document:
        document = document_of(result)
        write_page(document.worded(on_the_command_line), self.folder / page)
        return document


def card_chart(document: Document, name: str, caption: str, height: float = 3.0) -> Chart:
    """One of a report's figures, drawn again at the size of a card."""
    chart = next(block for block in document.blocks() if isinstance(block, Chart) and block.name == name)
    return replace(chart, caption=caption, width=CARD_WIDTH, height=height)
