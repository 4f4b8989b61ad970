"""The base class of losses, and the interface of their compiled parts."""

import math
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.config import Configurable
from untuned.core.loops import Loop


class LossPart(Protocol):
    """The compiled operations that every loss implements."""

    def value(self, prediction: float, target: float) -> float:
        """Return the loss."""

    def slope(self, prediction: float, target: float) -> float:
        """Return the derivative in `prediction`, or a subgradient where there is none."""


@Loop
def _evaluate_loss(
    loss: LossPart, predictions: Floats, targets: Floats, values: Floats, derivatives: Floats
) -> None:
    for t in range(len(predictions)):
        values[t] = loss.value(predictions[t], targets[t])
        derivatives[t] = loss.slope(predictions[t], targets[t])


class Loss(Configurable):
    """A convex function of a prediction, for each target. A subclass passes in its part."""

    #: Whether the targets are the labels -1 and 1, and the prediction a score for 1.
    is_classification: ClassVar[bool] = False

    def __init__(self, part: LossPart) -> None:
        self.part = part

    def value(self, predictions: ArrayLike, targets: ArrayLike) -> Floats:
        """Return the loss of each prediction."""
        return self._compute_values_and_derivatives(predictions, targets)[0]

    def slope(self, predictions: ArrayLike, targets: ArrayLike) -> Floats:
        """Return the derivative of the loss at each prediction."""
        return self._compute_values_and_derivatives(predictions, targets)[1]

    def as_targets(self, targets: ArrayLike, shape: tuple[int, ...]) -> Floats:
        """Return `targets` as floats, if they are valid for this loss."""
        values = as_floats(targets, "The targets", shape)
        if self.is_classification and (invalid := values[np.abs(values) != 1]).size:
            raise ValueError(
                f"{self!r} requires the labels -1 and 1; got the target {invalid[0]:g}. For "
                "labels 0 and 1, pass 2 * y - 1."
            )
        return values

    def _compute_values_and_derivatives(
        self, predictions: ArrayLike, targets: ArrayLike
    ) -> tuple[Floats, Floats]:
        scores = as_floats(predictions, "The predictions", np.shape(predictions))
        labels = self.as_targets(targets, np.shape(targets))
        shape = np.broadcast_shapes(scores.shape, labels.shape)
        values, derivatives = np.empty((2, math.prod(shape)))
        scores, labels = (np.broadcast_to(array, shape).flatten() for array in (scores, labels))
        _evaluate_loss(self.part, scores, labels, values, derivatives)
        return values.reshape(shape)[()], derivatives.reshape(shape)[()]


def as_value_and_gradient(result: Any, name: str) -> tuple[Any, Any]:
    """Return the `result` of the user's function `name`, if it is a pair."""
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise ValueError(f"{name} must return (value, gradient); got {result!r}.")
    return result[0], result[1]
