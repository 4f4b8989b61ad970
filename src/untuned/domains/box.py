"""The box: an interval for each coordinate."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.parts import allocating, part
from untuned.core.vectors import copy, fill
from untuned.domains.active_set import project_within_bounds
from untuned.domains.domain import Domain, as_size


@allocating
def _project_in(box: BoxPart, metric: Floats, point: Floats) -> None:
    target = point.copy()
    box.project(point, point)
    project_within_bounds(metric, target, box.lower, box.upper, False, point)


@part
class BoxPart(NamedTuple):
    lower: Floats
    upper: Floats

    def project(self, point: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = min(max(point[i], self.lower[i]), self.upper[i])

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        for i in range(len(out)):
            low, high = self.lower[i], self.upper[i]
            out[i] = low if gradient[i] > 0 else high if gradient[i] < 0 else (low + high) / 2

    def gauge(self, offset: Floats, out: Floats) -> float:
        max_ratio, face, derivative = 0.0, 0, 0.0
        for i in range(len(out)):
            half_width = (self.upper[i] - self.lower[i]) / 2
            if abs(offset[i]) / half_width > max_ratio:
                max_ratio, face = abs(offset[i]) / half_width, i
                derivative = math.copysign(1 / half_width, offset[i])
        fill(out, 0.0)
        out[face] = derivative
        return max_ratio

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        for i in range(len(out)):
            if not self.lower[i] <= out[i] <= self.upper[i]:
                _project_in(self, metric, out)
                break

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        for k in range(len(points)):
            self.project_in(metric, points[k], points[k])


class Box(Domain):
    """The points with ``lower <= x <= upper`` in every coordinate.

    Cost: ``O(d)`` time to project. In a metric, an active-set method takes ``O(d^3)`` a step.

    Parameters
    ----------
    lower, upper : float or array of shape (dim,)
        A scalar applies to every coordinate.
    dim : int, optional
        Needed only if both bounds are scalars.

    Examples
    --------
    >>> Box(-1.0, 1.0, dim=3).project([0.5, -4.0, 2.0])
    array([ 0.5, -1. ,  1. ])
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike, dim: int | None = None) -> None:
        lengths = [np.shape(bound)[0] for bound in (lower, upper) if np.ndim(bound)]
        if dim is None and not lengths:
            raise ValueError(f"Box({lower!r}, {upper!r}) needs dim=, or a list as either bound.")
        dim = as_count(lengths[0] if dim is None else dim, "dim")
        self.lower, self.upper = (
            np.full(dim, as_floats(bound, name, (dim,) if np.ndim(bound) else (), finite=False))
            for name, bound in (("lower", lower), ("upper", upper))
        )
        with np.errstate(over="ignore", invalid="ignore"):
            widths = self.upper - self.lower
        for i in (widths.argmin(), widths.argmax()):
            as_size(float(widths[i]), f"upper - lower in coordinate {i}")
        self.half_widths = widths / 2
        radius = math.hypot(*self.half_widths)
        box = BoxPart(self.lower, self.upper)
        super().__init__(box, (self.lower + self.upper) / 2, radius, 2 * radius)

    def sharpness(self, normal: Floats) -> float:
        return float(np.min(np.abs(normal) / (2 * self.half_widths)))
