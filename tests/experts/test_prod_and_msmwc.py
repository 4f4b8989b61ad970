import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers
from scipy.optimize import brentq

from tests.assertions import assert_bound_holds
from tests.reference.universal_references import take_entropy_step
from untuned.experts import AdaptMLProd, MsMwC, OptimisticAdaptMLProd

LOSSES, HINTS = np.random.default_rng(0).uniform(size=(2, 300, 4)) ** [1, 1, 3, 0.5]
LOG_EXPERTS = np.log(4)


def normalize_weights(weights):
    return weights / weights.sum()


def test_adapt_ml_prod_with_loss_range_matches_formula():
    log_weights, squares, rates = np.full(4, -LOG_EXPERTS), np.zeros(4), np.full(4, 0.5)
    for iterate, losses in zip(AdaptMLProd(4, loss_range=7).run(7 * LOSSES), LOSSES, strict=True):
        np.testing.assert_allclose(
            iterate, normalize_weights(rates * np.exp(log_weights)), atol=1e-12
        )
        regrets = iterate @ losses - losses
        squares += regrets**2
        new_rates = np.minimum(0.5, np.sqrt(LOG_EXPERTS / (1 + squares)))
        log_weights = new_rates / rates * (log_weights + np.log1p(rates * regrets))
        rates = new_rates


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_adapt_ml_prod_without_loss_range_matches_formula_at_any_scale(scale):
    awake = np.maximum(HINTS.round(1), [0.5, 0, 0, 0])
    iterates = AdaptMLProd(4).run(scale * LOSSES, awake=awake)
    log_weights, squares, rates, max_square = np.zeros(4), np.zeros(4), np.ones(4), 0.0
    for iterate, losses, confidences in zip(iterates, LOSSES, awake, strict=True):
        np.testing.assert_allclose(
            iterate, normalize_weights(confidences * rates * np.exp(log_weights)), atol=1e-12
        )
        regrets = confidences * (iterate @ losses - losses)
        squares, max_square = squares + regrets**2, max(max_square, *regrets**2)
        new_rates = np.minimum(
            0.5 / np.sqrt(max_square), np.sqrt(LOG_EXPERTS / (max_square + squares))
        )
        log_weights = new_rates / rates * log_weights + np.log1p(new_rates * regrets)
        rates = new_rates


def test_optimistic_adapt_ml_prod_matches_formula():
    scores, squares, rates = np.full(4, -4 * LOG_EXPERTS), np.zeros(4), np.full(4, 0.25)

    def compute_weights(expected, hints):
        return normalize_weights(rates * np.exp(rates * (scores + expected - hints)))

    iterates = OptimisticAdaptMLProd(4).run(LOSSES, hint=HINTS)
    assert not np.allclose(iterates, OptimisticAdaptMLProd(4).run(LOSSES))
    for iterate, losses, hints in zip(iterates, LOSSES, HINTS, strict=True):
        expected = brentq(lambda loss, h: compute_weights(loss, h) @ h - loss, 0, 1, (hints,))
        np.testing.assert_allclose(iterate, compute_weights(expected, hints), atol=1e-10)
        regrets = iterate @ losses - losses
        squared_errors = (regrets - expected + hints) ** 2
        scores, squares = scores + regrets - rates * squared_errors, squares + squared_errors
        rates = np.minimum(0.25, np.sqrt(LOG_EXPERTS / (1 + squares)))


def test_msmwc_matches_formula():
    rates = np.repeat([1 / 32, 1 / 64, 1 / 128], 4)
    weights, iterates = normalize_weights(rates**2), MsMwC(4, horizon=1000).run(LOSSES, hint=HINTS)
    for iterate, *rows in zip(iterates, LOSSES, HINTS, strict=True):
        losses, hints = (np.tile(row - row.min(), 3) for row in rows)
        expected = take_entropy_step(weights, rates, hints).reshape(3, 4).sum(axis=0)
        np.testing.assert_allclose(iterate, expected, atol=1e-10)
        weights = take_entropy_step(weights, rates, losses + 16 * rates * (losses - hints) ** 2)


@pytest.mark.parametrize("cls", [AdaptMLProd, OptimisticAdaptMLProd, MsMwC])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(blocks=arrays(int, (12, 3), elements=integers(0, 1)), length=integers(1, 400))
def test_bound_holds_against_every_expert(cls, blocks, length):
    rule = cls(3, loss_range=1.0)
    for losses in blocks:
        rule.run(np.tile(losses, (length, 1)))
        for expert in range(3):
            assert_bound_holds(rule.certificate(expert))


@pytest.mark.parametrize("loss_range", [None, 1.0])
def test_adapt_ml_prod_has_a_bound_only_with_loss_range(loss_range):
    rule = AdaptMLProd(4, loss_range)
    rule.run(LOSSES)
    assert rule.promises_bound(0) == (loss_range is not None)
    assert (rule.certificate(0).bound is None) == (loss_range is None)


@pytest.mark.parametrize("cls", [OptimisticAdaptMLProd, MsMwC])
def test_exact_hints_leave_bound_unchanged(cls):
    rule = cls(4)
    initial_bound = rule.certificate(0).bound
    rule.run(LOSSES, hint=LOSSES)
    assert rule.certificate(0).bound == pytest.approx(initial_bound)
    assert_bound_holds(rule.certificate())


@pytest.mark.parametrize("cls", [AdaptMLProd, OptimisticAdaptMLProd, MsMwC])
def test_losses_exceeding_loss_range_are_rejected(cls):
    with pytest.raises(ValueError, match="more than loss_range"):
        cls(2, loss_range=1.0).update([0.0, 3.0])


@pytest.mark.parametrize("cls", [AdaptMLProd, OptimisticAdaptMLProd, MsMwC])
def test_single_expert_has_weight_one(cls):
    np.testing.assert_allclose(cls(1).run(LOSSES[:5, :1]), 1.0)
