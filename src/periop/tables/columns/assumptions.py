"""What was assumed or declared in reading a table's columns, for every summary and report to say."""

import re
from collections.abc import Iterable, Iterator

from periop.errors import counted, listed
from periop.messages import Message
from periop.tables.columns.mapping import Entry
from periop.vocabulary.spelling import name_key

PEOPLE_OR_PLACES = re.compile(
    "surgeon|consultant|operator|anaesthetist|anesthetist|anesthesiologist|clinician|doctor|initials"
    "|unit|hospital|centre|center|site|trust|provider|team|firm|ward",
    re.IGNORECASE,
)
_IDENTIFIES = re.compile(r"patient|name|number|mrn|nhs|birth|born|dob|(?:\b|_)id\b", re.IGNORECASE)
_MOST_NAMED = 12


class Assumptions:
    """Sentences coded ``assumed.*``, each kept once, in the order in which the columns were read."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._messages = dict.fromkeys(messages)

    def add(self, code: str, sentence: str, /, **fields: object) -> None:
        self._messages.setdefault(Message(code, sentence, **fields))

    def add_entry(self, name: str, entry: Entry) -> None:
        """Where the input or column ``name`` came from, and what the mapping changed in it."""
        column = entry.column or name
        if entry.constant:
            self.add("assumed.constant", '{name} is "{value}" for everyone.', name=name, value=entry.constant)
        elif entry.born:
            self.add(
                "assumed.age", 'Age is worked out from "{born}" and "{on}".', born=entry.born, on=entry.on
            )
        elif name_key(column) != name_key(name):
            self.add("assumed.column", '{name} is read from "{column}".', name=name, column=column)
        pairs = {**entry.values, **dict.fromkeys(entry.missing, "unknown")}
        # A mapping may be what hides a surgeon's or a patient's name from a report's readers.
        if pairs and any(pattern.search(f"{name} {column}") for pattern in (PEOPLE_OR_PLACES, _IDENTIFIES)):
            sentence = 'The mapping recodes {values} of "{column}".'
            self.add("assumed.recoded", sentence, column=column, values=counted(len(pairs), "value"))
        elif pairs:
            shown = (f'"{written}" as {meant or "empty"}' for written, meant in pairs.items())
            self.add(
                "assumed.recoded",
                'In "{column}", the mapping reads {values}.',
                column=column,
                values=listed(shown, _MOST_NAMED),
            )

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)
