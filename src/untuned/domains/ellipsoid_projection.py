"""Projection onto the unit ball in a quadratic norm, to which balls and ellipsoids reduce."""

import math

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import allocating, kernel
from untuned.core.vectors import add_scaled, fill, norm, set_scaled


@kernel
def project_weighted(weights: Floats, point: Floats) -> None:
    """Replace `point` by the unit ball's minimiser of ``sum(weights * (x - point)**2)``.

    That is ``weights * point / (weights + multiplier)`` for the multiplier that gives it length 1.
    The reciprocal of the length is concave in the multiplier, so Newton's method is monotone.
    """
    # Dividing by the point's norm keeps the squares finite.
    point_norm, multiplier = norm(point), 0.0
    if point_norm <= 1:
        return
    for _ in range(100):
        sum_of_squares = derivative = 0.0
        scale = 1 + multiplier
        for i in range(len(point)):
            shrinkage = scale / (weights[i] + multiplier)
            square = (weights[i] * shrinkage * (point[i] / point_norm)) ** 2
            sum_of_squares += square
            derivative += square * shrinkage
        length = math.sqrt(sum_of_squares) * (point_norm / scale)
        if length <= 1 + 1e-14:
            break
        multiplier += (length - 1) * scale * sum_of_squares / derivative
    for i in range(len(point)):
        point[i] *= weights[i] / (weights[i] + multiplier)
    set_scaled(point, 1 / max(norm(point), 1.0), point)


@allocating
def project_rows_on_ellipsoid(axes: Floats, metric: Floats, points: Floats) -> None:
    """Project each row in the norm of `metric`."""
    dim = len(metric)
    scaled, rotated = np.empty(dim), np.empty(dim)
    weights, eigenvectors = np.empty(0), np.empty((0, 0)).T
    for k in range(len(points)):
        for i in range(dim):
            scaled[i] = points[k, i] / axes[i]
        if norm(scaled) <= 1:
            continue
        if not len(weights):
            scaled_metric = np.empty((dim, dim))
            for i in range(dim):
                for j in range(dim):
                    scaled_metric[i, j] = metric[i, j] * (axes[i] / axes[0]) * (axes[j] / axes[0])
            weights, eigenvectors = np.linalg.eigh(scaled_metric)
            for i in range(dim):  # rounding can make the smallest eigenvalue zero or negative
                weights[i] = max(weights[i] / weights[dim - 1], 1e-30)
        fill(rotated, 0.0)
        for i in range(dim):
            for j in range(dim):
                rotated[i] += eigenvectors[j, i] * scaled[j]
        project_weighted(weights, rotated)
        fill(scaled, 0.0)
        for i in range(dim):
            add_scaled(scaled, rotated[i], eigenvectors[:, i])
        for i in range(dim):
            points[k, i] = axes[i] * scaled[i]
