"""The experts' covariance matrices, full or sketched. An expert's metric is the inverse."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import allocating, kernel, part, reassociating
from untuned.core.vectors import add_scaled, copy, dot, fill, multiply, set_scaled
from untuned.learners.metagrad.controller import SLOT_COUNT


class Covariances(Protocol):
    """Stores one covariance matrix per slot."""

    def reset(self, slot: int) -> None:
        """Set the matrix to the prior variance times the identity."""

    def multiply_vector(self, slot: int, vector: Floats, out: Floats) -> None:
        """Write the product of the matrix and `vector`."""

    def add_row(self, slot: int, row: Floats, out: Floats) -> float:
        """Add ``outer(row, row)`` to the inverse of the matrix.

        Write the new matrix times `row`, and return ``row @ out``.
        """


@kernel
def _apply_sherman_morrison(row: Floats, product: Floats, factor: Floats) -> float:
    """Write the `factor` whose outer product the rank-one update subtracts from the matrix.

    `product` holds the old matrix times `row` on entry, and the new matrix times `row` on exit.
    Return ``row @ product``.
    """
    leverage = max(dot(row, product), 0.0)
    shrinkage = 1 / math.sqrt(1 + leverage)
    for i in range(len(row)):
        factor[i] = shrinkage * product[i]
        product[i] = shrinkage * factor[i]
    return leverage * shrinkage**2


@reassociating
def _downdate_and_multiply(out: Floats, matrix: Floats, factor: Floats, vector: Floats) -> None:
    """``matrix -= outer(factor, factor)``, then ``out = matrix @ vector``, in one pass."""
    for i in range(len(out)):
        matrix_row, weight, total = matrix[i], factor[i], 0.0
        for j in range(len(matrix_row)):
            entry = matrix_row[j] - weight * factor[j]
            matrix_row[j] = entry
            total += entry * vector[j]
        out[i] = total


@part
class FullCovariances(NamedTuple):
    """A slot's covariance is ``matrices[slot] - outer(pending[slot], pending[slot])``.

    The subtraction is deferred to the next round's product, so a round reads each matrix once. Rows
    are zero-padded to a multiple of the SIMD width, which avoids a scalar remainder loop.
    """

    variance: float
    matrices: Floats
    pending: Floats
    padded_scratch: Floats

    @staticmethod
    def create(dim: int, variance: float) -> FullCovariances:
        width = dim + -dim % (4 if dim <= 16 else 16)
        matrices, pending = np.zeros((SLOT_COUNT, dim, width)), np.zeros((SLOT_COUNT, width))
        return FullCovariances(variance, matrices, pending, np.zeros(width))

    def reset(self, slot: int) -> None:
        fill(self.pending[slot], 0.0)
        for i in range(self.matrices.shape[1]):
            fill(self.matrices[slot, i], 0.0)
            self.matrices[slot, i, i] = self.variance

    def multiply_vector(self, slot: int, vector: Floats, out: Floats) -> None:
        multiply(out, self.matrices[slot], vector)
        add_scaled(out, -dot(vector, self.pending[slot]), self.pending[slot])

    def write_matrix(self, slot: int, out: Floats) -> None:
        """Write the covariance, in units of `variance`."""
        for i in range(len(out)):
            set_scaled(out[i], 1 / self.variance, self.matrices[slot, i])
            add_scaled(out[i], -self.pending[slot, i] / self.variance, self.pending[slot])

    def add_row(self, slot: int, row: Floats, out: Floats) -> float:
        copy(self.padded_scratch[: len(row)], row)
        _downdate_and_multiply(out, self.matrices[slot], self.pending[slot], self.padded_scratch)
        return _apply_sherman_morrison(row, out, self.pending[slot])


@allocating
def _shrink_sketch(variance: float, rows: Floats, factors: Floats) -> None:
    """Frequent Directions: shrink ``2 m`` rows to their ``m - 1`` leading directions."""
    eigenvalues, eigenvectors = np.linalg.eigh(rows @ rows.T)
    sketch_size = len(rows) // 2
    threshold = max(eigenvalues[sketch_size], 0.0)  # the m-th largest
    leading_directions = eigenvectors.T[sketch_size + 1 :].copy() @ rows
    for j in range(sketch_size - 1):
        eigenvalue = eigenvalues[sketch_size + 1 + j]
        shrinkage = math.sqrt(1 - threshold / eigenvalue) if eigenvalue > threshold else 0.0
        set_scaled(rows[j], shrinkage, leading_directions[j])
        set_scaled(factors[j], variance / math.sqrt(1 + variance * dot(rows[j], rows[j])), rows[j])


@part
class SketchedCovariances(NamedTuple):
    """The inverse is ``I / variance + rows.T @ rows``; the matrix itself is never formed."""

    variance: float
    rows: Floats
    factors: Floats  # the matrix is ``variance * I - factors.T @ factors``
    appended: Integers  # the number of rows after the ``m - 1`` leading directions

    @staticmethod
    def create(dim: int, variance: float, sketch_size: int) -> SketchedCovariances:
        rows, factors = np.zeros((2, SLOT_COUNT, 2 * sketch_size, dim))
        return SketchedCovariances(variance, rows, factors, np.zeros(SLOT_COUNT, np.int64))

    def count_rows(self, slot: int) -> int:
        capacity = self.rows.shape[1]  # the clamp guards against a corrupt state
        return int(min(capacity // 2 - 1 + max(self.appended[slot], 0), capacity - 1))

    def reset(self, slot: int) -> None:
        self.appended[slot] = 0
        for j in range(self.count_rows(slot)):
            fill(self.rows[slot, j], 0.0)
            fill(self.factors[slot, j], 0.0)

    def multiply_vector(self, slot: int, vector: Floats, out: Floats) -> None:
        set_scaled(out, self.variance, vector)
        for j in range(self.count_rows(slot)):
            factor = self.factors[slot, j]
            add_scaled(out, -dot(factor, vector), factor)

    def add_row(self, slot: int, row: Floats, out: Floats) -> float:
        rows, factors, row_index = self.rows[slot], self.factors[slot], self.count_rows(slot)
        self.multiply_vector(slot, row, out)
        copy(rows[row_index], row)
        _apply_sherman_morrison(row, out, factors[row_index])
        self.appended[slot] += 1
        if row_index == len(rows) - 1:
            _shrink_sketch(self.variance, rows, factors)
            self.appended[slot] = 0
            self.multiply_vector(slot, row, out)
        return max(dot(row, out), 0.0)
