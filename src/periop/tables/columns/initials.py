"""NA and NK, which are words for "unknown" in most columns and somebody's initials in a few."""

from collections.abc import Iterable

from periop.errors import warn
from periop.tables.columns.assumptions import PEOPLE_OR_PLACES
from periop.tables.columns.mapping import Entry
from periop.tables.table import SourceTable
from periop.vocabulary.spelling import is_initials, mostly_initials


def names_among(table: SourceTable, name: str, entry: Entry, spellings: Iterable[str]) -> set[str]:
    """Those of a column's different values that are names, though they read as missing.

    They are if the mapping keeps them, or if the column is named for people or places and holds initials.
    """
    texts = [text.strip() for text in spellings]
    kept = {meant for written, meant in entry.values.items() if written == meant and is_initials(meant)}
    doubtful = {"NA", "NK"}.intersection(texts) - set(entry.values.values())
    if not (doubtful and PEOPLE_OR_PLACES.search(f"{name} {entry.column}") and mostly_initials(texts)):
        return kept
    for text in sorted(doubtful):
        sentence = '"{value}" in "{column}" is taken as a name, like the initials beside it.'
        table.assumed.add("assumed.initials", sentence, value=text, column=entry.column)
        advice = (
            'If it stands for "unknown", write   missing = ["{value}"]   under [{column}] in a mapping file.'
        )
        warn("columns.initials", sentence, advice, value=text, column=entry.column)
    return kept | doubtful
