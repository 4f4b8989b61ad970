"""A game's payoffs, validated and scaled so that no sum overflows."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
lazy from scipy import sparse

from untuned.core.arrays import Floats


class PayoffMatrix:
    """The row player's payoffs, stored as ``offset + scale * matrix``.

    The entries of `matrix`, which is dense or in CSR form, lie between -2 and 2. The `scale` is a
    power of two, and the `offset` is 0 unless all payoffs share a sign, so no digits are lost.
    """

    def __init__(self, payoffs: Any) -> None:
        matrix = _as_matrix(payoffs)
        self.row_minima, self.column_maxima = (
            extremes if isinstance(extremes, np.ndarray) else extremes.toarray().ravel()
            for extremes in (matrix.min(axis=1), matrix.max(axis=0))
        )
        minimum, maximum = float(self.row_minima.min()), float(self.column_maxima.max())
        if not (math.isfinite(minimum) and math.isfinite(maximum)):
            raise ValueError(_describe_non_finite_cell(matrix))
        self.offset = min(max(0.0, minimum), maximum)
        magnitude = max(maximum - self.offset, self.offset - minimum)
        self.scale = math.ldexp(1.0, max(math.frexp(magnitude)[1] - 1, -1022))
        self.matrix = (matrix - self.offset if self.offset else matrix) / self.scale
        #: The distance between the extreme entries of `matrix`.
        self.spread = maximum / self.scale - minimum / self.scale

    def compute_gap(self, row: Floats, column: Floats) -> float:
        """Return the duality gap: the sum of the players' gains from unilateral deviation."""
        return self.scale * max(
            float((self.matrix @ column).max() - (row @ self.matrix).min()), 0.0
        )

    def compute_value(self, row: Floats, column: Floats) -> float:
        return self.offset + self.scale * float(row @ (self.matrix @ column))

    def estimate_rounding_error(self, row: Floats, column: Floats) -> float:
        """Return the gap that float64 rounding error can cause with these strategies."""
        return 1e-13 * self.scale * float(row @ (abs(self.matrix) @ column))


def _as_matrix(payoffs: Any) -> Any:
    is_sparse = sparse.issparse(payoffs)
    try:
        matrix: Any = payoffs if is_sparse else np.asarray(payoffs)
    except ValueError:
        raise ValueError(
            _describe_invalid_cell(payoffs)
            or _describe_invalid_shape("lists nested more than two deep")
        ) from None
    if 0 in matrix.shape:
        raise ValueError(
            f"payoffs is empty, with shape {matrix.shape}: payoffs[0, 0] is missing. "
            "Each player needs at least one strategy."
        )
    if matrix.ndim != 2:
        raise ValueError(_describe_invalid_shape(f"shape {matrix.shape}"))
    if matrix.dtype.kind not in "biuf":
        cells = matrix.toarray() if is_sparse else np.asarray(payoffs, dtype=object)
        if message := _describe_invalid_cell(cells):
            raise ValueError(message)
    if not is_sparse:
        return np.ascontiguousarray(matrix, dtype=np.float64)
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix.toarray() if 4 * matrix.nnz > math.prod(matrix.shape) else matrix


def _describe_invalid_shape(actual: str) -> str:
    return (
        "payoffs must be a table of numbers, with a row for each strategy of the maximising "
        f"player, such as [[1, -1], [-1, 1]]; got {actual}."
    )


def _describe_invalid_cell(rows: Any) -> str | None:
    for i, row in enumerate(rows):
        if not isinstance(row, Collection) or isinstance(row, str):
            return _describe_invalid_shape(f"{row!r} as row {i}")
        if len(row) != len(rows[0]):
            cell_name = f"payoffs[{i}, {min(len(row), len(rows[0]))}]"
            return (
                f"{cell_name} is {'missing' if len(row) < len(rows[0]) else 'one too many'}: "
                f"row {i} has length {len(row)}, but row 0 has length {len(rows[0])}."
            )
        for j, cell in enumerate(row):
            if not isinstance(cell, numbers.Number) or isinstance(cell, complex):
                return f"payoffs[{i}, {j}] is {cell!r}; every payoff must be a real number."
            if isinstance(cell, int) and cell.bit_length() > 1023:
                return f"payoffs[{i}, {j}] is too large for a 64-bit float."
    return None


def _describe_non_finite_cell(matrix: Any) -> str:
    if isinstance(matrix, np.ndarray):
        i, j = np.argwhere(~np.isfinite(matrix))[0]
    else:
        entries = matrix.tocoo()
        i, j = np.transpose(entries.coords)[~np.isfinite(entries.data)][0]
    return (
        f"payoffs[{i}, {j}] is {matrix[i, j]}; every payoff must be finite. To exclude a "
        "strategy, remove its row or column."
    )
