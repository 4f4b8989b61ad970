"""A Kalman filter with a full covariance over a few inputs, and weights for each category."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.kalman import apply_kalman_step, compute_step_scale
from untuned.core.parts import part
from untuned.core.simd import (
    WIDTH,
    get_lane_indices,
    load,
    minimum,
    multiply_add,
    pack,
    store,
    sum_lanes,
    where,
    zeros,
)
from untuned.features.layout import Capacity
from untuned.features.row import RidgeFeatures

INPUT_COUNT, INPUT_VECTORS = 11, 2
PRIOR_VARIANCE, LEVEL_PRIOR_VARIANCE, PROCESS_NOISE = 0.1, 0.01, 1e-5


@part
class StackingFilter(NamedTuple):
    """All outputs share the weights. With `has_level_weights`, each level in the ridge
    adds diagonal weights of its own, so that each hour, say, has its own autocorrelation.
    """

    weights: Floats
    covariance: Floats  # in two panels of eight columns
    has_level_weights: bool
    level_weights: Floats
    level_variance_reductions: Floats
    step_scratch: Floats

    @staticmethod
    def create(capacity: Capacity, has_level_weights: bool) -> StackingFilter:
        covariance = zeros(INPUT_VECTORS, INPUT_COUNT)
        identity = np.eye(INPUT_COUNT, INPUT_VECTORS * WIDTH)
        covariance[:] = np.hsplit(PRIOR_VARIANCE * identity, INPUT_VECTORS)
        level_count = WIDTH * capacity.ridge_groups * has_level_weights
        return StackingFilter(
            zeros(INPUT_VECTORS),
            covariance,
            has_level_weights,
            zeros(level_count, INPUT_VECTORS),
            zeros(level_count, INPUT_VECTORS),
            zeros(INPUT_VECTORS),
        )

    def predict_score(self, row: RidgeFeatures, inputs: Floats) -> float:
        first, second = load(self.weights, 0), load(self.weights, 1)
        for i in range(1, row.indicator_count[0] * self.has_level_weights):
            weights = self.level_weights[row.indicators[i]]
            first, second = first + load(weights, 0), second + load(weights, 1)
        return sum_lanes(first * load(inputs, 0) + second * load(inputs, 1))

    def add_process_noise(self, weight: float) -> None:
        for i in range(INPUT_COUNT):
            entries = load(self.covariance[i >> 3], i)
            raised = minimum(entries + PROCESS_NOISE * min(weight, 1.0), PRIOR_VARIANCE)
            store(self.covariance[i >> 3], i, where(get_lane_indices() == (i & 7), raised, entries))

    def update_weights(
        self, row: RidgeFeatures, inputs: Floats, negative_gradient: float, hessian: float
    ) -> None:
        levels, variances = range(1, row.indicator_count[0] * self.has_level_weights), pack()
        matrix, steps = self.covariance, self.step_scratch
        for half in range(INPUT_VECTORS):
            covariance = pack()
            for i in range(INPUT_COUNT):
                covariance = multiply_add(inputs.flat[i], load(matrix[half], i), covariance)
            store(steps, half, covariance)
            variances = multiply_add(covariance, load(inputs, half), variances)
        for i in levels:
            reductions = self.level_variance_reductions[row.indicators[i]]
            for half in range(INPUT_VECTORS):
                x, variance = load(inputs, half), LEVEL_PRIOR_VARIANCE - load(reductions, half)
                variances = multiply_add(variance, x * x, variances)
        scale = compute_step_scale(hessian, sum_lanes(variances))
        negative_gradient, hessian = scale * negative_gradient, scale * hessian
        for half in range(INPUT_VECTORS):
            covariance, panel = load(steps, half), matrix[half]
            weights = multiply_add(negative_gradient, covariance, load(self.weights, half))
            store(self.weights, half, weights)
            # A product that is rounded before it is scaled keeps the matrix exactly symmetric.
            for i in range(INPUT_COUNT):
                store(panel, i, multiply_add(-hessian, steps.flat[i] * covariance, load(panel, i)))
        for i in levels:
            self._update_level(row.indicators[i], inputs, negative_gradient, hessian)

    def _update_level(
        self, level: int, inputs: Floats, negative_gradient: float, hessian: float
    ) -> None:
        weights, reductions = self.level_weights[level], self.level_variance_reductions[level]
        for half in range(INPUT_VECTORS):
            covariance = (LEVEL_PRIOR_VARIANCE - load(reductions, half)) * load(inputs, half)
            weight, reduction = apply_kalman_step(
                load(weights, half), load(reductions, half), covariance, negative_gradient, hessian
            )
            store(weights, half, weight)
            store(reductions, half, reduction)
