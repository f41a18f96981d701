"""What the jobs share in taking options: one or several, and their limits."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ParamSpec, TypeVar, overload

from periop.errors import InputError, did_you_mean, listed
from periop.messages import FLAGS, Setting, flag

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@overload
def several(given: str | Sequence[str] | None) -> list[str]: ...
@overload
def several(given: object) -> list[Any]: ...
def several(given: object) -> list[Any]:
    """None, one or many as a list. Text is one, and so is anything else that has no length, such as a model."""
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Collection | Iterator):
        return [given]
    return list(given)


def check_between(option: str, value: float | None, low: float, high: float) -> None:
    """Refuse a value outside these inclusive limits, and a fraction where the limits are whole numbers.

    ``option`` is a keyword argument's name, or words that can open a sentence.
    """
    if value is None:
        return
    whole = isinstance(low, int) and isinstance(high, int)
    if not low <= value <= high or (whole and value % 1):
        field = option if option.isidentifier() else None
        kind = "a whole number " if whole and low <= value <= high else ""
        raise InputError(
            "option.out_of_range",
            "{option} must be {kind}from {low:,.15g} to {high:,.15g}, not {value:,.15g}.{hint}",
            option=Setting(field) if field else option,
            kind=kind,
            low=low,
            high=high,
            value=value,
            hint=per_cent_hint(value) if high <= 1 else "",
            field=field,
        )


def needs_too(code: str, option: str, other: str) -> InputError:
    """The error for an ``option`` that was given without the ``other``."""
    return InputError(
        code, "{option} needs {other} too.", option=Setting(option), other=Setting(other), field=option
    )


def belongs_elsewhere(code: str, option: str, choice: str, chosen: str, owners: Iterable[str]) -> InputError:
    """The error for an ``option`` that goes with other values of the option ``choice`` than the one ``chosen``."""
    settings = [Setting(choice, each) for each in owners]
    sentence = "{option} belongs to {owners}, not {chosen}."
    return InputError(code, sentence, option=Setting(option), owners=settings, chosen=chosen, field=option)


def per_cent_hint(value: float) -> str:
    """A sentence for a refused share that would have been right as a percentage."""
    return f" For {value:g}% write {value / 100:g}." if 1 <= value < 100 else ""


def check_choice(option: str, value: str | None, allowed: Collection[str]) -> None:
    """Refuse a word that is not one of those ``allowed``. None is an option that was not given."""
    if value is not None and value not in allowed:
        words = " or ".join(allowed) if len(allowed) == 2 else f"one of {listed(allowed)}"
        raise InputError(
            "option.unknown_choice",
            '{option} must be {choices}, not "{value}".{hint}',
            option=Setting(option),
            choices=words,
            value=value,
            hint=did_you_mean(str(value), allowed),
            field=option,
        )


def check_keywords(given: Iterable[str], allowed: Collection[str]) -> None:
    """Refuse, as Python would, a keyword that ``**options`` let through. It may be an option's own name."""
    for keyword in given:
        if keyword not in allowed:
            meant = [other for other, option in FLAGS.items() if option == flag(keyword) and other != keyword]
            hint = (
                f' The keyword for {flag(keyword)} is "{meant[0]}".'
                if meant
                else did_you_mean(keyword, allowed)
            )
            raise TypeError(f"unexpected keyword argument {keyword!r}.{hint}")


def _refuse_values_for_names(given: Mapping[str, Any]) -> None:
    """Risks may be arrays, so it is natural to try one for any other column."""
    for option in ("outcome", "unit", "by", "patient", "date"):
        if not getattr(values := given.get(option), "shape", None):
            continue
        names = several(values)
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError(
                "option.values_for_name",
                "{option} takes the name of a column of the table, not its values.",
                option=Setting(option),
                field=option,
            )


def option_types(kind: type) -> dict[str, object]:
    """The fields of a TypedDict or a dataclass, inherited ones too."""
    return {each.name: each.type for each in fields(kind)} if is_dataclass(kind) else kind.__annotations__


def spelled_out(*kinds: type) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Make a function's ``**options`` the fields of these TypedDicts or dataclasses, as explicit keywords.

    `help`, notebooks and scikit-learn then see each one. None, their default, is an option that was not given.
    """

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
        added = {
            name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for kind in kinds
            for name, hint in option_types(kind).items()
            if name not in own
        }

        @functools.wraps(function)
        def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            check_keywords(keywords, own | added)
            _refuse_values_for_names(dict(zip(own, arguments, strict=False)) | keywords)
            for name in [name for name in added if keywords.get(name) is None]:
                keywords.pop(name, None)
            return function(*arguments, **keywords)

        checked.__signature__ = signature.replace(parameters=[*own.values(), *added.values()])  # type: ignore[attr-defined]
        return checked

    return decorate
