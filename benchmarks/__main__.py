"""Time periop through each of its interfaces and beside its peers, checking that the answers agree."""

import argparse
import compileall
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import periop
from benchmarks.jobs import SIZES
from benchmarks.timing import LackingError, Run
from periop import PeriopWarning

PARTS = (
    *("commands", "national", "growth", "cluster", "scoring", "jobs"),
    *("real_data", "validation", "fitting", "accuracy", "monitoring", "imputation"),
    *("charlson", "extraction", "panel", "hospitals", "service", "platform_load"),
)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    add("--seed", type=int, default=2027, help="of the synthetic data; tune with another")
    add("--write", action="store_true", help="put the figures in docs/benchmarks.md")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES, help="for jobs")
    add(
        "--jobs",
        nargs="+",
        default=(),
        metavar="WORD",
        help="for jobs, growth, national and cluster: only the work with one of these words",
    )
    add("--repeats", type=int, default=1, help="for panel: fewer repeats of 5 folds are multiplied up")
    add("--database", help="for platform_load: an empty PostgreSQL database, in place of SQLite")
    add("--workers", type=int, default=1, help="for platform_load")
    asked = vars(parser.parse_args(arguments))
    parts, write = asked.pop("parts") or PARTS, asked.pop("write")
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    if write and (asked["jobs"] or tuple(asked["sizes"]) != SIZES):
        parser.error("--write needs every job at every size")

    compileall.compile_dir(Path(periop.__file__).parent, quiet=1)  # as installing it would
    shortfalls = []
    for part in parts:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", PeriopWarning)
            try:
                for table in import_module(f"benchmarks.{part}").tables(Run(Path(folder), **asked)):
                    print(table, flush=True)
                    shortfalls += [f"Missed: {work}" for work in table.misses]
                    if write:
                        table.put_on()
            except LackingError as lack:
                shortfalls.append(f"Not run: {part}; {lack}.")
    print(*shortfalls or ["The answers agree, and no target was missed."], sep="\n")
    return int(bool(shortfalls))


if __name__ == "__main__":
    sys.exit(main())
