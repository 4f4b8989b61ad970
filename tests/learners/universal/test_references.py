import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers, sampled_from

from tests.reference import universal_references as reference
from untuned.domains import Ball, Simplex
from untuned.learners import (
    BregmanUniversal,
    CorrectedUniversal,
    MovementUniversal,
    OptimisticDescent,
)

GRADIENTS = np.random.default_rng(0).uniform(-1, 1, (40, 3)) + np.array([0.5, 0, 0])
GRADIENT_BOUND = 2.1


@pytest.mark.parametrize("curvature", [{}, {"strong_convexity": 0.7}, {"exp_concavity": 0.3}])
def test_optimistic_descent_matches_reference(curvature):
    iterates = OptimisticDescent(Ball(3), **curvature).run(GRADIENTS)
    np.testing.assert_allclose(
        iterates, reference.run_optimistic_descent(GRADIENTS, **curvature), atol=1e-10
    )


@pytest.mark.parametrize(("cls", "movement"), [(BregmanUniversal, 0), (MovementUniversal, 1)])
def test_two_layer_methods_match_reference(cls, movement):
    iterates = cls(Ball(3), 40, GRADIENT_BOUND).run(GRADIENTS)
    np.testing.assert_allclose(
        iterates, reference.run_two_layer(GRADIENTS, GRADIENT_BOUND, movement), atol=1e-10
    )


@pytest.mark.parametrize(
    ("preset", "constants"), [("safe", (1 / 64, 16, 1, 12)), ("fast", (1, 1, 0.1, 1))]
)
def test_three_layer_method_matches_reference(preset, constants):
    iterates = CorrectedUniversal(Ball(3), 40, GRADIENT_BOUND, preset=preset).run(GRADIENTS)
    np.testing.assert_allclose(
        iterates, reference.run_three_layer(GRADIENTS, GRADIENT_BOUND, *constants), atol=1e-10
    )


@pytest.mark.parametrize("curvature", [{}, {"strong_convexity": 0.7}, {"exp_concavity": 0.3}])
def test_only_convex_descent_promises_bound(curvature):
    learner = OptimisticDescent(Ball(3), **curvature)
    learner.run(GRADIENTS)
    assert learner.promises_bound(np.zeros(3)) == (not curvature)
    assert (learner.certificate(np.zeros(3)).bound is None) == bool(curvature)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(int, (2, 30, 2), elements=integers(-3, 3)), sampled_from([1e-200, 1.0, 1e200]))
def test_descent_regret_is_bounded_by_hint_errors(steps, scale):
    gradients, errors = steps
    iterates = OptimisticDescent(Ball(2)).run(scale * gradients, hint=scale * (gradients + errors))
    regrets = np.vecdot(gradients, iterates).cumsum() + np.linalg.norm(gradients.cumsum(0), axis=1)
    assert np.all(regrets <= 2 * np.sqrt(2 * (errors**2).sum(axis=1).cumsum()) + 1e-9)


def test_simplex_iterates_are_invariant_to_loss_offset():
    iterates, shifted = (
        OptimisticDescent(Simplex(3)).run(GRADIENTS + offset) for offset in (0, 1e3)
    )
    np.testing.assert_allclose(iterates, shifted, atol=1e-9)


@pytest.mark.parametrize("cls", [BregmanUniversal, CorrectedUniversal])
def test_update_rejects_gradient_above_bound(cls):
    with pytest.raises(ValueError, match="exceeds gradient_bound"):
        cls(Ball(3), 40, 1.0).update([1.0, 1.0, 0.0])


@pytest.mark.parametrize(
    ("create_learner", "message"),
    [
        (lambda: OptimisticDescent(Ball(2), strong_convexity=1, exp_concavity=1), "one class"),
        (lambda: OptimisticDescent(Ball(2), strong_convexity=0), "must be positive"),
        (lambda: CorrectedUniversal(Ball(2), 10, 1.0, preset="slow"), "preset must be"),
        (lambda: BregmanUniversal(Ball(2), 0, 1.0), "horizon must be"),
        (lambda: BregmanUniversal(Ball(2), 10, 1e200), "gradient_bound must be in"),
    ],
)
def test_constructors_reject_invalid_arguments(create_learner, message):
    with pytest.raises(ValueError, match=message):
        create_learner()


def test_mixture_movement_is_bounded_by_weight_and_member_movement():
    learner, ratios = CorrectedUniversal(Ball(3), 40, GRADIENT_BOUND, preset="fast"), []
    for gradient in GRADIENTS:
        point, weights = learner.predict(), learner.part.top.weights[0].copy()
        learner.update(gradient)
        movement = np.linalg.norm(learner.predict() - point) / learner.domain.diameter
        new_weights = learner.part.top.weights[0]
        max_movement = np.abs(new_weights - weights).sum() / 2 + np.sqrt(
            new_weights @ learner.part.middle_moves
        )
        ratios.append(movement / max_movement)
    assert 0.9 < max(ratios) <= 1 + 1e-9
