"""A column of outcomes as events, non-events and unknowns."""

import re
from collections.abc import Container, Iterable
from itertools import chain

import numpy as np
import polars as pl

from periop.arrays import BoolArray
from periop.errors import TableError, did_you_mean, listed
from periop.messages import Setting
from periop.tables.columns.cells import Recoder
from periop.tables.columns.distinct import distinct
from periop.tables.columns.loaded import LoadedTable
from periop.tables.columns.mapping import Entry
from periop.vocabulary.responses import quoted
from periop.vocabulary.spelling import is_missing, value_key, without_code, yes_or_no

_RARE = 0.001
DEAD = frozenset({"dead", "died", "death", "deceased"})
ALIVE = frozenset({"alive", "survived", "survivor", "living", "nodeath"})
_MAPPING_ADVICE = (
    'A mapping file ({mapping}) can say what each means: under [{column}], values = {{ "..." = "no" }} or '
    'missing = ["..."].'
)


def read_outcome(data: LoadedTable, name: str, event: str | None = None) -> tuple[BoolArray, BoolArray]:
    """Which rows had the event, and which have a known outcome.

    The column holds 0/1, yes/no, true/false or dead/alive; otherwise ``event`` names one of its two values.
    """
    data.table.refuse_merged(data.entry(name).column)
    written, codes = data.texts(name)
    # A section called [outcome] serves any outcome column that has none of its own.
    general = None if data.table.mapping.get(name) else data.table.mapping.get("outcome")
    texts = list(map(Recoder(general or Entry()), written))
    meanings = {index: outcome_meaning(text) for index, text in enumerate(texts) if not is_missing(text)}
    found = {meaning: texts[index].strip() for index, meaning in meanings.items()}
    target = True if event is None else outcome_meaning(event)
    if event is not None:
        _check_not_recoded(name, event, Recoder(general or data.entry(name)), found)
    if event is None or value_key(event) in DEAD | ALIVE:
        _check_direction(data, name, found.values())
    if event is None:
        strange = [index for index, meaning in meanings.items() if not isinstance(meaning, bool)]
        if strange:
            raise TableError(
                "outcome.unreadable",
                "{place}: {value} is not an outcome (0/1, yes/no, true/false or dead/alive). The column holds {held}.",
                "Name the event with {event}.",
                _MAPPING_ADVICE,
                place=data.place(name, int(np.argmax(codes == strange[0]))),
                value=quoted(texts[strange[0]]),
                held=listed(found.values(), 10),
                event=Setting("event"),
                column=name,
                mapping=Setting("mapping"),
            )
    elif target not in found and not (isinstance(target, bool) and set(found) <= {True, False}):
        raise TableError(
            "outcome.no_such_event",
            'No "{column}" is {event}.{hint} The column holds {held}.',
            column=name,
            event=quoted(event),
            hint=did_you_mean(event, found.values()),
            held=listed(found.values(), 10),
        )
    elif len(others := [text for meaning, text in found.items() if meaning != target]) > 1:
        raise TableError(
            "outcome.several_non_events",
            'Besides the event, "{column}" holds {others}, and some of these may mean "unknown".',
            _MAPPING_ADVICE,
            column=name,
            others=listed(others, 10),
            mapping=Setting("mapping"),
        )
    happened = np.array([index in meanings and meanings[index] == target for index in range(len(texts))])
    return happened[codes], np.isin(np.arange(len(texts)), list(meanings))[codes]


def refuse_events_alone(
    data: LoadedTable, name: str, happened: BoolArray, known: BoolArray, rows: BoolArray, by: Iterable[str]
) -> None:
    """Refuse a column that is ticked for the event and otherwise left empty, so that only the events would count.

    That may hold for all the ``rows``, for a stretch of them, or for one value of a column ``by``, such as a hospital.
    """
    event, blank, spared = happened[rows], ~known[rows], (known & ~happened)[rows]
    if not (event.any() and blank.any()) or "" in data.entry(name).missing:
        return
    alone = blank & (not spared.any() and blank.sum() > event.sum())
    # In a table that is sorted by its outcome, the blanks are all in one run.
    starts, stretches = blank & ~np.append(False, blank[:-1]), (np.cumsum(spared) + 1) * ~spared
    for groups in chain([stretches], (distinct(data.cells(each))[1][rows] for each in by)):
        events, blanks, runs, others = (np.bincount(groups, each) for each in (event, blank, starts, spared))
        usual = spared.sum() / (len(event) - events - blanks).clip(1)
        is_rare = len(event) * (1 - usual.clip(max=1)) ** (events + blanks) < _RARE
        alone |= blank & (is_rare & (others == 0) & (runs > 1) & (events > 1) & (blanks > events))[groups]
    if alone.any():
        places = np.flatnonzero(rows)[alone]
        raise TableError(
            "outcome.events_alone",
            "{place}: {count:,} cells are empty or unknown, and the patients beside them all had the event.",
            'Under [{column}] in a mapping file ({mapping}), write   values = {{ "{other}" = "no" }}   if those mean '
            'no, or   missing = [""]   if nobody knows.',
            "If their follow-up is not over, leave that period out with {where}.",
            place=data.place(name, int(places[0])),
            count=len(places),
            column=name,
            other=data.cells(name).gather(places).cast(pl.String).fill_null("").mode().sort()[0],
            mapping=Setting("mapping"),
            where=Setting("where"),
        )


def _check_not_recoded(name: str, event: str, recode: Recoder, meanings: Container[bool | str]) -> None:
    """Refuse an event that names some patients before the mapping is applied, and others after."""
    if outcome_meaning(recode(event)) != outcome_meaning(event) and outcome_meaning(event) in meanings:
        raise TableError(
            "outcome.event_recoded",
            'The mapping reads "{event}" in "{column}" as {meant}, so the event could be either.',
            "Leave out {option}, or give it the mapping's word.",
            column=name,
            event=event,
            meant=recode(event),
            option=Setting("event"),
        )


def _check_direction(data: LoadedTable, name: str, values: Iterable[str]) -> None:
    """Refuse a yes or a 1 that may stand for survival, unless the mapping says what it means."""
    entry = data.entry(name)
    column = entry.column or name
    about_survival = re.search("(?i)aliv|surviv", column) and not re.search("(?i)dead|died|death|non", column)
    if about_survival and not entry.values and any(yes_or_no(text) is not None for text in values):
        raise TableError(
            "outcome.yes_may_be_alive",
            'In a column called "{column}", yes may mean alive.',
            "Name the event as the column writes it, such as {event}.",
            column=column,
            event=Setting("event", "no"),
        )


def outcome_meaning(text: str) -> bool | str:
    """True or False for the usual words, and otherwise the text without its case and spacing."""
    word = value_key(without_code(text))
    answer = word in DEAD if word in DEAD | ALIVE else yes_or_no(word)
    return value_key(text) if answer is None else answer
