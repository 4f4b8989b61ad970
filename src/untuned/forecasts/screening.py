"""Puts a column to sleep while it is on another scale than the outcomes, as an id is."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.averages import ExponentialMeans
from untuned.core.parts import part
from untuned.core.vectors import copy, fill
from untuned.stream.protocols import RESET_WEIGHTS

# Times the larger of the best forecast's error and the outcomes' deviation. Below this, the stack
# gains more from correcting a forecaster's bias than from excluding it.
ERROR_LIMIT = 128.0
RETURN_FACTOR = 1 / 16  # of the limit; a borderline column would disturb the rule at each return
WARMUP_ROWS, WARMUP_DEVIATION = 32, 1 / 8  # few outcomes may not vary, so a floor: of their mean
VOTE_WINDOW, OUTCOME_WINDOW = 16, 256


@part
class ScaleScreen(NamedTuple):
    """Excludes a forecaster whose error was beyond the limit in most of its recent rows.

    The rules would keep trying such a column with a small weight, which its size turns into a large
    error. An excluded forecaster is still scored, so it returns once its forecasts are in scale.
    """

    is_screened_scratch: Floats  # 0 for a forecaster that is never excluded
    votes: ExponentialMeans  # 1 for a row with an error beyond the limit
    outcome_mean: Floats
    deviations: ExponentialMeans  # absolute, of the outcomes from their mean
    stale_row_count: Floats  # of the waiting rows that were predicted with other exclusions
    values_scratch: Floats  # the row as given
    screened_scratch: Floats

    @staticmethod
    def create(is_screened: list[bool]) -> ScaleScreen:
        count = len(is_screened)
        return ScaleScreen(
            np.array(is_screened, float),
            ExponentialMeans.create(count, VOTE_WINDOW),
            np.zeros(1),
            ExponentialMeans.create(1, OUTCOME_WINDOW),
            np.zeros(1),
            *np.zeros((2, 2 * count)),
        )

    def is_excluded(self, k: int) -> bool:
        return self.votes.get_mean(k) > 0.5

    def load_values(self, values: Floats) -> None:
        """Read each forecast followed by its confidence. Those past the end had not yet joined."""
        fill(self.values_scratch, 0.0)
        copy(self.values_scratch[: len(values)], values)

    def screen_values(self) -> None:
        """Copy the row to `screened_scratch`, with each excluded forecaster asleep."""
        copy(self.screened_scratch, self.values_scratch)
        for k in range(len(self.is_screened_scratch)):
            if self.is_excluded(k):
                self.screened_scratch[2 * k + 1] = 0.0

    def learn_outcome(self, outcome: float, pending_count: int) -> bool:
        """Score the row. Return whether the exclusions have changed since it was predicted."""
        values, limit = self.values_scratch, self._update_limit(outcome)
        for k in range(len(self.is_screened_scratch)):
            if self.is_screened_scratch[k] > 0 and values[2 * k + 1] > 0 and limit > 0:
                was_excluded = self.is_excluded(k)
                own_limit = RETURN_FACTOR * limit if was_excluded else limit
                self.votes.add_value(k, 1.0 if abs(values[2 * k] - outcome) > own_limit else 0.0)
                if self.is_excluded(k) != was_excluded:
                    self.stale_row_count[0] = pending_count
        is_stale = bool(self.stale_row_count[0] > 0)
        self.stale_row_count[0] -= is_stale
        return is_stale

    def _update_limit(self, outcome: float) -> float:
        deviation = outcome - self.outcome_mean[0]
        self.deviations.add_value(0, abs(deviation) if self.deviations.counts[0] else 0.0)
        count, scale = self.deviations.counts[0], self.deviations.get_mean(0)
        self.outcome_mean[0] += deviation / count
        if count < WARMUP_ROWS:
            scale = max(scale, WARMUP_DEVIATION * abs(self.outcome_mean[0]))
        best_error, values = math.inf, self.values_scratch
        for k in range(len(self.is_screened_scratch)):
            if values[2 * k + 1] > 0 and not self.is_excluded(k):
                best_error = min(best_error, abs(values[2 * k] - outcome))
        best_error = best_error if best_error < math.inf else 0.0
        return ERROR_LIMIT * max(best_error, scale)

    def get_reset_scopes(self) -> dict[str, int]:
        return dict.fromkeys(("outcome_mean", "deviations"), RESET_WEIGHTS)
