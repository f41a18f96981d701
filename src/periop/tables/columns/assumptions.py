"""What was assumed or declared in reading a table's columns, for every summary and report to say."""

from collections.abc import Iterable, Iterator

from periop.messages import Message


class Assumptions:
    """Sentences coded ``assumed.*``, each kept once, in the order in which the columns were read."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._messages = dict.fromkeys(messages)

    def add(self, code: str, sentence: str, /, **fields: object) -> None:
        self._messages.setdefault(Message(code, sentence, **fields))

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)
