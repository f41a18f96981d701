"""The demo replaces only what it wrote itself."""

from contextlib import suppress

import pytest
from checks import refused

from periop.demo.folder import claimed


def write_demo(folder):
    with claimed(folder):
        (folder / "records").mkdir(exist_ok=True)
        for name in ("audit.csv", "records/labs.csv"):
            (folder / name).write_text("made up")


def test_it_runs_again_after_finishing_or_being_stopped(tmp_path):
    with suppress(KeyboardInterrupt), claimed(tmp_path):
        (tmp_path / "audit.csv").write_text("begun")
        raise KeyboardInterrupt
    write_demo(tmp_path)
    (tmp_path / ".DS_Store").touch()
    (tmp_path / "records/labs.csv").unlink()
    write_demo(tmp_path)
    assert (tmp_path / "audit.csv").read_text() == (tmp_path / "records/labs.csv").read_text() == "made up"


@pytest.mark.parametrize("name", ["audit.csv", "records/labs.csv", "platform.db.backup"])
def test_a_file_changed_or_added_since_is_never_replaced(tmp_path, name):
    write_demo(tmp_path)
    (tmp_path / name).write_text("my data")
    for _ in range(2):
        with refused("output.not_ours", files=name):
            write_demo(tmp_path)
    assert (tmp_path / name).read_text() == "my data"
