"""A regressor's quantiles and interval, which depend on its features and feed nothing back."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import kernel, part
from untuned.core.vectors import fill
from untuned.features.layout import Capacity
from untuned.features.state_table import FeatureStateTable
from untuned.features.transform import Rescaling, TableFeatures
from untuned.quantiles.blending import QuantileBlender
from untuned.quantiles.estimator import QuantileEstimator
from untuned.quantiles.log_transform import LogTransform
from untuned.tabular.config import ModelConfig
from untuned.tabular.members.linear_model import LinearModel
from untuned.tabular.targets.base import FROZEN, blend_modes
from untuned.tabular.targets.regression import RegressionTarget

# The linear model's outputs, all logarithms: the size of each estimator's errors, and the target.
SPREAD, LOG_SPREAD, LOG_TARGET, OUTPUT_COUNT = range(4)
# A record's sections: each estimator's own record, each one's quantiles, and two scalars.
ADDITIVE, LOG, ADDITIVE_QUANTILES, LOG_QUANTILES, SCALARS, SECTION_COUNT = range(6)
FLOOR, TYPICAL_ERROR = range(2)  # the floor is NaN if the log transform was not ready
MAX_OUTCOME = 1e40  # in the target's own unit
MAX_QUANTILE = 1e307


@kernel
def _split_record(record: Floats) -> tuple[Floats, ...]:
    n = len(record) // SECTION_COUNT
    return record[:n], record[n:], record[2 * n :], record[3 * n :], record[4 * n :]


@part
class QuantileModel(NamedTuple):
    """Blends two estimators: of noise added to the prediction, and of the target's logarithm.

    The first is right for noise of any shape whose size depends on the features. The second is
    right where effects multiply, and a low quantile is a small fraction of the mean. All state is
    in the scores' units.
    """

    linear: LinearModel
    feature_state: FeatureStateTable
    error_ratios: ExponentialMeans  # of each estimator's errors to their predicted size
    log_transform: LogTransform
    additive: QuantileEstimator
    log: QuantileEstimator
    blender: QuantileBlender  # for each level of the online prediction, then of the frozen one
    covariates_scratch: Floats

    @staticmethod
    def create(config: ModelConfig, capacity: Capacity) -> QuantileModel:
        capacity = capacity._replace(outputs=OUTPUT_COUNT)
        return QuantileModel(
            LinearModel.create(capacity),
            FeatureStateTable.create(capacity),
            ExponentialMeans.create(2, 512),
            LogTransform.create(),
            QuantileEstimator.create(config.levels, config.coverage, 2),
            QuantileEstimator.create(config.levels, None, 3),
            QuantileBlender.create(2 * len(config.levels)),
            np.zeros(3),
        )

    def get_record_length(self) -> int:
        return SECTION_COUNT * self.log.get_record_length()

    def _predict_score(self, features: TableFeatures, output: int) -> float:
        row, table = features.row_scratch, self.feature_state
        table.gather_state(row.packed, output, row.packed.diagonal_length[0])
        score = self.linear.predict_score(row, table.gathered_scratch[output], output)
        return max(-100.0, min(100.0, score))

    def _predict_spread(self, features: TableFeatures, output: int) -> float:
        limit = self.linear.ridge.weights[output, 0, 0] + 8.0  # above the intercept
        score = min(self._predict_score(features, output), limit)
        return self.error_ratios.get_mean(output) * math.exp(score)

    def write_quantiles(
        self,
        features: TableFeatures,
        target: RegressionTarget,
        means: Floats,
        recency_weight: float,
        record: Floats,
        out: Floats,
    ) -> None:
        """Write the quantiles and the interval's two ends after the prediction in `out`."""
        if not target.is_ready():
            fill(out, out[0])
            return
        count, covariates = len(self.additive.multipliers), self.covariates_scratch[:2]
        additive = _split_record(record)[ADDITIVE_QUANTILES]
        log, scalars = _split_record(record)[LOG_QUANTILES], _split_record(record)[SCALARS]
        online, frozen = blend_modes(means, 0, recency_weight), means[0, FROZEN]
        spread = self._predict_spread(features, SPREAD)
        covariates[0], covariates[1] = frozen, spread
        self.additive.predict_quantiles(
            online, frozen, covariates, recency_weight, record, additive
        )
        scalars[FLOOR], scalars[TYPICAL_ERROR] = math.nan, spread
        if self.log_transform.is_ready():
            self._predict_log_quantiles(features, target, frozen, recency_weight, record)
        for i in range(count):
            value = additive[i]
            if self.log_transform.is_ready():
                log_weight = recency_weight * self.blender.compute_weight(i)
                log_weight += (1 - recency_weight) * self.blender.compute_weight(count + i)
                value += log_weight * (log[i] - value)
            out[1 + i] = max(value, out[i]) if i else value
        out[count + 1], out[count + 2] = additive[2 * count], additive[2 * count + 1]
        for i in range(1, len(out)):
            value = target.origin[0] + target.unit[0] * out[i]
            out[i] = max(-MAX_QUANTILE, min(MAX_QUANTILE, value))

    def _predict_log_quantiles(
        self,
        features: TableFeatures,
        target: RegressionTarget,
        frozen: float,
        recency_weight: float,
        record: Floats,
    ) -> None:
        covariates, floor = self.covariates_scratch, self.log_transform.compute_floor()
        quantiles = _split_record(record)[LOG_QUANTILES]
        scalars = _split_record(record)[SCALARS]
        score = covariates[0] = self._predict_score(features, LOG_TARGET)
        # This covariate brings in what the trees have learned.
        covariates[1] = max(self.log_transform.transform_value(frozen, floor) - score, -1.0)
        covariates[2] = self._predict_spread(features, LOG_SPREAD)
        own_record = _split_record(record)[LOG]
        self.log.predict_quantiles(score, score, covariates, recency_weight, own_record, quantiles)
        ceiling = target.get_centre() + 4 * target.largest_deviations[0] / target.unit[0]
        for i in range(len(self.blender.leads)):
            quantiles[i] = min(floor + math.exp(min(quantiles[i], 100.0)), ceiling)
        scalars[FLOOR], scalars[TYPICAL_ERROR] = floor, min(scalars[TYPICAL_ERROR], math.exp(score))

    def add_features(self, features: TableFeatures) -> None:
        self.linear.add_features(features)

    def rescale_features(self, features: TableFeatures, rescaling: Rescaling) -> None:
        self.linear.ridge.rescale_features(features, rescaling)

    def update_weights(
        self, features: TableFeatures, target: RegressionTarget, means: Floats, weight: float
    ) -> None:
        """Fit the spreads by Gamma regression, and the log target by least squares."""
        if len(self.blender.leads) == 0:
            return
        row, table, transform = features.row_scratch, self.feature_state, self.log_transform
        value = target.get_working_target(0)
        transform.update_statistics(value)
        log_value = transform.transform_value(value, transform.compute_floor())
        log_residual = log_value - self._predict_score(features, LOG_TARGET)
        for output in range(OUTPUT_COUNT if transform.is_ready() else 1):
            residual = value - means[0, FROZEN] if output == SPREAD else log_residual
            if output != LOG_TARGET:
                residual = self._update_error_ratio(features, output, residual)
            state = table.gathered_scratch[output]
            self.linear.update_weights(row, state, output, weight * residual, weight, 0.0)
            table.scatter_state(row.packed, output, row.packed.diagonal_length[0])
        if self.linear.count_row():
            self.linear.solve_weights(features, OUTPUT_COUNT)

    def _update_error_ratio(self, features: TableFeatures, output: int, error: float) -> float:
        """Count an error, and return by what fraction it exceeds its spread.

        The mean ratio's logarithm counts too. Otherwise nothing would anchor a trend's weight.
        """
        ratio = abs(error) / math.exp(self._predict_score(features, output))
        mean = self.error_ratios.get_mean(output)
        self.error_ratios.add_value(output, min(ratio, 8 * mean) if mean > 0 else ratio)
        return min(ratio / mean, 6.0) - 1 + math.log(mean) if mean > 0 else 0.0

    def learn_outcome(
        self, target: RegressionTarget, record: Floats, outcome: float, weight: float, lag: float
    ) -> None:
        """Update the estimators and the blender from what was predicted, while `lag` rows wait."""
        outcome = max(-MAX_OUTCOME, min(MAX_OUTCOME, (outcome - target.origin[0]) / target.unit[0]))
        self.additive.learn_outcome(record, outcome, target.get_error_limit(), weight, lag)
        scalars, levels = _split_record(record)[SCALARS], self.additive.regression.levels
        floor, unit = scalars[FLOOR], max(scalars[TYPICAL_ERROR], 1e-9)
        if math.isnan(floor):
            return
        log_outcome = self.log_transform.transform_value(outcome, floor)
        self.log.learn_outcome(_split_record(record)[LOG], log_outcome, 8.0, weight, lag)
        for i in range(2 * len(levels)):
            first = _split_record(record)[ADDITIVE_QUANTILES][i]
            second = _split_record(record)[LOG_QUANTILES][i]
            # Beyond both quantiles the lead is constant, and rounding would only lose it.
            clipped = max(min(first, second), min(max(first, second), outcome))
            errors = (first - clipped) / unit, (second - clipped) / unit
            self.blender.learn_errors(i, levels[i % len(levels)], *errors, weight)

    def list_meta_learners(self) -> list[tuple[object, ...]]:
        return [self.additive, self.log, self.blender]
