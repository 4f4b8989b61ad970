import numpy as np
import pytest

from untuned.analysis import (
    QuadraticLosses,
    SeaLosses,
    gradient_variance,
    gradient_variation,
    observed_variation,
    small_loss,
)
from untuned.domains import Ball
from untuned.learners import OptimisticDescent
from untuned.losses import LinearLosses, Squared

DISC = Ball(2, radius=1.5)
ANGLES = np.linspace(0, 2 * np.pi, 2000)
BOUNDARY = 1.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
LINEAR, FEATURES = np.random.default_rng(0).normal(size=(2, 30, 2))
TARGETS = FEATURES @ [2.0, -1.0]
GENERAL = QuadraticLosses(LINEAR, [[1, 1], [1, 1]], [0.2, 0.1], FEATURES, TARGETS)


def search_boundary(losses):
    """Return the variation and variance. A convex function is largest on the boundary."""
    gradients = np.array([losses.gradients(point) for point in BOUNDARY])
    differences = np.diff(gradients, axis=1), gradients - gradients.mean(axis=1, keepdims=True)
    return [np.sum(difference**2, axis=2).max(axis=0).sum() for difference in differences]


def test_variation_and_variance_are_exact_under_one_hessian():
    losses = QuadraticLosses(LINEAR, hessian=2.0)
    for measure, expected in zip(
        (gradient_variation, gradient_variance), search_boundary(losses), strict=True
    ):
        for stream in (losses, LINEAR):
            assert measure(DISC, stream).kind == "exact"
            assert measure(DISC, stream).lower == pytest.approx(expected)
    assert observed_variation(LINEAR) <= 4 * gradient_variance(DISC, LINEAR).upper


@pytest.mark.parametrize("losses", [GENERAL, LinearLosses(Squared(), FEATURES, TARGETS)])
def test_variation_and_variance_are_bracketed_under_varying_hessians(losses):
    for measure, expected in zip(
        (gradient_variation, gradient_variance), search_boundary(losses), strict=True
    ):
        bracket = measure(DISC, losses)
        assert 0.7 * expected < bracket.lower <= expected <= bracket.upper
        assert str(bracket).startswith("between" if losses is GENERAL else "at least")


@pytest.mark.parametrize("losses", [GENERAL, QuadraticLosses(LINEAR + 1, np.diag([1.0, 0]))])
def test_small_loss_is_the_minimum_over_the_domain(losses):
    minimum = min(losses.values(point).sum() for point in BOUNDARY)
    assert (
        minimum - 1e-3 < small_loss(DISC, losses).lower <= small_loss(DISC, losses).upper <= minimum
    )


def test_run_uses_gradients_that_match_finite_differences():
    iterates = GENERAL.run(OptimisticDescent(DISC))
    gradients = GENERAL.gradients(iterates)
    np.testing.assert_allclose(OptimisticDescent(DISC).run(gradients), iterates, atol=1e-12)
    differences = [
        GENERAL.values(iterates + step) - GENERAL.values(iterates - step) for step in np.eye(2)
    ]
    np.testing.assert_allclose(np.transpose(differences) / 2, gradients, atol=1e-12)


def test_stochastic_variation_matches_the_measured_variance():
    losses = SeaLosses(np.ones((20_000, 3)), noise=0.5, seed=np.random.default_rng(0))
    assert losses.adversarial_variation == 0
    measured = gradient_variance(Ball(3), losses).lower
    assert measured == pytest.approx(losses.stochastic_variation, rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuadraticLosses(LINEAR, hessian=-1.0), "positive semidefinite"),
        (lambda: QuadraticLosses(LINEAR, features=FEATURES), "together"),
        (lambda: GENERAL.run(OptimisticDescent(Ball(3))), "2 dimensions"),
        (lambda: GENERAL.best_point(DISC, 31), "30 rounds"),
    ],
)
def test_invalid_arguments_raise_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_observed_variation_is_bounded_by_variation_plus_movement_or_divergences():
    losses, smoothness = QuadraticLosses(LINEAR / 10, np.diag([2.0, 0.5]), [0.2, 0.1]), 2.0
    iterates, best = BOUNDARY[np.arange(30) % 2 * 1000], losses.best_point(DISC).point
    gradients, variation = losses.gradients(iterates), gradient_variation(DISC, losses).upper
    observed, movement = observed_variation(gradients), np.sum(np.diff(iterates, axis=0) ** 2)
    assert 100 * variation < observed <= 2 * variation + 2 * smoothness**2 * movement
    # Linearised regret exceeds the regret by the sum of the Bregman divergences.
    divergences = np.vecdot(gradients, iterates - best).sum() - losses.regret(DISC, iterates)
    assert divergences == pytest.approx(np.sum((iterates - best) ** 2 @ [2.0, 0.5]) / 2)
    assert observed <= 3 * variation + 12 * smoothness * divergences


def test_observed_variation_is_bounded_by_total_loss():
    losses = QuadraticLosses(np.zeros((30, 2)), features=BOUNDARY[[0] * 30], targets=np.zeros(30))
    iterates, smoothness = BOUNDARY[np.arange(30) % 2 * 1000], 1.5**2
    observed = observed_variation(losses.gradients(iterates))
    assert 0.9 < observed / (8 * smoothness * losses.values(iterates).sum()) <= 1
