"""The ball of an lp norm."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.parts import allocating, kernel, part
from untuned.core.vectors import copy, fill
from untuned.domains.curvature import Curvature
from untuned.domains.domain import Domain, DomainPart, as_size
from untuned.domains.lp_norm import compute_lp_norm, write_signed_powers
from untuned.domains.simplex import project_on_simplex


@kernel
def _compute_norm_and_gradient(vector: Floats, p: float, factor: float, out: Floats) -> float:
    """Return the lp norm, and write `factor` times its gradient."""
    max_magnitude, total = write_signed_powers(vector, p, out)
    scale = factor / (total or 1.0) ** (1 - 1 / p)
    for i in range(len(out)):
        out[i] = 0.0 + scale * out[i]
    return float(max_magnitude * total ** (1 / p))


@kernel
def _shrink_magnitude(magnitude: float, multiplier: float, p: float) -> tuple[float, float]:
    """Return ``x`` and ``x^(p-1)`` such that ``x + multiplier * x^(p-1) = magnitude``."""
    if magnitude == 0:
        return 0.0, 0.0
    # The equation is convex in the larger power's base, so Newton's method is monotone.
    linear, nonlinear, power = (
        (1.0, multiplier, p - 1) if p >= 2 else (multiplier, 1.0, 1 / (p - 1))
    )
    base, powered = min(magnitude / linear, (magnitude / nonlinear) ** (1 / power)), 0.0
    for _ in range(100):
        powered = base**power
        step = (linear * base + nonlinear * powered - magnitude) / (
            linear + nonlinear * power * powered / base
        )
        if not step > 1e-15 * base:
            break
        base -= step
    return (base, powered) if p >= 2 else (powered, base)


@part
class LpBallPart(NamedTuple):
    p: float
    radius: float

    def project(self, point: Floats, out: Floats) -> None:
        copy(out, point)
        gauge = compute_lp_norm(out, self.p) / self.radius
        if gauge > 1:
            multiplier = self._solve_multiplier(out, gauge)
            for i in range(len(out)):
                magnitude = _shrink_magnitude(abs(out[i]) / self.radius, multiplier, self.p)[0]
                out[i] = math.copysign(self.radius * magnitude, out[i])
            excess = max(compute_lp_norm(out, self.p) / self.radius, 1.0)
            for i in range(len(out)):
                out[i] /= excess

    def _solve_multiplier(self, point: Floats, gauge: float) -> float:
        """Return the Lagrange multiplier of the projection, by a bracketed Newton method.

        It iterates on the norm to the power ``1 - p``, which is nearly linear in the multiplier.
        """
        p, low = self.p, 0.0
        high = compute_lp_norm(point, p / (p - 1)) / self.radius
        multiplier = high * max(1 - 1 / gauge, 1e-16)
        for _ in range(200):
            total = decay_rate = 0.0
            for i in range(len(point)):
                magnitude, powered = _shrink_magnitude(abs(point[i]) / self.radius, multiplier, p)
                total += magnitude * powered
                decay_rate += (
                    powered
                    * powered
                    * magnitude
                    / (magnitude + multiplier * (p - 1) * powered or 1.0)
                )
            low, high = (multiplier, high) if total > 1 else (low, multiplier)
            if abs(total - 1) <= 1e-14 * p or high - low <= 1e-15 * high:
                break
            multiplier += (total ** (2 - 1 / p) - total) / ((p - 1) * decay_rate)
            if not low < multiplier < high:
                multiplier = (low + high) / 2
        return multiplier

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        _compute_norm_and_gradient(gradient, self.p / (self.p - 1), -self.radius, out)

    def gauge(self, offset: Floats, out: Floats) -> float:
        return _compute_norm_and_gradient(offset, self.p, 1 / self.radius, out) / self.radius


@allocating
def _project_on_l1_ball(radius: float, point: Floats) -> None:
    magnitudes = np.empty(len(point))
    for i in range(len(point)):
        magnitudes[i] = abs(point[i]) / radius
    project_on_simplex(magnitudes, magnitudes)
    for i in range(len(point)):
        point[i] = 0.0 + math.copysign(radius * magnitudes[i], point[i])


@part
class L1BallPart(NamedTuple):
    radius: float

    def project(self, point: Floats, out: Floats) -> None:
        copy(out, point)
        if compute_lp_norm(out, 1.0) > self.radius:
            _project_on_l1_ball(self.radius, out)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        max_index = 0
        for i in range(len(out)):
            max_index = i if abs(gradient[i]) > abs(gradient[max_index]) else max_index
        vertex_coordinate = 0.0 - self.radius * np.sign(gradient[max_index])
        fill(out, 0.0)
        out[max_index] = vertex_coordinate

    def gauge(self, offset: Floats, out: Floats) -> float:
        total = 0.0
        for i in range(len(out)):
            total += abs(offset[i])
            out[i] = np.sign(offset[i]) / self.radius
        return total / self.radius


class LpBall(Domain):
    """The points with ``sum(|x|^p) <= radius^p``, for a finite `p` of at least 1.

    It is strongly convex for ``1 < p <= 2``, and flattens about the axes as `p` grows past 2.

    Cost: a projection nests Newton steps, each ``O(d)``. There is none in a metric.

    Examples
    --------
    >>> LpBall(dim=3, p=1).project([0.9, -0.6, 0.1])
    array([ 0.65, -0.35,  0.  ])
    >>> LpBall(dim=3, p=4).curvature
    Curvature(modulus=0.0625, power=4.0, norm=4.0)
    """

    def __init__(self, dim: int, p: float, radius: float = 1.0) -> None:
        dim, radius = as_count(dim, "dim"), as_size(radius, "radius")
        self.p = p = float(as_floats(p, "p", (), finite=False))
        if not 1 <= p < np.inf:
            raise ValueError(
                f"p must be finite and at least 1, below which the set is not convex; got {p}. "
                f"For an infinite p, use Box({-radius}, {radius}, dim={dim})."
            )
        curvature = None
        if 1 < p <= 2:
            curvature = Curvature((p - 1) / radius, 2.0, p)
        elif p > 2 and abs((p - 1) * math.log(2 * radius)) < 700:  # else the modulus overflows
            curvature = Curvature((2 * radius) ** (1 - p) * 2 / p, p, p)
        self._lp_radius = radius
        ball: DomainPart = L1BallPart(radius) if p == 1 else LpBallPart(p, radius)
        euclidean_radius = radius * dim ** max(0.0, 0.5 - 1 / p)
        super().__init__(ball, np.zeros(dim), euclidean_radius, 2 * euclidean_radius, curvature)

    def sharpness(self, normal: Floats) -> float:
        radius, magnitudes = self._lp_radius, np.sort(np.abs(normal))
        if self.p == 1:  # the minimum is at an adjacent vertex, or at the opposite one
            return float(
                np.min([magnitudes[-1], *(magnitudes[-1] - magnitudes[:-1])]) / (2 * radius)
            )
        # For p > 2, the minimum is at the chord that negates the smallest coordinate.
        min_coordinate = np.abs(self.lowest_along(normal)).min() / radius
        curvature_factor = self.p - 1 if self.p <= 2 else min_coordinate ** (self.p - 2)
        return float(
            compute_lp_norm(normal, self.p / (self.p - 1)) * curvature_factor / (2 * radius)
        )
