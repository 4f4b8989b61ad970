"""The table models as scikit-learn estimators."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from untuned.core.arrays import Floats
from untuned.core.extras import require_extra
from untuned.core.learner import Learner
from untuned.integrations.support.sklearn_rows import PositionalEstimator
from untuned.quantiles.levels import as_one_level
from untuned.schema.columns import BadRowError, RowErrors
from untuned.schema.containers import collect_column, require_aligned_indexes
from untuned.schema.row_metadata import parse_weights
from untuned.schema.targets import parse_numeric_targets
from untuned.schema.values import is_missing
from untuned.tabular.classifier import Classifier
from untuned.tabular.regressor import Regressor

with require_extra("sklearn"):
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.utils import assert_all_finite, check_array, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted

__all__ = ["UntunedClassifier", "UntunedRegressor"]


def _broadcast_weights(sample_weight: Any, row_count: int) -> Any:
    """A scalar is the weight of every row."""
    is_scalar = np.isscalar(sample_weight) or getattr(sample_weight, "ndim", None) == 0
    return np.full(row_count, sample_weight) if is_scalar else sample_weight


class _Estimator(PositionalEstimator):
    """What the regressor and the classifier share: creating a model, and passing it rows."""

    model_: Any

    def __init__(
        self,
        *,
        linear: bool = False,
        learner: str | Callable[[int], Learner] | None = None,
        categorical: Iterable[str | int] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.linear, self.learner, self.categorical = linear, learner, categorical
        self.random_state = random_state

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # `partial_fit` changes `model_` in place

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Create a new model, and learn each row once, in an order drawn from `random_state`."""
        require_aligned_indexes(allow_other_labels=True, X=X, y=y, sample_weight=sample_weight)
        rows, targets = self._reset_model(X, y)
        row_count = rows.shape[0]
        order = check_random_state(self.random_state).permutation(row_count)
        targets = collect_column(targets, "y", row_count)[order]
        if sample_weight is not None:
            errors: RowErrors = []
            weights = _broadcast_weights(sample_weight, row_count)
            sample_weight = parse_weights(weights, row_count, errors, "sample_weight")[order]
            if errors:
                raise errors[0]
            if not sample_weight.any():
                raise ValueError("Every sample_weight is zero, so there is nothing to learn.")
        model = self._create_model(targets)
        try:
            model.learn_many(rows[order], targets, sample_weight)
        except BadRowError as error:
            raise BadRowError(int(order[error.row]), error.reason) from None
        self.model_ = model
        return self

    def _learn_incrementally(
        self, X: Any, y: ArrayLike, weights: ArrayLike | None, classes: Any
    ) -> None:
        require_aligned_indexes(allow_other_labels=True, X=X, y=y, sample_weight=weights)
        if hasattr(self, "model_"):
            rows, targets = self._validate_rows(X), self._validate_targets(y)
        else:
            rows, targets = self._reset_model(X, y)
            self.model_ = self._create_model(targets if classes is None else classes)
        self.model_.learn_many(rows, targets, _broadcast_weights(weights, len(targets)))

    def _reset_model(self, X: Any, y: ArrayLike) -> tuple[Any, NDArray[Any]]:
        """Discard any model, and record the columns of `X` as the expected ones."""
        if hasattr(self, "model_"):
            del self.model_
        return self._validate_first_rows(X), self._validate_targets(y)

    def _get_model_options(self) -> dict[str, Any]:
        categorical = self._resolve_categorical(self.categorical)
        return {"linear": self.linear, "learner": self.learner, "categorical": categorical}

    def _call_model(self, method_name: str, X: Any) -> Floats:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return getattr(self.model_, method_name)(self._validate_rows(X))  # type: ignore[no-any-return]

    def _validate_targets(self, y: ArrayLike | None) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        targets = np.asarray(y)
        if targets.ndim == 1 and self._are_plain_targets(targets):
            return targets
        return self._check_targets(column_or_1d(targets, warn=True))

    # What differs between regression and classification.

    def _create_model(self, labels: ArrayLike) -> Regressor | Classifier:
        raise NotImplementedError

    def _are_plain_targets(self, targets: NDArray[Any]) -> bool:
        """Return, cheaply, whether scikit-learn's slow checks would pass."""
        raise NotImplementedError

    def _check_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError


class UntunedRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`untuned.Regressor` for scikit-learn. It needs no scaler, encoder or imputer before it.

    Parameters
    ----------
    linear, learner
        As for `untuned.Regressor`.
    categorical : list of names or positions, optional
        Columns whose values are all categories. Words are categories without being listed.
    quantile : float, optional
        Predict this quantile in place of the mean.
    random_state : int, RandomState or None
        Decides the order in which `fit` takes the rows.

    Attributes
    ----------
    model_ : untuned.Regressor
        The model itself, to `explain` or `save`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) * [1e-6, 1e6]
    >>> y = X @ [1e6, 1e-6]
    >>> round(UntunedRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]), 2)
    1.0
    """

    model_: Regressor

    def __init__(
        self,
        *,
        linear: bool = False,
        learner: str | Callable[[int], Learner] | None = None,
        categorical: Iterable[str | int] | None = None,
        quantile: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        super().__init__(
            linear=linear, learner=learner, categorical=categorical, random_state=random_state
        )
        self.quantile = quantile

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn more rows, in their order. Any split into batches gives the same model."""
        self._learn_incrementally(X, y, sample_weight, None)
        return self

    def predict(self, X: Any) -> Floats:
        """Return each row's mean, or its `quantile`."""
        if self.quantile is None:
            return self._call_model("predict", X)
        return self._call_model("predict_quantiles", X)[:, 0]

    def _create_model(self, labels: ArrayLike) -> Regressor:
        level = as_one_level(self.quantile, "quantile")
        return Regressor(quantiles=None if level is None else [level], **self._get_model_options())

    def _are_plain_targets(self, targets: NDArray[Any]) -> bool:
        return targets.dtype.kind in "fiub" and bool(np.isfinite(targets).all())

    def _check_targets(self, targets: NDArray[Any]) -> Floats:
        if targets.dtype.kind in "OUSTmM":
            decimal_mark = self.model_.schema.decimal_mark if hasattr(self, "model_") else "."
            errors: RowErrors = []
            targets = parse_numeric_targets(targets, len(targets), decimal_mark, errors)
            if errors:
                raise errors[0]
        numbers: Floats = check_array(targets, ensure_2d=False, dtype=float, input_name="y")
        return numbers


class UntunedClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`untuned.Classifier` for scikit-learn, with the options of `UntunedRegressor` but `quantile`.

    Attributes
    ----------
    model_ : untuned.Classifier
        The model itself, to `explain` or `save`.
    classes_ : array
        The labels so far, sorted: the columns of `predict_proba`.

    Examples
    --------
    >>> X = np.arange(300).reshape(-1, 1) % 17
    >>> model = UntunedClassifier().fit(X, np.where(X[:, 0] > 8, "long", "short"))
    >>> model.predict([[2], [15]]).tolist()
    ['short', 'long']
    """

    model_: Classifier
    classes_: NDArray[Any]
    _columns: NDArray[Any]  # the index of each of `classes_` among the model's

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows, in their order. Any split into batches gives the same model.

        `classes` is read at the first call, and is optional: a new label may come at any time.
        """
        try:
            self._learn_incrementally(X, y, sample_weight, classes)
        finally:  # the rows before a bad one may have added a class
            if hasattr(self, "model_") and len(self.model_.classes) > len(self.classes_):
                dtype = object if self.classes_.dtype == object else None
                model_classes = np.array(self.model_.classes, dtype)
                self.classes_, self._columns = np.unique(model_classes, return_index=True)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probabilities, with a column for each of `classes_`."""
        return self._call_model("predict_proba", X).take(self._columns, axis=1)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        best_indexes = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best_indexes])

    def _create_model(self, labels: ArrayLike) -> Classifier:
        self.classes_ = np.unique(labels)
        self._columns = np.arange(len(self.classes_))
        return Classifier(self.classes_.tolist(), **self._get_model_options())

    def _are_plain_targets(self, targets: NDArray[Any]) -> bool:
        if targets.dtype.kind == "f":
            return bool(np.isfinite(targets).all() and (targets == targets.round()).all())
        if targets.dtype == object:
            return set(map(type, targets.tolist())) == {str}
        return targets.dtype.kind in "iubU"

    def _check_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        assert_all_finite(targets, input_name="y")
        if any(map(is_missing, targets)):
            raise ValueError("y has a missing label. Leave that row out.")
        check_classification_targets(targets)
        return targets
