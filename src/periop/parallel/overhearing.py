"""Keeping a task's warnings for the user, who would never see them in a worker's log.

`warnings.catch_warnings` acts on the whole process, so the threads that are listening share one.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from periop.errors import PeriopWarning

_lock = threading.Lock()
_catching = ExitStack()
_heard_by: dict[int, list[PeriopWarning]] = {}


@contextmanager
def overheard() -> Iterator[list[PeriopWarning]]:
    """This thread's warnings, which are not shown."""
    thread = threading.get_ident()
    with _lock:
        if not _heard_by:
            _divert()
        heard = _heard_by[thread] = []
    try:
        yield heard
    finally:
        with _lock:
            del _heard_by[thread]
            if not _heard_by:
                _catching.close()


def _divert() -> None:
    _catching.enter_context(warnings.catch_warnings(action="always", category=PeriopWarning))
    show = warnings.showwarning

    def keep(message: Warning | str, *place: Any, **more: Any) -> None:
        heard = _heard_by.get(threading.get_ident())
        if heard is not None and isinstance(message, PeriopWarning):
            heard.append(message)
        else:
            show(message, *place, **more)

    warnings.showwarning = keep
