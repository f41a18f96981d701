"""Timing functions and commands, and running peers in their own environments."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PERIOP = shutil.which("periop", path=Path(sys.executable).parent) or "periop"
_PEERS = Path(__file__).with_name("peers")

# A process's peak memory starts from its parent's, so commands are started by a small one.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime, file=sys.stderr)
"""


@dataclass(frozen=True)
class Run:
    """What was asked for, and a folder for a part's files."""

    folder: Path
    seed: int
    sizes: tuple[str, ...]
    jobs: tuple[str, ...] = ()
    repeats: int = 1
    database: str | None = None
    workers: int = 1

    def wants(self, title: str) -> bool:
        return not self.jobs or any(word in title for word in self.jobs)

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])


class LackingError(Exception):
    """A part needs a peer or a data set that is not here."""


class Metered(NamedTuple):
    seconds: float
    megabytes: int
    output: str
    cpu_seconds: float


def best_time(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The fewest seconds that ``work`` took, and what it returned."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def time_command(*command: object) -> Metered:
    """The seconds that a command took, start-up included, and its peak memory."""
    done = subprocess.run([sys.executable, "-S", "-c", _METER, *map(str, command)], capture_output=True)
    errors = done.stderr.decode(errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{errors}")
    seconds, memory, cpu_seconds = map(float, errors.split()[-3:])
    megabytes = round(memory / (2**20 if sys.platform == "darwin" else 2**10))
    return Metered(seconds, megabytes, done.stdout.decode(), cpu_seconds)


def in_turns(*commands: list[object], repeats: int) -> list[Metered]:
    """Each command's fastest run. They take turns, so that other work slows them alike."""
    rounds = [[time_command(*command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]


def r_command(script: str, *arguments: object) -> list[object]:
    """For a script of ``peers/``. One thread of BLAS is R's best setting."""
    if not shutil.which("Rscript"):
        raise LackingError("install R")
    return ["env", "OPENBLAS_NUM_THREADS=1", "Rscript", _PEERS / script, *arguments]


def run_peer(script: str, *arguments: object) -> Any:
    """Run a script of ``peers/`` and return the JSON on the last line of its output."""
    if script.endswith(".R"):
        command = r_command(script, *arguments)
    elif python := shutil.which(os.environ.get("PERIOP_PEERS", "")):
        command = [python, _PEERS / script, *arguments]
    else:
        raise LackingError("set PERIOP_PEERS to a Python that has the peers")
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def public_data(*parts: str) -> Path:
    if "PERIOP_TEST_DATA" not in os.environ:
        raise LackingError("set PERIOP_TEST_DATA to the folder of public data")
    return Path(os.environ["PERIOP_TEST_DATA"], *parts).absolute()


def check_agreement(work: str, ours: Any, theirs: Any, tolerance: float = 1e-8) -> None:
    """Stop unless the answers agree, since a fast wrong answer is no answer."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=work)
