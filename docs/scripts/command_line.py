"""Writes the command-line reference from the commands' own help. Run by ``make docs``."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from markdown_text import escaped, notice, table
from typer.main import get_command

from periop.cli.app import build_app

PAGE = Path(__file__).parents[1] / "reference/command-line.md"


def commands(command=None, name="periop"):
    """Each command that can be run, by its full name."""
    command = command or get_command(build_app())
    if not hasattr(command, "commands"):
        return {name: command}
    return {
        full: each
        for word, group in command.commands.items()
        for full, each in commands(group, f"{name} {word}").items()
    }


def row(parameter):
    names = [*parameter.opts, *parameter.secondary_opts] if parameter.param_type_name == "option" else []
    usage = f"{' / '.join(names)} {parameter.metavar or ''}".strip().replace("|", "\\|")
    return f"`{usage}`", re.sub(r"--[a-z][a-z-]*", r"`\g<0>`", escaped(parameter.help or ""))


def options(command):
    return [each for each in command.params if each.param_type_name == "option"]


def shared_options(every):
    """The rows that several commands have, under the headings of their help. A name has its commonest wording."""
    uses = Counter((each.opts[0], row(each)) for command in every for each in options(command))
    headings = {
        row(each): each.rich_help_panel or "General" for command in every for each in options(command)
    }
    commonest = {name: each for (name, each), times in reversed(uses.most_common()) if times > 1}
    groups = defaultdict(set)
    for each in commonest.values():
        groups[headings[each]].add(each)
    return dict(sorted(groups.items()))


def section(name, command, groups):
    own, others = {row(each): each for each in command.params}, []
    for heading, group in groups.items():
        taken = [f"`{own.pop(each).opts[0]}`" for each in sorted(group & set(own))]
        link = f"all those for [{heading.lower()}](#{heading.lower().replace(' ', '-')})"
        others += [link] if len(taken) == len(group) > 1 else taken
    yield from (f"## `{name}`", escaped(command.help.split("\n\n")[0].removesuffix(" For example:")))
    if own:
        yield table(["Option", "Meaning"], own)
    if others:
        yield f"[Shared options](#shared-options): {', '.join(others)}."


def page():
    every = commands()
    groups = shared_options(every.values())
    parts = [
        notice("the commands' help"),
        "# Command line",
        "`periop COMMAND --help` prints the same, with an example.",
        *(part for name, command in every.items() for part in section(name, command, groups)),
        "## Shared options",
        "[Options that commands share](options.md) has the rules for choosing rows and writing files.",
    ]
    for heading, group in groups.items():
        parts += [f"### {heading}", table(["Option", "Meaning"], sorted(group))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
