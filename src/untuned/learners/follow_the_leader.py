"""Follow the Leader: fast rates on a strongly convex set, but no worst-case guarantee."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import add_scaled, copy, norm
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, DomainPart, as_domain
from untuned.domains.simplex import Simplex


@part
class FollowTheLeaderPart(NamedTuple):
    domain: DomainPart
    diameter: float
    point: Floats
    total: Floats
    rounds: Integers
    #: The stability term of the regret bound: it sums a bound on the cost of each leader change.
    instability: Floats
    growth: Floats
    total_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        copy(out, self.point)

    def admit(self, context: Context, gradient: Floats) -> int:
        copy(self.total_scratch, self.total)
        add_scaled(self.total_scratch, 1.0, gradient)
        return OK if math.isfinite(2 * self.diameter * norm(self.total_scratch)) else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        copy(self.total, self.total_scratch)
        self.domain.lowest_along(self.total, self.point)
        gradient_norm, total_norm = norm(gradient), norm(self.total)
        self.rounds[0] += 1
        self.instability[0] += (
            gradient_norm * (gradient_norm / total_norm)
            if gradient_norm < total_norm
            else total_norm
        )
        growth = total_norm / self.rounds[0]
        self.growth[0] = min(growth, self.growth[0]) if self.rounds[0] > 1 else growth


class FollowTheLeader(Learner):
    """Predicts the minimiser of the cumulative linearised loss.

    Use it for linear losses with a non-zero mean. Otherwise its regret can grow linearly in the
    number of rounds; MetaGrad is nearly as fast on such data, and has a worst-case bound.

    Update: ``x <- lowest_along(G)``, where ``G`` sums the gradients so far.

    Guarantee: on a set that is strongly convex with Euclidean modulus ``c``, regret is at most
    ``(2 / c) * sum(min(|g|^2 / |G|, |G|))``. For ``|g| <= 1`` that is at most
    ``2 * (1 + log(T)) / (c * growth)``: the rate of Huang, Lattimore, György and Szepesvári
    (2017), with our own constants. On other sets no bound is proved.

    Cost: ``O(d)`` time and one linear minimisation per round; ``O(d)`` memory.

    Parameters
    ----------
    domain : Domain
        Contains every prediction. The first prediction is its centre.

    Examples
    --------
    >>> learner = FollowTheLeader(Ball(dim=2))
    >>> learner.run([[3.0, 0.0], [0.0, 4.0]])
    array([[ 0.,  0.],
           [-1.,  0.]])
    >>> learner.predict(), learner.growth
    (array([-0.6, -0.8]), 2.5)
    """

    refusals: ClassVar = {REFUSED: "the sum of the losses would overflow. Scale them down."}

    def __init__(self, domain: Domain) -> None:
        dim = as_domain(domain, "FollowTheLeader").dim
        leader = FollowTheLeaderPart(
            domain.part,
            domain.diameter,
            point=domain.centre.copy(),
            total=np.zeros(dim),
            rounds=np.zeros(1, np.int64),
            instability=np.zeros(1),
            growth=np.zeros(1),
            total_scratch=np.zeros(dim),
        )
        super().__init__(leader, dim, domain)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(Ball(dim=3, radius=2.0)), cls(Simplex(3))]

    @property
    def growth(self) -> float:
        """The minimum norm of the mean gradient over all rounds. Near 0, regret is large."""
        return float(self.part.growth[0])

    def bound(self, comparator: Floats) -> float | None:
        curvature = self.domain.curvature
        modulus = curvature.euclidean_modulus(self.dim) if curvature else 0.0
        return float(2 * self.part.instability[0] / modulus) if modulus else None

    def promises_bound(self, comparator: Any) -> bool:
        """Return whether the domain is strongly convex, as the regret bound requires."""
        curvature = self.domain.curvature
        return curvature is not None and curvature.power == 2 and curvature.modulus > 0
