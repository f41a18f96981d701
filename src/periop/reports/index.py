"""The demo's front page: a card for each job, under the question that it helps to answer."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from periop.reports.document import Chart, Table
from periop.reports.frequency import Frequency
from periop.reports.rendering.page import render_template

CARD_WIDTH = 5.0  # inches, for a chart


@dataclass(frozen=True)
class Part:
    question: str
    introduction: str


@dataclass(frozen=True)
class Card:
    """``answer`` is one sentence. ``command`` gives the result when it is run in the demo's folder."""

    part: Part
    job: str
    _: KW_ONLY
    question: str
    answer: str
    detail: str
    command: str
    page: str = ""
    """The file to open. Without one, the card shows its command."""
    picture: Chart | Table | Frequency | None = None
    leads: bool = False
    """Its answer stands for its whole part at the top of the page."""


def render_index(
    title: str, introduction: str, facts: Mapping[str, str], parts: Sequence[Part], cards: Sequence[Card]
) -> str:
    grouped = {part: [card for card in cards if card.part is part] for part in parts}
    return render_template(
        "index.html", title=title, introduction=introduction, facts=facts, parts=grouped, synthetic=True
    )
