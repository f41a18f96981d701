"""The server's log, which holds its own faults and nothing about a patient."""

import logging
import traceback

log = logging.getLogger("periop.service")


def without_values(error: BaseException) -> str:
    """A traceback without the exception's message, which may quote a patient's answer."""
    return "".join([f"{type(error).__name__} raised at:\n", *traceback.format_tb(error.__traceback__)])
