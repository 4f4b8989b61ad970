"""One round of MetaGrad: a controller, its experts and a constraint handler.

Points are offsets from the domain's centre.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK, Context
from untuned.core.vectors import add_scaled, copy, dot, fill
from untuned.domains.simplex import remove_mean
from untuned.learners.metagrad.controller import (
    MAX_RANGE,
    RANGE_TOO_LARGE,
    SLOT_COUNT,
    RateController,
    compute_regret_bound,
)
from untuned.learners.metagrad.rate_experts import RateExperts
from untuned.learners.metagrad.variance import VarianceMoments, compute_deviation


class Constraint(Protocol):
    """Keeps the prediction feasible. Each implementation supports one kind of `experts`."""

    def constrain_expert(self, context: Context, experts: Any, slot: int, point: Floats) -> None:
        """Move an expert's `point` into the region allowed in this round."""

    def write_prediction(self, mixture: Floats, out: Floats) -> None:
        """Map the experts' `mixture` to a feasible point."""

    def compute_surrogate(self, context: Context, gradient: Floats, mixture: Floats) -> float:
        """Overwrite `gradient` with the surrogate gradient that the experts learn from.

        Return the round's range, an upper bound on ``|gradient @ (mixture - u)|`` over the
        feasible ``u``, or a negated rejection status.
        """


class RoundScratch(NamedTuple):
    """Intermediate values that `play` and `admit` compute for `learn`."""

    points: Floats  # by rate index, as are `mixture_weights` and `regrets`
    mixture_weights: Floats
    regrets: Floats
    mixture: Floats
    prediction: Floats
    gradient: Floats
    surrogate: Floats
    round_range: Floats

    @staticmethod
    def create(dim: int) -> RoundScratch:
        by_rate = np.zeros((SLOT_COUNT, dim)), np.zeros(SLOT_COUNT), np.zeros(SLOT_COUNT)
        return RoundScratch._make((*by_rate, *np.zeros((4, dim)), np.zeros(1)))


@part
class MetaGradPart(NamedTuple):
    controller: RateController
    experts: RateExperts
    constraint: Constraint
    moments: VarianceMoments
    centre: Floats
    on_simplex: bool
    points: Floats
    scratch: RoundScratch

    def play(self, context: Context, out: Floats) -> None:
        controller, scratch = self.controller, self.scratch
        controller.write_mixture_weights(scratch.mixture_weights)
        fill(scratch.mixture, 0.0)
        for n in range(controller.count_active()):
            slot, point = controller.get_slot(n), scratch.points[n]
            copy(point, self.points[slot])
            self.constraint.constrain_expert(context, self.experts, slot, point)
            add_scaled(scratch.mixture, scratch.mixture_weights[n], point)
        self.constraint.write_prediction(scratch.mixture, scratch.prediction)
        for i in range(len(out)):
            out[i] = self.centre[i] + scratch.prediction[i]

    def admit(self, context: Context, gradient: Floats) -> int:
        scratch = self.scratch
        copy(scratch.gradient, gradient)
        if self.on_simplex:
            remove_mean(scratch.gradient)
        copy(scratch.surrogate, scratch.gradient)
        round_range = self.constraint.compute_surrogate(context, scratch.surrogate, scratch.mixture)
        if round_range < 0:
            return int(-round_range)
        loss = dot(scratch.surrogate, scratch.mixture)
        for n in range(self.controller.count_active()):
            scratch.regrets[n] = loss - dot(scratch.surrogate, scratch.points[n])
            if abs(scratch.regrets[n]) > round_range * (1 + 1e-12):  # an expert may be infeasible
                round_range = abs(scratch.regrets[n])
        scratch.round_range[0] = round_range
        return OK if round_range < MAX_RANGE else RANGE_TOO_LARGE

    def learn(self, context: Context, gradient: Floats) -> None:
        controller, scratch = self.controller, self.scratch
        for n in range(controller.count_active()):
            slot = controller.get_slot(n)
            point, rate = self.points[slot], controller.rates[slot]
            copy(point, scratch.points[n])
            if rate * scratch.round_range[0] <= 0.5:  # otherwise the controller evicts this rate
                controller.costs[slot] += self.experts.update_point(
                    slot, rate, scratch.surrogate, scratch.regrets[n], scratch.mixture, point
                )
        for n in range(controller.learn(scratch.regrets, scratch.round_range[0])):
            fill(self.points[controller.get_slot(n)], 0.0)
            self.experts.reset(controller.get_slot(n))
        self.moments.record_round(scratch.gradient, scratch.prediction)


def compute_mixture_bound(metagrad: MetaGradPart, comparator: Floats, distance: Floats) -> float:
    offset = comparator - metagrad.centre
    relative_distance = np.asarray(np.linalg.norm(offset) / distance)
    return compute_regret_bound(
        metagrad.controller, compute_deviation(metagrad.moments, offset), relative_distance
    )
