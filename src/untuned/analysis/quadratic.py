"""Streams of quadratic losses, whose best point and variation can be computed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.analysis.hindsight import BestPoint
from untuned.analysis.streams import Seed
from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import add_scaled, dot, multiply
from untuned.domains.domain import Domain, as_domain


@part
class QuadraticLossesPart(NamedTuple):
    hessian: Floats
    offsets: Floats  # each round's gradient at the origin
    features: Floats  # no columns if there are none

    def context(self, t: int) -> Context:
        empty = self.offsets[t, :0]
        return Context(0, empty, empty, empty)

    def reveal(self, t: int, point: Floats, out: Floats) -> None:
        multiply(out, self.hessian, point)
        add_scaled(out, 1.0, self.offsets[t])
        if self.features.shape[1]:
            add_scaled(out, dot(self.features[t], point), self.features[t])


class QuadraticLosses:
    """The losses ``(x - c) @ H @ (x - c) / 2 + b_t @ x + (a_t @ x - y_t)^2 / 2``.

    They are strongly convex if ``H`` is positive definite, exp-concave if only the last term is
    present, and otherwise only convex.

    Parameters
    ----------
    linear : array of shape (rounds, dim)
        The ``b_t``.
    hessian : float or array of shape (dim, dim)
        ``H``, which is positive semidefinite. A number is a multiple of the identity.
    centre : array of shape (dim,), optional
        ``c``; the origin by default.
    features, targets : arrays of shape (rounds, dim) and (rounds,), optional
        The ``a_t`` and ``y_t``.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> from untuned.learners import OptimisticDescent
    >>> losses = QuadraticLosses(np.zeros((1000, 2)), hessian=1.0, centre=[0.3, -0.4])
    >>> iterates = losses.run(OptimisticDescent(Ball(2), strong_convexity=1.0))
    >>> round(losses.regret(Ball(2), iterates), 2)
    0.28
    """

    def __init__(
        self,
        linear: ArrayLike,
        hessian: ArrayLike = 0.0,
        centre: ArrayLike | None = None,
        features: ArrayLike | None = None,
        targets: ArrayLike | None = None,
    ) -> None:
        self.linear = as_floats(linear, "linear", (None, None))
        rounds, dim = self.rounds, self.dim = self.linear.shape
        if np.ndim(hessian) == 0:
            hessian = as_floats(hessian, "hessian", ()) * np.eye(dim)
        square = as_floats(hessian, "hessian", (dim, dim))
        self.hessian = (square + square.T) / 2
        if (min_eigenvalue := np.linalg.eigvalsh(self.hessian).min()) < -1e-12 * np.abs(
            square
        ).max():
            raise ValueError(
                f"hessian must be positive semidefinite; got the eigenvalue {min_eigenvalue:g}."
            )
        self.centre = np.zeros(dim) if centre is None else as_floats(centre, "centre", (dim,))
        offsets = self.linear - self.hessian @ self.centre
        self.features, self.targets = np.zeros((rounds, 0)), np.zeros(rounds)
        if (features is None) != (targets is None):
            raise ValueError("features and targets must be given together.")
        if features is not None and targets is not None:
            self.features = as_floats(features, "features", (rounds, dim))
            self.targets = as_floats(targets, "targets", (rounds,))
            offsets -= self.targets[:, None] * self.features
        self.part = QuadraticLossesPart(self.hessian, offsets, self.features)

    def run(self, learner: Learner) -> Floats:
        """Run `learner` over every round, compiled. Return its iterates."""
        if learner.dim != self.dim or learner.needs:
            raise ValueError(
                f"These losses need a learner in {self.dim} dimensions that requires only "
                f"gradients; got {learner!r}."
            )
        return learner.face(self.part, self.rounds)

    def values(self, points: ArrayLike) -> Floats:
        """Return each round's loss at one point, or at one point for each of the first rounds."""
        rows, residuals = self._compute_points_and_residuals(points)
        offsets = rows - self.centre
        squares = np.vecdot(offsets @ self.hessian, offsets) + residuals**2
        return np.asarray(squares / 2 + np.vecdot(self.linear[: len(rows)], rows))

    def gradients(self, points: ArrayLike) -> Floats:
        """Like `values`, for the gradients."""
        rows, residuals = self._compute_points_and_residuals(points)
        gradients = (rows - self.centre) @ self.hessian + self.linear[: len(rows)]
        if self.features.size:
            gradients += residuals[:, None] * self.features[: len(rows)]
        return np.asarray(gradients)

    def best_point(self, domain: Domain, rounds: int | None = None) -> BestPoint:
        """Return the point with the least total loss over the first `rounds`, or over all."""
        rounds = self.rounds if rounds is None else as_count(rounds, "rounds")
        if as_domain(domain, "best_point").dim != self.dim or rounds > self.rounds:
            raise ValueError(
                f"These losses have {self.dim} dimensions and {self.rounds} rounds; got {domain!r} "
                f"and {rounds} rounds."
            )
        hessian, offset = rounds * self.hessian, self.part.offsets[:rounds].sum(axis=0)
        if self.features.size:
            hessian += self.features[:rounds].T @ self.features[:rounds]
        point = domain.lowest_along(offset)
        if hessian.any():
            # Proximal Newton steps, since the Hessian may be singular.
            ridge = 1e-6 * (hessian.trace() + np.linalg.norm(offset) / domain.diameter)
            metric = hessian + ridge * np.eye(self.dim)
            for _ in range(20):
                step = np.linalg.solve(metric, hessian @ point + offset)
                point = domain.project(point - step, metric)
        gradient = hessian @ point + offset
        loss = self.values(np.broadcast_to(point, (rounds, self.dim))).sum()
        gap = gradient @ (point - domain.lowest_along(gradient))
        return BestPoint(point, float(loss), max(float(gap), 0.0))

    def regret(self, domain: Domain, plays: ArrayLike) -> float:
        """Return the regret of `plays`, the first rounds' iterates, against their best point."""
        losses = self.values(plays)
        return float(losses.sum() - self.best_point(domain, len(losses)).loss)

    def _compute_points_and_residuals(self, points: ArrayLike) -> tuple[Floats, Floats]:
        if np.ndim(points) == 1:
            point = as_floats(points, "The point", (self.dim,))
            rows = np.broadcast_to(point, self.linear.shape)
        else:
            rows = as_floats(points, "The points", (None, self.dim))
        if len(rows) > self.rounds:
            raise ValueError(f"There are {self.rounds} rounds; got {len(rows)} points.")
        scores = np.vecdot(self.features[: len(rows)], rows[:, : self.features.shape[1]])
        return rows, scores - self.targets[: len(rows)]


class SeaLosses(QuadraticLosses):
    """Losses between the stochastic and the adversarial (the SEA model of Sachs et al., 2022).

    The linear term is a mean that an adversary chooses, plus uniform noise.

    Parameters
    ----------
    means : array of shape (rounds, dim)
        The expected linear terms. With equal rows the stream is stochastic.
    noise : float
        The maximum norm of the noise. With 0 the stream is adversarial.
    seed : int or numpy.random.Generator
        Seeds the noise.
    hessian, centre
        As for `QuadraticLosses`.

    Attributes
    ----------
    stochastic_variation : float
        The gradients' variances about their means, summed.
    adversarial_variation : float
        The squared changes of the mean gradient, summed.

    Examples
    --------
    >>> means = np.repeat([[1.0, 0.0], [-1.0, 0.0]], 150, axis=0)
    >>> losses = SeaLosses(means, noise=0.5, seed=0)
    >>> losses.stochastic_variation, losses.adversarial_variation
    (25.0, 4.0)
    """

    def __init__(
        self,
        means: ArrayLike,
        noise: float,
        seed: Seed,
        hessian: ArrayLike = 0.0,
        centre: ArrayLike | None = None,
    ) -> None:
        means = as_floats(means, "means", (None, None))
        noise = float(as_floats(noise, "noise", ()))
        samples = np.random.default_rng(seed).uniform(-1, 1, means.shape) / np.sqrt(means.shape[1])
        super().__init__(means + noise * samples, hessian, centre)
        self.stochastic_variation = noise**2 * self.rounds / 3
        self.adversarial_variation = float(np.sum(np.diff(means, axis=0) ** 2))
