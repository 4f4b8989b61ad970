"""The streams and games on which the universal learners are measured.

All streams are on the unit ball in five dimensions. Their numbers come from Lehmer's generator,
so that they are the same in any language.
"""

import functools
from typing import NamedTuple

import numpy as np

from untuned.analysis import QuadraticLosses
from untuned.core.arrays import Floats
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.domains import Ball, Domain

type NoiseScale = float | Floats  # one for all rounds, or one per round

BALL = Ball(dim=5)
TARGET = 0.3 * np.array([1.0, -1, 1, -1, 1])
ROCK_SCISSORS_PAPER = np.array([[0.0, 1, -1], [-1, 0, 1], [1, -1, 0]])
#: The uniform strategy is that game's equilibrium, so the players start elsewhere.
INITIAL_STRATEGIES = [0.6, 0.3, 0.1], [0.2, 0.2, 0.6]


@functools.lru_cache(maxsize=5)
def generate_uniform(seed: int, row_count: int, column_count: int = 6) -> Floats:
    """Return uniform numbers from -1 to 1, generated in row-major order."""
    modulus, state, states = 2**31 - 1, seed, []
    for _ in range(10 + row_count * column_count):
        states.append(state := 48271 * state % modulus)
    return 2 * np.reshape(states[10:], (row_count, column_count)) / modulus - 1


def _generate_noise(rounds: int, seed: int, noise_scale: NoiseScale) -> Floats:
    if not np.any(noise_scale):
        return np.zeros((rounds, 5))
    return np.reshape(noise_scale, (-1, 1)) * generate_uniform(seed, rounds)[:, :5] / np.sqrt(5)


def create_linear_losses(rounds: int, seed: int) -> QuadraticLosses:
    return QuadraticLosses(_generate_noise(rounds, seed, 1.0))


def create_quadratic_losses(
    rounds: int, seed: int, modulus: float = 1.0, noise: NoiseScale = 1.0
) -> QuadraticLosses:
    """Return strongly convex quadratic losses."""
    return QuadraticLosses(_generate_noise(rounds, seed, noise), modulus, TARGET)


def create_singular_losses(rounds: int, seed: int, noise: NoiseScale = 0.0) -> QuadraticLosses:
    """Return convex losses with a singular Hessian. Without noise, every round is the same."""
    return QuadraticLosses(
        _generate_noise(rounds, seed, noise), np.diag([1, 0.1, 0.01, 0, 0]), TARGET
    )


def create_regression_losses(rounds: int, seed: int, noise: NoiseScale = 0.5) -> QuadraticLosses:
    """Return exp-concave losses: least squares on features of decreasing scale."""
    samples = generate_uniform(seed, rounds)
    features = samples[:, :5] / 2.0 ** np.arange(5)
    targets = features @ TARGET + noise * samples[:, 5]
    return QuadraticLosses(np.zeros((rounds, 5)), features=features, targets=targets)


def create_sign_change_losses(rounds: int, seed: int) -> QuadraticLosses:
    """Return linear losses with one sign change after round 300."""
    gradients = np.tile([-1, 0.1, 0, 0, 0], (rounds, 1))
    gradients[:300, 0] = 1
    return QuadraticLosses(gradients)


@part
class L1LossesPart(NamedTuple):
    target: Floats

    def context(self, t: int) -> Context:
        return Context(0, self.target[:0], self.target[:0], self.target[:0])

    def reveal(self, t: int, point: Floats, out: Floats) -> None:
        for j in range(len(out)):
            out[j] = np.sign(point[j] - self.target[j]) / np.sqrt(5)


class L1Losses(NamedTuple):
    """The l1 distance to the target, which is not smooth."""

    rounds: int
    seed: int

    def run(self, learner: Learner) -> Floats:
        return learner.face(L1LossesPart(TARGET), self.rounds)

    def regret(self, domain: Domain, iterates: Floats) -> float:
        return float(np.abs(iterates - TARGET).sum() / np.sqrt(5))


def create_random_game() -> Floats:
    return -generate_uniform(7, 10, 10)


def evaluate_nesterov_quadratic(point: Floats) -> tuple[float, Floats]:
    """Return the value and gradient of Nesterov's worst function, minus its minimum."""
    gradient = np.convolve(point, [-0.25, 0.5, -0.25], "same")
    value = point @ gradient / 2 - point[0] / 4 + len(point) / (len(point) + 1) / 8
    gradient[0] -= 0.25
    return float(value), gradient
