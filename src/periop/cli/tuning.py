"""Settings that make a command quicker. They belong to the whole process, so the library leaves them alone."""

import gc
import os
import sys


def tune_process() -> None:
    """Call it before NumPy, Polars or Pydantic is imported."""
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    # Fits hold BLAS to one thread, and its others spin as they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once it has freed this, glibc reuses the memory of smaller arrays and asks for no more.
    bytes(32_000_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # or it searches every installed package
    if sys.platform == "linux":
        # Otherwise Polars gives back the memory of a table that it has read only when it is next busy.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:true")


def defer_numpy_tools() -> None:
    """SciPy imports every part of NumPy as it starts, and two that no job needs take a third of that time."""
    import lazy_loader
    import numpy

    for name in ("f2py", "testing"):
        setattr(numpy, name, lazy_loader.load(f"numpy.{name}", suppress_warning=True))
