"""Score, validate, recalibrate and monitor surgical risk models.

Each name is imported when it is first used, so that one patient's risk does not wait for Polars or SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from periop.errors import PeriopError as PeriopError
    from periop.errors import PeriopWarning as PeriopWarning

_HOMES = {
    "PeriopError": "errors",
    "PeriopWarning": "errors",
    "Model": "models.model",
    "list_models": "models.catalogue",
    "load_model": "models.catalogue",
    "risk": "models.patient",
    "score": "scoring.score",
    "score_to_file": "scoring.score",
    "report": "reports.output",
    "synthetic_cohort": "synthetic.cohort",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
