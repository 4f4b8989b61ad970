"""Keeps one outlier, in an outcome or in a forecast, from having a permanent effect."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import part
from untuned.forecasts.row import ForecastRow

WINDOW = 256
OUTCOME_LIMIT, FORECAST_LIMIT = 8.0, 16.0  # in root mean squared errors
MAX_CLIPPED_LIMITS = 4.0  # by which an outcome is clipped before its row is scaled down as well
WARMUP_ROWS, WARMUP_LIMIT = 16, 32.0


@part
class OutlierClipper(NamedTuple):
    """Clips an outlying outcome, and scales down a row with an outlying forecast, before learning.

    Both limits widen quickly if they keep being reached. The first rows have nothing to be compared
    with, so they are tested together afterwards.
    """

    is_active: bool
    median_errors: ExponentialMeans  # squared, as are
    errors: ExponentialMeans  # each forecaster's
    row_count: Floats
    warmup_errors: Floats  # the largest, in descending order

    @staticmethod
    def create(count: int, *, is_active: bool) -> OutlierClipper:
        means = ExponentialMeans.create(1, WINDOW), ExponentialMeans.create(count, WINDOW)
        return OutlierClipper(is_active, *means, np.zeros(1), np.zeros(WARMUP_ROWS // 2))

    def compute_limit(self) -> float:
        variance = self.median_errors.get_mean(0)
        return OUTCOME_LIMIT * math.sqrt(variance) if variance > 0 else math.inf

    def clip_outcome(self, row: ForecastRow, offset: float) -> tuple[float, float]:
        """Return the outcome's clipped offset, and the factor to scale the row by."""
        if not self.is_active:
            return offset, 1.0
        lowest, highest, variance = 0.0, 0.0, self.median_errors.get_mean(0)
        for k in range(len(row.offsets)):
            lowest, highest = min(lowest, row.offsets[k]), max(highest, row.offsets[k])
        limit = self.compute_limit()
        clipped, row_scale = max(lowest - limit, min(highest + limit, offset)), 1.0
        for k in range(len(row.offsets)):
            if row.confidences[k] > 0:
                square = (row.offsets[k] - clipped) ** 2
                max_square = FORECAST_LIMIT**2 * (self.errors.get_mean(k) + variance)
                if square > max_square and variance > 0:
                    square, row_scale = max_square, min(row_scale, max_square / square)
                self.errors.add_value(k, square)
        self.median_errors.add_value(0, row_scale * clipped * clipped)
        if abs(offset - clipped) > MAX_CLIPPED_LIMITS * limit:
            row_scale *= MAX_CLIPPED_LIMITS * limit / abs(offset - clipped)
        if self.row_count[0] < WARMUP_ROWS:
            errors, error = self.warmup_errors, max(highest - clipped, clipped - lowest) * row_scale
            for i in range(len(errors)):
                errors[i], error = max(errors[i], error), min(errors[i], error)
        self.row_count[0] += 1
        return clipped, row_scale

    def has_warmup_outlier(self) -> bool:
        errors = self.warmup_errors
        return bool(self.row_count[0] == WARMUP_ROWS and errors[0] > WARMUP_LIMIT * errors[-1] > 0)
