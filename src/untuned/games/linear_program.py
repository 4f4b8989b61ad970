"""A zero-sum game as a linear program for SciPy's HiGHS."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import linprog

from untuned.core.arrays import Floats

_MAX_PAYOFF_RATIO = 1e9  # relative to the lower quartile of the absolute payoffs
_MAX_SIMPLEX_ENTRIES = 250_000  # beyond this, the interior point method is usually faster


def solve_program(matrix: Any, method: str, **options: Any) -> tuple[Floats, Floats] | None:
    """Return the minimax strategies, or None on failure. The row strategy is the dual solution."""
    row_count, column_count = matrix.shape
    objective = np.append(np.zeros(column_count), 1.0)
    result: Any = linprog(  # type: ignore[call-overload]
        objective,
        A_ub=sparse.hstack([sparse.csr_array(matrix), sparse.csr_array(-np.ones((row_count, 1)))]),
        b_ub=np.zeros(row_count),
        A_eq=[1 - objective],
        b_eq=[1.0],
        bounds=[(0, None)] * column_count + [(None, None)],
        method=method,
        options=options,
    )
    return (-result.ineqlin.marginals, result.x[:-1]) if result.success else None


def generate_solutions(payoffs: Any) -> Iterator[tuple[Floats, Floats]]:
    """Yield HiGHS's solutions under successive settings, until the caller accepts one."""
    matrix = sparse.csr_array(payoffs, copy=True)
    matrix.eliminate_zeros()
    yield from _solve_at_each_scale(matrix)
    # The remaining case is big-M payoffs, like 1e30. Clipping them keeps the penalty effective, but
    # admits tiny weights that matter against the unclipped payoff, so those are zeroed.
    clip_limit = _MAX_PAYOFF_RATIO * np.quantile(np.abs(matrix.data), 0.25, method="lower")
    matrix.data = matrix.data.clip(-clip_limit, clip_limit) / clip_limit
    for row, column in _solve_at_each_scale(matrix):
        yield row * (row > 100 / _MAX_PAYOFF_RATIO), column
        yield row, column * (column > 100 / _MAX_PAYOFF_RATIO)


def _solve_at_each_scale(matrix: Any) -> Iterator[tuple[Floats, Floats]]:
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    max_iterations = 1000 + 50 * sum(matrix.shape)  # reached only if the solver cycles
    methods = ["highs-ds", "highs-ipm"]
    if matrix.nnz > _MAX_SIMPLEX_ENTRIES:
        methods.reverse()
    # HiGHS has absolute tolerances and drops tiny entries, so where payoffs differ by many orders
    # of magnitude, the matrix must be scaled up for it to keep the small ones.
    for scale, method in itertools.product((1.0, 2.0**20, 2.0**40), methods):
        if strategies := solve_program(
            scale * matrix, method, maxiter=max_iterations, **tolerances
        ):
            yield strategies
