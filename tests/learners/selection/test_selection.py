"""Selection among custom learners, learners with growable state, and Python models."""

import copy
from typing import NamedTuple

import numpy as np
import pytest

from tests.assertions import assert_bound_holds
from tests.reference import selection as reference
from untuned.checks import check_learner
from untuned.core.arrays import pad_array
from untuned.core.config import build_from_config, serialize_config
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import NEEDS_ROOM, OK, REFUSED
from untuned.core.state import are_states_equal
from untuned.domains import Ball
from untuned.experts import MultiScaleFTPL
from untuned.learners import Constant, GradientDescent, ModelSelection, Selection


@part
class HistoryPart(NamedTuple):
    rounds: np.ndarray
    gradients: np.ndarray

    grows = True

    def play(self, context, out):
        out[0] = -0.1 * self.gradients[: self.rounds[0]].sum()

    def admit(self, context, gradient):
        if gradient[0] == 13:
            return REFUSED
        return OK if self.rounds[0] < len(self.gradients) else NEEDS_ROOM

    def learn(self, context, gradient):
        self.gradients[self.rounds[0]] = gradient[0]
        self.rounds[0] += 1


class HistoryLearner(Learner):
    """A custom learner that has growable state and rejects the gradient 13."""

    def __init__(self):
        super().__init__(HistoryPart(np.zeros(1, int), np.zeros(2)), dim=1)

    def refusal(self, status):
        return "13 is not supported."

    def with_more_room(self, part):
        return part._replace(gradients=pad_array(part.gradients, 2 * len(part.gradients)))


def create_descents(*radii):
    return [GradientDescent(Ball(1, radius)) for radius in radii]


def create_absolute_loss(target):
    return lambda w: (abs(w[0] - target), np.sign(w - target))


def create_truncated_squared_loss(target):
    return lambda w: (min(1, (w[0] - target) ** 2), [0.0])


def create_constant_selection(**options):
    return Selection([Constant([-2]), Constant([2])], [1, 1], centred=False, **options)


def assert_rejected(learner, call, message):
    state_before = learner.state()
    with pytest.raises(ValueError, match=message):
        call()
    assert are_states_equal(state_before, learner.state())


def test_heterogeneous_members_match_reference_and_are_copied():
    members, scales = [*create_descents(1, 8), HistoryLearner()], [1, 8, 20]
    learner = Selection(members, scales, complexity=[0, 1, 2])
    targets, iterates = np.random.default_rng(0).normal(5, size=40), []
    for target in targets:
        iterates.append(learner.predict())
        learner.learn(create_absolute_loss(target))
    assert [member.rounds for member in members] == [0, 0, 0]
    rule = reference.MultiScaleWeights(scales, np.exp([0, -1, -2]))
    expected = reference.run_selection(
        members, rule, lambda t, w: create_absolute_loss(targets[t])(w), 40
    )
    assert np.array(iterates) == pytest.approx(expected, rel=1e-9)
    assert np.array_equal(learner.member(-1).predict(), members[-1].predict())
    regret = np.abs(np.ravel(iterates) - targets).sum() - np.abs(5 - targets).sum()
    assert regret <= learner.certificate([5]).regret <= learner.certificate([5]).bound
    assert learner.certificate([9]).bound is None
    assert learner.promises_bound([5])
    assert not learner.promises_bound([9])


def test_member_with_bound_in_expectation_gives_no_promise():
    member = Selection(create_descents(1, 2), play="sampled")
    learner = Selection([member])
    assert member.promises_bound([0.5])
    assert not learner.promises_bound([0.5])
    assert learner.certificate([0.5]).bound is None


def test_custom_member_passes_checks_and_propagates_rejection():
    learner = Selection([*create_descents(1, 8), HistoryLearner()])
    check_learner(learner)
    assert_rejected(
        learner, lambda: learner.update([13]), r"member 2, HistoryLearner\(\), rejected it: 13 is"
    )


def test_complexity_function_accepts_large_values():
    learner = Selection(create_descents(1, 2, 3), [1] * 3, complexity=lambda m: m.domain.radius**8)
    assert learner.weights == pytest.approx(np.exp([0, -255, -600]), abs=0, rel=1e-9)


def test_bounds_hold_with_learned_scales_as_losses_grow():
    learner, random = Selection(create_descents(0.01, 1, 100)), np.random.default_rng(0)
    gradients = random.standard_cauchy((300, 1)) * np.geomspace(1e-6, 1e6, 300)[:, None] + 1
    for gradient in gradients:
        learner.update(gradient)
        for expert in range(3):
            assert_bound_holds(learner.expert_certificate(expert))
    assert np.all(learner.scales <= 2 * np.abs(gradients).max() * np.array([0.01, 1, 100]))
    assert learner.expected_loss == pytest.approx(learner.tracker.linear_loss[0])


def test_bound_includes_regret_of_restart_round():
    learner = Selection([Constant([0.001]), Constant([-1])])
    learner.run([[1.0]] * 300 + [[-1000.0]])
    certificate = learner.expert_certificate(0)
    assert 600 < certificate.regret <= certificate.bound


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (create_truncated_squared_loss(2), 'not convex.*play="sampled"'),
        (lambda w: (3 + w[0], [1]), "expert 1 lost 5, beyond its scale 1"),
        (lambda w: (np.inf if w[0] > 1 else 0, [0]), "not finite"),
        (lambda w: (0, [np.nan if w[0] > 1 else 0]), "not finite"),
        (lambda w: 0.5, r"must return \(value, gradient\)"),
        (lambda w: (0.5, [1, 2]), "must have shape"),
    ],
)
def test_invalid_loss_is_rejected_without_state_change(loss, message):
    learner = create_constant_selection()
    learner.update([0.1])
    assert_rejected(learner, lambda: learner.learn(loss), message)
    learner.update([0.1])
    assert learner.expert_losses == pytest.approx([-0.4, 0.4])


def test_sampling_follows_weights_and_seed():
    def sample_iterates(seed):
        learner = create_constant_selection(play="sampled", complexity=[0, np.log(3)], seed=seed)
        return learner.run(np.zeros((4000, 1))).ravel()

    assert set(sample_iterates(0)) == {-2, 2}
    assert np.mean(sample_iterates(0) == 2) == pytest.approx(0.25, abs=0.02)
    assert np.array_equal(sample_iterates(0), sample_iterates(0))
    assert not np.array_equal(sample_iterates(0), sample_iterates(1))


def test_nested_ftpl_matches_standalone_ftpl():
    learner = Selection([Constant([-1]), Constant([2])], [1, 2], rule=MultiScaleFTPL)
    check_learner(build_from_config(serialize_config(learner)))
    gradients = np.full((3000, 1), -1.0)
    weights = MultiScaleFTPL([1, 2]).run(gradients * [-1, 2])
    assert learner.run(gradients).ravel() == pytest.approx(weights @ [-1, 2])
    assert "in expectation" in str(learner.expert_certificate())


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ([], {}, "at least one learner"),
        ([object()], {}, "use ModelSelection"),
        ([Constant([1]), Constant([1, 2])], {}, "one dim"),
        (create_descents(1, 2), {"scales": [1]}, "scales must have shape"),
        (create_descents(1, 2), {"complexity": [0, np.inf]}, "complexity must be finite"),
        (create_descents(1), {"play": "best"}, "averaged"),
        (create_descents(1), {"rule": MultiScaleFTPL([1])}, "rule must create"),
    ],
)
def test_constructor_rejects_invalid_arguments(members, options, message):
    with pytest.raises(ValueError, match=message):
        Selection(members, **options)


class MovingAverage:
    def __init__(self, rate):
        self.rate, self.level = rate, 0.0

    def predict_one(self, x):
        return self.level

    def learn_one(self, x, y):
        self.level += self.rate * (y - self.level)


def test_model_selection_satisfies_bound():
    originals = [MovingAverage(0.01), MovingAverage(0.9), MovingAverage(1.999)]
    model = ModelSelection(originals)
    standalone = copy.deepcopy(originals[1])
    ensemble_loss = 0
    standalone_loss = 0
    for y in np.random.default_rng(0).normal(size=400).cumsum():
        ensemble_loss += (model.predict_one(None) - y) ** 2
        standalone_loss += (standalone.predict_one(None) - y) ** 2
        model.learn_one(None, y)
        standalone.learn_one(None, y)
    assert model.best.rate == 0.9
    assert originals[1].level == 0
    assert (
        ensemble_loss - standalone_loss <= model.certificate().regret <= model.certificate().bound
    )


def test_convexity_check_tolerates_rounding_error():
    model = ModelSelection(
        [MovingAverage(0), MovingAverage(0), MovingAverage(0)], complexity=[0, 0.3, 1.1]
    )
    for y in np.random.default_rng(0).normal(size=50):
        for member in model.models:
            member.level = y
        model.learn_one(None, y)
    assert model.certificate().rounds == 50


def test_regret_grows_with_square_root_of_complexity():
    regrets = []
    for complexity in (25, 100, 400):
        learner = Selection(create_descents(1, 8), [8, 8], complexity=[0, complexity])
        for _ in range(10_000):
            learner.learn(create_absolute_loss(8.0))
        certificate = learner.expert_certificate(1)
        assert certificate.regret <= certificate.bound <= 8 * 5 * np.sqrt(10_000 * complexity)
        regrets.append(certificate.regret)
    assert 0 < regrets[0] < regrets[1] < regrets[2]
