"""Mixtures and sums. The part types are those of their `examples`, so each compiles once."""

import numpy as np
import pytest

from tests.reference import betting as reference
from untuned.core.state import are_states_equal
from untuned.domains import Ball, Box
from untuned.learners import DFEG, CoinBetting, ContextTree, GradientDescent, Markov, Mixture, Sum

GRADIENTS = np.random.default_rng(0).uniform(-0.3, 0.3, (300, 3)) + [[0.2], [-0.2]] * 150
STATEWISE_COMPARATOR = {"+": [2.0, 2.0, 2.0], "-": [-2.0, -2.0, -2.0]}
PREVIOUS_SIGNS = np.append(1, np.sign(GRADIENTS[:-1, 0]))[:, None]


class SumAsRule:
    """Bets the iterate of a sum of bettors, as a fraction of their total wealth."""

    def __init__(self, learners):
        self.summed = reference.LearnerSum(learners)
        self.endowment = sum(member.wealth for member in learners)
        self.update = self.summed.update

    @property
    def log_potential(self):
        return np.log(sum(member.wealth for member in self.summed.learners) / self.endowment)

    def compute_bet(self):
        return self.summed.predict() / (self.endowment * np.exp(self.log_potential))


def create_mixture_with_sum():
    first = CoinBetting(3, gradient_bound=1)
    summed = Sum([first, CoinBetting(3, Markov(2), endowment=3, gradient_bound=1)])
    return Mixture([ContextTree(3, 5, 1, gradient_bound=1), summed], prior=[1, 3])


def test_mixture_with_nested_sum_matches_reference():
    summed = [
        reference.Bettor(reference.StatewiseRule(3, 0, 0)),
        reference.Bettor(reference.StatewiseRule(3, 2, 0), 3),
    ]
    rule = reference.MixtureRule(
        [reference.ContextTreeRule(3, 5, 1), SumAsRule(summed)], [0.25, 0.75]
    )
    expected = reference.run_learner(reference.Bettor(rule, 0.25 * 1 + 0.75 * 4), GRADIENTS)
    np.testing.assert_allclose(create_mixture_with_sum().run(GRADIENTS), expected, rtol=1e-9)


def test_mixture_bound_includes_log_prior_of_member():
    learner = create_mixture_with_sum()
    iterates = learner.run(GRADIENTS)
    certificate = learner.certificate(STATEWISE_COMPARATOR, member=(1, 1))
    assert certificate.regret == pytest.approx(np.sum(GRADIENTS * (iterates - 2 * PREVIOUS_SIGNS)))
    endowment = 3.25 * 0.75 * 0.75
    standalone = CoinBetting(3, Markov(2), endowment=endowment, gradient_bound=1)
    standalone.run(GRADIENTS)
    assert certificate.bound - 3.25 == pytest.approx(
        standalone.certificate(STATEWISE_COMPARATOR).bound - endowment
    )
    assert certificate.slack >= 0


def test_sum_adds_member_iterates_and_bounds():
    tree, bettor, descent = ContextTree(3, 5), CoinBetting(3), GradientDescent(Ball(3))
    learner = Sum([tree, Sum([bettor, descent])])
    iterates = learner.run(GRADIENTS)
    assert tree.rounds == 0
    np.testing.assert_allclose(
        iterates, sum(member.run(GRADIENTS) for member in (tree, bettor, descent))
    )
    zero, point = np.zeros(3), np.full(3, 5.0)
    certificate = learner.certificate(STATEWISE_COMPARATOR, member=0)
    bounds_at_zero = bettor.bound(zero) + descent.bound(zero)
    assert certificate.bound == pytest.approx(
        tree.certificate(STATEWISE_COMPARATOR).bound + bounds_at_zero
    )
    assert (
        np.sum(GRADIENTS * (iterates - 2 * PREVIOUS_SIGNS))
        <= certificate.regret
        <= certificate.bound
    )
    certificate = learner.certificate(point)
    assert certificate.regret == pytest.approx(np.sum(GRADIENTS * (iterates - point)))
    candidate_bounds = (
        tree.bound(point) + bettor.bound(zero),
        tree.bound(zero) + bettor.bound(point),
    )
    assert certificate.bound == pytest.approx(min(candidate_bounds) + descent.bound(zero))


def test_rejection_by_one_member_leaves_sum_unchanged():
    inner = Sum([CoinBetting(3, gradient_bound=1), GradientDescent(Ball(3))])
    learner = Sum([ContextTree(3, 5), inner])
    before = learner.state()
    with pytest.raises(ValueError, match="exceeds gradient_bound"):
        learner.update([2.0, 0.0, 0.0])
    assert are_states_equal(before, learner.state())


def test_sum_has_no_bound_if_a_member_has_none():
    learner = Sum([CoinBetting(2), DFEG(2)])
    assert not learner.promises_bound([1.0, 1.0])
    assert learner.certificate([1.0, 1.0]).bound is None


@pytest.mark.parametrize(
    ("members", "comparator", "expected"),
    [
        ([GradientDescent(Ball(1)), GradientDescent(Ball(1, 3.0))], [2.0], True),
        ([GradientDescent(Ball(1)), GradientDescent(Ball(1, 3.0))], [3.5], False),
        # Only the member that covers the comparator may exclude zero from its domain.
        ([CoinBetting(1), GradientDescent(Box([1.0], [2.0]))], [1.5], True),
        ([CoinBetting(1), GradientDescent(Box([1.0], [2.0]))], [5.0], False),
    ],
)
def test_sum_promises_bound_only_for_feasible_comparators(members, comparator, expected):
    learner = Sum(members)
    assert learner.promises_bound(comparator) == expected
    assert (learner.certificate(comparator).bound is not None) == expected


def create_trained_learner():
    learner = CoinBetting(2)
    learner.update([1.0, 0.0])
    return learner


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sum([]), "at least one"),
        (lambda: Sum([CoinBetting]), "must be learners"),
        (lambda: Sum([CoinBetting(2), CoinBetting(3)]), "one dim"),
        (lambda: Mixture([create_trained_learner()]), "already been trained"),
        (lambda: Mixture([Sum([DFEG(2)])]), "Use Sum"),
        (lambda: Mixture([CoinBetting(2), CoinBetting(2, gradient_bound=1)]), "one gradient_bound"),
        (lambda: Mixture([CoinBetting(2)] * 2, prior=[1, 0]), "must be positive"),
        (lambda: create_mixture_with_sum().certificate(STATEWISE_COMPARATOR), "member="),
        (
            lambda: create_mixture_with_sum().certificate(STATEWISE_COMPARATOR, member=2),
            "from 0 to 1",
        ),
        (
            lambda: create_mixture_with_sum().certificate(STATEWISE_COMPARATOR, member=(0, 0)),
            "no members",
        ),
    ],
)
def test_invalid_members_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
