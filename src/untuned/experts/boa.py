"""Bernstein Online Aggregation (Wintenberger, 2017), in the form of the R package opera."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import softmax
from untuned.experts.ml_poly import MAX_REGRET, normalize_awake_weights
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import add_example_confidences, compute_round_regrets


@part
class BOAPart(NamedTuple):
    scores: Floats
    squares: Floats
    weights_scratch: Floats
    round_scratch: Floats

    @staticmethod
    def create(expert_count: int) -> BOAPart:
        return BOAPart._make(np.zeros((4, expert_count)))

    def compute_rate(self, k: int) -> float:
        return 1 / math.sqrt(2.2 * self.squares[k])

    def play(self, context: Context, out: Floats) -> None:
        weights, active_count = self.weights_scratch, 0
        for k in range(len(weights)):
            weights[k] = -math.inf
            if self.squares[k] > 0:
                rate = self.compute_rate(k)
                weights[k] = math.log(rate) + rate * self.scores[k]
                active_count += 1
        if active_count:
            softmax(weights, weights)
        for k in range(len(weights)):
            weights[k] = max(active_count * weights[k], 1e-200) if self.squares[k] > 0 else 1.0
        normalize_awake_weights(weights, context.awake, out)

    def admit(self, context: Context, gradient: Floats) -> int:
        largest = compute_round_regrets(
            self.round_scratch, self.weights_scratch, gradient, context.awake
        )
        return OK if largest < MAX_REGRET else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        for k in range(len(self.scores)):
            regret = self.round_scratch[k]
            self.squares[k] += regret**2
            if self.squares[k] > 0:
                self.scores[k] += regret - self.compute_rate(k) * regret**2


class BOA(ExpertRule):
    """Exponential weights with a second-order correction and a learning rate for each expert.

    It takes ``awake=``.

    Update: ``w_k`` is proportional to ``eta_k exp(eta_k Q_k)``, with ``eta_k = 1 / sqrt(2.2 V_k)``.
    ``V_k`` sums the squared regrets against expert ``k``, and ``Q_k`` sums ``r_k - eta_k r_k^2``.
    An expert with no regret yet has no rate, and keeps an equal weight.

    Guarantee: none is proved for these rates, which omit the paper's cap by the losses' range.

    Cost: ``O(K)`` time a round and ``O(K)`` memory.

    Parameters
    ----------
    experts : int
        How many there are.

    Examples
    --------
    >>> rule = BOA(experts=2)
    >>> rule.update([0.0, 1.0])
    >>> rule.predict().round(2)
    array([0.79, 0.21])
    """

    uses = frozenset({"awake"})
    refusals: ClassVar = {REFUSED: f"its losses differ by over {MAX_REGRET:g}. Rescale them."}

    def __init__(self, experts: int) -> None:
        prior = as_prior(None, experts)
        super().__init__(BOAPart.create(len(prior)), prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4)]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return add_example_confidences(gradients)
