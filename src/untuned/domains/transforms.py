"""Translation and rotation, so that each set is implemented only about the origin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.parts import allocating, kernel, part
from untuned.core.vectors import add_scaled, copy, multiply
from untuned.domains.domain import FullDomainPart


@kernel
def set_difference(out: Floats, first: Floats, second: Floats) -> None:
    for i in range(len(out)):
        out[i] = first[i] - second[i]


@allocating
def apply_matrix(out: Floats, matrix: Floats, vector: Floats) -> None:
    """``out = matrix @ vector``; the two vectors may alias."""
    multiply(out, matrix, vector.copy())


@part
class ShiftedPart(NamedTuple):
    shape: FullDomainPart
    centre: Floats

    def project(self, point: Floats, out: Floats) -> None:
        set_difference(out, point, self.centre)
        self.shape.project(out, out)
        add_scaled(out, 1.0, self.centre)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        self.shape.lowest_along(gradient, out)
        add_scaled(out, 1.0, self.centre)

    def gauge(self, offset: Floats, out: Floats) -> float:
        return self.shape.gauge(offset, out)

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        self.project_rows_in(metric, out[np.newaxis])

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        for k in range(len(points)):
            add_scaled(points[k], -1.0, self.centre)
        self.shape.project_rows_in(metric, points)
        for k in range(len(points)):
            add_scaled(points[k], 1.0, self.centre)


@allocating
def _project_rotated_rows(
    domain: FullDomainPart, axes: Floats, metric: Floats, points: Floats
) -> None:
    domain.project_rows_in(np.dot(axes, np.dot(metric, axes.T)), points)


@part
class RotatedPart(NamedTuple):
    shape: FullDomainPart
    to_axes: Floats
    from_axes: Floats

    def project(self, point: Floats, out: Floats) -> None:
        apply_matrix(out, self.to_axes, point)
        self.shape.project(out, out)
        apply_matrix(out, self.from_axes, out)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        apply_matrix(out, self.to_axes, gradient)
        self.shape.lowest_along(out, out)
        apply_matrix(out, self.from_axes, out)

    def gauge(self, offset: Floats, out: Floats) -> float:
        apply_matrix(out, self.to_axes, offset)
        gauge = self.shape.gauge(out, out)
        apply_matrix(out, self.from_axes, out)
        return gauge

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        self.project_rows_in(metric, out[np.newaxis])

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        for k in range(len(points)):
            apply_matrix(points[k], self.to_axes, points[k])
        _project_rotated_rows(self.shape, self.to_axes, metric, points)
        for k in range(len(points)):
            apply_matrix(points[k], self.from_axes, points[k])


def shift_part(
    domain: FullDomainPart, dim: int, centre: ArrayLike | None
) -> tuple[FullDomainPart, Floats]:
    """Return `domain` translated to `centre`, and that centre. The origin adds no wrapper."""
    point = np.zeros(dim) if centre is None else as_floats(centre, "centre", (dim,)).copy()
    return ShiftedPart(domain, point) if point.any() else domain, point
