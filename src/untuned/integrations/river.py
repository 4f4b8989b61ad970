"""The table models as River estimators."""

import copy
import pickle
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import as_count
from untuned.core.extras import require_extra
from untuned.core.learner import Learner
from untuned.integrations.support.delayed_replay import DelayedReplay
from untuned.schema.targets import Label
from untuned.tabular.classifier import Classifier
from untuned.tabular.model import TableModel
from untuned.tabular.regressor import Regressor

with require_extra("river"):
    from river import base
    from river.conf.interval import Interval
    from river.utils.dataframe import into_frame, to_native_frame, to_native_series

__all__ = ["UntunedClassifier", "UntunedRegressor"]


def _copy_to_list(values: Iterable[Any] | None) -> Any:
    """River copies and reuses an argument, which an iterator or a dict view does not allow."""
    return values if values is None or isinstance(values, str) else list(values)


class _Adapter:
    """River's `clone` copies each attribute separately, so no two may refer to one model."""

    model: Any
    linear: bool
    learner: str | Callable[[int], Learner] | None
    delay: int
    categorical: Iterable[Any] | None

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new estimator, which with `include_attributes` has learned what this one has."""
        for name, value in (new_params or {}).items() if include_attributes else ():
            if not np.array_equal(value, current := getattr(self, name)):
                raise ValueError(
                    f"include_attributes=True keeps a model built with {name}={current!r}, so it "
                    f"cannot apply {name}={value!r}. Omit include_attributes to start a new model."
                )
        return super().clone(new_params, include_attributes)  # type: ignore[misc, no-any-return]

    def _get_params(self) -> dict[str, Any]:
        parameters: dict[str, Any] = super()._get_params()  # type: ignore[misc]
        # River's clone looks into any tuple, and fails on an empty one.
        return {name: list(v) if isinstance(v, tuple) else v for name, v in parameters.items()}

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count would follow a compiled loop's references through the interpreter."""
        return len(pickle.dumps((self.model, self._replay)))

    def _learn_one(self, x: dict[Any, Any], y: Any, w: float) -> None:
        if self._replay:
            self._replay.learn_one(self.model, x, y, w)
        else:
            self.model.learn_one(x, y, w)

    def _learn_many(self, X: Any, y: Any, w: Any) -> None:
        weights = np.full(len(y), w) if np.isscalar(w) else w
        if self._replay:
            self._replay.learn_many(self.model, X, y, weights)
        else:
            self.model.learn_many(X, y, weights)

    def _create_model(self, model_class: Callable[..., TableModel], **options: Any) -> None:
        categorical = () if self.categorical is None else self.categorical
        options |= {"linear": self.linear, "learner": self.learner, "categorical": categorical}
        self.model = model_class(**options)
        self._replay: DelayedReplay | None = None
        if as_count(self.delay, "delay", minimum=0) > 1:
            self._replay = DelayedReplay(model_class(delay=self.delay - 1, **options))


class UntunedRegressor(_Adapter, base.Regressor):
    """`untuned.Regressor` for River. It needs no scaler, encoder or imputer before it.

    Parameters
    ----------
    linear, learner, categorical, quantiles, interval
        As for `untuned.Regressor`.
    delay : int
        How many rows late the labels come, as `progressive_val_score` counts them: the label of
        row ``t`` is there for predicting row ``t + delay``. Each label is still learned at once.

    Attributes
    ----------
    model : untuned.Regressor
        The model itself, to `explain`, `save`, or `predict` unrelated rows.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = UntunedRegressor()
    >>> evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 0.25
    True
    """

    model: Regressor

    def __init__(
        self,
        *,
        linear: bool = False,
        learner: str | Callable[[int], Learner] | None = None,
        delay: int = 0,
        categorical: Iterable[Any] | None = None,
        quantiles: ArrayLike | None = None,
        interval: float | None = None,
    ) -> None:
        self.linear, self.learner, self.delay = linear, learner, delay
        self.categorical = _copy_to_list(categorical)
        self.quantiles, self.interval = quantiles, interval
        self._create_model(Regressor, quantiles=quantiles, interval=interval)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn a row of weight `w`."""
        self._learn_one(x, y, w)

    def learn_many(self, X: Any, y: Any, w: ArrayLike | None = None) -> None:
        """Learn a frame's rows, exactly as `learn_one` would in turn."""
        self._learn_many(X, y, w)

    @overload
    def predict_one(self, x: dict[Any, Any], with_interval: Literal[False] = False) -> float: ...
    @overload
    def predict_one(self, x: dict[Any, Any], with_interval: Literal[True]) -> Interval: ...
    def predict_one(self, x: dict[Any, Any], with_interval: bool = False) -> float | Interval:
        """Predict the row that comes next, or its interval, as the models of `river.conf` do."""
        if with_interval:
            return Interval(*self.model.predict_interval_one(x))
        return self.model.predict_one(x)

    def predict_quantiles_one(self, x: dict[Any, Any]) -> dict[float, float]:
        """Return the next row's `quantiles`, by level."""
        return self.model.predict_quantiles_one(x)

    def predict_many(self, X: Any) -> Any:
        """Return `predict_one` of each of a frame's rows, as a series."""
        frame = into_frame(X)
        predictions = np.fromiter(map(self.model.predict_one, frame.iter_rows(named=True)), float)
        return to_native_series(predictions, name=None, like=frame)


class UntunedClassifier(_Adapter, base.Classifier):
    """`untuned.Classifier` for River, for any number of classes.

    Parameters
    ----------
    classes : list, optional
        Labels to expect from the start. By default, False and True if the first is a boolean.
    linear, learner, delay, categorical
        As for `UntunedRegressor`.

    Attributes
    ----------
    model : untuned.Classifier
        The model itself, to `explain`, `save`, or `predict` unrelated rows.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.Phishing(), UntunedClassifier(), metrics.Accuracy())
    Accuracy: 9...%
    """

    model: Classifier

    def __init__(
        self,
        classes: Iterable[Label] | None = None,
        *,
        linear: bool = False,
        learner: str | Callable[[int], Learner] | None = None,
        delay: int = 0,
        categorical: Iterable[Any] | None = None,
    ) -> None:
        self.linear, self.learner, self.delay = linear, learner, delay
        self.classes, self.categorical = _copy_to_list(classes), _copy_to_list(categorical)
        self._create_model(Classifier, classes=self.classes)
        self._has_classes = bool(self.model.classes)

    @property
    def _multiclass(self) -> bool:
        return True

    def _declare_boolean_classes(self, labels: Iterable[Any]) -> None:
        """With one boolean class a model is certain of it, which River's log loss penalizes."""
        self._has_classes = bool(self.model.classes)
        first_label = next((label for label in labels if label is not None), None)
        if not self._has_classes and isinstance(first_label, bool | np.bool_):
            self._create_model(Classifier, classes=[False, True])

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn a row of weight `w`."""
        if not self._has_classes:
            self._declare_boolean_classes([y])
        self._learn_one(x, y, w)

    def learn_many(self, X: Any, y: Any, w: ArrayLike | None = None) -> None:
        """Learn a frame's rows, exactly as `learn_one` would in turn."""
        if not self._has_classes:
            self._declare_boolean_classes(y)
        self._learn_many(X, y, w)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Return each class's probability for the row that comes next; empty before any class."""
        return self.model.predict_proba_one(x)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        """Return the most probable class for the row that comes next; None before any class."""
        return self.model.predict_one(x)

    def predict_proba_many(self, X: Any) -> Any:
        """Return `predict_proba_one` of each of a frame's rows, with a column for each class."""
        frame = into_frame(X)
        rows = list(map(self.model.predict_proba_one, frame.iter_rows(named=True)))
        columns = {label: [row.get(label, 0.0) for row in rows] for label in self.model.classes}
        return to_native_frame(columns, like=frame)

    def predict_many(self, X: Any) -> Any:
        """Return `predict_one` of each of a frame's rows, as a series."""
        frame = into_frame(X)
        labels = list(map(self.model.predict_one, frame.iter_rows(named=True)))
        return to_native_series(labels, name=None, like=frame)
