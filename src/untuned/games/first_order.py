"""Alternating optimistic projected gradient steps, with adaptive step sizes and restarts.

This is the primal-dual hybrid gradient method on two simplices, with constants in the style of the
PDLP solver. A step costs two products with the matrix, and skips the strategies of weight zero.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.loops import Loop
from untuned.core.parts import kernel, part, reassociating
from untuned.core.vectors import add_scaled, copy, fill, set_scaled
from untuned.domains.simplex import project_on_simplex
from untuned.games.matrix import PayoffMatrix

_STEPS_BETWEEN_CHECKS = 8
_MAX_STEP_SIZE = 1e15  # the adaptive rule has no limit once the iterates stop moving


class MatrixRows(Protocol):
    """A matrix stored by rows."""

    def combine_rows(self, weights: Floats, out: Floats) -> None:
        """``out = weights @ matrix``, skipping the rows of weight zero."""


@part
class DenseRows(NamedTuple):
    rows: Floats
    support_scratch: Integers

    def combine_rows(self, weights: Floats, out: Floats) -> None:
        """Process four rows a pass, which saves most reads and writes of `out`."""
        support, support_size = self.support_scratch, 0
        for i in range(len(weights)):
            support[support_size] = i
            support_size += weights[i] != 0
        fill(out, 0.0)
        for k in range(0, support_size - 3, 4):
            a, b, c, d = support[k], support[k + 1], support[k + 2], support[k + 3]
            row_a, row_b, row_c, row_d = self.rows[a], self.rows[b], self.rows[c], self.rows[d]
            w_a, w_b, w_c, w_d = weights[a], weights[b], weights[c], weights[d]
            for j in range(len(out)):
                out[j] += (w_a * row_a[j] + w_b * row_b[j]) + (w_c * row_c[j] + w_d * row_d[j])
        for k in range(support_size - support_size % 4, support_size):
            add_scaled(out, weights[support[k]], self.rows[support[k]])


@part
class SparseRows(NamedTuple):
    starts: Integers
    columns: Integers
    entries: Floats

    def combine_rows(self, weights: Floats, out: Floats) -> None:
        fill(out, 0.0)
        for i in range(len(weights)):
            if weights[i] != 0:
                span = slice(self.starts[i], self.starts[i + 1])
                weight, columns, entries = weights[i], self.columns[span], self.entries[span]
                for k in range(len(entries)):
                    out[columns[k]] += weight * entries[k]


def _create_rows(matrix: Any) -> MatrixRows:
    if isinstance(matrix, np.ndarray):
        return DenseRows(np.ascontiguousarray(matrix), np.zeros(len(matrix), np.int64))
    rows = matrix.tocsr()
    return SparseRows(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data)


@reassociating
def _dot_differences(first: Floats, old_first: Floats, second: Floats, old_second: Floats) -> float:
    iterate_sum = 0.0
    for i in range(len(first)):
        iterate_sum += (first[i] - old_first[i]) * (second[i] - old_second[i])
    return iterate_sum


@kernel
def _split_iterate(iterate: Floats, row_count: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return both strategies, then the expected payoff of each row and of each column."""
    half = len(iterate) // 2
    return (
        iterate[:row_count],
        iterate[row_count:half],
        iterate[half : half + row_count],
        iterate[half + row_count :],
    )


@kernel
def _compute_gap(iterate: Floats, row_count: int) -> float:
    _, _, row_payoffs, column_payoffs = _split_iterate(iterate, row_count)
    maximum, minimum = row_payoffs[0], column_payoffs[0]
    for i in range(len(row_payoffs)):
        maximum = max(maximum, row_payoffs[i])
    for j in range(len(column_payoffs)):
        minimum = min(minimum, column_payoffs[j])
    return float(maximum - minimum)


@part
class PrimalDualSolver(NamedTuple):
    """The state of the method. All gaps are in the units of the scaled matrix."""

    by_row: MatrixRows
    by_column: MatrixRows
    row_count: int
    current: Floats
    iterate_sum: Floats  # of the iterates since the last restart, weighted by step size
    step_size_sum: Floats
    best: Floats
    best_gap: Floats
    restart_gap: Floats
    step_size: Floats
    attempt_count: Integers
    steps_since_restart: Integers
    candidate_scratch: Floats

    @staticmethod
    def create(payoffs: PayoffMatrix) -> PrimalDualSolver:
        matrix = payoffs.matrix
        row, column = (np.full(size, 1 / size) for size in matrix.shape)
        start = np.concatenate([row, column, matrix @ column, row @ matrix])
        gap = payoffs.compute_gap(row, column) / payoffs.scale
        return PrimalDualSolver(
            _create_rows(matrix),
            _create_rows(matrix.T),
            len(row),
            current=start,
            iterate_sum=np.zeros_like(start),
            step_size_sum=np.zeros(1),
            best=start.copy(),
            best_gap=np.array([gap]),
            restart_gap=np.array([gap]),
            step_size=np.array([2 / payoffs.spread]),
            attempt_count=np.zeros(1, np.int64),
            steps_since_restart=np.zeros(1, np.int64),
            candidate_scratch=np.zeros_like(start),
        )

    def get_best_strategies(self) -> tuple[Floats, Floats]:
        return _split_iterate(self.best, self.row_count)[:2]

    def try_step(self) -> bool:
        """Take a step unless it is too long, and adapt the step size. Return whether it did."""
        row, column, row_payoffs, column_payoffs = _split_iterate(self.current, self.row_count)
        new_row, new_column, new_row_payoffs, new_column_payoffs = _split_iterate(
            self.candidate_scratch, self.row_count
        )
        step_size = self.step_size[0]
        for i in range(len(row)):
            new_row[i] = row[i] + step_size * row_payoffs[i]
        project_on_simplex(new_row, new_row)
        self.by_row.combine_rows(new_row, new_column_payoffs)
        for j in range(len(column)):
            new_column[j] = column[j] - step_size * (2 * new_column_payoffs[j] - column_payoffs[j])
        project_on_simplex(new_column, new_column)

        old, new = self.current[: len(row) + len(column)], self.candidate_scratch
        coupling = 2 * abs(_dot_differences(new_column_payoffs, column_payoffs, new_column, column))
        limit = _dot_differences(old, new, old, new) / coupling if coupling else math.inf
        self.attempt_count[0] += 1
        k = self.attempt_count[0] + 1.0
        self.step_size[0] = min((1 - k**-0.3) * limit, (1 + k**-0.6) * step_size, _MAX_STEP_SIZE)
        if step_size > limit:
            return False
        self.by_column.combine_rows(new_column, new_row_payoffs)
        copy(self.current, new)
        add_scaled(self.iterate_sum, step_size, new)
        self.step_size_sum[0] += step_size
        self.steps_since_restart[0] += 1
        return True

    def check_restart(self) -> None:
        """Record the better of the iterate and the average, and restart from it if that is due."""
        candidate = self.candidate_scratch
        set_scaled(candidate, 1 / self.step_size_sum[0], self.iterate_sum)
        gap = _compute_gap(candidate, self.row_count)
        current_gap = _compute_gap(self.current, self.row_count)
        if current_gap <= gap:
            candidate, gap = self.current, current_gap
        if gap < self.best_gap[0]:
            copy(self.best, candidate)
            self.best_gap[0] = gap
        if (
            gap <= 0.2 * self.restart_gap[0]
            or self.steps_since_restart[0] >= 0.36 * self.attempt_count[0]
        ):
            copy(self.current, candidate)
            fill(self.iterate_sum, 0.0)
            self.restart_gap[0], self.step_size_sum[0], self.steps_since_restart[0] = gap, 0.0, 0


@Loop
def run_steps(solver: PrimalDualSolver, target_gap: float, max_attempts: int) -> None:
    """Iterate until the best gap is at most `target_gap`, for at most `max_attempts`."""
    for _ in range(max_attempts):
        if solver.best_gap[0] <= target_gap:
            break
        if solver.try_step() and solver.steps_since_restart[0] % _STEPS_BETWEEN_CHECKS == 0:
            solver.check_restart()
