"""The mapping file: which column holds each input, and how its values are written."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, ValidationError, model_validator

from periop.errors import TableError, nearest, warn
from periop.messages import Message
from periop.tables.options import MappingSource
from periop.vocabulary.documents import read_toml
from periop.vocabulary.parsing import as_text
from periop.vocabulary.schema import Schema, faults_in, require
from periop.vocabulary.shared import shared_input_called
from periop.vocabulary.spelling import name_key, value_key

Complain = Callable[[Message], None]

_Text = Annotated[
    str, BeforeValidator(lambda value: as_text(value) if isinstance(value, int | float) else value)
]


class Entry(Schema):
    """One input's section of a mapping file."""

    column: _Text | None = None
    constant: _Text | None = None
    values: dict[_Text, _Text] = {}
    missing: Annotated[
        tuple[_Text, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
    ] = ()
    unit: str | None = None
    unit_column: str | None = None
    """The column that gives each row's unit. "" says that there is none, whatever the headers suggest."""
    born: str | None = None
    on: str | None = None
    """With ``born``, the two date columns from which an age is worked out."""
    swapped: bool | None = None
    """Whether a spreadsheet exchanged the day and month of those dates that it could."""

    label: str | None = None
    help: str | None = None
    """With ``label``, what a model developed from this column shows on the calculator."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        require((self.born is None) == (self.on is None), "born and on go together")
        sources = (self.column, self.constant, self.born)
        require(
            sum(source is not None for source in sources) <= 1, "give only one of column, constant and born"
        )
        return self

    def over(self, other: "Entry | None") -> "Entry":
        """This input's section, completed by one that is named after its column."""
        if other is None or other.columns or other.constant is not None:
            return self
        merged = {"values": other.values | self.values, "missing": (*self.missing, *other.missing)}
        unset = {
            key: getattr(other, key)
            for key in ("unit", "unit_column", "swapped", "label", "help")
            if getattr(self, key) is None
        }
        return self.model_copy(update=merged | unset)

    def with_labels(self, labels: Mapping[str, str]) -> "Entry":
        """For a column whose codes have been replaced by these labels. A text that is both counts as the label."""
        label_of = {
            value_key(text): label for text, label in (*labels.items(), *((x, x) for x in labels.values()))
        }

        def relabelled(text: str) -> str:
            label = label_of.get(value_key(text), text)
            if label != text and list(labels.values()).count(label) > 1:
                raise TableError(
                    "mapping.shared_label",
                    'The mapping names the code {value} of "{column}", but another code has the same label.',
                    'Name the label, "{label}", instead.',
                    value=text,
                    column=self.column,
                    label=label,
                )
            return label

        values = {relabelled(written): meant for written, meant in self.values.items()}
        return self.model_copy(update={"values": values, "missing": tuple(map(relabelled, self.missing))})

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.born, self.on) if name is not None] + [
            *filter(None, [self.unit_column])
        ]


class ColumnMapping:
    """A mapping file with any ``--column`` options laid over it."""

    def __init__(self, source: MappingSource | None = None, columns: Mapping[str, str] | None = None) -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        sections = (
            source if isinstance(source, Mapping) else read_toml(self.path, TableError) if self.path else {}
        )
        self._names = {name_key(name): name for name in (*sections, *(columns or {}))}
        self._entries: dict[str, Entry] = {}
        for name, section in sections.items():
            if name_key(name) in self._entries:
                raise TableError(
                    "mapping.two_sections",
                    "{title} has two sections for {name}.",
                    title=self._title,
                    name=name,
                )
            self._entries[name_key(name)] = self._entry(name, section)
        for name, column in (columns or {}).items():
            source_only = {"column": column, "constant": None, "born": None, "on": None}
            self._entries[name_key(name)] = (self.get(name) or Entry()).model_copy(update=source_only)

    @property
    def _title(self) -> str:
        return str(self.path or "The mapping")

    def _entry(self, name: str, section: object) -> Entry:
        if not isinstance(section, Mapping):
            raise TableError(
                "mapping.not_a_section",
                '{title}: write {name} as a section, [{name}], with column = "{value}" under it.',
                title=self._title,
                name=name,
                value=section,
            )
        try:
            return Entry.model_validate(section)
        except ValidationError as error:
            raise TableError(
                "mapping.bad_section",
                "{title}, under [{name}]: {faults}.",
                "The keys are: {keys}.",
                title=self._title,
                name=name,
                faults=faults_in(error),
                keys=", ".join(Entry.model_fields),
            ) from error

    def get(self, *names: str) -> Entry | None:
        """The section under the first of these names that has one."""
        return next((self._entries[key] for key in map(name_key, names) if key in self._entries), None)

    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def has_other_than(self, names: Collection[str]) -> bool:
        return bool(self._entries.keys() - map(name_key, names))

    def check_sections(
        self, needed: Collection[str], known: Collection[str], complain: Complain = warn
    ) -> None:
        """Refuse a section that looks like a misspelt input, since ignoring it could lose a unit."""
        shared = filter(None, map(shared_input_called, needed))
        synonyms = (name for question in shared for name in (question.name, *question.synonyms))
        used = {name_key(name) for name in (*needed, *known, *synonyms)}
        for name in (name for key, name in self._names.items() if key not in used):
            if meant := nearest(name, [candidate for candidate in needed if self.get(candidate) is None]):
                raise TableError(
                    "mapping.misspelt_section",
                    '{title} maps "{name}", which is not an input.',
                    'Did you mean "{meant}"?',
                    title=self._title,
                    name=name,
                    meant=meant,
                )
            sentence = '{title} maps "{name}", which is not used here.'
            complain(Message("mapping.unused_section", sentence, title=self._title, name=name))
