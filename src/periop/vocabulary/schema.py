"""What the schemas of model and mapping files have in common."""

from typing import Annotated, Self, TypeVar

from pydantic import BaseModel, ConfigDict, FailFast, ValidationError

from periop.errors import listed

_Item = TypeVar("_Item")
Many = Annotated[tuple[_Item, ...], FailFast()]
"""A list whose checking stops at its first fault, since a file could have millions."""


class Schema(BaseModel):
    """Frozen and strict about keys, so that a misspelt one is refused and not ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # Cached properties live beside the fields. They must be neither compared nor carried into a changed copy.

    def __eq__(self, other: object) -> bool:
        fields = type(self).model_fields
        return type(self) is type(other) and all(
            getattr(self, name) == getattr(other, name) for name in fields
        )

    def __copy__(self) -> Self:
        copy = super().__copy__()
        for name in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[name]
        return copy


def require(condition: object, message: str) -> None:
    """Fail a schema's validation unless ``condition`` holds."""
    if not condition:
        raise ValueError(message)


def faults_in(error: ValidationError) -> str:
    """A validation failure as ``key.path: what is wrong``."""
    found = error.errors(include_url=False, include_input=False)
    # A list whose item is refused is also reported as too short, and a computed default as not computed.
    found = [
        fault for fault in found if fault["type"] not in ("too_short", "default_factory_not_called")
    ] or found
    faults = (
        ": ".join(
            filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")])
        )
        for fault in found
    )
    return listed(faults, most=5)
