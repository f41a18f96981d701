"""The spreadsheet page. The server only passes bytes along, so no file can stall or crash it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
from anyio.abc import Process
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from periop.service.log import log
from periop.service.pages import render
from periop.service.settings import MEGABYTE, Settings
from periop.service.uploads.catalogue import JOBS
from periop.service.uploads.orders import FAILED, MAKE_SMALLER, REFUSED, SUFFIXES, Brief

_BYTES = "application/octet-stream"
_SECONDS_IN_QUEUE = 15
# -P keeps the working folder out of the search for modules.
_WORKER = (sys.executable, "-P", "-m", "periop.service.uploads.worker")


def upload_routes(settings: Settings) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    limits = settings.limits
    page = render(
        "spreadsheet.html",
        settings=settings,
        suffixes=SUFFIXES,
        megabyte=MEGABYTE,
        jobs=JOBS,
        make_smaller=MAKE_SMALLER,
    )
    brief = Brief.of(settings).model_dump_json().encode() + b"\n"
    places = anyio.Semaphore(limits.uploads_at_once)

    @router.get("/spreadsheet")
    async def spreadsheet() -> HTMLResponse:
        return HTMLResponse(page)

    @router.post("/spreadsheet", max_body_size=limits.upload_bytes + limits.body_bytes)
    async def upload(request: Request) -> Response:
        # No other site's page may send this type without asking first, and none is given leave.
        if request.headers.get("content-type") != _BYTES:
            raise HTTPException(415, f"Send the body as {_BYTES}.")
        with anyio.move_on_after(_SECONDS_IN_QUEUE) as queueing:
            await places.acquire()
        if queueing.cancelled_caught:
            raise HTTPException(503, "The server is busy with other files. Try again in a minute.")
        try:
            with anyio.fail_after(limits.upload_seconds):
                return _response(*await _in_a_process(brief, request))
        except TimeoutError:
            raise HTTPException(
                422, f"The file took more than the {limits.upload_seconds:g} seconds allowed. {MAKE_SMALLER}"
            ) from None
        except anyio.get_cancelled_exc_class():
            raise HTTPException(503, "The server is stopping.") from None
        finally:
            places.release()

    return router


async def _in_a_process(brief: bytes, request: Request) -> tuple[int, list[bytes]]:
    """The worker's exit status and output. Whatever happens, it is stopped and its folder removed."""
    with tempfile.TemporaryDirectory(prefix="periop-") as folder:
        spools = dict.fromkeys(("TMPDIR", "TEMP", "TMP", "POLARS_TEMP_DIR"), folder)
        # A library's last words may quote the file, so standard error is dropped.
        process = await anyio.open_process(
            [*_WORKER, folder], stderr=subprocess.DEVNULL, env=os.environ | spools
        )
        try:
            await _feed(process, brief, request)
            return await _await_answer(process, request)
        finally:
            _stop(process)
            with anyio.CancelScope(shield=True), suppress(OSError, anyio.BrokenResourceError):
                await process.wait()
                await process.aclose()


async def _feed(process: Process, brief: bytes, request: Request) -> None:
    assert process.stdin is not None
    with suppress(anyio.BrokenResourceError, ConnectionError):
        await process.stdin.send(brief)
        async for chunk in request.stream():
            await process.stdin.send(chunk)
        await process.stdin.aclose()


async def _await_answer(process: Process, request: Request) -> tuple[int, list[bytes]]:
    async def stop_when_abandoned() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        group.cancel_scope.cancel()

    assert process.stdout is not None
    async with anyio.create_task_group() as group:
        group.start_soon(stop_when_abandoned)
        chunks = [chunk async for chunk in process.stdout]
        status = await process.wait()
        group.cancel_scope.cancel()
        return status, chunks
    raise ClientDisconnect


def _stop(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.kill()


def _response(status: int, chunks: list[bytes]) -> Response:
    async def body() -> AsyncIterator[bytes]:
        for chunk in chunks:
            yield chunk

    if status == 0:
        return StreamingResponse(body(), media_type=_BYTES)
    message = b"".join(chunks).decode(errors="replace")
    if status == REFUSED:
        raise HTTPException(422, message)
    if status == FAILED:
        log.error("%s", message)
        raise HTTPException(500, "periop failed on this file. The server's log says where.")
    log.warning("The process for an upload ended with status %d.", status)
    raise HTTPException(
        422, f"The file is damaged, or needs more memory than an upload may use. {MAKE_SMALLER}"
    )
