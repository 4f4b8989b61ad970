"""One set of each kind, in four dimensions, as a function of its size."""

import itertools

import numpy as np

from untuned.domains import Ball, Box, Ellipsoid, LevelSet, LpBall, Polytope, Simplex

GENERATOR = np.random.default_rng(0)
ROTATION = np.linalg.qr(GENERATOR.normal(size=(4, 4)))[0]
NORMALS = GENERATOR.normal(size=(25, 4))
CENTRE, AXES = np.array([1.0, -2.0, 0.5, 3.0]), np.array([1.0, 0.05, 2.0, 7.0])
SIGNS = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))


def compute_potential(x):
    """Return a quadratic plus a term whose curvature falls from 3 to 0 away from the origin."""
    total = 0.0
    for i in range(len(x)):
        total += (i + 1) * x[i] ** 2 / 2 + 3 * x[i] ** 2 / (1 + np.sqrt(1 + x[i] ** 2))
    return total


def compute_potential_gradient(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = (i + 1) * x[i] + 3 * x[i] / np.sqrt(1 + x[i] ** 2)
    return out


SET_FACTORIES = {
    "ball": lambda size: Ball(4, 2 * size),
    "box": lambda size: Box(size * (CENTRE - AXES), size * (CENTRE + AXES)),
    "ellipsoid": lambda size: Ellipsoid(size * AXES),
    "transformed ellipsoid": lambda size: Ellipsoid(size * AXES, size * CENTRE, ROTATION),
    "l1 ball": lambda size: LpBall(4, 1, size),
    "l1.1 ball": lambda size: LpBall(4, 1.1, size),
    "l4 ball": lambda size: LpBall(4, 4, size),
    "l30 ball": lambda size: LpBall(4, 30, size),
    "level set": lambda size: LevelSet(
        compute_potential, compute_potential_gradient, 4, size**2, 1.0, 7.0
    ),
    "polytope": lambda size: Polytope(NORMALS, size * (1 + NORMALS @ CENTRE)),
    # Eight faces meet at each vertex, where four would define it.
    "degenerate polytope": lambda size: Polytope(SIGNS, size * (1 + SIGNS @ CENTRE)),
    "simplex": lambda size: Simplex(4),
}
