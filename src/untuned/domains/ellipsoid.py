"""The ellipsoid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.parts import part
from untuned.core.vectors import copy, norm
from untuned.domains.curvature import Curvature
from untuned.domains.domain import Domain, FullDomainPart, as_size
from untuned.domains.ellipsoid_projection import project_rows_on_ellipsoid, project_weighted
from untuned.domains.transforms import RotatedPart, shift_part


@part
class EllipsoidPart(NamedTuple):
    semi_axes: Floats
    #: The squared semi-axes divided by the largest: the Euclidean norm in unit-ball coordinates.
    weights: Floats

    def project(self, point: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = point[i] / self.semi_axes[i]
        project_weighted(self.weights, out)
        for i in range(len(out)):
            out[i] *= self.semi_axes[i]

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = gradient[i] * self.semi_axes[i]
        length = norm(out) or 1.0
        for i in range(len(out)):
            out[i] = 0.0 - self.semi_axes[i] * (out[i] / length)

    def gauge(self, offset: Floats, out: Floats) -> float:
        for i in range(len(out)):
            out[i] = offset[i] / self.semi_axes[i]
        length = norm(out)
        for i in range(len(out)):
            out[i] = out[i] / (length or 1.0) / self.semi_axes[i]
        return length

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        self.project_rows_in(metric, out[np.newaxis])

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        project_rows_on_ellipsoid(self.semi_axes, metric, points)


class Ellipsoid(Domain):
    """The unit ball, scaled by `semi_axes`, rotated by `rotation` and translated to `centre`.

    Cost: a few ``O(d)`` steps to project, ``O(d^2)`` to rotate, and ``O(d^3)`` in a metric.

    Parameters
    ----------
    semi_axes : array of shape (dim,)
        Half the length of each axis.
    centre : array of shape (dim,), optional
    rotation : array of shape (dim, dim), optional
        Orthonormal columns: the directions of the axes, as `numpy.linalg.eigh` gives them.

    Examples
    --------
    >>> Ellipsoid([2.0, 0.5]).lowest_along([1.0, 0.0])
    array([-2.,  0.])
    """

    def __init__(
        self,
        semi_axes: ArrayLike,
        centre: ArrayLike | None = None,
        rotation: ArrayLike | None = None,
    ) -> None:
        lengths = as_floats(semi_axes, "semi_axes", (None,), finite=False)
        if not (dim := len(lengths)):
            raise ValueError("semi_axes must contain one length for each dimension; got none.")
        self.semi_axes = np.array([as_size(axis, "Each semi-axis") for axis in lengths.tolist()])
        radius = self.semi_axes.max()
        ellipsoid: FullDomainPart = EllipsoidPart(self.semi_axes, (self.semi_axes / radius) ** 2)
        self.rotation = None
        if rotation is not None:
            self.rotation = as_floats(rotation, "rotation", (dim, dim)).copy()
            if not np.allclose(self.rotation.T @ self.rotation, np.eye(dim), rtol=0, atol=1e-10):
                raise ValueError(
                    "rotation must have orthonormal columns, the directions of the axes; got "
                    f"{self.rotation.tolist()}. numpy.linalg.qr orthonormalises them."
                )
            ellipsoid = RotatedPart(ellipsoid, self.rotation.T.copy(), self.rotation)
        curvature = Curvature(float(self.semi_axes.min() / radius / radius))
        super().__init__(*shift_part(ellipsoid, dim, centre), radius, 2 * radius, curvature)

    def sharpness(self, normal: Floats) -> float:
        local_normal = normal if self.rotation is None else normal @ self.rotation
        return float(
            np.linalg.norm(self.semi_axes / self.radius * local_normal) / (2 * self.radius)
        )
