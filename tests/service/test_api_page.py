"""The manual's requests are sent by curl, as they are written but for the port."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/reference/api.md").read_text(encoding="utf-8")


def test_each_request_gives_what_the_page_says(address):
    def send(command):
        words = shlex.split(command.replace("http://127.0.0.1:8000/", address))
        return json.loads(subprocess.check_output([*words, "--fail"], env=os.environ | {"no_proxy": "*"}))

    one, batch = map(send, re.findall(r"^```\n(curl .*?)^```$", PAGE, re.MULTILINE | re.DOTALL))
    shown = json.loads(re.search(r"^```json\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)[1])
    assert one == {key: pytest.approx(value) for key, value in shown.items()}
    assert [result["risk"] is None for result in batch["results"]] == [False, True]
