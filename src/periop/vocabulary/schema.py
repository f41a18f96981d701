"""What the schemas of model and mapping files have in common."""

from pydantic import BaseModel, ConfigDict, ValidationError

from periop.errors import listed


class Schema(BaseModel):
    """Frozen and strict about keys, so that a misspelt one is refused and not ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def require(condition: object, message: str) -> None:
    """Fail a schema's validation unless ``condition`` holds."""
    if not condition:
        raise ValueError(message)


def faults_in(error: ValidationError) -> str:
    """A validation failure as ``key.path: what is wrong``."""
    faults = (
        ": ".join(
            filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")])
        )
        for fault in error.errors(include_url=False, include_input=False)
    )
    return listed(faults, most=5)
