"""The library's settings as the spreadsheet page's controls, for someone who has no command line."""

from periop.messages import Setting, worded

_MISREAD = 'under "If the file is misread"'
_CONTROLS = {
    "sheet": f'"Sheet", {_MISREAD}',
    "header_row": f'"Row of column names", {_MISREAD}',
    "decimal": f'"Decimal mark", {_MISREAD}',
    "date_order": f'"Order of dates", {_MISREAD}',
    "totals": f'"Rows that may be totals", {_MISREAD}',
    "duplicates": f'"Repeated rows", {_MISREAD}',
    "patient": 'the "Patient identifier" column',
    "encoding": 'Excel’s "Save as CSV UTF-8"',
}


def on_the_page(setting: Setting) -> str | None:
    return _CONTROLS.get(setting.keyword)


def for_the_page(message: str) -> str:
    """Advice that only a terminal could follow is left out."""
    return worded(message, on_the_page)
