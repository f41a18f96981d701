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

# A process's peak memory starts from its parent's, so commands are started by a small one.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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

    meter = [sys.executable, "-S", "-c", _METER, *map(str, command)]
    runs = [subprocess.run(meter, capture_output=True, text=True) for _ in range(repeats)]
    if failed := [run for run in runs if run.returncode]:
        sys.exit(f"{command} failed:\n{failed[0].stderr}")
    seconds, memory = min(tuple(map(float, run.stdout.split())) for run in runs)
    return seconds, memory / (2**20 if sys.platform == "darwin" else 2**10)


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
