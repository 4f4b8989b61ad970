"""MetaGrad on a box, run separately in each coordinate."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK, Context
from untuned.learners.metagrad.controller import (
    MAX_RANGE,
    RANGE_TOO_LARGE,
    RateController,
    compute_regret_bound,
)
from untuned.learners.metagrad.variance import VarianceMoments, compute_deviation


@part
class CoordinateMetaGradPart(NamedTuple):
    """Each coordinate has its own controller. In one dimension, projecting is clipping."""

    controllers: RateController
    moments: VarianceMoments
    centre: Floats
    half_widths: Floats
    first_variances: Floats
    loose_range: bool
    points: Floats  # offsets from the centre, by coordinate and slot, as are the variances
    variances: Floats
    mixture_scratch: Floats
    by_rate_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        mixture_weights = self.by_rate_scratch
        for i in range(len(out)):
            controller, mixture = self.controllers.get_coordinate(i), 0.0
            controller.write_mixture_weights(mixture_weights)
            for n in range(controller.count_active()):
                mixture += mixture_weights[n] * self.points[i, controller.get_slot(n)]
            self.mixture_scratch[i] = mixture
            out[i] = self.centre[i] + mixture

    def compute_range(self, i: int, derivative: float) -> float:
        max_offset = self.half_widths[i] if self.loose_range else abs(self.mixture_scratch[i])
        return float((self.half_widths[i] + max_offset) * abs(derivative))

    def admit(self, context: Context, gradient: Floats) -> int:
        for i in range(len(gradient)):
            if self.compute_range(i, gradient[i]) >= MAX_RANGE:
                return RANGE_TOO_LARGE
        return OK

    def learn(self, context: Context, gradient: Floats) -> None:
        for i in range(len(gradient)):
            if gradient[i] != 0:
                self.learn_coordinate(i, gradient[i])
                self.moments.get_coordinate(i).record_round(
                    gradient[i : i + 1], self.mixture_scratch[i : i + 1]
                )

    def learn_coordinate(self, i: int, derivative: float) -> None:
        controller, regrets = self.controllers.get_coordinate(i), self.by_rate_scratch
        points, variances, half_width = self.points[i], self.variances[i], self.half_widths[i]
        round_range = self.compute_range(i, derivative)
        for n in range(controller.count_active()):
            slot = controller.get_slot(n)
            rate = controller.rates[slot]
            regrets[n] = derivative * (self.mixture_scratch[i] - points[slot])
            if rate * round_range <= 0.5:  # otherwise the controller evicts this rate
                variances[slot] /= 1 + 2 * (rate * derivative) ** 2 * variances[slot]
                surrogate_gradient = rate * derivative * (1 - 2 * rate * regrets[n])
                unclipped = points[slot] - surrogate_gradient * variances[slot]
                points[slot] = min(max(unclipped, -half_width), half_width)
                controller.costs[slot] += surrogate_gradient**2 * variances[slot] / 2
        for n in range(controller.learn(regrets, round_range)):
            slot = controller.get_slot(n)
            points[slot], variances[slot] = 0.0, self.first_variances[i]


def compute_coordinate_bound(
    metagrad: CoordinateMetaGradPart, comparator: Floats, distance: Floats
) -> float:
    offset = comparator - metagrad.centre
    return compute_regret_bound(
        metagrad.controllers,
        compute_deviation(metagrad.moments, offset[:, None]),
        offset / distance,
    )
