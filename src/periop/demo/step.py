"""One job's part in the demo."""

from dataclasses import dataclass

from periop.results import Result

OPERATIONS = "operations.csv"
"""The synthetic cohort's file in the demo's folder."""


@dataclass(frozen=True)
class Step:
    """``result`` answers ``question``, and its report is written to ``page``.

    ``command`` gives the same result when it is run in the demo's folder.
    """

    title: str
    question: str
    command: str
    result: Result
    page: str
    chart: str = ""
    """The start of the name of the figure to show on the index page. By default, the first."""
