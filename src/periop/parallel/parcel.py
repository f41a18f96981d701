"""Work as it travels to a cluster, and answers as they come back.

Dask sees only bytes and tasks that succeed, so its logs and dashboard never show a patient's values.
"""

import io
import pickle
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from periop.errors import PeriopError
from periop.parallel.keeping import Kept
from periop.parallel.software import check_same, installed

ANSWER = "answer"


class Parcel:
    """A function with the data that it refers to. A worker opens it once, for all its threads."""

    def __init__(self, software: dict[str, str], pickled: bytes) -> None:
        self._software, self._pickled = software, pickled
        self._work: Callable[..., Any] | None = None
        self._opening = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Parcel, (self._software, self._pickled)

    def __call__(self, task: bytes, *kept: bytes | Sequence[bytes]) -> bytes:
        try:
            return pack(self._opened()(_unpack_task(task, kept)))
        except BaseException as error:  # a panic in Polars is no Exception
            return _packed_error(error)

    def keeping(self, task: bytes) -> dict[int | str, bytes]:
        """For work that returns a `Keeping`."""
        try:
            done = self._opened()(_unpack_task(task, ()))
            return {ANSWER: pack(done.answer), **{key: pack(value) for key, value in done.values.items()}}
        except BaseException as error:
            return {ANSWER: _packed_error(error)}

    def _opened(self) -> Callable[..., Any]:
        with self._opening:
            if self._work is None:
                check_same("A worker that joined the cluster late", installed(), self._software)
                self._work = pickle.loads(self._pickled)
            return self._work


def _packed_error(error: BaseException) -> bytes:
    """One that would not survive the journey travels as its words."""
    if not isinstance(error, PeriopError):
        error.add_note("On a worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
    try:
        return pack(pickle.loads(pack(error)))
    except Exception:
        return pack(RuntimeError("".join(traceback.format_exception_only(error))))


def pack(value: object) -> bytes:
    return bytes(cloudpickle.dumps(value))


def pack_task(task: object) -> list[Any]:
    """A `Parcel`'s arguments: the task, and then the future of each `Kept` that it refers to."""
    packed, futures = io.BytesIO(), []

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, Kept):
                return None
            futures.append(value.future)
            return len(futures) - 1

    Packer(packed).dump(task)
    return [packed.getvalue(), *futures]


def _unpack_task(task: bytes, kept: Sequence[bytes | Sequence[bytes]]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, position: int) -> Kept[object]:
            found = kept[position]  # itemgetter gives a lone value bare
            return Kept(values=list(map(pickle.loads, [found] if isinstance(found, bytes) else found)))

    return Unpacker(io.BytesIO(task)).load()


def pack_work(work: Callable[..., object]) -> bytes:
    """What unpickles as a `Parcel`."""
    return pack(Parcel(installed(), pack(work)))


def unpack_answer(packed: bytes) -> Any:
    """What a `Parcel` returned, or else raise what it raised."""
    answer = pickle.loads(packed)
    if isinstance(answer, BaseException):
        raise answer
    return answer
