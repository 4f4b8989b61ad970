"""Standard losses. A part with no parameter has an unused field, since Numba needs one."""

import math
from typing import NamedTuple

from untuned.core.arrays import as_floats
from untuned.core.parts import part
from untuned.losses.loss import Loss
from untuned.losses.pinball import compute_pinball_loss, compute_pinball_slope


@part
class SquaredPart(NamedTuple):
    unused: float = 0.0

    def value(self, prediction: float, target: float) -> float:
        return (prediction - target) ** 2

    def slope(self, prediction: float, target: float) -> float:
        return 2 * (prediction - target)


class Squared(Loss):
    """``(prediction - target)^2``, which the mean minimises.

    Examples
    --------
    >>> Squared().value([8.0, 13.0], 10.0)
    array([4., 9.])
    """

    def __init__(self) -> None:
        super().__init__(SquaredPart())


@part
class AbsolutePart(NamedTuple):
    unused: float = 0.0

    def value(self, prediction: float, target: float) -> float:
        return abs(prediction - target)

    def slope(self, prediction: float, target: float) -> float:
        return 1.0 if prediction > target else -1.0 if prediction < target else 0.0


class Absolute(Loss):
    """``|prediction - target|``, which the median minimises. Its subgradient at `target` is 0.

    Examples
    --------
    >>> Absolute().slope([8.0, 10.0, 13.0], 10.0)
    array([-1.,  0.,  1.])
    """

    def __init__(self) -> None:
        super().__init__(AbsolutePart())


@part
class PinballPart(NamedTuple):
    level: float

    def value(self, prediction: float, target: float) -> float:
        return float(compute_pinball_loss(prediction - target, self.level))

    def slope(self, prediction: float, target: float) -> float:
        return compute_pinball_slope(prediction - target, self.level)


class Pinball(Loss):
    """The quantile loss: `level` per unit of underprediction, ``1 - level`` per unit over.

    Examples
    --------
    >>> Pinball(0.9).value([8.0, 12.0], 10.0)
    array([1.8, 0.2])
    """

    def __init__(self, level: float) -> None:
        self.level = float(as_floats(level, "level", ()))
        if not 0 < self.level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        super().__init__(PinballPart(self.level))


@part
class HingePart(NamedTuple):
    unused: float = 0.0

    def value(self, prediction: float, target: float) -> float:
        return max(1 - target * prediction, 0.0)

    def slope(self, prediction: float, target: float) -> float:
        return -target if target * prediction < 1 else 0.0


class Hinge(Loss):
    """``max(0, 1 - target * prediction)`` for labels -1 and 1. Its subgradient at margin 1 is 0.

    Examples
    --------
    >>> Hinge().value([-0.5, 0.5, 2.0], 1)
    array([1.5, 0.5, 0. ])
    """

    is_classification = True

    def __init__(self) -> None:
        super().__init__(HingePart())


@part
class LogisticPart(NamedTuple):
    unused: float = 0.0

    def value(self, prediction: float, target: float) -> float:
        margin = target * prediction
        return max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))

    def slope(self, prediction: float, target: float) -> float:
        margin = target * prediction
        odds = math.exp(-abs(margin))
        return -target * (odds if margin > 0 else 1.0) / (1 + odds)


class Logistic(Loss):
    """``log(1 + exp(-target * prediction))`` for labels -1 and 1: the log loss of log-odds.

    Examples
    --------
    >>> Logistic().slope(0.0, [-1, 1])
    array([ 0.5, -0.5])
    """

    is_classification = True

    def __init__(self) -> None:
        super().__init__(LogisticPart())
