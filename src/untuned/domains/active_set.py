"""Projection in a quadratic norm onto a box or the simplex, by an active-set method."""

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import allocating, kernel


@kernel
def _compute_derivative(
    metric: Floats, target: Floats, point: Floats, i: int
) -> tuple[float, float]:
    """Return entry `i` of ``metric @ (point - target)``, and the absolute sum of its terms."""
    derivative = absolute_sum = 0.0
    for j in range(len(point)):
        term = metric[i, j] * (point[j] - target[j])
        derivative += term
        absolute_sum += abs(term)
    return derivative, absolute_sum


@allocating
def _solve_newton_step(
    metric: Floats, target: Floats, point: Floats, free: Integers, keeps_sum: bool, out: Floats
) -> float:
    """Write the Newton step of the `free` coordinates. Return the sum constraint's multiplier."""
    free_count, scale = len(free), metric[0, 0]
    system, right_side = np.zeros((free_count + 1, free_count + 1)), np.zeros(free_count + 1)
    system[free_count, free_count] = 0.0 if keeps_sum else 1.0
    for i in range(free_count):
        right_side[i] = -_compute_derivative(metric, target, point, free[i])[0] / scale
        system[i, free_count] = system[free_count, i] = 1.0 if keeps_sum else 0.0
        for j in range(free_count):
            system[i, j] = metric[free[i], free[j]] / scale
        system[i, i] *= 1 + 1e-15  # a metric that rounding has made singular must not raise
    solution = np.linalg.solve(system, right_side)
    for i in range(free_count):
        out[i] = solution[i]
    return float(solution[free_count] * scale)


@allocating
def project_within_bounds(
    metric: Floats, target: Floats, lower: Floats, upper: Floats, keeps_sum: bool, point: Floats
) -> None:
    """Replace the feasible `point` by the projection of `target`, with its sum if `keeps_sum`."""
    dim = len(point)
    free, steps, free_count = np.empty(dim, np.int64), np.empty(dim), 0
    for i in range(dim):
        if lower[i] < point[i] < upper[i]:
            free[free_count], free_count = i, free_count + 1
    for _ in range(10 * dim + 20):
        multiplier = _solve_newton_step(metric, target, point, free[:free_count], keeps_sum, steps)

        step_fraction, blocking = 1.0, -1
        for k in range(free_count):
            slack = (upper if steps[k] > 0 else lower)[free[k]] - point[free[k]]
            if abs(slack) < step_fraction * abs(steps[k]):
                step_fraction, blocking = slack / steps[k], k
        for k in range(free_count):
            i = free[k]
            point[i] = min(max(point[i] + step_fraction * steps[k], lower[i]), upper[i])
        if blocking >= 0 and free_count > keeps_sum:
            point[free[blocking]] = (upper if steps[blocking] > 0 else lower)[free[blocking]]
            free_count -= 1
            free[blocking] = free[free_count]
            continue

        max_violation, released = 0.0, -1
        for i in range(dim):
            derivative, absolute_sum = _compute_derivative(metric, target, point, i)
            violation = (derivative + multiplier) * (
                (point[i] == upper[i]) - 1.0 * (point[i] == lower[i])
            )
            if violation > max(max_violation, 1e-12 * (absolute_sum + abs(multiplier))):
                max_violation, released = violation, i
        for k in range(free_count):
            released = -1 if free[k] == released else released
        if released < 0:
            return
        free[free_count], free_count = released, free_count + 1
