"""Names for the kinds of NumPy array that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.float64]
IntArray = NDArray[np.intp]


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """The same values in the fewest bytes. They are for keeping and for indexing, since arithmetic may overflow."""
    if not len(values):
        return values
    if values.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            shorter = (values.astype(kind) for kind in (np.int8, np.float32))
            return next(
                (each for each in shorter if ((each == values) | (np.isnan(each) & np.isnan(values))).all()),
                values,
            )
    low, high = values.min(), values.max()
    kind = np.min_scalar_type(min(int(low), -1 - int(high))) if values.dtype.kind == "i" else values.dtype
    return np.broadcast_to(low.astype(kind), len(values)) if low == high else values.astype(kind, copy=False)
