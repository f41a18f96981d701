"""What the commands that work on the platform's database share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from periop.platform.db.database import Database
    from periop.platform.scoring.rules import RecordRules


@contextmanager
def up_to_date(address: str) -> Iterator[tuple["Database", "RecordRules"]]:
    """The database, with every record read by the options that the server was last given."""
    from periop.platform.db.database import Database
    from periop.platform.scoring.rescoring import Rescorer
    from periop.platform.scoring.rules import adopt, kept_rules

    with Database(address) as database:
        rules = kept_rules(database)
        adopt(database, rules)
        Rescorer(database, rules).catch_up()
        yield database, rules
