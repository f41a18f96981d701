"""The limits of a numeric option, and how an option is named in a refusal."""

from periop.errors import InputError


def flag(option: str) -> str:
    """A keyword argument as it is typed on the command line."""
    singular = {"cuts": "cut", "interactions": "interaction", "shrink": "no-shrink"}
    return f"--{singular.get(option, option).replace('_', '-')}"


def check_between(option: str, value: float | None, low: float, high: float) -> None:
    """Refuse a value outside these inclusive limits, and a fraction where the limits are whole numbers.

    ``option`` is a keyword argument's name, or words that can open a sentence.
    """
    if value is None:
        return
    whole = isinstance(low, int) and isinstance(high, int)
    if not low <= value <= high or (whole and value % 1):
        field = option if option.isidentifier() else None
        hint = f" For {value:g}% write {value / 100:g}." if high <= 1 < value <= 100 else ""
        kind = "a whole number " if whole and low <= value <= high else ""
        raise InputError(
            f"{flag(field) if field else option} must be {kind}from {low:,.15g} to {high:,.15g}, "
            f"not {value:,.15g}.{hint}",
            field=field,
        )
