"""What to write in a mapping file, ready to be copied."""

import json
import re
from collections.abc import Sequence

from periop.messages import Message, Setting
from periop.tables.columns.mapping import Entry

MOST_SPELLINGS = 100


def toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def section(name: str, column: str | None) -> str:
    """The first lines of an input's section."""
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_text(name)
    return f"[{key}]" + (f"\ncolumn = {toml_text(column)}" if column else "")


def mapping_advice(name: str, entry: Entry, spellings: Sequence[str], *, are_levels: bool) -> Message:
    """A section that lists the spellings which were not understood, for the user to fill in."""
    shown = list(map(toml_text, spellings[:MOST_SPELLINGS]))
    if are_levels:
        pairs = (f'{text} = "..."' for text in shown)
        lines = f"values = {{ {', '.join(pairs)} }}"
        task = 'To say what each means, fill this in, with "unknown" for any that is no answer,'
    else:
        lines, task = f"missing = [{', '.join(shown)}]", 'If they stand for "unknown", write this'
    more = len(spellings) - len(shown)
    return Message(
        "mapping.to_fill_in",
        "{task} and pass it as a mapping file ({mapping}):\n\n{section}",
        task=task,
        section=f"{section(name, entry.column)}\n{lines}" + (f"\n# and {more:,} more" if more else ""),
        mapping=Setting("mapping"),
    )


def unit_advice(name: str, unit: str) -> Message:
    return Message(
        "mapping.declare_unit",
        'If the column is in {unit}, add   unit = "{unit}"   under [{name}] in a mapping file ({mapping}).',
        unit=unit,
        name=name,
        mapping=Setting("mapping"),
    )
