"""What the commands that work on the platform's database share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from periop.platform.db.access import Caller
    from periop.platform.db.database import Database
    from periop.platform.scoring.rules import RecordRules


@contextmanager
def opened(address: str, *, create: bool = False) -> Iterator[tuple["Database", "Caller"]]:
    """The database as it stands, and who its access log is to say is at the command line."""
    from periop.platform.db.access import command_line
    from periop.platform.db.database import Database

    with Database(address, create=create) as database:
        yield database, command_line()


@contextmanager
def up_to_date(address: str) -> Iterator[tuple["Database", "RecordRules"]]:
    """The database, with every record read by the options that the server was last given."""
    from periop.platform.scoring.rescoring import Rescorer
    from periop.platform.scoring.rules import adopt, kept_rules

    with opened(address) as (database, _):
        rules = kept_rules(database)
        adopt(database, rules)
        Rescorer(database, rules).catch_up()
        yield database, rules
