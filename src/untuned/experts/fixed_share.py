"""Fixed share (Herbster and Warmuth, 1998), run at every pair of a learning rate and a share."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.simd import WIDTH, Lanes, exp, load, maximum, pack, store, zeros
from untuned.core.vectors import set_scaled
from untuned.experts.ml_poly import MAX_REGRET
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import add_example_confidences, compute_round_regrets, get_confidence

RATES = np.exp2(np.arange(-11.0, 5.0)).reshape(-1, WIDTH)  # over the root mean squared regret
DEFAULT_SHARES = (1e-4, 1e-3, 1e-2, 1e-1)
MIN_SHARE = 1e-150  # or a weight could underflow


@part
class FixedSharePart(NamedTuple):
    """One copy of the rule in each SIMD lane. It plays the copy with the least loss.

    Weights have a mean of 1, which is where an expert who joins late starts.
    """

    weights: Floats  # by expert, vector and lane
    losses: Floats
    squared_regret: ExponentialMeans
    rates_scratch: Floats
    shares_scratch: Floats
    mixtures_scratch: Floats
    weights_scratch: Floats
    round_scratch: Floats

    @staticmethod
    def create(expert_count: int, shares: Sequence[float]) -> FixedSharePart:
        length = len(shares) * len(RATES)
        state = zeros(expert_count, length) + 1, zeros(length), ExponentialMeans.create(1, 2**40)
        grid = np.tile(RATES, (len(shares), 1)), np.repeat(shares, len(RATES))
        return FixedSharePart._make([*state, *grid, zeros(length), *np.zeros((2, expert_count))])

    def find_leader(self) -> tuple[int, int]:
        vector, lane = 0, 0
        for i in range(len(self.losses)):
            for j in range(WIDTH):
                if self.losses[i, j] < self.losses[vector, lane]:
                    vector, lane = i, j
        return vector, lane

    def compute_mixtures(self, values: Floats, awake: Floats) -> None:
        """Set `mixtures_scratch` to each copy's weighted mean of the experts' `values`."""
        for vector in range(len(self.losses)):
            sums, totals = pack(), pack()
            for k in range(len(values)):
                weights = get_confidence(awake, k) * load(self.weights, k, vector)
                sums, totals = sums + values[k] * weights, totals + weights
            store(self.mixtures_scratch, vector, sums / totals)

    def write_weights(self, awake: Floats, out: Floats) -> None:
        (vector, lane), total = self.find_leader(), 0.0
        for k in range(len(out)):
            out[k] = get_confidence(awake, k) * self.weights[k, vector, lane]
            total += out[k]
        set_scaled(out, 1 / total, out)

    def update_copies(
        self, vector: int, values: Floats, awake: Floats, slopes: Lanes, losses: Lanes
    ) -> None:
        """Update eight copies, from the losses of their mixtures and the derivatives there."""
        mixtures, share = load(self.mixtures_scratch, vector), self.shares_scratch[vector]
        store(self.losses, vector, load(self.losses, vector) + losses)
        rates = load(self.rates_scratch, vector) / math.sqrt(self.squared_regret.get_mean(0))
        steps, largest, totals = rates * slopes, pack() - math.inf, pack()
        for k in range(len(values)):
            largest = maximum(largest, get_confidence(awake, k) * steps * (mixtures - values[k]))
        for k in range(len(values)):
            factors = exp(get_confidence(awake, k) * steps * (mixtures - values[k]) - largest)
            store(self.weights, k, vector, factors * load(self.weights, k, vector))
            totals += load(self.weights, k, vector)
        for k in range(len(values)):
            kept = (1 - share) * len(values) * load(self.weights, k, vector) / totals
            store(self.weights, k, vector, share + kept)

    def play(self, context: Context, out: Floats) -> None:
        self.write_weights(context.awake, self.weights_scratch)
        set_scaled(out, 1.0, self.weights_scratch)

    def admit(self, context: Context, gradient: Floats) -> int:
        largest = compute_round_regrets(
            self.round_scratch, self.weights_scratch, gradient, context.awake
        )
        return OK if largest < MAX_REGRET else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        excess_losses, largest = self.round_scratch, 0.0
        for k in range(len(excess_losses)):
            largest = max(largest, abs(excess_losses[k]))
            excess_losses[k] = -excess_losses[k] / (get_confidence(context.awake, k) or 1.0)
        self.squared_regret.add_value(0, largest * largest)
        if self.squared_regret.get_mean(0) > 0:
            self.compute_mixtures(excess_losses, context.awake)
            for vector in range(len(self.losses)):
                losses = load(self.mixtures_scratch, vector)
                self.update_copies(vector, excess_losses, context.awake, pack() + 1.0, losses)


class FixedShare(ExpertRule):
    """Exponential weights that can follow a best expert who changes, with no rate to set.

    It takes ``awake=``.

    Update: each copy multiplies ``w_k`` by ``exp(eta r_k)``, normalizes, and mixes in a share of
    the uniform distribution. There is a copy for each share and each of 16 rates, from ``2^-11`` to
    ``2^4`` over the root mean square of the rounds' largest regrets. The copy with the least loss
    so far is played. The update is the paper's; the grid and the choice are this project's.

    Guarantee: none is proved for the choice among the copies.

    Cost: ``O(K)`` time a round and ``O(K)`` memory, times 16 for each share.

    Parameters
    ----------
    experts : int
        How many there are.
    shares : list of float
        The shares to try, each from 0 to below 1. With ``[0]`` it is exponential weights.

    Examples
    --------
    >>> rule = FixedShare(experts=2)
    >>> plays = rule.run([[0.0, 1.0]] * 100 + [[1.0, 0.0]] * 10)
    >>> plays[99].round(2), rule.predict().round(2)
    (array([1., 0.]), array([0., 1.]))
    """

    uses = frozenset({"awake"})
    refusals: ClassVar = {REFUSED: f"its losses differ by over {MAX_REGRET:g}. Rescale them."}

    def __init__(self, experts: int, shares: ArrayLike = DEFAULT_SHARES) -> None:
        prior, values = as_prior(None, experts), as_floats(shares, "shares", (None,))
        if not (len(values) and values.min() >= 0 and values.max() < 1):
            raise ValueError(f"shares must be numbers from 0 to below 1; got {shares!r}.")
        super().__init__(FixedSharePart.create(len(prior), values.clip(MIN_SHARE).tolist()), prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4), cls(experts=3, shares=[0])]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return add_example_confidences(gradients)
