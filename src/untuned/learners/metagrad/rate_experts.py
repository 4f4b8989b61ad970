"""The experts under MetaGrad's controller. Each has one fixed learning rate and one slot."""

import math
from typing import NamedTuple, Protocol

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.vectors import add_scaled, dot, set_scaled
from untuned.learners.metagrad.covariances import Covariances


class RateExperts(Protocol):
    def reset(self, slot: int) -> None:
        """Initialise a new expert in `slot`."""

    def update_point(
        self,
        slot: int,
        rate: float,
        gradient: Floats,
        regret: float,
        mixture: Floats,
        point: Floats,
    ) -> float:
        """Update the expert's `point`, and return the step's stability term in the regret bound.

        `gradient` is taken at the controller's `mixture`, and `regret` is
        ``r = gradient @ (mixture - point)``.
        """


@part
class NewtonExperts(NamedTuple):
    """Exponential weights from a Gaussian prior, on the loss ``-eta r + (eta r)^2``."""

    covariances: Covariances
    row_scratch: Floats
    product_scratch: Floats

    def reset(self, slot: int) -> None:
        self.covariances.reset(slot)

    def update_point(
        self,
        slot: int,
        rate: float,
        gradient: Floats,
        regret: float,
        mixture: Floats,
        point: Floats,
    ) -> float:
        row, product = self.row_scratch, self.product_scratch
        set_scaled(row, math.sqrt(2) * rate, gradient)
        coefficient = math.sqrt(0.5) * (1 - 2 * rate * regret)
        leverage = self.covariances.add_row(slot, row, product)
        add_scaled(point, -coefficient, product)
        return coefficient**2 * leverage / 2


@part
class IsotropicExperts(NamedTuple):
    """Gradient descent on the strongly convex loss ``-eta r + eta^2 |g|^2 |point - mixture|^2``."""

    variance: float
    precisions: Floats
    gradient_scratch: Floats

    def reset(self, slot: int) -> None:
        self.precisions[slot] = 1 / self.variance

    def update_point(
        self,
        slot: int,
        rate: float,
        gradient: Floats,
        regret: float,
        mixture: Floats,
        point: Floats,
    ) -> float:
        surrogate_gradient = self.gradient_scratch
        set_scaled(surrogate_gradient, rate, gradient)
        curvature = 2 * dot(surrogate_gradient, surrogate_gradient)
        for i in range(len(surrogate_gradient)):
            surrogate_gradient[i] += curvature * (point[i] - mixture[i])
        self.precisions[slot] += curvature
        add_scaled(point, -1 / self.precisions[slot], surrogate_gradient)
        return float(dot(surrogate_gradient, surrogate_gradient) / (2 * self.precisions[slot]))
