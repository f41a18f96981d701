"""The choices that shape a validation, checked before any file is read."""

from dataclasses import dataclass
from typing import Literal, get_args

from periop.errors import InputError
from periop.options import check_between, check_choice
from periop.stats.checks import as_thresholds
from periop.stats.estimate import check_level
from periop.stats.performance.calibration_summary import Smoother
from periop.stats.performance.classification import Rule, check_rule

MOST_PREDICTORS = 20
MOST_THRESHOLDS = 20
MOST_GROUPS = 100
Axes = Literal["auto", "linear"]


@dataclass(frozen=True, kw_only=True)
class ValidationSettings:
    """See `periop.validate`. A ``min_cell`` of 1 suppresses nothing."""

    level: float
    thresholds: tuple[float, ...]
    cut_off_rules: tuple[Rule, ...]
    groups: int
    smoother: Smoother
    axes: Axes = "auto"
    min_cell: int
    assume_normal: bool
    seed: int

    def __post_init__(self) -> None:
        check_level(self.level)
        check_choice("smoother", str(self.smoother), get_args(Smoother))
        check_choice("axes", str(self.axes), get_args(Axes))
        as_thresholds(self.thresholds)
        for rule in self.cut_off_rules:
            check_rule(rule)
        if not 1 <= (count := len(self.thresholds)) <= MOST_THRESHOLDS:
            raise InputError(
                "validate.thresholds",
                "There must be from 1 to {most} thresholds, not {count:,}.",
                most=MOST_THRESHOLDS,
                count=count,
                field="threshold",
            )
        check_between("groups", self.groups, 2, MOST_GROUPS)
        check_between("seed", self.seed, 0, 2**63)
        if self.min_cell < 1:
            raise InputError(
                "validate.min_cell",
                "The smallest cell must be 1 or more, not {value}.",
                value=self.min_cell,
                field="min_cell",
            )

    @property
    def suppresses(self) -> bool:
        return self.min_cell > 1

    @property
    def fewest_beyond_centile(self) -> int:
        """A centile is shown only if so many patients lie on each side of it."""
        return self.min_cell if self.suppresses else 0
