"""The library's settings as the spreadsheet page's controls, for someone who has no command line."""

from periop.messages import Command, Setting, worded
from periop.service.uploads.catalogue import JOBS, SCALES

_MISREAD = 'under "If the file is misread"'
_ROLES = {role.name: role.label for job in JOBS.values() for role in (*job.roles, *job.roles_alone)}
_CONTROLS = {
    **{name: f'the column "{label}"' for name, label in _ROLES.items()},
    **{keyword: f'the scale "{scale}"' for scales in SCALES.values() for scale, keyword in scales.items()},
    **{each.keyword: f'"{each.label}", under "Options"' for job in JOBS.values() for each in job.controls},
    "sheet": f'"Sheet", {_MISREAD}',
    "header_row": f'"Row of column names", {_MISREAD}',
    "decimal": f'"Decimal mark", {_MISREAD}',
    "date_order": f'"Order of dates", {_MISREAD}',
    "totals": f'"Rows that may be totals", {_MISREAD}',
    "duplicates": f'"Repeated rows", {_MISREAD}',
    "encoding": 'Excel’s "Save as CSV UTF-8"',
    "save_cases": 'The Spreadsheet page’s "The cases behind the signals"',
}
_COMMANDS: dict[str, str] = {
    name: f'the job "{job.label}" on the Spreadsheet page' for name, job in JOBS.items()
}


def on_the_page(setting: Setting) -> str | None:
    if isinstance(setting, Command):
        return _COMMANDS.get(setting.keyword) if setting.value is None else None
    return _CONTROLS.get(setting.keyword)


def for_the_page(message: str) -> str:
    """Advice that only a terminal could follow is left out."""
    return worded(message, on_the_page)
