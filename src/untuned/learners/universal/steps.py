"""The steps of optimistic mirror descent, in the Euclidean norm and in an adaptive metric."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, part
from untuned.core.vectors import add_scaled, copy, dot, fill, set_scaled
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, DomainPart, FullDomainPart, as_domain


@kernel
def take_step(
    domain: DomainPart, start: Floats, step_size: float, direction: Floats, out: Floats
) -> None:
    """``out = project(start - step * direction)``; `out` may be either array."""
    for j in range(len(out)):
        out[j] = start[j] - step_size * direction[j]
    domain.project(out, out)


@kernel
def make_optimistic(gradient: Floats, hint: Floats) -> None:
    """Store `gradient` as the next `hint`, and overwrite it with ``2 * gradient - old hint``.

    That direction cancels the old hint, and counts the gradient for this round and the next.
    """
    for j in range(len(hint)):
        gradient[j], hint[j] = 2 * gradient[j] - hint[j], gradient[j]


@kernel
def compute_squared_distance(first: Floats, second: Floats, unit: float) -> float:
    """Return ``|first - second|^2 / unit^2``."""
    total = 0.0
    for j in range(len(first)):
        total += ((first[j] - second[j]) / unit) ** 2
    return total


@kernel
def mix_points(weights: Floats, points: Floats, out: Floats) -> None:
    """``out = weights @ points``, over as many points as there are weights."""
    fill(out, 0.0)
    for i in range(len(weights)):
        add_scaled(out, weights[i], points[i])


@part
class NewtonMetrics(NamedTuple):
    """Matrices ``ridge * I + sum of v v'``, for Newton steps.

    Each is stored with its Cholesky factor. Updating the factor by Givens rotations takes
    ``O(d^2)`` time, like updating an inverse, and is numerically stable, so it is never recomputed.
    """

    domain: FullDomainPart
    matrices: Floats
    factors: Floats  # upper triangular
    vector_scratch: Floats

    @staticmethod
    def create(domain: Domain, ridges: Floats) -> NewtonMetrics:
        alternative = "Universal(domain, exp_concave=False) takes none."
        as_domain(domain, "A Newton step", "project_rows_in", instead=alternative)
        matrices = ridges[:, None, None] * np.eye(domain.dim)
        return NewtonMetrics(domain.part, matrices, np.sqrt(matrices), np.zeros(domain.dim))

    @staticmethod
    def create_empty() -> NewtonMetrics:
        """Return a placeholder for a learner that takes no Newton step."""
        return NewtonMetrics.create(Ball(dim=1), np.zeros(0))

    def add_outer_product(self, k: int, scale: float, vector: Floats) -> None:
        """Add ``v v'`` to matrix `k`, for ``v = scale * vector``."""
        scaled = self.vector_scratch
        set_scaled(scaled, scale, vector)
        for i in range(len(scaled)):
            add_scaled(self.matrices[k, i], scaled[i], scaled)
        self.update_factor(k, 0)

    def update_factor(self, k: int, start: int) -> None:
        """Apply a rank-one update to factor `k` with `vector_scratch`, zero before `start`."""
        for i in range(start, len(self.vector_scratch)):
            row, tail = self.factors[k, i, i:], self.vector_scratch[i:]
            pivot = math.sqrt(row[0] ** 2 + tail[0] ** 2)
            cosine, sine = row[0] / pivot, tail[0] / pivot
            for j in range(len(row)):
                row[j], tail[j] = cosine * row[j] + sine * tail[j], cosine * tail[j] - sine * row[j]

    def rescale(self, k: int, factor: float) -> None:
        """Rescale as if each ``v`` had been multiplied by ``factor <= 1``, for a ridge of 1."""
        for i in range(len(self.vector_scratch)):
            set_scaled(self.matrices[k, i], factor * factor, self.matrices[k, i])
            set_scaled(self.factors[k, i], factor, self.factors[k, i])
        for i in range(len(self.vector_scratch)):
            self.matrices[k, i, i] += 1 - factor * factor
            fill(self.vector_scratch, 0.0)
            self.vector_scratch[i] = math.sqrt(1 - factor * factor)
            self.update_factor(k, i)

    def solve(self, k: int, vector: Floats, out: Floats) -> None:
        """``out = inverse(matrix k) @ vector``; the two may be one array."""
        factor = self.factors[k]
        copy(out, vector)
        for i in range(len(out)):
            out[i] /= factor[i, i]
            add_scaled(out[i + 1 :], -out[i], factor[i, i + 1 :])
        for i in range(len(out) - 1, -1, -1):
            out[i] = (out[i] - dot(out[i + 1 :], factor[i, i + 1 :])) / factor[i, i]

    def project_rows(self, k: int, points: Floats) -> None:
        self.domain.project_rows_in(self.matrices[k], points)

    def take_step(
        self, k: int, start: Floats, step_size: float, direction: Floats, out: Floats
    ) -> None:
        """Like the Euclidean `take_step`, in metric `k`."""
        self.solve(k, direction, self.vector_scratch)
        copy(out, start)
        add_scaled(out, -step_size, self.vector_scratch)
        self.project_rows(k, out[np.newaxis])
