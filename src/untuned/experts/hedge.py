"""Hedge with a decreasing learning rate, the baseline among expert rules."""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_positive
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import copy, softmax
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import compute_round_regrets

MAX_RELATIVE_REGRET = 1e140  # in units of the loss range; sums of its square do not overflow


@part
class HedgePart(NamedTuple):
    """Rates and sums are in units of the loss range."""

    log_prior: Floats
    loss_range: float
    rounds: Integers
    gaps: Floats  # the sum of Hoeffding's bounds on the mixability gaps
    regrets: Floats
    weights_scratch: Floats
    round_regrets_scratch: Floats

    def compute_rate(self, t: int) -> float:
        return math.sqrt(8 * math.log(max(len(self.regrets), 2)) / t)

    def play(self, context: Context, out: Floats) -> None:
        weights, rate = self.weights_scratch, self.compute_rate(self.rounds[0] + 1)
        for k in range(len(weights)):
            weights[k] = self.log_prior[k] + rate * self.regrets[k]
        softmax(weights, weights)
        copy(out, weights)

    def admit(self, context: Context, gradient: Floats) -> int:
        all_awake = context.awake[:0]
        max_regret = compute_round_regrets(
            self.round_regrets_scratch, self.weights_scratch, gradient, all_awake
        )
        return OK if max_regret / self.loss_range < MAX_RELATIVE_REGRET else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        min_regret, max_regret = 0.0, 0.0
        for k in range(len(self.regrets)):
            regret = self.round_regrets_scratch[k] / self.loss_range
            self.regrets[k] += regret
            min_regret, max_regret = min(min_regret, regret), max(max_regret, regret)
        self.rounds[0] += 1
        self.gaps[0] += self.compute_rate(self.rounds[0]) * (max_regret - min_regret) ** 2 / 8


class Hedge(ExpertRule):
    """Exponential weights with the learning rate that is optimal in the worst case.

    Update: in round ``t``, ``w_k`` is ``prior_k exp(-eta_t L_k)``, where ``L_k`` sums the expert's
    losses and ``eta_t = sqrt(8 ln(K) / t) / loss_range``.

    Guarantee: after ``T`` rounds, regret against any distribution ``q`` is at most
    ``KL(q || prior) / eta_T`` plus the sum of ``eta_t s_t^2 / 8``, where ``s_t`` is the range of
    a round's losses. That is of order ``sqrt(T ln K)`` if `loss_range` is correct. Otherwise the
    bound still holds, but is larger.

    Cost: ``O(K)`` time per round and ``O(K)`` memory.

    Parameters
    ----------
    experts : int
        The number of experts.
    prior : array_like, optional
        Positive weights, uniform by default.
    loss_range : float
        The maximum difference between a round's losses. `Squint` does not require it.

    Examples
    --------
    >>> rule = Hedge(experts=2)
    >>> rule.update([0.0, 1.0])
    >>> rule.predict().round(3)
    array([0.841, 0.159])
    """

    refusals: ClassVar = {
        REFUSED: f"its losses differ by more than {MAX_RELATIVE_REGRET:g} times loss_range. "
        "Use Squint, which does not require loss_range."
    }

    def __init__(
        self, experts: int, prior: ArrayLike | None = None, loss_range: float = 1.0
    ) -> None:
        weights, loss_unit = as_prior(prior, experts), as_positive(loss_range, "loss_range")
        counters = np.zeros(1, np.int64), np.zeros(1)
        super().__init__(
            HedgePart(np.log(weights), loss_unit, *counters, *np.zeros((3, experts))), weights
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4), cls(experts=3, prior=[1, 2, 7], loss_range=5.0)]

    @property
    def regrets(self) -> Floats:
        return np.asarray(self.part.loss_range * self.part.regrets)

    def bound(self, comparator: Floats) -> float:
        rate = self.part.compute_rate(max(self.part.rounds[0], 1))
        return float(
            self.part.loss_range * (self.divergence(comparator) / rate + self.part.gaps[0])
        )
