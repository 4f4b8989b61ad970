"""Exponentially weighted means."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part


@part
class ExponentialMeans(NamedTuple):
    """Means in which each new value shrinks the earlier ones' weight by ``1 / window``."""

    decay: float
    sums: Floats
    counts: Floats

    @staticmethod
    def create(length: int, window: int) -> ExponentialMeans:
        return ExponentialMeans(1 - 1 / window, np.zeros(length), np.zeros(length))

    def add_value(self, index: int, value: float) -> None:
        total = self.decay * self.sums[index] + value
        self.sums[index] = total if total > 1e-290 else 0.0  # subnormal numbers are slow
        self.counts[index] = self.decay * self.counts[index] + 1

    def get_mean(self, index: int) -> float:
        return float(self.sums[index] / max(self.counts[index], 1.0))
