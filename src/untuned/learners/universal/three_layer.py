"""Three layers with cascaded stability corrections: a reconstruction of the NeurIPS 2023 method."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_count
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import REFUSED, Context
from untuned.core.vectors import copy, dot, set_scaled
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, DomainPart, as_domain, get_initial_point
from untuned.domains.simplex import Simplex
from untuned.experts.msmwc import CorrectedWeights
from untuned.learners.gradient_bounds import scale_to_bound
from untuned.learners.universal.steps import (
    NewtonMetrics,
    compute_squared_distance,
    make_optimistic,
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


class PresetConstants(NamedTuple):
    top_rate: float
    correction: float  # the penalty on a member's squared hint error
    movement_penalty: float  # the penalty on its squared movement
    initial_inverse_step: float  # every base learner's initial inverse step size


# The corrections cancel if top_rate <= min(1/64, 1/(6 movement_penalty)) and
# initial_inverse_step > 8 movement_penalty.
PRESETS = {
    "safe": PresetConstants(1 / 64, 16.0, 1.0, 12.0),
    "fast": PresetConstants(1.0, 1.0, 0.1, 1.0),
}


@part
class StabilisedMembers(NamedTuple):
    """Row 0 is the convex member; each level then has a strongly convex and an exp-concave row."""

    domain: DomainPart
    diameter: float
    stiffness: float  # the initial inverse step size
    points: Floats
    hints: Floats
    moves: Floats  # each member's last squared movement, in units of the diameter
    metrics: NewtonMetrics
    surprises: Floats  # the convex member's sum of squared hint errors
    rounds: Integers
    surrogate_scratch: Floats
    new_point_scratch: Floats

    def update_points(self, gradient: Floats, mixture: Floats, losses: Floats) -> None:
        surrogate_gradient = self.surrogate_scratch
        new_point = self.new_point_scratch
        diameter = self.diameter
        self.rounds[0] += 1
        self.surprises[0] += compute_squared_distance(gradient, self.hints[0], 1.0)
        for i in range(len(self.points)):
            point, level = self.points[i], (i - 1) // 2
            curvature = 2 * 0.5**level if i else 0.0
            if i and i % 2 == 0:
                multiplier = compute_exp_concave_multiplier(curvature, -losses[i])
                set_scaled(surrogate_gradient, multiplier, gradient)
                make_optimistic(surrogate_gradient, self.hints[i])
                self.metrics.add_outer_product(level, math.sqrt(curvature), gradient)
                self.metrics.take_step(level, point, diameter, surrogate_gradient, new_point)
            else:
                write_strongly_convex_gradient(
                    gradient, curvature / diameter, point, mixture, surrogate_gradient
                )
                make_optimistic(surrogate_gradient, self.hints[i])
                growth = curvature * self.rounds[0] if i else math.sqrt(2 * self.surprises[0])
                step_size = diameter / (self.stiffness + growth)
                take_step(self.domain, point, step_size, surrogate_gradient, new_point)
            self.moves[i] = compute_squared_distance(new_point, point, diameter)
            copy(point, new_point)


@part
class CorrectionLayer(NamedTuple):
    """Mixes the layer below, with the last losses as hints and a penalty on movement."""

    rule: CorrectedWeights
    move_price: float
    weights: Floats
    penalised_losses_scratch: Floats

    def add_movement_penalty(self, losses: Floats, movements: Floats) -> None:
        for i in range(len(losses)):
            self.penalised_losses_scratch[i] = losses[i] + self.move_price * movements[i]

    def update_weights(self, row: int, losses: Floats, errors: Floats, movements: Floats) -> None:
        self.add_movement_penalty(losses, movements)
        self.rule.update_weights(row, self.penalised_losses_scratch, errors)

    def write_mixture(
        self, row: int, losses: Floats, movements: Floats, points: Floats, out: Floats
    ) -> None:
        self.add_movement_penalty(losses, movements)
        self.rule.compute_weights(row, self.penalised_losses_scratch, self.weights[row])
        mix_points(self.weights[row], points, out)


@part
class CorrectedUniversalPart(NamedTuple):
    """Gradients are in units of their bound, and losses in that times the diameter."""

    members: StabilisedMembers
    middle: CorrectionLayer
    top: CorrectionLayer
    on_simplex: bool
    gradient_bound: float
    point: Floats
    middle_points: Floats
    middle_moves: Floats
    losses: Floats
    gradient_scratch: Floats
    errors_scratch: Floats
    middle_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        copy(out, self.point)

    def admit(self, context: Context, gradient: Floats) -> int:
        return validate_gradient_norm(
            self.gradient_bound, gradient, self.on_simplex, self.gradient_scratch
        )

    def learn(self, context: Context, gradient: Floats) -> None:
        members, gradient = self.members, self.gradient_scratch
        losses, errors = self.losses, self.errors_scratch
        middle_losses, middle_errors = self.middle_scratch[0], self.middle_scratch[1]
        set_scaled(gradient, 1 / self.gradient_bound, gradient)
        mixture_loss = dot(gradient, self.point)
        for i in range(len(losses)):
            loss = (dot(gradient, members.points[i]) - mixture_loss) / members.diameter
            losses[i], errors[i] = loss, loss - losses[i]
        for k in range(len(middle_losses)):
            middle_losses[k] = dot(self.middle.weights[k], losses)
            middle_errors[k] = dot(self.middle.weights[k], errors)
            self.middle.update_weights(k, losses, errors, members.moves)
        self.top.update_weights(0, middle_losses, middle_errors, self.middle_moves)

        members.update_points(gradient, self.point, losses)
        new_point = members.new_point_scratch
        for k in range(len(middle_losses)):
            self.middle.write_mixture(k, losses, members.moves, members.points, new_point)
            self.middle_moves[k] = compute_squared_distance(
                new_point, self.middle_points[k], members.diameter
            )
            copy(self.middle_points[k], new_point)
            middle_losses[k] = dot(self.middle.weights[k], losses)
        self.top.write_mixture(0, middle_losses, self.middle_moves, self.middle_points, self.point)


def _create_layer(
    prior: Floats, rates: Floats, correction: float, movement_penalty: float
) -> CorrectionLayer:
    weights = prior / prior.sum(axis=1, keepdims=True)
    rule = CorrectedWeights.create(weights, rates, correction)
    return CorrectionLayer(rule, movement_penalty, weights, np.zeros(weights.shape[1]))


class CorrectedUniversal(Learner):
    """Two layers of `MsMwC` over the base learners, each penalising the movement below it.

    The structure is that of Yan, Zhao and Zhou (NeurIPS 2023), as their talk and later papers
    describe it. This is our reconstruction: the constants are ours, and not peer reviewed.

    Update: the base learners step optimistically on surrogates. A middle meta learner at each of
    several rates mixes them, and a top one mixes those; both add each member's squared movement to
    its loss.

    Guarantee: none is reported. The paper proves the curved rates of `BregmanUniversal`,
    ``sqrt(V log V)`` on convex losses, and constant regret in games between such learners. The
    safe preset meets the conditions of our sketch of that proof; the fast one does not.

    Cost: ``O((d^2 + d log T) log T)`` time and memory, and ``O(log T)`` projections a round.

    Parameters
    ----------
    domain : Domain
        The feasible set.
    horizon : int
        The number of rounds. Further rounds are accepted.
    gradient_bound : float
        Gradients with a larger norm are rejected.
    preset : {"safe", "fast"}
        The constants that the proof needs, or more aggressive ones.
    start : array_like, optional
        The initial point; the domain's centre by default.

    Examples
    --------
    >>> learner = CorrectedUniversal(Ball(dim=2), horizon=100, gradient_bound=1.0, preset="fast")
    >>> learner.run([[0.6, 0.8]] * 100)[-1].round(2)
    array([-0.6, -0.8])
    """

    refusals: ClassVar = {REFUSED: BOUND_EXCEEDED_MESSAGE}

    def __init__(
        self,
        domain: Domain,
        horizon: int,
        gradient_bound: float,
        *,
        preset: str = "safe",
        start: ArrayLike | None = None,
    ) -> None:
        point = get_initial_point(as_domain(domain, "CorrectedUniversal"), start)
        if preset not in PRESETS:
            raise ValueError(f"preset must be one of {list(PRESETS)}; got {preset!r}.")
        top_rate, correction, movement_penalty, initial_inverse_step = PRESETS[preset]
        level_count = math.ceil(math.log2(as_count(horizon, "horizon")) / 2) + 1
        row_count, rates = 1 + 2 * level_count, top_rate / 2.0 ** np.arange(level_count)
        members = StabilisedMembers(
            domain.part,
            domain.diameter,
            initial_inverse_step,
            points=np.tile(point, (row_count, 1)),
            hints=np.zeros((row_count, domain.dim)),
            moves=np.zeros(row_count),
            metrics=NewtonMetrics.create(domain, np.full(level_count, initial_inverse_step)),
            surprises=np.zeros(1),
            rounds=np.zeros(1, np.int64),
            surrogate_scratch=np.zeros(domain.dim),
            new_point_scratch=np.zeros(domain.dim),
        )
        uniform = np.ones((level_count, row_count))
        corrected = CorrectedUniversalPart(
            members,
            middle=_create_layer(
                uniform, 2 * rates[:, None] * uniform, correction, 2 * movement_penalty
            ),
            top=_create_layer(rates[None] ** 2, rates[None], correction, movement_penalty),
            on_simplex=isinstance(domain, Simplex),
            gradient_bound=as_gradient_bound(gradient_bound),
            point=point,
            middle_points=np.tile(point, (level_count, 1)),
            middle_moves=np.zeros(level_count),
            losses=np.zeros(row_count),
            gradient_scratch=np.zeros(domain.dim),
            errors_scratch=np.zeros(row_count),
            middle_scratch=np.zeros((2, level_count)),
        )
        super().__init__(corrected, domain.dim, domain)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(Ball(dim=3), 60, 2.0, preset=preset) for preset in PRESETS]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return scale_to_bound(gradients, self.part.gradient_bound), {}
