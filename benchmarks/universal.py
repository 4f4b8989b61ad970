"""Compares Universal with its NumPy reference, and minimize with SciPy's constrained methods.

python -m benchmarks.universal [--tiny]
"""

import functools
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.optimize
from scipy.special import expit

from benchmarks.timing import measure_seconds, print_table
from experiments import variation_streams as streams
from tests.reference.universal import ReferenceUniversal
from untuned.core.arrays import Floats
from untuned.domains import Ball, Domain, Simplex
from untuned.learners import Universal
from untuned.optimize import minimize

Function = Callable[[Floats], tuple[float, Floats]]
TOLERANCE, SPEEDUP_GOAL = 1e-6, 30
TIMEOUT_SECONDS = 2.0  # for each SciPy run


def benchmark_learning(rounds: int) -> None:
    """Replay each stream's gradients. On the linear one, members often need a projection."""
    rows = []
    for name, stream in {
        "quadratic": streams.create_quadratic_losses,
        "regression": streams.create_regression_losses,
        "linear": streams.create_linear_losses,
    }.items():
        losses = stream(rounds, 1)
        gradients = losses.gradients(losses.run(Universal(streams.BALL)))
        seconds = measure_seconds(lambda g=gradients: Universal(streams.BALL).run(g))
        reference_seconds = measure_seconds(
            lambda g=gradients: ReferenceUniversal(5).run(g), repeat_count=2
        )
        rows.append(
            [
                name,
                1e6 * seconds / rounds,
                1e6 * reference_seconds / rounds,
                reference_seconds / seconds,
            ]
        )
    goal = f"times as fast (goal {SPEEDUP_GOAL})"
    print_table(["stream, d = 5", "Universal.run, us per round", "NumPy reference", goal], rows)


def generate_problems(dim: int) -> Iterator[tuple[str, Function, Domain]]:
    random = np.random.default_rng(0)
    X = random.normal(size=(2 * dim, dim)) / np.sqrt(dim)
    labels = np.sign(X @ random.normal(size=dim) + random.normal(size=len(X)))
    targets = X @ random.dirichlet(np.full(dim, 0.1)) + 0.01 * random.normal(size=len(X))
    scaled_X = X * np.geomspace(1, 1e-3, dim)

    def evaluate_logistic(x: Floats) -> tuple[float, Floats]:
        margins = labels * (X @ x)
        return np.logaddexp(0, -margins).sum(), -(labels * expit(-margins)) @ X

    def evaluate_squares(features: Floats, responses: Floats, x: Floats) -> tuple[float, Floats]:
        errors = features @ x - responses
        return errors @ errors / 2, errors @ features

    yield "ball, logistic", evaluate_logistic, Ball(dim, np.sqrt(dim))
    ill_conditioned = functools.partial(
        evaluate_squares, scaled_X, scaled_X @ random.normal(size=dim) / np.sqrt(4 * dim)
    )
    yield "ball, ill-conditioned squares", ill_conditioned, Ball(dim)
    yield "simplex, squares", functools.partial(evaluate_squares, X, targets), Simplex(dim)


def compute_gap(function: Function, domain: Domain, point: Floats) -> float:
    """SciPy's points may be slightly infeasible, so the gap is taken at the nearest one."""
    point = domain.project(point)
    gradient = function(point)[1]
    return float(gradient @ (point - domain.lowest_along(gradient)))


def run_scipy(
    method: str, function: Function, domain: Domain, step_count: int
) -> tuple[Floats, int]:
    """Run `step_count` steps or, if it is 0, until the gap is within tolerance or the timeout."""
    if isinstance(domain, Simplex):
        sum_constraint = scipy.optimize.LinearConstraint(np.ones(domain.dim), 1, 1)
        constraints = {"constraints": sum_constraint, "bounds": scipy.optimize.Bounds(0, np.inf)}
    else:
        hessian_option = (
            {"hess": lambda x, v: 2 * v[0] * np.eye(len(x))} if method != "SLSQP" else {}
        )
        ball_constraint = scipy.optimize.NonlinearConstraint(
            lambda x: x @ x, -np.inf, domain.radius**2, lambda x: 2 * x, **hessian_option
        )
        constraints = {"constraints": ball_constraint}
    steps_taken, deadline = 0, time.perf_counter() + TIMEOUT_SECONDS

    def check_stopping(intermediate_result: Any) -> None:
        nonlocal steps_taken
        steps_taken += 1
        if step_count:
            should_stop = steps_taken >= step_count
        else:
            has_converged = compute_gap(function, domain, intermediate_result.x) <= TOLERANCE
            should_stop = has_converged or time.perf_counter() > deadline
        if should_stop:
            raise StopIteration

    with warnings.catch_warnings(action="ignore"):
        result = scipy.optimize.minimize(
            function,
            domain.centre,
            jac=True,
            method=method,
            tol=1e-20,
            callback=check_stopping,
            options={"maxiter": 10**5},
            **constraints,
        )
    return result.x, steps_taken


def benchmark_minimize(dims: tuple[int, ...]) -> None:
    """SciPy is timed for a fixed step count, so its time excludes measuring the gap."""
    rows = []
    for dim in dims:
        for name, function, domain in generate_problems(dim):
            run_minimize = functools.partial(minimize, function, domain, jac=True, tol=TOLERANCE)
            results = {
                "minimize": (measure_seconds(run_minimize, budget_seconds=1.0), run_minimize().gap)
            }
            for method in ("SLSQP", "trust-constr"):
                point, step_count = run_scipy(method, function, domain, 0)
                run = functools.partial(run_scipy, method, function, domain, step_count)
                results[method] = (
                    measure_seconds(run, budget_seconds=1.0),
                    compute_gap(function, domain, point),
                )
            converged = {
                method: seconds for method, (seconds, gap) in results.items() if gap <= TOLERANCE
            }
            cells = [
                f"{1e3 * seconds:.4g}"
                + ("" if method in converged else f" (stopped at gap {gap:.0e})")
                for method, (seconds, gap) in results.items()
            ]
            rows.append(
                [name, dim, *cells, min(converged, key=converged.__getitem__, default="none")]
            )
    print(f"Milliseconds to a Frank-Wolfe gap of {TOLERANCE:g}")
    print_table(["problem", "d", "minimize", "SLSQP", "trust-constr", "fastest"], rows)


if __name__ == "__main__":
    is_tiny = "--tiny" in sys.argv
    benchmark_learning(50 if is_tiny else 5000)
    benchmark_minimize((4,) if is_tiny else (10, 100, 400))
