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


def mapping_advice(name: str, entry: Entry, spellings: Sequence[str]) -> Message:
    """A section that lists the spellings which were not understood. Calling them missing would lose what they say."""
    pairs = ", ".join(f'{toml_text(text)} = "..."' for text in spellings[:MOST_SPELLINGS])
    more = f"\n# and {len(spellings) - MOST_SPELLINGS:,} more" * (len(spellings) > MOST_SPELLINGS)
    return Message(
        "mapping.to_fill_in",
        'To say what each means, fill this in, with "unknown" for any that is no answer, and pass it as a mapping '
        "file ({mapping}):\n\n{section}",
        section=f"{section(name, entry.column)}\nvalues = {{ {pairs} }}{more}",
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
