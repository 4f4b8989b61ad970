"""The base learners of `Universal`, whose grid of candidate curvatures grows with the rounds."""

import math
from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.vectors import add_scaled, copy, set_scaled
from untuned.domains.domain import DomainPart
from untuned.learners.universal.steps import (
    NewtonMetrics,
    compute_squared_distance,
    make_optimistic,
    take_step,
)
from untuned.learners.universal.surrogates import (
    compute_exp_concave_multiplier,
    write_strongly_convex_gradient,
)

# Any positive values give the same rates; these change only constant factors.
MAX_STRONG_CONVEXITY, MAX_EXP_CONCAVITY = 8.0, 16.0


@part
class AnytimeMembers(NamedTuple):
    """The base learners, one per row.

    Row 0 is the convex one. The levels follow, each with a strongly convex member and, if
    `per_level` is 2, an exp-concave one. Level ``k`` assumes ``2^-k`` times the maximum curvature.
    """

    domain: DomainPart
    diameter: float
    per_level: int
    points: Floats
    hints: Floats
    totals: Floats  # sums squared hint errors in row 0, and moduli in a strongly convex row
    slopes: Floats  # an exp-concave member's hint, as a multiple of the last gradient
    metric: NewtonMetrics  # shared by the exp-concave members
    vectors_scratch: Floats

    def count_rows(self, level_count: int) -> int:
        return 1 + self.per_level * level_count

    def initialise_member(self, i: int, point: Floats, total: float) -> None:
        copy(self.points[i], point)
        self.totals[i], self.slopes[i] = total, 0.0

    def rescale(self, level_count: int, factor: float) -> None:
        """Rescale the state as if all past gradients had been multiplied by `factor`."""
        self.totals[0] *= factor
        for i in range(self.count_rows(level_count)):
            set_scaled(self.hints[i], factor, self.hints[i])
            self.totals[i] *= factor
        if self.per_level == 2:
            self.metric.rescale(0, factor)

    def step_exp_concave(self, level_count: int, gradient: Floats, regrets: Floats) -> None:
        """Every direction combines this gradient and the last, so two solves serve all levels."""
        solved_gradient, solved_hint = self.vectors_scratch[0], self.vectors_scratch[1]
        self.metric.add_outer_product(0, 1.0, gradient)
        self.metric.solve(0, gradient, solved_gradient)
        self.metric.solve(0, self.hints[0], solved_hint)
        new_points, curvature = self.vectors_scratch[2 : 2 + level_count], MAX_EXP_CONCAVITY
        for level in range(level_count):
            i = 2 + 2 * level
            multiplier = compute_exp_concave_multiplier(curvature, regrets[i])
            step_size = self.diameter / curvature
            copy(new_points[level], self.points[i])
            add_scaled(new_points[level], -2 * step_size * multiplier, solved_gradient)
            add_scaled(new_points[level], step_size * self.slopes[i], solved_hint)
            self.slopes[i] = multiplier
            curvature /= 2
        self.metric.project_rows(0, new_points)
        for level in range(level_count):
            copy(self.points[2 + 2 * level], new_points[level])

    def step_euclidean(self, level_count: int, gradient: Floats, mixture: Floats) -> None:
        """Step the convex member, and then the strongly convex ones."""
        direction = self.vectors_scratch[0]
        self.totals[0] += compute_squared_distance(gradient, self.hints[0], 1.0)
        i, modulus, inverse_step = 0, 0.0, math.sqrt(2 * self.totals[0])
        for level in range(-1, level_count):
            if level >= 0:
                i, modulus = self.count_rows(level), MAX_STRONG_CONVEXITY / (1 << level)
                inverse_step = self.totals[i] = self.totals[i] + modulus
            point = self.points[i]
            write_strongly_convex_gradient(
                gradient, modulus / self.diameter, point, mixture, direction
            )
            make_optimistic(direction, self.hints[i])
            take_step(self.domain, point, self.diameter / inverse_step, direction, point)
