"""The two published ensembles that require the horizon and a bound on the gradients."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_count
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import REFUSED, Context
from untuned.core.vectors import add_scaled, copy, dot, fill, set_scaled
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, DomainPart, as_domain, get_initial_point
from untuned.domains.simplex import Simplex
from untuned.experts.prod_scores import ProdScores
from untuned.learners.gradient_bounds import scale_to_bound
from untuned.learners.universal.steps import (
    NewtonMetrics,
    compute_squared_distance,
    mix_points,
    take_step,
)
from untuned.learners.universal.surrogates import (
    compute_exp_concave_multiplier,
    write_strongly_convex_gradient,
)
from untuned.learners.universal.validation import (
    BOUND_EXCEEDED_MESSAGE,
    as_gradient_bound,
    validate_gradient_norm,
)


@part
class TwoStepMembers(NamedTuple):
    """Each member updates its auxiliary iterate in `anchors`, and predicts one step from there.

    Row 0 is the convex member. Each candidate curvature in `guesses` then has a strongly convex and
    an exp-concave row.
    """

    domain: DomainPart
    diameter: float
    guesses: Floats
    step_factor: float  # a strongly convex step is 2 / (1 + curvature * t / step_factor)
    metric_share: float  # an exp-concave metric grows by this fraction of curvature * h h'
    anchors: Floats
    points: Floats
    metrics: NewtonMetrics
    last_gradient: Floats
    variation: Floats
    rounds: Integers
    surrogate_scratch: Floats

    def compute_convex_step(self) -> float:
        return min(1.0, self.diameter / math.sqrt(1 + self.variation[0]))

    def take_two_steps(
        self, i: int, step_size: float, next_step_size: float, gradient: Floats
    ) -> None:
        take_step(self.domain, self.anchors[i], step_size, gradient, self.anchors[i])
        take_step(self.domain, self.anchors[i], next_step_size, gradient, self.points[i])

    def update_points(self, gradient: Floats, mixture: Floats, regrets: Floats) -> None:
        t = self.rounds[0] + 1
        surrogate_gradient = self.surrogate_scratch
        step_size = self.compute_convex_step()
        if t > 1:
            self.variation[0] += compute_squared_distance(gradient, self.last_gradient, 1.0)
        self.take_two_steps(0, step_size, self.compute_convex_step(), gradient)
        for k in range(len(self.guesses)):
            curvature, i = self.guesses[k], 1 + 2 * k
            growth = curvature / self.step_factor
            write_strongly_convex_gradient(
                gradient, curvature / 2, self.points[i], mixture, surrogate_gradient
            )
            self.take_two_steps(
                i, 2 / (1 + growth * t), 2 / (1 + growth * (t + 1)), surrogate_gradient
            )

            anchor = self.anchors[i + 1]
            multiplier = compute_exp_concave_multiplier(curvature / 2, regrets[i + 1])
            set_scaled(surrogate_gradient, multiplier, gradient)
            self.metrics.take_step(k, anchor, 1.0, surrogate_gradient, anchor)
            self.metrics.add_outer_product(
                k, math.sqrt(self.metric_share * curvature), surrogate_gradient
            )
            self.metrics.take_step(k, anchor, 1.0, surrogate_gradient, self.points[i + 1])
        copy(self.last_gradient, gradient)
        self.rounds[0] = t


@part
class TwoLayerPart(NamedTuple):
    members: TwoStepMembers
    meta: ProdScores
    on_simplex: bool
    gradient_bound: float
    pull: float  # the weight of the proximal term; 0 in the Bregman method
    spread: float  # bounds every instantaneous regret and hint
    point: Floats
    last_point: Floats
    guesses: Floats  # the hints for the next regrets
    gradient_scratch: Floats
    regrets_scratch: Floats
    weights_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        copy(out, self.point)

    def admit(self, context: Context, gradient: Floats) -> int:
        return validate_gradient_norm(
            self.gradient_bound, gradient, self.on_simplex, self.gradient_scratch
        )

    def learn(self, context: Context, gradient: Floats) -> None:
        gradient, points, meta = self.gradient_scratch, self.members.points, self.meta
        regrets, weights = self.regrets_scratch, self.weights_scratch
        add_scaled(gradient, self.pull, self.point)
        add_scaled(gradient, -self.pull, self.last_point)
        loss, log_member_count = dot(gradient, self.point), math.log(len(points))
        for i in range(len(points)):
            regrets[i] = loss - dot(gradient, points[i])
            meta.add_regret(i, regrets[i], self.guesses[i])
            meta.lower_rate(i, math.sqrt(log_member_count / (4 * self.spread**2 + meta.squares[i])))
        self.members.update_points(gradient, self.point, regrets)

        fill(self.guesses, 0.0)
        if self.pull > 0:
            self.guesses[0] = loss - dot(gradient, points[0])
        meta.compute_weights(self.guesses, weights)
        if self.pull == 0:
            losses = regrets
            for i in range(len(points)):
                losses[i] = dot(gradient, points[i])
            self.guesses[0] = meta.solve_first_hint(losses, weights)
        copy(self.last_point, self.point)
        mix_points(weights, points, self.point)


class _TwoLayer(Learner):
    """Base class of the two methods, which differ in the three constants below."""

    movement: ClassVar[float]
    step_factor: ClassVar[float]
    metric_share: ClassVar[float]
    refusals: ClassVar = {REFUSED: BOUND_EXCEEDED_MESSAGE}

    def __init__(
        self, domain: Domain, horizon: int, gradient_bound: float, *, start: ArrayLike | None = None
    ) -> None:
        point = get_initial_point(as_domain(domain, type(self).__name__), start)
        horizon, bound = as_count(horizon, "horizon"), as_gradient_bound(gradient_bound)
        curvatures = 2.0 ** np.arange((horizon - 1).bit_length() + 1) / horizon
        row_count, max_gradient_norm = 1 + 2 * len(curvatures), (1 + self.movement) * bound
        members = TwoStepMembers(
            domain.part,
            domain.diameter,
            curvatures,
            self.step_factor,
            self.metric_share,
            anchors=np.tile(point, (row_count, 1)),
            points=np.tile(point, (row_count, 1)),
            metrics=NewtonMetrics.create(domain, 1 + curvatures * max_gradient_norm**2 / 2),
            last_gradient=np.zeros(domain.dim),
            variation=np.zeros(1),
            rounds=np.zeros(1, np.int64),
            surrogate_scratch=np.zeros(domain.dim),
        )
        regret_range = max_gradient_norm * domain.diameter
        two_layer = TwoLayerPart(
            members,
            ProdScores.create_uniform(row_count, 1 / (8 * regret_range)),
            isinstance(domain, Simplex),
            bound,
            self.movement * bound / domain.diameter,
            regret_range,
            point,
            last_point=point.copy(),
            guesses=np.zeros(row_count),
            gradient_scratch=np.zeros(domain.dim),
            regrets_scratch=np.zeros(row_count),
            weights_scratch=np.zeros(row_count),
        )
        super().__init__(two_layer, domain.dim, domain)

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return scale_to_bound(gradients, self.part.gradient_bound), {}


class BregmanUniversal(_TwoLayer):
    """The method of Yan, Zhao and Zhou (NeurIPS 2024), with its published constants.

    It is here for reproduction. The constants suit gradients and a diameter near 1 and curvature
    up to 1, and `Universal` has far less regret on curved losses.

    Update: two-step optimistic descent on surrogates, for the convex class and for each candidate
    curvature ``2^j / horizon`` of the other two, mixed by Optimistic Adapt-ML-Prod.

    Guarantee: let ``V`` sum the squared changes of the gradient function. Up to the horizon, regret
    is of order ``sqrt(V)`` on convex losses, ``log(V) / lambda`` on strongly convex ones and
    ``d log(V) / alpha`` on exp-concave ones, up to ``log log`` factors, if they are smooth on the
    domain and a neighbourhood of it. It does not keep regret constant in games.

    Cost: ``O(d^2 log T)`` time and memory, and ``O(log T)`` projections a round.

    Parameters
    ----------
    domain : Domain
        The feasible set.
    horizon : int
        The number of rounds. Further rounds are accepted.
    gradient_bound : float
        Gradients with a larger norm are rejected.
    start : array_like, optional
        The initial point; the domain's centre by default.

    Examples
    --------
    >>> learner = BregmanUniversal(Ball(dim=2), horizon=100, gradient_bound=1.0)
    >>> learner.run([[0.6, 0.8]] * 100)[-1].round(2)
    array([-0.6, -0.8])
    """

    movement, step_factor, metric_share = 0.0, 1.0, 1 / 2

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(Ball(dim=3), horizon=60, gradient_bound=2.0)]


class MovementUniversal(_TwoLayer):
    """The method of Yu and Zhao, with its published constants.

    Update: that of `BregmanUniversal`, whose arguments it takes, but it adds
    ``gradient_bound / diameter * (x - last x)`` to each gradient and needs no fixed point.

    Guarantee: the three rates of `BregmanUniversal` up to the horizon, and constant regret in
    games between such learners.

    Cost: that of `BregmanUniversal`.

    Examples
    --------
    >>> learner = MovementUniversal(Ball(dim=2), horizon=100, gradient_bound=1.0)
    >>> learner.run([[0.6, 0.8]] * 100)[-1].round(2)
    array([-0.6, -0.8])
    """

    movement, step_factor, metric_share = 1.0, 2.0, 1 / 8

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(Ball(dim=3), horizon=60, gradient_bound=2.0)]
