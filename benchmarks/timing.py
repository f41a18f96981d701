"""What the benchmarks share: timing, running peers in their own environments, and Markdown tables.

Python peers run under the interpreter named by PERIOP_PEERS, and R peers under Rscript.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

PERIOP = shutil.which("periop", path=Path(sys.executable).parent) or "periop"


def best_time(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The fewest seconds that ``work`` took, and what it returned."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def time_command(*command: object, repeats: int = 3) -> tuple[float, float]:
    """The fewest seconds that a command took, start-up included, and its peak memory in megabytes."""

    def run() -> float:
        with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    return best_time(run, repeats)


def run_peer(script: Path, *arguments: object) -> Any:
    """Run a peer's script and return the JSON on the last line of its output."""
    is_r = script.suffix == ".R"
    interpreter = shutil.which("Rscript" if is_r else os.environ.get("PERIOP_PEERS", ""))
    if not interpreter:
        sys.exit("Install R." if is_r else "Set PERIOP_PEERS to a Python that has the peers installed.")
    environment = os.environ | ({"OPENBLAS_NUM_THREADS": "1"} if is_r else {})  # R's best setting
    command = [interpreter, str(script), *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout
    return json.loads(output.splitlines()[-1])


def check_agreement(work: str, ours: Any, theirs: Any, tolerance: float = 1e-8) -> None:
    """Stop unless the answers agree, since a fast wrong answer is no answer."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=work)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A Markdown table, with numbers to three significant figures."""
    for row in (columns, ["---"] * len(columns), *rows):
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |")
    print()
