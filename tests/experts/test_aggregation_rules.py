"""ML-Poly, BOA and fixed share, against NumPy versions of the updates in their docstrings."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from tests.assertions import assert_bound_holds
from tests.strategies import piecewise_streams
from untuned.checks import check_learner
from untuned.core.state import are_states_equal
from untuned.experts import BOA, FixedShare, MLPoly
from untuned.experts.fixed_share import MIN_SHARE

RULES = [MLPoly, BOA, FixedShare]


def normalize_weights(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


def run_ml_poly(losses, confidences):
    (regret_sums, square_sums), max_square = np.zeros((2, losses.shape[1])), 0.0
    for loss, confidence in zip(losses, confidences, strict=True):
        weights = confidence * regret_sums.clip(0) / (square_sums + (max_square or 1))
        yield (weights := normalize_weights(weights if weights.any() else confidence))
        regrets = confidence * (weights @ loss - loss)
        regret_sums, square_sums = regret_sums + regrets, square_sums + regrets**2
        max_square = max(max_square, *regrets**2)


def run_boa(losses, confidences):
    scores, square_sums, rates = np.zeros((3, losses.shape[1]))
    for loss, confidence in zip(losses, confidences, strict=True):
        weights, has_rate = np.ones(len(loss)), rates > 0
        weights[has_rate] = has_rate.sum() * normalize_weights(
            (rates * np.exp(rates * scores))[has_rate]
        )
        yield (weights := normalize_weights(confidence * weights))
        regrets = confidence * (weights @ loss - loss)
        square_sums = square_sums + regrets**2
        rates = 1 / np.sqrt(2.2 * np.where(square_sums > 0, square_sums, np.inf))
        scores = scores + regrets - rates * regrets**2


def run_fixed_share(losses, confidences, shares=(1e-4, 1e-3, 1e-2, 1e-1)):
    """`weights` has a row for each pair of a share and a rate."""
    rates, shares = (grid.reshape(-1, 1) for grid in np.meshgrid(2.0 ** np.arange(-11, 5), shares))
    shares = shares.clip(MIN_SHARE)
    weights = np.ones((len(rates), losses.shape[1]))
    total_losses, max_squares = np.zeros(len(rates)), []
    for loss, confidence in zip(losses, confidences, strict=True):
        awake_weights, leader = normalize_weights(confidence * weights), total_losses.argmin()
        yield awake_weights[leader]
        mixture_losses = (awake_weights * loss).sum(axis=1)
        regrets = confidence * (mixture_losses[:, None] - loss)
        max_squares.append(max(regrets[leader] ** 2))
        total_losses += mixture_losses
        weights = normalize_weights(weights * np.exp(rates * regrets / np.mean(max_squares) ** 0.5))
        weights = (1 - shares) * weights + shares / len(loss)


def create_stream(has_sleeping_experts):
    """The best expert changes halfway. If experts sleep, the last one also joins late."""
    random = np.random.default_rng(0)
    losses = random.random((120, 5))
    losses[:60, 0] -= 0.2
    losses[60:, 2] -= 0.3
    confidences = random.choice([0, 0.3, 1] if has_sleeping_experts else [1.0], losses.shape)
    confidences[:, :2], confidences[:10, -1] = 1, not has_sleeping_experts
    return losses, confidences


@pytest.mark.parametrize("has_sleeping_experts", [False, True])
@pytest.mark.parametrize(
    ("create_rule", "run_reference"),
    [
        (MLPoly, run_ml_poly),
        (BOA, run_boa),
        (FixedShare, run_fixed_share),
        (functools.partial(FixedShare, shares=[0]), functools.partial(run_fixed_share, shares=[0])),
    ],
    ids=["ml-poly", "boa", "fixed-share", "exponential-weights"],
)
def test_weights_match_the_numpy_reference(create_rule, run_reference, has_sleeping_experts):
    losses, confidences = create_stream(has_sleeping_experts)
    context = {"awake": confidences} if has_sleeping_experts else {}
    actual = create_rule(5).run(losses, **context)
    assert_allclose(actual, list(run_reference(losses, confidences)), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("expert_count", [2, 9])
@pytest.mark.parametrize("rule_type", RULES)
def test_rule_passes_the_shared_checks(rule_type, expert_count):
    check_learner(rule_type(expert_count))


@pytest.mark.parametrize("scale", [2.0**-60, 2.0**60])
@pytest.mark.parametrize("rule_type", RULES)
def test_weights_do_not_depend_on_the_scale_of_the_losses(rule_type, scale):
    losses, _ = create_stream(has_sleeping_experts=False)
    assert_allclose(rule_type(5).run(scale * losses), rule_type(5).run(losses), rtol=1e-9)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(losses=piecewise_streams(dim=4))
def test_ml_poly_regret_is_within_its_bound_after_every_round(losses):
    rule = MLPoly(4)
    for loss in losses:
        rule.update(loss)
        for expert in range(4):
            assert_bound_holds(rule.certificate(expert))


@pytest.mark.parametrize("rule_type", RULES)
def test_losses_that_would_overflow_are_rejected_and_leave_the_state_unchanged(rule_type):
    rule = rule_type(2)
    rule.update([0.0, 1.0])
    state = rule.state()
    with pytest.raises(ValueError, match="Rescale"):
        rule.update([0.0, 1e200])
    assert are_states_equal(rule.state(), state)


@pytest.mark.parametrize("shares", [[], [1.0], [0.1, -0.1]])
def test_fixed_share_rejects_invalid_shares(shares):
    with pytest.raises(ValueError, match="shares"):
        FixedShare(2, shares=shares)
