"""Quantile tracking, which keeps coverage calibrated under any errors, and an interval from it."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import kernel, part

RECENT_WINDOW = 16  # rows in the mean absolute error
MAX_STEP_COUNT = 400  # outcomes after which the step size stops falling


@kernel
def compute_tracking_step(level: float, is_below: bool, outcome_count: float, lag: float) -> float:
    """Return how far to move a bound that a fraction `level` of the outcomes should be below.

    The step never vanishes, so that fraction tends to `level` while the bound stays finite. `lag`
    counts the rows that were waiting for outcomes. They share one error, so together they move
    the bound by at most 1.
    """
    return (level - is_below) / max(lag, math.sqrt(min(outcome_count, MAX_STEP_COUNT)))


@part
class IntervalTracker(NamedTuple):
    """A prediction plus or minus a tracked multiple of its recent mean absolute error."""

    coverage: float
    multiplier: Floats
    outcome_count: Floats
    absolute_error: ExponentialMeans

    @staticmethod
    def create(coverage: float) -> IntervalTracker:
        absolute_error = ExponentialMeans.create(1, RECENT_WINDOW)
        return IntervalTracker(coverage, np.ones(1), np.zeros(1), absolute_error)

    def compute_half_width(self) -> float:
        return float(max(self.multiplier[0], 0.0) * self.absolute_error.get_mean(0))

    def learn_error(self, half_width: float, error: float, limit: float, lag: float) -> None:
        """Learn from a predicted `half_width`. The error's size is clipped to `limit`."""
        if self.absolute_error.get_mean(0) > 0:
            self.outcome_count[0] += 1
            is_covered = abs(error) <= half_width
            step = compute_tracking_step(self.coverage, is_covered, self.outcome_count[0], lag)
            # Exact predictions are covered at any width, and must not drive it down without limit.
            self.multiplier[0] = max(self.multiplier[0] + step, -1.0)
        self.absolute_error.add_value(0, min(abs(error), limit))
