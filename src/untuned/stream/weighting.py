"""The weight of each row, and the weight that a prediction gives to the latest rows."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.state import require_in_range
from untuned.stream.validation import StateLimits

RECENCY_DECAY = 0.8  # of the online prediction's weight, at each row without a label


@part
class WeightNormalizer(NamedTuple):
    """Divides row weights by their running mean, so that their unit does not matter.

    One row counts for at most as much as all before it and a thousand more.
    """

    row_count: Floats
    mean: Floats

    @staticmethod
    def create() -> WeightNormalizer:
        return WeightNormalizer(np.zeros(1), np.zeros(1))

    def normalize_weight(self, weight: float) -> tuple[float, float]:
        """Return a row's normalized weight, and the mean that includes it."""
        if self.row_count[0] == 0 or weight == self.mean[0]:
            return 1.0, weight
        weight = min(weight, (1000 + self.row_count[0]) * self.mean[0])
        mean = self.mean[0] + (weight - self.mean[0]) / (self.row_count[0] + 1)
        return max(weight / mean, 1e-30), mean

    def count_row(self, mean: float) -> None:
        self.row_count[0] += 1
        self.mean[0] = mean

    def validate_state(self, limits: StateLimits) -> None:
        require_in_range(self.row_count, 2**53, "row_count")
