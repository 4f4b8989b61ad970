"""An active-set method for linear programs over a polytope, and for projections onto it.

SciPy's solvers cannot be called from compiled code, and their tolerances depend on the units.
"""

import math

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import allocating, kernel
from untuned.core.vectors import add_scaled, copy, dot, fill, norm, set_scaled


@kernel
def _orthogonalize(basis: Floats, vector: Floats, coefficients: Floats) -> float:
    """Orthogonalise `vector` against `basis`, writing the `coefficients`. Return its new norm."""
    fill(coefficients, 0.0)
    for _ in range(2):  # reorthogonalisation removes the first pass's rounding error
        for k in range(len(basis)):
            coefficient = dot(basis[k], vector)
            add_scaled(vector, -coefficient, basis[k])
            coefficients[k] += coefficient
    return norm(vector)


@allocating
def solve_on_polytope(normals: Floats, limits: Floats, is_projection: bool, target: Floats) -> bool:
    """Optimise over ``normals @ x <= limits``, which has unit rows and contains the origin.

    Replace `target` by its projection if `is_projection`, and otherwise by a maximiser of
    ``target @ x``. Return False if the problem is unbounded.
    """
    workspace = np.zeros((2 * len(target) + 3, len(target)))
    is_bounded = _run_active_set(
        normals, limits, is_projection, target, workspace, np.empty(len(target), np.int64)
    )
    copy(target, workspace[0])
    return is_bounded


@kernel
def _run_active_set(
    normals: Floats,
    limits: Floats,
    is_projection: bool,
    target: Floats,
    workspace: Floats,
    active: Integers,
) -> bool:
    """The primal active-set method. Ties go to the first face: Bland's rule against cycling."""
    dim, active_count, factorised_count = len(target), 0, 0
    point, direction, multipliers = workspace[0], workspace[1], workspace[2]
    basis = workspace[3 : 3 + dim]
    triangular = workspace[3 + dim :]  # with basis, the QR factors of the active normals
    for _ in range(100 * (len(limits) + dim)):
        for k in range(factorised_count, active_count):
            copy(basis[k], normals[active[k]])
            triangular[k, k] = _orthogonalize(basis[:k], basis[k], triangular[k])
            set_scaled(basis[k], 1 / triangular[k, k], basis[k])
        factorised_count = active_count
        for i in range(dim):
            direction[i] = target[i] - point[i] if is_projection else target[i]
        tolerance = 1e-14 * (norm(target) + is_projection * norm(point))
        length = _orthogonalize(basis[:active_count], direction, multipliers)

        if active_count < dim and length > tolerance:
            for i in range(dim):
                direction[i] /= length
            distance, blocking = length if is_projection else math.inf, -1
            for j in range(len(limits)):
                approach_rate = dot(normals[j], direction)
                if approach_rate > 1e-12:
                    slack = limits[j] - dot(normals[j], point)
                    max_step = slack / approach_rate if slack > 1e-14 * abs(limits[j]) else 0.0
                    if max_step < distance:
                        distance, blocking = max_step, j
            if distance == math.inf:
                return False
            add_scaled(point, distance, direction)
            if blocking >= 0:
                active[active_count], active_count = blocking, active_count + 1
                continue

        leaving = -1
        for k in range(active_count - 1, -1, -1):
            multipliers[k] /= triangular[k, k]
            add_scaled(multipliers[:k], -multipliers[k], triangular[k])
            if multipliers[k] < -100 * tolerance and (leaving < 0 or active[k] < active[leaving]):
                leaving = k
        if leaving < 0:
            break
        active_count, factorised_count = active_count - 1, leaving
        active[leaving] = active[active_count]
    return True
