"""Score, validate, recalibrate and monitor surgical risk models.

The public names are listed in ``__init__.pyi``. Each is imported when it is first used, so that one patient's
risk does not wait for Polars or SciPy.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _load(name)
