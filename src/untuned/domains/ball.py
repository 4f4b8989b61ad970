"""The Euclidean ball."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count
from untuned.core.parts import allocating, part
from untuned.core.vectors import copy, norm, set_scaled
from untuned.domains.curvature import Curvature
from untuned.domains.domain import Domain, as_size
from untuned.domains.ellipsoid_projection import project_rows_on_ellipsoid
from untuned.domains.transforms import shift_part


@allocating
def _project_rows(radius: float, metric: Floats, points: Floats) -> None:
    project_rows_on_ellipsoid(np.full(len(metric), radius), metric, points)


@part
class BallPart(NamedTuple):
    radius: float

    def project(self, point: Floats, out: Floats) -> None:
        set_scaled(out, self.radius / max(norm(point), self.radius), point)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        length = norm(gradient) or 1.0
        for i in range(len(out)):  # the length's reciprocal can overflow
            out[i] = 0.0 - self.radius * (gradient[i] / length)

    def gauge(self, offset: Floats, out: Floats) -> float:
        length = norm(offset)
        for i in range(len(out)):
            out[i] = offset[i] / (length or 1.0) / self.radius
        return length / self.radius

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        self.project_rows_in(metric, out[np.newaxis])

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        for k in range(len(points)):
            if norm(points[k]) > self.radius:
                _project_rows(self.radius, metric, points[k:])
                break


class Ball(Domain):
    """The points within `radius` of `centre`, which is the origin unless given.

    Cost: ``O(d)`` time to project, and ``O(d^3)`` in a metric.

    Examples
    --------
    >>> Ball(dim=2, radius=5.0).project([6.0, 8.0])
    array([3., 4.])
    """

    def __init__(self, dim: int, radius: float = 1.0, centre: ArrayLike | None = None) -> None:
        radius = as_size(radius, "radius")
        ball, centre = shift_part(BallPart(radius), as_count(dim, "dim"), centre)
        super().__init__(ball, centre, radius, 2 * radius, Curvature(1 / radius))
