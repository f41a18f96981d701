"""The demo: a synthetic hospital through every job, with an index page."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from periop.demo.step import OPERATIONS
from periop.errors import TableError
from periop.reports.builders import document_of
from periop.reports.index import Entry, glimpse, render_index
from periop.reports.output import write_page
from periop.scoring.score import score_to_file
from periop.synthetic.cohort import synthetic_cohort
from periop.tables.output import FilePath, write_file
from periop.tables.writing import write_table

_JOBS = ("validation", "development", "monitoring", "congenital", "ehr")
_MARK = ".periop-demo"


def run_demo(
    out: FilePath = "periop-demo", *, progress: Callable[[str], object] = lambda title: None
) -> Path:
    """Make a synthetic hospital in the folder ``out``, run every job on it, and return the index page's path.

    ``progress`` is called with the title of each step as it ends.
    """
    folder = _claimed(Path(out))
    entries = [_score(folder)]
    progress(entries[0].title)
    for job in _JOBS:
        for step in import_module(f"periop.demo.{job}").steps(folder):
            document = document_of(step.result)
            write_page(document, folder / step.page)
            entries.append(
                Entry(step.title, step.question, step.command, step.page, *glimpse(document, step.chart))
            )
            progress(step.title)
    write_file(folder / "index.html", render_index(entries))
    return folder / "index.html"


def _claimed(folder: Path) -> Path:
    """The demo writes files with everyday names, so it keeps out of a folder that holds anything else."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARK).exists() and any(folder.iterdir()):
            raise TableError(
                f"{folder} has files of its own, which the demo might replace. Name a new folder with --out."
            )
        (folder / _MARK).touch()
    except OSError as error:
        raise TableError(f"Cannot use the folder {folder}: {error.strerror}.") from error
    return folder


def _score(folder: Path) -> Entry:
    write_table(synthetic_cohort(), folder / OPERATIONS)
    sort, _ = score_to_file(
        folder / OPERATIONS, ["sort", "p-possum"], folder / "scored.csv", assume_normal=True
    )
    return Entry(
        "Score",
        "What is each patient’s risk?",
        f"periop score {OPERATIONS} --model sort --model p-possum --assume-normal --out scored.csv",
        "scored.csv",
        f"SORT gives a risk for {sort.scored:,} operations. For the {sort.range_only:,} with no ASA grade, it gives "
        "the lowest and highest risk that any grade would allow.",
    )
