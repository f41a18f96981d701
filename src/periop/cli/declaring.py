"""Declaring a command's options as data, so that commands can share them.

An option is named after the keyword argument that it becomes, and is passed on only if it was given. So defaults
live in the Python functions alone, and the two interfaces cannot drift apart.
"""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any, Self, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperGroup

from periop.errors import InputError, listed
from periop.messages import flag

TYPED_ORDER = "periop.order"
"""The key in a context's ``meta`` for the keywords as they were typed, an order that Typer forgets."""

# Not the sign in a column's own name, such as "death<=30d".
_EQUALS = re.compile(r"(?<![<>!])=")


@dataclass(frozen=True)
class Option:
    """``meaning`` is the same in every command, and ``detail`` one command's own.

    ``default`` says in words what the Python function does without it. ``parse`` makes the keyword argument of
    what was typed, and ``settings`` go to Typer. Without a ``metavar``, the choices of a ``Literal`` are shown.
    """

    keyword: str
    kind: Any
    metavar: str | None
    meaning: str
    detail: str = ""
    default: object = None
    required: bool = False
    parse: Callable[[Any], object] = lambda typed: typed
    panel: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def but(self, detail: str | None = None, **changes: Any) -> Self:
        return replace(self, detail=self.detail if detail is None else detail, **changes)

    @property
    def parameter(self) -> inspect.Parameter:
        repeats = get_origin(self.kind) is list
        choices = get_args(get_args(self.kind)[0] if repeats else self.kind)
        sentences = (
            self.meaning,
            f"One of {listed(choices)}." if choices and self.metavar else "",
            self.detail,
            "" if self.default is None else f"By default, {self.default}.",
            "Repeatable." if repeats else "",
        )
        option = typer.Option(
            flag(self.keyword),
            metavar=self.metavar or "|".join(choices),
            help=" ".join(filter(None, sentences)),
            rich_help_panel=self.panel,
            show_default=False,
            **self.settings,
        )
        return inspect.Parameter(
            self.keyword,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if self.required else None,
            annotation=Annotated[self.kind, option],
        )


def switch(keyword: str, meaning: str, **more: Any) -> Option:
    """An option that takes no value."""
    return Option(keyword, bool, None, meaning, **more)


def day(keyword: str, meaning: str, **more: Any) -> Option:
    """An option that takes a date, year first."""
    return Option(keyword, datetime, "DATE", meaning, settings={"formats": ["%Y-%m-%d"]}, **more)


def panel(title: str, *options: Option) -> list[Option]:
    """Options that ``--help`` shows together."""
    return [option.but(panel=title) for option in options]


def argument(metavar: str, meaning: str) -> Any:
    return typer.Argument(metavar=metavar, help=meaning, show_default=False)


def group(name: str, meaning: str, **settings: Any) -> typer.Typer:
    """Several commands under one name. With none of them, it prints its help."""
    return typer.Typer(name=name, help=meaning, no_args_is_help=True, cls=_Group, **settings)


def command(app: typer.Typer, *options: Option) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add a function to ``app``. Its positional parameters are the arguments, and its keywords these options."""

    def add(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def with_options(**typed: Any) -> None:
            values = [(option, typed.pop(option.keyword)) for option in options]
            given = {option.keyword: option.parse(value) for option, value in values if value is not None}
            function(**typed, **given)

        own = inspect.signature(function).parameters.values()
        parameters = [each for each in own if each.kind is each.POSITIONAL_OR_KEYWORD]
        parameters += [option.parameter for option in options]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(cls=_Command)(with_options)
        return function

    return add


class _BareFlags:
    """Typer would print ``<bool>`` beside an option that takes no value, its own ``--help`` included."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Group(_BareFlags, TyperGroup):
    pass


class _Command(_BareFlags, TyperCommand):
    """It refuses a second value for an option that takes one, where Typer would quietly keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, order = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, times in Counter(order).items():
            if times > 1 and not (parameter.multiple or parameter.is_flag):  # type: ignore[attr-defined]
                raise InputError(
                    "option.given_twice",
                    "{option} takes one value here, but was given {times} times.",
                    option=parameter.opts[0],
                    times=times,
                )
        ctx.meta[TYPED_ORDER] = [parameter.name for parameter in order]
        return super().parse_args(ctx, args)


def assignment(text: str, example: str, otherwise: str | None = None) -> tuple[str, str]:
    """``name=value`` as a pair. The value may be left out only if there is one to take ``otherwise``."""
    name, *value = _EQUALS.split(text, maxsplit=1)
    if value:
        return name.strip(), value[0]
    if otherwise is None:
        raise InputError(
            "option.needs_equals",
            '"{text}" needs an equals sign, as in {example}. Quote a value that has spaces.',
            text=text,
            example=example,
        )
    return name.strip(), otherwise


def by_name(
    example: str, read: Callable[[str], object] = str.strip, otherwise: str | None = None
) -> Callable[[list[str]], dict[str, object]]:
    """A parser of repeated ``name=value``. The ``example`` starts with the option."""

    def parse(texts: list[str]) -> dict[str, object]:
        found: dict[str, object] = {}
        for text in texts:
            name, value = assignment(text, example, otherwise)
            if name in found:
                raise InputError(
                    "option.given_twice",
                    '{option} names "{name}" twice.',
                    option=example.split()[0],
                    name=name,
                )
            try:
                found[name] = read(value)
            except InputError:
                raise
            except ValueError as error:
                raise InputError(
                    "option.unreadable",
                    '"{text}" cannot be read. Write it like {example}.',
                    text=text,
                    example=example,
                ) from error
        return found

    return parse
