import numpy as np
import pytest

from untuned.analysis import (
    Bernstein,
    SecondOrderBound,
    estimate_bernstein,
    hinge_condition,
    streams,
)
from untuned.domains import Ball
from untuned.experts import Squint
from untuned.losses import Hinge, LinearLosses


@pytest.mark.parametrize("kappa", [0, 0.25, 0.5, 0.75, 1])
def test_estimate_recovers_kappa_and_constant(kappa):
    estimate = estimate_bernstein(streams.ladder(100_000, kappa, seed=0).losses)
    assert estimate.kappa == pytest.approx(kappa, abs=0.1)
    # The sample's best expert can be a noisy one, which at most doubles the mean squares.
    assert 0.95 <= estimate.condition(kappa).constant / (2**kappa / 4) <= 2.05
    assert "not a certificate" in str(estimate)


def test_kappa_is_unidentified_with_a_single_gap():
    estimate = estimate_bernstein(streams.gap(100_000, seed=0).losses)
    assert estimate.kappa is None
    assert "not identified" in str(estimate)
    assert estimate.condition(1).constant == pytest.approx(5, rel=0.1)
    with pytest.raises(ValueError, match="pass one"):
        estimate.condition()


def test_condition_is_unidentified_with_identical_experts():
    estimate = estimate_bernstein(np.ones((50, 3)))
    assert "no comparator is clearly worse" in str(estimate)
    with pytest.raises(ValueError, match="more rounds"):
        estimate.condition(1)


@pytest.mark.parametrize(
    ("create_stream", "constant"), [(streams.absolute_loss, 5), (streams.hinge_loss, 5 / 3)]
)
def test_absolute_and_hinge_losses_have_kappa_near_one(create_stream, constant):
    stream = create_stream(20_000, seed=0)
    estimate = estimate_bernstein(stream.losses, stream.domain)
    assert estimate.kappa > 0.9
    assert estimate.condition(1).constant == pytest.approx(constant, rel=0.15)


def test_explicit_probes_are_not_filtered():
    gradients = np.tile([[1.0, 1.0], [1.0, -1.0]], (50, 1))
    estimate = estimate_bernstein(gradients, Ball(2), probes=[[0, 1], [1, 0]])
    assert (estimate.means.tolist(), estimate.squares.tolist()) == ([1, 2], [2, 4])
    with pytest.raises(ValueError, match="must lie in"):
        estimate_bernstein(gradients, Ball(2), probes=[[0, 2]])


@pytest.mark.parametrize("kappa", [0, 0.3, 1])
def test_expected_regret_bounds_every_feasible_regret(kappa):
    condition, bound = Bernstein(kappa, 3.0), SecondOrderBound.of_squint(10, 10_000)
    regrets = np.arange(1.0, 10_000)
    variances = 3.0 * bound.rounds * (regrets / bound.rounds) ** kappa
    is_feasible = regrets <= bound.factor * np.sqrt(variances * bound.complexity) + bound.offset
    assert 1 <= condition.expected_regret(bound) / regrets[is_feasible].max() < 1.05
    orders = [condition.high_probability_order(bound, failure) for failure in (0.1, 1e-6)]
    assert condition.expected_regret(bound) < orders[0] < orders[1]


@pytest.mark.parametrize("alpha", [0.5, 1, 4])
def test_margin_exponent_determines_kappa(alpha):
    kappa = alpha / (1 + alpha)
    losses = streams.margin(200_000, alpha, seed=0).losses
    assert estimate_bernstein(losses).kappa == pytest.approx(kappa, abs=0.07)
    excesses = losses[:, 1:3] - losses[:, :1]
    constant = (excesses**2).mean(axis=0) / excesses.mean(axis=0) ** kappa
    assert constant == pytest.approx((2 / kappa) ** kappa / 2, rel=0.02)


def test_hinge_condition_is_tight():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (500, 2)) * [0.3, 0.9]
    y = np.sign(X @ [5.0, 1.0] + random.normal(size=500))
    losses, best = LinearLosses(Hinge(), X, y), y @ X / np.linalg.norm(y @ X)
    angles = np.linspace(0, 2 * np.pi, 200)
    boundary = np.column_stack([np.cos(angles), np.sin(angles)])
    excesses = np.array(
        [losses.values(point) for point in (*boundary, *boundary / 2)]
    ) - losses.values(best)
    tightest_constant = np.max((excesses**2).mean(axis=1) / excesses.mean(axis=1))
    assert 0.999 < tightest_constant / hinge_condition(X, y).constant <= 1


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([[1.0], [1.0]], [1, -1], "sums to zero"),
        ([[2.0], [1.0]], [1, 1], "length at most 1"),
        ([[1.0], [1.0]], [1, 0], "labels -1 and 1"),
    ],
)
def test_hinge_condition_rejects_invalid_rows(features, labels, message):
    with pytest.raises(ValueError, match=message):
        hinge_condition(features, labels)


def test_gap_gives_bounded_regret_in_mean_and_upper_quantile():
    runs = [streams.gap(8000, seed=seed) for seed in range(60)]
    regrets = [run.pseudo_regret(run.run(Squint(10)))[[1999, -1]] for run in runs]
    means, upper_quantiles = np.mean(regrets, axis=0), np.quantile(regrets, 0.95, axis=0)
    condition, bound = Bernstein(1.0, 5.0), SecondOrderBound.of_squint(10, 8000)
    # Four times the rounds would double a regret of order sqrt(T).
    assert means[1] < min(1.15 * means[0], condition.expected_regret(bound))
    assert upper_quantiles[1] < min(
        1.15 * upper_quantiles[0], condition.high_probability_order(bound, 0.05)
    )
