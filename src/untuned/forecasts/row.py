"""One row as the rules see it: its forecasts, as offsets from their median, and its outcome."""

from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.simd import Lanes, where
from untuned.losses.pinball import compute_pinball_loss, compute_pinball_slope


@part
class ForecastRow(NamedTuple):
    """Rules work in offsets from the median, so equal forecasts give exactly no regret."""

    priors: Floats
    confidences: Floats  # 0 for a sleeping forecaster
    effective_weights: Floats  # confidence times prior
    offsets: Floats  # 0 for a sleeping forecaster
    median: Floats
    middle: Integers  # the two forecasters whose mean the median is
    order: Integers

    @staticmethod
    def create(priors: Floats) -> ForecastRow:
        count = len(priors)
        indices = np.zeros(2, np.int64), np.zeros(count, np.int64)
        return ForecastRow._make([priors, *np.zeros((3, count)), np.zeros(1), *indices])

    def load_values(self, values: Floats) -> int:
        """Read each forecast followed by its confidence, and return how many are awake.

        The median is weighted.
        """
        forecasts, weights, order = self.offsets, self.effective_weights, self.order
        awake_count, total = 0, 0.0
        for k in range(len(forecasts)):
            self.confidences[k] = values[2 * k + 1]
            weights[k] = self.confidences[k] * self.priors[k]
            if self.confidences[k] > 0:
                forecasts[k], rank = values[2 * k], awake_count
                while rank and forecasts[order[rank - 1]] > forecasts[k]:
                    order[rank] = order[rank - 1]
                    rank -= 1
                order[rank] = k
                awake_count, total = awake_count + 1, total + weights[k]
        if awake_count == 0:
            return 0
        rank, below = 0, weights[order[0]]
        while below < (0.5 - 1e-12) * total and rank + 1 < awake_count:
            rank += 1
            below += weights[order[rank]]
        is_tied = below < (0.5 + 1e-12) * total and rank + 1 < awake_count
        self.middle[0], self.middle[1] = order[rank], order[rank + is_tied]
        self.median[0] = (forecasts[self.middle[0]] + forecasts[self.middle[1]]) / 2
        for k in range(len(forecasts)):
            self.offsets[k] = forecasts[k] - self.median[0] if self.confidences[k] > 0 else 0.0
        return awake_count

    def compute_dispersion(self) -> float:
        """Return the forecasts' mean distance from their median."""
        distance, total = 0.0, 0.0
        for k in range(len(self.offsets)):
            distance += self.effective_weights[k] * abs(self.offsets[k])
            total += self.effective_weights[k]
        return distance / total


class Outcome(NamedTuple):
    offset: float  # from the row's median
    weight: float
    limit: float  # beyond which an error is an outlier
    lag: float  # rows that were waiting for their outcomes, this one included


@part
class ForecastLoss(NamedTuple):
    """Squared or pinball loss of an error, which is a forecast minus its outcome.

    Absolute loss is pinball loss at one half. Percentage loss is that, weighted by one over the
    outcome's absolute value.
    """

    level: float  # 0 for squared loss
    is_relative: bool

    def compute_value(self, error: Lanes) -> Lanes:
        return error * error if self.level == 0 else compute_pinball_loss(error, self.level)

    def compute_slope(self, error: float) -> float:
        if self.level == 0:
            return 2 * error
        return 0.0 if error == 0 and self.level == 0.5 else compute_pinball_slope(error, self.level)

    def compute_slopes(self, errors: Lanes) -> Lanes:
        if self.level == 0:
            return 2.0 * errors
        below = where(errors < 0.0, self.compute_slope(-1.0), self.compute_slope(0.0))
        return where(errors > 0.0, self.compute_slope(1.0), below)


class ForecastRule(Protocol):
    """`record` has `get_record_length` numbers, which wait with a row for its outcome."""

    def get_record_length(self) -> int: ...

    def predict_offsets(
        self, row: ForecastRow, recency_weight: float, record: Floats
    ) -> tuple[float, float]:
        """Return the online and the frozen prediction, as offsets from the row's median."""

    def write_weights(self, row: ForecastRow, out: Floats) -> None:
        """Write the weight that the last prediction gave each forecaster."""

    def learn_outcome(
        self, row: ForecastRow, loss: ForecastLoss, outcome: Outcome, record: Floats
    ) -> None:
        """Learn the row last predicted. `record` is from its first prediction."""
