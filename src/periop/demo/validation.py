"""The demo's validation: the comparison of Wong 2020, on the synthetic hospital."""

from collections.abc import Iterator
from pathlib import Path

from periop.demo.step import OPERATIONS, Step
from periop.validation.job import validate


def steps(folder: Path) -> Iterator[Step]:
    yield Step(
        "Validate",
        "How well do SORT, P-POSSUM, SRS and clinicians’ judgement predict death here?",
        f"periop validate {OPERATIONS} --outcome died --model sort --model p-possum --model srs "
        "--judgement judgement --assume-normal --by hospital --describe sex",
        validate(
            folder / OPERATIONS,
            outcome="died",
            model=["sort", "p-possum", "srs"],
            judgement="judgement",
            assume_normal=True,
            by="hospital",
            describe="sex",
        ),
        "validation.html",
    )
