"""Mirror descent in the ball of any norm."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, as_count, as_positive
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import dot, largest_size, set_scaled
from untuned.experts.multi_scale import MAX_SCALE
from untuned.learners.selection.norms import Norm, NormPart, as_norm
from untuned.learners.selection.radius_grid import BallLearner


@part
class MirrorDescentPart(NamedTuple):
    norm: NormPart
    convexity: float
    radius: float
    mirror: Floats  # the dual iterate, in the dual norm's unit ball
    direction: Floats  # the link of `mirror`, in the primal unit ball
    root_of_squares: Floats  # the root of the sum of squared dual gradient norms

    def play(self, context: Context, out: Floats) -> None:
        set_scaled(out, self.radius, self.direction)

    def admit(self, context: Context, gradient: Floats) -> int:
        return OK if largest_size(gradient) <= MAX_SCALE else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        dual_norm = self.norm.dual(gradient)
        if dual_norm == 0:
            return
        root = self.root_of_squares[0] = math.hypot(self.root_of_squares[0], dual_norm)
        step_scale = math.sqrt(2 * self.convexity)
        for i in range(len(gradient)):
            self.mirror[i] -= step_scale * (gradient[i] / root)
        self.norm.link(self.mirror, self.direction)
        # The link is homogeneous, so the Bregman projection scales both by the same factor.
        squared_norm = dot(self.mirror, self.direction)
        if squared_norm > 1:
            set_scaled(self.mirror, 1 / math.sqrt(squared_norm), self.mirror)
            set_scaled(self.direction, 1 / math.sqrt(squared_norm), self.direction)


class MirrorDescent(BallLearner):
    """Mirror descent in a ball of any norm, with a step size set by the gradients so far.

    If you do not know the radius, use `ParameterFreeMirrorDescent`.

    Update: ``m <- m - sqrt(2 * lam / V) * g``, scaled to dual norm at most 1. The prediction is
    ``radius * link(m)``. ``V`` sums the gradients' squared dual norms; ``lam`` is the convexity.

    Guarantee: after any round, regret against every point of the ball is at most
    ``radius * sqrt(8 * V / lam)``.

    Cost: one dual norm and one link a round, which for lp is ``O(d)``; ``O(d)`` memory.

    Parameters
    ----------
    dim : int
    norm : float or Norm
        A number from 1 to 2 is the p of an lp norm.
    radius : float

    Examples
    --------
    >>> learner = MirrorDescent(dim=2, norm=1.1)
    >>> _ = learner.run([[-1.0, -0.5]] * 20)
    >>> learner.predict().round(3)
    array([1.   , 0.001])
    """

    refusals: ClassVar[Mapping[int, str]] = {
        REFUSED: "its sums would overflow. Divide the loss by a constant."
    }

    def __init__(self, dim: int, norm: Norm | float = 2, radius: float = 1.0) -> None:
        dim, self.radius = as_count(dim, "dim"), as_positive(radius, "radius")
        self.norm = as_norm(norm, dim)
        mirror, direction = np.zeros((2, dim))
        descent = MirrorDescentPart(
            self.norm.part, self.norm.convexity, self.radius, mirror, direction, np.zeros(1)
        )
        super().__init__(descent, dim)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(dim=3, radius=4.0), cls(dim=5, norm=1.1, radius=5.0)]

    def compute_min_radius(self, point: Floats) -> float | None:
        return float(self.norm.part.primal(point)) if hasattr(self.norm.part, "primal") else None

    def compute_ball_bound(self) -> float:
        return float(
            self.radius * self.part.root_of_squares[0] * math.sqrt(8 / self.norm.convexity)
        )
