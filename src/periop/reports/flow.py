"""The table that says where every row went, which every analysis has."""

from collections.abc import Callable, Sequence

from periop.cohort.ledger import Exclusion
from periop.reports import formats
from periop.reports.document import Table
from periop.validation.result import Excluded


def flow_table(
    rows: int | None,
    exclusions: Sequence[Exclusion | Excluded],
    kept: tuple[int, int],
    event: str | None = None,
    *,
    write: Callable[[int | None], str] = formats.count,
) -> Table:
    """``kept`` is the rows analysed and their events, which are shown if ``event`` is named."""
    lines: list[list[str] | str] = [["Read from the table", write(rows), ""]]
    for filtered, heading in ((True, "Left out as asked"), (False, "Could not be analysed")):
        group = [
            [formats.capitalised(each.in_words or each.reason), write(each.n), write(each.events)]
            for each in exclusions
            if each.filtered == filtered
        ]
        lines += [heading, *group] if group else []
    lines += [*["Remaining"] * bool(exclusions), ["Analysed", *map(write, kept)]]
    columns = ["", "Rows", *([f"Known {event}s"] if event else [])]
    return Table(
        "flow",
        "Rows used and left out.",
        columns,
        [line if isinstance(line, str) else line[: len(columns)] for line in lines],
        note="Each excluded row is counted once, under the first reason that applies."
        * (len(exclusions) > 1),
        summary=bool(exclusions),
    )
