"""Each upload in its own process, as ever, but forked from one that has already imported everything.

Importing is most of a small upload's time. test_uploads.py and the Firefox test start the worker afresh.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import anyio

from periop.service.uploads import worker

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        "periop.service.uploads.worker",
        "periop.tables.formats.workbooks",
        "periop.reports.builders",
        "periop.reports.monitoring.review",
        "periop.reports.rendering.output",
        "periop.reports.validation",
        "periop.validation.job",
        "periop.monitoring.job",
    ]
)


def _work(given, answer, folder):
    with given.open() as sys.stdin, answer.open("w") as sys.stdout:
        status = worker.main(folder)
    sys.stdout = sys.__stdout__
    sys.exit(status)


async def in_a_process(brief, request):
    with tempfile.TemporaryDirectory() as outer:
        given, answer = Path(outer, "given"), Path(outer, "answer")
        given.write_bytes(brief + await request.body())
        process = _FORKS.Process(target=_work, args=(given, answer, tempfile.mkdtemp(dir=outer)), daemon=True)
        process.start()
        await anyio.to_thread.run_sync(process.join)
        return process.exitcode, [answer.read_bytes()]
