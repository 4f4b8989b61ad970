import numpy as np
import pytest

from tests.reference import betting as reference
from untuned.learners import CoinBetting, ContextTree, Markov, SuffixTree


def generate_gradients(rounds, dim=3, seed=0):
    """Return noise plus a periodic pattern, with a maximum norm of 1."""
    gradients = np.random.default_rng(seed).normal(size=(rounds, dim))
    gradients += np.resize([1.5, 1.5, -1.5], rounds)[:, None]
    return gradients / np.linalg.norm(gradients, axis=1).max()


@pytest.mark.parametrize(
    ("depth", "iterates", "wealth"),
    [
        (0, [0, -0.5, 0, -0.125, 0, -0.0625, 0, -0.0390625], 0.2734375),
        (1, [0, -0.5, 0, -0.0625, -0.125, 0.0625, -0.3125, 0.29296875], 1.23046875),
        (2, [0, -0.5, 0, -0.0625, -0.125, 0.109375, -0.34375, 0.44921875], 1.46484375),
    ],
)
def test_alternating_gradients_match_known_values(depth, iterates, wealth):
    learner = ContextTree(1, depth, gradient_bound=1.0)
    np.testing.assert_allclose(learner.run([[1.0], [-1.0]] * 4)[:, 0], iterates, rtol=0, atol=1e-14)
    assert learner.wealth == pytest.approx(wealth, rel=1e-14)
    assert learner.certificate([0.0]).slack == pytest.approx(0, abs=1e-13)


@pytest.mark.parametrize(("depth", "tree_count"), list(enumerate([1, 2, 5, 26, 677])))
def test_context_tree_equals_mixture_over_all_suffix_trees(depth, tree_count):
    gradients = generate_gradients(200)
    brute_force = reference.BruteForceTreeMixture(3, depth, coordinate=1)
    assert len(brute_force.trees) == tree_count
    assert np.exp(brute_force.log_prior).sum() == pytest.approx(1)
    learner = ContextTree(3, depth, coordinate=1, gradient_bound=1.0)
    for gradient in gradients:
        assert np.abs(learner.predict() / learner.wealth - brute_force.compute_bet()).max() < 1e-11
        learner.update(gradient)
        brute_force.update(gradient)
        assert abs(learner.part.log_potential[0] - brute_force.log_potential) < 1e-11
    assert learner.likeliest_tree() == brute_force.trees[brute_force.log_weights.argmax()]


@pytest.mark.parametrize("depth", [40, 62])
def test_deep_tree_stores_only_observed_suffixes(depth):
    gradients, rule = generate_gradients(150), reference.ContextTreeRule(3, depth, 0)
    learner = ContextTree(3, depth, gradient_bound=1.0)
    expected = reference.run_learner(reference.Bettor(rule), gradients)
    np.testing.assert_allclose(learner.run(gradients), expected, rtol=1e-9)
    assert learner.nodes == len(rule.statistics)
    assert sum(array.nbytes for array in learner.state().values()) < 200 * learner.nodes


def test_odds_recover_from_below_float_range():
    # Alternating signs take the root's odds below 1e-308; the two constant runs reverse that.
    gradients = np.array([1.0, -1.0] * 600 + [1.0] * 600 + [-1.0] * 600)[:, None]
    learner = ContextTree(1, 1, endowment=1e-200, gradient_bound=1.0)
    rule = reference.ContextTreeRule(1, 1, 0)
    for gradient in gradients:
        assert abs(learner.predict() / learner.wealth - rule.compute_bet()) < 1e-11
        learner.update(gradient)
        rule.update(gradient)
    assert learner.likeliest_tree() == [""]


def test_markov_and_full_suffix_tree_match_reference():
    gradients = generate_gradients(300)
    expected = reference.run_learner(reference.Bettor(reference.StatewiseRule(3, 2, 1)), gradients)
    for side in Markov(2, 1), SuffixTree(["++", "+-", "-+", "--"], quantiser=[0, 1, 0]):
        iterates = CoinBetting(3, side, gradient_bound=1.0).run(gradients)
        np.testing.assert_allclose(iterates, expected, rtol=1e-11)


def test_suffix_tree_reads_newest_sign_first():
    gradients = generate_gradients(300)
    is_negative = np.append([False, False], gradients[:, 0] < 0)
    states = np.where(is_negative[1:-1], 1 + is_negative[:-2], 0)
    iterates = CoinBetting(3, SuffixTree(["+", "-+", "--"])).run(gradients)
    assert np.array_equal(iterates, CoinBetting(3).run(gradients, state=states))


@pytest.mark.parametrize("negative_state", [-1, 0])
def test_state_quantiser_reads_signs_from_caller(negative_state):
    gradients = generate_gradients(100)
    signs = np.append(1, np.where(gradients[:-1, 2] < 0, negative_state, 1))
    iterates = ContextTree(3, 4, quantiser="state").run(gradients, state=signs)
    assert np.array_equal(iterates, ContextTree(3, 4, coordinate=2).run(gradients))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SuffixTree(["+", "-", "-+"]), r"matches '-\+' also matches '-'"),
        (lambda: SuffixTree(["+", "+", "-"]), "Remove one"),
        (lambda: SuffixTree(["+", "--"]), r"no suffix matches the history '-\+'"),
        (lambda: SuffixTree(["0", "1"]), r"strings of \+ and -"),
        (lambda: SuffixTree("+-"), "is a list"),
        (lambda: SuffixTree([]), "is a list"),
        (lambda: ContextTree(3, depth=63), "at most 62"),
        (lambda: Markov(-1), "at least 0"),
        (lambda: ContextTree(3, coordinate=3), "below dim"),
        (lambda: ContextTree(3, coordinate=1, quantiser=[1, 1, 1]), "mutually exclusive"),
        (lambda: ContextTree(3, quantiser=[0, 0, 0]), "all zero"),
        (lambda: ContextTree(3, quantiser="sign"), "vector or 'state'"),
        (lambda: ContextTree(3, quantiser="state").predict(), "without state="),
        (lambda: CoinBetting(3, side=2), "must be Markov"),
        (lambda: CoinBetting(3, Markov(2)).predict(state=1), "no use of state="),
    ],
)
def test_invalid_side_information_is_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
