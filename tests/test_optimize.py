import numpy as np
import pytest

from experiments.variation_streams import evaluate_nesterov_quadratic
from untuned.domains import Ball, Simplex
from untuned.optimize import minimize


def compute_squared_distance(x, target):
    return np.sum((x - target) ** 2) / 2, x - target


def test_without_restarts_the_error_falls_as_the_square_of_the_steps():
    path = []
    options = {"tol": 1e-300, "maxiter": 1000, "restart": False, "callback": path.append}
    minimize(evaluate_nesterov_quadratic, Ball(200, 10.0), jac=True, **options)
    errors, steps = np.array([evaluate_nesterov_quadratic(x)[0] for x in path]), np.arange(1, 1001)
    assert np.all(errors <= 2 * (np.sqrt(2) * 20 / 4 + 4 * 20**2) / (steps * (steps + 1)))
    assert errors[[99, 999]] == pytest.approx([2.0e-3, 3.5e-6], rel=0.02)


@pytest.mark.parametrize(
    "domain", [Ball(6), Ball(6, radius=100.0), Simplex(6), Simplex(1)], ids=str
)
@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
def test_minimize_finds_a_projection_at_any_scale_with_feasible_iterates(domain, scale):
    target = np.random.default_rng(0).normal(size=domain.dim)

    def jac(x):
        assert domain.contains(x)
        return scale * (x - target)

    result = minimize(
        lambda x: scale * compute_squared_distance(x, target)[0], domain, jac=jac, tol=1e-9 * scale
    )
    assert result.success
    assert result.nit < 500
    assert (
        result.fun / scale - compute_squared_distance(domain.project(target), target)[0]
        <= result.gap / scale + 1e-14
    )
    np.testing.assert_allclose(result.x, domain.project(target), atol=1e-4)


def test_minimize_stops_after_one_step_at_a_minimum():
    result = minimize(
        compute_squared_distance, Ball(2), jac=True, x0=[0.1, 0.2], args=np.array([0.1, 0.2])
    )
    assert (result.nit, result.gap, result.fun, result.success) == (1, 0, 0, True)


def test_missed_tolerance_is_reported():
    result = minimize(evaluate_nesterov_quadratic, Ball(200, 10.0), jac=True, maxiter=10)
    assert (result.success, result.status, result.nit) == (False, 1, 10)
    assert f"{result.gap:.3g}, misses the tolerance" in result.message
    assert result.fun == evaluate_nesterov_quadratic(result.x)[0] <= result.gap


def test_non_finite_gradient_returns_the_best_point_so_far():
    result = minimize(sum, Ball(2), jac=lambda x: [np.nan if x.any() else 1.0, 1.0])
    assert (result.status, result.x.tolist()) == (2, [0, 0])


def test_callback_stops_the_iteration():
    result = minimize(sum, Ball(2), jac=np.ones_like, callback=lambda x: next(iter(())))
    assert (result.status, result.nit) == (99, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jac": "2-point"}, "jac must be"),
        ({"jac": True}, r"must return \(value, gradient\)"),
        ({"jac": lambda x: [1.0]}, r"must have shape \(2,\)"),
        ({"jac": lambda x: [np.inf, 0]}, "at x0 must be finite"),
        ({"jac": lambda x: [1e300, 0]}, "sums overflow"),
        ({"jac": np.ones_like, "x0": [3, 3]}, "x0 must lie in"),
    ],
)
def test_invalid_arguments_raise_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(sum, Ball(2), **options)


@pytest.mark.parametrize("domain", [Ball(3), Ball(3, radius=1e6), Simplex(3)], ids=str)
@pytest.mark.parametrize("offset", [0.0, 1e12])
@pytest.mark.parametrize("scale", [1e-12, 1e-9, 1e12])
def test_default_tolerance_is_independent_of_scale_and_offset(domain, scale, offset):
    target = np.array([0.3, 0.5, -0.1])

    def evaluate(x, scale, offset):
        value, gradient = compute_squared_distance(x, target)
        return scale * value + offset, scale * gradient

    result = minimize(evaluate, domain, jac=True, args=(scale, offset))
    expected = minimize(evaluate, domain, jac=True, args=(1.0, 0.0))
    assert (result.success, result.nit) == (True, expected.nit)
    np.testing.assert_allclose(result.x, expected.x, atol=1e-8)
    np.testing.assert_allclose(result.x, domain.project(target), atol=1e-5)


def test_explicit_tolerance_is_in_the_units_of_the_function():
    result = minimize(sum, Ball(2), jac=lambda x: 1e-9 * (x - 0.3), tol=1e-6)
    assert (result.success, result.nit, result.njev) == (True, 1, 1)


def test_warm_start_at_a_result_succeeds_at_once():
    def evaluate(x):
        return np.sum((x - 0.3) ** 4), 4 * (x - 0.3) ** 3

    result = minimize(evaluate, Ball(4), jac=True)
    repeated = minimize(evaluate, Ball(4), jac=True, x0=result.x)
    assert (repeated.success, repeated.nit) == (True, 1)


def test_minimum_within_rounding_error_of_the_centre_succeeds():
    result = minimize(compute_squared_distance, Ball(2), jac=True, args=np.full(2, 1e-17))
    assert (result.success, result.nit) == (True, 1)


@pytest.mark.parametrize("x0", [None, [0.7]])
def test_steep_region_does_not_loosen_the_default_tolerance(x0):
    def evaluate(x):
        barrier = np.exp(30 * (0.5 - x))
        return np.sum(barrier + (x - 0.8) ** 2), 2 * (x - 0.8) - 30 * barrier

    result = minimize(evaluate, Ball(1), jac=True, x0=x0, maxiter=2000)
    assert not result.success or result.x == pytest.approx([0.80175], abs=1e-3)
