"""Equilibria of zero-sum games, each with the duality gap that bounds its error."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from untuned.core.arrays import Floats, as_positive
from untuned.games import linear_program
from untuned.games.first_order import PrimalDualSolver, run_steps
from untuned.games.matrix import PayoffMatrix

Method = Literal["auto", "first-order", "highs"]

_MAX_SMALL_GAME_ENTRIES = 1000
_DEFAULT_TOLERANCE = 1e-6
_STEPS_PER_CALL = 200  # between calls, Python can be interrupted


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A pair of mixed strategies, and how far they are from optimal.

    Attributes
    ----------
    row, column : ndarray
        The probabilities of the maximising and of the minimising player.
    value : float
        The row player's expected payoff under these. The game's value is within `gap` of it.
    gap : float
        ``max(A @ column) - min(row @ A)``, recomputed from the matrix. No player gains more by
        changing strategy.
    tolerance : float
        The requested gap, or the default for these payoffs.
    tolerance_met : bool
        Whether `gap` is within it.
    method : str
        The method that found the pair: "saddle point", "first-order" or "highs".
    """

    row: Floats
    column: Floats
    value: float
    gap: float
    tolerance: float
    tolerance_met: bool
    method: str

    def __str__(self) -> str:
        comparison = "within" if self.tolerance_met else "which MISSES"
        return (
            f"value {self.value:.10g}; gap {self.gap:.3g}, {comparison} the tolerance of "
            f"{self.tolerance:g} (method: {self.method})"
        )


def solve(payoffs: Any, tolerance: float | None = None, *, method: Method = "auto") -> Equilibrium:
    """Find optimal mixed strategies of a two-player zero-sum game.

    Parameters
    ----------
    payoffs : table of numbers, or SciPy sparse matrix
        The row player's payoffs. The row player maximises, and the column player minimises.
    tolerance : float, optional
        The gap to reach, in the payoffs' units. If the payoffs span less than 1 it shrinks with
        them, so that a game in tiny units is still solved. The default is 1e-6, or 1e-6 of the gap
        between the best pure strategies if that is less, and never below the rounding error.
    method : "auto", "first-order" or "highs"
        By default a first-order method starts, and SciPy's HiGHS finishes if that stalls.

    Returns
    -------
    Equilibrium
        The best pair found. If it misses the tolerance, ``tolerance_met`` is False, and unless
        the gap is within the rounding error of the payoffs, there is also a ``RuntimeWarning``.

    Examples
    --------
    >>> result = solve([[3, -1], [-2, 1]])
    >>> result.row, result.column, round(result.value, 6), result.tolerance_met
    (array([0.42857143, 0.57142857]), array([0.28571429, 0.71428571]), 0.142857, True)
    """
    tolerance = None if tolerance is None else as_positive(tolerance, "tolerance")
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {get_args(Method)}; got {method!r}.")
    game = PayoffMatrix(payoffs)
    if tolerance is None:
        pure_gap = float(game.column_maxima.min()) - float(game.row_minima.max())
        target_gap = _DEFAULT_TOLERANCE * min(1.0, pure_gap or 1.0)
    else:
        target_gap = tolerance * min(1.0, game.spread * game.scale)
    best = None
    for name, strategies in _generate_candidates(game, target_gap, method):
        row, column = (
            np.maximum(weights, 0) / np.maximum(weights, 0).sum() for weights in strategies
        )
        gap = game.compute_gap(row, column)
        rounding_error = game.estimate_rounding_error(row, column)
        if best is None or gap < best.gap:
            value = game.compute_value(row, column)
            max_gap = tolerance or max(target_gap, rounding_error)
            best = Equilibrium(row, column, value, gap, max_gap, gap <= max_gap, name)
        if gap <= target_gap or (name == "highs" and gap <= rounding_error):
            break
    assert best is not None
    if not best.tolerance_met and best.gap > game.estimate_rounding_error(best.row, best.column):
        warnings.warn(f"The game is not solved: {best}.", RuntimeWarning, stacklevel=2)
    return best


def _generate_candidates(
    game: PayoffMatrix, target_gap: float, method: Method
) -> Iterator[tuple[str, tuple[Floats, Floats]]]:
    """Yield at least one pair of strategies, in order of increasing cost."""
    security_strategies = (
        1.0 * (game.row_minima == game.row_minima.max()),
        1.0 * (game.column_maxima == game.column_maxima.min()),
    )
    if game.row_minima.max() == game.column_maxima.min():
        yield "saddle point", security_strategies
        return
    if method != "highs":
        yield "first-order", _run_first_order(game, target_gap / game.scale)
    if method != "first-order":
        yield from (
            ("highs", strategies) for strategies in linear_program.generate_solutions(game.matrix)
        )
    if method == "highs":  # HiGHS missed the target gap, or found no solution
        yield "first-order", _run_first_order(game, target_gap / game.scale)


def _run_first_order(game: PayoffMatrix, target_gap: float) -> tuple[Floats, Floats]:
    """Iterate while each block of steps, which costs about as much as HiGHS, gains a digit."""
    solver, shape = PrimalDualSolver.create(game), game.matrix.shape
    target_gap *= 0.99  # a margin for rounding error in the recomputed gap
    if math.prod(shape) <= _MAX_SMALL_GAME_ENTRIES:  # full precision is cheap here
        run_steps(solver, min(target_gap, 1e-15), 2000)
    block_steps = min(2000 + 10 * min(shape), 20_000)
    take_steps, previous_gap = run_steps.bind(solver, target_gap, _STEPS_PER_CALL), math.inf
    while target_gap < solver.best_gap[0] < previous_gap / 10:
        previous_gap = solver.best_gap[0]
        for _ in range(block_steps // _STEPS_PER_CALL):
            take_steps()
    return solver.get_best_strategies()
