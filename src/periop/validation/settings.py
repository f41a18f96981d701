"""The choices that shape a validation, checked before any file is read."""

from dataclasses import dataclass

from periop.errors import InputError
from periop.stats.calibration_summary import Smoother, check_smoother
from periop.stats.checks import as_thresholds
from periop.stats.classification import Rule, check_rule
from periop.stats.estimate import check_level

MOST_PREDICTORS = 20
MOST_THRESHOLDS = 20
MOST_GROUPS = 100


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `periop.validate`. A ``min_cell`` of 1 suppresses nothing."""

    level: float
    thresholds: tuple[float, ...]
    cut_off_rules: tuple[Rule, ...]
    groups: int
    smoother: Smoother
    min_cell: int
    assume_normal: bool
    seed: int

    def __post_init__(self) -> None:
        check_level(self.level)
        check_smoother(self.smoother)
        as_thresholds(self.thresholds)
        for rule in self.cut_off_rules:
            check_rule(rule)
        _check_count("thresholds", len(self.thresholds), 1, MOST_THRESHOLDS)
        _check_count("groups", self.groups, 2, MOST_GROUPS)
        if self.min_cell < 1:
            raise InputError(f"The smallest cell must be 1 or more, not {self.min_cell}.", field="min_cell")
        if self.seed < 0:
            raise InputError(f"The seed must be 0 or more, not {self.seed}.", field="seed")

    @property
    def suppresses(self) -> bool:
        return self.min_cell > 1

    @property
    def fewest_beyond_centile(self) -> int:
        """A centile is shown only if so many patients lie on each side of it."""
        return self.min_cell if self.suppresses else 0


def _check_count(name: str, number: int, fewest: int, most: int) -> None:
    if not fewest <= number <= most:
        raise InputError(f"There must be from {fewest} to {most} {name}, not {number:,}.", field=name)
