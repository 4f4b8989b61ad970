"""Builds a combiner's compiled state for its present forecasters."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from untuned.experts.adapt_ml_prod import AdaptMLProdPart
from untuned.forecasts.config import RULES, CombinerConfig
from untuned.forecasts.outliers import OutlierClipper
from untuned.forecasts.predictor import COVARIATE_COUNT, WEIGHTS, ForecastPredictor
from untuned.forecasts.row import ForecastRow
from untuned.forecasts.screening import ScaleScreen
from untuned.forecasts.stack import Stack
from untuned.quantiles.estimator import QuantileEstimator
from untuned.stream.engine import Engine
from untuned.stream.loop import PipelineState
from untuned.stream.protocols import PredictionRecord
from untuned.stream.queue import DelayQueue
from untuned.stream.weighting import WeightNormalizer


@dataclass
class CombinerBuilder:
    """A `StateBuilder`. Arrays are exactly as wide as the forecasters, with no spare capacity."""

    config: CombinerConfig
    names: list[str]

    @property
    def width(self) -> int:
        """Until a name comes, there is one forecaster that never wakes."""
        return max(len(self.names), 1)

    @property
    def output_width(self) -> int:
        return self.config.prediction_width + WEIGHTS + self.width

    def create_state(self, queue_capacity: int) -> PipelineState[ForecastPredictor]:
        config, rule = self.config, RULES[self.config.rule](self.width)
        quantiles = QuantileEstimator.create(config.levels, config.coverage, COVARIATE_COUNT)
        quantile_length = quantiles.get_record_length() * quantiles.is_enabled()
        record = PredictionRecord.create(1, rule.get_record_length(), 0, quantile_length)
        is_stack = isinstance(rule, Stack)
        is_screened = [is_stack and name not in config.priors for name in self.names]
        predictor = ForecastPredictor(
            config.loss,
            rule,
            ScaleScreen.create(is_screened or [False]),
            OutlierClipper.create(self.width, is_active=is_stack),
            quantiles,
            WeightNormalizer.create(),
            np.ones(1),
            np.zeros(1),
            ForecastRow.create(np.array([config.priors.get(n, 1.0) for n in self.names] or [1.0])),
            record,
            np.zeros(rule.get_record_length()),
            np.zeros(3),
            np.zeros(COVARIATE_COUNT),
            np.zeros(2 * len(config.levels) + 2),
        )
        queue = DelayQueue.create(config.delay, queue_capacity, 2 * self.width, record)
        return PipelineState.create(predictor, (), queue, 0)

    def create_reset_state(self, queue_capacity: int) -> PipelineState[ForecastPredictor]:
        return self.create_state(queue_capacity)

    def handle_status(self, predictor: ForecastPredictor, status: int) -> ForecastPredictor:
        raise AssertionError(f"A forecast rule has no status {status}.")

    def copy(self) -> Self:
        return replace(self)


type CombinerEngine = Engine[ForecastPredictor, CombinerBuilder]


def add_forecasters(engine: CombinerEngine, names: list[str]) -> None:
    """Let forecasters join, as if they had been asleep until now."""
    count = len(engine.builder.names)
    engine.builder.names = engine.builder.names + names
    engine.set_state(engine.copy_state(engine.builder))
    experts = getattr(engine.state.predictor.rule, "experts", None)
    if isinstance(experts, AdaptMLProdPart):
        joined = slice(count if experts.largest[0] else 0, None)
        experts.meta.scores[joined] = 0.0
        experts.meta.rates[joined] = 0.5 / (experts.largest[0] or math.inf) or 1.0
