"""Projected gradient descent, the baseline that the other learners are measured against."""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import copy, norm
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, DomainPart, as_domain


@part
class GradientDescentPart(NamedTuple):
    domain: DomainPart
    diameter: float
    point: Floats
    root_of_squares: Floats
    root_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        copy(out, self.point)

    def admit(self, context: Context, gradient: Floats) -> int:
        self.root_scratch[0] = math.hypot(self.root_of_squares[0], norm(gradient))
        return OK if math.isfinite(2 * self.diameter * self.root_scratch[0]) else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        root = self.root_of_squares[0] = self.root_scratch[0]
        if root > 0:
            step_scale = self.diameter / math.sqrt(2)
            for i in range(len(gradient)):  # divide, since 1 / root can overflow
                self.point[i] -= step_scale * (gradient[i] / root)
            self.domain.project(self.point, self.point)


class GradientDescent(Learner):
    """Projected gradient descent that sets its step size from the gradients so far.

    Update: ``x <- project(x - D * g / sqrt(2 * S))``, where ``D`` is the domain's diameter and
    ``S`` sums ``|g|^2`` over the rounds so far, this one included.

    Guarantee: after any round, regret against every point of the domain is at most
    ``D * sqrt(2 * S)``. It has no fast rates on easy data.

    Cost: ``O(d)`` time and one projection per round; ``O(d)`` memory.

    Parameters
    ----------
    domain : Domain
        Contains every prediction. The first prediction is its centre.

    Examples
    --------
    >>> learner = GradientDescent(Ball(dim=2, radius=1.0))
    >>> learner.update([3.0, 4.0])
    >>> learner.predict()
    array([-0.6, -0.8])
    """

    refusals: ClassVar = {REFUSED: "its regret would overflow. Scale the losses down."}

    def __init__(self, domain: Domain) -> None:
        as_domain(domain, "GradientDescent")
        descent = GradientDescentPart(
            domain.part, domain.diameter, domain.centre.copy(), np.zeros(1), np.zeros(1)
        )
        super().__init__(descent, domain.dim, domain)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(Ball(dim=3, radius=2.0))]

    def bound(self, comparator: Floats) -> float:
        return float(math.sqrt(2) * self.part.diameter * self.part.root_of_squares[0])
