"""The polytope: a bounded intersection of half-spaces."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.spatial import HalfspaceIntersection

from untuned.core.arrays import Floats, as_floats
from untuned.core.loops import Loop
from untuned.core.parts import allocating, part
from untuned.core.vectors import copy, dot, fill, multiply, norm, set_scaled
from untuned.domains.domain import Domain
from untuned.domains.polytope_solver import solve_on_polytope
from untuned.domains.transforms import apply_matrix, shift_part

#: Beyond this many dimensions, there are usually too many vertices to enumerate.
_MAX_ENUMERATION_DIM = 12


@Loop
def _solve_linear_program(normals: Floats, limits: Floats, direction: Floats) -> bool:
    return solve_on_polytope(normals, limits, False, direction)


@allocating
def _project_in(normals: Floats, limits: Floats, metric: Floats, point: Floats) -> None:
    """Project in the coordinates in which `metric` is Euclidean."""
    dim = len(point)
    eigenvalues, eigenvectors = np.linalg.eigh(metric)
    whitening, unwhitening = np.empty((dim, dim)), np.empty((dim, dim))
    for i in range(dim):
        root = math.sqrt(max(eigenvalues[i] / eigenvalues[dim - 1], 1e-16))
        for j in range(dim):
            whitening[i, j] = eigenvectors[j, i] * root
            unwhitening[j, i] = eigenvectors[j, i] / root
    whitened_normals, whitened_limits = np.empty(normals.shape), np.empty(len(limits))
    for j in range(len(limits)):
        multiply(whitened_normals[j], unwhitening.T, normals[j])
        length = norm(whitened_normals[j])
        set_scaled(whitened_normals[j], 1 / length, whitened_normals[j])
        whitened_limits[j] = limits[j] / length
    apply_matrix(point, whitening, point)
    solve_on_polytope(whitened_normals, whitened_limits, True, point)
    apply_matrix(point, unwhitening, point)


@part
class PolytopePart(NamedTuple):
    """``normals @ x <= limits``, with rows of length 1 and the origin strictly inside."""

    normals: Floats
    limits: Floats

    def project(self, point: Floats, out: Floats) -> None:
        copy(out, point)
        if self._find_limiting_face(out)[0] > 1:
            solve_on_polytope(self.normals, self.limits, True, out)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        set_scaled(out, -1.0, gradient)
        solve_on_polytope(self.normals, self.limits, False, out)

    def gauge(self, offset: Floats, out: Floats) -> float:
        gauge, face = self._find_limiting_face(offset)
        fill(out, 0.0)
        if gauge > 0:
            set_scaled(out, 1 / self.limits[face], self.normals[face])
        return gauge

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        copy(out, point)
        if self._find_limiting_face(out)[0] > 1:
            _project_in(self.normals, self.limits, metric, out)

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        for k in range(len(points)):
            self.project_in(metric, points[k], points[k])

    def _find_limiting_face(self, point: Floats) -> tuple[float, int]:
        """Return the gauge of `point`, and the index of the face that attains it."""
        gauge, face = 0.0, 0
        for j in range(len(self.limits)):
            ratio = dot(point, self.normals[j]) / self.limits[j]
            if ratio > gauge:
                gauge, face = ratio, j
        return gauge, face


def _maximize_linear(normals: Floats, limits: Floats, direction: Floats) -> Floats:
    point = direction.copy()
    if not _solve_linear_program(normals, limits, point):
        raise ValueError(
            f"This polytope is unbounded: its {len(limits)} inequalities allow an infinite ray. "
            "Step sizes and regret bounds grow with the set, so bound every direction, or use "
            "CoinBetting, which needs no domain."
        )
    return point


def _find_chebyshev_centre(normals: Floats, limits: Floats) -> Floats:
    """Return the centre of the largest inscribed ball, by a linear program."""
    lifted = np.column_stack([normals, np.ones(len(limits))]) / math.sqrt(2)
    objective = np.eye(lifted.shape[1])[-1]
    point = _maximize_linear(lifted, (limits - limits.min()) / math.sqrt(2), objective)[:-1]
    inner_radius = np.min(limits - normals @ point)
    tolerance = 1e-12 * (norm(point) + abs(limits.min()))
    if inner_radius < -tolerance:
        raise ValueError(
            "This polytope is empty: every point breaks an inequality by a distance of at least "
            f"{-inner_radius:.3g}. Check that each row reads normal @ x <= limit."
        )
    if inner_radius <= tolerance:
        raise ValueError(
            "This polytope has no interior: some inequalities hold only as equalities. Use those "
            "to remove coordinates or, for weights that sum to 1, use Simplex."
        )
    return point


class Polytope(Domain):
    """The points with ``normals @ x <= limits``. It must be bounded and have an interior.

    Its centre is the origin if that is strictly inside, and otherwise the centre of the largest
    inscribed ball. Its radius and diameter are those of its bounding box.

    Cost: an active-set method projects and minimises, at ``O(faces * d + d^3)`` or less a step.

    Parameters
    ----------
    normals : array of shape (faces, dim)
    limits : array of shape (faces,)

    Examples
    --------
    >>> triangle = Polytope([[-1, 0], [0, -1], [3, 4]], [0, 0, 12])
    >>> triangle.centre, triangle.lowest_along([-1, -1]).round(9) + 0
    (array([1., 1.]), array([4., 0.]))
    """

    def __init__(self, normals: ArrayLike, limits: ArrayLike) -> None:
        rows = as_floats(normals, "normals", (None, None))
        offsets = as_floats(limits, "limits", (len(rows),))
        lengths, dim = np.hypot.reduce(rows, axis=1, initial=0.0), rows.shape[1]
        if not (rows.size and lengths.all()):
            raise ValueError(f"normals must have rows, none of them zero; got {rows.tolist()}.")
        rows, offsets = rows / lengths[:, None], offsets / lengths
        centre = np.zeros(dim) if offsets.min() > 0 else _find_chebyshev_centre(rows, offsets)
        self._faces = PolytopePart(rows, offsets - rows @ centre)
        upper_extents, lower_extents = (
            np.array([axis @ _maximize_linear(*self._faces, axis) for axis in sign * np.eye(dim)])
            for sign in (1, -1)
        )
        radius = norm(np.maximum(upper_extents, lower_extents))
        diameter = norm(upper_extents + lower_extents)
        super().__init__(*shift_part(self._faces, dim, centre), radius, diameter)

    @functools.cached_property
    def vertices(self) -> Floats:
        """The vertices, one per row. A vertex on more than `dim` faces may be repeated."""
        if self.dim == 1:
            return np.array([self.lowest_along([1.0]), self.lowest_along([-1.0])])
        if self.dim > _MAX_ENUMERATION_DIM:
            raise ValueError(
                f"Vertices are enumerated in at most {_MAX_ENUMERATION_DIM} dimensions, since "
                f"their number grows exponentially; got dim={self.dim}."
            )
        halfspaces = np.column_stack([self._faces.normals, -self._faces.limits / self.radius])
        vertices = HalfspaceIntersection(halfspaces, np.zeros(self.dim)).intersections
        return np.asarray(self.centre + self.radius * vertices)

    def sharpness(self, normal: Floats) -> float:
        chords = (self.vertices - self.lowest_along(normal)) / self.radius
        chords = chords[np.linalg.norm(chords, axis=1) > 1e-9]
        heights = chords @ normal
        min_ratio = np.min(heights / np.vecdot(chords, chords))
        return float(min_ratio / self.radius) if heights.min() > 1e-12 else 0.0
