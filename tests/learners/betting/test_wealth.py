"""The bettors' common behaviour: unknown gradient bounds, regret bounds and rejected gradients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats, integers, sampled_from

from tests.assertions import assert_bound_holds
from untuned.core.state import are_states_equal
from untuned.learners import DFEG, AdaNormal, CoinBetting, ContextTree, Markov, SuffixTree

TREE = ["+", "-+", "--"]
NOISE = np.random.default_rng(0).normal(size=(200, 2)) + 0.2


def assert_rejected(learner, gradient, message):
    before = learner.state()
    with pytest.raises(ValueError, match=message):
        learner.update(gradient)
    assert are_states_equal(before, learner.state())


def test_unknown_gradient_bound_matches_known_values():
    # 2 sets the bound. 1 is counted. 4 is clipped to 2, gains 1/4 of the wealth, and
    # becomes the bound.
    learner = CoinBetting(1)
    iterates = learner.run([[0.0], [-2.0], [-1.0], [-4.0]])
    assert iterates[:, 0].tolist() == [0, 0, 0, 0.25]
    assert learner.wealth == pytest.approx(2.5)
    assert learner.predict() == pytest.approx(2.5 * 3 / (4**2 * 3))


@pytest.mark.parametrize("scale", [1e-250, 1e-7, 1e7, 1e250])
def test_iterates_are_scale_invariant(scale):
    iterates = ContextTree(2, 3).run(scale * NOISE)
    np.testing.assert_allclose(iterates, ContextTree(2, 3).run(NOISE), rtol=1e-10)


def test_per_round_bound_as_hint_prevents_clipping():
    bound = np.linalg.norm(NOISE, axis=1).max()
    hinted_iterates = ContextTree(2, 3).run(NOISE, hint=np.tile([0, bound], (len(NOISE), 1)))
    np.testing.assert_allclose(hinted_iterates, ContextTree(2, 3, gradient_bound=bound).run(NOISE))
    learner = ContextTree(2, 3)
    learner.run(NOISE, hint=NOISE)
    assert learner.part.clipped_length == learner.part.clipped_loss == 0


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    steps=arrays(int, (60, 2), elements=integers(-9, 9)),
    growth=floats(0.9, 1.3),
    comparator_scale=sampled_from([0.0, 0.01, 1.0, 1e4]),
    is_bound_known=sampled_from([False, True]),
    create_learner=sampled_from(
        [
            lambda **options: CoinBetting(2, SuffixTree(TREE), **options),
            lambda **options: CoinBetting(2, Markov(3), **options),
            lambda **options: ContextTree(2, 4, **options),
        ]
    ),
)
def test_bound_holds_against_statewise_comparator(
    steps, growth, comparator_scale, is_bound_known, create_learner
):
    gradients = steps * growth ** np.arange(len(steps))[:, None]
    norms = np.linalg.norm(gradients, axis=1)
    learner = create_learner(gradient_bound=norms.max() + 1e-3 if is_bound_known else None)
    iterates = learner.run(gradients)
    is_negative = np.append([False, False], gradients[:, 0] < 0)
    states = np.where(is_negative[1:-1], 1 + is_negative[:-2], 0)
    comparators = np.array(
        [-comparator_scale * np.sign(gradients[states == s].sum(axis=0)) for s in range(3)]
    )
    regret = np.sum(gradients * (iterates - comparators[states]))
    tolerance = 1e-9 * (1 + np.abs(gradients * iterates).sum() + comparator_scale * norms.sum())
    certificate = learner.certificate(dict(zip(TREE, comparators, strict=True)))
    assert regret <= certificate.regret + tolerance
    if is_bound_known:
        assert regret >= certificate.regret - tolerance
    assert_bound_holds(certificate)
    assert certificate.slack > -1e-9
    fixed_regret = np.sum(gradients * (iterates - comparators[0]))
    assert learner.certificate(comparators[0]).regret == pytest.approx(fixed_regret, abs=tolerance)


def test_bound_matches_theorem_constants():
    learner = ContextTree(1, 2, endowment=0.5, gradient_bound=2.0)
    learner.run([[1.0], [-1.0]] * 5)
    counts, points = np.array([6, 4]), np.array([-3.0, 5.0])
    comparator_norm = 2 * np.sqrt((counts + 1) @ points**2)
    scale = 1 / 2**3 / np.sqrt(np.pi * (counts + 1) / 2).prod()
    bound = learner.certificate({"+": points[:1], "-": points[1:]}).bound
    assert bound == pytest.approx(
        1 + comparator_norm * np.sqrt(np.log1p((comparator_norm / scale) ** 2))
    )


def test_any_int64_is_a_valid_state():
    states = np.random.default_rng(1).integers(-(2**63), 2**63 - 1, size=500)
    order, gradients = np.tile(np.arange(500), 4), np.tile(NOISE / 5, (10, 1))
    learner = CoinBetting(2, gradient_bound=1.0)
    iterates = learner.run(gradients, state=states[order])
    assert np.array_equal(iterates, CoinBetting(2, gradient_bound=1.0).run(gradients, state=order))
    regret = np.sum(gradients * iterates) - gradients[order == 7].sum()
    assert learner.certificate({states[7]: [1, 1]}).regret == pytest.approx(regret)


def test_regret_is_exact_after_wealth_drops_by_many_orders_of_magnitude():
    learner = CoinBetting(1, gradient_bound=1.0)
    learner.run([[1.0]] * 200 + [[-1.0]] * 200)
    assert learner.certificate([0.0]).regret == pytest.approx(1 - 0.03987, abs=1e-4)


def test_wealth_underflow_warns_and_recovers():
    learner, states = CoinBetting(1, gradient_bound=1.0), np.repeat(np.arange(1200), 2)
    learner.run([[1.0], [-1.0]] * 1200, state=states)
    assert learner.log_wealth == pytest.approx(-1200 * np.log(2))
    assert "wealth exp(-831.777)" in str(learner.certificate([0.0]))
    with pytest.warns(RuntimeWarning, match="read log_wealth"):
        assert learner.wealth == 0
    assert learner.run([[-1.0]] * 1300)[-1] > 1


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_wealth_overflow_is_rejected(scale):
    learner = ContextTree(1, 2)
    with pytest.raises(ValueError, match="no minimum"):
        learner.run(np.full((2000, 1), scale))
    assert_rejected(learner, [scale], "no minimum")
    assert np.isfinite([learner.wealth, *learner.predict()]).all()
    learner.update([-scale])


def test_baseline_overflow_is_rejected():
    learner = AdaNormal(1)
    with pytest.raises(ValueError, match="no minimum"):
        learner.run(np.ones((2000, 1)))
    assert np.isfinite(learner.predict()).all()


def test_gradient_exceeding_gradient_bound_is_rejected():
    for learner in CoinBetting(2, gradient_bound=1.0), DFEG(2):
        learner.update([0.6, 0.8 + 1e-12])
        assert_rejected(learner, [0.6, 0.81], "exceeds gradient_bound")
    assert_rejected(CoinBetting(2), [1e308, 1e308], "norm exceeds")


def test_subnormal_gradients_do_not_set_gradient_bound():
    assert not CoinBetting(1).run([[5e-324]] * 5).any()


@pytest.mark.parametrize(
    ("learner", "comparator", "message"),
    [
        (ContextTree(1, 1), {"+": [1], "-+": [1], "--": [1]}, "longer than the depth"),
        (ContextTree(1, 2), {"+": [1]}, "Invalid suffix tree"),
        (CoinBetting(1, Markov(1)), {"+": [1], "-+": [1], "--": [1]}, "splits the state '-'"),
        (CoinBetting(1), {"+": [1], "-": [1]}, "must be integers"),
        (CoinBetting(1), {0: [1, 2]}, "state 0 must have shape"),
    ],
)
def test_unsupported_comparator_is_rejected(learner, comparator, message):
    learner.run([[1.0], [-1.0]] * 3)
    with pytest.raises(ValueError, match=message):
        learner.certificate(comparator)


@pytest.mark.parametrize("drift", [0.0, 0.05, -0.15])
def test_regret_has_logarithmic_overhead_at_every_radius(drift):
    gradients = np.random.default_rng(0).choice([-0.8, 0.8], (2000, 1)) + drift
    cumulative_losses = np.cumsum(gradients * CoinBetting(1, gradient_bound=1.0).run(gradients))
    counts = np.arange(2, 2002)  # the round count plus 1
    for radius in 10.0 ** np.arange(-3, 10):
        regrets = cumulative_losses + radius * np.abs(gradients.cumsum())
        bounds = 1 + radius * np.sqrt(counts * np.log1p(np.pi / 2 * (radius * counts) ** 2))
        assert np.all(regrets <= bounds)
