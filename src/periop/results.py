"""The base of every analysis's result, and its conversion to JSON."""

import math
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date
from enum import Enum
from functools import cache
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pydantic_core

from periop.messages import FrontEnd, in_python, worded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from periop.reports.rendering.notebook import View

# Metadata for a field that ``to_dict`` leaves out: ``field(metadata=NOT_IN_JSON)``.
NOT_IN_JSON = {"json": False}
_BULKY = (tuple, Mapping, np.ndarray)
_LONG, _PIECE = 500, 65_536  # items of an array
_OfArray = Callable[[np.ndarray], Any]


@dataclass(frozen=True, kw_only=True)
class TableReading:
    """How a result's table was read. ``file_rows`` is ``data_rows`` plus the rows of ``layout``.

    A count is None where it is withheld to hide a small one. ``file`` has no folders, as results are shared.
    """

    file: str | None
    sheet: str | None
    other_sheets: tuple[str, ...]
    header_row: int | None
    file_rows: int | None
    data_rows: int | None
    layout: Mapping[str, int]
    """The rows that are not data, by kind: the header, titles, totals, notes and so on."""
    hidden_rows: int | None
    merged_cells: int
    assumed: tuple[str, ...]
    """Units that were assumed, constants, recodings and the like."""


class Concise:
    """A dataclass whose ``repr`` is one line: the start of its fields, without its curves and tables."""

    def __init_subclass__(cls) -> None:
        # `dataclass` replaces one that is only inherited, and a plain dataclass among the bases has a long one.
        nearest = next(base for base in cls.__mro__ if issubclass(base, Concise) and "__repr__" in vars(base))
        cls.__repr__ = nearest.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        texts = (f"{name}={value!r}" for name, value in vars(self).items() if not isinstance(value, _BULKY))
        return (
            f"{type(self).__name__}({', '.join(islice((text for text in texts if len(text) < 100), 8))}, ...)"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Concise):
    """What an analysis found. Subclasses are frozen dataclasses too.

    ``warnings`` are sentences that the reader must see. ``inputs`` are the files that were read, which no
    report may overwrite.
    """

    warnings: tuple[str, ...] = ()
    synthetic: bool = False
    reading: TableReading | None = None
    inputs: tuple[Path, ...] = field(default=(), metadata=NOT_IN_JSON, repr=False)

    def __repr__(self) -> str:
        return self._view().line()

    def _repr_html_(self) -> str:
        return self._view().html()

    def _view(self) -> "View":
        # Reports stand above results, and are imported only when they are asked for.
        view: View = resolve_name("periop.reports.rendering.notebook:View")(self)
        return view

    @property
    def table_names(self) -> list[str]:
        """The tables that `to_frame` can give."""
        return list(self._view().frames)

    @property
    def figure_names(self) -> list[str]:
        """The figures that `figure` can give."""
        return list(self._view().charts)

    def to_frame(self, name: str | None = None, *, library: Literal["pandas", "polars"] | None = None) -> Any:
        """One of the report's tables as a tidy frame of numbers: the main one, or that of this ``name``.

        Risks and shares are from 0 to 1, and an interval is in columns that end in ``low`` and ``high``. The frame
        is of the ``library`` named, or else pandas if pandas has been imported, or else Polars.
        """
        return self._view().frame(name, library)

    def figure(self, name: str | None = None) -> "Figure":
        """One of the report's figures as a Matplotlib figure: the first, or that of this ``name``."""
        return self._view().figure(name)

    def to_dict(self) -> dict[str, Any]:
        """The result as dictionaries, lists, text and finite numbers. NaN and infinity become None."""
        return self._plain(_from_numpy)

    def _plain(self, of_array: _OfArray) -> dict[str, Any]:
        plain = _fields(self, of_array)
        shared = {name: plain.pop(name) for name in ("reading", "warnings", "synthetic")}
        return plain | shared

    def to_json(self, front_end: FrontEnd = in_python) -> str:
        """`to_dict` as JSON text."""
        return "".join(self.json_pieces(front_end))

    def json_pieces(self, front_end: FrontEnd = in_python) -> Iterator[str]:
        """`to_json` a little at a time, since a review of millions of operations runs to gigabytes."""
        long: list[np.ndarray] = []
        marker = secrets.token_hex()

        def set_aside(array: np.ndarray) -> Any:
            if array.ndim != 1 or len(array) < _LONG:
                return _from_numpy(array)
            long.append(array)
            return marker

        plain = self._plain(set_aside)
        plain["warnings"] = [worded(warning, front_end) for warning in self.warnings]
        if self.reading:
            plain["reading"]["assumed"] = [worded(sentence, front_end) for sentence in self.reading.assumed]
        first, *others = (
            pydantic_core.to_json(plain, indent=2, ensure_ascii=True).decode().split(f'"{marker}"')
        )
        yield first
        for array, text in zip(long, others, strict=True):
            for start in range(0, len(array), _PIECE):
                items = pydantic_core.to_json(_from_numpy(array[start : start + _PIECE])).decode()
                yield ("," if start else "[") + items[1:-1]
            yield "]" + text


def _from_numpy(value: np.ndarray | np.generic) -> Any:
    if value.dtype.kind == "M":
        days, position = np.unique(np.asarray(value), return_inverse=True)
        texts = np.where(np.isnat(days), np.array(None), np.datetime_as_string(days))
        return np.asarray(texts[position], dtype=object).tolist()
    if value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all()):
        return value.tolist()
    return to_plain(value.tolist())


def to_plain(value: object, of_array: _OfArray = _from_numpy) -> Any:
    """Any part of a result in the types that JSON has."""
    match value:
        case Enum():
            return to_plain(value.value)
        case float():
            return float(value) if math.isfinite(value) else None
        case np.ndarray():
            return of_array(value)
        case np.generic():
            return _from_numpy(value)
        case None | str() | int():
            return value
        case date():
            return value.isoformat()
        case Mapping():
            return {str(to_plain(key)): to_plain(item, of_array) for key, item in value.items()}
        case list() | tuple():
            return [to_plain(item, of_array) for item in value]
        case Result():
            return value._plain(of_array)
        case _:
            return _fields(value, of_array)


def _fields(value: object, of_array: _OfArray) -> dict[str, Any]:
    return {name: to_plain(getattr(value, name), of_array) for name in _shown(type(value))}  # type: ignore[arg-type]


@cache
def _shown(kind: type) -> list[str]:
    if not is_dataclass(kind):
        raise TypeError(f"A result cannot hold a {kind.__name__}, unless it is marked NOT_IN_JSON.")
    return [each.name for each in fields(kind) if each.metadata.get("json", True)]
