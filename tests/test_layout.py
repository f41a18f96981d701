"""A newcomer can find a thing by its name."""

import re
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "periop"


def test_no_two_classes_share_a_name():
    texts = (path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE))
    assert [name for name, times in names.items() if times > 1] == []


def test_the_architecture_page_names_only_files_that_exist():
    page = (SOURCE.parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`((?!tests/|python)\w+/[\w/.]+)`", page))
    assert len(named) > 30
    assert [name for name in named if not (SOURCE / name).exists()] == []
