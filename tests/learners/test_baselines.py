"""Gradient descent and Follow the Leader."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from tests.assertions import assert_bound_holds
from tests.reference.gradient_descent import run_gradient_descent
from untuned.analysis import regret_curve, streams
from untuned.core.state import are_states_equal
from untuned.domains import Ball, Ellipsoid, LpBall, Simplex
from untuned.learners import FollowTheLeader, GradientDescent

FOR_EACH_BASELINE = pytest.mark.parametrize("cls", [GradientDescent, FollowTheLeader])
GRADIENTS = np.random.default_rng(0).normal([0.3, 0.0, -0.1], size=(200, 3))


def test_gradient_descent_matches_reference():
    gradients = np.vstack([np.zeros(3), GRADIENTS])
    iterates = GradientDescent(Ball(3, 2.0)).run(gradients)
    assert_allclose(iterates, run_gradient_descent(gradients, 2.0), atol=1e-12)


def test_follow_the_leader_minimizes_cumulative_loss():
    learner, totals = FollowTheLeader(Ball(3, 2.0)), GRADIENTS.cumsum(axis=0)
    total_norms, gradient_norms = np.linalg.norm(totals, axis=1), np.linalg.norm(GRADIENTS, axis=1)
    assert_allclose(learner.run(GRADIENTS)[1:], (-2 * totals / total_norms[:, None])[:-1])
    assert learner.growth == pytest.approx(np.min(total_norms / np.arange(1, 201)))
    bound = learner.certificate([0, 0, 0]).bound
    assert bound == pytest.approx(
        4 * np.minimum(gradient_norms**2 / total_norms, total_norms).sum()
    )
    assert bound <= 4 * gradient_norms.max() ** 2 * (1 + np.log(200)) / learner.growth


def test_known_regrets():
    stream, checkpoints = streams.leader_breaker(100_000), [999, 9999, -1]
    descent_regrets, leader_regrets = (
        stream.regret(stream.run(cls(stream.domain)))[checkpoints]
        for cls in (GradientDescent, FollowTheLeader)
    )
    assert_allclose(descent_regrets, [44.5882, 141.2997, 447.0955], rtol=0, atol=5e-5)
    assert_allclose(leader_regrets, [999.5, 9999.5, 99999.5], rtol=0, atol=5e-5)
    stream = streams.waves(1000)
    regret = stream.regret(stream.run(FollowTheLeader(stream.domain)))[-1]
    assert regret == pytest.approx(5.2686676, rel=1e-6)


@pytest.mark.parametrize(
    ("cls", "domain"),
    [
        (GradientDescent, Ball(3, 2.0)),
        (FollowTheLeader, Ball(3, 2.0)),
        (FollowTheLeader, Ellipsoid([1.0, 0.5, 2.0])),
        (FollowTheLeader, LpBall(3, 1.5)),
    ],
)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    steps=arrays(int, (25, 3), elements=st.integers(-9, 9)),
    scales=arrays(float, (25, 1), elements=st.sampled_from([0, 1e-8, 1.0, 1e8])),
)
def test_regret_is_within_the_bound_after_every_round(cls, domain, steps, scales):
    learner, gradients = cls(domain), scales * steps
    for gradient, total in zip(gradients, gradients.cumsum(axis=0), strict=True):
        learner.update(gradient)
        certificate = learner.certificate(domain.lowest_along(total))
        assert learner.promises_bound(domain.centre)
        assert_bound_holds(certificate)


@pytest.mark.parametrize("domain", [Simplex(3), LpBall(3, 4)], ids=repr)
def test_follow_the_leader_has_no_bound_without_strong_convexity(domain):
    learner = FollowTheLeader(domain)
    assert not learner.promises_bound(domain.centre)
    assert learner.certificate(domain.centre).bound is None


@FOR_EACH_BASELINE
@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200])
def test_iterates_are_scale_invariant(cls, scale):
    assert_allclose(cls(Ball(3)).run(scale * GRADIENTS), cls(Ball(3)).run(GRADIENTS), atol=1e-9)


@FOR_EACH_BASELINE
def test_overflowing_gradient_is_rejected(cls):
    learner = cls(Ball(3))
    before = learner.state()
    with pytest.raises(ValueError, match="overflow"):
        learner.update([1e308, 1e308, 0])
    assert are_states_equal(before, learner.state())


@pytest.mark.parametrize("power", [2.5, 4])
def test_per_round_regret_is_bounded_on_uniformly_convex_set(power):
    domain, totals = LpBall(3, power), GRADIENTS.cumsum(axis=0)
    regrets = regret_curve(domain, GRADIENTS, FollowTheLeader(domain).run(GRADIENTS))
    gradient_norms, total_norms = (domain.curvature.dual_norm(rows) for rows in (GRADIENTS, totals))
    # With total norms that grow like t, these costs sum to T^((power - 2) / (power - 1)).
    costs = gradient_norms * (2 * gradient_norms / (domain.curvature.modulus * total_norms)) ** (
        1 / (power - 1)
    )
    assert np.all(np.diff(regrets, prepend=0) <= costs)
