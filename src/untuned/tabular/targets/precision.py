"""Normalizes squared errors, so that periods of low and high variance are learned equally fast."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.tabular.targets.base import Target

WINDOW = 256


@part
class PrecisionEstimator(NamedTuple):
    """One over the recent mean squared error. Log loss needs none, so for classes it is 1."""

    max_ratio: float  # a squared error beyond this many variances counts for less
    variance: Floats
    row_count: Floats

    @staticmethod
    def create(max_ratio: float) -> PrecisionEstimator:
        return PrecisionEstimator(max_ratio, np.ones(1), np.zeros(1))

    def update_precision(self, target: Target, error: float, weight: float) -> float:
        """Return this row's precision, and then add its error to the estimate."""
        self.row_count[0] += 1
        if not target.is_numeric():
            return 1.0
        variance, squared = self.variance[0], error * error
        rate = min(weight, 1.0) / min(self.row_count[0] + 1, WINDOW)
        self.variance[0] += (squared - variance) * rate
        return float(1 / max(variance, squared / self.max_ratio, target.get_min_variance()))
