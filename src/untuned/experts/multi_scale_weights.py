"""Multiplicative weights for experts whose losses have different scales."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import fill, softmax
from untuned.experts.multi_scale import MultiScaleRule, as_scales, check_scales
from untuned.experts.rule import as_prior
from untuned.experts.weighted_entropy import project_onto_simplex

#: Rates per expert, in a geometric grid of ratio 4: enough for about 10^10 rounds.
RATE_COUNT = 8


@part
class MultiScaleWeightsPart(NamedTuple):
    scales: Floats
    log_prior: Floats
    squares: Floats  # each expert's sum of squared losses, in units of its scale
    rates: Floats  # this and the later fields have one entry per copy, ordered by expert
    first_logs: Floats  # the initial log weights
    logs: Floats  # the current log weights
    weights: Floats

    def restart(self) -> None:
        for k in range(len(self.rates)):
            i, rate_index = divmod(k, RATE_COUNT)
            self.rates[k] = 0.25**rate_index / (2 * self.scales[i])
            self.logs[k] = self.log_prior[i] + math.log(self.rates[k] * 0.5**rate_index)
        log_total = softmax(self.weights, self.logs)
        for k in range(len(self.rates)):
            self.logs[k] = self.first_logs[k] = self.logs[k] - log_total
        fill(self.squares, 0.0)

    def play(self, context: Context, out: Floats) -> None:
        for i in range(len(out)):
            weight = 0.0
            for k in range(i * RATE_COUNT, (i + 1) * RATE_COUNT):
                weight += self.weights[k]
            out[i] = weight

    def admit(self, context: Context, gradient: Floats) -> int:
        return check_scales(gradient, self.scales)

    def learn(self, context: Context, gradient: Floats) -> None:
        for i in range(len(gradient)):
            self.squares[i] += (gradient[i] / self.scales[i]) ** 2
            for k in range(i * RATE_COUNT, (i + 1) * RATE_COUNT):
                self.logs[k] += math.log1p(-self.rates[k] * gradient[i])
        project_onto_simplex(self.logs, self.rates, self.weights)

    def write_bounds(self, out: Floats) -> None:
        shared_term = 0.0
        for k in range(len(self.rates)):
            shared_term += math.exp(self.first_logs[k] - math.log(self.rates[k]))
        for i in range(len(out)):
            min_bound, scale = math.inf, self.scales[i]
            for k in range(i * RATE_COUNT, (i + 1) * RATE_COUNT):
                rate = self.rates[k] * scale
                min_bound = min(
                    min_bound, (-self.first_logs[k] - 1) / rate + rate * self.squares[i]
                )
            out[i] = shared_term + scale * min_bound


class MultiScaleWeights(MultiScaleRule):
    """Multiplicative weights whose regret against an expert depends only on that expert's scale.

    Use it when some experts can have far larger losses than others. It is deterministic and needs
    no horizon. The rule is this project's, in the manner of Chen, Luo and Wei's MsMwC (2021).

    Update: expert ``i`` has 8 copies with rates ``eta = 4^-j / (2 c_i)``. A copy's weight is
    multiplied by ``1 - eta * loss``, then by ``exp(-eta * s)``, with the one ``s`` that makes the
    total 1.

    Guarantee: on every run and after every round, regret against expert ``i`` is at most
    ``sum(y / eta) + min((ln(1 / y) - 1) / eta + eta * sum(loss_i^2))``. Here ``y`` are the initial
    weights, the sum is over all copies and the minimum over those of ``i``. After ``n`` rounds that
    is ``O(c_i * sqrt(n * ln(c_i / (c_min * prior_i))))``.

    Cost: ``O(N)`` time per round and ``O(N)`` memory for ``N`` experts.

    Parameters
    ----------
    scales : array
        The maximum absolute loss ``c_i`` of each expert. A larger loss is rejected.
    prior : array, optional
        Positive weights, one for each expert. Uniform by default.

    Examples
    --------
    >>> rule = MultiScaleWeights(scales=[1, 10])
    >>> rule.run([[0.5, -10], [-1, 5], [0, 0]])[:, 1].round(4)
    array([0.0909, 0.1348, 0.1002])
    """

    def __init__(self, scales: ArrayLike, prior: ArrayLike | None = None) -> None:
        scales = as_scales(scales)
        expert_count = len(scales)
        prior, copy_arrays = as_prior(prior, expert_count), np.zeros((4, expert_count * RATE_COUNT))
        rule = MultiScaleWeightsPart(scales, np.log(prior), np.zeros(expert_count), *copy_arrays)
        super().__init__(rule, prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls([1.0, 1e3, 1e-3, 1e9], prior=[4, 3, 2, 1])]
