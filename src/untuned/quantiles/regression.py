"""Online linear quantile regression of a model's errors on a few covariates, with no step size."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import part
from untuned.core.vectors import add_scaled, copy, dot, set_scaled

WINDOW = 4096
WARMUP_ROWS = 8  # that estimate only the errors' size
PENALTY = 4.0  # on a covariate's weight, in rows


@part
class QuantileRegression(NamedTuple):
    """A linear model for each level, and one for the mean absolute error, called the spread.

    Covariates are in the target's units. Rows are divided by their spread, so that low-variance
    rows count as much as the others. Each model takes pinball-gradient steps whitened by the
    covariates' second moments, and predicts with the average of its iterates.
    """

    levels: Floats
    row_count: Floats
    origin: Floats
    absolute_error: ExponentialMeans
    moments: Floats
    spread_weights: Floats
    iterates: Floats
    averages: Floats
    row_scratch: Floats
    scaled_scratch: Floats
    step_scratch: Floats
    factor_scratch: Floats

    @staticmethod
    def create(levels: Floats, covariate_count: int) -> QuantileRegression:
        width, absolute_error = covariate_count + 1, ExponentialMeans.create(1, WINDOW // 16)
        statistics = levels, np.zeros(1), np.zeros(covariate_count), absolute_error
        weights = np.zeros((width, width)), np.zeros(width), *np.zeros((2, len(levels), width))
        scratch = *np.zeros((3, width)), np.zeros((width, width))
        return QuantileRegression._make([*statistics, *weights, *scratch])

    def predict_spread(self, covariates: Floats) -> float:
        """Return a row's spread, and make it the row of `predict_offset`."""
        self.row_scratch[0] = 1.0
        for i in range(len(covariates)):
            self.row_scratch[i + 1] = covariates[i] - self.origin[i]
        return max(dot(self.spread_weights, self.row_scratch), self.absolute_error.get_mean(0) / 8)

    def predict_offset(self, level_index: int) -> float:
        """Return a quantile of the error."""
        return dot(self.averages[level_index], self.row_scratch)

    def learn_error(self, covariates: Floats, error: float, limit: float, weight: float) -> None:
        previous_size, clipped_size = self.absolute_error.get_mean(0), min(abs(error), limit)
        self.absolute_error.add_value(0, clipped_size)
        size = self.absolute_error.get_mean(0)
        if size == 0:
            return
        self.row_count[0] += 1
        if self.row_count[0] <= WARMUP_ROWS:
            copy(self.origin, covariates)
            self.spread_weights[0] = size
            return
        spread, row, step = self.predict_spread(covariates), self.row_scratch, self.step_scratch
        row_count = min(self.row_count[0], WINDOW)
        root_weight = self._whiten_row(spread, weight, 1 - 1 / row_count)
        residual = min(clipped_size, 8 * spread) - dot(self.spread_weights, row)
        add_scaled(self.spread_weights, root_weight * max(residual / spread, -8.0), step)
        # The leverage in the divisor keeps a step within one spread at the row that caused it.
        rate = root_weight / (4 / math.sqrt(row_count) + dot(step, self.scaled_scratch))
        # Early errors fall faster than pinball steps could follow, so the weights shrink with them.
        shrinkage = min(1.0, size / previous_size) if row_count < WINDOW // 16 else 1.0
        for i in range(len(self.levels)):
            iterate, average = self.iterates[i], self.averages[i]
            set_scaled(iterate, shrinkage, iterate)
            set_scaled(average, shrinkage, average)
            add_scaled(iterate, rate * (self.levels[i] - (error <= dot(iterate, row))), step)
            for j in range(len(row)):
                average[j] += (iterate[j] - average[j]) * (3 / self.row_count[0])

    def _whiten_row(self, spread: float, weight: float, decay: float) -> float:
        """Add the row to the moments and solve them for it. Return the root of its weight."""
        scaled, moments, root_weight = self.scaled_scratch, self.moments, math.sqrt(weight)
        set_scaled(scaled, 1 / spread, self.row_scratch)
        for i in range(1, len(scaled)):  # one row can at most double a covariate's moment
            limit = math.sqrt(moments[i, i] + 100) / (abs(scaled[i]) + 1e-100)
            root_weight = min(root_weight, limit)
        set_scaled(scaled, root_weight, scaled)
        # An inline Cholesky solve: a call to LAPACK costs more than all of a row's learning.
        factor, step = self.factor_scratch, self.step_scratch
        for i in range(len(scaled)):
            for j in range(i + 1):
                moments[i, j] = decay * moments[i, j] + scaled[i] * scaled[j]
                rest = moments[i, j] - dot(factor[i, :j], factor[j])
                if j < i:
                    factor[i, j] = rest / factor[j, j]
                else:
                    penalty = 1e-9 * moments[i, i] + (PENALTY if i else 1e-300)
                    factor[i, i] = math.sqrt(max(rest, 0.0) + penalty)
            step[i] = (scaled[i] - dot(factor[i, :i], step)) / factor[i, i]
        for i in range(len(scaled) - 1, -1, -1):
            step[i] /= factor[i, i]
            add_scaled(step[:i], -step[i], factor[i])
        return root_weight
