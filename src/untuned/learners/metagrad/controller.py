"""MetaGrad's controller: the active learning rates and their weights."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import kernel, part
from untuned.core.rounds import REFUSED

#: The rate ``2^i`` is stored in slot ``i % SLOT_COUNT``. The slots can fill only after
#: ``2^SLOT_COUNT`` rounds. Then the largest rate is evicted, which keeps the regret bound valid.
SLOT_COUNT = 32
#: Limits that keep a range and its reciprocal, the rate, far from overflow.
MIN_RANGE, MAX_RANGE = 1e-200, 1e200
RANGE_TOO_LARGE = REFUSED
# A weight that underflowed to 0 could never recover, and its rate's bound would be invalid.
_MIN_WEIGHT = 1e-150

# Indices into `RateController.sums`. A round's *range* is an upper bound on its linearised regret
# against any comparator.
SCALE = 0  # B, the largest range
RANGE_SUM = 1  # S, the sum of the ranges
RESTART_THRESHOLD = 2  # the growth of B within an epoch that resets the weights
EPOCH_SCALE = 3  # B at the start of this epoch
EPOCH_RATE_COUNT = 4  # the number of rates that have been active in this epoch
PAST_EPOCH_COST = 5  # the logs of that count, summed over the finished epochs


@kernel
def _compute_ceil_log2(value: float) -> int:
    """Return ``ceil(log2(value))``, exact even at a power of two."""
    mantissa, exponent = math.frexp(value)
    return exponent - 1 if mantissa == 0.5 else exponent


@part
class RateController(NamedTuple):
    """Weights the powers of two from ``1 / (2 S)`` to ``1 / (2 B)``, indexed in ascending order.

    Each array may have a leading axis, with one controller per coordinate.
    """

    sums: Floats
    span: Integers  # the exponent of the smallest active rate, and the number of active rates
    rates: Floats  # by slot, as are `weights` and `costs`; 0 in an inactive slot
    weights: Floats
    #: Each expert's cumulative stability term in the regret bound.
    costs: Floats

    @staticmethod
    def create(*leading_shape: int) -> RateController:
        sums, span = np.zeros((*leading_shape, 6)), np.zeros((*leading_shape, 2), np.int64)
        return RateController(sums, span, *np.zeros((3, *leading_shape, SLOT_COUNT)))

    def get_coordinate(self, i: int) -> RateController:
        return RateController(
            self.sums[i], self.span[i], self.rates[i], self.weights[i], self.costs[i]
        )

    def count_active(self) -> int:
        return int(min(self.span[1], SLOT_COUNT))  # guards against a corrupt state

    def get_slot(self, n: int) -> int:
        return int((self.span[0] + n) & (SLOT_COUNT - 1))

    def write_mixture_weights(self, out: Floats) -> None:
        """Write each active rate's mixture weight, by rate index."""
        total = 0.0
        for n in range(self.count_active()):
            out[n] = self.weights[self.get_slot(n)] * (1 << n)
            total += out[n]
        for n in range(self.count_active()):
            out[n] /= total

    def learn(self, regrets: Floats, round_range: float) -> int:
        """Update from the regret against each active expert, by rate index, and the round's range.

        Return the number of new rates. They take the lowest indices.
        """
        if round_range == 0:
            return 0
        sums, floored_range = self.sums, max(round_range, MIN_RANGE)
        scale = max(sums[SCALE], floored_range)
        self.update_weights(regrets, sums[SCALE] / scale)
        sums[SCALE] = scale
        sums[RANGE_SUM] += floored_range
        sums[RESTART_THRESHOLD] += floored_range / scale

        min_exponent = -math.frexp(sums[RANGE_SUM])[1]  # exact at a power of two, unlike log2
        max_exponent = min(-1 - _compute_ceil_log2(scale), min_exponent + SLOT_COUNT - 1)
        while self.count_active() and self.span[0] + self.count_active() - 1 > max_exponent:
            self.rates[self.get_slot(self.count_active() - 1)] = 0.0
            self.span[1] -= 1
        if sums[EPOCH_SCALE] == 0 or scale / sums[EPOCH_SCALE] > sums[RESTART_THRESHOLD]:
            self.start_epoch()

        new_count = max(max_exponent - min_exponent + 1, 0) - self.count_active()
        self.span[0], self.span[1] = min_exponent, self.count_active() + new_count
        for n in range(new_count):
            slot = self.get_slot(n)
            self.rates[slot] = math.ldexp(1.0, min_exponent + n)
            self.weights[slot], self.costs[slot] = 1.0, 0.0
        sums[EPOCH_RATE_COUNT] += new_count
        return new_count

    def update_weights(self, regrets: Floats, clip_factor: float) -> None:
        old_sum, new_sum = 0.0, 0.0
        for n in range(self.count_active()):
            slot = self.get_slot(n)
            gain = self.rates[slot] * (clip_factor * regrets[n])
            old_sum += self.weights[slot]
            self.weights[slot] *= math.exp(gain - gain * gain)
            new_sum += self.weights[slot]
        for n in range(self.count_active()):  # preserve the sum, since new rates start at weight 1
            slot = self.get_slot(n)
            self.weights[slot] = max(self.weights[slot] * (old_sum / new_sum), _MIN_WEIGHT)

    def start_epoch(self) -> None:
        sums = self.sums
        sums[EPOCH_SCALE] = sums[SCALE]
        sums[PAST_EPOCH_COST] += math.log(max(sums[EPOCH_RATE_COUNT], 1.0))
        sums[EPOCH_RATE_COUNT] = self.count_active()
        for n in range(self.count_active()):
            self.weights[self.get_slot(n)] = 1.0


def compute_regret_bound(controller: RateController, deviation: Floats, distance: Floats) -> float:
    """Return the minimum of ``S`` and each active rate's ``eta V + Q / eta + B``.

    `deviation` is ``sqrt(V)``. `distance` is the comparator's, in units of the expected distance.
    The bounds of per-coordinate controllers are summed.
    """
    sums, rates = controller.sums, controller.rates.T
    common_cost = (
        0.5 + sums[..., PAST_EPOCH_COST] + np.log(np.maximum(sums[..., EPOCH_RATE_COUNT], 1))
    )
    with np.errstate(divide="ignore", over="ignore"):  # an empty slot's bound is infinite
        complexity = common_cost + distance**2 / 2 + controller.costs.T
        bounds = rates * deviation * deviation + complexity / rates
    return float(np.minimum(sums[..., RANGE_SUM], bounds.min(axis=0) + sums[..., SCALE]).sum())
