import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

from experiments import variation_streams as streams
from tests.assertions import assert_bound_holds
from tests.learners.universal.simulation import run_rounds
from tests.reference.universal import ReferenceUniversal
from untuned.core.state import are_states_equal
from untuned.domains import Ball
from untuned.learners import Universal


def create_nonstationary_gradients(seed):
    """Return zeros, then biased gradients with scale changes that reinitialise members."""
    random = np.random.default_rng(seed)
    gradients = random.normal(size=(150, 4)) + 0.3
    gradients[:2] = 0
    gradients[20:] *= 3
    gradients[70] *= 5
    gradients[100:] *= -400
    return gradients


@pytest.mark.parametrize("options", [{}, {"movement": 0.0}, {"exp_concave": False}])
def test_iterates_match_reference(options):
    gradients = create_nonstationary_gradients(0)
    iterates = Universal(Ball(4), **options).run(gradients)
    np.testing.assert_allclose(iterates, ReferenceUniversal(4, **options).run(gradients), atol=1e-9)


@pytest.mark.parametrize(
    ("scale", "radius"), [(1e-250, 1), (3, 1), (1e250, 1), (1, 1e-9), (1, 1e9)]
)
def test_iterates_are_invariant_to_gradient_and_domain_scale(scale, radius):
    gradients = create_nonstationary_gradients(1)
    iterates = Universal(Ball(4, radius)).run(scale * gradients)
    np.testing.assert_allclose(iterates / radius, Universal(Ball(4)).run(gradients), atol=1e-9)


def test_converges_after_subnormal_first_gradient():
    learner, target = Universal(Ball(2)), np.array([0.3, -0.4])
    learner.update([5e-324, 0])
    for _ in range(500):
        learner.update(1e200 * (learner.predict() - target))
    np.testing.assert_allclose(learner.predict(), target, atol=0.01)
    assert_bound_holds(learner.certificate(target))


def test_update_rejects_gradient_that_would_overflow():
    learner = Universal(Ball(2))
    learner.update([1.0, 2.0])
    state_before = learner.state()
    with pytest.raises(ValueError, match="Divide the losses"):
        learner.update([1e308, 1e308])
    assert are_states_equal(state_before, learner.state())


def test_high_dimensional_default_omits_exp_concave_members():
    assert Universal(Ball(64)).exp_concave
    assert Universal(Ball(65), exp_concave=True).exp_concave
    assert max(array.size for array in Universal(Ball(2000)).state().values()) < 100_000


def test_constructor_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="start must lie in"):
        Universal(Ball(2), start=[1, 1])
    with pytest.raises(ValueError, match="movement must be at least 0"):
        Universal(Ball(2), movement=-1)


def test_restore_rejects_out_of_range_level_count():
    learner = Universal(Ball(2))
    with pytest.raises(ValueError, match="out of range"):
        learner.restore(learner.state() | {"learner.levels": np.array([99])})


GOLDEN_TRACES = {
    streams.create_quadratic_losses: (
        {
            2: (0.31158590, -0.16534650, 0.10576679),
            3: (0.02404315, -0.33876641, 0.05527871),
            10: (0.11400066, -0.37494086, 0.17921090),
            1000: (0.29745096, -0.31420725, 0.30149838),
        },
        3.1738633,
    ),
    streams.create_regression_losses: (
        {10: (0.32008289, -0.24634669, -0.02965500), 1000: (0.31171232, -0.31522930, 0.20517172)},
        1.6819660,
    ),
}


@pytest.mark.parametrize("stream", GOLDEN_TRACES)
def test_iterates_match_golden_trace(stream):
    (points, regret), losses = GOLDEN_TRACES[stream], stream(10_000, seed=1)
    iterates = run_rounds(losses, Universal(streams.BALL))
    for t, point in points.items():
        np.testing.assert_allclose(iterates[t - 1, :3], point, atol=1e-7, rtol=0)
    assert losses.regret(streams.BALL, iterates) == pytest.approx(regret, abs=1e-7)


@pytest.mark.parametrize(
    ("stream", "expected"),
    [(streams.create_singular_losses, 0.16), (streams.create_sign_change_losses, -570.2)],
)
def test_regret_matches_reference_values_at_low_variation(stream, expected):
    losses = stream(1000, seed=1)
    regret = losses.regret(streams.BALL, run_rounds(losses, Universal(streams.BALL)))
    assert regret == pytest.approx(expected, rel=1e-3, abs=0.005)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(int, (60, 2), elements=integers(-3, 3)), arrays(int, 60, elements=integers(-9, 9)))
def test_bound_holds_under_arbitrary_scale_changes(steps, exponents):
    learner = Universal(Ball(2, radius=3.0))
    for gradient in steps * 4.0 ** exponents[:, None]:
        learner.update(gradient)
        comparator = learner.domain.lowest_along(learner.tracker.gradient_sum)
        assert_bound_holds(learner.certificate(comparator))
