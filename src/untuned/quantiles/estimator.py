"""Quantiles and an interval around a model's online and frozen predictions, with no feedback."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import kernel, part
from untuned.core.simd import load, pack, store, sum_lanes, zeros
from untuned.core.vectors import copy
from untuned.experts.ml_poly import accumulate_regret, compute_poly_weight
from untuned.losses.pinball import compute_pinball_slope
from untuned.quantiles.regression import QuantileRegression
from untuned.quantiles.tracking import RECENT_WINDOW, IntervalTracker, compute_tracking_step

# A record holds these, then the covariates, then four offsets for each level.
ONLINE, FROZEN, HALF_WIDTH, SPREAD, COVARIATES = range(5)
TRACKED, REGRESSED, RESCALED, PREDICTED = range(4)


@kernel
def _insert_sorted(values: Floats, length: int, value: float) -> None:
    while length and values[length - 1] > value:
        values[length] = values[length - 1]
        length -= 1
    values[length] = value


@part
class QuantileEstimator(NamedTuple):
    """`predict_quantiles` fills a record, which the caller passes to `learn_outcome`.

    A frozen quantile is the frozen prediction plus a regressed offset. An online quantile mixes
    three offsets by ML-Poly in pinball loss: a tracked multiple of the recent error, the regressed
    offset, and that rescaled to the recent error. A last tracker holds the mix to its level.
    """

    interval: IntervalTracker
    regression: QuantileRegression
    recent_spread: ExponentialMeans
    multipliers: Floats
    corrections: Floats
    regrets: Floats
    squares: Floats
    max_squares: Floats

    @staticmethod
    def create(
        levels: Sequence[float], coverage: float | None, covariate_count: int
    ) -> QuantileEstimator:
        """Covariates are numbers, in the target's units, that a row's quantiles may depend on."""
        count = len(levels)
        return QuantileEstimator(
            IntervalTracker.create(coverage or 0.0),
            QuantileRegression.create(np.array(levels, float), covariate_count),
            ExponentialMeans.create(1, RECENT_WINDOW),
            np.zeros(count),
            np.zeros(count),
            zeros(count),
            zeros(count),
            np.zeros(count),
        )

    def is_enabled(self) -> bool:
        return len(self.multipliers) > 0 or self.interval.coverage > 0

    def get_record_length(self) -> int:
        return self._get_record_offset(len(self.multipliers))

    def _get_record_offset(self, level_index: int) -> int:
        return COVARIATES + len(self.regression.origin) + 4 * level_index

    def _mix_offsets(self, i: int, offsets: Floats) -> float:
        max_square = self.max_squares[i] or 1.0
        weights = compute_poly_weight(load(self.regrets, i), load(self.squares, i), max_square)
        weights = weights if sum_lanes(weights) > 0 else pack(1.0, 1.0, 1.0)
        experts = pack(offsets[TRACKED], offsets[REGRESSED], offsets[RESCALED])
        return sum_lanes(weights * experts) / sum_lanes(weights)

    def predict_quantiles(
        self,
        online: float,
        frozen: float,
        covariates: Floats,
        recency_weight: float,
        record: Floats,
        out: Floats,
    ) -> None:
        """Write the online quantiles, the frozen ones, and the interval's two ends into `out`.

        As `recency_weight` falls from 1 to 0, the online quantiles become the frozen ones.
        """
        count, recent_error = len(self.multipliers), self.interval.absolute_error.get_mean(0)
        record[ONLINE], record[FROZEN] = online, frozen
        record[SPREAD] = self.regression.predict_spread(covariates)
        record[HALF_WIDTH] = half_width = self.interval.compute_half_width()
        copy(record[COVARIATES : COVARIATES + len(covariates)], covariates)
        spread = self.recent_spread.get_mean(0)
        for i in range(count):
            offsets = record[self._get_record_offset(i) :]
            regressed = offsets[REGRESSED] = self.regression.predict_offset(i)
            offsets[TRACKED] = self.multipliers[i] * recent_error
            offsets[RESCALED] = regressed * (recent_error / spread) if spread > 0 else regressed
            offsets[PREDICTED] = self._mix_offsets(i, offsets) + self.corrections[i] * recent_error
            recent = recency_weight * offsets[PREDICTED]
            _insert_sorted(out, i, online + recent + (1 - recency_weight) * regressed)
            _insert_sorted(out[count:], i, frozen + regressed)
        out[2 * count], out[2 * count + 1] = online - half_width, online + half_width

    def learn_outcome(
        self, record: Floats, outcome: float, limit: float, weight: float, lag: float
    ) -> None:
        """Errors are clipped to `limit` wherever their size matters."""
        error, has_scale = outcome - record[ONLINE], self.interval.absolute_error.get_mean(0) > 0
        self.interval.learn_error(record[HALF_WIDTH], error, limit, lag)
        if len(self.multipliers) == 0:
            return
        covariates = record[COVARIATES : COVARIATES + len(self.regression.origin)]
        self.regression.learn_error(covariates, outcome - record[FROZEN], limit, weight)
        self.recent_spread.add_value(0, min(record[SPREAD], limit))
        count = self.interval.outcome_count[0]
        for i in range(len(self.multipliers) * has_scale):
            offsets, level = record[self._get_record_offset(i) :], self.regression.levels[i]
            tracked, predicted = offsets[TRACKED], offsets[PREDICTED]
            self.multipliers[i] += compute_tracking_step(level, error <= tracked, count, lag)
            self.corrections[i] += compute_tracking_step(level, error <= predicted, count, lag) / 2
            mixed = self._mix_offsets(i, offsets)
            differences = pack(
                mixed - tracked, mixed - offsets[REGRESSED], mixed - offsets[RESCALED]
            )
            size = sum_lanes(abs(differences))
            slope = weight * compute_pinball_slope(mixed - error, level)
            regrets = slope * (limit / size if size > limit else 1.0) * differences
            sums, squares = accumulate_regret(load(self.regrets, i), load(self.squares, i), regrets)
            store(self.regrets, i, sums)
            store(self.squares, i, squares)
            self.max_squares[i] = max(self.max_squares[i], sum_lanes(regrets * regrets))
