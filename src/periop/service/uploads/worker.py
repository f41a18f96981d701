"""The process that opens one uploaded file, in a private folder that it removes as it ends."""

import gzip
import json
import os
import re
import shutil
import sys
import warnings
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from pydantic import ValidationError

from periop.errors import PeriopError, PeriopWarning, TableError, listed
from periop.service.log import without_values
from periop.service.pages import render
from periop.service.settings import MEGABYTE, Limits
from periop.service.uploads.catalogue import JOBS
from periop.service.uploads.jobs import run
from periop.service.uploads.messages import for_the_page
from periop.service.uploads.orders import FAILED, MAKE_SMALLER, REFUSED, SUFFIXES, Brief, Order
from periop.service.uploads.survey import look_over
from periop.tables.formats.packed import unpacked_size
from periop.vocabulary.schema import faults_in

_LONGEST_STEM = 50


def main(folder: str) -> int:
    given, answer = sys.stdin.buffer, sys.stdout.buffer
    try:
        brief = Brief.model_validate_json(given.readline())
        _give_way(brief.limits)
        os.chdir(folder)
        _work(brief, given, answer)
    except PeriopError as error:
        answer.write(for_the_page(error.message).encode(errors="replace"))
        return REFUSED
    except MemoryError:
        return 1
    except BaseException as error:  # a panic in Polars is not an Exception
        answer.write(without_values(error).encode())
        return FAILED
    finally:
        # The server removes the folder too, unless it has been killed.
        shutil.rmtree(folder, ignore_errors=True)
    return 0


def _give_way(limits: Limits) -> None:
    """Yield to the calculator, stay within the memory allowed, and leave no core dump."""
    if sys.platform != "win32":
        import resource

        os.nice(15)
        for kind, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, limits.upload_memory_bytes)):
            with suppress(ValueError, OSError):
                resource.setrlimit(kind, (most, most))


def _work(brief: Brief, given: IO[bytes], answer: IO[bytes]) -> None:
    try:
        order = Order.model_validate_json(given.readline(brief.limits.body_bytes))
    except ValidationError as error:
        raise TableError(
            "upload.bad_request", "The request cannot be read: {cause}.", cause=faults_in(error)
        ) from error
    path = _safe_name(order.file_name)
    with path.open("wb") as file:
        shutil.copyfileobj(given, file)
    _check_size(path, brief.limits)
    order.check_sources()
    targets = brief.targets(order.models)
    survey = look_over(path, order, targets, brief.limits.upload_rows, brief.procedures)
    if order.step == "inspect":
        answer.write(_line(render("columns.html", order=order, survey=survey, job=JOBS[order.job])))
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PeriopWarning)
        product = run(path, order, targets, brief)
    said = [
        *(each.message.message for each in caught if isinstance(each.message, PeriopWarning)),
        *product.warnings,
    ]
    html = render(
        "product.html", order=order, product=product, warnings=dict.fromkeys(map(for_the_page, said))
    )
    answer.write(_line(html))
    with product.path.open("rb") as file:
        shutil.copyfileobj(file, answer)


def _line(html: str) -> bytes:
    return json.dumps(html).encode() + b"\n"


def _safe_name(file_name: str) -> Path:
    """A name in the working folder that is close to the user's, since messages and reports show it."""
    stem, dot, suffix = re.split(r"[/\\]", file_name)[-1].rpartition(".")
    if (suffix := dot + suffix.lower()) not in SUFFIXES:
        raise TableError(
            "upload.unknown_format",
            "The file's name must end in one of {suffixes}.",
            suffixes=listed(SUFFIXES),
        )
    return Path((re.sub(r"[^\w ().-]", "_", stem)[:_LONGEST_STEM].strip(" .") or "table") + suffix)


def _check_size(path: Path, limits: Limits) -> None:
    if path.stat().st_size > limits.upload_bytes:
        raise TableError(
            "upload.too_large",
            "{path} is larger than the {upload_bytes:g} MB that an upload may be. {instead}",
            instead=MAKE_SMALLER,
            path=path,
            upload_bytes=limits.upload_bytes / MEGABYTE,
        )
    # The table reader explains a damaged file.
    with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):
        if unpacked_size(path) > limits.upload_unpacked_bytes or _unzips_beyond(
            path, limits.upload_unpacked_bytes
        ):
            raise TableError(
                "upload.unpacks_too_large",
                "{path} unpacks to more than the {upload_unpacked_bytes:g} MB that an upload may.",
                path=path,
                upload_unpacked_bytes=limits.upload_unpacked_bytes / MEGABYTE,
            )


def _unzips_beyond(path: Path, size: int) -> bool:
    with gzip.open(path) as file:
        file.seek(size)
        return bool(file.read(1))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
