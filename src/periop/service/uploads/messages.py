"""The library's messages, for someone who has this page and no command line."""

import re

from periop.messages import on_the_command_line, worded

_READING = 'under "If the file is misread"'
_ON_THE_PAGE = {
    "--sheet": f'"Sheet", {_READING}',
    "--header-row": f'"Row of column names", {_READING}',
    "--decimal": f'"Decimal mark", {_READING}',
    "--date-order": f'"Order of dates", {_READING}',
    "--patient": 'the "Patient identifier" column',
}
_ARGUMENT = r'(?:COL|NAME|N|dmy|mdy|"[.,]")'
_OPTION = re.compile(rf"({'|'.join(_ON_THE_PAGE)})(?: {_ARGUMENT}(?: or (?:\1 )?{_ARGUMENT})?)?")
_NEEDS_A_TERMINAL = re.compile(r"(?<![\w\"-])--[a-z]|mapping file|^\[.*\]$|^column = |constant = ")


def for_the_page(message: str) -> str:
    """Options become the page's controls. Advice that only a terminal could follow is left out."""
    message = _OPTION.sub(lambda option: _ON_THE_PAGE[option[1]], worded(message, on_the_command_line))
    message = re.sub(r"(?:Name|name) its encoding[^.]*\.", "Save it as CSV UTF-8.", message)
    lines = [re.split(r"(?<=[.?]) +(?=[A-Z])", line) for line in message.splitlines()]
    kept = (" ".join(each for each in line if not _NEEDS_A_TERMINAL.search(each)) for line in lines)
    return "\n".join(filter(None, kept)) or message
