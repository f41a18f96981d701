"""Silent mode, in which risks are stored and none is shown. The database keeps it, so a restart never ends it."""

from periop.platform.db.access import Caller, log_access
from periop.platform.db.database import Database
from periop.platform.db.queries import set_setting, setting


def is_silent(database: Database) -> bool:
    with database.reading() as connection:
        return bool(setting(connection, "silent"))


def set_silent(database: Database, caller: Caller, *, silent: bool) -> None:
    with database.writing() as connection:
        if bool(setting(connection, "silent")) != silent:
            set_setting(connection, "silent", silent)
            log_access(connection, database.now(), caller, f"turned silent mode {'on' if silent else 'off'}")
