import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def gold():
    return json.loads((Path(__file__).parents[1] / "gold" / "monitoring.json").read_text())


@pytest.fixture
def csv(tmp_path):
    """Writes its arguments as the lines of a file."""

    def write(*lines):
        path = tmp_path / "table.csv"
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return write
