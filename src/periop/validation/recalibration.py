"""The arguments with which `periop recalibrate` would read the same patients, for the report to suggest."""

from collections.abc import Iterator, Mapping
from typing import Any

from periop.cohort.load import Cohort
from periop.messages import flag
from periop.models.catalogue import published_names


def recalibration_arguments(cohort: Cohort, given: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """For each model. ``given`` holds keyword arguments of `validate`. What has no file gets a placeholder."""
    shared = (str(cohort.data.table.path or "TABLE"), *_options(given))
    found = {}
    for prediction in cohort.predictions:
        if target := prediction.target:
            name = target.model.name
            model = str(target.path or (name if name in published_names() else "MODEL.json"))
            found[prediction.name] = (*shared, "--model", model + target.name.removeprefix(name))
    return found


def _options(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        option = flag(name)
        if name == "assume_normal":
            yield from [option] * value
        elif name == "columns" and value:
            yield from (word for pair in value.items() for word in (option, "=".join(pair)))
        elif name == "where":
            yield from (word for condition in value for word in (option, condition))
        elif value is not None and name != "columns":
            yield from (option, "MAP.toml" if isinstance(value, Mapping) else str(value))
