"""A zero-sum game played repeatedly by two learners."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.domains.domain import as_domain
from untuned.games.best_response import BestResponse, BestResponsePart
from untuned.games.matrix import PayoffMatrix
from untuned.games.player import Player, PlayerStatistics
from untuned.learners.universal.validation import as_non_negative

type Gradients = Callable[[Floats, Floats], tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True)
class Standing:
    """The result of a repeated game's rounds so far.

    Attributes
    ----------
    row, column : ndarray
        Each player's average strategy.
    row_regret, column_regret : float
        The player's regret against its best fixed strategy.
    gap : float
        The duality gap of the average strategies: the players' total gain from deviating.
    rounds : int
    exact : bool
        False for a game given by its gradients. The regrets and the gap are then upper bounds.
    """

    row: Floats
    column: Floats
    row_regret: float
    column_regret: float
    gap: float
    rounds: int
    exact: bool

    def __str__(self) -> str:
        qualifier = "" if self.exact else "at most "
        return (
            f"after {self.rounds:,} rounds: regrets {qualifier}{self.row_regret:.3g} (row) and "
            f"{self.column_regret:.3g} (column), duality gap {qualifier}{self.gap:.2g}"
        )


class RepeatedGame:
    """In each round both players choose a strategy at once, and each observes its own gradient.

    The row player maximises ``x @ payoffs @ y - curvature / 2 * (|x - c|^2 - |y - c|^2)``, where
    ``c`` is the centre of the player's domain, and the column player minimises it. Their average
    strategies have a duality gap of at most the sum of their regrets, divided by the rounds.

    Cost: that of the two learners, and two products with the matrix, a round.

    Parameters
    ----------
    payoffs : array of shape (rows, columns), or callable
        For any other game that is concave in ``x`` and convex in ``y``, a function of the two that
        returns the payoff's gradients in ``x`` and in ``y``.
    row, column : Learner
        Any learners with domains. They are copied. `column` may also be a `BestResponse`.
    curvature : float
        Above 0, the game is strongly concave and convex.

    Attributes
    ----------
    row, column : Learner
        The copies that the game updates.

    Examples
    --------
    >>> from untuned.domains import Simplex
    >>> from untuned.learners import Universal
    >>> player = Universal(Simplex(2))
    >>> standing = RepeatedGame([[3, -1], [-2, 1]], player, player).play(10_000)
    >>> standing.row.round(2), standing.column.round(2)
    (array([0.43, 0.57]), array([0.29, 0.71]))
    """

    def __init__(
        self,
        payoffs: ArrayLike | Gradients,
        row: Learner,
        column: Learner | BestResponse,
        *,
        curvature: float = 0.0,
    ) -> None:
        curvature = as_non_negative(curvature, "curvature")
        row = _copy_learner(row, "row")
        if isinstance(column, BestResponse):
            as_domain(column.domain, "BestResponse")
        else:
            column = _copy_learner(column, "column")
        self._gradients = payoffs if callable(payoffs) else None
        if not callable(payoffs):
            matrix = _as_dense_matrix(payoffs, (row.dim, column.domain.dim))
            losses = -matrix, matrix.T.copy()
        elif isinstance(column, BestResponse) or curvature:
            raise ValueError("BestResponse and curvature need a payoff matrix; got a function.")
        else:
            losses = np.zeros((0, 0)), np.zeros((0, 0))
        row_statistics = PlayerStatistics.create(losses[0], curvature, row.domain.centre)
        column_statistics = PlayerStatistics.create(losses[1], curvature, column.domain.centre)
        if isinstance(column, BestResponse):
            responder = BestResponsePart(
                column.domain.part, column_statistics.losses, row_statistics.strategy
            )
            column = Learner(responder, column.domain.dim, column.domain)
        self.row, self.column, self.rounds, self._interrupted = row, column, 0, False
        self._statistics = row_statistics, column_statistics

    def play(self, rounds: int) -> Standing:
        """Play `rounds` more rounds, and return the result over all rounds so far."""
        stop = self.rounds + as_count(rounds, "rounds")
        row, column = self._create_players()
        row_statistics, column_statistics = self._statistics
        self._interrupted = True
        for t in range(self.rounds, stop):
            row.choose_strategy()
            column.choose_strategy()
            if self._gradients is not None:
                x, y = row_statistics.strategy, column_statistics.strategy
                x_gradient, y_gradient = self._gradients(x.copy(), y.copy())
                row_statistics.gradient[:] = -as_floats(x_gradient, "The gradient in x", x.shape)
                column_statistics.gradient[:] = as_floats(y_gradient, "The gradient in y", y.shape)
            row.apply_gradient(t)
            column.apply_gradient(t)
        self.rounds, self._interrupted = stop, False
        x, _, row_regret, row_gain = row.summarize(stop)
        y, _, column_regret, column_gain = column.summarize(stop)
        gap = max(row_gain + column_gain, 0.0)
        return Standing(x, y, row_regret, column_regret, gap, stop, self._gradients is None)

    def certificates(self) -> dict[str, Certificate]:
        """Return the regret so far of the ``"row"``, the ``"column"`` and their ``"sum"``.

        Each player's bound is its learner's bound on the observed gradients, against any
        opponent. The sum's bound, divided by the rounds, bounds the duality gap. There is none
        for a learner that has learned outside this game, or whose bound is only in expectation.
        """
        if not self.rounds:
            raise ValueError("No round has been played yet. Call play first.")
        row, column = (player.compute_certificate(self.rounds) for player in self._create_players())
        bound = None if row.bound is None or column.bound is None else row.bound + column.bound
        total = Certificate(row.regret + column.regret, bound, self.rounds, "both regrets, summed")
        return {"row": row, "column": column, "sum": total}

    def _create_players(self) -> tuple[Player, Player]:
        if self._interrupted:
            raise ValueError("This game was interrupted in the middle of a round. Start a new one.")
        row_statistics, column_statistics = self._statistics
        return (
            Player("row", self.row, row_statistics, column_statistics.strategy),
            Player("column", self.column, column_statistics, row_statistics.strategy),
        )


def _as_dense_matrix(payoffs: ArrayLike, shape: tuple[int, int]) -> Floats:
    validated = PayoffMatrix(payoffs)
    matrix = (
        validated.matrix if isinstance(validated.matrix, np.ndarray) else validated.matrix.toarray()
    )
    if matrix.shape != shape:
        raise ValueError(
            f"payoffs must have shape {shape}, the two players' dimensions; got {matrix.shape}."
        )
    return np.ascontiguousarray(validated.offset + validated.scale * matrix)


def _copy_learner(learner: Learner, role: str) -> Learner:
    if not isinstance(learner, Learner) or learner.domain is None or learner.needs:
        raise ValueError(
            f"{role} must be a learner that has a domain and requires only gradients, such as "
            f"Universal(Simplex(3)); got {learner!r}."
        )
    return deepcopy(learner)
