"""The weights of the Prod family, in which every expert has its own decreasing learning rate."""

import math
from typing import Any, NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.vectors import set_scaled

#: Each fixed-point iteration for the hints divides the error by at least 16.
MAX_FIXED_POINT_ITERATIONS = 12


@part
class ProdScores(NamedTuple):
    """The weight of expert ``i`` is proportional to ``rate_i exp(rate_i (score_i + hint_i))``.

    A hint predicts the next round's regret, so larger is better. The regret bound requires only
    that rates never increase and that ``rate_i |regret_i - hint_i| <= 1/2``. Methods cover as many
    experts as their array argument has entries, so an ensemble can keep spare capacity.
    """

    scores: Floats
    rates: Floats
    squares: Floats  # the sums of (regret - hint)^2
    penalties: Floats  # upper bounds on cumulative regret minus score
    potential: Floats  # a bound on the sum of exp(rate * score)

    @staticmethod
    def create_uniform(expert_count: int, rate: float) -> ProdScores:
        """Return scores with uniform weights and a potential of 1."""
        initial_penalties = np.full(expert_count, math.log(expert_count) / rate)
        rates = np.full(expert_count, rate)
        return ProdScores(
            -initial_penalties, rates, np.zeros(expert_count), initial_penalties, np.ones(1)
        )

    @staticmethod
    def create_empty(capacity: int) -> ProdScores:
        """Return scores with no experts. `enter` adds one."""
        scores, rates, squares, penalties = np.zeros((4, capacity))
        return ProdScores(scores, rates, squares, penalties, np.zeros(1))

    def add_expert(self, i: int) -> None:
        """Reset expert `i`. Its first `lower_rate` adds its weight of 1 to the potential."""
        self.scores[i] = self.squares[i] = self.penalties[i] = 0.0
        self.rates[i] = math.inf

    def move_expert(self, source: int, target: int) -> None:
        for values in (self.scores, self.rates, self.squares, self.penalties):
            values[target] = values[source]

    def rescale_regrets(self, expert_count: int, factor: float) -> None:
        """Transform the state as if all regrets so far had been multiplied by `factor`."""
        for i in range(expert_count):
            self.scores[i] *= factor
            self.penalties[i] *= factor
            self.squares[i] *= factor * factor
            self.rates[i] /= factor

    def add_regret(self, i: int, regret: float, hint: float) -> None:
        """Add a round's regret. Call it before `lower_rate`: it uses the round's own rate."""
        square = (regret - hint) ** 2
        self.scores[i] += regret - self.rates[i] * square
        self.penalties[i] += self.rates[i] * square
        self.squares[i] += square

    def lower_rate(self, i: int, max_rate: float) -> None:
        if max_rate < self.rates[i]:
            # For a ratio r of the rates, w^r <= w + 1 - r.
            self.potential[0] += 1 - max_rate / self.rates[i]
            self.rates[i] = max_rate

    def compute_weights(self, hints: Floats, out: Floats) -> None:
        """Write the weights. A hint of minus infinity excludes an expert; `out` may be `hints`."""
        max_exponent, total = -math.inf, 0.0
        for i in range(len(out)):
            out[i] = self.rates[i] * (self.scores[i] + hints[i])
            max_exponent = max(max_exponent, out[i])
        for i in range(len(out)):
            out[i] = self.rates[i] * math.exp(out[i] - max_exponent)
            total += out[i]
        set_scaled(out, 1 / total, out)

    def solve_first_hint(self, losses: Floats, weights: Floats) -> float:
        """Return the fixed-point hint of expert 0: its regret on `losses`, given that same hint.

        `weights` holds the weights without the hint on entry, and those with it on return.
        """
        others_weight, excess_loss, hint = 0.0, 0.0, 0.0
        for i in range(1, len(weights)):
            others_weight += weights[i]
            excess_loss += weights[i] * (losses[i] - losses[0])
        first_weight = weights[0]
        for _ in range(MAX_FIXED_POINT_ITERATIONS):
            previous_hint, hint = hint, excess_loss / (others_weight + first_weight)
            first_weight = weights[0] * math.exp(self.rates[0] * hint)
            if hint == previous_hint:
                break
        weights[0] = first_weight
        set_scaled(weights, 1 / (others_weight + first_weight), weights)
        return hint

    def compute_bound(self, index: int | slice) -> Any:
        """Return the bound on the cumulative regret against each expert that `index` selects."""
        return self.penalties[index] + math.log(self.potential[0]) / self.rates[index]
