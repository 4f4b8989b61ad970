"""The best-responding opponent of a repeated game."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK, Context
from untuned.core.vectors import multiply
from untuned.domains.domain import Domain, DomainPart


class BestResponse(NamedTuple):
    """A column player that observes the row player's strategy, then minimises the payoff.

    It uses only the payoff matrix, and ignores any curvature.

    Examples
    --------
    >>> from untuned.domains import Simplex
    >>> from untuned.games import RepeatedGame
    >>> from untuned.learners import Universal
    >>> game = RepeatedGame([[3, -1], [-2, 1]], Universal(Simplex(2)), BestResponse(Simplex(2)))
    >>> game.play(10_000).row.round(2)
    array([0.43, 0.57])
    """

    domain: Domain


@part
class BestResponsePart(NamedTuple):
    domain: DomainPart
    losses: Floats
    opponent_strategy: Floats

    def play(self, context: Context, out: Floats) -> None:
        multiply(out, self.losses, self.opponent_strategy)
        self.domain.lowest_along(out, out)

    def admit(self, context: Context, gradient: Floats) -> int:
        return OK

    def learn(self, context: Context, gradient: Floats) -> None:
        pass
