"""Every job through the library, the command line and HTTP, at two sizes. The interfaces must give one answer."""

import hashlib
import json
import re
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from benchmarks import inputs, loopback
from benchmarks.page import Table
from benchmarks.timing import PERIOP, best_time, time_command
from periop.service.settings import Limits

SIZES = ("hospital", "tenfold")
_CALL = Path(__file__).with_name("call.py")
_FLAGS = {"predictors": "predictor", "mapping": "map"}


@dataclass(frozen=True)
class Input:
    write: Callable
    counting: str
    sizes: tuple[int, int]


@dataclass(frozen=True)
class Job:
    """``options`` are the function's, and the command's too. ``roles`` are those of the spreadsheet page."""

    command: str
    function: str
    given: Input | None
    options: dict
    variant: str = ""
    roles: dict | None = None

    @property
    def title(self):
        return f"`{self.command}`{self.variant and ', '}{self.variant}"

    @property
    def is_analysis(self):
        return not self.command.endswith("score")


_OPERATIONS = Input(inputs.operations, "operations", (20_000, 200_000))
_UNITS = Input(inputs.units, "units", (20, 200))
_CHILDREN = Input(inputs.children, "children", (2_000, 20_000))
_RECORDS = Input(inputs.records, "patients", (3_000, 30_000))
_FHIR = Input(partial(inputs.records, form="fhir"), "patients", (600, 6_000))
_COHORT = Input(inputs.cohort, "patients", (3_000, 30_000))

_SORT = {"outcome": "died", "model": "sort"}
_NEW = {"outcome": "died", "predictors": inputs.SORT_INPUTS, "out": "model.json"}
_REVIEW = {"date": "date", "unit": "hospital", "patient": "patient_id"}
_COUNTS = {name: name for name in ("unit", "cases", "deaths", "expected")}
_TABLES = {"tables": "tables"}

JOBS = (
    Job("score", "score_to_file", _OPERATIONS, {"model": "sort", "out": "out.csv"}, roles={}),
    Job("validate", "validate", _OPERATIONS, _SORT, roles={"outcome": "died"}),
    Job("recalibrate", "recalibrate", _OPERATIONS, _SORT | {"name": "local", "out": "model.json"}),
    *(
        Job("develop", "develop", _OPERATIONS, _NEW | {"method": method}, method)
        for method in ("logistic", "tree", "gam")
    ),
    Job("monitor", "monitor", _OPERATIONS, _SORT | _REVIEW, roles=_REVIEW | {"outcome": "died"}),
    Job("plan", "plan", _OPERATIONS, {"model": "sort", "date": "date", "stay": 2}),
    Job("funnel", "funnel", _UNITS, _COUNTS),
    Job("congenital score", "congenital.score", _CHILDREN, _TABLES),
    Job("congenital monitor", "congenital.monitor", _CHILDREN, _TABLES),
    Job("congenital develop", "congenital.develop", _CHILDREN, _TABLES | {"out": "model.json"}),
    Job("ehr extract", "extract", _RECORDS, {"out": "out.parquet"}, "CSV"),
    Job("ehr extract", "extract", _FHIR, {"out": "out.parquet"}, "bulk FHIR"),
    Job("ehr train", "train", _COHORT, {"out": "model.json", "repeats": 1}, "5 folds"),
)


def _words(options):
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            yield from (f"--{_FLAGS.get(name, name).replace('_', '-')}", value)


def _digest(data):
    return hashlib.sha256(data).hexdigest()


def _figures(page):
    """The numbers in a report's tables."""
    return re.findall(rb'<td class="number"[^>]*>(.*?)</td>', page)


def measure(job, table, port=None):
    """Seconds through each interface, and the peak memory. Run in the table's folder."""
    library = time_command(sys.executable, "-P", _CALL, json.dumps([job.function, table.name, job.options]))
    seconds, _, answer = library.output.partition("\n")
    if job.is_analysis:
        words, out = ["--json", *_words(job.options | {"report": "report.html"})], Path("report.html")
    else:
        words, out = _words(job.options | {"out": "out.csv"}), Path("out.csv")
        answer = _digest(out.read_bytes())
    out.unlink(missing_ok=True)
    command = time_command(PERIOP, *job.command.split(), table.name, *words)
    written = out.read_bytes()
    assert answer == (command.output if job.is_analysis else _digest(written)), f"{job.title} as a command"

    http = None
    if job.roles is not None and table.stat().st_size <= Limits().upload_bytes:
        sent = loopback.upload(job.command, table.read_bytes(), ["sort"], **job.roles)
        http, body = best_time(lambda: next(loopback.exchange(port, [sent])), 1)
        essence = _figures if job.is_analysis else _digest
        assert essence(body.partition(b"\n")[2]) == essence(written) != [], f"{job.title} over HTTP"
    return float(seconds), command.seconds, http, max(library.megabytes, command.megabytes)


def tables(run):
    chosen = [job for job in JOBS if run.wants(job.title)]
    rows = []
    with loopback.server() as port, chdir(run.folder):
        for given, group in groupby(chosen, lambda job: job.given):
            found = {job.title: (job, []) for job in group}
            sizes = [given.sizes[SIZES.index(name)] for name in run.sizes]
            for size in sizes:
                folder = Path(f"{len(rows)}-{size}").absolute()
                folder.mkdir()
                table = given.write(folder, size, run.seed)
                for job, figures in found.values():
                    with chdir(folder):
                        figures.append(measure(job, table, port))
                    print(job.title, f"{size:,}", *figures[-1], file=sys.stderr)
            for title, (_, figures) in found.items():
                columns = [list(each) if any(each) else None for each in zip(*figures, strict=True)]
                rows.append([title, f"{sizes[0]:,} {given.counting}", *columns])
    columns = ["Job", "Smallest size", "Library, s", "Command, s", "HTTP, s", "Peak MB"]
    yield Table("jobs", columns, rows)
