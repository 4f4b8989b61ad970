"""Two-player zero-sum games: their equilibria, and repeated play between learners."""

from untuned.games.best_response import BestResponse
from untuned.games.equilibrium import Equilibrium, solve
from untuned.games.repeated import RepeatedGame, Standing

__all__ = ["BestResponse", "Equilibrium", "RepeatedGame", "Standing", "solve"]
