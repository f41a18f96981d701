"""What the user asked to be done about missing answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from periop.cohort.load import Cohort
from periop.errors import InputError, TableError
from periop.messages import Setting
from periop.options import check_between, several
from periop.stats.imputation.chained import ITERATIONS

MOST_DATASETS = 200
ROW_IDENTIFIERS = (".id", "_mi_id")
"""What mice and Stata call the column that says which patient a row of stacked data sets is."""
_DATASET_NUMBERS = (".imp", "_mi_m", "Imputation_", "_Imputation_")  # mice, Stata, SPSS and SAS


class ImputationOptions(TypedDict, total=False):
    """See ``docs/reference/jobs/imputation.md``."""

    impute: int | None
    auxiliary: str | Sequence[str] | None
    iterations: int | None
    imputation: str | None


@dataclass(frozen=True)
class ImputationPlan:
    """So many ``datasets`` are drawn here, or the table holds several, numbered in the column ``stacked_by``."""

    datasets: int | None = None
    auxiliary: tuple[str, ...] = ()
    iterations: int = ITERATIONS
    stacked_by: str | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any], *, complete_cases: bool = False) -> Self:
        """The plan that the options ask for. Its own are removed from them."""
        datasets, auxiliary, iterations, stacked_by = (
            options.pop(name, None) for name in ImputationOptions.__annotations__
        )
        check_between("impute", datasets, 2, MOST_DATASETS)
        check_between("iterations", iterations, 2, 200)
        if datasets and stacked_by:
            raise InputError(
                "impute.twice",
                "{option} reads data sets that are imputed already, so it cannot go with {other}.",
                option=Setting("imputation"),
                other=Setting("impute"),
                field="impute",
            )
        if (datasets or stacked_by) and complete_cases:
            raise InputError(
                "impute.complete_cases",
                "{option} leaves nothing to impute. The complete cases are shown beside an imputed result anyway.",
                option=Setting("complete_cases", True),
                field="complete_cases",
            )
        if not datasets and (auxiliary or iterations):
            raise InputError(
                "impute.option_alone",
                "{option} says how to impute, so it needs {other}.",
                option=Setting("auxiliary" if auxiliary else "iterations"),
                other=Setting("impute", 20),
            )
        return cls(datasets, tuple(dict.fromkeys(several(auxiliary))), iterations or ITERATIONS, stacked_by)

    def __bool__(self) -> bool:
        return bool(self.datasets or self.stacked_by)

    @property
    def columns(self) -> list[str]:
        return [*self.auxiliary, *filter(None, [self.stacked_by])]

    @property
    def optional_columns(self) -> Sequence[str]:
        return ROW_IDENTIFIERS if self.stacked_by else _DATASET_NUMBERS

    def refuse_unnoticed_stack(self, cohort: Cohort) -> None:
        """Stacked data sets that were taken for one would count each patient many times."""
        data = cohort.data
        for name in () if self.stacked_by else _DATASET_NUMBERS:
            if name in data.table.columns and data.cells(name).filter(cohort.included).n_unique() > 1:
                raise TableError(
                    "imputation.unnoticed",
                    '"{column}" numbers imputed data sets, so each patient is in the table several times.',
                    "Pool them with {option}.",
                    "If it means something else, rename it.",
                    column=name,
                    option=Setting("imputation", name),
                )
