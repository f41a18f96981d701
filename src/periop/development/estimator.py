"""`develop` as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from periop.arrays import FloatArray
from periop.development.design.hierarchies import CodeSystem
from periop.development.job import develop
from periop.development.methods.registry import KINDS, owners_of
from periop.errors import InputError
from periop.messages import Setting
from periop.options import spelled_out
from periop.scoring.score import score
from periop.tables.formats.frames import is_pandas
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.shared import shared_input_called

_OUTCOME, _NAME = "periop outcome", "periop_estimator"


class RiskClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`develop` without its own validation, for pipelines, cross-validation and grid searches.

    Every column of X is a predictor; an array's are called x0, x1 and so on. Missing values are allowed, and a data
    frame may hold categories. The keywords are `develop`'s. Those of other methods are ignored, so that one grid can
    hold several methods. The second of the two sorted classes is the event.

    After fitting, ``model_`` is an ordinary model, and ``result_`` is what `develop` returned.
    """

    @spelled_out(*KINDS)
    def __init__(
        self,
        method: str = "logistic",
        categorical: Sequence[str] = (),
        *,
        codes: Mapping[str, CodeSystem] | None = None,
        max_missing: float | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.method, self.categorical, self.codes = method, categorical, codes
        self.max_missing, self.seed = max_missing, seed
        for name in filter(owners_of, self._get_param_names()):
            setattr(self, name, options.get(name))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.input_tags.allow_nan = False, True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        frame, y = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, y)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, outcome = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                "estimator.classes",
                "Only binary classification is supported. The outcome has {count} class{es}.",
                count=len(self.classes_),
                es="es" * (len(self.classes_) > 1),
            )
        table = (
            frame.assign(**{_OUTCOME: outcome})
            if is_pandas(frame)
            else frame.with_columns(pl.Series(_OUTCOME, outcome))
        )
        options = {
            name: value
            for name, value in self.get_params().items()
            if self.method in (owners_of(name) or [self.method])
        }
        # A row is what the caller says it is: resampling repeats rows on purpose.
        self.result_ = develop(
            table, _OUTCOME, list(frame.columns), name=_NAME, validation="none", duplicates="keep", **options
        )
        self.model_ = self.result_.model
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """A row that the model cannot give one risk, such as one with a level that it has never met, is refused."""
        check_is_fitted(self)
        scored = score(self._frame(X, reset=False), self.model_)
        risk = np.asarray(scored[f"{_NAME}_risk"].to_numpy(), dtype=np.float64)
        if len(lacking := np.flatnonzero(np.isnan(risk))):
            raise InputError(
                "estimator.no_risk",
                "Row {row} has no risk: {note}.",
                "To allow for new levels, pool the rare ones with {option}.",
                row=int(lacking[0]),
                note=scored[f"{_NAME}_note"].to_numpy()[lacking[0]],
                option=Setting("pool"),
            )
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def _frame(self, features: Any, *, reset: bool) -> Any:
        """The features under the names that they were fitted by."""
        is_frame = is_pandas(features) or isinstance(features, pl.DataFrame)
        features = validate_data(
            self,
            features,
            reset=reset,
            skip_check_array=is_frame,
            dtype=np.float64,
            ensure_all_finite="allow-nan",
        )
        if reset:
            self._names = [f"x{column}" for column in range(self.n_features_in_)]
            if hasattr(self, "feature_names_in_"):
                self._names = [_name_of(features[name].to_numpy(), name) for name in self.feature_names_in_]
        names = self._names
        if is_pandas(features):
            return features.set_axis(names, axis="columns")
        return pl.DataFrame(features, names, orient=None if is_frame else "row")


def _name_of(values: NDArray[Any], name: str) -> str:
    """An age that a pipeline has standardised, or scaled to 0 to 1, must not be held to the limits of an age."""
    known = shared_input_called(name)
    if not (isinstance(known, NumberInput) and known.min >= 0 and values.dtype.kind == "f"):
        return name
    return f"scaled {name}" if (values < 0).mean() > 0.1 or not (values > 1).any() else name
