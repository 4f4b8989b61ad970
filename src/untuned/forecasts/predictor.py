"""The `Predictor` of a row of forecasts."""

import math
from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK
from untuned.core.vectors import copy, dot, fill, set_scaled
from untuned.forecasts.outliers import OutlierClipper
from untuned.forecasts.row import ForecastLoss, ForecastRow, ForecastRule, Outcome
from untuned.forecasts.screening import ScaleScreen
from untuned.quantiles.estimator import QuantileEstimator
from untuned.schema.entries import Columns
from untuned.stream.protocols import RESET_WEIGHTS, Observation, PredictionRecord
from untuned.stream.weighting import RECENCY_DECAY, WeightNormalizer

# A row's outputs are the prediction, its quantiles and its interval, then these.
FROZEN, INTERCEPT, AWAKE_COUNT, WEIGHTS = range(4)
COVARIATE_COUNT = 3  # of the quantiles: the median, the prediction's offset, and the dispersion


@part
class ForecastPredictor(NamedTuple):
    loss: ForecastLoss
    rule: ForecastRule
    screen: ScaleScreen
    clipper: OutlierClipper
    quantiles: QuantileEstimator
    weight_normalizer: WeightNormalizer
    recency_weight: Floats  # of the latest error in a prediction; it decays without outcomes
    last_outcome: Floats  # the prediction when every forecaster sleeps
    row_scratch: ForecastRow
    record_scratch: PredictionRecord
    spare_record_scratch: Floats
    results_scratch: Floats  # of `predict_row`: both offsets, and the count of awake forecasters
    covariates_scratch: Floats
    quantiles_scratch: Floats

    def predict_row(self, columns: Columns, values: Floats) -> int:
        self.screen.load_values(values)
        self._predict_screened_row(self.record_scratch.scores[0])
        return 1

    def _predict_screened_row(self, record: Floats) -> None:
        results = self.results_scratch
        self.screen.screen_values()
        results[2] = self.row_scratch.load_values(self.screen.screened_scratch)
        if results[2]:
            offsets = self.rule.predict_offsets(self.row_scratch, self.recency_weight[0], record)
            results[0], results[1] = offsets
        else:
            fill(record, 0.0)

    def write_prediction(self, is_frozen: bool, out: Floats, frozen_out: Floats) -> None:
        row = self.row_scratch
        covariates = self.covariates_scratch
        count = len(self.quantiles.multipliers)
        results = self.results_scratch
        details = out[count + 3 :]
        weights = out[count + 3 + WEIGHTS :]
        if results[2]:
            self.rule.write_weights(row, weights)
            online, frozen = row.median[0] + results[0], row.median[0] + results[1]
            details[INTERCEPT] = results[0] - dot(weights, row.offsets)
            covariates[0], covariates[1] = row.median[0], results[1]
            covariates[2] = row.compute_dispersion()
        else:
            fill(weights, 0.0)
            fill(covariates, 0.0)
            online = frozen = details[INTERCEPT] = covariates[0] = self.last_outcome[0]
        out[0] = frozen if is_frozen else online
        details[FROZEN] = frozen
        details[AWAKE_COUNT] = results[2]
        quantiles, record = self.quantiles_scratch, self.record_scratch.quantiles
        if self.quantiles.is_enabled():
            recency_weight = self.recency_weight[0]
            self.quantiles.predict_quantiles(
                online, frozen, covariates, recency_weight, record, quantiles
            )
        copy(out[1 : 1 + count], quantiles[count * is_frozen :])
        out[count + 1], out[count + 2] = quantiles[2 * count], quantiles[2 * count + 1]

    def learn_row(self, record: PredictionRecord, observation: Observation) -> int:
        row, target, scores = self.row_scratch, observation.target, record.scores[0]
        self.last_outcome[0] = target
        is_stale = self.screen.learn_outcome(target, observation.pending_count)
        if is_stale:  # the record would teach the rule about forecasters that it no longer combines
            self._predict_screened_row(scores)
        if not self.results_scratch[2]:
            return OK
        unit = max(abs(target), 1e-100) if self.loss.is_relative else 1.0
        weight, mean_weight = self.weight_normalizer.normalize_weight(observation.weight / unit)
        self.weight_normalizer.count_row(mean_weight)
        limit, lag = self.clipper.compute_limit(), float(observation.backlog)
        offset, row_scale = self.clipper.clip_outcome(row, target - row.median[0])
        # A stale record's error may be on an excluded column's scale, so it needs a limit.
        if self.quantiles.is_enabled() and not (is_stale and limit == math.inf):
            is_outlier = is_stale or row_scale < 1 or offset != target - row.median[0]
            own_limit = limit if is_outlier else math.inf
            own_weight = 1.0 if self.loss.is_relative else weight
            self.quantiles.learn_outcome(record.quantiles, target, own_limit, own_weight, lag)
        if row_scale < 1:
            set_scaled(row.offsets, row_scale, row.offsets)
            set_scaled(scores, row_scale, scores)
            self.rule.predict_offsets(row, 1.0, self.spare_record_scratch)
        self.rule.learn_outcome(
            row, self.loss, Outcome(row_scale * offset, weight, limit, lag), scores
        )
        self.recency_weight[0] = 1.0
        return RESET_WEIGHTS if self.clipper.has_warmup_outlier() else OK

    def skip_row(self) -> None:
        self.recency_weight[0] *= RECENCY_DECAY

    def prefetch_row(self, columns: Columns, values: Floats) -> None:
        """The state is small and dense."""

    def is_new_class(self, target: float) -> bool:
        return False

    def add_class(self) -> None:
        """An outcome is a number."""

    def write_snapshot(self, out: Floats) -> None:
        """The weights are among each row's outputs, from which `Summary` takes them."""

    def get_reset_scopes(self) -> dict[str, int]:
        return dict.fromkeys(("rule", "clipper", "quantiles"), RESET_WEIGHTS)
