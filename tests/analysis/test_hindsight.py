import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from untuned.analysis import best_point, regret_curve
from untuned.domains import Ball, Box, LpBall
from untuned.losses import Absolute, Hinge, LinearLosses, Logistic, Squared

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(200, 3)) * [1.0, 30.0, 0.1]
Y = X @ [1.0, 0.02, -20.0] + GENERATOR.normal(size=200)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_interior_optimum_matches_least_squares(scale):
    best = best_point(Ball(3, 50 * scale), LinearLosses(Squared(), X, scale * Y), tolerance=1e-10)
    assert_allclose(best.point, np.linalg.lstsq(X, scale * Y)[0], rtol=1e-4)


@pytest.mark.parametrize("max_passes", [3, 5000])
def test_gap_brackets_the_linear_program_optimum(max_passes):
    slack = np.eye(200)
    minimum = linprog(
        np.append(np.zeros(3), np.ones(200)),
        np.block([[X, -slack], [-X, -slack]]),
        np.append(Y, -Y),
        bounds=[(-5, 5)] * 3 + [(0, None)] * 200,
    ).fun
    best = best_point(Box(-5, 5, dim=3), LinearLosses(Absolute(), X, Y), max_passes=max_passes)
    assert best.loss - best.gap - 1e-9 <= minimum <= best.loss + 1e-9
    assert (best.gap <= 1e-6 * np.abs(Y).sum()) == (max_passes == 5000)


@pytest.mark.parametrize("loss", [Hinge(), Logistic()], ids=repr)
def test_perturbed_points_have_no_lower_classification_loss(loss):
    domain, stream = Ball(3, 4.0), LinearLosses(loss, X, np.sign(Y))
    best = best_point(domain, stream)
    assert best.gap <= 2e-4
    for perturbation in 0.01 * np.random.default_rng(1).normal(size=(50, 3)):
        assert (
            stream.values(domain.project(best.point + perturbation)).sum() >= best.loss - best.gap
        )


def test_regret_curve_uses_the_best_point_of_each_prefix():
    iterates = np.full_like(X, 0.1)
    expected = (X * iterates).sum(axis=1).cumsum() + 2 * np.linalg.norm(X.cumsum(axis=0), axis=1)
    assert_allclose(regret_curve(Ball(3, 2.0), X, iterates), expected)
    assert best_point(Ball(3, 2.0), X).loss == pytest.approx(-2 * np.linalg.norm(X.sum(axis=0)))


def test_euclidean_and_metric_projections_give_the_same_loss():
    stream = LinearLosses(Squared(), X, Y)
    metric_result, euclidean_result = (
        best_point(domain, stream) for domain in (Ball(3), LpBall(3, 2))
    )
    assert euclidean_result.gap <= 1e-6 * (Y @ Y)
    assert euclidean_result.loss == pytest.approx(metric_result.loss, abs=1e-6 * (Y @ Y))
