import numpy as np
import pytest
from numpy.testing import assert_allclose

from untuned.analysis import (
    SecondOrderBound,
    corruption,
    enclosing_sphere,
    estimate_curvature,
    streams,
    uniform_convexity,
)
from untuned.domains import Ball, Box, Ellipsoid, LpBall, Polytope, Simplex
from untuned.learners import GradientDescent, MetaGrad
from untuned.losses import LinearLosses, Squared

SQUARE = Box(-1, 1, dim=2)
ANGLES = np.linspace(0, 2 * np.pi, 3000)
NORMALS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


@pytest.mark.parametrize(
    "domain",
    [
        Ball(2, 3.0),
        Ellipsoid([0.25, 1], [1, 1], [[0.6, -0.8], [0.8, 0.6]]),
        Box([0, 0], [1, 5]),
        LpBall(2, 1, 2.0),
        LpBall(2, 4, 2.0),
        Simplex(2),
        Polytope([[-1, 0], [0, -1], [3, 4]], [0, 0, 12]),
    ],
    ids=lambda domain: type(domain).__name__,
)
def test_enclosing_sphere_is_minimal(domain):
    sphere = enclosing_sphere(domain, [0.3, 0.1])
    chords = np.array([domain.lowest_along(normal) for normal in NORMALS]) - sphere.best
    chords = chords[np.linalg.norm(chords, axis=1) > 1e-3]
    required_radii = np.vecdot(chords, chords) / (2 * chords @ [3, 1] / 10**0.5)
    assert sphere.radius == pytest.approx(required_radii.max(), rel=1e-4)
    assert_allclose(sphere.centre - sphere.best, sphere.radius * np.array([3, 1]) / 10**0.5)


def test_flat_boundary_has_no_enclosing_sphere():
    for domain in (SQUARE, LpBall(2, 4), Polytope([[-1, 0], [0, -1], [3, 4]], [0, 0, 12])):
        assert enclosing_sphere(domain, [0.1, 0]) is None
    assert uniform_convexity(SQUARE, [0.1, 0.1], 1.0) is None


@pytest.mark.parametrize("p", [1.5, 2, 4])
def test_the_conditions_hold_at_every_boundary_point(p):
    domain, mean = LpBall(2, p, 2.0), np.array([0.1, 0.02])
    gradients = mean + 0.5 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    displacements = [
        domain.lowest_along(normal) - domain.lowest_along(mean) for normal in NORMALS[::10]
    ]
    excesses = gradients @ np.transpose(displacements)
    for condition in (
        uniform_convexity(domain, mean, domain.curvature.dual_norm(gradients).max()),
        enclosing_sphere(domain, mean).condition(np.linalg.norm(gradients, axis=1).max()),
    ):
        second_moment_bounds = condition.constant * excesses.mean(axis=0) ** condition.kappa
        assert 0.05 < np.max((excesses**2).mean(axis=0) / second_moment_bounds) <= 1


def test_extra_regret_is_proportional_to_the_square_root_of_corruption():
    sphere = enclosing_sphere(Ball(2), [0.1, 0])
    bound = SecondOrderBound.of_metagrad(Ball(2), 10_000, 1.0)
    clean, moderate, heavy = (
        sphere.corrupted_regret(1.0, bound, amount) for amount in (0, 100, 400)
    )
    assert clean == sphere.condition(1.0).expected_regret(bound)
    assert heavy - clean == pytest.approx(2 * (moderate - clean))
    assert corruption(Simplex(2), [[0, 0], [0, 0]], [[5, 5], [0, 3]]) == 1.5


@pytest.mark.parametrize(
    ("domain", "mean", "kappa", "expected_text"),
    [
        (Ball(2), [0.1, 0], 1, "sphere of radius 1 "),
        (SQUARE, [0.1, 0.1], 1, "order log T"),
        (SQUARE, [0.1, 0], None, "may be flat"),
        (LpBall(2, 4), [0.1, 0], 0.5, "T^0.33"),
        (Ball(2), [0, 0], None, "may be zero"),
    ],
)
def test_estimate_distinguishes_curved_flat_and_zero_gradient_cases(
    domain, mean, kappa, expected_text
):
    for seed in range(20):
        losses = streams.noisy_gradients(40_000, domain, mean, seed).losses
        estimate = estimate_curvature(losses, domain)
        assert (estimate.condition and estimate.condition.kappa) == kappa
        assert expected_text in str(estimate)
        assert "not a certificate" in str(estimate)


def test_interior_optimum_gives_no_condition():
    X = np.random.default_rng(0).normal(size=(500, 3))
    losses = LinearLosses(Squared(), X[:, :2], X @ [0.3, 0.1, 0.2])
    assert estimate_curvature(losses, Ball(2)).condition is None


@pytest.mark.parametrize("adversarial_rounds", [0, 1000])
def test_metagrad_regret_is_within_the_sphere_bound(adversarial_rounds):
    disc, mean = Ball(2), [0.3, 0.0]
    clean = streams.noisy_gradients(100_000, disc, mean, seed=0, noise=0.3)
    stream, sphere = streams.corrupted(clean, adversarial_rounds), enclosing_sphere(disc, mean)
    regrets = np.vecdot(stream.losses, stream.run(MetaGrad(disc)) - sphere.best).cumsum()
    bound = SecondOrderBound.of_metagrad(disc, 100_000, 1.0)
    regret_bound = sphere.corrupted_regret(
        1.0, bound, corruption(disc, clean.losses, stream.losses)
    )
    assert regrets[-1] < regret_bound
    # Ten times the rounds would triple a regret of order sqrt(T).
    assert 0 < regrets[-1] < 1.5 * regrets[9999]


@pytest.mark.parametrize("target", [0.5, 1.5], ids=["inside", "outside"])
def test_metagrad_adapts_to_loss_curvature_at_interior_and_boundary_optima(target):
    disc, samples = Ball(2), np.random.default_rng(0).normal([target, 0], 0.5, (20_000, 2))

    def measure_exponent(learner):
        risks = []
        for sample in samples:  # the loss is half the squared distance from the sample
            point = learner.predict()
            risks.append((point[0] - target) ** 2 + point[1] ** 2 - max(target - 1, 0) ** 2)
            learner.update(point - sample)
        return np.log10(sum(risks) / sum(risks[:2000]))

    assert (
        0 < measure_exponent(MetaGrad(disc)) < 0.3 < 0.45 < measure_exponent(GradientDescent(disc))
    )


@pytest.mark.parametrize("power", [2.5, 4, 10])
def test_uniform_convexity_exponent_is_half_that_of_follow_the_leader(power):
    condition = uniform_convexity(LpBall(2, power), [0.1, 0], 1.0)
    assert condition.exponent == pytest.approx((power - 2) / (power - 1) / 2)
