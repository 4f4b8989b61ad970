"""Krichevsky-Trofimov betting on each coordinate by itself, eight coordinates at a time."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import Lanes, load, store
from untuned.learners.betting.kt_rule import compute_bet, compute_redundancy, compute_regret_bound

# A coordinate's state. The bet lasts only from `place_bets` to `update_wealth`.
WINNINGS, OUTCOME_SUM, EXPOSURE, BET = range(4)


@part
class CoordinatewiseBettor(NamedTuple):
    """Each coordinate bets on its feature times the loss's negative derivative.

    The caller stores the coordinates' state, and passes it by field and lane. So a round costs
    only as much as its non-zero features. `bounds` are those of the features' absolute values.
    """

    max_weight: Floats  # of the rounds so far

    @staticmethod
    def create() -> CoordinatewiseBettor:
        return CoordinatewiseBettor(np.zeros(1))

    def place_bets(self, state: Floats, endowments: Lanes, bounds: Lanes, features: Lanes) -> Lanes:
        """Return each coordinate's weight times its feature."""
        bets = compute_bet(endowments + load(state, WINNINGS), load(state, EXPOSURE), bounds)
        bets = bets * load(state, OUTCOME_SUM) * features
        store(state, BET, bets / bounds)
        return bets

    def normalize_outcome(self, negative_gradient: float, weight: float) -> float:
        """Return the round's outcome, which lies in [-1, 1]."""
        self.max_weight[0] = max(self.max_weight[0], weight)
        return float(max(-1.0, min(1.0, negative_gradient)) * (weight / self.max_weight[0]))

    def update_wealth(self, state: Floats, features: Lanes, outcome: float) -> None:
        outcomes = outcome * features
        store(state, WINNINGS, load(state, WINNINGS) + outcome * load(state, BET))
        store(state, OUTCOME_SUM, load(state, OUTCOME_SUM) + outcomes)
        store(state, EXPOSURE, load(state, EXPOSURE) + abs(outcomes))


def compute_regret(
    state: Floats, endowments: Floats, bounds: Floats, comparator: Floats
) -> tuple[float, float]:
    """Return the linearised regret against fixed weights, and its proved bound."""
    rounds = state[EXPOSURE] / bounds
    regret = state[OUTCOME_SUM] * comparator - bounds * state[WINNINGS]
    norm = bounds * np.sqrt(rounds + 1) * np.abs(comparator)
    bound = compute_regret_bound(bounds * endowments, norm, compute_redundancy(rounds))
    return float(regret.sum()), float(bound.sum())
