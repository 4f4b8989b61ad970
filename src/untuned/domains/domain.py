"""The base class of feasible sets, and the interfaces of their compiled parts.

A set's part works in the caller's coordinates and is immutable, so learners and threads can
share it. In each method, `out` may alias the input array. Every part is a `DomainPart`. A learner
tests for the optional methods with `Domain.can`, or requires them with `as_domain`.
"""

import math
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.config import Configurable
from untuned.core.loops import Loop
from untuned.core.vectors import norm
from untuned.domains.curvature import Curvature

_METRIC_PROJECTION = "a projection in a matrix norm", "Ball, Box, Ellipsoid, Polytope and Simplex"
#: For each operation of a part, its description and the built-in sets that implement it.
_OPERATIONS = {
    "project": ("a Euclidean projection", "All built-in sets"),
    "lowest_along": ("a linear minimisation oracle", "All built-in sets"),
    "gauge": ("a gauge, which requires a set with an interior", "All built-in sets but Simplex"),
    "project_in": _METRIC_PROJECTION,
    "project_rows_in": _METRIC_PROJECTION,
}


class DomainPart(Protocol):
    """The compiled operations that every set implements."""

    def project(self, point: Floats, out: Floats) -> None:
        """Write the Euclidean projection of `point`."""

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        """Write a minimiser of ``gradient @ x`` over the set; the centre if `gradient` is zero."""


class SupportsGauge(Protocol):
    """The part of a set with an interior."""

    def gauge(self, offset: Floats, out: Floats) -> float:
        """Return the least ``s`` with ``centre + offset / s`` in the set. Write its gradient."""


class SupportsMetricProjection(Protocol):
    """The part of a set with an efficient projection in a matrix norm."""

    def project_in(self, metric: Floats, point: Floats, out: Floats) -> None:
        """Write the ``x`` in the set that minimises ``(x - point) @ metric @ (x - point)``."""

    def project_rows_in(self, metric: Floats, points: Floats) -> None:
        """Apply `project_in` to each row in place, which may factorise `metric` only once."""


class FullDomainPart(DomainPart, SupportsGauge, SupportsMetricProjection, Protocol):
    """A part that implements every optional operation."""


@Loop
def _project(domain: DomainPart, point: Floats, out: Floats) -> None:
    domain.project(point, out)


@Loop
def _minimize_linear(domain: DomainPart, gradient: Floats, out: Floats) -> None:
    domain.lowest_along(gradient, out)


@Loop
def _compute_gauge(domain: SupportsGauge, offset: Floats, out: Floats) -> float:
    return domain.gauge(offset, out)


@Loop
def _project_in(
    domain: SupportsMetricProjection, metric: Floats, point: Floats, out: Floats
) -> None:
    domain.project_in(metric, point, out)


def as_positive_definite(matrix: ArrayLike, name: str, dim: int | None) -> Floats:
    """Return `matrix` as floats, if it is symmetric and positive definite."""
    square = as_floats(matrix, name, (dim, dim))
    if not square.size or square.shape != square.T.shape:
        raise ValueError(f"{name} must be a square matrix; got the shape {square.shape}.")
    if np.abs(square - square.T).max() > 1e-9 * np.abs(square).max():
        raise ValueError(f"{name} must be symmetric; pass the mean of it and its transpose.")
    if (min_eigenvalue := np.linalg.eigvalsh(square)[0]) <= 0:
        raise ValueError(
            f"{name} must be positive definite; got the eigenvalue {min_eigenvalue:.3g}."
        )
    return square


class Domain(Configurable):
    """A closed, bounded, convex set.

    Attributes
    ----------
    part
        The compiled methods, which learners nest.
    centre : ndarray
        The initial iterate of learners.
    radius : float
        The radius of a Euclidean ball about the centre that contains the set.
    diameter : float
        An upper bound on the Euclidean distance between two of its points.
    curvature : Curvature or None
        None for a set with flat faces.
    """

    def __init__(
        self,
        part: DomainPart,
        centre: ArrayLike,
        radius: float,
        diameter: float,
        curvature: Curvature | None = None,
    ) -> None:
        # `as_domain` checks for an optional operation before any learner calls it.
        self.part = cast("FullDomainPart", part)
        self.curvature = curvature
        self.centre = as_floats(centre, "The centre", (None,)).copy()
        self.radius = float(radius)
        self.diameter = float(diameter)
        self.dim = len(self.centre)
        if not (self.radius > 0 and 0 < self.diameter < np.inf and self.radius < np.inf):
            raise ValueError(
                f"{self!r} must be bounded and contain more than one point; got "
                f"radius={radius} and diameter={diameter}."
            )
        as_domain(self, "Every domain", "project", "lowest_along")

    def can(self, operation: str) -> bool:
        """Return whether the set's part has `operation`, such as "gauge" or "project_in"."""
        if operation not in _OPERATIONS:
            raise ValueError(f"operation must be one of {list(_OPERATIONS)}; got {operation!r}.")
        return hasattr(self.part, operation)

    def project(self, point: ArrayLike, metric: ArrayLike | None = None) -> Floats:
        """Return the point of the set nearest to `point`, in the norm of `metric` if given."""
        target, out = as_floats(point, "The point", (self.dim,)), np.empty(self.dim)
        if metric is None:
            _project(self.part, target, out)
        else:
            as_domain(self, "metric=", "project_in")
            _project_in(
                self.part, as_positive_definite(metric, "The metric", self.dim), target, out
            )
        return out

    def lowest_along(self, gradient: ArrayLike) -> Floats:
        """Return a minimiser of ``gradient @ x`` over the set: the linear minimisation oracle."""
        out = np.empty(self.dim)
        _minimize_linear(self.part, as_floats(gradient, "The gradient", (self.dim,)), out)
        return out

    def gauge(self, point: ArrayLike) -> tuple[float, Floats]:
        """Return the factor by which the set must grow about its centre to reach `point`.

        It is at most 1 inside the set. The second result is its gradient, an outward normal.
        """
        as_domain(self, "gauge()", "gauge")
        offset = as_floats(point, "The point", (self.dim,)) - self.centre
        return float(_compute_gauge(self.part, offset, offset)), offset

    def enclosing_radius(self, gradient: ArrayLike) -> float:
        """Return the radius of an enclosing sphere that touches at ``lowest_along(gradient)``.

        Its inward normal there is `gradient`. The radius is infinite if the set is flat there.
        """
        normal = as_floats(gradient, "The gradient", (self.dim,))
        if not normal.any():
            raise ValueError("gradient must be nonzero: a zero gradient selects no boundary point.")
        sharpness = self.sharpness(normal / norm(normal))
        return 1 / (2 * sharpness) if sharpness > 0 else math.inf

    def sharpness(self, normal: Floats) -> float:
        """Return an ``s`` with ``normal @ (x - u) >= s * |x - u|^2`` for all ``x`` in the set.

        Here ``u = lowest_along(normal)``, and `normal` has length 1. The default follows from
        `curvature`; subclasses that can compute the largest such ``s`` override it.
        """
        return self.curvature.euclidean_modulus(self.dim) / 2 if self.curvature else 0.0

    def contains(self, point: ArrayLike) -> bool:
        """Return whether `point` is in the set, up to rounding."""
        tolerance = 1e-9 * self.radius + 1e-14 * np.abs(self.centre).max()
        return bool(np.abs(self.project(point) - np.asarray(point)).max() <= tolerance)


def as_domain(domain: Any, user: str, *operations: str, instead: str = "") -> Domain:
    """Return `domain` if it is a `Domain` with these `operations`, or raise ValueError.

    Parameters
    ----------
    user : str
        The caller's name for the error message, such as a learner's.
    instead : str
        A suggestion to append to the message if the set lacks an operation.
    """
    if not isinstance(domain, Domain):
        raise ValueError(
            f"{user} needs a bounded set from untuned.domains; got {domain!r}. Pass "
            "Ball(dim=..., radius=...) if you know how large the solution can be, or use "
            "CoinBetting, which needs no bound."
        )
    for operation in operations:
        if not domain.can(operation):
            description, supporting_sets = _OPERATIONS[operation]
            raise ValueError(
                f"{user} needs {description}; got {domain!r}, whose part has no {operation}(). "
                f"{supporting_sets} have one. {instead}".strip()
            )
    return domain


def get_initial_point(domain: Domain, start: ArrayLike | None, name: str = "start") -> Floats:
    """Return a copy of `start`, which must lie in the domain, or of the domain's centre."""
    point = domain.centre if start is None else as_floats(start, name, (domain.dim,))
    if start is not None and not domain.contains(point):
        raise ValueError(f"{name} must lie in {domain}; got {point}. Try domain.project({name}).")
    return point.copy()


def as_size(value: Any, name: str) -> float:
    """Return a length, such as a radius, as a float if it is positive and finite."""
    size = float(as_floats(value, name, (), finite=False))
    if size == np.inf:
        raise ValueError(
            f"{name} must be finite, since step sizes and regret bounds grow with the set; got "
            "inf. For an unbounded problem use CoinBetting, which needs no domain."
        )
    if not size > 0:
        raise ValueError(f"{name} must be positive, or the set has no interior; got {value!r}.")
    return size
