"""The three methods as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from periop.arrays import FloatArray
from periop.development.job import develop
from periop.errors import InputError
from periop.scoring.score import score
from periop.tables.formats.frames import is_pandas

_OUTCOME, _NAME = "periop outcome", "periop_estimator"


class RiskClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`develop` without its own validation, for use in pipelines and cross-validation.

    Every column of X is a predictor; an array's are called x0, x1 and so on. ``options`` are `develop`'s.
    The second of the two sorted classes is the event. After fitting, ``model_`` is an ordinary model.
    """

    def __init__(
        self,
        method: str = "logistic",
        categorical: Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.categorical = categorical
        self.options = options

    def fit(self, X: Any, y: ArrayLike) -> Self:
        self.classes_, outcome = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(f"The outcome must have two classes, not {len(self.classes_)}.")
        frame = _frame(X)
        self.n_features_in_ = len(frame.columns)
        table = (
            frame.assign(**{_OUTCOME: outcome})
            if is_pandas(frame)
            else frame.with_columns(pl.Series(_OUTCOME, outcome))
        )
        options = {"validation": "none", "categorical": self.categorical, **(self.options or {})}
        self.result_ = develop(
            table, _OUTCOME, list(frame.columns), method=self.method, name=_NAME, **options
        )
        self.model_ = self.result_.model
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """A row that the model cannot give one risk, such as one with a level that it has never met, is refused."""
        check_is_fitted(self)
        scored = score(_frame(X), self.model_)
        risk = np.asarray(scored[f"{_NAME}_risk"].to_numpy(), dtype=np.float64)
        if len(lacking := np.flatnonzero(np.isnan(risk))):
            note = scored[f"{_NAME}_note"].to_numpy()[lacking[0]]
            raise InputError(
                f"Row {lacking[0]} has no risk: {note}. To allow for new levels, pool the rare ones."
            )
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])


def _frame(features: Any) -> Any:
    if is_pandas(features):
        return features.rename(columns=str)
    if isinstance(features, pl.DataFrame):
        return features
    array = np.asarray(features, dtype=np.float64)
    return pl.from_numpy(array, [f"x{column}" for column in range(array.shape[1])], orient="row")
