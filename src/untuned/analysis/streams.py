"""Synthetic test streams, from stochastic to adversarial, with known properties.

Each `seed` is an integer or a `numpy.random.Generator`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from untuned.analysis.hindsight import regret_curve
from untuned.core.arrays import Floats, as_count, as_floats, as_positive
from untuned.core.learner import Learner
from untuned.domains import Ball, Box, Domain, Ellipsoid, Simplex, as_domain
from untuned.losses import Absolute, Hinge, LinearLosses

type Seed = int | np.random.Generator


@dataclass(frozen=True, eq=False)
class Stream:
    """Losses over a domain.

    Attributes
    ----------
    losses : array of shape (rounds, dim), or LinearLosses
        An array holds the gradients of linear losses or, which is the same, experts' losses.
    excess_risk : callable or None
        Returns each iterate's expected loss minus the minimum. None for a deterministic stream.

    Examples
    --------
    >>> from untuned.learners import GradientDescent
    >>> stream = leader_breaker(1000)
    >>> iterates = stream.run(GradientDescent(stream.domain))
    >>> print(stream.regret(iterates)[-1].round(4))
    44.5882
    """

    domain: Domain
    losses: Floats | LinearLosses
    excess_risk: Callable[[Floats], Floats] | None = None

    def run(self, learner: Learner) -> Floats:
        """Run `learner` over the stream, and return its iterates."""
        if isinstance(self.losses, LinearLosses):
            return self.losses.run(learner)
        return learner.run(self.losses)

    def gradients(self, plays: ArrayLike) -> Floats:
        """Return each round's gradient at the iterates `plays`."""
        if isinstance(self.losses, LinearLosses):
            return self.losses.gradients(plays)
        return self.losses

    def regret(self, plays: ArrayLike) -> Floats:
        """Return the linearised regret after each round, on the realised losses."""
        return regret_curve(self.domain, self.gradients(plays), plays)

    def pseudo_regret(self, plays: ArrayLike) -> Floats:
        """Return the sum of the expected excess losses after each round."""
        if self.excess_risk is None:
            raise ValueError("This stream has no expected loss; use regret(plays).")
        return self.excess_risk(as_floats(plays, "The plays", (None, self.domain.dim))).cumsum()


def _create_stochastic_stream(
    domain: Domain, losses: Floats | LinearLosses, mean: Floats
) -> Stream:
    best = domain.lowest_along(mean)
    return Stream(domain, losses, lambda plays: (plays - best) @ mean)


def _sample_bernoulli(seed: Seed, rounds: int, probabilities: Floats) -> Floats:
    """Return Bernoulli samples with these `probabilities`, one row per round."""
    samples = np.random.default_rng(seed).random((as_count(rounds, "rounds"), len(probabilities)))
    return (samples < probabilities).astype(float)


def gap(rounds: int, seed: Seed, experts: int = 10) -> Stream:
    """Experts with Bernoulli losses, of mean 0.4 for the first and 0.5 for the others.

    The Bernstein condition holds with kappa 1 and constant 5.
    """
    means = np.where(np.arange(as_count(experts, "experts")), 0.5, 0.4)
    return _create_stochastic_stream(
        Simplex(experts), _sample_bernoulli(seed, rounds, means), means
    )


def ladder(rounds: int, kappa: float, seed: Seed, gaps: ArrayLike | None = None) -> Stream:
    """Experts whose noise shrinks with their gap to the best, to meet a Bernstein condition.

    The first always loses 1/2. The others lose `gaps` more on average: by default 1/2, 1/4 and so
    on to 2^-20. The condition is tight for each of them, with the constant ``2^kappa / 4``.
    """
    excess = 0.5 ** np.arange(1, 21) if gaps is None else as_floats(gaps, "gaps", (None,))
    if not (0 <= kappa <= 1 and np.all((excess > 0) & (excess <= 0.5))):
        raise ValueError(f"kappa must lie in [0, 1] and gaps in (0, 1/2]; got {kappa}, {excess}.")
    amplitudes = (2 * excess) ** (kappa / 2) / 2
    signs = 2 * _sample_bernoulli(seed, rounds, 0.5 + excess / (2 * amplitudes)) - 1
    losses = 0.5 + np.column_stack([np.zeros(rounds), amplitudes * signs])
    return _create_stochastic_stream(Simplex(len(excess) + 1), losses, 0.5 + np.append(0, excess))


def margin(rounds: int, alpha: float, seed: Seed) -> Stream:
    """Threshold classifiers, on labels that meet Tsybakov's margin condition with this exponent.

    The feature ``x`` is uniform on [-1, 1], and its label is 1 with probability
    ``(1 + sign(x) |x|^(1 / alpha)) / 2``. Each expert predicts 1 above its threshold, and loses 1
    for a mistake. The first has the threshold 0; the others have 1, 1/2 and so on to 2^-9. The
    Bernstein condition is tight for each of those, with ``kappa = alpha / (1 + alpha)`` and the
    constant ``(2 / kappa)^kappa / 2``.
    """
    generator, power = np.random.default_rng(seed), 1 + 1 / as_positive(alpha, "alpha")
    x, samples = generator.uniform(-1, 1, (2, as_count(rounds, "rounds"), 1))
    labels = samples < np.sign(x) * np.abs(x) ** (power - 1)
    thresholds = np.append(0, 0.5 ** np.arange(10))
    losses = ((x > thresholds) != labels).astype(float)
    return _create_stochastic_stream(
        Simplex(len(thresholds)), losses, thresholds**power / (2 * power)
    )


def noisy_gradients(
    rounds: int, domain: Domain, mean: ArrayLike, seed: Seed, noise: float = 0.5
) -> Stream:
    """Linear losses whose gradient is `mean`, plus or minus `noise` in each coordinate."""
    mean_gradient = as_floats(mean, "mean", (as_domain(domain, "noisy_gradients").dim,))
    signs = 2 * _sample_bernoulli(seed, rounds, np.full(domain.dim, 0.5)) - 1
    return _create_stochastic_stream(
        domain, mean_gradient + as_floats(noise, "noise", ()) * signs, mean_gradient
    )


def absolute_loss(rounds: int, seed: Seed) -> Stream:
    """``|w - x|`` on [-1, 1], where ``x`` is 1/2 with probability 0.4 and otherwise -1/2.

    The losses have no curvature, yet the Bernstein condition holds with kappa 1 and constant 5.
    """
    targets = _sample_bernoulli(seed, rounds, np.array([0.4]))[:, 0] - 0.5
    return Stream(
        Box(-1.0, 1.0, dim=1),
        LinearLosses(Absolute(), np.ones((rounds, 1)), targets),
        lambda plays: 0.4 * np.abs(plays[:, 0] - 0.5) + 0.6 * np.abs(plays[:, 0] + 0.5) - 0.4,
    )


def hinge_loss(rounds: int, seed: Seed, dim: int = 3) -> Stream:
    """The hinge loss on the unit ball, for unit features labelled by their first entry's sign.

    One label in ten is flipped. Kappa is 1 and, in three dimensions, the constant is 5/3.
    """
    generator, ball = np.random.default_rng(seed), Ball(dim)
    flips = 1 - 2 * _sample_bernoulli(generator, rounds, np.array([0.1]))[:, 0]
    features = generator.normal(size=(rounds, dim))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    # No margin exceeds 1 here, so the loss is linear, with the mean gradient -E[label * features].
    mean_magnitude = math.exp(math.lgamma(dim / 2) - math.lgamma((dim + 1) / 2)) / math.sqrt(
        math.pi
    )
    losses = LinearLosses(Hinge(), features, np.copysign(1, features[:, 0]) * flips)
    return _create_stochastic_stream(ball, losses, -0.8 * mean_magnitude * np.eye(1, dim)[0])


def _create_alternating_sequence(rounds: int) -> Floats:
    """Return 1/2, -1, 1, -1 and so on, whose sum changes sign in every round."""
    return np.append(0.5, (-1.0) ** np.arange(1, as_count(rounds, "rounds")))


def leader_breaker(rounds: int, dim: int = 2) -> Stream:
    """Linear losses on the unit ball on which Follow the Leader has linear regret."""
    return Stream(Ball(dim), np.outer(_create_alternating_sequence(rounds), np.eye(1, dim)))


def expert_breaker(rounds: int) -> Stream:
    """Two experts, of which the one with the lower total loss always has the higher next loss."""
    return Stream(
        Simplex(2), np.outer(_create_alternating_sequence(rounds), [1.0, -1.0]).clip(min=0)
    )


def corrupted(stream: Stream, rounds: int) -> Stream:
    """Return a stream of linear losses with its first `rounds` replaced by `leader_breaker`'s."""
    if isinstance(stream.losses, LinearLosses):
        raise ValueError("corrupted takes linear losses, such as those of noisy_gradients.")
    losses = stream.losses.copy()
    if rounds := min(as_count(rounds, "rounds", 0), len(losses)):
        losses[:rounds] = np.outer(
            _create_alternating_sequence(rounds), np.eye(1, stream.domain.dim)
        )
    return replace(stream, losses=losses)


def waves(rounds: int) -> Stream:
    """Deterministic linear losses on an ellipsoid: a constant plus three sine waves."""
    t = np.arange(1, as_count(rounds, "rounds") + 1)
    gradients = [0.3 + np.sin(t), 0.1 + np.cos(2 * t), -0.2 + 0.5 * np.sin(3 * t + 1)]
    return Stream(Ellipsoid([1.0, 0.5, 2.0]), np.column_stack(gradients))
