"""The arguments with which `periop recalibrate` would read the same patients, for the report to suggest."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from periop.cohort.load import Cohort
from periop.messages import flag
from periop.models.catalogue import published_names

_FILES = ("mapping", "procedures")


def recalibration_arguments(cohort: Cohort, given: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """For each model. ``given`` holds keyword arguments of `validate`.

    Reports are shared, so files are named without their folders. What has no file gets a placeholder.
    """
    table = cohort.data.table.path
    shared = (table.name if table else "TABLE", *_options(given))
    found = {}
    for prediction in cohort.predictions:
        if target := prediction.target:
            name = target.model.name
            model = target.path.name if target.path else name if name in published_names() else "MODEL.json"
            found[prediction.name] = (*shared, "--model", model + target.name.removeprefix(name))
    return found


def _options(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        option = flag(name)
        if name == "assume_normal":
            yield from [option] * value
        elif name == "keep_totals":
            yield from (flag("totals"), "keep") * value
        elif name == "columns":
            yield from (word for pair in (value or {}).items() for word in (option, "=".join(pair)))
        elif name in ("where", "patient", "auxiliary"):
            yield from (word for condition in value for word in (option, condition))
        elif isinstance(value, Mapping):
            yield from (option, "MAP.toml")
        elif value is not None:
            yield from (option, Path(value).name if name in _FILES else str(value))
