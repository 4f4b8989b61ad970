"""Eigenvalues and singular values of flattened matrices, and exponential weights on them."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import allocating, kernel, part
from untuned.core.vectors import add_scaled, fill, largest_size, set_scaled


class Spectrum(Protocol):
    """Computes spectral functions of a flattened matrix in preallocated buffers."""

    def compute_spectral_norm(self, flat: Floats) -> float: ...

    def write_exponential(self, flat: Floats, temperature: float, out: Floats) -> None:
        """Write the normalised matrix exponential of ``-flat / temperature``."""


@allocating
def decompose_symmetric(flat: Floats, values: Floats, vectors: Floats) -> None:
    """Write the ascending eigenvalues of the symmetric part, and its eigenvectors as rows."""
    dim = len(values)
    for i in range(dim):
        for j in range(dim):
            vectors[i, j] = 0.5 * (flat[i * dim + j] + flat[j * dim + i])
    eigenvalues, eigenvectors = np.linalg.eigh(vectors)
    for i in range(dim):
        values[i] = eigenvalues[i]
        for j in range(dim):
            vectors[i, j] = eigenvectors[j, i]


@allocating
def decompose_singular(flat: Floats, left: Floats, values: Floats, right: Floats) -> None:
    """Write a matrix's descending singular values, and its singular vectors as rows."""
    row_count, column_count = left.shape[1], right.shape[1]
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        flat.reshape((row_count, column_count)), False
    )
    for i in range(len(values)):
        values[i] = singular_values[i]
        for j in range(row_count):
            left[i, j] = left_vectors[j, i]
        for j in range(column_count):
            right[i, j] = right_vectors[i, j]


@kernel
def compose_matrix(out: Floats, left: Floats, values: Floats, right: Floats) -> None:
    """Write ``left.T @ diag(values) @ right``, flattened."""
    column_count = right.shape[1]
    fill(out, 0.0)
    for row in range(left.shape[1]):
        out_row = out[row * column_count : (row + 1) * column_count]
        for i in range(len(values)):
            add_scaled(out_row, values[i] * left[i, row], right[i])


@part
class SemidefiniteSpectrum(NamedTuple):
    """Weights the eigenvalues and an additional 0, so that the trace may be below 1."""

    values: Floats
    vectors: Floats

    def compute_spectral_norm(self, flat: Floats) -> float:
        decompose_symmetric(flat, self.values, self.vectors)
        return largest_size(self.values)

    def write_exponential(self, flat: Floats, temperature: float, out: Floats) -> None:
        decompose_symmetric(flat, self.values, self.vectors)
        min_eigenvalue = min(self.values[0], 0.0)
        normaliser = math.exp(min_eigenvalue / temperature)
        for i, value in enumerate(self.values):
            self.values[i] = math.exp((min_eigenvalue - value) / temperature)
            normaliser += self.values[i]
        set_scaled(self.values, 1 / normaliser, self.values)
        compose_matrix(out, self.vectors, self.values, self.vectors)


@part
class SingularSpectrum(NamedTuple):
    """Weights the eigenvalues of ``[[0, G], [G.T, 0]]``: each singular value twice, and zeros."""

    left: Floats
    values: Floats
    right: Floats

    def compute_spectral_norm(self, flat: Floats) -> float:
        decompose_singular(flat, self.left, self.values, self.right)
        return largest_size(self.values)

    def write_exponential(self, flat: Floats, temperature: float, out: Floats) -> None:
        max_value = self.compute_spectral_norm(flat)
        normaliser = abs(self.left.shape[1] - self.right.shape[1]) * math.exp(
            -max_value / temperature
        )
        for i, value in enumerate(self.values):
            positive_weight = math.exp((value - max_value) / temperature)
            negative_weight = math.exp((-value - max_value) / temperature)
            self.values[i] = negative_weight - positive_weight
            normaliser += negative_weight + positive_weight
        set_scaled(self.values, 1 / normaliser, self.values)
        compose_matrix(out, self.left, self.values, self.right)
