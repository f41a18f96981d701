"""The same job on the complete cases, to set beside an imputed result."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from periop.cohort.imputation.plan import ImputationPlan
from periop.development.results import Fitted
from periop.errors import PeriopError, PeriopWarning
from periop.options import several

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Fitted)
_MAIN_RESULT_ONLY = ("out", "points", "progress", "boosting")


def beside_complete_cases(job: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Where no model can be fitted to them, as when there are none, the result has no ``complete_case``."""

    @wraps(job)
    def with_them(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        result = job(*arguments, **keywords)
        if result.imputation is None:
            return result
        again: dict[str, Any] = {
            name: value for name, value in keywords.items() if name not in _MAIN_RESULT_ONLY
        }
        plan = ImputationPlan.taken_from(again)
        again |= {"complete_cases": True, "name": result.name}
        if plan.stacked_by:
            again["where"] = [*several(again.get("where")), f"{plan.stacked_by}=0"]
        with suppress(PeriopError), warnings.catch_warnings(action="ignore", category=PeriopWarning):
            return replace(result, complete_case=job(*arguments, **again))
        return result

    return with_them
