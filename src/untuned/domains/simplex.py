"""The probability simplex."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, as_count
from untuned.core.parts import allocating, kernel, part, reassociating
from untuned.core.vectors import copy, fill
from untuned.domains.active_set import project_within_bounds
from untuned.domains.domain import Domain


@reassociating
def _sum_above(values: Floats, threshold: float) -> tuple[int, float]:
    """Return how many `values` exceed `threshold`, and their sum."""
    count, total = 0, 0.0
    for i in range(len(values)):
        count += values[i] > threshold
        total += values[i] if values[i] > threshold else 0.0
    return count, total


@kernel
def project_on_simplex(point: Floats, out: Floats) -> None:
    """Subtract one threshold and clip at 0. A few Newton steps find it, without sorting."""
    maximum = point[0]
    for i in range(len(out)):
        maximum = max(maximum, point[i])
    for i in range(len(out)):
        out[i] = point[i] - maximum  # otherwise large entries lose the sum of 1 to rounding
    threshold, previous_count = -1.0, len(out) + 1
    count, total = _sum_above(out, threshold)
    while 0 < count < previous_count:
        threshold, previous_count = (total - 1) / count, count
        count, total = _sum_above(out, threshold)
    for i in range(len(out)):
        out[i] = max(out[i] - threshold, 0.0)


@kernel
def remove_mean(gradient: Floats) -> None:
    """Centre `gradient`. On a simplex its mean changes no regret, but inflates scale estimates."""
    first, mean = gradient[0], 0.0
    for i in range(len(gradient)):
        gradient[i] -= first  # so that equal entries leave exactly 0
        mean += gradient[i] / len(gradient)
    for i in range(len(gradient)):
        gradient[i] -= mean


@allocating
def _project_in(metric: Floats, point: Floats) -> None:
    target, dim = point.copy(), len(point)
    project_on_simplex(point, point)
    project_within_bounds(metric, target, np.zeros(dim), np.full(dim, np.inf), True, point)
    project_on_simplex(point, point)


@part
class SimplexPart(NamedTuple):
    dim: int

    def project(self, point: Floats, out: Floats) -> None:
        project_on_simplex(point, out)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        min_index, is_constant = 0, True
        for i in range(len(out)):
            min_index = i if gradient[i] < gradient[min_index] else min_index
            is_constant &= gradient[i] == gradient[0]
        fill(out, 1 / self.dim if is_constant else 0.0)
        if not is_constant:
            out[min_index] = 1.0

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        count, total = _sum_above(out, -1e-300)
        if count < len(out) or abs(total - 1) > 1e-14:
            _project_in(metric, out)

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        for k in range(len(points)):
            self.project_in(metric, points[k], points[k])


class Simplex(Domain):
    """The probability vectors of length `dim`. It has no interior, and so no gauge.

    Cost: a few ``O(d)`` passes to project. In a metric, an active-set method takes ``O(d^3)`` a
    step.

    Examples
    --------
    >>> Simplex(3).project([0.9, 0.6, -0.4])
    array([0.65, 0.35, 0.  ])
    """

    def __init__(self, dim: int) -> None:
        dim = as_count(dim, "dim")
        radius = math.sqrt(1 - 1 / max(dim, 2))  # learners divide by it, even for a single point
        super().__init__(SimplexPart(dim), np.full(dim, 1 / dim), radius, math.sqrt(2))

    def sharpness(self, normal: Floats) -> float:
        return float(np.diff(np.sort(normal)[:2]).min(initial=np.inf) / 2)
