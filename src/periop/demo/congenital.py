"""The demo's review of children's heart surgery, on a made-up extract with made-up code tables."""

from collections.abc import Iterator
from pathlib import Path

from periop.congenital.review import monitor
from periop.demo.step import Step
from periop.synthetic.congenital import LAST_DAY, synthetic_extract, write_synthetic_tables
from periop.tables.writing import write_table

EXTRACT, TABLES = "congenital.csv", "congenital-tables"
_FROM = "2022-04-01"


def steps(folder: Path) -> Iterator[Step]:
    write_table(synthetic_extract(), folder / EXTRACT)
    write_synthetic_tables(folder / TABLES)
    yield Step(
        "Review children’s heart surgery",
        "From a national audit extract, did any centre have more deaths than PRAiS 4 predicts?",
        f"periop congenital monitor {EXTRACT} --tables {TABLES} --from {_FROM} --follow-up-end {LAST_DAY}",
        monitor(folder / EXTRACT, folder / TABLES, start=_FROM, follow_up_end=LAST_DAY),
        "congenital.html",
    )
