"""MultiScaleFTPL, the meta learner of Foster, Kale, Mohri and Sridharan (2017)."""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_count
from untuned.core.certificate import Certificate
from untuned.core.parts import allocating, kernel, part
from untuned.core.rounds import Context
from untuned.core.vectors import add_scaled, copy, fill
from untuned.experts.generator import SplitMix64
from untuned.experts.multi_scale import HORIZON_EXCEEDED, MultiScaleRule, as_scales, check_scales
from untuned.experts.rule import as_prior


@allocating
def _argsort_descending(values: Floats, order: Integers) -> None:
    for rank, i in enumerate(np.argsort(-values)):
        order[rank] = i


@kernel
def solve_min_max(scores: Floats, scales: Floats, order: Integers, out: Floats) -> None:
    """Write the distribution ``p`` that minimises ``p @ scales + max(scores - 2 * scales * p)``.

    Water-filling: it reduces the highest `scores` together until the total weight is 1, or until
    putting the remaining weight on the smallest scale gives a lower objective. `order` is scratch.
    """
    _argsort_descending(scores, order)
    min_scale_index, last_rank = np.argmin(scales), len(order) - 1
    weight_per_reduction = used_weight = slope = reduction = remaining_weight = 0.0
    for k in range(last_rank + 1):
        weight_per_reduction += 0.5 / scales[order[k]]
        slope += 0.5 * (1 - scales[min_scale_index] / scales[order[k]])
        gap = scores[order[k]] - scores[order[k + 1]] if k < last_rank else math.inf
        if slope >= 1:
            remaining_weight = 1 - used_weight
            break
        if used_weight + weight_per_reduction * gap >= 1:
            reduction = (1 - used_weight) / weight_per_reduction
            break
        used_weight += weight_per_reduction * gap
    fill(out, 0.0)
    for i in order[: k + 1]:
        out[i] = (scores[i] - scores[order[k]] + reduction) / (2 * scales[i])
    out[min_scale_index] += remaining_weight


@part
class MultiScaleFTPLPart(NamedTuple):
    horizon: int  # 0 if unknown
    scales: Floats
    log_prior: Floats
    draws: SplitMix64
    length: Integers  # the number of rounds in this epoch
    rounds_left: Integers
    totals: Floats
    offsets: Floats
    proved: Floats  # the sum of the regret bounds of all epochs, including this one
    scores_scratch: Floats
    order_scratch: Integers

    def restart(self) -> None:
        fill(self.proved, 0.0)
        self.start_epoch(max(self.horizon, 1))

    def start_epoch(self, length: int) -> None:
        self.length[0] = self.rounds_left[0] = length
        log_min_scale, tail_bound = math.log(self.scales[np.argmin(self.scales)]), 0.0
        for i, scale in enumerate(self.scales):
            log_term = (
                math.log(4 * length) + 2 * (math.log(scale) - log_min_scale) - self.log_prior[i]
            )
            self.offsets[i] = 5 * scale * math.sqrt(length * log_term)
            tail_bound += (
                3.2 * math.sqrt(length / log_term) * math.exp(math.log(scale) - 25 / 32 * log_term)
            )
        for i in range(len(self.scales)):
            self.proved[i] += self.offsets[i] + tail_bound
        fill(self.totals, 0.0)

    def play(self, context: Context, out: Floats) -> None:
        self.draws.rollback()
        future_round_count = max(self.rounds_left[0] - 1, 0)
        for i, scale in enumerate(self.scales):
            noise = 4 * scale * self.draws.sample_rademacher_sum(future_round_count)
            self.scores_scratch[i] = noise - self.totals[i] - self.offsets[i] + scale
        solve_min_max(self.scores_scratch, self.scales, self.order_scratch, out)

    def admit(self, context: Context, gradient: Floats) -> int:
        return check_scales(gradient, self.scales) if self.rounds_left[0] else HORIZON_EXCEEDED

    def learn(self, context: Context, gradient: Floats) -> None:
        self.draws.commit()
        add_scaled(self.totals, 1.0, gradient)
        self.rounds_left[0] -= 1
        if self.rounds_left[0] == 0 and self.horizon == 0:
            self.start_epoch(2 * self.length[0])

    def write_bounds(self, out: Floats) -> None:
        copy(out, self.proved)


class MultiScaleFTPL(MultiScaleRule):
    """Follow the perturbed leader, with an offset that penalises experts of large scale.

    This is the rule of Foster, Kale, Mohri and Sridharan (2017). It switches to a large-scale
    expert only once that expert's advantage exceeds its offset, so prefer `MultiScaleWeights` in
    practice.

    Update: expert ``i`` scores ``a_i = 4 c_i Z_i - L_i - B_i``. Here ``L_i`` is its loss so far,
    ``Z_i`` a newly sampled sum of one random sign per remaining round, and
    ``B_i = 5 c_i sqrt(n ln(4 (c_i / c_min)^2 n / prior_i))``. The prediction is the ``p`` that
    minimises ``p @ l + max(a - l)`` under the worst-case losses ``l``.

    Guarantee: in expectation over the signs, regret against expert ``i`` is at most
    ``B_i + sum(16 c^2 n / B * exp(-B^2 / (32 c^2 n)))``. Without a horizon ``n``, it uses the
    doubling trick: epochs of 1, 2, 4, ... rounds, whose bounds add.

    Cost: ``O(N log N)`` time per round and ``O(N)`` memory for ``N`` experts.

    Parameters
    ----------
    scales : array
        The maximum absolute loss ``c_i`` of each expert. A larger loss is rejected.
    prior : array, optional
        Positive weights, one for each expert. Uniform by default.
    horizon : int, optional
        The number of rounds, if known. A later round is rejected.
    seed : int
        The seed of the random signs.

    Examples
    --------
    >>> rule = MultiScaleFTPL(scales=[1, 2], horizon=10_000)
    >>> rule.run([[1, -2]] * 10_000)[[0, -1]]
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(
        self,
        scales: ArrayLike,
        prior: ArrayLike | None = None,
        *,
        horizon: int | None = None,
        seed: int = 0,
    ) -> None:
        scales = as_scales(scales)
        prior = as_prior(prior, len(scales))
        totals, offsets, bounds, scores = np.zeros((4, len(scales)))
        rule = MultiScaleFTPLPart(
            horizon=0 if horizon is None else as_count(horizon, "horizon"),
            scales=scales,
            log_prior=np.log(prior),
            draws=SplitMix64.create(seed, stream_id=0),
            length=np.zeros(1, np.int64),
            rounds_left=np.zeros(1, np.int64),
            totals=totals,
            offsets=offsets,
            proved=bounds,
            scores_scratch=scores,
            order_scratch=np.zeros(len(scales), np.int64),
        )
        super().__init__(rule, prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls([1.0, 1e3, 1e-3, 1e9], prior=[4, 3, 2, 1]), cls([1.0, 1.1, 1.2], horizon=100)]

    def certificate(self, comparator: ArrayLike | None = None) -> Certificate:
        certificate = super().certificate(comparator)
        return dataclasses.replace(
            certificate, covers=f"{certificate.covers}, bounded in expectation"
        )
