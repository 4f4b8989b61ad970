"""Bettors that each stake a fixed fraction of their wealth, eight at a time."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.simd import Lanes, load, store, sum_lanes, zeros


@part
class FixedFractionBettors(NamedTuple):
    """Mixtures of eight constant bettors, as the Krichevsky-Trofimov bettor is one of them all.

    Their bets do not depend on their history, so mixtures that started in different rounds share
    each round's growth factors. On outcomes of mean zero, a wealth's expectation is constant.
    """

    round_counts: Integers  # by mixture
    growths: Floats  # by mixture and bettor: the wealth over the endowment
    growth_sums: Floats  # the same, summed over the rounds so far

    @staticmethod
    def create(mixture_count: int) -> FixedFractionBettors:
        counts = np.zeros(mixture_count, np.int64)
        return FixedFractionBettors(counts, zeros(mixture_count), zeros(mixture_count))

    def settle_bets(
        self, mixture: int, endowments: Lanes, fractions: Lanes, outcomes: Lanes
    ) -> float:
        """Play one round, and return the sum of the mixture's wealth over its rounds."""
        is_started = 1.0 * (self.round_counts[mixture] > 0)
        growths = is_started * load(self.growths, mixture) + (1.0 - is_started)
        growths = growths * (1.0 + fractions * outcomes)
        sums = is_started * load(self.growth_sums, mixture) + growths
        store(self.growths, mixture, growths)
        store(self.growth_sums, mixture, sums)
        self.round_counts[mixture] += 1
        return sum_lanes(endowments * sums)

    def restart_if_losing(self, mixture: int, bettor: int) -> None:
        self.round_counts[mixture] *= self.growths[mixture, bettor] > 1.0

    def restart_all(self) -> None:
        for mixture in range(len(self.round_counts)):
            self.round_counts[mixture] = 0
