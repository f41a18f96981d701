"""How an analysis reads its table. Each takes these as keyword arguments."""

from periop.cohort.repeats.duplicates import Duplicates
from periop.tables.options import TableOptions


class CohortOptions(TableOptions, total=False):
    """``duplicates`` says what to do with repeated rows that chance cannot explain, which are otherwise refused."""

    duplicates: Duplicates | None
