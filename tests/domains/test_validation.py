import math

import numpy as np
import pytest

from tests.domains.examples import compute_potential, compute_potential_gradient
from untuned.domains import Ball, Box, Ellipsoid, LevelSet, LpBall, Polytope, Simplex
from untuned.learners import FollowTheLeader, GradientDescent

INVALID_CALLS = [
    (lambda: Ball(2, np.inf), "finite.*CoinBetting"),
    (lambda: Ball(2, -1), "positive.*got -1"),
    (lambda: Ball(0), "dim must be .* at least 1"),
    (lambda: Ball(2, centre=[1]), "shape"),
    (lambda: Box([0, 2], [1, 1]), "coordinate 1 must be positive"),
    (lambda: Box(0, [1, np.inf]), "coordinate 1 must be finite.*CoinBetting"),
    (lambda: Box(0, [1, np.nan]), "got nan"),
    (lambda: Box(0, 1), "needs dim="),
    (lambda: Ellipsoid([1, 0]), "semi-axis must be positive"),
    (lambda: Ellipsoid([1, 2], rotation=[[1, 1], [0, 1]]), "orthonormal"),
    (lambda: LpBall(2, 0.5), "not convex"),
    (lambda: LpBall(2, np.inf), r"Box\(-1.0, 1.0, dim=2\)"),
    (lambda: Polytope([[1], [-1]], [-1, -1]), "empty"),
    (lambda: Polytope([[1], [-1]], [1, -1]), "no interior"),
    (lambda: Polytope([[1, 0], [-1, 0], [0, 1]], [1, 1, 1]), "unbounded"),
    (lambda: Polytope(-np.eye(2), [0, 0]), "unbounded"),
    (lambda: Polytope([[0, 0]], [1]), "none of them zero"),
    (
        lambda: LevelSet(compute_potential, compute_potential_gradient, 4, -1, 1, 7),
        "minimum, 0, must be positive",
    ),
    (lambda: LevelSet(compute_potential, compute_potential_gradient, 4, 1, 0, 7), "bounded"),
    (lambda: LevelSet(compute_potential, compute_potential_gradient, 4, 1, 1, 2), "Widen"),
    (lambda: LevelSet(compute_potential, compute_potential_gradient, 4, 1, 6.9, 7), "Widen"),
    (lambda: LevelSet(lambda x: math.fsum(x * x), lambda x: 2 * x, 1, 1, 2, 2), "Numba"),
    (lambda: Simplex(3).gauge([1, 0, 0]), "interior; got Simplex"),
    (lambda: LpBall(1, 3).project([2], [[1]]), "matrix norm; got LpBall"),
    (lambda: Ball(2).project([2, 0], [[1, 2], [2, 1]]), "positive definite"),
    (lambda: Ball(2).project([2, 0], [[1, 1], [0, 1]]), "symmetric"),
    (lambda: Ball(2).project([np.nan, 0]), "finite"),
    (lambda: Ball(2).enclosing_radius([0, 0]), "zero gradient"),
    (lambda: GradientDescent(5), "got 5. Pass Ball"),
    (lambda: FollowTheLeader(None), "CoinBetting"),
]


@pytest.mark.parametrize(
    ("call", "message"), INVALID_CALLS, ids=[text for _, text in INVALID_CALLS]
)
def test_invalid_arguments_raise_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
