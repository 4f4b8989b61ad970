"""The single rules. Each is a `ForecastRule` that learns from the linearised loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import part
from untuned.core.rounds import Context, LearnerPart
from untuned.core.simd import load
from untuned.core.vectors import copy, dot, fill, largest_size, set_scaled
from untuned.experts.fixed_share import FixedSharePart
from untuned.experts.squint import Squint
from untuned.forecasts.banks import RidgeBank
from untuned.forecasts.row import ForecastLoss, ForecastRow, Outcome
from untuned.quantiles.tracking import RECENT_WINDOW, compute_tracking_step


class ExpertPart(LearnerPart, Protocol):
    @property
    def weights_scratch(self) -> Floats:
        """The weights last played, against which the next regrets are measured."""


@part
class ExpertForecaster(NamedTuple):
    """An expert rule whose experts are the forecasters."""

    experts: ExpertPart
    losses_scratch: Floats

    @staticmethod
    def create(experts: ExpertPart) -> ExpertForecaster:
        return ExpertForecaster(experts, np.zeros(len(experts.weights_scratch)))

    @staticmethod
    def create_squint(count: int) -> ExpertForecaster:
        """Its prior is not normalized, so that a forecaster who joins late gets as much as any."""
        return ExpertForecaster.create(Squint(count).part._replace(log_prior=np.zeros(count)))

    def get_record_length(self) -> int:
        return 0

    def _create_context(self, row: ForecastRow) -> Context:
        empty = row.offsets[:0]
        return Context(0, row.confidences, empty, empty)

    def predict_offsets(
        self, row: ForecastRow, recency_weight: float, record: Floats
    ) -> tuple[float, float]:
        weights = self.experts.weights_scratch
        self.experts.play(self._create_context(row), weights)
        total = dot(weights, row.priors)
        for k in range(len(weights)):
            weights[k] *= row.priors[k] / total
        offset = dot(weights, row.offsets)
        return offset, offset

    def write_weights(self, row: ForecastRow, out: Floats) -> None:
        copy(out, self.experts.weights_scratch)

    def learn_outcome(
        self, row: ForecastRow, loss: ForecastLoss, outcome: Outcome, record: Floats
    ) -> None:
        slope = loss.compute_slope(dot(self.experts.weights_scratch, row.offsets) - outcome.offset)
        set_scaled(self.losses_scratch, outcome.weight * slope, row.offsets)
        self.experts.admit(self._create_context(row), self.losses_scratch)
        self.experts.learn(self._create_context(row), self.losses_scratch)


@part
class QuantileShifts(NamedTuple):
    """Moves forecasts of the mean to a quantile, by tracked multiples of their recent errors."""

    multipliers: Floats
    outcome_counts: Floats
    absolute_errors: ExponentialMeans

    @staticmethod
    def create(count: int) -> QuantileShifts:
        errors = ExponentialMeans.create(count, RECENT_WINDOW)
        return QuantileShifts(np.zeros(count), np.zeros(count), errors)

    def compute_shift(self, i: int) -> float:
        return float(self.multipliers[i] * self.absolute_errors.get_mean(i))

    def update_shift(
        self, i: int, level: float, outcome: Outcome, unshifted: float, shifted: float
    ) -> None:
        self.outcome_counts[i] += 1
        step = compute_tracking_step(level, outcome.offset <= shifted, self.outcome_counts[i], 1.0)
        self.multipliers[i] += min(outcome.weight, 8.0) * (step / outcome.lag)
        self.absolute_errors.add_value(i, abs(outcome.offset - unshifted))


@part
class RidgeForecaster(NamedTuple):
    """Its record is its prediction, without and with the shift."""

    bank: RidgeBank
    shifts: QuantileShifts

    @staticmethod
    def create(count: int) -> RidgeForecaster:
        return RidgeForecaster(RidgeBank.create(count, [math.inf]), QuantileShifts.create(1))

    def get_record_length(self) -> int:
        return 2

    def predict_offsets(
        self, row: ForecastRow, recency_weight: float, record: Floats
    ) -> tuple[float, float]:
        self.bank.predict_lanes(row)
        record[0] = self.bank.forecasts_scratch[0]
        record[1] = record[0] + self.shifts.compute_shift(0)
        return record[1], record[1]

    def write_weights(self, row: ForecastRow, out: Floats) -> None:
        fill(out, 0.0)
        self.bank.add_weights(row, 0, 1.0, out)

    def learn_outcome(
        self, row: ForecastRow, loss: ForecastLoss, outcome: Outcome, record: Floats
    ) -> None:
        self.bank.update_lanes(outcome)
        if loss.level:
            self.shifts.update_shift(0, loss.level, outcome, record[0], record[1])


@part
class FixedShareForecaster(NamedTuple):
    """Fixed share, with each copy scored and differentiated at its own forecast."""

    experts: FixedSharePart

    @staticmethod
    def create(count: int, shares: Sequence[float]) -> FixedShareForecaster:
        return FixedShareForecaster(FixedSharePart.create(count, shares))

    def get_record_length(self) -> int:
        return 0

    def _get_leader_offset(self) -> float:
        return float(self.experts.mixtures_scratch[self.experts.find_leader()])

    def predict_offsets(
        self, row: ForecastRow, recency_weight: float, record: Floats
    ) -> tuple[float, float]:
        self.experts.compute_mixtures(row.offsets, row.effective_weights)
        offset = self._get_leader_offset()
        return offset, offset

    def write_weights(self, row: ForecastRow, out: Floats) -> None:
        self.experts.write_weights(row.effective_weights, out)

    def learn_outcome(
        self, row: ForecastRow, loss: ForecastLoss, outcome: Outcome, record: Floats
    ) -> None:
        experts = self.experts
        slope = loss.compute_slope(self._get_leader_offset() - outcome.offset)
        experts.squared_regret.add_value(0, (slope * largest_size(row.offsets)) ** 2)
        for vector in range(len(experts.losses) * (experts.squared_regret.get_mean(0) > 0)):
            errors = load(experts.mixtures_scratch, vector) - outcome.offset
            slopes = outcome.weight * loss.compute_slopes(errors)
            losses = outcome.weight * loss.compute_value(errors)
            experts.update_copies(vector, row.offsets, row.confidences, slopes, losses)
