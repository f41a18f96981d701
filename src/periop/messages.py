"""Notes, warnings and errors as data: a code and its fields, which each front end puts into its own words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

# The keyword arguments that are not simply their option's name, with underscores for hyphens.
FLAGS = {
    "mapping": "--map",
    "start": "--from",
    "end": "--to",
    "shrink": "--no-shrink",
    **{
        f"{singular}s": f"--{singular.replace('_', '-')}"
        for singular in (
            "code",
            "column",
            "complication",
            "cut",
            "interaction",
            "other_server",
            "predictor",
            "spline",
            "snomed_map",
            "type",
            "zip_table",
        )
    },
}


def flag(keyword: str) -> str:
    """A keyword argument as it is typed on the command line."""
    return FLAGS.get(keyword) or f"--{keyword.replace('_', '-')}"


@dataclass(frozen=True)
class Setting:
    """An option that a message names: its keyword argument, and perhaps the value to give it."""

    keyword: str
    value: object = None


class Command(Setting):
    """Another of periop's jobs that a message names, perhaps with the text of its arguments."""

    def __str__(self) -> str:
        return f"periop {self.keyword}{'' if self.value is None else f' {self.value}'}"


FrontEnd = Callable[[Setting], str | None]
"""Words a setting for the reader, or gives None if the reader has no way to change it."""


def in_python(setting: Setting) -> str:
    """``date_order="dmy"``, or ``sheet=`` without a value."""
    if isinstance(setting, Command):
        return str(setting)
    value = "" if setting.value is None else repr(setting.value).replace("'", '"')
    return f"{setting.keyword}={value}"


def on_the_command_line(setting: Setting) -> str:
    """``--date-order dmy``, ``--column asa=Grade``, or ``--sheet`` without a value."""
    if isinstance(setting, Command):
        return str(setting)
    name, value = flag(setting.keyword), setting.value
    if value is None or isinstance(value, bool):
        return name
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    values = map(str, value if isinstance(value, list | tuple) else [value])
    return " ".join(f"{name} {_quoted(each)}" for each in values)


def _quoted(text: str) -> str:
    plain = text[:1].isalnum() and all(letter.isalnum() or letter in "_-.=/:," for letter in text)
    return text if plain else f'"{text}"'


class Message(str):
    """Something to tell the user. As text it is worded for Python.

    ``code`` says which message it is, as ``dates.ambiguous_order``. The ``sentences`` are templates for
    ``str.format``, so users' text belongs in the ``fields`` and never in them. A field may be a `Setting`, another
    message, or a list of either. A sentence after the first is advice: a front end that lacks one of its settings
    leaves it out.
    """

    code: str
    sentences: tuple[str, ...]
    fields: Mapping[str, object]

    def __new__(cls, code: str, /, *sentences: str, **fields: object) -> Self:
        return cls._made(_worded(sentences, fields, in_python), code, sentences, fields)

    @classmethod
    def _made(cls, text: str, code: str, sentences: tuple[str, ...], fields: Mapping[str, object]) -> Self:
        message = super().__new__(cls, text)
        message.code, message.sentences, message.fields = code, sentences, fields
        return message

    def __reduce__(self) -> tuple[object, ...]:
        return self._made, (str(self), self.code, self.sentences, self.fields)

    def worded(self, front_end: FrontEnd) -> Self:
        """The same message in a front end's words."""
        text = _worded(self.sentences, self.fields, front_end)
        return self._made(text, self.code, self.sentences, self.fields)


def worded(text: str, front_end: FrontEnd) -> str:
    """A message in a front end's words. Other text names no setting, and stays as it is."""
    return text.worded(front_end) if isinstance(text, Message) else text


_UNAVAILABLE = "\N{REPLACEMENT CHARACTER}\0"


def _worded(sentences: tuple[str, ...], fields: Mapping[str, object], front_end: FrontEnd) -> str:
    def shown(value: object) -> object:
        match value:
            case Setting():
                return front_end(value) or _UNAVAILABLE
            case Message():
                return value.worded(front_end)
            case [Setting(), *_]:
                return " or ".join(dict.fromkeys(str(shown(each)) for each in value))
            case [Message(), *_]:
                return "\n".join(str(shown(each)) for each in value)
            case _:
                return value

    values = {name: shown(value) for name, value in fields.items()}
    first, *advice = (sentence.format_map(values) for sentence in sentences)
    kept = [first.replace(_UNAVAILABLE, "an option"), *(each for each in advice if _UNAVAILABLE not in each)]
    return "".join(each if each[0] in " \n" else f" {each}" for each in kept if each).strip(" ")
