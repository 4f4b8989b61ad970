"""How regret grows with the variation, for each class of loss."""

import numpy as np
import pytest

from experiments.variation_streams import (
    BALL,
    create_quadratic_losses,
    create_regression_losses,
    create_singular_losses,
)
from tests.learners.universal.simulation import run_rounds
from untuned.analysis import SeaLosses
from untuned.domains import Ball
from untuned.learners import BregmanUniversal, CorrectedUniversal, OptimisticDescent, Universal

ROUND_COUNT, DECADES = 10_000, (100, 1000, 10_000)
COMPARATORS = np.array([[x, y] for x in (-0.7, -0.2, 0, 0.7) for y in (-0.7, 0, 0.2, 0.7)])


def compute_regrets_by_decade(losses, learner):
    iterates = run_rounds(losses, learner)
    return np.array([losses.regret(BALL, iterates[:round_count]) for round_count in DECADES])


def run_adversary(learner, **context):
    """Return the iterates and gradients against an adaptive adversary."""
    iterates, gradients = np.zeros((2, 2000, 2))
    for t, target in enumerate(np.random.default_rng(0).normal(0.2, 0.1, iterates.shape)):
        iterates[t] = learner.predict(**context)
        gradients[t] = np.sign(iterates[t] - target)
        learner.update(gradients[t])
    return iterates, gradients


@pytest.mark.parametrize("modulus", [0.1, 0.5, 5.0])
def test_strongly_convex_descent_has_logarithmic_regret(modulus):
    iterates, gradients = run_adversary(OptimisticDescent(Ball(2), strong_convexity=modulus))
    offsets = iterates[:, None] - COMPARATORS
    # The maximum regret over losses with this curvature and these gradients.
    regrets = np.vecdot(offsets, gradients[:, None]) - modulus / 2 * np.vecdot(offsets, offsets)
    squared_hint_errors = np.sum(np.diff(gradients, axis=0, prepend=0) ** 2, axis=1)
    bounds = np.cumsum(squared_hint_errors / np.arange(1, len(gradients) + 1)) / (2 * modulus)
    assert np.all(regrets.cumsum(axis=0).max(axis=1) <= bounds + 1e-9)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 5.0])
def test_online_newton_step_has_logarithmic_regret(alpha):
    iterates, gradients = run_adversary(
        OptimisticDescent(Ball(2), exp_concavity=alpha), hint=np.zeros(2)
    )
    linear = np.vecdot(iterates[:, None] - COMPARATORS, gradients[:, None])
    regrets = linear - alpha / 2 * linear**2
    dim, diameter, squares = 2, 2, np.sum(gradients**2, axis=1).cumsum()
    bounds = (1 + dim * np.log1p((alpha * diameter) ** 2 * squares / dim)) / (2 * alpha)
    assert np.all(regrets.cumsum(axis=0).max(axis=1) <= bounds)


@pytest.mark.parametrize(
    ("stream", "noise_scale"),
    [
        (create_singular_losses, 1.0),
        (create_quadratic_losses, 1.0),
        (create_regression_losses, 0.5),
    ],
)
@pytest.mark.parametrize("cls", [Universal, BregmanUniversal, CorrectedUniversal])
def test_regret_plateaus_when_noise_stops(cls, stream, noise_scale):
    learner = cls(BALL) if cls is Universal else cls(BALL, ROUND_COUNT, gradient_bound=2.7)
    losses = stream(ROUND_COUNT, seed=1, noise=noise_scale * (np.arange(ROUND_COUNT) < 1000))
    _, regret_at_noise_end, final_regret = compute_regrets_by_decade(losses, learner)
    # Ten times the rounds would triple a regret of order sqrt(T).
    assert 0 < final_regret < 1.5 * regret_at_noise_end


@pytest.mark.parametrize("stream", [create_quadratic_losses, create_regression_losses])
def test_regret_is_logarithmic_on_curved_losses(stream):
    def compute_growth_ratio(create_learner):
        runs = [
            compute_regrets_by_decade(stream(ROUND_COUNT, seed), create_learner(BALL))
            for seed in (1, 2, 3)
        ]
        first, second = np.diff(np.mean(runs, axis=0))
        return second / first

    # A logarithm gives 1, and a square root 3.2.
    assert (
        0.5 < compute_growth_ratio(Universal) < 1.5 < 2.5 < compute_growth_ratio(OptimisticDescent)
    )


def test_sea_regret_scales_with_square_root_of_variation():
    def compute_normalised_regret(noise, period):
        means = np.zeros((ROUND_COUNT, 5))
        means[:, 0] = 0.3 * (-1) ** (np.arange(ROUND_COUNT) // period)
        losses = SeaLosses(means, noise, seed=0, hessian=np.diag([0, 0, 1, 1, 1]))
        variation = losses.stochastic_variation + losses.adversarial_variation
        return compute_regrets_by_decade(losses, Universal(BALL))[-1] / np.sqrt(1 + variation)

    ratios = [
        compute_normalised_regret(noise, period)
        for noise in (0, 0.1, 1)
        for period in (1, ROUND_COUNT)
    ]
    assert 0.1 < max(ratios) < BALL.diameter


@pytest.mark.parametrize("movement", [0.25, 100.0])
def test_bound_holds_with_negative_stability_term(movement):
    disc, angles = Ball(2), 2.0 * (np.arange(2000) // 10)
    learner = Universal(disc, movement=movement)
    iterates = learner.run(np.column_stack([np.cos(angles), np.sin(angles)]))
    stability_term = movement / disc.diameter / 2 * np.sum(np.diff(iterates, axis=0) ** 2)
    certificate = learner.certificate(disc.lowest_along(learner.tracker.gradient_sum))
    assert stability_term > 0
    assert certificate.regret <= certificate.bound - stability_term
