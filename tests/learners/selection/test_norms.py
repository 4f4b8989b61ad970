"""Mirror descent, with and without a radius."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.assertions import assert_bound_holds
from tests.reference import selection as reference
from untuned.checks import check_learner
from untuned.core.parts import part
from untuned.core.state import are_states_equal
from untuned.learners import MirrorDescent, MultiNormMirrorDescent, Norm, ParameterFreeMirrorDescent
from untuned.losses import Absolute


@part
class WeightedPart(NamedTuple):
    weights: np.ndarray
    bias: float = 0.0
    link_factor: float = 1.0

    def dual(self, gradient):
        total = 0.0
        for i in range(len(gradient)):
            total += gradient[i] ** 2 / self.weights[i]
        return np.sqrt(total)

    def link(self, gradient, out):
        for i in range(len(gradient)):
            out[i] = self.link_factor * gradient[i] / self.weights[i] + self.bias

    def primal(self, point):
        return np.sqrt(point**2 @ self.weights)


@pytest.mark.parametrize("p", [2, 1.5, 1.02])
def test_mirror_descent_matches_reference_at_any_scale(p):
    gradients = np.random.default_rng(0).normal(0.2, size=(60, 5))
    gradients[[0, 9]] = 0
    reference_learner, expected = reference.MirrorDescent(5, p, radius=3), []
    for gradient in gradients:
        expected.append(reference_learner.predict())
        reference_learner.update(gradient)
    for scale in (1, 1e-200, 1e200):
        iterates = MirrorDescent(5, p, radius=3).run(scale * gradients)
        assert iterates == pytest.approx(np.array(expected), abs=1e-10)


def test_full_feedback_matches_reference_in_batches_and_single_rows():
    random = np.random.default_rng(1)
    X, y = random.uniform(-1, 1, (40, 3)) / 3, random.normal(size=40)

    def evaluate_loss(t, w):
        return abs(X[t] @ w - y[t]), np.sign(X[t] @ w - y[t]) * X[t]

    members = [reference.MirrorDescent(3, p, radius) for p in (2, 1.2) for radius in (1, 2, 4, 8)]
    iterates = reference.run_selection(
        members, reference.MultiScaleWeights([1, 2, 4, 8, 2, 4, 8, 16]), evaluate_loss, 40
    )
    options = {"gradient_bound": [1, 2], "least_radius": 1, "rungs": 4, "one_gradient": False}
    compiled, row_by_row = (MultiNormMirrorDescent(3, [2, 1.2], **options) for _ in range(2))
    assert compiled.learn_many(X, y, Absolute()) == pytest.approx(np.vecdot(X, iterates), abs=1e-10)
    for t in range(40):
        row_by_row.learn(lambda w, t=t: evaluate_loss(t, w))
    assert row_by_row.predict() == pytest.approx(compiled.predict())
    assert row_by_row.expert_losses == pytest.approx(compiled.expert_losses)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(arrays(int, (8, 3), elements=st.integers(-9, 9)), st.sampled_from([1, 1.5, 2]))
def test_bound_holds_without_gradient_bound(steps, p):
    learner, cumulative_loss = ParameterFreeMirrorDescent(3, p), 0.0
    for step in np.sign(steps) * 5.0 ** np.abs(steps):
        cumulative_loss += learner.run([step] * 6).sum(axis=0) @ step
        gradient_sum = learner.tracker.gradient_sum
        for comparator in (0 * gradient_sum, -np.sign(gradient_sum), -1e6 * np.sign(gradient_sum)):
            certificate = learner.certificate(comparator)
            assert_bound_holds(certificate)
            assert certificate.regret == pytest.approx(
                cumulative_loss - gradient_sum @ comparator, rel=1e-9
            )


def test_iterates_are_invariant_to_loss_scale():
    gradients = np.random.default_rng(2).standard_t(2, size=(200, 4)) + 0.2
    iterates = [
        ParameterFreeMirrorDescent(4).run(scale * gradients) for scale in (1, 1e-150, 1e150)
    ]
    assert iterates[1] == pytest.approx(iterates[0], rel=1e-6)
    assert iterates[2] == pytest.approx(iterates[0], rel=1e-6)


def test_exceeding_largest_radius_warns_and_bound_holds():
    learner = ParameterFreeMirrorDescent(1, least_radius=1, rungs=3)
    with pytest.warns(RuntimeWarning, match="top radius, 4"):
        learner.run([[-1.0]] * 1000)
    assert 3.99 < learner.radius <= 4
    inside, outside = learner.certificate([4]), learner.certificate([10])
    assert outside.bound == pytest.approx(inside.bound + 6 * 1000)
    assert_bound_holds(outside)


@pytest.mark.parametrize(
    ("gradient_bound", "gradient", "message"),
    [(1.0, [3.0, 0.0], "beyond its scale"), (None, [1e300, 0.0], "would overflow")],
)
def test_oversized_gradient_is_rejected(gradient_bound, gradient, message):
    learner = ParameterFreeMirrorDescent(2, gradient_bound=gradient_bound)
    learner.update([1.0, 0.0])
    state_before = learner.state()
    with pytest.raises(ValueError, match=message):
        learner.update(gradient)
    assert are_states_equal(state_before, learner.state())


def test_custom_weighted_norm_matches_rescaled_euclidean_norm():
    feature_scales = np.array([1.0, 10, 0.1])
    gradients = np.random.default_rng(3).normal(size=(50, 3))
    learner = MirrorDescent(3, Norm(WeightedPart(feature_scales**2), convexity=1))
    assert learner.run(gradients) == pytest.approx(
        MirrorDescent(3).run(gradients / feature_scales) / feature_scales
    )
    assert_bound_holds(learner.certificate(0.5 / feature_scales))
    assert learner.promises_bound(0.5 / feature_scales)
    assert not learner.promises_bound(0.6 / feature_scales)
    assert learner.certificate(0.6 / feature_scales).bound is None
    check_learner(MirrorDescent(3, learner.norm))


@pytest.mark.parametrize(
    ("norm", "message"),
    [
        (3, "at most 2"),
        (0.5, "above 1"),
        ("l2", "above 1"),
        (Norm(np.ones(3), 1), "methods dual and link"),
        (Norm(WeightedPart(np.ones(2)), 1), "vectors of length 3"),
        (Norm(WeightedPart(np.ones(3), link_factor=2.0), 1), r"must equal dual\(g\)\^2"),
        (Norm(WeightedPart(np.ones(3), bias=0.1), 1), "not a valid norm"),
        (Norm(WeightedPart(np.ones(3)), 2), "convexity is less than 2"),
    ],
)
def test_constructor_rejects_invalid_norm(norm, message):
    with pytest.raises(ValueError, match=message):
        ParameterFreeMirrorDescent(3, norm)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rungs": 2000}, "Reduce rungs"),
        ({"gradient_bound": 0}, "gradient_bound must be positive"),
        ({"play": "sampled"}, "one_gradient=False"),
    ],
)
def test_constructor_rejects_invalid_radius_grid(options, message):
    with pytest.raises(ValueError, match=message):
        ParameterFreeMirrorDescent(3, **options)


def create_biased_gradients(p):
    """Return gradients of dual norm 1, and the dual norms of their running sums."""
    gradients, q = np.random.default_rng(0).normal([0.5, 0.2, 0], size=(10_000, 3)), p / (p - 1)
    gradients /= np.linalg.norm(gradients, q, axis=1, keepdims=True)
    return gradients, np.linalg.norm(gradients.cumsum(axis=0), q, axis=1)


@pytest.mark.parametrize("p", [1.1, 1.5, 2])
def test_known_radius_gives_square_root_regret(p):
    gradients, sum_norms = create_biased_gradients(p)
    regrets = np.vecdot(gradients, MirrorDescent(3, p, 5.0).run(gradients)).cumsum() + 5 * sum_norms
    assert np.all(regrets <= 5 * np.sqrt(8 * np.arange(1, 10_001) / (p - 1)))


@pytest.mark.parametrize("p", [1.1, 1.5, 2])
@pytest.mark.filterwarnings("ignore:.*top radius")
def test_unknown_radius_adds_logarithmic_factor(p):
    gradients, _ = create_biased_gradients(p)
    learner = ParameterFreeMirrorDescent(3, p, gradient_bound=1, least_radius=1, rungs=30)
    learner.run(gradients)
    for comparator_norm in 10.0 ** np.arange(-2, 9):
        certificate = learner.certificate([-comparator_norm, 0, 0])
        order = (comparator_norm + 1) * np.sqrt(
            10_000 * np.log((comparator_norm + 1) * 10_000) / (p - 1)
        )
        assert certificate.regret <= certificate.bound <= 10 * order
